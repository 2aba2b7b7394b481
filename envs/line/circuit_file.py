"""A circuit's centre line, from a table of x and y."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError
from tiller.common.files import read_text
from tiller.envs.core.arrays import Array

MAX_BYTES = 8 << 20
MIN_POINTS = 4
WIDEST_GAP_STEPS = 2.5  # from the last point to the first, in the longest step between the others
CORNER_RAD = math.radians(60)  # a sharper turn at one point is meant, and is not smoothed
REVERSAL_RAD = math.radians(170)
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # looks like a comment, but stands for a lost value

Row = tuple[int, list[str]]  # a line's number and its cells


def read_circuit(path: Path) -> Array:
    """The points as x + iy, in an order that depends on neither the file's direction nor its start."""
    lines, points = _read_points(path)
    moved = np.append(True, np.diff(points) != 0)[: len(points)]
    lines, points = lines[moved], points[moved]
    if len(points) > 1 and abs(points[-1] - points[0]) < 0.01 * abs(points[-1] - points[-2]):
        lines, points = lines[:-1], points[:-1]
    if len(points) < MIN_POINTS:
        raise UserError(
            f"{path}, line {lines.max(initial=1)}: too few points; "
            f"a circuit needs {MIN_POINTS} different ones, and this has {len(points)}"
        )
    steps = np.roll(points, -1) - points
    gap, longest = abs(steps[-1]), np.abs(steps[:-1]).max()
    if gap > WIDEST_GAP_STEPS * longest:
        raise UserError(
            f"{path}, line {lines[-1]}: the track does not close; it ends {gap:.4g} from its start "
            f"on line {lines[0]}, and no other step is over {longest:.4g}"
        )
    if (back := np.abs(np.angle(steps / np.roll(steps, 1))) > REVERSAL_RAD).any():
        raise UserError(f"{path}, line {lines[back][0]}: the track doubles back on itself")
    points = np.roll(points, -points.argmin())
    return np.asarray(points if points[[1, -1]].argmin() == 0 else np.roll(points[::-1], 1))


def smoothed(points: Array, spacing_m: float) -> Array:
    """A cubic curve through a closed line's points, sampled at least this finely."""
    steps = np.roll(points, -1) - points
    lengths, before = np.abs(steps), np.roll(steps, 1)
    bisectors = steps / lengths + before / np.abs(before)
    # No tangent is longer than the shorter step beside it, so a long straight stays straight.
    tangents = bisectors / np.abs(bisectors) * np.minimum(lengths, np.abs(before))
    tangents[np.abs(np.angle(steps / before)) > CORNER_RAD] = 0
    counts = np.ceil(lengths / spacing_m).astype(int)
    k = np.repeat(np.arange(len(points)), counts)
    t = (np.arange(len(k)) - (counts.cumsum() - counts)[k]) / counts[k]
    bulge = t * (1 - t) * ((1 - t) * tangents[k] - t * np.roll(tangents, -1)[k])
    return np.asarray(points[k] + steps[k] * t**2 * (3 - 2 * t) + bulge)


def _read_points(path: Path) -> tuple[Array, Array]:
    rows, decimal_commas = _read_rows(path)

    def number(cells: list[str], column: int) -> float:
        text = "".join(cells[column : column + 1]).replace("\N{MINUS SIGN}", "-")
        try:
            return float(text.replace(",", ".") if decimal_commas else text)
        except ValueError:
            return math.nan

    columns, width = (0, 1), math.inf
    for place, (_, cells) in enumerate(rows):
        if named := _named_columns(cells):
            columns, width, rows = named, len(cells), rows[place + 1 :]
            break
        if all(_numeric(cells, column) for column in columns):
            break
    lines: list[int] = []
    points: list[complex] = []
    for line, cells in rows:
        x, y = (number(cells, column) for column in columns)
        # Before the data, a line with no coordinate in it is a title or a header.
        title = not points and not any(_numeric(cells, column) for column in columns)
        if (title or cells[0].startswith("#")) and not SPREADSHEET_ERROR.fullmatch(cells[0]):
            continue
        for name, value, column in zip("xy", (x, y), columns, strict=True):
            if not math.isfinite(value):
                cause = f"is {cells[column][:40]!r}, not a number" if column < len(cells) else "is missing"
                raise UserError(f"{path}, line {line}: {name} {cause}")
        if len(cells) >= 2 * width and not decimal_commas:
            raise UserError(
                f"{path}, line {line}: {len(cells)} values under {width} names; write 1.5, not 1,5"
            )
        lines.append(line)
        points.append(complex(x, y))
    return np.array(lines, int), np.array(points, complex)


def _read_rows(path: Path) -> tuple[list[Row], bool]:
    """The lines that hold anything, and whether a comma in a cell can be a decimal point."""
    text = read_text(path, MAX_BYTES)
    # A comment may follow a point. One that fills its line may name the columns, and so is kept.
    lines = [line if line.lstrip().startswith("#") else line.partition("#")[0] for line in text.split("\n")]
    data = [line.strip() for line in lines if re.search(r"\d", line) and not line.lstrip().startswith("#")]
    typical = data[len(data) // 2] if data else ""
    delimiter = next((mark for mark in (";", "\t", ",") if mark in typical), " ")
    delimiter = "," if ",\t" in typical else delimiter
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            cells = line.split() if delimiter == " " else next(csv.reader([line], delimiter=delimiter))
        except csv.Error as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if any(cells := [cell.strip().strip('"') for cell in cells]):
            rows.append((number, cells))
    return rows, delimiter in ";\t"


def _numeric(cells: list[str], column: int) -> bool:
    return column < len(cells) and bool(
        re.fullmatch(r"[-+\N{MINUS SIGN}]?([\d.,]+(e.*)?|nan|inf)", cells[column].lower())
    )


def _named_columns(cells: list[str]) -> tuple[int, int] | None:
    """Where a header has x and y, under names such as X, x_m or x (m)."""
    names = [cell.lstrip("# ").lower() for cell in cells if not re.fullmatch(r"#+|[(\[]\w+[)\]]", cell)]
    axes = [name[0] if re.fullmatch(r"[xy]([_ ]?[(\[]?m[)\]]?)?", name) else "" for name in names]
    return (axes.index("x"), axes.index("y")) if {"x", "y"} <= set(axes) else None
