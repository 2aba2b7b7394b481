"""A camera frame into FollowLine's observation. The simulator compiles the plain functions here."""

from typing import Any, cast

import numpy as np

from tiller.envs.core.arrays import Array, Observation, Record
from tiller.envs.interface import Interface, Observer, rgb_image
from tiller.envs.line.options import BINS, ROWS, LineOptions
from tiller.envs.line.reader import UNSEEN, RowReader
from tiller.envs.line.scales import scales_of
from tiller.envs.line.tape import tape_named
from tiller.envs.render.covered_lens import covered_lens
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Camera, camera_of

SHIFT_GAIN = 4.0
BLIND_S = 1.0
BLIND_M = 2.0  # in the original car's metres

# What an observer keeps between steps. The last offsets follow these.
LAST_W, SPEED, SIDE, LAST_OFFSETS = range(4)
HISTORY_SIZE = LAST_OFFSETS + len(ROWS)
ROW_PARTS = ("offsets", "seen", "shifts", "recent")


def forget(history: Array) -> None:
    for k in range(len(history)):
        history[k] = 0.0 if k < LAST_OFFSETS else UNSEEN


def read_bin(found: Array, history: Array, one_hot: Array) -> None:
    if found[0] != UNSEEN:
        history[SIDE] = 1.0 if found[0] >= 0 else -1.0
        active = 1 + min(int((found[0] + 1) * BINS / 2), BINS - 1)
    else:
        active = BINS + 1 if history[SIDE] > 0 else 0
    for k in range(BINS + 2):
        one_hot[k] = k == active


def read_rows(
    vehicle: Record,
    found: Array,
    command: tuple[float, float],
    period_s: float,
    history: Array,
    parts: tuple[Array, Array, Array, Array],
) -> None:
    """`command` is the last one sent. The parts are offsets, seen, shifts and recent."""
    offsets, seen, shifts, recent = parts
    gain, nearest = SHIFT_GAIN * vehicle.period_s / period_s, history[SIDE]
    for k in range(len(offsets)):
        now, before = found[k], history[LAST_OFFSETS + k]
        shows = now != UNSEEN
        seen[k] = shows
        offsets[k] = now if shows else 0.0
        shifts[k] = min(max(gain * (now - before), -1.0), 1.0) if shows and before != UNSEEN else 0.0
        nearest = now if shows else nearest
        history[LAST_OFFSETS + k] = now
    history[SIDE] = nearest
    # No speed is measured, so this is the speed that the vehicle will have when the next command bites.
    change = (command[0] - history[SPEED]) * period_s / (period_s + vehicle.lag_s)
    most = (vehicle.max_accel_mps2 or np.inf) * period_s
    history[SPEED] += min(max(change, -most), most)
    recent[0] = command[0] / vehicle.max_speed_mps
    recent[1] = command[1] / vehicle.max_turn_radps
    recent[2] = history[LAST_W] / vehicle.max_turn_radps
    recent[3] = history[SPEED] / vehicle.max_speed_mps
    recent[4] = nearest
    history[LAST_W] = command[1]


class LineObserver(Observer):
    def __init__(
        self, interface: Interface, period_s: float, camera: Camera | None = None, tape: str = "red"
    ) -> None:
        """`tape` is a colour's name, or auto to learn it after each reset."""
        super().__init__(interface, period_s, camera)
        vehicle = interface.vehicle
        options = cast(LineOptions, TASKS[interface.task].options(**interface.options))
        self._reader = RowReader(vehicle, options.observed_rows(), camera or camera_of(vehicle))
        self._unseen = [UNSEEN] * len(options.observed_rows())
        self._name = tape
        self._max_blind_m = BLIND_M * scales_of(vehicle).length
        self._history = np.zeros(HISTORY_SIZE, np.float32)
        self.reset()

    def reset(self) -> None:
        forget(self._history)
        self._tape, self._command, self._contrast = tape_named(self._name), (0.0, 0.0), 0.0
        self._following, self._blind_s, self._blind_m = False, 0.0, 0.0

    def observe(self, *, image: Any) -> Observation:
        frame = rgb_image(image)
        offsets = self._follow(frame)
        wanted = f"{self._name} line" if tape_named(self._name) else "line"
        self.reason = covered_lens(frame) or (None if self._following else f"there is no {wanted} in view")
        self.markings, found = self._reader.points(offsets), np.array(offsets, np.float32)
        observation = self.interface.blank_observation(1)
        if "bin" in observation:
            read_bin(found, self._history, observation["bin"][0])
        else:
            offsets, seen, shifts, recent = (observation[name][0] for name in ROW_PARTS)
            parts = offsets, seen, shifts, recent
            read_rows(self.interface.vehicle, found, self._command, self.period_s, self._history, parts)
        return observation

    def command(self, action: Array) -> tuple[float, ...]:
        self._command = (0.0, 0.0) if self.reason else (float(action[0]), float(action[1]))
        return self._command

    def _follow(self, frame: Array) -> list[float]:
        """The line's offsets. It takes a sure line to set off, and a hairpin may hide it for a moment."""
        self._tape = self._tape or self._reader.learn(frame)
        if not self._tape:
            return self._unseen
        reading = self._reader.read(frame, self._tape, self._contrast)
        if reading.certain or (self._following and len(reading.joined) > 1):
            self._following, self._blind_s, self._blind_m = True, 0.0, 0.0
        else:
            self._blind_s += self.period_s
            self._blind_m += self.period_s * self._command[0]
            self._following &= self._blind_s < BLIND_S and self._blind_m < self._max_blind_m
        self._contrast = reading.contrast if self._following else 0.0
        return reading.offsets
