"""Time what users call, each beside its peer in the same run. Use a quiet machine."""

import json
import platform
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import PositiveFloat, PositiveInt

from tiller.benchmarks.timing.stopwatch import Row
from tiller.common.errors import needs, reported
from tiller.common.flags import parse

Section = Literal["simulators", "maps", "calls", "startup", "commands", "trainers", "transfer"]
TaskName = Literal["navigate", "car2d", "line", "lane"]


@dataclass
class Args:
    """Time Tiller beside ir-sim, EnvPool, Stable-Baselines3 and, where it is installed, SBX."""

    parts: tuple[Section, ...] = get_args(Section)
    """What to time. transfer is no timing: it drives usv-lidar inside ir-sim."""
    tasks: tuple[TaskName, ...] = get_args(TaskName)
    """Whose simulators, calls, commands and trainers."""
    scripts: tuple[str, ...] = ()
    """Race only these trainers, such as sac. None given is all."""
    seconds: PositiveFloat = 1.0
    """How long to repeat each quick call."""
    seeds: PositiveInt = 3
    """Training runs on each side. The median counts."""
    limit_seconds: PositiveFloat = 1800.0
    """The longest that a peer may train."""
    limit_ratio: PositiveFloat = 3.0
    """The same, in multiples of Tiller's time."""
    transfer_episodes: PositiveInt = 300
    """Episodes to drive in both simulators."""
    barn: Path | None = None
    """A BARN world file to time too."""
    json: bool = False
    """Print a JSON object a line, in place of the table."""


def _timers(module: str) -> Any:
    """Each part needs only its own peers."""
    with needs("bench"):
        return import_module(f"tiller.benchmarks.timing.{module}")


def run(args: Args) -> None:
    from tiller.envs.core.jit import announce_compiling
    from tiller.envs.core.simulator import usable_cores

    announce_compiling()
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "simulators": lambda: _timers("simulators").simulators(args.tasks, args.seconds),
        "maps": lambda: _timers("simulators").maps(args.barn, args.seconds),
        "calls": lambda: _timers("calls").calls(args.tasks, args.seconds),
        "startup": lambda: _timers("calls").startup(),
        "commands": lambda: _timers("commands").commands(args.tasks, args.seeds),
        "trainers": lambda: _timers("trainers").trainers(
            args.tasks, args.scripts, args.seeds, args.limit_seconds, args.limit_ratio
        ),
        "transfer": lambda: _timers("simulators").transfer(args.transfer_episodes),
    }
    if not args.json:
        print(f"{usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}\n")
        print("| What | Tiller | Peer | Ratio |\n|---|---|---|---|")
    for part in args.parts:
        for row in parts[part]():
            print(json.dumps(asdict(row)) if args.json else row, flush=True)


if __name__ == "__main__":
    with reported():
        run(parse(Args))
