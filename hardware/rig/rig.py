"""Everything that a deploy loop touches, in lockstep on simulated time.

The rig is the loop's clock: while the loop sleeps, the board, the sensors and the world move on. So a
run is repeatable, faster than real time, and the same on a busy machine.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import numpy as np

from tiller.common.files import write_text
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Camera
from tiller.hardware.console import Console
from tiller.hardware.drivers.cameras import Feed
from tiller.hardware.drivers.devices import Clock
from tiller.hardware.drivers.kinds import KINDS
from tiller.hardware.drivers.parts import Host
from tiller.hardware.drivers.settings import CameraSettings
from tiller.hardware.drivers.watchdog import Watch, Watchdog, watch_over
from tiller.hardware.rig.board import Chip
from tiller.hardware.rig.sensors import Wire
from tiller.hardware.rig.stand_ins import StandIn
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.robot import Robot

# The far end of each kind of device that has one, in this folder.
STAND_INS = {
    ("base", "stm32"): "stand_ins:Firmware",
    ("base", "gpio"): "pi:Header",
    ("base", "pca9685"): "pi:Chip",
    ("base", "mavlink"): "ardupilot:Ardupilot",
    ("lidar", "hokuyo"): "stand_ins:Hokuyo",
    ("lidar", "ld19"): "spinning:Ld19",
    ("lidar", "rplidar"): "spinning:Rplidar",
    ("localizer", "uwb"): "stand_ins:Uwb",
}
LOGS = "drives"  # in the rig's folder
ROOM_M = 3.0  # the radius of a still world's wall

# The operator. It runs until it yields, and is resumed after each step of the world.
Script = Callable[["Rig"], Iterator[object]]


class World:
    """This one stands still, in a round room, whatever the motors do. Those in worlds.py move."""

    step_ms = 20

    def __init__(self) -> None:
        self.place, self.heading, self.yaw_radps = 2.5 + 2.5j, 0.0, 0.0
        self.outcome = ""  # set when an episode ends

    def move(self, levels: Array) -> None:
        """One step on, with each output at this level."""

    def drive(self, v: float, w: float) -> None:
        """One step on, under a base that tracks a speed and a turn rate itself."""

    def ranges(self, angles: Array) -> Array:
        """Infinity is nothing in range."""
        return np.full_like(angles, ROOM_M)

    def infrared(self) -> tuple[float, float]:
        return math.inf, math.inf

    def photograph(self, width_px: int, height_px: int) -> Array:
        """A bare floor, which meets the wall at a small car's horizon."""
        image = np.full((height_px, width_px, 3), 200, np.uint8)
        image[: height_px // 5] = 120
        return image


class Rig(Clock, Console, Host):
    """The clock, the operator's console, and the far end of every wire."""

    def __init__(self, robot: Robot, world: World, chip: Chip, folder: Path, seed: int = 0) -> None:
        self.robot, self.world, self.chip, self.folder = robot, world, chip, folder
        self.random = np.random.default_rng(seed)
        self.wires: dict[str, Wire] = {}
        self.silent: set[str] = set()  # devices that have stopped sending
        self.said: list[str] = []
        self.tick_costs_s: list[float] | None = None  # give it a list, to have each command's busy_s
        self.watches: list[Watch] = []  # each stands for a watchdog process
        self.stepped_ms, self._now_s = 0, 0.0
        self._typed: list[str] = []
        self._script: Iterator[object] = iter(())
        self._stand_ins: dict[str, StandIn] = {}
        with ExitStack() as self._stack:
            for section in KINDS:
                if (settings := getattr(robot, section)) and (
                    name := STAND_INS.get((section, settings.kind))
                ):
                    self._stand_ins[section] = resolve_name(f"tiller.hardware.rig.{name}")(self, settings)
                    self._stack.callback(self._stand_ins[section].close)
            self._stack = self._stack.pop_all()
        self.base: Any = self._stand_ins["base"]
        self.robot = robot.changed(**{section: it.settings for section, it in self._stand_ins.items()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, args: startup.Args, script: Script, console: Console | None = None) -> None:
        """Run a deploy loop until the script ends, which is the operator quitting."""
        self._script = script(self)
        args = replace(args, robot=str(self.save_robot()), logs=self.folder / LOGS)
        startup.run(args, self, self, console or self)

    def save_robot(self) -> Path:
        write_text(path := self.folder / "robot.json", self.robot.model_dump_json())
        return path

    # For scripts.

    def type(self, line: str) -> None:
        self._typed.append(line)

    def wait(self, duration_s: float, until: Callable[[], object] = lambda: False) -> Iterator[None]:
        deadline_ms = self.stepped_ms + 1000 * duration_s
        while self.stepped_ms < deadline_ms and not until():
            yield

    def arm(self) -> Iterator[None]:
        """Once the loop is ready."""
        yield from self.wait(10, until=lambda: self.said and self.said[-1].startswith("ready"))
        self.said.clear()
        self.type("arm")
        yield from self.wait(1, until=lambda: self.said)

    def get_under_way(self) -> Iterator[None]:
        yield from self.arm()
        yield from self.wait(0.5)
        assert self.moving, self.said

    def stay_still(self, duration_s: float) -> Iterator[None]:
        for _ in self.wait(duration_s):
            assert not self.moving, self.said
            yield

    def step_to_rest_s(self) -> float:
        """How long the motors take to stop, with the loop frozen. It gives up after a second."""
        began_ms = self.stepped_ms
        while self.moving and self.stepped_ms < began_ms + 1000:
            self.step()
        return (self.stepped_ms - began_ms) / 1000

    @property
    def moving(self) -> bool:
        return bool(self.base.moving)

    @property
    def stop_cause(self) -> str:
        causes = (it.split(": ", 1)[1] for it in self.said if it.startswith(("stopped: ", "not armed: ")))
        return next(causes, "")

    # For the loop.

    def now(self) -> float:
        return self._now_s

    def sleep_until(self, time_s: float) -> None:
        while self.stepped_ms + self.world.step_ms <= 1000 * time_s + 1e-6:
            self.step()
            if next(self._script, "ended") == "ended":
                self.type("quit")
        self._now_s, self.woke_s = max(self._now_s, time_s), time.thread_time()

    def busy_s(self) -> float:
        cost_s = super().busy_s()
        if self.tick_costs_s is not None:
            self.tick_costs_s.append(cost_s)
        return cost_s

    def lines(self, now_s: float) -> list[str]:
        lines, self._typed = self._typed, []
        return lines

    def say(self, text: str) -> None:
        self.said.append(text)

    def photograph(self, width_px: int, height_px: int) -> Array:
        began_s = time.thread_time()
        frame = self.world.photograph(width_px, height_px)
        self.woke_s += time.thread_time() - began_s  # a real camera costs the loop's thread nothing
        return frame

    def feed(self, settings: CameraSettings, lens: Camera) -> Feed:
        return _Camera(self, lens.width_px, lens.height_px)

    def watchdog(self, actuator: str, **arguments: Any) -> Watchdog:
        return _Watchdog(self, *self.base.actuator(actuator, arguments))

    # For stand-ins.

    def wire(self, name: str) -> Wire:
        self.wires[name] = Wire(self.folder / name)
        self._stack.callback(self.wires[name].unplug)
        return self.wires[name]

    def send(self, name: str, data: bytes) -> None:
        if name not in self.silent:
            self.wires[name].write(data)

    def step(self) -> None:
        for watch in self.watches[:]:
            if not watch.step(self.stepped_ms / 1000):
                self.watches.remove(watch)
                watch.close()
        base, *sensors = self._stand_ins.values()
        base.step()
        self.stepped_ms += self.world.step_ms
        self._now_s = max(self._now_s, self.stepped_ms / 1000)
        for sensor in sensors:
            sensor.step()


class _Watchdog(Watchdog):
    """Its far end runs in the rig's steps, in place of a process."""

    def __init__(self, rig: Rig, actuator: str, arguments: dict[str, Any]) -> None:
        super().__init__(actuator, arguments)
        self._rig = rig

    def now(self) -> float:
        return self._rig.now()

    def launch(self, far: Connection) -> None:
        if watch := watch_over(far, self.actuator, self.arguments):
            self._rig.watches.append(watch)
            watch.step(self.now())

    def close(self) -> None:
        super().close()
        while self._rig.watches:
            self._rig.watches.pop().close()


class _Camera(Feed):
    """Renders only the frames that the loop reads."""

    def __init__(self, rig: Rig, width_px: int, height_px: int) -> None:
        super().__init__()
        self._rig, self._size = rig, (width_px, height_px)

    def open(self) -> None:
        pass

    def poll(self, now_s: float) -> None:
        if "camera" not in self._rig.silent:
            self.heard_s = now_s

    def frame(self) -> Array:
        return self._rig.photograph(*self._size)

    def close(self) -> None:
        pass
