"""A real car's readings into Car2D's observation, and the policy's answer into its controls."""

from typing import Any

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.car2d.belief import perceive, plain_belief, reckon, steer_towards, write_state
from tiller.envs.car2d.options import scale_of
from tiller.envs.car2d.vision import NO_SIGHTING, RAYS, FloorScanner
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.interface import Interface, Observer, finite_numbers, rgb_image
from tiller.envs.vehicles import Camera, camera_of

STOP = np.array([0.0, 0.0, 1.0])
IMPOSSIBLE_SPEED = 4.0  # times the top speed


class Car2DObserver(Observer):
    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        super().__init__(interface, period_s, camera)
        self._vehicle = interface.vehicle.model_copy(update={"camera": self.camera})
        self._scale = scale_of(self._vehicle)
        self._scanner = FloorScanner(camera_of(self._vehicle), self._scale.length)
        self._fan = self._scanner.fan.tolist()
        self.reset()

    def reset(self) -> None:
        """The car's place and direction now become its starting line."""
        self._belief = plain_belief()
        self._action = np.zeros(3)
        self._started = self._blind = False

    def observe(self, *, image: Any, infrared: Any, speed: Any) -> Observation:
        grey = cv2.cvtColor(rgb_image(image), cv2.COLOR_RGB2GRAY)
        try:
            left, right = np.asarray(infrared, np.float64).reshape(2).tolist()
        except (TypeError, ValueError):
            raise UserError(f"infrared must be (left, right) in metres, not {infrared!r}") from None
        (speed,) = finite_numbers("speed", speed, 1).tolist()
        belief, vehicle, scale = self._belief, self._vehicle, self._scale
        if abs(speed) > IMPOSSIBLE_SPEED * vehicle.max_speed_mps:
            raise UserError(
                f"speed is {speed:g}; it is in m/s, and this car's top is {vehicle.max_speed_mps:g}"
            )
        if self._started:
            reckon(belief, vehicle, speed, self.period_s)
        belief.speed, self._started = speed, True
        scan = self._scanner.scan(grey, belief.heading)
        self._blind = scan is None
        ranges, sighting = scan or (np.full(RAYS, np.inf), NO_SIGHTING)
        observation = self.interface.blank_observation(1)
        rows = observation["matrix"][0].tolist()
        perceive(
            belief, vehicle, scale, (self._fan, ranges.tolist(), sighting), (left, right), self.period_s, rows
        )
        observation["matrix"][0] = rows
        write_state(belief, vehicle, scale, self._action, self.period_s, observation["state"][0])
        return observation

    def command(self, action: Array) -> tuple[float, ...]:
        """Steer (-1 is full right, 1 full left), throttle and brake. A blind car brakes."""
        self._action = STOP if self._blind else np.array(action, float)
        heading, throttle, brake = self._action.tolist()
        self._belief.steer = steer_towards(self._belief, self._vehicle, self._scale, heading, self.period_s)
        return self._belief.steer, throttle * (1 - brake), brake
