"""Turns a pose into the goal that a policy is told, for the simulator and the robot alike.

A pose is (x, y, heading) and a goal is (distance, bearing), in metres and radians. Points are x + iy.
"""

import cmath
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Vehicle

LOOKAHEAD_RADII = 9.0
LOOKAHEAD_MARKS = 24  # a route is marked this many times in each lookahead
BACKTRACK_MARKS = 2.0  # a mark that was passed must be this much nearer, so that a way back is not retraced
MAX_MARKS = 1_000_000

# A place on a route, and the room round it. It is in view of so many marks ahead and behind.
MARK = np.dtype([("point", complex), ("room_m", np.float32), ("ahead", np.int16), ("behind", np.int16)])


class Goals(ABC):
    """A pilot holds still within `goal_radius_m` of its goal, so no goal is nearer until the very last.

    The vehicle has reached a point within `arrival_share` of that radius.
    """

    def __init__(self, goal_radius_m: float, arrival_share: float) -> None:
        if not 0 < goal_radius_m < math.inf:
            raise UserError(f"goal_radius_m is {goal_radius_m}; it must be a distance in metres")
        self.goal_radius_m, self._arrival_m = goal_radius_m, arrival_share * goal_radius_m
        self.reset()

    def reset(self) -> None:
        """Back to the beginning."""
        self.arrived = False

    def goal(self, pose: Sequence[float]) -> tuple[float, float]:
        """Call it once a period. From arrival on, it is (0, 0), at which a pilot holds still."""
        x, y, heading = as_pose(pose)
        here = complex(x, y)
        aim = None if self.arrived else self._aim(here)
        if aim is None:
            self.arrived = True
            return 0.0, 0.0
        bearing = math.remainder(cmath.phase(aim - here) - heading, math.tau)
        return max(abs(aim - here), self.goal_radius_m), bearing

    @abstractmethod
    def _aim(self, here: complex) -> complex | None:
        """Move on as far as this place allows. None is arrival."""


class Waypoints(Goals):
    """Each of some (x, y) in turn. `leg` counts those that have been reached."""

    def __init__(self, points: Any, goal_radius_m: float, *, arrival_share: float = 1.0) -> None:
        self.points = as_points(points)
        super().__init__(goal_radius_m, arrival_share)

    def reset(self) -> None:
        super().reset()
        self.leg = 0

    def _aim(self, here: complex) -> complex | None:
        while self.leg < len(self.points):
            if abs(self.points[self.leg] - here) >= self._arrival_m:
                return complex(self.points[self.leg])
            self.leg += 1
        return None


class Route(Goals):
    """A point that runs ahead along a polyline of (x, y), which begins near the vehicle.

    `clearance_m` is the distance to the nearest wall, for all points or for each. The point holds back
    at a bend until the straight way to it is within that distance of the route. The default is what
    any route that the vehicle fits must have.
    """

    def __init__(
        self,
        points: Any,
        vehicle: Vehicle,
        goal_radius_m: float,
        *,
        clearance_m: Any = None,
        arrival_share: float = 1.0,
    ) -> None:
        self.points = as_points(points)
        clearance_m = vehicle.width_m / 2 if clearance_m is None else clearance_m
        self._spacing_m = mark_spacing_m(vehicle)
        self.marks = mark_route(self.points, clearance_m, self._spacing_m)
        super().__init__(goal_radius_m, arrival_share)

    def reset(self) -> None:
        super().reset()
        self.progress = 0  # the mark that the vehicle is at

    def _aim(self, here: complex) -> complex | None:
        progress, aim = follow(self.marks, np.array([self.progress]), np.array([here]), self._spacing_m)
        self.progress, point = int(progress[0]), complex(self.marks["point"][aim[0]])
        if aim[0] == len(self.marks) - 1 and abs(point - here) < self._arrival_m:
            return None
        return point


def as_pose(pose: Sequence[float]) -> tuple[float, float, float]:
    try:
        x, y, heading = pose
        if math.isfinite(x + y + heading):
            return x, y, heading
    except (TypeError, ValueError):
        pass
    raise UserError(f"a pose is a finite x, y and heading, not {pose!r}")


def as_points(points: Any) -> Array:
    try:
        rows = np.array(points, float)
    except (TypeError, ValueError):
        rows = np.zeros(0)
    if rows.shape[1:] != (2,) or not len(rows) or not np.isfinite(rows).all():
        raise UserError("waypoints and routes are one or more pairs of a finite x and y")
    return np.asarray(rows[:, 0] + 1j * rows[:, 1])


def mark_spacing_m(vehicle: Vehicle) -> float:
    return LOOKAHEAD_RADII * vehicle.radius_m / LOOKAHEAD_MARKS


def mark_route(points: Array, clearance_m: Any, spacing_m: float) -> Array:
    """Evenly spaced MARKs from the first point to the last."""
    along_m = np.concatenate([[0.0], np.abs(np.diff(points)).cumsum()])
    if along_m[-1] > MAX_MARKS * spacing_m:
        raise UserError(f"a route for this vehicle may be {MAX_MARKS * spacing_m / 1000:.0f} km long at most")
    at_m = np.linspace(0, along_m[-1], math.ceil(along_m[-1] / spacing_m) + 1)
    marks, each = np.zeros(len(at_m), MARK), np.arange(len(at_m))
    marks["point"] = np.interp(at_m, along_m, points)
    marks["room_m"] = np.interp(at_m, along_m, np.broadcast_to(clearance_m, along_m.shape))
    window = np.minimum(each[:, None] + np.arange(LOOKAHEAD_MARKS + 1), each[-1])
    offsets = (marks["point"][window] - marks["point"][:, None]).astype(np.complex64)
    room_m, seeing = marks["room_m"][window], each
    marks["ahead"] = each < each[-1]
    for ahead in range(2, LOOKAHEAD_MARKS + 1):
        seeing = seeing[seeing + ahead <= each[-1]]
        chord, passed = offsets[seeing, ahead, None], offsets[seeing, 1:ahead]
        share = np.clip((passed * chord.conj()).real / (np.abs(chord) ** 2 + 1e-12), 0, 1)
        seeing = seeing[(np.abs(passed - share * chord) <= room_m[seeing, 1:ahead]).all(axis=1)]
        marks["ahead"][seeing] = ahead
    marks["behind"] = each - np.searchsorted(np.maximum.accumulate(each + marks["ahead"]), each)
    return marks


def follow(marks: Array, progress: Array, places: Array, spacing_m: float) -> tuple[Array, Array]:
    """For each vehicle, the mark that it is now at and the one to aim for. `marks` may hold many routes.

    Only marks in view of the last one count, so a later part of the route is never taken for a short cut.
    """
    last, steps = marks[progress], np.arange(-LOOKAHEAD_MARKS, LOOKAHEAD_MARKS + 1)
    near = progress[:, None] + np.minimum(np.maximum(steps, -last["behind"][:, None]), last["ahead"][:, None])
    away_m = np.abs(marks["point"][near] - places[:, None]) + (steps < 0) * BACKTRACK_MARKS * spacing_m
    progress = near[np.arange(len(near)), away_m.argmin(axis=1)]
    return progress, progress + _marks_in_view(marks, progress, places)


def _marks_in_view(marks: Array, progress: Array, places: Array) -> Array:
    """How far ahead each vehicle can aim, with the straight way there passing through every mark's room."""
    steps, most = np.arange(LOOKAHEAD_MARKS + 1), marks["ahead"][progress]
    ahead = progress[:, None] + np.minimum(steps, most[:, None])
    offsets, room_m = (marks["point"][ahead] - places[:, None]).astype(np.complex64), marks["room_m"][ahead]
    away_m = np.abs(offsets) + 1e-9
    # A vehicle that has left the route to pass something comes back to it gradually.
    room_m = room_m + np.maximum(away_m - room_m, 0)[:, :1] * (1 - steps / LOOKAHEAD_MARKS).astype(np.float32)
    bearings = np.angle(offsets[:, 1:] * offsets[:, :-1].conj()).cumsum(axis=1)
    sines = room_m[:, 1:] / away_m[:, 1:]
    spreads = np.where(sines < 1, np.arcsin(np.minimum(sines, 1)), np.inf)
    in_view = (np.maximum.accumulate(bearings - spreads, axis=1) <= bearings) & (
        bearings <= np.minimum.accumulate(bearings + spreads, axis=1)
    )
    return np.asarray(np.minimum(np.logical_and.accumulate(in_view, axis=1).sum(axis=1), most))
