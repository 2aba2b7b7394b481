"""Routes across a floor for one vehicle, clear of walls where there is room. Points are x + iy."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.floor import Floor, box_round
from tiller.envs.maps.manoeuvres import manoeuvre
from tiller.envs.maps.roadmap import BLOCKED_COST, PIXELS_A_WIDTH, SQUEEZE_WIDTHS, Roadmap
from tiller.envs.vehicles import Vehicle

WHOLE_MAP_PIXELS = 8_000_000  # a larger map is planned on in a window round the trip
MARGIN_WIDTHS = 8.0  # round a map, and the least round a trip
MARGIN_SHARE = 0.4  # of the distance between a trip's ends
WINDOW_GROWTH = 3.0
SAMPLES_A_WIDTH = 4
LONG_WIDTHS = 1.3  # a longer vehicle may fit through a bend that it cannot turn in
MAX_DEAD_ENDS = 3  # bends that prove too tight, before the way is left to the policy
DEAD_END_COST = 1e4
NO_POINTS = np.zeros(0, complex)


class Plan(NamedTuple):
    points: Array  # from the start to the goal
    clearance_m: Array  # at each of them
    blocked: bool  # there was no better way than through an obstacle or a squeeze


class Planner:
    """A plan depends only on what is asked, and never on what was asked before."""

    def __init__(self, floor: Floor, vehicle: Vehicle) -> None:
        self._floor, self.vehicle = floor, vehicle
        ends, reach = floor.segments.reshape(-1, 2, 2), floor.discs[:, 2:]
        lows = np.concatenate([ends.min(axis=1), floor.discs[:, :2] - reach])
        highs = np.concatenate([ends.max(axis=1), floor.discs[:, :2] + reach])
        self._boxes = np.ascontiguousarray(np.hstack([lows, highs]).T, np.float32)
        self._margin = MARGIN_WIDTHS * vehicle.width_m * (1 + 1j)
        self._bounds = box_round(np.concatenate([lows, highs]) @ (1, 1j)) if len(lows) else ()
        self._roadmap = lru_cache(maxsize=4)(self._build_roadmap)
        self._search = lru_cache(maxsize=128)(lambda window, last: self._roadmap(window).search(last))

    def __reduce__(self) -> tuple[type["Planner"], tuple[Floor, Vehicle]]:
        """Caches do not pickle, so a copy starts with none."""
        return Planner, (self._floor, self.vehicle)

    def plan(
        self,
        start: complex,
        heading: float,
        goal: complex,
        obstacles: Array = NO_POINTS,
        blocked_cost: float = BLOCKED_COST,
    ) -> Plan | None:
        """None if the map has no way. `obstacles` are points that it does not show.

        A metre of a way that they block counts as `blocked_cost` metres.
        """
        best = None
        for window in self._windows(start, goal):
            roadmap = self._roadmap(window)
            if ends := roadmap.ends(start, goal):
                if len(obstacles) or blocked_cost != BLOCKED_COST:
                    roadmap = roadmap.with_obstacles(obstacles, blocked_cost)
                    found = roadmap.search(ends[1])
                else:
                    found = self._search(window, ends[1])
                best = self._route(roadmap, found, ends, start, heading, goal)
                # A way round may lie outside the window, but past some length it is not worth finding.
                size = window[1] - window[0]
                if not best.blocked or max(size.real, size.imag) > blocked_cost * self.vehicle.width_m:
                    break
            if roadmap.encloses(start) or roadmap.encloses(goal):
                break
        return best

    def unmapped(self, points: Array, start: complex, goal: complex) -> Array:
        """Those of these points that are not on the map's own walls, give or take the error of a pose."""
        roadmap = self._roadmap(self._windows(start, goal)[0])
        return np.asarray(points[roadmap.clearance_at(points) > self.vehicle.width_m / 3])

    def _windows(self, start: complex, goal: complex) -> list[tuple[complex, complex]]:
        """Ever larger, up to the whole map. Corners are rounded, so that trips share their roadmaps."""
        grain_m = MARGIN_WIDTHS * self.vehicle.width_m / 2

        def window(*points: complex) -> tuple[complex, complex]:
            low, high = (it / grain_m for it in box_round(np.array(points)))
            low, high = (
                complex(math.floor(low.real), math.floor(low.imag)),
                complex(math.ceil(high.real), math.ceil(high.imag)),
            )
            return low * grain_m, high * grain_m

        low, high = box_round(np.array([*self._bounds, start, goal]))
        whole = window(low - self._margin / 2, high + self._margin / 2)
        size = (whole[1] - whole[0]) * PIXELS_A_WIDTH / self.vehicle.width_m
        if self._bounds and size.real * size.imag <= WHOLE_MAP_PIXELS:
            return [whole]
        low, high = box_round(np.array([start, goal]))
        windows: list[tuple[complex, complex]] = []
        margin = max(self._margin.real, MARGIN_SHARE * abs(goal - start)) * (1 + 1j)
        while not windows or (self._bounds and windows[-1] != whole):
            near, far = window(low - margin, high + margin)
            if self._bounds:
                near = complex(max(near.real, whole[0].real), max(near.imag, whole[0].imag))
                far = complex(min(far.real, whole[1].real), min(far.imag, whole[1].imag))
            windows.append((near, far))
            margin *= WINDOW_GROWTH
        return windows

    def _build_roadmap(self, window: tuple[complex, complex]) -> Roadmap:
        (low, high), (left, bottom, right, top) = window, self._boxes
        edge = high + 2 * self.vehicle.width_m * (1 + 1j)  # a roadmap rounds its size up
        inside = np.flatnonzero((top >= low.imag) & (bottom <= edge.imag))
        inside = inside[(right[inside] >= low.real) & (left[inside] <= edge.real)]
        segments, discs = self._floor.segments, self._floor.discs
        part = Floor(
            segments[inside[inside < len(segments)]], discs[inside[inside >= len(segments)] - len(segments)]
        )
        return Roadmap(part, self.vehicle, low, high)

    def _route(
        self,
        roadmap: Roadmap,
        found: tuple[Array, Array],
        ends: tuple[int, int],
        start: complex,
        heading: float,
        goal: complex,
    ) -> Plan:
        vehicle, trial = self.vehicle, roadmap
        points = first = _taut(roadmap, found[1], ends[0], start, goal)
        plan = _plan_along(roadmap, first)
        if not vehicle.steered and (
            vehicle.length_m < LONG_WIDTHS * vehicle.width_m or plan.clearance_m.min() >= vehicle.radius_m
        ):
            return plan
        for _ in range(MAX_DEAD_ENDS):
            driven, arrives = manoeuvre(trial, found[0], start, heading, goal)
            if arrives:
                return _plan_along(roadmap, driven)
            # Shut the way just past where the search stuck, and look for another.
            stuck = np.abs(points - driven[-1]).argmin() + SAMPLES_A_WIDTH
            trial = trial.with_obstacles(points[stuck : stuck + 1], DEAD_END_COST)
            found = trial.search(ends[1])
            points = _taut(trial, found[1], ends[0], start, goal)
            if _plan_along(trial, points).blocked:
                break
        return plan


def _plan_along(roadmap: Roadmap, points: Array) -> Plan:
    clearance_m, width_m = roadmap.clearance_at(points), roadmap.vehicle.width_m
    between = np.minimum(np.abs(points - points[0]), np.abs(points - points[-1])) > width_m
    return Plan(points, clearance_m, bool((clearance_m[between] < SQUEEZE_WIDTHS * width_m).any()))


def _taut(roadmap: Roadmap, onward: Array, node: int, start: complex, goal: complex) -> Array:
    """Close points along the graph's way, with each stretch made straight where that costs no more."""
    nodes = [node]
    while (node := onward[node]) >= 0:
        nodes.append(node)
    spacing_m = min(roadmap.vehicle.width_m / SAMPLES_A_WIDTH, 2.5 * roadmap.pixel_m)
    corners = np.concatenate([[start], roadmap.points[nodes], [goal]])
    along_m = np.concatenate([[0], np.abs(np.diff(corners)).cumsum()])
    at_m = np.linspace(0, along_m[-1], math.ceil(along_m[-1] / spacing_m) + 2)
    points = np.interp(at_m, along_m, corners)
    spent = np.cumsum(roadmap.cost(roadmap.clearance_at(points))) * at_m[1]

    def straight(first: int, last: int) -> Array:
        count = math.ceil(abs(points[last] - points[first]) / spacing_m) + 1
        return np.asarray(points[first] + (points[last] - points[first]) * np.arange(1, count + 1) / count)

    kept, stretches = [0], [(0, len(points) - 1)]
    while stretches:
        first, last = stretches.pop()
        chord, clearance_m = points[last] - points[first], roadmap.clearance_at(straight(first, last))
        if last - first < 3 or (
            clearance_m.min() >= roadmap.vehicle.width_m / 2
            and roadmap.cost(clearance_m).mean() * abs(chord) <= spent[last] - spent[first] + 1e-9
        ):
            kept.append(last)
        else:
            aside = np.abs(((points[first + 1 : last] - points[first]) * chord.conjugate()).imag)
            furthest = (
                first + 1 + int(aside.argmax())
                if aside.max() > spacing_m * abs(chord)
                else (first + last) // 2
            )
            stretches += [(furthest, last), (first, furthest)]
    return np.concatenate([[start], *(straight(first, last) for first, last in pairwise(kept))])
