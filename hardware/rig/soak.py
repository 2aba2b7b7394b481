"""`make soak`: a deploy loop's memory over a long drive, in a still world that needs no simulator.

That world has no line in it, so it suits every policy but a line follower.
"""

import gc
import resource
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveInt

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.hardware.rig.rig import Rig, World
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.choice import Choice

MAX_MB = 150
MAX_GROWTH_MB = 15  # the frames that may wait for the log, on a busy machine
MAX_BLOCKS_PER_TICK = 0.05  # of Python's memory, where a leak shows long before it adds megabytes
SETTLING_BLOCKS = 500  # caches fill by this much, however short the drive
STAGES = 5


@dataclass(frozen=True)
class Args(Choice):
    ticks: PositiveInt = 100_000
    """Counted while it is armed."""


def peak_mb() -> float:
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e6


def main(args: Args) -> None:
    robot, peaks, blocks = args.load(), [], []

    def operator(rig: Rig) -> Iterator[None]:
        ticks, driving = 0, False
        costs_s: list[float] = []
        rig.tick_costs_s = costs_s
        for stage in range(1, STAGES + 1):
            while ticks < args.ticks * stage / STAGES:
                if not driving:  # a boat that gets nowhere gives up now and then
                    yield from rig.arm()
                    if rig.stop_cause or not rig.said:
                        raise UserError(f"it would not arm: {rig.stop_cause}")
                costs_s.clear()
                yield
                ticks, driving = ticks + len(costs_s), not rig.stop_cause
            rig.type("stop")  # which empties the log's backlog
            yield from rig.wait(1)
            gc.collect()
            peaks.append(peak_mb())
            blocks.append(sys.getallocatedblocks())
            print(f"{ticks} ticks: a peak of {peaks[-1]:.1f} MB, and {blocks[-1]} live blocks", flush=True)
            driving = False

    with tempfile.TemporaryDirectory() as folder, Rig(robot, World(), "native", Path(folder)) as rig:
        rig.run(startup.Args(), operator)
    if (leaked := blocks[-1] - blocks[0]) > max(MAX_BLOCKS_PER_TICK * args.ticks, SETTLING_BLOCKS):
        raise UserError(f"the loop leaked {leaked} blocks")
    if peaks[-1] >= (limit_mb := min(MAX_MB, peaks[0] + MAX_GROWTH_MB)):
        raise UserError(f"the loop's memory passed {limit_mb:.0f} MB")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
