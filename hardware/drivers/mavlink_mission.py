"""Goals from a ground station's mission file: a point that runs ahead along its lines."""

import cmath
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.maps.goals import LOOKAHEAD_MARKS, LOOKAHEAD_RADII, Route
from tiller.envs.physics.drive import settled_share
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.mavlink import Autopilot
from tiller.hardware.drivers.mavlink_link import SLOW_S, Link
from tiller.hardware.drivers.parts import Goals, Parts, Pose
from tiller.hardware.drivers.settings import FileName, PartSettings
from tiller.hardware.runtime.mission_file import place_of, read_plan

MAX_APPROACH_M = 1000.0  # a mission that starts further off was planned for somewhere else
CORNER_RADII = 3.0  # how far inside a corner the vehicle may be led
REJOINING_RUN = 2.0  # metres along the line, for each metre off it
NEAR_SHARE = 0.7  # of the lookahead, when it is on the line
FAR_LOOKAHEADS, WATCHED_LOOKAHEADS, WATCHED_S = 6, 2.0, 3.0
DRIFT_LAG_S, TURNING_SHARE = 4.0, 0.6


class MissionSettings(PartSettings):
    file: FileName


class MissionFile(Goals):
    """To the first waypoint, along the lines, and perhaps back. A drive that was stopped resumes."""

    settings: MissionSettings

    def __init__(self, settings: MissionSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        if not isinstance(parts.localizer, Autopilot):
            raise UserError(
                'a mission file needs latitudes and longitudes, from a [base] of kind = "mavlink"'
            )
        self._autopilot, self._link = parts.localizer, parts.shared(Link)
        self._plan = plan = read_plan(Path(settings.file))
        self._radius_m = self.robot.vehicle.radius_m
        self._lines = self._route(plan.points)
        self._along_m = np.abs(np.diff(plan.points)).cumsum()
        self._top_mps = min(self.robot.speed_cap_mps, self.robot.vehicle.max_speed_mps)
        self._obstructed_s = -math.inf
        self._stages: list[Route] = []  # what is left to drive
        self._drift, self._asked_s, self._logged = 0j, 0.0, False

    def open(self) -> None:
        if skipped := self._plan.skipped:
            print(
                f"note: no camera is worked, so items {', '.join(map(str, skipped))} are skipped",
                file=sys.stderr,
            )

    def check(self, now_s: float) -> None:
        self._link.recent("GLOBAL_POSITION_INT", SLOW_S)
        if not self._autopilot.anchor:
            raise Stop("autopilot: no latitude and longitude yet")

    def check_surroundings(self) -> None:
        if not self._plan.fence.allows(self._place):
            raise Stop("fence: the vehicle is outside the mission's")

    def begin(self, now_s: float) -> None:
        self._drift, self._asked_s, self._logged = 0j, now_s, False
        if not self._stages or (self._stages[0] is not self._lines and self._lines in self._stages):
            self._set_out()

    def goal(self, pose: Pose, now_s: float) -> tuple[float, float]:
        place, stages = self._place, self._stages
        while stages:
            distance_m, bearing = stages[0].goal((place.real, place.imag, pose.heading_rad))
            if not stages[0].arrived:
                break
            stages.pop(0)
        else:
            raise Stop("arrived")
        self.speed_cap_mps = float(self._plan.speeds_mps[self._leg()])
        marks, lookahead_m = stages[0].marks[stages[0].progress :], LOOKAHEAD_RADII * self._radius_m
        nearest, ahead = marks["point"][0], marks["ahead"][0]
        if ahead == LOOKAHEAD_MARKS:
            # On a straight, a vehicle that is well off the line rejoins it at a shallow angle.
            share = max(NEAR_SHARE, REJOINING_RUN * abs(place - nearest) / lookahead_m)
            aim = nearest + share * (marks["point"][ahead] - nearest)
            if self._obstructed(lookahead_m, now_s):
                aim = self._far_aim(marks["point"][: FAR_LOOKAHEADS * LOOKAHEAD_MARKS + 1])
            distance_m, bearing = abs(aim - place), cmath.phase(aim - place) - pose.heading_rad
        elif len(stages) > 1 or ahead + 1 < len(marks):
            distance_m = max(distance_m, lookahead_m)  # a corner is no place to stop at
        return distance_m, math.remainder(bearing - self._crab_rad(pose, now_s), math.tau)

    def raw(self, now_s: float) -> dict[str, Any]:
        """The mission once in each drive, and at every tick the place in its frame, and the leg."""
        plan, place = self._plan, self._place
        readings: dict[str, Any] = {"mission_place": [place.real, place.imag, self._leg()]}
        if not self._logged:
            self._logged = True
            fence = [{"corners": _rows(it), "keep_in": keep_in} for it, keep_in in plan.fence.zones]
            readings["mission"] = {"origin": plan.origin, "points": _rows(plan.points), "fence": fence}
        return readings

    @property
    def _place(self) -> complex:
        assert self._autopilot.anchor
        latitude, longitude, anchored = self._autopilot.anchor
        return place_of(latitude, longitude, self._plan.origin) + self._autopilot.pose.place - anchored

    def _set_out(self) -> None:
        plan, here = self._plan, self._place
        if (away_m := abs(plan.points[0] - here)) > MAX_APPROACH_M:
            raise Stop(f"mission: its first waypoint is {away_m / 1000:.1f} km away")
        ways = [(here, plan.points[0]), *[(plan.points[-1], here)] * plan.returns]
        if not all(plan.fence.allows_leg(*way) for way in ways):
            raise Stop("mission: the straight way to it from here, or back, crosses its fence")
        for number, place in enumerate(plan.points - here + self._autopilot.pose.place, start=1):
            if not self.parts.fence.allows(place):
                raise Stop(f"mission: its waypoint {number} is outside the robot file's fence")
        self._lines.reset()
        there, *back = (self._route(np.array(way)) for way in ways)
        self._stages = [there, self._lines, *back]

    def _route(self, points: Array) -> Route:
        vehicle = self.robot.vehicle
        return Route(
            _rows(points), vehicle, self.robot.arrival_radius_m, clearance_m=CORNER_RADII * self._radius_m
        )

    def _leg(self) -> int:
        """The index of the waypoint that it is making for. One past the last is the way back."""
        if self._lines not in self._stages:
            return len(self._plan.points)
        if self._stages[0] is not self._lines or not len(self._along_m):
            return 0
        done = self._lines.progress / max(len(self._lines.marks) - 1, 1)
        return 1 + int(np.searchsorted(self._along_m[:-1], done * self._along_m[-1]))

    def _obstructed(self, lookahead_m: float, now_s: float) -> bool:
        """Whether anything has been ahead lately. A lone return is more likely a wave."""
        points, reach_m = self.parts.scanner.points, WATCHED_LOOKAHEADS * lookahead_m / 2
        ahead = np.abs(points - reach_m) < reach_m
        if (ahead[1:] & ahead[:-1]).any():
            self._obstructed_s = now_s
        return now_s - self._obstructed_s < WATCHED_S

    def _far_aim(self, points: Array) -> complex:
        """The last of these points before the line bends.

        A policy plans to pass only what lies short of its goal, and a near one draws it back across the
        bows of whatever it is giving way to.
        """
        step = (points[LOOKAHEAD_MARKS] - points[0]) / LOOKAHEAD_MARKS
        steps = (points - points[0]) / step  # along the line, and to its left
        straight = np.abs(steps.imag * step) <= CORNER_RADII * self._radius_m
        straight &= np.diff(steps.real, prepend=-1) > 0.5
        return complex(points[max(np.logical_and.accumulate(straight).sum() - 1, LOOKAHEAD_MARKS)])

    def _crab_rad(self, pose: Pose, now_s: float) -> float:
        """How far wind and current set the vehicle to the left. To hold a line, it aims off by as much.

        The drift is kept in the world's frame, so that it holds through a turn. A hull also slides in a turn,
        so it is learned on the straights.
        """
        vehicle, (surge, sway, yaw_radps) = self.robot.vehicle, self._autopilot.speeds
        left = cmath.rect(1, pose.heading_rad + math.pi / 2)
        surprise = sway + vehicle.slip_s * surge * yaw_radps - (self._drift / left).real
        straightness = max(1 - abs(yaw_radps) / (TURNING_SHARE * vehicle.max_turn_radps), 0.0)
        self._drift += left * surprise * straightness * settled_share(DRIFT_LAG_S, now_s - self._asked_s)
        self._asked_s = now_s
        return math.atan2((self._drift / left).real, min(self._top_mps, self.speed_cap_mps))


def _rows(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])
