"""Where a vehicle can go on a floor, and how far it must walk. Points are x + iy."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import kernel
from tiller.envs.maps.floor import Floor
from tiller.envs.maps.site import GUIDE, GUIDE_CELLS, Site
from tiller.envs.navigate.options import BOAT_SPEED_MPS, length_scale, time_scale
from tiller.envs.vehicles import Vehicle

PASSING_WIDTHS = 0.6  # from the centre to each side of the narrowest gap that a drawn trip needs
STANDING_RADII = 1.3  # from the centre to anything, at a drawn start or goal
COMFORT_WIDTHS = 0.75  # beyond the radius; nearer to a wall, a metre counts for more
HUGGING_COST = 0.6  # this much more, at the narrowest
WALL_SLOPE = 2.0  # of a guide where the vehicle cannot be
GUIDE_MARGIN_RADII = 6.0
STRAIGHT_DIRECTIONS = 16
TOLERANCE_CELLS = 0.05
TIME_ALLOWANCE = 2.5  # times the longest walk at the vehicle's pace
MANOEUVRING_STEPS = 30.0  # in units of `time_scale`


@dataclass(frozen=True)
class Trip:
    start: complex
    heading: float
    goal: complex
    walk_m: float
    tightest_m: float  # the least clearance on the way
    guide: Array  # one GUIDE


class DistanceField:
    """A grid over part of a floor.

    A strict one admits only ways that the footprint can drive with room to spare. A lenient one shuts
    only ways that are surely too narrow.
    """

    def __init__(
        self, floor: Floor, vehicle: Vehicle, low: complex, high: complex, cell_m: float, strict: bool = True
    ) -> None:
        self.vehicle, self.corner, self.cell_m = vehicle, low, cell_m
        shape = round((high - low).imag / cell_m) + 1, round((high - low).real / cell_m) + 1
        comfort_m = vehicle.radius_m + COMFORT_WIDTHS * vehicle.width_m
        self.clearance_m = floor.clearance_m(low, cell_m, shape, max(comfort_m, cell_m))
        # The kernels never look past a node that is passable.
        self.clearance_m[[0, -1]] = self.clearance_m[:, [0, -1]] = 0
        loosest_m = min(vehicle.width_m, vehicle.length_m) / 2 - 0.7 * cell_m
        # Over half a cell, so that no wall passes between two neighbours.
        least_m = max(PASSING_WIDTHS * vehicle.width_m if strict else loosest_m, 0.51 * cell_m)
        self.passable = self.clearance_m >= least_m
        if strict and vehicle.radius_m > least_m:
            fits, self.passable = self.passable, self.clearance_m >= vehicle.radius_m
            _open_straight_passages(fits, self.passable.copy(), self.passable)
        hugging = np.clip(
            (comfort_m - self.clearance_m) / (comfort_m - PASSING_WIDTHS * vehicle.width_m), 0, 1
        )
        self.step_m = np.where(self.passable, cell_m * (1 + HUGGING_COST * hugging**2), 0).astype(np.float32)

    def standing(self) -> Array:
        """The nodes where the vehicle is clear at any heading."""
        return np.asarray(self.passable & (self.clearance_m >= STANDING_RADII * self.vehicle.radius_m))

    def points(self, nodes: Array) -> Array:
        rows, columns = np.divmod(nodes, self.passable.shape[1])
        return np.asarray(self.corner + self.cell_m * (columns + 1j * rows))

    def node(self, point: complex) -> int:
        place = (point - self.corner) / self.cell_m
        return round(place.imag) * int(self.passable.shape[1]) + round(place.real)


class Walks:
    """The walking distance to one goal, from every node of a distance field."""

    def __init__(self, field: DistanceField, goal: complex) -> None:
        self.field, self.goal = field, goal
        self.distance_m = np.full(field.step_m.shape, np.inf, np.float32)
        size, columns = field.step_m.size, field.step_m.shape[1]
        queue, queued = np.empty(size, np.int32), np.zeros(size, np.bool_)
        if field.passable.flat[node := field.node(goal)]:
            _spread(field.step_m.ravel(), columns, node, self.distance_m.ravel(), queue, queued)

    def starts(self) -> tuple[Array, Array]:
        """Every point that a trip could start from, and its walk."""
        nodes = np.flatnonzero(self.field.standing() & np.isfinite(self.distance_m))
        return self.field.points(nodes), self.distance_m.ravel()[nodes]

    def trips(self, starts: Array, headings: Array) -> list[Trip]:
        field, everywhere = self.field, self.distance_m.copy()
        _extend(everywhere, np.where(np.isfinite(everywhere), 0, everywhere), field.cell_m)
        trips = []
        for start, heading in zip(starts.tolist(), headings.tolist(), strict=True):
            row, column = divmod(field.node(start), field.passable.shape[1])
            left, bottom, right, top, tightest_m = _descend(self.distance_m, field.clearance_m, row, column)
            side = (
                max(right - left, top - bottom)
                + 2 * GUIDE_MARGIN_RADII * field.vehicle.radius_m / field.cell_m
            )
            step, low = side / (GUIDE_CELLS - 1), complex(left + right - side, bottom + top - side) / 2
            cells = cv2.warpAffine(
                everywhere,
                np.array([(step, 0, low.real), (0, step, low.imag)]),
                (GUIDE_CELLS, GUIDE_CELLS),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            corner = field.corner + field.cell_m * low
            guide = np.array((corner.real, corner.imag, step * field.cell_m, cells), GUIDE)
            trips.append(Trip(start, heading, self.goal, float(everywhere[row, column]), tightest_m, guide))
        return trips


def site_of(floor: Floor, trips: list[Trip], vehicle: Vehicle) -> Site:
    """With time for the longest of these trips."""
    longest_steps = max(trip.walk_m for trip in trips) / (length_scale(vehicle) * BOAT_SPEED_MPS)
    guides = np.empty(len(trips), GUIDE)
    for index, trip in enumerate(trips):
        guides[index] = trip.guide
    return Site(
        floor.segments,
        floor.discs,
        starts=np.array([(trip.start.real, trip.start.imag, trip.heading) for trip in trips]),
        goals=np.array([[(trip.goal.real, trip.goal.imag)] for trip in trips]),
        guides=guides,
        time_limit_s=(TIME_ALLOWANCE * longest_steps + MANOEUVRING_STEPS) * time_scale(vehicle),
    )


@kernel
def _open_straight_passages(fits: Array, turns: Array, passable: Array) -> None:
    """Where a rectangle fits but cannot turn, it may only drive straight between places where it can."""
    for direction in range(STRAIGHT_DIRECTIONS):
        angle = math.pi * direction / STRAIGHT_DIRECTIONS
        up, across = math.sin(angle), math.cos(angle)
        for row in range(1, fits.shape[0] - 1):
            for column in range(1, fits.shape[1] - 1):
                if not turns[row, column]:
                    continue
                rise, run = _next_on_line(0, 0, up, across)
                while fits[row + rise, column + run] and not turns[row + rise, column + run]:
                    rise, run = _next_on_line(rise, run, up, across)
                if turns[row + rise, column + run]:
                    rise, run = _next_on_line(0, 0, up, across)
                    while not turns[row + rise, column + run]:
                        passable[row + rise, column + run] = True
                        rise, run = _next_on_line(rise, run, up, across)


@kernel
def _next_on_line(rise: int, run: int, up: float, across: float) -> tuple[int, int]:
    if (rise + 0.5) * abs(across) < (abs(run) + 0.5) * up:
        return rise + 1, run
    return rise, run + (1 if across > 0 else -1)


@kernel
def _spread(step_m: Array, columns: int, goal: int, distance_m: Array, queue: Array, queued: Array) -> None:
    """Solve the eikonal equation on flat arrays, looking again at a node whenever a neighbour improves."""
    head, tail, queue[0] = 0, 1, goal
    while head != tail:
        node = queue[head]
        head, queued[node] = head + 1 if head + 1 < len(queue) else 0, False
        across = min(distance_m[node - 1], distance_m[node + 1])
        along = min(distance_m[node - columns], distance_m[node + columns])
        step, apart = step_m[node], abs(across - along)
        best = 0.0 if node == goal else min(across, along) + step
        if apart < step and node != goal:
            best = (across + along + math.sqrt(2 * step * step - apart * apart)) / 2
        if best > distance_m[node] - TOLERANCE_CELLS * step:
            continue
        distance_m[node] = best
        for near in (node - 1, node + 1, node - columns, node + columns):
            if step_m[near] and not queued[near] and distance_m[near] > best:
                queue[tail], queued[near] = near, True
                tail = tail + 1 if tail + 1 < len(queue) else 0


@kernel
def _extend(distance_m: Array, depth_m: Array, cell_m: float) -> None:
    """Carry on uphill from the nearest node that was reached, so that no distance leaks through a wall."""
    rows, columns = distance_m.shape
    for way in (1, -1):
        for i in range(rows):
            row = i if way > 0 else rows - 1 - i
            for j in range(columns):
                column = j if way > 0 else columns - 1 - j
                if not depth_m[row, column]:
                    continue
                for near in ((row - way * (i > 0), column), (row, column - way * (j > 0))):
                    if depth_m[near] + cell_m < depth_m[row, column]:
                        depth_m[row, column] = depth_m[near] + cell_m
                        distance_m[row, column] = distance_m[near] + WALL_SLOPE * cell_m


@kernel
def _descend(
    distance_m: Array, clearance_m: Array, row: int, column: int
) -> tuple[int, int, int, int, float]:
    """The left, bottom, right and top of the way to the goal, in nodes, and its least clearance."""
    left, bottom, right, top, tightest_m = column, row, column, row, clearance_m[row, column]
    while True:
        steepest, best = 0.0, (row, column)
        for rise in range(-1, 2):
            for run in range(-1, 2):
                slope = (distance_m[row, column] - distance_m[row + rise, column + run]) / (
                    math.sqrt(2.0) if rise and run else 1.0
                )
                if slope > steepest:
                    steepest, best = slope, (row + rise, column + run)
        if not steepest:
            return left, bottom, right, top, tightest_m
        row, column = best
        left, bottom, right, top = min(left, column), min(bottom, row), max(right, column), max(top, row)
        tightest_m = min(tightest_m, clearance_m[row, column])
