"""How soon the motors stop when the loop is killed or frozen: python hardware/rig/stop_time.py --robot rover

Unlike the rest of the rig this runs on the wall's clock, with the loop and its watchdog as real processes.
So it needs a computer that is otherwise quiet.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.hardware.drivers.parts import Host
from tiller.hardware.drivers.watchdog import Watchdog
from tiller.hardware.rig.rig import LOGS, Rig, World
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.choice import Choice

FAULTS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
START_UP_S, DRIVE_S, GIVE_UP_S, LOOK_S = 30.0, 0.5, 2.0, 0.001
LOOP = "import sys; from tiller.hardware.rig.stop_time import drive; drive(*sys.argv[1:])"


@dataclass(frozen=True)
class Args(Choice):
    repeats: PositiveInt = 5
    """Of each fault."""


class MockedHost(Host):
    """Its watchdog is a real process, on the hardware that a `BaseStandIn.actuator` names."""

    def __init__(self, actuator: str, arguments: dict[str, Any]) -> None:
        self._actuator, self._arguments = actuator, arguments

    def watchdog(self, actuator: str, **arguments: Any) -> Watchdog:
        return Watchdog(self._actuator or actuator, arguments | self._arguments)


def drive(robot: str, logs: str, mock: str) -> None:
    """The deploy loop, in the process that gets the fault."""
    startup.run(startup.Args(robot=robot, logs=Path(logs)), host=MockedHost(*json.loads(mock)))


def stop_time_s(rig: Rig, fault: signal.Signals) -> float:
    began_s = time.monotonic()

    def wait(duration_s: float, until: Callable[[], object] = lambda: False) -> None:
        ends_s = time.monotonic() + duration_s
        while not until() and time.monotonic() < ends_s:
            if rig.stepped_ms / 1000 < time.monotonic() - began_s:
                rig.step()
            time.sleep(LOOK_S)

    words = str(rig.save_robot()), str(rig.folder / LOGS), json.dumps(rig.base.actuator("", {}))
    local = {name: value for name, value in os.environ.items() if not name.startswith(("SSH_", "SUDO_"))}
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", LOOP, *words], env=local, **streams) as loop:
        try:
            assert loop.stdin
            while not rig.moving:
                if loop.poll() is not None or time.monotonic() - began_s > START_UP_S:
                    raise UserError("the loop did not drive; it needs a Navigate policy with no camera")
                loop.stdin.write(b"arm\n")
                wait(DRIVE_S)
            loop.send_signal(fault)
            struck_s = time.monotonic()
            wait(GIVE_UP_S, until=lambda: not rig.moving)
            return time.monotonic() - struck_s
        finally:
            loop.kill()


def main(args: Args) -> None:
    for name, fault in FAULTS.items():
        times_s = []
        for _ in range(args.repeats):
            with (
                tempfile.TemporaryDirectory() as folder,
                Rig(args.load(), World(), "native", Path(folder)) as rig,
            ):
                times_s.append(stop_time_s(rig, fault))
        print(f"{name}: at rest after {1000 * min(times_s):.0f} to {1000 * max(times_s):.0f} ms", flush=True)


if __name__ == "__main__":
    with reported():
        main(parse(Args))
