"""Steering straight at the goal with no lidar: the floor that shows how much of a world is in the way."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle

STEERAGE_SPEED = 0.3  # a share of the top speed, for a vehicle that cannot turn at rest


class BlindSeeker:
    def __init__(self, task: str, vehicle: Vehicle | None = None) -> None:
        self.interface = TASKS[task].make_options(sensors="lidar", raw_readings=True).interface(vehicle)
        vehicle = self.interface.vehicle
        stopping_s = vehicle.max_turn_radps / (vehicle.max_turn_accel_radps2 or math.inf)
        self._turning_s = 2 * (vehicle.period_s + vehicle.delay_s + vehicle.lag_s) + stopping_s / 2
        self._least_speed = STEERAGE_SPEED if vehicle.turning_radius_m else 0.0
        self._low, self._high = self.interface.limits()

    def reset(self, mask: Mask) -> None:
        pass

    def act(self, readings: Observation) -> Array:
        bearing = readings["goal"][:, 1]
        v = self._high[0] * np.maximum(np.cos(bearing), self._least_speed)
        return np.asarray(np.clip(np.stack([v, bearing / self._turning_s], axis=1), self._low, self._high))
