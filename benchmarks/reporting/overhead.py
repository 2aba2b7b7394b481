"""Worlds and the paths driven in them, from above and to scale."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar  # type: ignore[import-untyped]

from tiller.benchmarks.reporting.columns import short_names
from tiller.common.plots import add_legend, figure
from tiller.envs.core.arrays import Array
from tiller.envs.core.episode import Outcome
from tiller.envs.core.simulator import Simulator
from tiller.envs.evaluation import Trace, Trial, replay, site_in, staged
from tiller.envs.maps.site import Site
from tiller.envs.render.chart import FILLED, GOAL, WALL, Chart, Mark

Style = dict[str, Any]

SHEET_INCHES, MAP_INCHES = (3.2, 3.4), (9.0, 9.0)
LEAST_MAP_INCHES = (5.5, 3.0)  # for its title and legend
SHEET_COLUMNS = 4
MARGIN_SHARE = 0.03
POINTS_A_PIXEL = 0.6  # for a chart's thicknesses
HAIRLINE_POINTS = 0.4  # round a solid, so that a thin one shows
SEEN, WALKED = (0, 190, 255), (150, 92, 190)
PATH_COLOUR = "#143c96"
START: Style = {"marker": "o", "color": "black", "markerfacecolor": "white", "markersize": 5, "ls": ""}
GOAL_RING: Style = START | {"color": np.divide(GOAL, 255), "markerfacecolor": "none", "markersize": 8}
ENDINGS: dict[Outcome, Style] = {
    Outcome.SUCCESS: {"marker": "o", "color": "#009e73", "markersize": 3},
    Outcome.COLLISION: {"marker": "X", "color": "#e00000", "markersize": 9, "markeredgecolor": "white"},
    Outcome.TIMEOUT: {"marker": "s", "color": "#e69f00", "markersize": 6, "markeredgecolor": "white"},
    Outcome.OFF_COURSE: {"marker": "D", "color": "#a000c0", "markersize": 6, "markeredgecolor": "white"},
}


def outcome_name(outcome: Outcome) -> str:
    return outcome.name.replace("_", " ").lower()


def save_sheet(traces: Sequence[tuple[Trial, Trace]], title: str, path: Path) -> None:
    """A panel an episode: its path, and the vehicle and the obstacles as they stood at the end."""
    names = short_names({trial.world for trial, _ in traces})
    legend = {"start": START}
    growth = max(1.0, 2.0 / len(traces))
    inches = growth * SHEET_INCHES[0], growth * SHEET_INCHES[1]
    with figure(path, len(traces), SHEET_COLUMNS, inches) as panels:
        for panel, (trial, trace, simulator) in zip(panels, staged(traces), strict=True):
            chart = final_chart(simulator, trial.seed, trace)
            x, y, heading = (trace.final[name] for name in ("x", "y", "heading"))
            pose = {"x": x, "y": y, "cos": math.cos(heading), "sin": math.sin(heading)}
            chart.vehicle(pose, simulator.interface.vehicle)
            legend |= draw_world(panel, chart, site_in(simulator), [trace])
            draw_path(panel, trace, PATH_COLOUR)
            ending = outcome_name(trace.outcome)
            legend[ending] = ENDINGS[trace.outcome] | {"ls": ""}
            where = f"{names[trial.world]}, episode {trace.episode}"
            panel.set_title(f"{where}\n{ending} after {trace.final['time_s']:.1f} s", fontsize=9)
        panels[0].figure.suptitle(title)
        add_legend(panels[0].figure, legend)


def save_maps(worlds: Sequence[tuple[Trial, list[Trace]]], title: str, path: Path) -> None:
    """A panel a map file, whole and in its own coordinates, with these trips on it."""
    names = short_names({trial.world for trial, _ in worlds})
    columns = math.ceil(math.sqrt(len(worlds)))
    inches = max(MAP_INCHES[0] / columns, SHEET_INCHES[0]), max(MAP_INCHES[1] / columns, SHEET_INCHES[1])
    legend = {"start": START}
    with figure(path, len(worlds), columns, inches) as panels:
        for panel, (trial, traces) in zip(panels, worlds, strict=True):
            simulator = trial.simulator(1)
            site = site_in(simulator)
            chart = _site_chart(site, traces) if site else final_chart(simulator, trial.seed, traces[0])
            legend |= draw_world(panel, chart, site, traces, ticks=True)
            for trace in sorted(traces, key=lambda it: it.outcome != Outcome.SUCCESS):
                draw_path(panel, trace, ENDINGS[trace.outcome]["color"], linewidth=0.8)
                legend[outcome_name(trace.outcome)] = ENDINGS[trace.outcome]
            counts = Counter(outcome_name(trace.outcome) for trace in traces)
            tally = ", ".join(f"{name} {count}" for name, count in counts.most_common())
            left_out = f"\nfiles missing: {len(site.missing)}" if site and site.missing else ""
            panel.set_title(f"{names[trial.world]}: {tally}{left_out}", fontsize=9)
        if len(panels) == 1:
            width_m, height_m = np.ptp([panel.get_xlim(), panel.get_ylim()], axis=1)
            shape = np.array([width_m, height_m]) / max(width_m, height_m)
            panel.figure.set_size_inches(np.maximum(shape * MAP_INCHES + (0.5, 1.0), LEAST_MAP_INCHES))
        panels[0].figure.suptitle(title)
        add_legend(panels[0].figure, legend)


def final_chart(simulator: Simulator[Any], seed: int, trace: Trace) -> Chart:
    """The world as this episode left it. A task that has no `chart` gets a blank one."""
    for _ in replay(simulator, seed, trace):
        pass
    if not hasattr(simulator, "chart"):
        return Chart(_bounds(trace.points, simulator.interface.vehicle.length_m))
    chart: Chart = simulator.chart(0)
    return chart


def draw_world(
    panel: Any, chart: Chart, site: Site | None, traces: Sequence[Trace], ticks: bool = False
) -> dict[str, Style]:
    """The chart, with room for these paths and a scale. Returns what the legend should explain."""
    _frame(panel, chart.bounds, traces, ticks)
    view = np.transpose([panel.get_xlim(), panel.get_ylim()])
    marks, legend = list(chart.marks), {}
    if any(mark.colour == GOAL and mark.kind == "discs" for mark in marks):
        legend["goal"] = GOAL_RING
    if site and site.seen is not None:
        segments, discs = site.seen
        marks += [Mark("lines", segments.reshape(-1, 2, 2), SEEN, 1), Mark("discs", discs, SEEN, 1)]
        legend["can be touched"] = {"color": np.divide(WALL, 255), "linewidth": 2}
        legend["seen by the lidar"] = {"color": np.divide(SEEN, 255), "linewidth": 1}
    for mark in (_in_view(it, *view) for it in marks):
        if len(mark.rows):
            panel.add_collection(_collection(panel, mark), autolim=False)
    if any(mark.colour == WALKED and mark.kind == "lines" for mark in marks):
        legend["an actor's walk"] = {"color": np.divide(WALKED, 255), "linewidth": 1}
    return legend


def draw_path(panel: Any, trace: Trace, colour: str, linewidth: float = 1.3) -> None:
    x, y = trace.points.T
    panel.plot(x, y, color=colour, linewidth=linewidth)
    panel.plot(x[0], y[0], **START | {"markersize": min(5, 4 * linewidth), "markeredgewidth": 0.7})
    panel.plot(x[-1], y[-1], zorder=3, markeredgewidth=0.5, **ENDINGS[trace.outcome])


def _in_view(mark: Mark, low: Array, high: Array) -> Mark:
    """A large map has far more walls than one trip's panel shows."""
    if mark.kind != "lines" or not len(mark.rows):
        return mark
    rows = np.asarray(mark.rows)
    return mark._replace(rows=rows[((rows.max(axis=1) > low) & (rows.min(axis=1) < high)).all(axis=1)])


def _frame(panel: Any, bounds: Array, traces: Sequence[Trace], ticks: bool) -> None:
    points = np.vstack([bounds.reshape(2, 2), *(trace.points for trace in traces)])
    side_m = np.ptp(points, axis=0).max()
    left, bottom, right, top = _bounds(points, MARGIN_SHARE * side_m)
    panel.set_aspect("equal")
    panel.grid(False)
    if ticks:
        panel.set(xlim=(left, right), ylim=(bottom, top), xlabel="x (m)", ylabel="y (m)")
        return
    x, y, half_m = (left + right) / 2, (bottom + top) / 2, (0.5 + MARGIN_SHARE) * side_m
    panel.set(xlim=(x - half_m, x + half_m), ylim=(y - 1.14 * half_m, y + half_m), xticks=[], yticks=[])
    bar_m = _round_length_m(side_m / 3)
    bar = AnchoredSizeBar(panel.transData, bar_m, f"{bar_m:g} m", "lower left", 0.15, 0.1, label_top=True)
    bar.patch.set(alpha=0.7, linewidth=0)
    panel.add_artist(bar)


def _round_length_m(most_m: float) -> float:
    """The longest that is 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(most_m))
    return power * max(step for step in (1, 2, 5) if step * power <= most_m)


def _site_chart(site: Site, traces: Sequence[Trace]) -> Chart:
    goals = np.unique(
        [[it.final[name] for name in ("goal_x", "goal_y", "goal_radius_m")] for it in traces], axis=0
    )
    discs = np.vstack([site.discs, goals])
    corners = site.segments.reshape(-1, 2), discs[:, :2] - discs[:, 2:], discs[:, :2] + discs[:, 2:]
    chart = Chart(_bounds(np.vstack(corners), 0.0))
    chart.scenery(site.segments, site.discs)
    chart.marks.append(Mark("discs", goals, GOAL, 1))
    for walker in np.unique(site.actors["walker"]):
        walk = site.actors[site.actors["walker"] == walker]
        chart.lines(np.stack([walk["x"], walk["y"]], axis=1)[None], WALKED)
    return chart


def _bounds(points: Array, margin_m: float) -> Array:
    return np.concatenate([points.min(axis=0) - margin_m, points.max(axis=0) + margin_m])


def _collection(panel: Any, mark: Mark) -> Any:
    colour, width = [np.divide(mark.colour, 255)], POINTS_A_PIXEL * mark.thickness
    if mark.kind == "lines":
        return LineCollection(list(mark.rows), colors=colour, linewidths=width, capstyle="round", zorder=1)
    paint: Style = {"facecolors": "none", "edgecolors": colour, "linewidths": width}
    if mark.thickness == FILLED:
        paint |= {"facecolors": colour, "linewidths": HAIRLINE_POINTS}
    if mark.kind == "polygons":
        return PolyCollection(list(mark.rows), **paint)
    across_m, centres = 2 * mark.rows[:, 2], mark.rows[:, :2]
    return EllipseCollection(
        across_m, across_m, 0, units="xy", offsets=centres, offset_transform=panel.transData, **paint
    )
