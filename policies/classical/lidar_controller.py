"""What the classical Navigate controllers share: the raw scan, the drive model, a stopping test and a way
to back out. Points are complex, ahead + i left, and every array has a row for each vehicle.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.navigate.scan import beams_at, clean_ranges
from tiller.envs.physics.drive import Number, Velocity, along_arc, feasible, respond, settled_share
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.policies.classical.memory import restarted
from tiller.policies.guard.footprint import least_gaps
from tiller.policies.guard.stopping import Committed, guarded_drive, stopping_of

RETURN_RAD = math.radians(2)  # of the beams within this angle, the nearest stands for them all
FAR_RADII = 1e3
ROWS_AT_ONCE = 32  # so that the arrays stay in the processor's cache
TESTED_RETURNS = 48  # the nearest, for the stopping test
MARGIN_RADII = 0.07
SLOWER_SHARES = np.array([1.0, 0.7, 0.4, 0.15, 0.0])
STALL_SHARE = 0.06  # of its limits
BACKING_RADII, STEERED_BACKING_RADII = 1.5, 2.0


@dataclass(frozen=True)
class View:
    """Some rows of a batch, from where each vehicle will be when a new command takes hold."""

    rows: Array
    returns: Array  # far away where there is none
    goal: Array
    velocity: Velocity
    period_s: float


class LidarController(ABC):
    def __init__(self, task: str, vehicle: Vehicle | None = None) -> None:
        options = TASKS[task].make_options(sensors="lidar", observe_period=True, raw_readings=True)
        self.interface = options.interface(vehicle)
        self.vehicle = self.interface.vehicle
        self.lidar, self.drive = lidar_of(self.vehicle), guarded_drive(self.vehicle)
        self.course = np.zeros((0, 1))  # the last heading chosen, from the vehicle's own
        self._sent = np.zeros((0, math.ceil(self.drive.delay_s / self.interface.period_range_s[0] - 1e-6), 2))
        self._headway, self._patience_s = np.zeros((0, 2)), 1.5 * self.turning_s() + self.drive.delay_s
        self._stalled_s, self._backing_m, self._behind_m = (np.zeros((0, 1)) for _ in range(3))

    def reset(self, mask: Mask) -> None:
        for name in ("course", "_sent", "_headway", "_stalled_s", "_backing_m", "_behind_m"):
            setattr(self, name, restarted(getattr(self, name), mask))

    def act(self, readings: Observation) -> Array:
        commands = np.zeros((len(readings["period"]), 2))
        running = np.flatnonzero(readings["period"][:, 0])  # idle rows are all zeros
        for first in range(0, len(running), ROWS_AT_ONCE):
            view = self.view(readings, running[first : first + ROWS_AT_ONCE])
            self.course[view.rows] -= view.velocity[1] * view.period_s
            commands[view.rows] = self._first_safe(view, *self._backing_out(view, *self.propose(view)))
        self._sent = np.concatenate([commands[:, None], self._sent], axis=1)[:, :-1]
        return commands

    @abstractmethod
    def propose(self, view: View) -> tuple[Array, Array]:
        """Speeds and turn rates, from the best on. The first that leaves room to stop is taken."""

    def view(self, readings: Observation, rows: Array) -> View:
        period_s = round(float(readings["period"][rows, 0].max()), 4)
        distance, bearing = readings["goal"][rows].T[..., None]
        v, w = readings["velocity"][rows].T[..., None].astype(np.float64)
        returns, goal = self._returns(readings["ranges"][rows]), distance * np.exp(1j * bearing)
        velocity: Velocity = v, w, -self.drive.slip_s * v * w
        sent_v, sent_w = self._sent[rows].T[..., None]
        in_flight = [
            (sent_v[age], sent_w[age], min(self.drive.delay_s - age * period_s, period_s))
            for age in reversed(range(self._sent.shape[1]))
            if self.drive.delay_s - age * period_s > 1e-6
        ]
        if in_flight:
            places, facings, velocity = self.roll(velocity, in_flight)
            returns, goal = ((it - places[-1]) * facings[-1].conj() for it in (returns, goal))
        return View(rows, returns.astype(np.complex64), goal.astype(np.complex64), velocity, period_s)

    def roll(
        self, velocity: Velocity, steps: Iterable[tuple[Number, Number, Number]]
    ) -> tuple[Array, Array, Velocity]:
        """The place and the facing after each step of (v, w, seconds), and the last velocity."""
        place, cos, sin, places, facings = 0j, 1.0, 0.0, [], []
        for v, w, step_s in steps:
            mean, velocity = respond(self.drive, velocity, v, w, step_s)
            dx, dy, cos, sin = along_arc(self.drive, cos, sin, mean, step_s)
            place = place + dx + 1j * dy
            places.append(place)
            facings.append(cos + 1j * sin)
        return np.array(places, np.complex64), np.array(facings, np.complex64), velocity

    def turning_s(self) -> float:
        """The least time in which to close a heading error without overshooting it."""
        stopping_s = self.vehicle.max_turn_radps / self.drive.turn_accel_radps2
        return self.vehicle.period_s + self.drive.turn_lag_s + stopping_s / 2

    def or_slower(self, v: Array, w: Array) -> tuple[Array, Array]:
        """A command, and then the same turn at lower speeds."""
        return feasible(self.drive, v * SLOWER_SHARES, w.repeat(len(SLOWER_SHARES), axis=1))

    def _returns(self, ranges: Array) -> Array:
        lidar, far_m = self.lidar, FAR_RADII * self.vehicle.radius_m
        beams = beams_at(self.vehicle, lidar.ray_angles(ranges.shape[1] // lidar.sectors))
        ranges = np.maximum(np.fmin(clean_ranges(lidar, ranges, beams), far_m), lidar.min_range_m)
        each = max(round(RETURN_RAD / beams.spacing_rad), 1)
        groups = np.minimum(
            np.arange(0, ranges.shape[1], each)[:, None] + np.arange(each), ranges.shape[1] - 1
        )
        nearest = groups[:, 0] + ranges[:, groups].argmin(axis=2)
        distances = np.take_along_axis(ranges, nearest, axis=1)
        return np.asarray(complex(lidar.x_m, lidar.y_m) + distances * beams.directions[nearest])

    def _first_safe(self, view: View, v: Array, w: Array) -> Array:
        """Most rows take their first command, so each later one is tried only on those that are left."""
        vehicle, commands, left = self.vehicle, np.zeros((len(v), 2)), np.arange(len(v))
        ahead_m = view.velocity[0] * view.period_s + vehicle.radius_m / 2
        nearest = np.abs(view.returns - ahead_m).argsort(axis=1, kind="stable")[:, :TESTED_RETURNS]
        returns = np.take_along_axis(view.returns, nearest, axis=1)
        # A return that is already inside the margin stops only the commands that close on it.
        least_m = np.minimum(
            MARGIN_RADII * vehicle.radius_m, vehicle.gap_m(returns) - 1e-3 * vehicle.radius_m
        )
        for columns in (slice(0, 1), slice(1, None)):
            tried = v[left, columns], w[left, columns]
            ahead, turn, slide = (it[left].repeat(tried[0].shape[1]) for it in view.velocity)
            start = Committed([(0j, 1 + 0j)], (ahead, turn, slide))
            paths = stopping_of(vehicle, view.period_s).after(start, tried[0].ravel(), tried[1].ravel())
            places, facings = (
                it[:, ::2].reshape(len(it), len(left), -1, 1) for it in paths
            )  # braking straight
            gaps_m = least_gaps(vehicle, (returns[left, None] - places) * facings.conj())
            safe = np.asarray((gaps_m >= least_m[left, None]).all(axis=2))
            found = safe.any(axis=1)
            commands[left[found]] = np.stack(tried, axis=2)[found, safe.argmax(axis=1)[found]]
            if not len(left := left[~found]):
                break
        return commands

    def _backing_out(self, view: View, v: Array, w: Array) -> tuple[Array, Array]:
        """A wedged vehicle reverses a little, where it can see or has just been. A car turns as it does."""
        vehicle, rows, (speed, turn_rate, _) = self.vehicle, view.rows, view.velocity
        if not vehicle.max_reverse_mps:
            return v, w
        reach_m = (STEERED_BACKING_RADII if vehicle.steered else BACKING_RADII) * vehicle.radius_m
        # Averaged with their signs, so that dithering counts as standing still.
        shares = np.hstack([speed / vehicle.max_speed_mps, turn_rate / vehicle.max_turn_radps])
        self._headway[rows] += (shares - self._headway[rows]) * settled_share(self._patience_s, view.period_s)
        still = np.abs(self._headway[rows]).max(axis=1, keepdims=True) < STALL_SHARE
        stalled_s = (self._stalled_s[rows] + view.period_s) * still
        wedged = stalled_s > self._patience_s
        swing_mps = np.abs(turn_rate) * vehicle.radius_m  # a turn points the tail at new ground
        behind_m = np.clip(self._behind_m[rows] + (speed - swing_mps / 2) * view.period_s, 0, reach_m)
        backing_m = self._backing_m[rows] + np.minimum(speed, 0) * view.period_s
        room_m = reach_m if self.lidar.fov_deg == 360 else behind_m
        backing_m = np.where(wedged, room_m * (backing_m <= 0), backing_m)  # or it was wedged in reverse
        self._stalled_s[rows], self._backing_m[rows], self._behind_m[rows] = (
            stalled_s * ~wedged,
            backing_m,
            behind_m,
        )
        back_mps = np.full_like(speed, -min(vehicle.max_reverse_mps, vehicle.max_speed_mps / 2))
        side = np.where(self.course[rows], self.course[rows], np.angle(view.goal))
        turn = np.copysign(1, side) * vehicle.max_turn_radps * vehicle.steered
        backing = [np.resize(it.T, v.shape[::-1]).T for it in self.or_slower(back_mps, turn)]
        return np.where(backing_m > 0, backing[0], v), np.where(backing_m > 0, backing[1], w)
