"""Learning curves, and when a run converged."""

import math
from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter, NullFormatter

from tiller.benchmarks.reporting.page import PERCENT_AXIS, Page, shown
from tiller.benchmarks.reporting.runs import Run
from tiller.benchmarks.reporting.study import Contender, Study, Summary, colours, over_seeds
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
    figures = {arm.name: [convergence(run, lessons, validated) for run in arm.runs] for arm in study.arms}
    rows = [["", "seeds converged", *COLUMNS.values()]]
    for name, seeds in figures.items():
        cells = [shown(over_seeds(seeds, metric), "%" in label) for metric, label in COLUMNS.items()]
        rows.append([name, f"{sum(seed['converged'] for seed in seeds):.0f} of {len(seeds)}", *cells])
    source = "validation trials" if validated else "training episodes in the last lesson, with exploration"
    page.heading("Time to converge")
    page.say(
        f"A run has converged when its success rate first comes within {100 * TOLERANCE:.0f} points of "
        f"where it ends, or of its best if it kept those weights. One that ends under {LEAST_SUCCESS:.0%}, "
        "or before the last lesson, has not. Seconds leave out validation, and depend on what else the "
        f"machine was doing. Success here is that of {source}."
    )
    page.table(rows)
    _draw_curves(study, page, lessons)
    return figures


def trailing_mean(values: Array, episodes: Array, window: float) -> Array:
    """At each row, the mean over at least the last `window` episodes. NaN until there are that many."""
    weights = np.where(np.isnan(values), 0, np.nan_to_num(episodes))
    counts, sums = (np.append(0, it.cumsum()) for it in (weights, weights * np.nan_to_num(values)))
    first = np.searchsorted(counts, counts[1:] - window, side="right") - 1
    spanned = np.where(first >= 0, counts[1:] - counts[first], np.nan)
    return np.asarray((sums[1:] - sums[first]) / spanned)


def curve(run: Run, source: str, metric: str, lesson: int | None = None) -> Array:
    """A value for each logged row, or NaN. Training figures are smoothed, within `lesson` if given."""
    values = run.column(PREFIXES[source] + metric)
    if source == "validation":
        return values
    if lesson:
        values = np.where(run.column("lesson") == lesson, values, np.nan)
    episodes = run.column("episodes")
    total = np.nansum(episodes)
    window = max(1, min(WINDOW_EPISODES, LONGEST_WINDOW_SHARE * total), WINDOW_SHARE * total)
    return trailing_mean(values, episodes, window)


def convergence(run: Run, lessons: int, validated: bool) -> Summary:
    """NaN where the run did not converge."""
    success = curve(run, "validation" if validated else "training", "success_rate", lessons)
    known = success[~np.isnan(success)].tolist() or [math.nan]
    # A run that keeps its best weights ends where those were.
    final = max(known) if validated and run.flags.get("keep_best") else known[-1]
    converged = final >= LEAST_SUCCESS and run.column("lesson")[-1] == lessons

    def on_converging(column: str) -> float:
        return float(run.column(column)[np.argmax(success >= final - TOLERANCE)]) if converged else math.nan

    return {
        "converged": float(converged),
        "steps_to_converge": on_converging("step"),
        "episodes_to_converge": on_converging("total_episodes"),
        "seconds_to_converge": on_converging("seconds"),
        "final_success_rate": final,
        "steps": run.result.get("steps", math.nan),
        "training_seconds": run.result.get("training_seconds", math.nan),
    }


def _validated(run: Run) -> bool:
    return int(np.isfinite(curve(run, "validation", "success_rate")).sum()) > 1


def _draw_curves(study: Study, page: Page, lessons: int) -> None:
    sources = list(PREFIXES) if any(map(_validated, study.runs)) else ["training"]
    plots = [(source, *plot) for source in sources for plot in PLOTS]
    caption = "Thick lines are means, and thin lines are seeds. Training episodes include exploration noise."
    caption += " A dot marks a change of lesson." * (lessons > 1)
    with page.picture("learning", caption, len(plots), 2 * len(sources), colours(study.arms)) as panels:
        for panel, (source, metric, label, across) in zip(panels, plots, strict=True):
            drawn = [it for arm in study.arms if (it := _draw_arm(panel, arm, source, metric, across))]
            panel.set(title=source, ylabel=label, xlabel="steps" if across == "step" else "training seconds")
            lengths, heights = zip(*drawn, strict=True) if drawn else ((1.0,), (1.0,))
            if max(lengths) > LOG_AXIS_RATIO * min(lengths):
                panel.set_xscale("log")
            if metric == "success_rate":
                panel.set_ylim(PERCENT_AXIS)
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
