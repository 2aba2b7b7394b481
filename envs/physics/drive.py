"""What a command does to a vehicle: what is feasible, how it answers, and how it then moves.

These are plain functions, which kernels compile and a robot calls. Each takes numbers, or NumPy arrays
that broadcast, so none branches on a value. A command is always a speed and a turn rate.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Record
from tiller.envs.vehicles import Vehicle

Number = Any  # a float, or an array of them
Velocity = tuple[Number, Number, Number]  # v, w, and how fast the pivot slides to the left

TINY = 1e-9
MAX_OVERSTEER = 0.5  # a sliding skid-steer base turns this much faster than it is told to, at most
MAX_SLIDE_SHARE = 0.6  # of the forward speed


@dataclass(frozen=True)
class Drive:
    """A vehicle's figures for motion. Infinity is no limit."""

    top_speed_mps: float
    wheel_arm_m: float  # each rad/s of turn takes this much of the top speed
    turning_radius_m: float  # 0 turns on the spot
    pivot_m: float  # how far ahead of the footprint's centre the vehicle turns
    grip_mps2: float
    accel_mps2: float
    turn_accel_radps2: float
    delay_s: float
    lag_s: float
    turn_lag_s: float
    speed_gain: float
    turn_gain: float
    slip_s: float  # how far the direction of travel lags the heading
    trim: float = 0.0  # the right wheel is stronger by this share, and the left one weaker


def drive_of(vehicle: Vehicle) -> Drive:
    return Drive(
        top_speed_mps=vehicle.max_speed_mps,
        wheel_arm_m=vehicle.wheel_track_m / 2 if vehicle.drive == "differential" else 0.0,
        turning_radius_m=vehicle.turning_radius_m,
        pivot_m=vehicle.pivot_m,
        grip_mps2=vehicle.max_lateral_accel_mps2 or math.inf,
        accel_mps2=vehicle.max_accel_mps2 or math.inf,
        turn_accel_radps2=vehicle.max_turn_accel_radps2 or math.inf,
        delay_s=vehicle.delay_s,
        lag_s=vehicle.lag_s,
        turn_lag_s=vehicle.lag_s if vehicle.turn_lag_s is None else vehicle.turn_lag_s,
        speed_gain=vehicle.speed_gain,
        turn_gain=vehicle.turn_gain,
        slip_s=vehicle.slip_s,
    )


def within(value: Number, limit: Number) -> Number:
    return np.minimum(np.maximum(value, -limit), limit)


def feasible(drive: Record, v: Number, w: Number) -> tuple[Number, Number]:
    """The nearest command that the drive can hold. A saturated wheel gives up speed and keeps the turn."""
    if drive.turning_radius_m:
        return v, within(w, np.abs(v) / drive.turning_radius_m)
    w = within(w, drive.top_speed_mps / (drive.wheel_arm_m + TINY))
    return within(v, drive.top_speed_mps - np.abs(w) * drive.wheel_arm_m), w


def curvature(v: Number, w: Number) -> Number:
    """Of the path that a command asks for, in radians a metre. 0 at rest."""
    return w * v / (v * v + TINY * TINY)


def settled_share(lag_s: Number, duration_s: Number) -> Number:
    """How much of a change a first-order lag makes in this time."""
    return 1.0 - np.exp(-duration_s / (lag_s + TINY))


def approach(value: Number, target: Number, share: Number, most: Number) -> tuple[Number, Number]:
    """The value halfway through a step and at its end. Each half closes `share` of the gap, up to `most`."""
    halfway = value + within((target - value) * share, most)
    return halfway, halfway + within((target - halfway) * share, most)


def respond(
    drive: Record, velocity: Velocity, v: Number, w: Number, step_s: Number
) -> tuple[Velocity, Velocity]:
    """The velocity halfway through a step and at its end, under a command that is past its delay."""
    v, w = feasible(drive, v, w)
    v, w = v + drive.trim * w * drive.wheel_arm_m, w + drive.trim * v / (drive.wheel_arm_m + TINY)
    half_s = step_s / 2
    speeds = approach(
        velocity[0], v * drive.speed_gain, settled_share(drive.lag_s, half_s), drive.accel_mps2 * half_s
    )
    if drive.turning_radius_m:
        # The wheels are set for the curve that was asked for, whatever the speed is now.
        w = speeds[0] * curvature(v, w)
    oversteer = np.minimum(drive.slip_s * np.abs(speeds[0] * w) / drive.top_speed_mps, MAX_OVERSTEER)
    turn_rates = approach(
        velocity[1],
        w * drive.turn_gain * (1 + oversteer),
        settled_share(drive.turn_lag_s, half_s),
        drive.turn_accel_radps2 * half_s,
    )
    sharpest = drive.grip_mps2 / (np.abs(speeds[0]) + TINY)
    if drive.turning_radius_m:
        sharpest = np.minimum(sharpest, np.abs(speeds[0]) / drive.turning_radius_m)
    turning = within(turn_rates[0], sharpest)
    outward = within(-drive.slip_s * speeds[0] * turning, MAX_SLIDE_SHARE * np.abs(speeds[0]))
    slides = approach(velocity[2], outward, settled_share(drive.slip_s, half_s), math.inf)
    return (speeds[0], turning, slides[0]), (speeds[1], within(turn_rates[1], sharpest), slides[1])


def along_arc(
    drive: Record, cos: Number, sin: Number, velocity: Velocity, step_s: Number
) -> tuple[Number, Number, Number, Number]:
    """The exact displacement of the footprint's centre, and the cosine and sine of its new heading.

    The pivot is what follows the arc; the centre also swings sideways.
    """
    half_rad = velocity[1] * step_s / 2
    half_cos, half_sin = np.cos(half_rad), np.sin(half_rad)
    chord_s = step_s * (half_sin * half_rad + TINY * TINY) / (half_rad * half_rad + TINY * TINY)
    ahead, left = velocity[0] * chord_s, velocity[2] * chord_s - 2 * drive.pivot_m * half_sin
    cos, sin = cos * half_cos - sin * half_sin, sin * half_cos + cos * half_sin
    return (
        cos * ahead - sin * left,
        sin * ahead + cos * left,
        cos * half_cos - sin * half_sin,
        sin * half_cos + cos * half_sin,
    )
