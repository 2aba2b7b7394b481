"""Everything that a deploy loop touches, in lockstep on simulated time.

The rig is the loop's clock: while the loop sleeps, the board, the sensors and the world move on. So a
run is repeatable, faster than real time, and the same on a busy machine.
"""

import cmath
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from tiller.common.files import write_text
from tiller.envs.core.arrays import Array
from tiller.hardware.console import Console
from tiller.hardware.drivers.cameras import Feed
from tiller.hardware.drivers.stm32_protocol import NEUTRAL_US
from tiller.hardware.rig.board import Board, Chip, ranger_counts
from tiller.hardware.rig.sensors import Urg, UwbTag, Wire
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.loop import Clock
from tiller.hardware.runtime.mission import Mission
from tiller.hardware.runtime.robot import Robot

SCAN_MS, FIX_MS, RANGER_MS = 100, 100, 40
UWB_NOISE_M = 0.1
MAX_GYRO_BIAS_RADPS, GYRO_NOISE_RADPS = 0.03, 0.003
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

    def ranges(self, angles: Array) -> Array:
        """Infinity is nothing in range."""
        return np.full_like(angles, ROOM_M)

    def infrared(self) -> tuple[float, float]:
        return math.inf, math.inf

    def photograph(self, width_px: int, height_px: int) -> Array:
        floor = np.linspace(120, 200, height_px).astype(np.uint8)
        return np.full((height_px, width_px, 3), floor[:, None, None])


class Rig(Clock, Console):
    """The clock, the operator's console, and the far end of every wire."""

    def __init__(self, robot: Robot, world: World, chip: Chip, folder: Path, seed: int = 0) -> None:
        self.world, self.folder = world, folder
        self._stack = ExitStack()
        self.board = self._stack.enter_context(Board(robot.vehicle, chip))
        self.wires: dict[str, Wire] = {}
        for name in ("board", "lidar", "uwb"):
            if wiring := getattr(robot, name):
                self.wires[name] = Wire(folder / name)
                self._stack.callback(self.wires[name].unplug)
                robot = robot.changed(**{name: wiring.model_copy(update={"port": str(folder / name)})})
        self.robot, self.lidar, self.tag = robot, Urg(), UwbTag()
        self.silent: set[str] = set()  # devices that have stopped sending
        self.said: list[str] = []
        self.tick_costs_s: list[float] | None = None  # give it a list, to have the loop's processor time
        self._outputs = list(robot.channels().values())
        self._beams = robot.lidar.in_vehicle_frame(Urg.angles) if robot.lidar else Urg.angles
        self._random = np.random.default_rng(seed)
        self._gyro_bias = self._random.uniform(-MAX_GYRO_BIAS_RADPS, MAX_GYRO_BIAS_RADPS)
        self._now_s, self._stepped_ms, self._woke_s = 0.0, 0, 0.0
        self._typed: list[str] = []
        self._held: dict[str, bytes] = {}
        self._script: Iterator[object] = iter(())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self, kind: type[Mission], args: startup.Args, script: Script, console: Console | None = None
    ) -> None:
        """Run a deploy loop until the script ends, which is the operator quitting."""
        self._script = script(self)
        args = replace(args, robot=str(self.save_robot()), logs=self.folder / LOGS)
        startup.run(
            kind, args, self, lambda _, lens: _Camera(self, lens.width_px, lens.height_px), console or self
        )

    def save_robot(self) -> Path:
        write_text(path := self.folder / "robot.json", self.robot.model_dump_json())
        return path

    # For scripts.

    def type(self, line: str) -> None:
        self._typed.append(line)

    def wait(self, duration_s: float, until: Callable[[], object] = lambda: False) -> Iterator[None]:
        deadline_ms = self._stepped_ms + 1000 * duration_s
        while self._stepped_ms < deadline_ms and not until():
            yield

    def arm(self) -> Iterator[None]:
        """Once the loop is ready."""
        yield from self.wait(10, until=lambda: self.said and self.said[-1].startswith("ready"))
        self.said.clear()
        self.type("arm")
        yield from self.wait(1, until=lambda: self.said)

    @property
    def moving(self) -> bool:
        return any(pulse != NEUTRAL_US for pulse in self.board.pulses_us)

    @property
    def stop_cause(self) -> str:
        causes = (it.split(": ", 1)[1] for it in self.said if it.startswith(("stopped: ", "not armed: ")))
        return next(causes, "")

    # For the loop.

    def now(self) -> float:
        return self._now_s

    def sleep_until(self, time_s: float) -> None:
        if self.tick_costs_s is not None and self._woke_s:
            self.tick_costs_s.append(time.thread_time() - self._woke_s)
        while self._stepped_ms + self.world.step_ms <= 1000 * time_s + 1e-6:
            self.step()
            if next(self._script, "ended") == "ended":
                self.type("quit")
        self._now_s, self._woke_s = max(self._now_s, time_s), time.thread_time()

    def lines(self, now_s: float) -> list[str]:
        lines, self._typed = self._typed, []
        return lines

    def say(self, text: str) -> None:
        self.said.append(text)

    def photograph(self, width_px: int, height_px: int) -> Array:
        began_s = time.thread_time()
        frame = self.world.photograph(width_px, height_px)
        self._woke_s += time.thread_time() - began_s  # a real camera costs the loop's thread nothing
        return frame

    def step(self) -> None:
        world, board = self.world, self.board
        if self._stepped_ms % RANGER_MS == 0 and "infrared" not in self.silent:
            left, right = world.infrared()
            board.rangers = ranger_counts(left), ranger_counts(right)
        gyro = world.yaw_radps + self._random.normal(self._gyro_bias, GYRO_NOISE_RADPS)
        board.yaw_radps = None if "imu" in self.silent else gyro
        self._send("board", board.step(world.step_ms, self.wires["board"].read()))
        world.move(np.array([it.level(us) for it, us in zip(self._outputs, board.pulses_us, strict=False)]))
        self._stepped_ms += world.step_ms
        self._now_s = max(self._now_s, self._stepped_ms / 1000)
        for name, device, read in (("lidar", self.lidar, self._scan), ("uwb", self.tag, self._fix)):
            if name in self.wires:
                self._send(name, device.hear(self.wires[name].read()) + self._late(name, read()))

    def _send(self, device: str, data: bytes) -> None:
        if device not in self.silent:
            self.wires[device].write(data)

    def _late(self, device: str, reading: bytes) -> bytes:
        """A reading arrives as the next one is taken."""
        if reading:
            reading, self._held[device] = self._held.get(device, b""), reading
        return reading

    def _scan(self) -> bytes:
        lidar = self.robot.vehicle.lidar
        if self._stepped_ms % SCAN_MS or not lidar:
            return b""
        ranges = self.world.ranges(self._beams)
        ranges = ranges + self._random.normal(0, lidar.noise_m, len(ranges))
        ranges[self._random.random(len(ranges)) < lidar.dropout] = math.nan
        return self.lidar.scan(self._stepped_ms, ranges)

    def _fix(self) -> bytes:
        if self._stepped_ms % FIX_MS or not self.robot.uwb:
            return b""
        mount = complex(self.robot.uwb.x_m, self.robot.uwb.y_m) * cmath.rect(1, self.world.heading)
        return self.tag.report(self.world.place + mount + complex(*self._random.normal(0, UWB_NOISE_M, 2)))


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
