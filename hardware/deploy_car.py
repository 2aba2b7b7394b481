"""Drive a car round obstacles, along a line or in a lane: python hardware/deploy_car.py --robot my-car.toml

It starts disarmed. Type arm to go; Enter stops.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.envs.car2d.options import AHEAD, STATE_SPEED
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.interface import Policy
from tiller.envs.physics.drive import settled_share
from tiller.envs.vehicles import Rangers
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.stm32 import turn_radps
from tiller.hardware.drivers.stm32_protocol import Speeds
from tiller.hardware.guard import STOPPED, Guard
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.mission import Mission, OpenFeed
from tiller.hardware.runtime.robot import Robot

RANGER_REFRESH_S = 0.04
TOO_NEAR_SHARE = 1.2  # of a ranger's shortest range, under which near things look far
MOTOR_LAG_S = 0.1
# What the pedals do to the speed, as shares of the vehicle's acceleration limit.
COASTING, BRAKING = 0.2, 1.5


@dataclass(frozen=True)
class Args(startup.Args):
    robot: str = "picar"
    """The robot file, or the name of an example."""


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


class Car(Mission):
    """The car has no speedometer. Its motor's level sets its speed, which is taken to follow with a lag."""

    tasks = ("car2d", "line", "lane")
    tick_s = 1 / 55

    def __init__(self, robot: Robot, open_feed: OpenFeed) -> None:
        super().__init__(robot, open_feed)
        if robot.vehicle.drive == "thrusters":
            raise UserError(f"the vehicle {robot.vehicle.name} is a boat; use deploy_usv.py")
        self._vehicle, self._task = robot.vehicle, self.pilot.interface.task
        self._guard = Guard(robot.vehicle, period=RANGER_REFRESH_S + self.tick_s)
        self._infrared = math.inf, math.inf
        self._speed = self._turn = 0.0  # the standing decision, in the units of an order
        self._sent = STOPPED  # since the last tick
        self._sensed_s, self._place, self._heading = 0.0, 0j, 0.0

    @staticmethod
    def supervise(policy: Policy, robot: Robot) -> Policy:
        return Cruiser(policy, robot.cruise_mps) if policy.interface.task == "car2d" else policy

    def sense(self, now_s: float) -> None:
        super().sense(now_s)
        step_s, self._sensed_s = min(now_s - self._sensed_s, 1.0), now_s
        lag_s = max(self._vehicle.lag_s + self._vehicle.delay_s, MOTOR_LAG_S)
        (v, turn), self._sent = self._sent, STOPPED
        speed = self.speeds.surge_mps + (v - self.speeds.surge_mps) * settled_share(lag_s, step_s)
        self.speeds = Speeds(speed, 0.0, turn_radps(self._vehicle, speed, turn))
        measured = self.link.yaw_rate(self.link.latest)
        self._heading += (self.speeds.yaw_radps if measured is None else measured) * step_s
        self._place += cmath.rect(speed * step_s, self._heading)

    def check(self, now_s: float) -> None:
        super().check(now_s)
        if rangers := self._vehicle.rangers:
            self._infrared = self.link.infrared(rangers)

    def check_surroundings(self) -> None:
        rangers, nearest_m = self._vehicle.rangers, min(self._infrared)
        if rangers and nearest_m <= TOO_NEAR_SHARE * rangers.min_range_m:
            raise Stop(f"guard: an obstacle is {nearest_m:.2f} m from a ranger")

    def begin(self, now_s: float) -> None:
        super().begin(now_s)
        self._speed = self._turn = self._heading = 0.0
        self._place = 0j

    def readings(self, now_s: float) -> dict[str, Any]:
        assert self.feed
        readings: dict[str, Any] = {"image": self.feed.picture()}
        if self._task == "car2d":
            readings |= {"infrared": self._infrared, "speed": self.speeds.surge_mps}
        return readings

    def adopt(self, action: tuple[float, ...]) -> None:
        if self._task == "line" and not any(action):
            raise Stop("camera: there is no line in view")
        convert = self._from_pedals if self._task == "car2d" else self._from_motion
        self._speed, self._turn = convert(*action)

    def order(self) -> tuple[float, float]:
        wanted = self._speed, turn_radps(self._vehicle, self._speed, self._turn)
        allowed = wanted
        if rangers := self._vehicle.rangers:
            allowed = self._guard.limit_among(wanted, self._returns(rangers), self.speeds.motion)
        self._sent, self.guarding = (self._speed, self._turn), allowed != wanted
        if self.guarding:
            # A steered car keeps its curve while it brakes. The pedals resume from the speed left.
            self._sent = (0.0, self._turn) if self._vehicle.steered else allowed
            self._speed = min(self._speed, self.speeds.surge_mps)
        return self._sent

    @property
    def pose(self) -> tuple[float, float, float]:
        return self._place.real, self._place.imag, self._heading

    def status(self) -> str:
        rate = self.link.yaw_rate(self.link.latest)
        parts = ["no IMU" if rate is None else f"turning {math.degrees(rate):+.0f} deg/s"]
        if self._vehicle.rangers:
            parts.append("infrared {:.2f} m left, {:.2f} m right".format(*self._infrared))
        if self.feed:
            parts.append(f"picture of brightness {self.feed.frame().mean():.0f}")
        return ", ".join(parts)

    def sights(self) -> dict[str, tuple[Any, Any]]:
        if not self._vehicle.rangers:
            return {}
        return {"infrared": (np.array(self._infrared), np.radians([45, -45]))}  # each stands for its side

    def _from_pedals(self, steer: float, throttle: float, brake: float) -> tuple[float, float]:
        vehicle = self._vehicle
        push = throttle * (1 - self._speed / vehicle.max_speed_mps) - COASTING * (1 - throttle)
        gained = (push - BRAKING * brake) * self._guard.braking_mps2 * self.pilot.period
        speed = min(max(self._speed + gained, 0.0), self.robot.speed_cap_mps)
        if vehicle.steered:
            return speed, steer * vehicle.steering_lock_rad
        return self.capped(speed, steer * vehicle.max_turn_radps)

    def _from_motion(self, v: float, w: float) -> tuple[float, float]:
        vehicle, (v, w) = self._vehicle, self.capped(v, w)
        if not vehicle.steered:
            return v, w
        angle = math.atan(w * vehicle.wheelbase_m / v) if v else 0.0
        return v, min(max(angle, -vehicle.steering_lock_rad), vehicle.steering_lock_rad)

    def _returns(self, rangers: Rangers) -> Array:
        """What each ranger sees, as x + iy in the car's frame, or NaN."""
        mount, facing = complex(rangers.x_m, rangers.y_m), cmath.rect(1, rangers.yaw_rad)
        left, right = (mount + facing * it if it < math.inf else complex(math.nan) for it in self._infrared)
        return np.array([left, right.conjugate()])


if __name__ == "__main__":
    with reported():
        startup.main(Car, parse(Args))
