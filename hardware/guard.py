"""The guard, which stands between any policy and the motors. docs/safety.md gives its promise.

guard = Guard(pilot.interface.vehicle, period=pilot.period)
v, w = guard.limit(pilot.act(...), ranges=ranges, angles=angles, velocity=(v, w))
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Lidar
from tiller.policies.guard.guard import Guard
from tiller.policies.guard.odometry import STOPPED, Motion

__all__ = ["STOPPED", "Guard", "Motion"]


def scan_points(lidar: Lidar, ranges: Array, angles: Array) -> Array:
    """Each beam's return as x + iy in the vehicle's frame, or NaN. As in REP 117, -inf is too close."""
    valid = np.isfinite(ranges) & (ranges > 0) & (ranges >= lidar.min_range_m)
    distances = np.where(valid, ranges, np.where(np.isneginf(ranges), max(lidar.min_range_m, 0.01), math.nan))
    return np.asarray(complex(lidar.x_m, lidar.y_m) + distances * np.exp(1j * angles))
