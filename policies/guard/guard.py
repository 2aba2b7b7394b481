"""The guard passes a command only if the vehicle can hold it for a period and still stop clear.

Whatever it passed last left a way to stop, so braking is always there to fall back on.
"""

import cmath
import math
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.interface import finite_numbers
from tiller.envs.navigate.blindness import Blindness
from tiller.envs.navigate.scan import Scan, clean_scan
from tiller.envs.vehicles import Vehicle
from tiller.policies.guard.choice import Choice
from tiller.policies.guard.obstacles import Obstacles
from tiller.policies.guard.odometry import STOPPED, Motion, Odometry
from tiller.policies.guard.seen_space import SeenSpace
from tiller.policies.guard.stopping import stopping_of

MARGIN_WIDTHS, LARGEST_MARGIN_M = 0.025, 0.02
HULL_MARGIN_RADII = 0.4  # a boat is never quite still
TURNING_DOUBT = 0.04  # of the way to a point: how far off a forecast may be in the sharpest turn
LATE_DOUBT_PER_S, PROMPT_S = 0.1, 0.2  # and more, for a vehicle that answers later than this
POINT_BLUR_M = 0.03  # of a point from a sensor whose noise is not known
SIDES = ("ahead", "to the left", "behind", "to the right")
UNSEEN = "the lidar has not seen the space that the vehicle would enter"


class Guard:
    """Call `limit` once every `period` seconds, and send the vehicle what it returns.

    `margin_m` is the gap to keep. By default it is a fortieth of the vehicle's width, and more for a boat.
    """

    def __init__(self, vehicle: Vehicle, period: float | None = None, margin_m: float | None = None) -> None:
        self.vehicle, self.period = vehicle, vehicle.period_s if period is None else period
        if margin_m is None:
            margin_m = min(MARGIN_WIDTHS * vehicle.width_m, LARGEST_MARGIN_M)
            margin_m += HULL_MARGIN_RADII * vehicle.radius_m if vehicle.hull else 0.0
        if not (0 <= margin_m < math.inf and 0 < self.period < math.inf):
            raise UserError(
                f"a guard's period must be positive and its margin finite, not {period}, {margin_m}"
            )
        self.margin_m = margin_m
        self._stopping = stopping_of(vehicle, self.period)
        self.reset()

    def reset(self) -> None:
        """Forget everything. Call it when the vehicle has moved without the guard's knowing."""
        self.reason: str | None = None  # why the last call held the vehicle back
        self._odometry: Odometry | None = None
        self._sight: tuple[Blindness, Obstacles, SeenSpace] | None = None
        self._scanned_s = -math.inf
        self._blind: str | None = None
        self._braked = False

    def limit(
        self,
        command: Any,
        *,
        ranges: Any,
        angles: Any,
        velocity: Any,
        elapsed_s: float | None = None,
        age_s: float = 0.0,
    ) -> Motion:
        """The command if it is safe, or else the nearest that is. The readings are those of `pilot.act`.

        A loop that runs faster than its lidar gives the time since its last call, and the age of the scan.
        """
        command, velocity = _motion("command", command), _motion("velocity", velocity)
        return self.limit_clean(command, clean_scan(self.vehicle, ranges, angles), velocity, elapsed_s, age_s)

    def limit_clean(
        self,
        command: Motion,
        scan: Scan,
        velocity: Motion,
        elapsed_s: float | None = None,
        age_s: float = 0.0,
    ) -> Motion:
        """`limit`, for readings that are already checked."""
        if not 0 <= age_s < math.inf:
            raise UserError(f"age_s must be a number of seconds, not {age_s}")
        odometry = self._advance(velocity, elapsed_s)
        blindness, obstacles, seen = self._sight = self._sight or self._new_sight()
        taken_s = odometry.time_s - age_s
        if not age_s or taken_s > self._scanned_s + self.period / 2:  # or else it is the last scan again
            self._scanned_s = taken_s
            self._blind = blindness.check_from(scan, odometry.pose_at(taken_s), taken_s)
            obstacles.update(scan, odometry.drift_m, self._blind is not None)
            if not self._blind:
                seen.add(blindness.history.views[-1])
        allowed = self._decide(STOPPED if self._blind else command, obstacles.points, obstacles.blurs_m, seen)
        if self._blind:
            self.reason, self._braked = self._blind, False
        return allowed

    def limit_among(self, command: Any, points: Any, velocity: Any, elapsed_s: float | None = None) -> Motion:
        """`limit`, for obstacles from any other sensor, each as ahead + i left or NaN.

        It remembers none of them, takes all other space to be empty, and keeps a wider margin.
        """
        command = _motion("command", command)
        place, facing = self._advance(_motion("velocity", velocity), elapsed_s).pose
        points = place + facing * np.asarray(points, complex)
        return self._decide(command, points, np.full(len(points), POINT_BLUR_M), None)

    def _new_sight(self) -> tuple[Blindness, Obstacles, SeenSpace]:
        vehicle, drive = self.vehicle, self._stopping.drive
        top_mps = vehicle.max_speed_mps * drive.speed_gain
        horizon_m = max(top_mps * drive.delay_s + self._reach_m(top_mps), 3 * vehicle.length_m)
        blindness = Blindness(vehicle, self.period)
        # Sightings pile up only this near. In a boat's wide margin, their noise would wall it in.
        touching_m = min(self.margin_m, MARGIN_WIDTHS * vehicle.width_m)
        return (
            blindness,
            Obstacles(vehicle, blindness.history, horizon_m, touching_m),
            SeenSpace(vehicle, horizon_m),
        )

    def _reach_m(self, speed_mps: float) -> float:
        """Nothing further from the centre can be in the way of a period at this speed and a stop."""
        travel_m = 1.2 * (speed_mps * self.period + self._stopping.braking_m(speed_mps))
        return (
            travel_m
            + 1.4 * self.vehicle.radius_m
            + 2 * abs(self.vehicle.pivot_m)
            + self.margin_m
            + POINT_BLUR_M
        )

    def _advance(self, velocity: Motion, elapsed_s: float | None) -> Odometry:
        if elapsed_s is not None and not 0 <= elapsed_s < math.inf:
            raise UserError(f"elapsed_s must be a number of seconds, not {elapsed_s}")
        if self._odometry is None:
            self._odometry = Odometry(self.vehicle, self._stopping.drive, velocity)
        elif elapsed_s != 0:
            self._odometry.update(velocity, elapsed_s or self.period)
        return self._odometry

    def _decide(self, wanted: Motion, points: Array, blurs_m: Array, seen: SeenSpace | None) -> Motion:
        odometry, step_mps = self._odometry, self._stopping.step_mps
        assert odometry
        pose, committed = odometry.pose, odometry.committed()
        velocity = committed.velocity
        asked_mps = min(abs(wanted[0]), abs(velocity[0]) + step_mps) * self._stopping.drive.speed_gain
        reach_m = max(abs(it[0]) for it in committed.poses) + self._reach_m(max(abs(velocity[0]), asked_mps))
        near = (np.abs(points - pose.place) < reach_m).nonzero()[0]
        local = ((points[near] - pose.place) * pose.facing.conjugate()).astype(np.complex64)
        turning = max(abs(odometry.velocity[1]), abs(velocity[1])) / self.vehicle.max_turn_radps
        late_s = max(self.vehicle.delay_s + self.vehicle.lag_s - PROMPT_S, 0.0)
        doubt = TURNING_DOUBT * min(turning, 1) + LATE_DOUBT_PER_S * late_s
        doubts_m = doubt * np.maximum(np.abs(local) - self.vehicle.radius_m, 0)
        margins_m = (self.margin_m + blurs_m[near] + doubts_m).astype(np.float32)
        eased = wanted
        if self._braked and len(near):
            # It lets go of the brake no faster than the vehicle can follow.
            sign = math.copysign(1, wanted[0])
            eased = sign * min(abs(wanted[0]), max(sign * odometry.last_command[0], 0) + step_mps), wanted[1]
        sight = (
            seen,
            self._sight[0].history if seen and self._sight else None,
            odometry.time_s - self._scanned_s,
        )
        choice = Choice(self.vehicle, self._stopping, pose, committed, local, margins_m, *sight)
        command = choice.choose(eased) if len(near) or seen else eased
        if command == wanted:
            self.reason = None
        elif command != eased and choice.blocker is not None:
            self.reason = self._describe(choice.blocker)
        elif command != eased:
            self.reason = UNSEEN
        self._braked = abs(command[0]) < abs(wanted[0])
        odometry.send(command)
        return command

    def _describe(self, point: complex) -> str:
        gap_m = max(float(self.vehicle.gap_m(np.array(point))), 0.0)
        return f"an obstacle is {gap_m:.2f} m {SIDES[round(cmath.phase(point) / (math.pi / 2)) % 4]}"


def _motion(name: str, value: Any) -> Motion:
    v, w = finite_numbers(name, value, 2).tolist()
    return v, w
