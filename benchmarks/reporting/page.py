"""A report's files: one Markdown page with its pictures, and CSV tables. Users' text stays text in all."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tiller.benchmarks.reporting.columns import aligned, write_csv
from tiller.benchmarks.reporting.intervals import Estimate
from tiller.common.files import write_text
from tiller.common.plots import PANEL_INCHES, add_legend, figure

MISSING = "-"
SEED_DOT: dict[str, Any] = {"marker": "o", "markersize": 3.5, "mec": "black", "mew": 0.4, "ls": ""}


class Page:
    def __init__(self, folder: Path, title: str, formats: Sequence[str] = ()) -> None:
        """Each picture is a PNG file, and is saved in these `formats` too."""
        self.folder, self._formats = folder, formats
        self._blocks = [f"# {plain(title)}"]

    def heading(self, text: str) -> None:
        self._blocks.append(f"## {plain(text)}")

    def say(self, text: str) -> None:
        self._blocks.append(plain(text))

    def warn(self, text: str) -> None:
        """Say it on the terminal too."""
        print(text, file=sys.stderr)
        self.say(text)

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        """The first row is the header, and the first column holds names."""
        header, *body = aligned([[plain(cell) for cell in row] for row in rows], least_width=3)
        rule = ["-" * len(header[0]), *(":".rjust(len(cell), "-") for cell in header[1:])]
        self._blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body)))

    @contextmanager
    def picture(
        self,
        name: str,
        caption: str,
        panels: int = 1,
        columns: int = 3,
        legend: dict[str, str] | None = None,
        panel_inches: tuple[float, float] = PANEL_INCHES,
    ) -> Iterator[Sequence[Any]]:
        """Yield axes for `name`.png. `legend` gives each name's colour."""
        with figure(self.folder / f"{name}.png", panels, columns, panel_inches, self._formats) as axes:
            yield axes
            if legend:
                add_legend(
                    axes[0].figure, {name: {"color": it, "linewidth": 3} for name, it in legend.items()}
                )
        self._blocks += [f"![{name}]({name}.png)", plain(caption)]

    def write_csv(self, name: str, rows: Iterable[Sequence[str | float]]) -> None:
        write_csv(self.folder / name, rows)

    def save(self) -> Path:
        path = self.folder / "report.md"
        write_text(path, "\n\n".join(self._blocks) + "\n")
        return path


def plain(text: str) -> str:
    """Markdown that shows this text as it is, on one line."""
    return re.sub(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", " ".join(text.split()))


def shown(figure: Estimate, percent: bool = False) -> str:
    """A mean and its seeds' range, to three figures of the largest, or a tenth of a point."""
    if not figure.count:
        return MISSING
    numbers = [100 * it if percent else it for it in (figure.mean, min(figure.samples), max(figure.samples))]
    largest = max(map(abs, numbers))
    decimals = 1 if percent else min(max(2 - math.floor(math.log10(largest or 100)), 0), 4)
    mean, low, high = (f"{number:,.{decimals}f}" for number in numbers)
    return f"{mean} ({low} to {high})" if figure.count > 1 else mean
