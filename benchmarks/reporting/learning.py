"""Learning curves, and when a run converged."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, NullFormatter

from tiller.benchmarks.reporting.page import Page, shown
from tiller.benchmarks.reporting.runs import FinishedRun
from tiller.benchmarks.reporting.study import Contender, Study, Summary, colours, over_seeds
from tiller.common.plots import share_axis
from tiller.envs.core.arrays import Array
from tiller.envs.tasks import TASKS

WINDOW_EPISODES = 200
WINDOW_SHARE = 0.02  # of a run's episodes, if that is more
LONGEST_WINDOW_SHARE = 0.1
TOLERANCE = 0.05
LEAST_SUCCESS = 0.5
PREFIXES = {"training": "", "validation": "validation/"}  # of the figures from each source
GRID_POINTS = 400
LOG_AXIS_RATIO = 8  # between the longest arm and the shortest
# For each source: the metric, its label, and the column that it is drawn against.
PLOTS = (
    ("success_rate", "success (%)", "step"),
    ("mean_return", "return", "step"),
    ("mean_time", "episode duration (s)", "step"),
    ("success_rate", "success (%)", "seconds"),
)
RETURN_PLOTS = (("mean_return", "return", "step"), ("mean_return", "return", "seconds"))
COLUMNS = {
    "steps_to_converge": "steps",
    "episodes_to_converge": "episodes",
    "seconds_to_converge": "seconds",
    "final_success_rate": "final success (%)",
    "training_seconds": "seconds in all",
}


def compare(study: Study, page: Page) -> dict[str, list[Summary]]:
    """A table of the time to converge, and the curves. Returns each arm's figures, seed by seed."""
    lessons = TASKS[study.task].simulator.lessons
    validated = all(map(_validated, study.runs))
    page.heading("Time to converge")
    if validated or all((run.column("lesson") == lessons).all() for run in study.runs):
        figures = _convergence_table(study, page, "validation" if validated else "training")
    else:
        figures = {}
        page.say(
            "Not measured. Training success in an easy lesson says nothing of the whole task, and to wait "
            "for the last lesson would count against a curriculum. Train every arm with --validate-every."
        )
    draw_curves(study.arms, page, lessons)
    return figures


def _convergence_table(study: Study, page: Page, source: str) -> dict[str, list[Summary]]:
    figures = {arm.name: [convergence(run, source) for run in arm.runs] for arm in study.arms}
    rows = [["", "seeds converged", *COLUMNS.values()]]
    for name, seeds in figures.items():
        cells = [shown(over_seeds(seeds, metric), "%" in label) for metric, label in COLUMNS.items()]
        rows.append([name, f"{sum(seed['converged'] for seed in seeds):.0f} of {len(seeds)}", *cells])
    episodes = "validation trials in the last lesson" if source == "validation" else "training episodes"
    page.say(
        f"A run has converged when its success rate first comes within {100 * TOLERANCE:.0f} points of "
        f"where it ends, or of its best if it kept those weights. One that ends under {LEAST_SUCCESS:.0%} "
        "has not. Seconds leave out validation, and depend on what else the machine was doing. "
        f"Success here is that of {episodes}, in the worlds that each arm trains on."
    )
    page.table(rows)
    return figures


def trailing_mean(values: Array, episodes: Array, window: float) -> Array:
    """At each row, the mean over at least the last `window` episodes. NaN until there are that many."""
    weights = np.where(np.isnan(values), 0, np.nan_to_num(episodes))
    counts, sums = (np.append(0, it.cumsum()) for it in (weights, weights * np.nan_to_num(values)))
    first = np.searchsorted(counts, counts[1:] - window, side="right") - 1
    spanned = np.where(first >= 0, counts[1:] - counts[first], np.nan)
    return np.asarray((sums[1:] - sums[first]) / spanned)


def curve(run: FinishedRun, source: str, metric: str) -> Array:
    """A value for each logged row, or NaN. Training figures are smoothed."""
    values = run.column(PREFIXES[source] + metric)
    if source == "validation":
        return values
    episodes = run.column("episodes")
    total = np.nansum(episodes)
    window = max(1, min(WINDOW_EPISODES, LONGEST_WINDOW_SHARE * total), WINDOW_SHARE * total)
    return trailing_mean(values, episodes, window)


def convergence(run: FinishedRun, source: str) -> Summary:
    """NaN where the run did not converge. The crossing is placed between the two figures round it."""
    success = curve(run, source, "success_rate")
    rows = np.flatnonzero(~np.isnan(success))
    known = success[rows].tolist() or [math.nan]
    # A run that keeps its best weights ends where those were.
    final = max(known) if source == "validation" and run.flags.get("keep_best") else known[-1]
    converged = final >= LEAST_SUCCESS

    def on_converging(column: str) -> float:
        if not converged:
            return math.nan
        first = int(np.argmax(success[rows] >= final - TOLERANCE))
        around = rows[max(first - 1, 0) : first + 1]
        return float(np.interp(final - TOLERANCE, success[around], run.column(column)[around]))

    return {
        "converged": float(converged),
        "steps_to_converge": on_converging("step"),
        "episodes_to_converge": on_converging("total_episodes"),
        "seconds_to_converge": on_converging("seconds"),
        "final_success_rate": final,
        "steps": run.result.get("steps", math.nan),
        "training_seconds": run.result.get("training_seconds", math.nan),
    }


def _validated(run: FinishedRun) -> bool:
    return _logged(run, "validation/success_rate") or _logged(run, "validation/mean_return")


def _logged(run: FinishedRun, name: str) -> bool:
    return int(np.isfinite(run.column(name)).sum()) > 1


def draw_curves(arms: list[Contender], page: Page, lessons: int) -> None:
    runs = [run for arm in arms for run in arm.runs]
    sources = list(PREFIXES) if any(map(_validated, runs)) else ["training"]
    scored = any("success_rate" in run.result for run in runs)
    plots = [(source, *plot) for plot in (PLOTS if scored else RETURN_PLOTS) for source in sources]
    caption = "Thick lines are means, and thin lines are seeds. Training episodes include exploration noise."
    caption += " A dot marks a change of lesson." * (lessons > 1)
    page.heading("Learning curves")
    with page.picture("learning", caption, len(plots), 2, colours(arms)) as panels:
        for panel, (source, metric, label, across) in zip(panels, plots, strict=True):
            drawn = [it for arm in arms if (it := _draw_arm(panel, arm, source, metric, across))]
            against = "steps" if across == "step" else "training seconds"
            panel.set(
                title=f"{source.capitalize()} {label.partition(' (')[0]} against {against}",
                ylabel=label,
                xlabel=against,
            )
            lengths, heights = zip(*drawn, strict=True) if drawn else ((1.0,), (1.0,))
            if max(lengths) > LOG_AXIS_RATIO * min(lengths):
                panel.set_xscale("log")
            else:
                panel.set_xlim(left=0)
            if metric == "success_rate":
                share_axis(panel)
            elif metric == "mean_time":
                panel.set_ylim(bottom=0)
            elif max(heights) > LOG_AXIS_RATIO**2 * min(heights):  # arms with different rewards
                panel.set_yscale("symlog")
            # The log axes' own labels are mathematics, which these figures do not parse.
            panel.xaxis.set_major_formatter(EngFormatter(sep="") if across == "step" else "{x:g}")
            panel.xaxis.set_minor_formatter(NullFormatter())
            panel.yaxis.set_major_formatter("{x:g}")


def _draw_arm(
    panel: Any, arm: Contender, source: str, metric: str, across: str
) -> tuple[float, float] | None:
    """Returns how long and how high its curves are."""
    lines = []
    for run in arm.runs:
        x, y = run.column(across), curve(run, source, metric) * (100 if metric == "success_rate" else 1)
        changes = x[1:][np.diff(run.column("lesson")) > 0]
        x, y = x[~np.isnan(y)], y[~np.isnan(y)]
        if len(x):
            lines.append((x, y))
            panel.plot(x, y, color=arm.colour, linewidth=0.5, alpha=0.4)
            panel.plot(
                changes, np.interp(changes, x, y), "o", color=arm.colour, markersize=5, mec="black", zorder=3
            )
    if not lines:
        return None
    grid = np.linspace(max(x[0] for x, _ in lines), min(x[-1] for x, _ in lines), GRID_POINTS)
    mean = np.mean([np.interp(grid, x, y) for x, y in lines], axis=0)
    if grid[0] <= grid[-1]:
        panel.plot(grid, mean, color=arm.colour, linewidth=1.6)
    return max(x[-1] for x, _ in lines), float(np.abs(mean).max())
