"""The three rewards, as plain functions. The simulator compiles them, and a report can plot them."""

from collections.abc import Sequence

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.line.options import LineOptions
from tiller.envs.vehicles import Vehicle, load_vehicle

REWARD_TERMS = ("position", "speed", "turning", "off_course")
POSITION, SPEED, TURNING, OFF_COURSE = range(len(REWARD_TERMS))
CENTRE_OFFSET, NEAR_OFFSET, FAR_OFFSET = 0.2, 0.4, 0.9  # where the stepped reward's steps end

Limits = tuple[float, float, float]  # the lowest v, the highest v and the largest w


def reward_terms(
    settings: Record, limits: Limits, offsets: Array, v: float, w: float
) -> tuple[float, float, float]:
    """A step's terms for position, speed and turning."""
    slowest, fastest, turn_limit = limits
    offset = 0.0
    for k in range(len(offsets)):
        offset += min(abs(offsets[k]), 1.0) / len(offsets)
    if settings.stepped:
        if offset > NEAR_OFFSET:
            return settings.far_reward if offset <= FAR_OFFSET else 0.0, 0.0, 0.0
        return settings.centre_reward if offset <= CENTRE_OFFSET else settings.near_reward, 0.0, 0.0
    if settings.proximity:
        position = settings.proximity_share * (1 - offset)
        speed = (1 - settings.proximity_share) * (1 - offset) * (v - slowest) / (fastest - slowest)
        return position, speed, -(position + speed) * settings.zigzag_penalty * abs(w) / turn_limit
    # Deviation costs by the metre driven, so that leaving the line is never a way to stop losing.
    speed = settings.progress_reward * v / fastest
    return -settings.deviation_penalty * offset * abs(speed), speed, 0.0


def limits_of(options: LineOptions, vehicle: Vehicle) -> Limits:
    v, w = options.channels(vehicle)
    return v.low, v.high, w.high


def reward_surface(
    options: LineOptions, offsets: float | Sequence[float] | Array, v: float | Array, w: float | Array
) -> Array:
    """A steady step's reward. The arguments broadcast, and each offset stands for all rewarded rows.

    For the progress reward, an offset is the deviation as a share of its limit.
    """
    limits = limits_of(options, load_vehicle(options.vehicle))

    def reward(offset: float, v: float, w: float) -> float:
        return sum(reward_terms(options, limits, np.array([offset]), v, w))

    return np.asarray(np.vectorize(reward, otypes=[float])(offsets, v, w))
