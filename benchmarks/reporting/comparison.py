"""Tables and charts that set a study's contenders side by side."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from tiller.benchmarks.reporting import learning
from tiller.benchmarks.reporting.columns import transposed
from tiller.benchmarks.reporting.intervals import Estimate
from tiller.benchmarks.reporting.page import SEED_DOT, Page, shown
from tiller.benchmarks.reporting.study import Contender, Study, Summary, colours, over_seeds
from tiller.common.errors import UserError
from tiller.common.plots import share_axis

# A summary for each seed, by contender and then by the world's short name.
Summaries = dict[str, dict[str, list[Summary]]]

ALL_WORLDS, TRAINING = "(all)", "(training)"
MOST_COLUMNS = 8
BARS_WIDTH = 0.8  # of the space between two worlds
CHARTED = 4  # the first of a task's metrics
SPEED = {"mean_speed": "Speed (m/s)"}
ENDINGS = {"collision_rate": "Collisions (%)", "timeout_rate": "Time-outs (%)"}
STORED_METRICS = {"success_rate": "Success (%)", "mean_return": "Return", "mean_steps": "Steps"}
METRICS = {
    "navigate": {
        "smoothness_deg": "Smoothness, eq. 12 (degrees a step)",
        "mean_action_change": "Change of action",
        "path_ratio": "Path over the straight distance",
        **ENDINGS,
        **SPEED,
        "mean_distance": "Distance (m)",
        "mean_steps": "Steps",
        "lateral_error": "Lateral error of trips that arrived, eq. 13 (m)",
    },
    "car2d": {
        **ENDINGS,
        "off_course_rate": "Off the road (%)",
        **SPEED,
        "least_clearance_m": "Least clearance (m)",
    },
    "line": {
        **SPEED,
        "completion": "Completion (%)",
        "mean_deviation": "Deviation (m)",
        "finish_rate": "Laps finished (%)",
        "lap_time": "Time of finished laps (s)",
    },
    "lane": {
        "mean_lane_distance": "Distance in the right lane (m)",
        **SPEED,
        "mean_deviation": "Deviation (m)",
        "mean_survival_time": "Survival (s)",
        "mean_heading_error_deg": "Heading error (degrees)",
        "mean_wrong_lane_time": "Time in the wrong lane (s)",
    },
}


def compare(study: Study, page: Page) -> None:
    """What every task's report has: results by world, time to converge, and learning curves."""
    rate = f"{study.rate:g} decisions a second" if study.rate else "each policy's own rate"
    page.say(
        "Means over seeds, with the lowest and highest seed in brackets. Everyone drives the same "
        f"{study.episodes} episodes in each world, at {rate}. results.csv has confidence intervals."
    )
    if others := [arm.name for arm in study.arms if arm.vehicle != study.arms[0].vehicle]:
        page.warn(
            f"Not on the vehicle of {study.arms[0].name} and the classical controllers: {', '.join(others)}. "
            "Worlds and time limits may scale with the vehicle."
        )
    results = _gather(study, page)
    labels = {"success_rate": "Success (%)"} | METRICS.get(study.task, SPEED)
    for metric, label in (labels | {"mean_return": "Return, at the default reward"}).items():
        _table(page, results, metric, label)
    _chart(study, page, results, dict(list(labels.items())[:CHARTED]))
    for name, seeds in learning.compare(study, page).items():
        results[name][TRAINING] = seeds
    _write_csv(study.everyone, page, results)


def compare_stored(arms: list[Contender], page: Page) -> None:
    """For runs whose task is not Tiller's, such as a Gymnasium environment: what their folders hold."""
    page.say("From each run's closing evaluation: means over seeds, with the lowest and highest in brackets.")
    worlds = dict.fromkeys(world for arm in arms for run in arm.runs for world in run.worlds)
    results = {
        arm.name: {world: [run.worlds.get(world, {}) for run in arm.runs] for world in worlds} for arm in arms
    }
    for metric, label in STORED_METRICS.items():
        _table(page, results, metric, label)
    learning.draw_curves(arms, page, lessons=1)
    _write_csv(arms, page, results)


def success_against(
    study: Study, page: Page, setting: str, values: Sequence[float], label: str, world: str
) -> None:
    """A figure and a CSV file of the success rate as one setting of the world changes."""
    name, episodes = f"success_by_{setting}", study.figure_episodes
    rows: list[list[str | float]] = [["arm", setting, "success_rate", "margin", "seeds", "episodes"]]
    caption = f"On {world}, {episodes} episodes a point and seed. A dot is a seed, and a line the mean."
    page.heading(f"Success against {label}")
    with page.picture(name, caption, legend=colours(study.skilled), panel_inches=(6.5, 3.8)) as (panel,):
        for contender in study.skilled:
            points = []
            for value in values:
                seeds = study.measure(contender, world, episodes, **{setting: value})
                point = over_seeds(seeds, "success_rate")
                points.append(100 * point.mean)
                panel.plot(
                    [value] * point.count, 100 * np.array(point.samples), color=contender.colour, **SEED_DOT
                )
                rows.append([contender.name, value, point.mean, point.margin, point.count, episodes])
            panel.plot(values, points, color=contender.colour)
        panel.set(xlabel=label, ylabel="success (%)")
        share_axis(panel)
    page.write_csv(f"{name}.csv", rows)


def _gather(study: Study, page: Page) -> Summaries:
    results: Summaries = {contender.name: {} for contender in study.everyone}
    for world, name in study.worlds.items():
        print(f"Measuring on {name}", file=sys.stderr)
        for contender in study.everyone:
            try:
                results[contender.name][name] = study.results(contender, world)
            except UserError as error:  # such as a map that stayed on the machine that trained
                results[contender.name][name] = [{} for _ in contender.policies]
                page.warn(f"{contender.name} was not measured on {name}: {error}")
    if len(study.worlds) > 1:
        for by_world in results.values():
            by_world[ALL_WORLDS] = [_pooled(seed) for seed in zip(*by_world.values(), strict=True)]
    return results


def _pooled(worlds: tuple[Summary, ...]) -> Summary:
    """Only metrics that every world has, so that no one gains by missing the hard ones."""
    shared = [name for name in worlds[0] if all(name in world for world in worlds)]
    means = {name: float(np.mean([world[name] for world in worlds])) for name in shared}
    return means | {"episodes": sum(world.get("episodes", 0) for world in worlds)}


def _estimates(results: Summaries, metric: str) -> dict[str, dict[str, Estimate]]:
    return {
        name: {world: over_seeds(seeds, metric) for world, seeds in by_world.items()}
        for name, by_world in results.items()
    }


def _table(page: Page, results: Summaries, metric: str, label: str) -> None:
    figures = _estimates(results, metric)
    worlds = [it for it in next(iter(figures.values())) if any(row[it].count for row in figures.values())]
    if not worlds:
        return
    rows = [["", *worlds]]
    rows += [[name, *(shown(row[world], "%" in label) for world in worlds)] for name, row in figures.items()]
    page.heading(label)
    page.table(transposed(rows) if len(worlds) > MOST_COLUMNS else rows)


def _chart(study: Study, page: Page, results: Summaries, labels: dict[str, str]) -> None:
    worlds, everyone = list(study.worlds.values()), study.everyone
    if len(worlds) > MOST_COLUMNS:
        worlds = [ALL_WORLDS]
    width, inches = BARS_WIDTH / len(everyone), (max(4.2, len(worlds)), 3.1)
    page.heading("Side by side")
    caption = "A dot is a seed, and a bar their mean."
    with page.picture("comparison", caption, len(labels), 2, colours(everyone), inches) as panels:
        for panel, (metric, label) in zip(panels, labels.items(), strict=True):
            figures, scale = _estimates(results, metric), 100 if "%" in label else 1
            for place, contender in enumerate(everyone):
                bars = [figures[contender.name][world] for world in worlds]
                middles = np.arange(len(worlds)) - BARS_WIDTH / 2 + (place + 0.5) * width
                panel.bar(
                    middles, [scale * bar.mean for bar in bars], width, color=contender.colour, alpha=0.75
                )
                for middle, bar in zip(middles, bars, strict=True):
                    if contender.runs:
                        spread = np.linspace(-width / 2, width / 2, bar.count + 2)[1:-1]
                        panel.plot(
                            middle + spread, scale * np.array(bar.samples), color=contender.colour, **SEED_DOT
                        )
            panel.set(title=label, axisbelow=True, xlim=(-0.5, len(worlds) - 0.5))
            panel.grid(False, axis="x")
            if "%" in label:
                share_axis(panel)
            elif not any(it.mean < 0 for row in figures.values() for it in row.values()):
                panel.set_ylim(bottom=0)
            panel.set_xticks(range(len(worlds)), worlds, rotation=20 * (max(map(len, worlds)) > 10))


def _write_csv(everyone: list[Contender], page: Page, results: Summaries) -> None:
    means: list[list[str | float]] = [["arm", "world", "metric", "mean", "margin", "seeds"]]
    each: list[list[str | float]] = [["arm", "seed", "world", "metric", "value"]]
    for contender in everyone:
        numbers: list[str | float] = [*(run.seed for run in contender.runs)] or [""]
        for world, seeds in results[contender.name].items():
            for metric in dict.fromkeys(name for seed in seeds for name in seed):
                figure = over_seeds(seeds, metric)
                means.append([contender.name, world, metric, figure.mean, figure.margin, figure.count])
                each += [
                    [contender.name, number, world, metric, summary.get(metric, math.nan)]
                    for number, summary in zip(numbers, seeds, strict=True)
                ]
    page.write_csv("results.csv", means)
    page.write_csv("seeds.csv", each)
