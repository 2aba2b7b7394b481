"""A real car's readings into Car2D's observation, and the policy's answer into its controls."""

import cmath
import math
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.car2d.belief import perceive, plain_belief, reckon, steer_towards, write_state
from tiller.envs.car2d.options import scale_of
from tiller.envs.car2d.vision import NOTHING_SEEN, FloorScanner
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.interface import Interface, Observer, finite_numbers, rgb_image
from tiller.envs.render.covered_lens import covered_lens
from tiller.envs.vehicles import Camera, camera_of, rangers_of

STOP = np.array([0.0, 0.0, 1.0])
IMPOSSIBLE_SPEED = 4.0  # times the top speed
RESTING_SHARE = 0.2  # of the top speed
AGREEMENT_SHARE = 0.35  # of the range, between a ranger's return and a foot that the camera shows
MIN_BLOCKING_RAYS = 3  # at the bumper even a pencil spans more, so fewer are a mistake


class Car2DObserver(Observer):
    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        super().__init__(interface, period_s, camera)
        self._vehicle = interface.vehicle.model_copy(update={"camera": self.camera})
        self._scale, self._rangers = scale_of(self._vehicle), rangers_of(self._vehicle)
        self._scanner = FloorScanner(camera_of(self._vehicle), self._scale.length)
        self._fan = self._scanner.fan.tolist()
        self.reset()

    def reset(self) -> None:
        """The car's place and direction now become its starting line."""
        self._belief = plain_belief()
        self._action = np.zeros(3)
        self._started = False

    def observe(self, *, image: Any, infrared: Any, speed: Any) -> Observation:
        frame = rgb_image(image)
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
        covered = covered_lens(frame)
        scan = NOTHING_SEEN if covered else self._scanner.scan(frame, belief.heading)
        feet = self._scanner.points(scan.ranges)
        self.reason = covered or self._too_near(feet, (left, right))
        points = np.append(feet, self._returns(left, right))
        self.obstacles = points[np.isfinite(points)].view(float).reshape(-1, 2)
        self.markings = scan.tape.view(float).reshape(-1, 2)
        observation = self.interface.blank_observation(1)
        rows, sight = observation["matrix"][0].tolist(), (self._fan, scan.ranges.tolist(), scan.sighting)
        perceive(belief, vehicle, scale, sight, (left, right), self.period_s, rows)
        observation["matrix"][0] = rows
        write_state(belief, vehicle, scale, self._action, self.period_s, observation["state"][0])
        return observation

    def command(self, action: Array) -> tuple[float, ...]:
        """Steer (-1 is full right, 1 full left), throttle and brake."""
        self._action = STOP if self.reason else np.array(action, float)
        heading, throttle, brake = self._action.tolist()
        self._belief.steer = steer_towards(self._belief, self._vehicle, self._scale, heading, self.period_s)
        return self._belief.steer, throttle * (1 - brake), brake

    def _too_near(self, feet: Array, infrared: tuple[float, float]) -> str | None:
        """A ranger reads what is inside its shortest range as far, so the camera watches that span.

        Once under way the car has seen it coming, and may be steering past.
        """
        rangers = self._rangers
        if any(0 < distance < rangers.min_range_m for distance in infrared):
            return f"an obstacle is within {rangers.min_range_m:g} m of a ranger"
        if self._belief.speed > RESTING_SHARE * self._vehicle.max_speed_mps:
            return None
        span_m = max(
            rangers.x_m + rangers.min_range_m * math.cos(rangers.yaw_rad), self._vehicle.length_m / 2
        )
        blocking = (feet.real < span_m) & (np.abs(feet.imag) < self._vehicle.width_m / 2)
        if blocking.sum() >= MIN_BLOCKING_RAYS:
            return "the camera shows an obstacle at the bumper"
        # A plain face so close can pass for a rug. The camera then has floor where a ranger has a return.
        if self._belief.x < self._vehicle.length_m / 4:
            for echo in filter(cmath.isfinite, self._returns(*infrared)):
                if not (np.abs(feet - echo) < AGREEMENT_SHARE * abs(echo)).any():
                    return "a ranger shows what the camera does not, perhaps an obstacle at the bumper"
        return None

    def _returns(self, left: float, right: float) -> list[complex]:
        return self._rangers.points(
            *(it if 0 < it < self._rangers.range_m else math.inf for it in (left, right))
        )
