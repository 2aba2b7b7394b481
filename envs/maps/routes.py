"""Following planned routes, and planning again when a way is blocked. Points are x + iy."""

import cmath
import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array
from tiller.envs.maps.floor import Floor
from tiller.envs.maps.goals import (
    LOOKAHEAD_MARKS,
    MARK,
    Goals,
    as_points,
    as_pose,
    follow,
    mark_route,
    mark_spacing_m,
)
from tiller.envs.maps.hidden import HiddenSolids
from tiller.envs.maps.map_file import read_map
from tiller.envs.maps.planner import NO_POINTS, Planner
from tiller.envs.maps.roadmap import BLOCKED_COST
from tiller.envs.navigate.options import goal_radius_m as default_goal_radius_m
from tiller.envs.navigate.scan import Scan, clean_scan, scan_points
from tiller.envs.vehicles import Vehicle, lidar_of, load_vehicle

HEADWAY_MARKS = 3  # a vehicle that gains fewer within its patience is blocked
PATIENCE_RADII = 8.0  # its patience is the time to drive this far, and to turn round
SHORTEST_PATIENCE_S = 2.0
STRAYING_MARKS = 0.6 * LOOKAHEAD_MARKS
IMPATIENCE = 4.0  # each plan that finds no way round will go this much further for one next time
MAX_BLOCKED_COST = 1e4
SIGHT_RADII = 30.0  # what is further away has time to move

FOLLOWER = np.dtype(
    [
        ("goal", complex),
        *((name, np.intp) for name in ("count", "progress", "furthest")),  # of marks
        ("headway_s", float),  # when it last gained ground
        ("blocked_cost", float),
    ]
)


class Routes:
    """A route for each of many vehicles of one kind, which are numbered from 0."""

    def __init__(self, floor: Floor, vehicle: Vehicle, count: int) -> None:
        self._planner, self._vehicle, self._spacing_m = (
            Planner(floor, vehicle),
            vehicle,
            mark_spacing_m(vehicle),
        )
        driving_m = PATIENCE_RADII * vehicle.radius_m + math.pi * vehicle.turning_radius_m
        self._patience_s = max(
            driving_m / vehicle.max_speed_mps + math.pi / vehicle.max_turn_radps, SHORTEST_PATIENCE_S
        )
        self.followers, self._marks = np.zeros(count, FOLLOWER), np.zeros((count, 1), MARK)
        self.followers["goal"] = math.nan
        self._obstacles = [NO_POINTS] * count

    def __getstate__(self) -> dict[str, Any]:
        """Caches do not pickle, so a copy starts with none."""
        return {name: value for name, value in vars(self).items() if name != "_first_plan"}

    def begin(self, which: int, here: complex, heading: float, goal: complex, now_s: float) -> bool:
        """Whether the map has a way. With none, the route is a straight line."""
        marks = self._first_plan(here, heading, goal)[0]
        self.followers[which], self._obstacles[which] = (goal, 0, 0, 0, now_s, BLOCKED_COST), NO_POINTS
        self._take(
            which,
            mark_route(np.array([here, goal]), self._vehicle.width_m, self._spacing_m)
            if marks is None
            else marks,
        )
        return marks is not None

    def aims(
        self,
        which: Array,
        places: Array,
        headings: Array,
        now_s: Array,
        scan_of: Callable[[int], Scan | None],
    ) -> Array:
        """The point that each should make for, which at the end is its very goal.

        `scan_of` is asked, by place in `which`, only about a vehicle that must plan again.
        """
        followers, marks, firsts = self.followers, self._marks.ravel(), which * self._marks.shape[1]
        at, aims = follow(marks, firsts + followers["progress"][which], places, self._spacing_m)
        progress = followers["progress"][which] = at - firsts
        gaining = progress >= followers["furthest"][which] + HEADWAY_MARKS
        followers["furthest"][which[gaining]], followers["headway_s"][which[gaining]] = (
            progress[gaining],
            now_s[gaining],
        )
        strayed = np.abs(marks["point"][at] - places) > STRAYING_MARKS * self._spacing_m
        points = marks["point"][aims]
        waited_s = now_s - followers["headway_s"][which]
        for k in np.flatnonzero(
            waited_s > np.where(strayed, self._patience_s / 4, self._patience_s)
        ).tolist():
            self._plan_again(int(which[k]), complex(places[k]), float(headings[k]), scan_of(k))
            followers["headway_s"][which[k]] = now_s[k]
            own, mark = self._marks[which[k]], followers["progress"][which[k]]
            points[k] = own["point"][mark + own["ahead"][mark]]
        return np.asarray(points)

    def points(self, which: int) -> Array:
        """Along one vehicle's present route."""
        return np.asarray(self._marks["point"][which, : self.followers["count"][which]])

    @cached_property
    def _first_plan(self) -> Callable[[complex, float, complex], tuple[Array | None, bool]]:
        return lru_cache(maxsize=64)(self._plan)

    def _plan(
        self, here: complex, heading: float, goal: complex, *blockage: Any
    ) -> tuple[Array | None, bool]:
        plan = self._planner.plan(here, heading, goal, *blockage)
        if plan is None:
            return None, False
        width_m = self._vehicle.width_m
        marks = mark_route(
            plan.points, np.maximum(plan.clearance_m - width_m / 2, width_m / 4), self._spacing_m
        )
        marks["point"][-1] = goal
        return marks, plan.blocked

    def _take(self, which: int, marks: Array) -> None:
        if (lacking := len(marks) - self._marks.shape[1]) > 0:
            self._marks = np.hstack(
                [self._marks, np.zeros((len(self._marks), lacking + len(marks) // 2), MARK)]
            )
        self._marks[which, : len(marks)], follower = marks, self.followers[which]
        follower["count"], follower["progress"], follower["furthest"] = len(marks), 0, 0

    def _plan_again(self, which: int, here: complex, heading: float, scan: Scan | None) -> None:
        follower = self.followers[which]
        goal = complex(follower["goal"])
        if scan is not None:
            self._remember(which, here, heading, goal, scan)
        marks, blocked = self._plan(here, heading, goal, self._obstacles[which], follower["blocked_cost"])
        if marks is not None:
            self._take(which, marks)
        if blocked:
            follower["blocked_cost"] = min(follower["blocked_cost"] * IMPATIENCE, MAX_BLOCKED_COST)

    def _remember(self, which: int, here: complex, heading: float, goal: complex, scan: Scan) -> None:
        """Add what the lidar meets and the map lacks, and forget what the lidar now sees past."""
        vehicle, lidar, facing = self._vehicle, lidar_of(self._vehicle), cmath.rect(1, heading)
        known = self._obstacles[which]
        offsets = (known - here) / facing - complex(lidar.x_m, lidar.y_m)
        off_rad = np.abs(wrapped(np.angle(offsets)[:, None] - scan.beams.angles))
        reach_m = np.where(
            off_rad <= scan.beams.spacing_rad, np.minimum(scan.ranges, lidar.range_m), math.nan
        )
        gone = np.fmin.reduce(reach_m, axis=1) > np.abs(offsets) + vehicle.width_m / 2
        hits = scan_points(lidar, scan.ranges, scan.beams)
        hits = here + facing * hits[np.abs(hits) < SIGHT_RADII * vehicle.radius_m]
        points = np.concatenate([known[~gone], self._planner.unmapped(hits, here, goal)])
        grain_m = vehicle.width_m / 8
        self._obstacles[which] = np.unique((points / grain_m).round()) * grain_m


class PlannedRoute(Goals):
    """The goals along a route that it plans on a map file, from wherever the vehicle is first said to be.

    `vehicle` may be a preset or a file, and `period` is the time between calls of `goal`.
    """

    def __init__(
        self,
        map_file: str | Path,
        vehicle: Vehicle | str,
        destination: Sequence[float],
        *,
        period: float | None = None,
        goal_radius_m: float | None = None,
        arrival_share: float = 1.0,
        skip_missing: bool = False,
    ) -> None:
        self.vehicle = load_vehicle(vehicle) if isinstance(vehicle, str) else vehicle
        self._period_s = self.vehicle.period_s if period is None else period
        if not 0 < self._period_s < math.inf:
            raise UserError(f"period is a positive number of seconds, not {period}")
        self._floor, site = read_map(Path(map_file), self.vehicle, skip_missing)
        self._hidden = HiddenSolids(site)
        self._routes = Routes(self._floor, self.vehicle, 1)
        super().__init__(goal_radius_m or default_goal_radius_m(self.vehicle), arrival_share)
        self.go_to(destination)

    def go_to(self, destination: Sequence[float]) -> None:
        """Make for another (x, y) on the same map."""
        point = complex(as_points([destination])[0])
        if self._floor.is_solid(point):
            raise UserError(f"{tuple(destination)} is in a wall, in unknown space or off the map")
        self._destination = point
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._calls = 0

    @property
    def points(self) -> Array:
        """The present route as rows of (x, y), once `goal` has been called."""
        points = self._routes.points(0)
        return np.stack([points.real, points.imag], axis=1)

    def goal(self, pose: Sequence[float], *, ranges: Any = None, angles: Any = None) -> tuple[float, float]:
        """With the scan that the pilot gets, it can plan round what blocks the way."""
        self._heading = as_pose(pose)[2]
        self._scan = None if ranges is None else clean_scan(self.vehicle, ranges, angles)
        return super().goal(pose)

    def with_hidden(self, pose: Sequence[float], ranges: Any, angles: Any) -> Array:
        """The ranges, shortened to any solid of a Gazebo world that the lidar passes over or under."""
        beams = clean_scan(self.vehicle, ranges, angles).beams
        return self._hidden.added_to(
            np.asarray(ranges, float), beams.angles, as_pose(pose), lidar_of(self.vehicle)
        )

    def _aim(self, here: complex) -> complex | None:
        if not self._calls and not self._routes.begin(0, here, self._heading, self._destination, 0.0):
            ends = " to ".join(f"({it.real:g}, {it.imag:g})" for it in (here, self._destination))
            raise UserError(f"the map has no way from {ends} that is wide enough for {self.vehicle.name}")
        which, places, headings, now_s = (
            np.array([it]) for it in (0, here, self._heading, self._calls * self._period_s)
        )
        aim = complex(self._routes.aims(which, places, headings, now_s, lambda _: self._scan)[0])
        self._calls += 1
        return None if aim == self._destination and abs(aim - here) < self._arrival_m else aim
