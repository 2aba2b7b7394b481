"""A circuit's centre line, from a table of x and y or a DeepRacer .npy file."""

import csv
import math
import re
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError, located
from tiller.common.files import read_text
from tiller.envs.core.arrays import Array
from tiller.envs.line.circuit_header import METRES, is_geographic, named_columns, unit_m

MAX_BYTES = 8 << 20
MIN_POINTS = 4
WIDEST_GAP_STEPS = 2.5  # from the last point to the first, in the longest step between the others
REVERSAL_RAD = math.radians(170)
FLAT_SHARE = 0.15  # a y that varies by less than this share of both x and z is a height
DEGREE_M = 111_195.0  # of latitude
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")  # looks like a comment, but stands for a lost value

Row = tuple[int, list[str]]  # a line's number and its cells


def read_circuit(path: Path) -> Array:
    """The points as x + iy, in an order that depends on neither the file's direction nor its start."""
    lines, points = _read_array(path) if path.suffix.lower() == ".npy" else _read_table(path)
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


def _read_array(path: Path) -> tuple[Array, Array]:
    """DeepRacer's rows are the centre line's x and y, and then its borders'."""
    try:
        rows = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    if rows.ndim != 2 or rows.shape[1] < 2 or rows.dtype.kind not in "iuf" or rows.nbytes > MAX_BYTES:
        raise UserError(
            f"{path}: a track is at most 8 MB of rows that begin with x and y, not {rows.shape} {rows.dtype}"
        )
    if not np.isfinite(rows[:, :2]).all():
        raise UserError(
            f"{path}, line {np.isfinite(rows[:, :2]).all(axis=1).argmin() + 1}: x or y is no number"
        )
    return np.arange(len(rows)) + 1, _on_the_ground(
        np.array(rows[:, : 3 if rows.shape[1] == 3 else 2], float)
    )


def _read_table(path: Path) -> tuple[Array, Array]:
    rows, decimal_commas = _read_rows(path)

    def number(cells: list[str], column: int) -> float:
        text = "".join(cells[column : column + 1]).replace("\N{MINUS SIGN}", "-")
        try:
            return float(text.replace(",", ".") if decimal_commas else text)
        except ValueError:
            return math.nan

    with located(path):
        names, named, first = _header(rows)
        columns = (named["x"], named.get("y", named.get("z", 1))) if named else (0, 1)
        titles = [names[column] if column < len(names) else "" for column in columns]
        geographic = all(map(is_geographic, titles))
        units_m = [1.0 if geographic else unit_m(title) for title in titles]
    third = named.get("z") if named else 2
    lines: list[int] = []
    points: list[tuple[float, float, float]] = []
    for line, cells in rows[first:]:
        x, y = (number(cells, column) for column in columns)
        # Before the data, a line with no coordinate in it is a title or a header.
        title = not points and not any(_numeric(cells, column) for column in columns)
        if (title or cells[0].startswith("#")) and not SPREADSHEET_ERROR.fullmatch(cells[0]):
            continue
        for name, value, column in zip("xy", (x, y), columns, strict=True):
            if not math.isfinite(value):
                cause = f"is {cells[column][:40]!r}, not a number" if column < len(cells) else "is missing"
                raise UserError(f"{path}, line {line}: {name} {cause}")
        if named and len(cells) >= 2 * len(names) and not decimal_commas:
            raise UserError(
                f"{path}, line {line}: {len(cells)} values under {len(names)} names; write 1.5, not 1,5"
            )
        lines.append(line)
        points.append((x, y, math.nan if third is None else number(cells, third)))
    table = np.array(points).reshape(-1, 3)
    if geographic and len(table):
        units_m = [DEGREE_M * math.cos(math.radians(table[:, 1].mean())), DEGREE_M]
    return np.array(lines, int), _on_the_ground(table * (*units_m, units_m[0]))


def _on_the_ground(table: Array) -> Array:
    """x + iy, or x + iz from a program in which y is up."""
    if table.shape[1] == 3 and len(table) > 2:
        x, y, z = np.ptp(table, axis=0)
        closes = abs(table[-1, 2] - table[0, 2]) < z / 2  # unlike a column of times
        if closes and y < FLAT_SHARE * min(x, z):
            return np.asarray(table[:, 0] + 1j * table[:, 2])
    return np.asarray(table[:, 0] + 1j * table[:, 1])


def _header(rows: list[Row]) -> tuple[list[str], dict[str, int], int]:
    """The columns' names with any units beside or below them, the axes among them, and the next row."""
    names: list[str] = []
    named: dict[str, int] = {}
    first = 0
    for place, (_, cells) in enumerate(rows):
        numeric = [_numeric(cells, column) for column in range(len(cells))]
        if not cells[0].startswith("#") and sum(numeric) >= 2 and (named or all(numeric[:2])):
            if len(names) != len(cells) and not named:
                return [], {}, 0
            break
        joined: list[str] = []
        for cell in (cell.lstrip("# ") for cell in cells if not re.fullmatch(r"#+", cell)):
            if joined and re.fullmatch(r"[(\[]\w+[)\]]", cell) and not joined[-1].endswith((")", "]")):
                joined[-1] += f" {cell}"
            else:
                joined.append(cell)
        if len(joined) == len(names) and sum(cell.strip("()[]").lower() in METRES for cell in joined) >= 2:
            names = [f"{name} {unit}" for name, unit in zip(names, joined, strict=True)]
        elif len(axes := named_columns(joined)) >= 2 and "x" in axes and len(set(axes.values())) > 1:
            names, named, first = joined, axes, place + 1
        elif not named:
            names = joined
    else:
        return [], {}, 0
    if not named and any(column != "xyz".index(axis) for axis, column in named_columns(names).items()):
        raise UserError(f"its header, {', '.join(names)[:80]}, must name both x and y")
    return names, named, first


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
