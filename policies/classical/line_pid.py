"""A PID on the line's offset that slows for curves: the classical baseline for FollowLine."""

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.line.options import ROWS
from tiller.envs.line.scales import row_geometry, scales_of
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle, camera_of
from tiller.policies.classical.memory import restarted

# From `benchmarks/tune_line_pid.py`. Lengths are in the original car's metres.
GAINS = {
    "proportional": 1.99,
    "integral_per_m": 0.037,
    "derivative_m": 0.0646,
    "look_ahead_m": 1.04,
    "look_ahead_reactions": 1.28,  # more, for each metre that is driven before a command takes hold
    "caution": 1.48,  # each of these three times a curvature gives the bend to slow for: the error's,
    "near_caution": 1.47,  # that towards the second row,
    "far_caution": 3.22,  # and that towards the farthest
    "swerve_caution_per_m": 0.214,  # more, when the line sweeps across the farthest row
    "blind_bend_per_m": 0.284,  # the bend to expect when the farthest row shows no line
    "lost_bend_per_m": 0.542,  # and when the second shows none
    "fading_per_m": 0.168,
}
# A steered car's centre swings into a bend, so it cuts corners under those gains. These suit picar.
STEERED_GAINS = GAINS | {"proportional": 1.3, "look_ahead_m": 0.7}
INTEGRAL_LIMIT = 1.0


class LinePid:
    """The error is the curvature of the arc to the line, at a look-ahead that grows with speed."""

    def __init__(self, task: str, vehicle: Vehicle | None = None) -> None:
        self.interface = TASKS[task].make_options().interface(vehicle)
        self._vehicle = vehicle = self.interface.vehicle
        # An array of gains gives each vehicle of the batch its own.
        self.gains: dict[str, float | Array] = dict(STEERED_GAINS if vehicle.steered else GAINS)
        self._length = scales_of(vehicle).length
        self._ahead, self._half = (metres / self._length for metres in row_geometry(vehicle, ROWS))
        self._aside = camera_of(vehicle).y_m / self._length
        self._reaction_s = vehicle.period_s + vehicle.delay_s + vehicle.lag_s
        self._v, self._w = self.interface.actions
        self._error = self._integral = self._expected = np.zeros(0)

    def reset(self, mask: Mask) -> None:
        self._error, self._integral, self._expected = (
            restarted(rows, mask) for rows in (self._error, self._integral, self._expected)
        )
        self._error[mask] = np.nan

    def act(self, readings: Observation) -> Array:
        gains, vehicle, seen = self.gains, self._vehicle, readings["seen"]
        pace, side = readings["recent"][:, -2:].T
        speed = np.maximum(pace * vehicle.max_speed_mps, self._v.low)
        left = readings["offsets"] * self._half + self._aside
        curvatures = 2 * left / (self._ahead**2 + left**2)

        look_ahead = (
            gains["look_ahead_m"] + gains["look_ahead_reactions"] * speed * self._reaction_s / self._length
        )
        weights = seen / (np.square((np.log(self._ahead) - np.log(look_ahead)[:, None]) ** 2) + 1e-3)
        blended = (weights * curvatures).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-9)
        error = np.where(seen.any(axis=1), blended, np.sign(side))
        # The integral and the derivative are over distance, so the gains hold at any speed.
        step = speed * self.interface.period_s / self._length
        change, self._error = np.nan_to_num(error - self._error) / step, error
        self._integral = (self._integral + error * step).clip(-INTEGRAL_LIMIT, INTEGRAL_LIMIT)
        curvature = (
            gains["proportional"] * error
            + gains["integral_per_m"] * self._integral
            + gains["derivative_m"] * change
        ) / self._length

        v = self._safe_speed(readings, curvatures, error, step)
        # A steered car sets its wheels by w / v; any other turns at w, whatever its speed.
        w = curvature * (v if vehicle.steered else speed)
        return np.stack([v, w.clip(self._w.low, self._w.high)], axis=1)

    def _safe_speed(self, readings: Observation, curvatures: Array, error: Array, step: Array) -> Array:
        """The top speed for the tightest bend that is in hand or expected."""
        gains, seen = self.gains, readings["seen"]
        swerve = gains["swerve_caution_per_m"] * np.abs(readings["shifts"][:, 0])
        far = np.where(
            seen[:, 0], gains["far_caution"] * np.abs(curvatures[:, 0]) + swerve, gains["blind_bend_per_m"]
        )
        near = np.where(
            seen[:, 1], gains["near_caution"] * np.abs(curvatures[:, 1]), gains["lost_bend_per_m"]
        )
        # A bend is remembered, since it passes unseen from the farthest row to the second.
        self._expected = np.maximum(self._expected * np.exp(-gains["fading_per_m"] * step), far)
        bend = np.max([self._expected, near, gains["caution"] * np.abs(error)], axis=0) / self._length + 1e-9
        grip = self._vehicle.max_lateral_accel_mps2 or np.inf
        return np.asarray(
            np.minimum(self._w.high / bend, np.sqrt(grip / bend)).clip(self._v.low, self._v.high)
        )
