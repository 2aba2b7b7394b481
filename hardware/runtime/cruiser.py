"""A Car2D policy learns to pass obstacles, and not to start from rest on an empty road."""

import numpy as np

from tiller.envs.car2d.options import AHEAD, STATE_SPEED
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.interface import Policy


class Cruiser:
    """Holds the road's direction at a set speed, and hands over to the policy once an obstacle is seen."""

    def __init__(self, policy: Policy, cruise_mps: float) -> None:
        self.interface, self._policy = policy.interface, policy
        self._cruise = cruise_mps / policy.interface.vehicle.max_speed_mps
        self._cruising = True

    def reset(self, mask: Mask) -> None:
        self._policy.reset(mask)
        self._cruising = True

    def act(self, readings: Observation) -> Array:
        action = self._policy.act(readings)
        self._cruising &= not readings["matrix"][0, AHEAD].any()
        throttle = readings["state"][0, STATE_SPEED] < self._cruise
        return np.array([[0.0, throttle, 0.0]]) if self._cruising else action
