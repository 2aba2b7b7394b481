"""Drive the boat to a goal, or along waypoints: python hardware/deploy_usv.py --robot my-boat.toml

It starts disarmed. Type arm to go; Enter stops.
"""

import cmath
import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.envs.navigate.options import goal_radius_m
from tiller.envs.vehicles import lidar_of
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.dwm1001 import Dwm1001
from tiller.hardware.drivers.hokuyo import Hokuyo, denoised
from tiller.hardware.drivers.stm32_protocol import Speeds
from tiller.hardware.estimation.estimator import LOST_AFTER_FIXES, Estimator
from tiller.hardware.guard import Guard, scan_points
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.mission import Mission, OpenFeed
from tiller.hardware.runtime.robot import Point, Robot

SCAN_S = 0.1
MAX_REPORT_GAP_S = 0.1
ARRIVAL_SHARE = 0.7  # of the goal's radius, which leaves the rest for the estimate's error
SEARCH_RADII = 10.0  # until the heading is known, the goal is this far straight ahead
SEARCH_M = 4.0  # the heading must be known within the time that it takes to drive this far


@dataclass(frozen=True)
class Args(startup.Args):
    robot: str = "usv"
    """The robot file, or the name of an example."""
    goal: tuple[float, ...] = ()
    """x y, or several such pairs, in place of the file's waypoints."""

    def overrides(self) -> dict[str, Any]:
        if len(self.goal) % 2:
            raise UserError(f"--goal takes pairs of x and y, not {len(self.goal)} numbers")
        waypoints = tuple(zip(self.goal[::2], self.goal[1::2], strict=True))
        return super().overrides() | {"waypoints": waypoints or None}


class Boat(Mission):
    tasks = ("navigate",)
    tick_s = 0.04

    def __init__(self, robot: Robot, open_feed: OpenFeed) -> None:
        super().__init__(robot, open_feed)
        if robot.vehicle.drive != "thrusters" or not (robot.lidar and robot.uwb):
            raise UserError("a boat's robot file needs a vehicle with thrusters, a [lidar] and a [uwb]")
        if len(robot.fence) < 3 or not robot.waypoints:
            raise UserError(
                "a boat's robot file needs a fence of three or more corners, and waypoints or --goal"
            )
        self._fence = np.array(robot.fence, np.float32)
        for waypoint in robot.waypoints:
            if not self._fenced(waypoint):
                raise UserError(f"the waypoint {waypoint} is outside the fence")
        self.lidar, self.uwb = Hokuyo(robot.lidar), Dwm1001(robot.uwb)
        self.devices += [self.lidar, self.uwb]
        self._top_mps = min(robot.vehicle.max_speed_mps, robot.speed_cap_mps)
        tag = complex(robot.uwb.x_m, robot.uwb.y_m)
        self.estimator = Estimator(robot.vehicle, tag, robot.uwb.noise_m, self._top_mps)
        self._guard = Guard(robot.vehicle, period=SCAN_S + self.tick_s)
        self._ranges, self._points = np.zeros(0), np.zeros(0, complex)
        self._reported_ms = self._leg = 0
        self._decision, self._search_ends_s = (0.0, 0.0), math.inf

    def sense(self, now_s: float) -> None:
        super().sense(now_s)
        odometry = self.estimator.odometry
        for report in self.link.fresh:
            step_s, self._reported_ms = (report.time_ms - self._reported_ms) / 1000, report.time_ms
            yaw_rate = self.link.yaw_rate(report)
            if yaw_rate is not None and 0 < step_s <= MAX_REPORT_GAP_S:
                odometry.advance(yaw_rate, self.link.levels(report), step_s)
        if self.lidar.heard_s == now_s:
            scan, lidar = self.lidar.scan, lidar_of(self.robot.vehicle)
            self._ranges = denoised(scan.ranges, lidar.noise_m)
            self._points = scan_points(lidar, self._ranges, scan.angles)
            odometry.see(self._points)
        for fix in self.uwb.fresh[-1:]:
            self.estimator.fix(complex(fix.x_m, fix.y_m))
        self.speeds = Speeds(*self.estimator.speeds)

    def check(self, now_s: float) -> None:
        super().check(now_s)
        if self.link.yaw_rate(self.link.latest) is None:
            raise Stop("imu: it does not answer")
        if self.estimator.missed_fixes >= LOST_AFTER_FIXES - 1:
            raise Stop("uwb: the position has jumped")

    def check_surroundings(self) -> None:
        place = self.estimator.position
        if not self._fenced((place.real, place.imag)):
            raise Stop(f"fence: the boat is outside it, at ({place.real:.2f}, {place.imag:.2f})")

    def begin(self, now_s: float) -> None:
        super().begin(now_s)
        self.estimator.forget_heading()
        self._search_ends_s = now_s + SEARCH_M / self._top_mps

    def readings(self, now_s: float) -> dict[str, Any]:
        scan, goal = self.lidar.scan, self._goal(now_s)
        readings = {
            "ranges": self._ranges,
            "angles": scan.angles,
            "goal": goal,
            "velocity": self.speeds.motion,
        }
        return readings | ({"image": self.feed.picture()} if self.feed else {})

    def adopt(self, action: tuple[float, ...]) -> None:
        self._decision = self.capped(*action)

    def order(self) -> tuple[float, float]:
        allowed = self._guard.limit_among(self._decision, self._points, self.speeds.motion)
        self.guarding = allowed != self._decision
        return allowed

    @property
    def pose(self) -> tuple[float, float, float] | None:
        place = self.estimator.position
        return (place.real, place.imag, self.estimator.heading) if self.estimator.knows_heading else None

    def status(self) -> str:
        place, seen = self.estimator.position, self._points[np.isfinite(self._points)]
        nearest = seen[np.abs(seen).argmin()] if len(seen) else complex(math.inf)
        turning = math.degrees(self.speeds.yaw_radps)
        return (
            f"at ({place.real:.2f}, {place.imag:.2f}) m, turning {turning:+.0f} deg/s, "
            f"nearest {abs(nearest):.2f} m at {math.degrees(cmath.phase(nearest)):+.0f} deg"
        )

    def sights(self) -> dict[str, tuple[Any, Any]]:
        return {"lidar": (self.lidar.scan.ranges, self.lidar.scan.angles)}

    def _goal(self, now_s: float) -> tuple[float, float]:
        """The distance and bearing that the policy is given. A drive that was stopped resumes at its leg."""
        waypoints, radius_m = self.robot.waypoints, goal_radius_m(self.robot.vehicle)
        place = self.estimator.position
        while abs(offset := complex(*waypoints[self._leg]) - place) < ARRIVAL_SHARE * radius_m:
            self._leg = (self._leg + 1) % len(waypoints)
            if not self._leg:
                raise Stop("arrived")
        if self.estimator.knows_heading:
            self._search_ends_s = now_s + SEARCH_M / self._top_mps
            bearing = math.remainder(cmath.phase(offset) - self.estimator.heading, math.tau)
            return max(abs(offset), radius_m), bearing  # any nearer, and the policy would call it arrived
        if now_s > self._search_ends_s:
            raise Stop("uwb: the boat has not moved enough to show its heading")
        return SEARCH_RADII * radius_m, 0.0

    def _fenced(self, point: Point) -> bool:
        return cv2.pointPolygonTest(self._fence, point, False) >= 0


if __name__ == "__main__":
    with reported():
        startup.main(Boat, parse(Args))
