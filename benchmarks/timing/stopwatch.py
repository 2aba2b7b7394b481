"""A stopwatch, and a line of the speed table."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    stopped: bool = False  # the peer was, before it finished, so the ratio is a lower bound

    def __str__(self) -> str:
        """A Markdown row. A ratio above 1 is in our favour."""
        if self.theirs is None:
            return f"| {self.what} | {_number(self.ours)} {self.unit} | | |"
        ratio = self.theirs / self.ours if self.unit in ("s", "ms") else self.ours / self.theirs
        theirs = f"{self.peer}: {_number(self.theirs)}"
        times = f"{'over ' * self.stopped}{_number(ratio)}x"
        return f"| {self.what} | {_number(self.ours)} {self.unit} | {theirs} | {times} |"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds_for(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def calls_per_second(call: Callable[[], object], seconds: float) -> float:
    """After one call to warm up."""
    call()
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call()
        calls += 1
    return calls / elapsed
