"""The mission of a Navigate policy: to each goal, by a scanner and a localizer."""

import math
from typing import Any

from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Host
from tiller.hardware.estimation.resampling import turned
from tiller.hardware.runtime.mission import PolicyMission
from tiller.hardware.runtime.robot import Robot
from tiller.policies import Pilot

SEARCH_RADII = 10.0  # until the heading is known, the goal is this far straight ahead
SEARCH_M = 4.0  # the heading must be known within the time that it takes to drive this far


class Navigation(PolicyMission):
    def __init__(self, robot: Robot, host: Host | None, pilot: Pilot) -> None:
        super().__init__(robot.changed(goal_radius_m=pilot.goal_radius), host, pilot)
        self.add_lidar()
        self.add_localizer()
        self.parts.goals = self.parts.add("goals")
        self._search_s = SEARCH_M / min(robot.vehicle.max_speed_mps, robot.speed_cap_mps)
        self._search_ends_s = math.inf

    @property
    def speed_cap_mps(self) -> float:
        return min(self.robot.speed_cap_mps, self.parts.goals.speed_cap_mps)

    def begin(self, now_s: float) -> None:
        super().begin(now_s)
        self._search_ends_s = now_s + self._search_s

    def readings(self, now_s: float) -> dict[str, Any] | None:
        scanner, localizer, goals = self.parts.scanner, self.parts.localizer, self.parts.goals
        goal = goals.goal(localizer.pose, now_s)
        if goal is None or localizer.knows_heading:
            self._search_ends_s = now_s + self._search_s
        elif now_s > self._search_ends_s:
            raise Stop(f"{localizer.name}: the vehicle has not moved enough to show its heading")
        else:
            goal = SEARCH_RADII * self.robot.arrival_radius_m, 0.0
        if goal is None:
            self._held_because = f"goals: {goals.trouble or 'waiting for one'}"
            self.pilot.reset()
            return None
        (scanned_s, _, angles), (v, w) = scanner.scan, self.speeds.motion
        ranges = turned(scanner.smoothed, angles, w * (now_s - scanned_s))
        return {"ranges": ranges, "angles": angles, "goal": goal, "velocity": (v, w)}
