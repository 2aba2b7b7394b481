"""Text in columns, for a terminal, for Markdown or for a spreadsheet."""

import csv
import io
import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from tiller.common.files import write_text


def aligned(rows: Sequence[Sequence[str]], least_width: int = 0) -> list[list[str]]:
    """Cells padded to their columns' widths: names on the left, and figures to the right."""
    name_width, *widths = (max(least_width, *map(len, column)) for column in zip(*rows, strict=True))
    return [[name.ljust(name_width), *map(str.rjust, figures, widths)] for name, *figures in rows]


def as_text(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join("  ".join(row) for row in aligned(rows))


def transposed(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    return [list(column) for column in zip(*rows, strict=True)]


def short_names(worlds: Collection[str]) -> dict[str, str]:
    """A map file goes by its bare name, unless another has the same."""
    stems = {world: Path(world).stem for world in worlds}
    counts = Counter(stems.values())
    return {world: stem if counts[stem] == 1 else world for world, stem in stems.items()}


def write_csv(path: Path, rows: Iterable[Sequence[str | float]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_csv_cell(cell) for cell in row] for row in rows)
    write_text(path, text.getvalue())


def _csv_cell(cell: str | float) -> str:
    if isinstance(cell, str):  # a spreadsheet would run these as formulas
        text = " ".join(cell.split())
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return "" if math.isnan(cell) else f"{cell:.9g}"
