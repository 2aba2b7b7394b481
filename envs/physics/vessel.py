"""A hull's thrust and Fossen's equations, as plain functions that kernels compile and a robot calls."""

from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.physics.drive import Number
from tiller.envs.vehicles import Hull, Vehicle

AXES = 3
SURGE, SWAY, YAW = range(AXES)
# The pair that stands in for an autopilot's thrusters: its distance from the keel, and its reserve.
PAIR_BEAM_SHARE, PAIR_RESERVE = 0.3, 3.0

ByAxis = Any  # a Number for each of surge, sway and yaw


def hull_of(vehicle: Vehicle) -> Hull:
    if not vehicle.hull:
        raise UserError(f"water physics needs a [hull], and the vehicle {vehicle.name} has none")
    return vehicle.hull


def thrust_layout(vehicle: Vehicle) -> Array:
    """Rows of surge, sway and yaw force, with a column for each thruster at full ahead."""
    hull = hull_of(vehicle)
    if not hull.thrusters:
        arm_m = PAIR_BEAM_SHARE * vehicle.width_m
        ahead_n, round_nm = (
            (axis.drag_ns_per_m + axis.drag_ns2_per_m2 * top + axis.mass_kg * hull.feedback_per_s) * top
            for axis, top in ((hull.surge, vehicle.max_speed_mps), (hull.yaw, vehicle.max_turn_radps))
        )
        thrust_n = hull.max_thrust_n or PAIR_RESERVE * max(ahead_n, round_nm / arm_m) / 2
        return np.asarray(thrust_n * np.array([[1, 1], [0, 0], [-arm_m, arm_m]]))
    x, y, yaw_deg = np.array([(it.x_m, it.y_m, it.yaw_deg) for it in hull.thrusters]).T
    cos, sin = np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))
    return np.asarray(hull.max_thrust_n * np.array([cos, sin, x * sin - y * cos]))


def thrust_share(duty: Number, astern_share: float) -> Number:
    """What a duty of -1 to 1 gives, as a share of the thrust at full ahead."""
    return np.maximum(duty, duty * astern_share)


def coefficients(hull: Hull) -> Array:
    """Rows of mass, linear drag and quadratic drag, with a column for each axis."""
    axes = hull.surge, hull.sway, hull.yaw
    return np.array([(it.mass_kg, it.drag_ns_per_m, it.drag_ns2_per_m2) for it in axes]).T


def damped(
    speed: Number, force: Number, mass: Number, linear: Number, square: Number, step_s: float
) -> Number:
    """One axis's speed a step later. It is implicit in the drag, and so stable on any hull."""
    return (mass * speed + force * step_s) / (mass + (linear + square * np.abs(speed)) * step_s)


def step_speeds(
    speeds: ByAxis, forces: ByAxis, mass: ByAxis, linear: ByAxis, square: ByAxis, step_s: float
) -> tuple[Number, Number, Number]:
    """Surge, sway and yaw rate through the water, a step later."""
    u, v, r = speeds[0], speeds[1], speeds[2]
    return (
        damped(u, forces[0] + mass[1] * v * r, mass[0], linear[0], square[0], step_s),
        damped(v, forces[1] - mass[0] * u * r, mass[1], linear[1], square[1], step_s),
        damped(r, forces[2] + (mass[0] - mass[1]) * u * v, mass[2], linear[2], square[2], step_s),
    )
