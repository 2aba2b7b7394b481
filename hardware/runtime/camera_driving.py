"""The mission of a policy that steers by its camera: round obstacles, along a line or in a lane."""

import math
from typing import Any

from tiller.common.errors import UserError
from tiller.hardware.drivers.parts import Host
from tiller.hardware.guard import Motion
from tiller.hardware.runtime.mission import PolicyMission
from tiller.hardware.runtime.robot import Robot
from tiller.policies import Pilot

# What the pedals do to the speed, as shares of the vehicle's acceleration limit.
COASTING, BRAKING = 0.2, 1.5
STARTING_S = 0.5  # to top speed, for a vehicle that states no acceleration limit


class CameraDriving(PolicyMission):
    tick_s = 1 / 55

    def __init__(self, robot: Robot, host: Host | None, pilot: Pilot) -> None:
        super().__init__(robot, host, pilot)
        self._task = pilot.interface.task
        if robot.vehicle.rangers and self.base.has_rangers:
            self.add_rangers()
        elif robot.vehicle.rangers and self._task == "car2d":
            raise UserError(f"{robot.policy} reads the [rangers], and a {robot.base.kind} base has no inputs")

    def readings(self, now_s: float) -> dict[str, Any]:
        return {"infrared": self._infrared, "speed": self.speeds.surge_mps} if self._task == "car2d" else {}

    def adopt(self, action: tuple[float, ...]) -> None:
        self._decision = self._from_pedals(*action) if self._task == "car2d" else self.capped(*action)

    def command(self, now_s: float) -> Motion:
        allowed = super().command(now_s)
        if self.guarding and (v := self._decision[0]) > self.speeds.surge_mps:
            share = max(self.speeds.surge_mps, 0) / v  # the pedals resume from the speed that is left
            self._decision = v * share, self._decision[1] * share
        return allowed

    def _from_pedals(self, steer: float, throttle: float, brake: float) -> Motion:
        vehicle, speed = self.robot.vehicle, self._decision[0]
        accel_mps2 = vehicle.max_accel_mps2 or vehicle.max_speed_mps / STARTING_S
        push = throttle * (1 - speed / vehicle.max_speed_mps) - COASTING * (1 - throttle)
        gained = (push - BRAKING * brake) * accel_mps2 * self.period_s
        speed = min(max(speed + gained, 0.0), self.robot.speed_cap_mps)
        if vehicle.steered:
            return speed, speed * math.tan(steer * vehicle.steering_lock_rad) / vehicle.wheelbase_m
        return self.capped(speed, steer * vehicle.max_turn_radps)
