"""Where a vehicle goes if it holds a command for one period and then brakes, by the one drive model.

Paths are complex, ahead + i left, from where the vehicle is now.
"""

import math
from dataclasses import replace
from functools import lru_cache
from types import FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.physics import drive as on_arrays
from tiller.envs.physics.drive import TINY, Drive, Number, Velocity, drive_of
from tiller.envs.vehicles import Vehicle

GRID = 33  # speeds, and turn rates, that braking is tabulated from
CORNERS = np.array([0, 1, GRID, GRID + 1])  # of a cell, among the table's rows
OVERSPEED = 1.5  # the table reaches this far past the vehicle's limits
LONGEST_STEP_S = 0.1
STEP_WIDTHS = 0.12
UNKNOWN_BRAKING_S = 0.6  # from top speed, for a vehicle whose file gives neither a lag nor an acceleration
BRAKING_STEPS, NOTED_STEPS = 80, 48
HOLDING_STEPS = 4
MOST_POSES = 24
SETTLING_LAGS = 6
CRAWL_SHARE = 0.01  # of its speed: a steered car that is asked for none straightens its wheels
HULL_DELAY_S = 0.3  # of a boat's link and its speed estimates


def _for_floats() -> Any:
    """The drive model's own functions with Python's arithmetic for NumPy's, which is slow on one number."""
    swaps = {"abs": abs, "minimum": min, "maximum": max, "exp": math.exp, "cos": math.cos, "sin": math.sin}
    names = vars(on_arrays) | {"np": SimpleNamespace(**vars(np) | swaps)}
    for name, function in vars(on_arrays).items():
        if isinstance(function, FunctionType) and function.__module__ == on_arrays.__name__:
            names[name] = FunctionType(function.__code__, names, name, function.__defaults__)
    return SimpleNamespace(**names)


on_floats = _for_floats()


class Committed(NamedTuple):
    """What the commands already sent will do, until one that is sent now takes hold."""

    poses: list[tuple[complex, complex]]  # places and facings, from the present one on
    velocity: Velocity  # at the end
    duration_s: float = 0.0


class Paths(NamedTuple):
    """Each is poses x paths. A command has two paths: braking straight, then braking along the curve."""

    places: Array
    facings: Array

    def only(self, which: Array | list[int]) -> "Paths":
        return Paths(self.places.take(which, axis=1), self.facings.take(which, axis=1))


def guarded_drive(vehicle: Vehicle) -> Drive:
    """The vehicle's drive. Where a boat's file states no lag, its tracking controller's is taken."""
    drive = drive_of(vehicle)
    if vehicle.hull and not vehicle.lag_s:
        lag_s = vehicle.hull.reference_lag_s + vehicle.hull.thruster_lag_s
        return replace(drive, delay_s=max(drive.delay_s, HULL_DELAY_S), lag_s=lag_s, turn_lag_s=lag_s)
    return drive


def braking_on_curve(drive: Drive, velocity: Velocity, period_s: float) -> tuple[Number, Number]:
    """The command that brakes hardest and keeps to the present curve."""
    v, w = velocity[0], velocity[1] / drive.turn_gain
    if drive.turning_radius_m:
        return CRAWL_SHARE * v, CRAWL_SHARE * w
    share = on_arrays.settled_share(drive.lag_s, period_s / 2)
    slower = on_arrays.approach(v, 0.0, share, drive.accel_mps2 * period_s / 2)[1]
    return 0.0 * v, w * np.abs(slower) / (np.abs(v) + TINY)


class Stopping:
    def __init__(self, vehicle: Vehicle, period_s: float) -> None:
        self.drive, self.period_s = guarded_drive(vehicle), period_s
        drive = self.drive
        # A larger change of command than this makes the speed change no faster.
        self.step_mps = drive.accel_mps2 * (period_s + drive.lag_s) / drive.speed_gain
        self._top = (
            OVERSPEED * vehicle.max_speed_mps * drive.speed_gain,
            OVERSPEED * vehicle.max_turn_radps * drive.turn_gain,
        )
        # Between two poses a path is taken as straight, so a quick turn needs short steps.
        longest_s = max(LONGEST_STEP_S, 0.4 / vehicle.max_turn_radps)
        if drive.accel_mps2 < math.inf:  # and so does a sharp change of speed
            longest_s = min(longest_s, math.sqrt(STEP_WIDTHS * vehicle.width_m / drive.accel_mps2))
        self._steps = min(math.ceil(period_s / longest_s - 1e-6), 4)
        # A file that leaves out the brakes does not claim to stop dead. Such a vehicle must clear both ways.
        drives = [drive]
        if drive.accel_mps2 == math.inf and not drive.lag_s:
            accel_mps2 = vehicle.max_speed_mps / UNKNOWN_BRAKING_S
            turn_accel_radps2 = min(drive.turn_accel_radps2, 2 * vehicle.max_turn_radps / UNKNOWN_BRAKING_S)
            drives.append(replace(drive, accel_mps2=accel_mps2, turn_accel_radps2=turn_accel_radps2))
        self._braking_mps2 = drives[-1].accel_mps2
        table = np.concatenate([self._tabulate(vehicle, it) for it in drives], axis=2)
        self._table = np.ascontiguousarray(table).reshape(GRID * GRID, -1).view(np.float32)

    def braking_m(self, speed_mps: float) -> float:
        """At most, with any slide."""
        return speed_mps * (speed_mps / self._braking_mps2 / 2 + self.drive.lag_s + self.drive.slip_s)

    def after(self, committed: Committed, v: Number, w: Number) -> Paths:
        """Go on by holding each command, or the one, for a period, and then brake."""
        model = on_arrays if isinstance(v, np.ndarray) else on_floats
        (place, facing), velocity = committed.poses[-1], committed.velocity
        step_s, poses = self.period_s / self._steps, []
        for _ in range(self._steps):
            speed = velocity[0]
            mean, velocity = model.respond(self.drive, velocity, v, w, step_s)
            # If braking ends within the step, the speed at its middle falls short. Simpson's rule does not.
            short = (speed + velocity[0] - 2 * mean[0]) / 6
            mean = mean[0] + short * (short * speed > 0), mean[1], mean[2]
            dx, dy, cos, sin = model.along_arc(self.drive, 1.0, 0.0, mean, step_s / 2)
            move, turn = dx + 1j * dy, cos + 1j * sin
            for _ in range(2):
                place, facing = place + facing * move, facing * turn
                poses.append((place, facing))
        held = np.array(poses).reshape(len(poses), 2, -1, 1)
        braking = self._look_up(model, *velocity)
        first, last = len(committed.poses), len(committed.poses) + len(held)
        path = np.empty((2, last + braking.shape[1], held.shape[2], 2), np.complex64)
        path[:, :first] = np.array(committed.poses).T[..., None, None]
        path[:, first:last] = held.swapaxes(0, 1)
        np.multiply(braking, path[1, last - 1], out=path[:, last:])
        path[0, last:] += path[0, last - 1]
        return Paths(*path.reshape(2, path.shape[1], -1))

    def holding(self, committed: Committed, v: float, w: float) -> tuple[Paths, Array]:
        """The one path of a command that is held for as long as a stop would take, and its poses' times."""
        (place, facing), velocity = committed.poses[-1], committed.velocity
        step_s = (self.period_s + abs(velocity[0]) / self.drive.accel_mps2 + self.drive.lag_s) / HOLDING_STEPS
        poses, cos, sin = [committed.poses[0], committed.poses[-1]], facing.real, facing.imag
        for _ in range(HOLDING_STEPS):
            mean, velocity = on_floats.respond(self.drive, velocity, v, w, step_s)
            dx, dy, cos, sin = on_floats.along_arc(self.drive, cos, sin, mean, step_s)
            place += complex(dx, dy)
            poses.append((place, complex(cos, sin)))
        times_s = np.append(0, committed.duration_s + step_s * np.arange(HOLDING_STEPS + 1))
        return Paths(*np.array(poses).T[..., None]), times_s[:, None]

    def _look_up(self, model: Any, v: Number, w: Number, slide: Number) -> Array:
        """Places and facings while braking, each as poses x velocities x 2."""
        spots = [(it / top + 1) * (GRID // 2) for it, top in zip((v, w), self._top, strict=True)]
        row, column = ((model.within(it - GRID / 2 + 1, GRID / 2 - 1) + GRID / 2 - 1) // 1 for it in spots)
        a, b = spots[0] - row, spots[1] - column
        weights = np.array([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b], np.float32).reshape(4, -1).T
        corners = self._table.take(np.array(row * GRID + column, np.intp).reshape(-1, 1) + CORNERS, axis=0)
        braking = (weights[:, None] @ corners).view(np.complex64).reshape(len(weights), 3, -1, 2)
        if self.drive.slip_s:
            braking[:, 0] += braking[:, 2] * np.array(slide, np.float32).reshape(-1, 1, 1)
        return np.asarray(braking[:, :2].transpose(1, 2, 0, 3))

    def _tabulate(self, vehicle: Vehicle, drive: Drive) -> Array:
        """Brake from every velocity of the grid, in both ways, with and without a slide of 1 m/s."""
        braking_s = vehicle.max_speed_mps / drive.accel_mps2 / 2 + drive.lag_s
        turning_s = vehicle.max_turn_radps / drive.turn_accel_radps2 / 2 + drive.turn_lag_s + braking_s
        lengths = vehicle.max_speed_mps * (braking_s + drive.slip_s) / vehicle.length_m
        poses = min(math.ceil(max(lengths / 0.7, vehicle.max_turn_radps * turning_s / 0.3)) + 1, MOST_POSES)
        steps, radius_m = np.linspace(-1, 1, GRID), vehicle.radius_m
        v, w, on_curve, slide = np.meshgrid(
            steps * self._top[0], steps * self._top[1], [0.0, 1.0], [0.0, 1.0], indexing="ij"
        )
        duration_s = self._top[0] / drive.accel_mps2 + self._top[1] / drive.turn_accel_radps2 + self.period_s
        duration_s += SETTLING_LAGS * max(drive.lag_s, drive.turn_lag_s, drive.slip_s)
        each = max(round(self.period_s * BRAKING_STEPS / duration_s), 1)  # steps to a command
        step_s = max(self.period_s / each, duration_s / (2 * BRAKING_STEPS))
        velocity: Velocity = v, w, slide
        cos, sin = np.ones_like(v), np.zeros_like(v)
        notes, travel = [], []
        place, gone, count = 0j * v, 0 * v[..., 0], math.ceil(duration_s / step_s)
        for step in range(count):
            if step % each == 0:
                command = [on_curve * it for it in braking_on_curve(drive, velocity, each * step_s)]
            mean, velocity = on_arrays.respond(drive, velocity, command[0], command[1], step_s)
            dx, dy, cos, sin = on_arrays.along_arc(drive, cos, sin, mean, step_s)
            place = place + dx + 1j * dy
            gone = gone + step_s * (np.abs(mean[0]) + radius_m * np.abs(mean[1]))[..., 0]
            if (count - 1 - step) % -(-count // NOTED_STEPS) == 0:
                noted = place[..., 0], (cos + 1j * sin)[..., 0], place[..., 1] - place[..., 0]
                notes.append(np.array(noted, np.complex64))
                travel.append(gone.astype(np.float32))
        track, gone = np.stack(notes, axis=1), np.array(travel)
        # The poses that are kept lie evenly along each path.
        shares = np.arange(1, poses).reshape(-1, 1, 1, 1, 1) / poses
        kept = np.concatenate([(gone < shares * gone[-1]).sum(axis=1), np.full_like(gone[:1], -1, np.intp)])
        table = np.take_along_axis(track, kept[None], axis=1).reshape(3, poses, GRID * GRID, 2)
        return np.asarray(table.transpose(2, 0, 1, 3))


@lru_cache(maxsize=4)
def stopping_of(vehicle: Vehicle, period_s: float) -> Stopping:
    """Shared, since the table takes a moment to make and a batch has hundreds of guards."""
    return Stopping(vehicle, period_s)
