"""A stopping guard that stands between any policy and the motors.

    guard = Guard(pilot.interface.vehicle, period=pilot.period)
    v, w = guard.limit(pilot.act(...), ranges=ranges, angles=angles, velocity=(v, w))

It knows only what the scan shows: reversing with a lidar that faces forward is not guarded.
"""

import math
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.interface import finite_numbers
from tiller.envs.vehicles import Lidar, Vehicle, lidar_of

Motion = tuple[float, float]  # v and w

STOPPED = (0.0, 0.0)
UNKNOWN_BRAKING_S = 0.5  # from top speed, for a vehicle that states no acceleration limit
MAX_POSES = 64


class Guard:
    """Stops the vehicle when its footprint would come within `margin_m` of a return before it could halt.

    `period` is the time between calls, which is the vehicle's own unless given. To that the guard adds
    the vehicle's delay and lag, and then braking at its acceleration limit.
    """

    def __init__(self, vehicle: Vehicle, period: float | None = None, margin_m: float = 0.02) -> None:
        self.vehicle, self.margin_m = vehicle, margin_m
        self.reaction_s = (vehicle.period_s if period is None else period) + vehicle.delay_s + vehicle.lag_s
        if vehicle.hull:
            self.reaction_s += vehicle.hull.reference_lag_s + vehicle.hull.thruster_lag_s
        if not (0 <= margin_m < math.inf and 0 < self.reaction_s < math.inf):
            raise UserError(
                f"a guard's period must be positive and its margin finite, not {period}, {margin_m}"
            )
        self.braking_mps2 = vehicle.max_accel_mps2 or vehicle.max_speed_mps / UNKNOWN_BRAKING_S
        self._braking_radps2 = vehicle.max_turn_accel_radps2 or math.inf

    def limit(self, command: Any, *, ranges: Any, angles: Any, velocity: Any) -> Motion:
        """The command if it is safe; or else its turn alone, if that is; or else zero.

        The readings are those of `pilot.act`. A scan with no valid beam gives zero.
        """
        ranges, angles = np.asarray(ranges, np.float64), np.asarray(angles, np.float64)
        if ranges.ndim != 1 or ranges.shape != angles.shape or not np.isfinite(angles).all():
            raise UserError("ranges and angles must be lists of one length, and the angles finite")
        points = scan_points(lidar_of(self.vehicle), ranges, angles)
        if np.isnan(points).all() and not np.isposinf(ranges).any():
            return STOPPED
        return self.limit_among(command, points, velocity)

    def limit_among(self, command: Any, points: Array, velocity: Any) -> Motion:
        """`limit`, for obstacles from any sensor, each as x + iy in the vehicle's frame."""
        v, w = finite_numbers("command", command, 2).tolist()
        moving_v, moving_w = finite_numbers("velocity", velocity, 2).tolist()
        # By the time that the next call can act, the vehicle is only so much faster than now.
        fastest = abs(moving_v) + self.reaction_s * (self.vehicle.max_accel_mps2 or math.inf)
        share = min(1.0, fastest / abs(v)) if v else 1.0
        committed = moving_v * v > 0 and self._meets(points, moving_v, moving_w)
        if not committed and not self._meets(points, v * share, w * share):
            return v, w
        return STOPPED if self.vehicle.steered or self._meets(points, 0.0, w) else (0.0, w)

    def _meets(self, points: Array, v: float, w: float) -> bool:
        """Whether stopping from this motion takes the footprint too near a point, and nearer than it is."""
        vehicle = self.vehicle
        duration_s = self.reaction_s + max(abs(v) / self.braking_mps2, abs(w) / self._braking_radps2) / 2
        near = points[np.abs(points) < abs(v) * duration_s + vehicle.radius_m + self.margin_m]
        if not len(near):
            return False
        swept_m = (abs(v) + abs(w) * vehicle.radius_m) * duration_s
        count = min(4 + int(8 * swept_m / min(vehicle.length_m, vehicle.width_m)), MAX_POSES)
        times = duration_s * np.append((0, 0.01), np.arange(1, count + 1) / count)[:, None]
        places = v * times * np.sinc(w * times / math.tau) * np.exp(0.5j * w * times)
        gaps = vehicle.gap_m((near - places) * np.exp(-1j * w * times))
        return bool((gaps[1:] < np.minimum(self.margin_m, gaps[0] - 1e-9)).any())


def scan_points(lidar: Lidar, ranges: Array, angles: Array) -> Array:
    """Each beam's return as x + iy in the vehicle's frame, or NaN. As in REP 117, -inf is too close."""
    valid = np.isfinite(ranges) & (ranges > 0) & (ranges >= lidar.min_range_m)
    distances = np.where(valid, ranges, np.where(np.isneginf(ranges), max(lidar.min_range_m, 0.01), math.nan))
    return np.asarray(complex(lidar.x_m, lidar.y_m) + distances * np.exp(1j * angles))
