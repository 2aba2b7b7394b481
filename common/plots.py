"""Figures, drawn with no display."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from tiller.common.errors import UserError
from tiller.common.files import atomic

PANEL_INCHES = (4.2, 3.0)
CURVE_INCHES, CURVE_POINTS = (3.6, 2.6), 100
OUTCOME_CURVES = ("success_rate", "collision_rate", "timeout_rate", "mean_return", "mean_time", "lesson")
FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
DOTS_PER_INCH = 110
LEGEND_INCHES_A_LETTER, LEGEND_HANDLE_INCHES, LEGEND_ROW_INCHES = 0.075, 0.65, 0.2
STYLE: Any = {
    "text.parse_math": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "font.size": 9,
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3
}


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise UserError(f"{path}: a picture's name ends in .png, .pdf or .svg")


@contextmanager
def figure(
    path: Path,
    panels: int = 1,
    columns: int = 3,
    panel_inches: tuple[float, float] = PANEL_INCHES,
    also: Sequence[str] = (),
    fitted: bool = True,
) -> Iterator[Sequence[Any]]:
    """Yield a list of axes, then save them to `path`, and `also` in those formats beside it.

    Labels are plain text, never mathematics. Fitting the margins to them more than doubles the time.
    """
    import matplotlib  # slow to load, and only wanted at the end of a job
    from matplotlib.figure import Figure

    columns = min(columns, panels)
    rows = -(-panels // columns)
    with matplotlib.rc_context(STYLE):
        size = panel_inches[0] * columns, panel_inches[1] * rows
        drawing = Figure(size, layout="constrained" if fitted else None)
        margins: dict[str, Any] = {"left": 0.17 / columns, "right": 1 - 0.04 / columns, "wspace": 0.27}
        margins |= {"bottom": 0.18 / rows, "top": 1 - 0.11 / rows, "hspace": 0.41}
        grid = drawing.add_gridspec(rows, columns, **({} if fitted else margins))
        yield [drawing.add_subplot(grid[panel]) for panel in range(panels)]
        for each in dict.fromkeys([path, *(path.with_suffix(f".{it}") for it in also)]):
            with atomic(each) as scratch:
                drawing.savefig(scratch, dpi=DOTS_PER_INCH)


def add_legend(drawing: Any, styles: dict[str, dict[str, Any]]) -> None:
    """Each name beside a line in its style, below the panels. The figure grows to hold them all."""
    from matplotlib.lines import Line2D

    width, height = drawing.get_size_inches()
    entry = LEGEND_HANDLE_INCHES + LEGEND_INCHES_A_LETTER * max(map(len, styles))
    across = max(1, int(width // entry))
    drawing.set_size_inches(max(width, entry), height + LEGEND_ROW_INCHES * math.ceil(len(styles) / across))
    handles = [Line2D([], [], **style) for style in styles.values()]
    drawing.legend(handles, list(styles), loc="outside lower center", ncols=across, frameon=False)


def draw_curves(rows: Sequence[dict[str, float]], path: Path) -> None:
    """A run's logged rows against its steps: how its episodes went, and then each loss."""
    logged = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in OUTCOME_CURVES if name in logged or f"validation/{name}" in logged]
    names += [name for name in logged if name.startswith("train/")]
    with figure(path, max(len(names), 1), 4, CURVE_INCHES, fitted=False) as panels:
        for panel, name in zip(panels, names, strict=False):
            for key, label in ((name, "training"), (f"validation/{name}", "validation")):
                if points := _pooled([row for row in rows if key in row], key):
                    marker = "." if len(points) == 1 else ""
                    panel.plot(*zip(*points, strict=True), label=label, linewidth=1, marker=marker)
            title = name.removeprefix("train/").replace("_", " ")
            panel.set_title(title, y=1)  # a stated height saves a search for one
            panel.set(xlabel="million steps", xlim=(0, None))
            if name in OUTCOME_CURVES and name.endswith("_rate"):
                share_axis(panel, 1)
            elif name == "lesson":
                panel.locator_params(axis="y", integer=True, min_n_ticks=1)
            elif name == "train/explained_variance":  # it has no floor, and starts far below 0
                panel.set_ylim(max(panel.get_ylim()[0], -1), 1)
        if len(panels[0].lines) > 1:
            panels[0].legend()


def _pooled(rows: list[dict[str, float]], key: str) -> list[tuple[float, float]]:
    """Millions of steps, and the mean, of neighbouring rows. A row of few episodes is mostly luck."""
    size, points = math.ceil(len(rows) / CURVE_POINTS) or 1, []
    for first in range(0, len(rows), size):
        group = rows[first : first + size]
        weights = [(row.get("episodes") or 1) if key in OUTCOME_CURVES else 1 for row in group]
        steps, value = (fmean([row[it] for row in group], weights) for it in ("step", key))
        points.append((steps / 1e6, value))
    return points


def share_axis(panel: Any, whole: float = 100) -> None:
    """From nothing to the whole, and no further. Call it last: what lies at either end is then not cut."""
    panel.set_ylim(0, whole)
    for line in panel.lines:
        line.set(clip_on=False, in_layout=False)
