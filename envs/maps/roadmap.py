"""A graph of the ways across part of a floor, which is coarse in the open and fine through gaps.

Its nodes are square blocks where there is room, and pixels along the middle of narrow places. Points
are x + iy. Nothing here needs Numba.
"""

import copy
import math
from typing import Self

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from tiller.envs.core.arrays import Array
from tiller.envs.maps.floor import SUBPIXEL_BITS, Floor
from tiller.envs.vehicles import Vehicle

PIXELS_A_WIDTH = 10
MAX_PIXELS = 16_000_000  # pixels grow to keep within this
CELL_PX = 4
BLOCKS = (
    (4, 2.0),
    (2, 1.1),
    (1, 0.65),
)  # a side in cells, and the clearance in widths that it needs all over
RIDGE_BEND = 0.3  # the fall in the clearance's slope that marks the middle of a gap
COMFORT_WIDTHS = 1.0  # beyond the radius; nearer to a wall, a metre costs more
SQUEEZE_WIDTHS = 0.58  # with less clearance than this, a way counts as blocked
# What a metre costs beyond its length: near a wall, at the very closest, and where the way is blocked.
HUGGING_COST, GRAZING_COST, BLOCKED_COST = 2.0, 8.0, 30.0
JOINING_WIDTHS = 2.5  # how far an end of a route may be from the graph
EDGE_SHARES = np.linspace(0, 1, 5)
NOWHERE = -1


class Roadmap:
    def __init__(self, floor: Floor, vehicle: Vehicle, low: complex, high: complex) -> None:
        self.vehicle, self.corner, self.blocked_cost = vehicle, low, BLOCKED_COST
        size, largest_px = high - low, CELL_PX * BLOCKS[0][0]
        self.pixel_m = max(vehicle.width_m / PIXELS_A_WIDTH, math.sqrt(size.real * size.imag / MAX_PIXELS))
        shape = [largest_px * math.ceil(it / self.pixel_m / largest_px) for it in (size.imag, size.real)]
        self.clearance_m = self._paint_clearance(floor, shape)
        self._lay_nodes()
        self._graph = self._join_nodes()
        self._tails = np.repeat(np.arange(len(self.points)), np.diff(self._graph.indptr))
        self._graph.data = self._edge_costs(np.s_[:])
        self._spaces = connected_components(self._graph, directed=False)[1]

    def with_obstacles(self, points: Array, blocked_cost: float) -> Self:
        """They make a way dear and do not shut it, since they may move."""
        changed = copy.copy(self)
        changed.blocked_cost, changed._graph = blocked_cost, self._graph.copy()
        # The edges whose cost may change: squeezes, and those near the obstacles.
        stale = self.clearance_at(self.points)[self._tails] < self.vehicle.width_m
        if len(points):
            rows, columns = self.pixels(points)
            reach = math.ceil(self._comfort_m / self.pixel_m)
            top, left = max(rows.min() - reach, 0), max(columns.min() - reach, 0)
            changed.clearance_m = self.clearance_m.copy()
            patch = changed.clearance_m[top : rows.max() + reach, left : columns.max() + reach]
            free = np.ones(patch.shape, np.uint8)
            free[rows - top, columns - left] = 0
            np.minimum(patch, self._distances_m(free), out=patch)
            near = changed.clearance_at(self.points) < self.clearance_at(self.points)
            stale |= near[self._tails] | near[self._graph.indices]
        changed._graph.data[stale] = changed._edge_costs(stale)
        return changed

    def pixels(self, points: Array) -> tuple[Array, Array]:
        """Rows and columns. What is off the picture is on its edge, which is a wall."""
        places, (rows, columns) = (points - self.corner) / self.pixel_m + (0.5 + 0.5j), self.clearance_m.shape
        return (
            np.minimum(np.maximum(places.imag, 0), rows - 1).astype(np.intp),
            np.minimum(np.maximum(places.real, 0), columns - 1).astype(np.intp),
        )

    def clearance_at(self, points: Array) -> Array:
        return np.asarray(self.clearance_m[self.pixels(points)])

    def cost(self, clearance_m: Array) -> Array:
        """Of a metre at each clearance."""
        vehicle = self.vehicle
        tight = np.maximum((self._comfort_m - clearance_m) / (self._comfort_m - vehicle.width_m / 2), 0) ** 2
        tight = np.minimum(tight, 1)
        cost = 1 + HUGGING_COST * tight + GRAZING_COST * (tight * tight) ** 2
        return np.asarray(cost + self.blocked_cost * (clearance_m < SQUEEZE_WIDTHS * vehicle.width_m))

    def ends(self, start: complex, goal: complex) -> tuple[int, int] | None:
        """The nodes at which a route between two points joins the graph, if there is one."""
        firsts, lasts = self._nodes_in_view(start), self._nodes_in_view(goal)
        for last in lasts[np.isin(self._spaces[lasts], self._spaces[firsts])][:1]:
            return int(firsts[self._spaces[firsts] == self._spaces[last]][0]), int(last)
        return None

    def encloses(self, point: complex) -> bool:
        """Whether walls keep a vehicle here from the edge, so that a larger roadmap would add nothing."""
        own = self.points[np.isin(self._spaces, self._spaces[self._nodes_in_view(point)[:1]])]
        (rows, columns), edge = self.pixels(own), 2 * self.vehicle.width_m / self.pixel_m + CELL_PX
        insets = rows, columns, len(self.clearance_m) - rows, self.clearance_m.shape[1] - columns
        return bool(np.min(insets, initial=1 << 30) > edge)

    def search(self, last: int) -> tuple[Array, Array]:
        """From every node, the cost of the way to this one, and the next node on it."""
        costs, onward = dijkstra(self._graph, directed=False, indices=last, return_predecessors=True)
        return costs.astype(np.float32), onward

    def costs_by_cell(self, costs: Array) -> Array:
        """Nodes' costs on a grid of CELL_PX, carried as near to the walls as a vehicle can go."""
        grid = np.append(costs, np.inf).astype(np.float32)[self._blocks]
        rows, columns = np.divmod(self._ridge, self.clearance_m.shape[1])
        np.minimum.at(grid, (rows // CELL_PX, columns // CELL_PX), costs[len(costs) - len(rows) :])
        for _ in range(2):
            beside = (
                cv2.erode(grid, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_REPLICATE)
                + 3 * CELL_PX * self.pixel_m
            )
            grid = np.where(np.isfinite(grid), grid, beside)
        return np.asarray(grid)

    @property
    def _comfort_m(self) -> float:
        return self.vehicle.radius_m + COMFORT_WIDTHS * self.vehicle.width_m

    def _distances_m(self, free: Array) -> Array:
        return np.asarray(cv2.distanceTransform(free, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) * self.pixel_m)

    def _paint_clearance(self, floor: Floor, shape: list[int]) -> Array:
        """Only outlines are drawn: the inside of a solid is then a space that nothing leads to."""
        free, origin = np.ones(shape, np.uint8), np.array([self.corner.real, self.corner.imag])
        free[[0, -1]] = free[:, [0, -1]] = 0
        scale = 2**SUBPIXEL_BITS / self.pixel_m
        ends = ((floor.segments.reshape(-1, 2, 2) - origin) * scale).round().astype(np.int32)
        cv2.polylines(free, ends, False, 0, 1, cv2.LINE_8, SUBPIXEL_BITS)
        for x, y, radius in ((floor.discs - (*origin, 0)) * scale).round().astype(int).tolist():
            cv2.circle(free, (x, y), max(radius, 1), 0, -1, cv2.LINE_8, SUBPIXEL_BITS)
        return self._distances_m(free)

    def _lay_nodes(self) -> None:
        width_m, columns = self.vehicle.width_m, self.clearance_m.shape[1]
        least_m = max(0.499 * width_m, 1.1 * self.pixel_m)  # so that no wall passes between two neighbours
        cell_clearance_m = _least_by_block(self.clearance_m, CELL_PX)
        self._blocks = np.full(cell_clearance_m.shape, NOWHERE, np.int32)
        places: list[Array] = []
        for side, widths in BLOCKS:
            roomy = _least_by_block(cell_clearance_m, side) >= max(widths * width_m, least_m)
            row, column = np.nonzero(roomy & (self._blocks[::side, ::side] == NOWHERE))
            numbers = sum(map(len, places)) + np.arange(len(row))
            self._blocks.reshape(len(roomy), side, -1, side)[row, :, column] = numbers[:, None, None]
            places.append((column + 1j * row + 0.5 + 0.5j) * side * CELL_PX - (0.5 + 0.5j))
        ridged = cv2.Laplacian(self.clearance_m, cv2.CV_32F) < -RIDGE_BEND * self.pixel_m
        ridge = np.flatnonzero(ridged & (self.clearance_m >= least_m))
        self._ridge = ridge[self._blocks[ridge // columns // CELL_PX, ridge % columns // CELL_PX] == NOWHERE]
        places.append(self._ridge % columns + 1j * (self._ridge // columns))
        self.points = self.corner + self.pixel_m * np.concatenate(places)

    def _join_nodes(self) -> csr_array:
        """Each pair of nodes that touch, once."""
        blocks, ridge, columns = self._blocks, self._ridge, self.clearance_m.shape[1]
        here = blocks[:-1, 1:-1]
        pairs = []
        for there in (blocks[:-1, 2:], blocks[1:, :-2], blocks[1:, 1:-1], blocks[1:, 2:]):
            touching = (here != there) & (here != NOWHERE) & (there != NOWHERE)
            pairs.append((here[touching], there[touching]))
        first = len(self.points) - len(ridge)
        for step in (rise * columns + run for rise in (-1, 0, 1) for run in (-1, 0, 1) if rise or run):
            beside = ridge + step
            along = np.minimum(np.searchsorted(ridge, beside), len(ridge) - 1)
            in_block = blocks[beside // columns // CELL_PX, beside % columns // CELL_PX]
            there = np.where(ridge[along] == beside, first + along, in_block)
            pairs.append((first + np.flatnonzero(there != NOWHERE), there[there != NOWHERE]))
        tails, heads = (np.concatenate(side).astype(np.int32) for side in zip(*pairs, strict=True))
        pattern = np.ones(len(tails)), (np.minimum(tails, heads), np.maximum(tails, heads))
        return csr_array(pattern, shape=(len(self.points),) * 2)

    def _edge_costs(self, edges: Array | slice) -> Array:
        tails, heads = self.points[self._tails[edges]], self.points[self._graph.indices[edges]]
        least_m = self.clearance_at(tails + EDGE_SHARES[:, None] * (heads - tails)).min(axis=0)
        return np.asarray(np.abs(heads - tails) * self.cost(least_m))

    def _nodes_in_view(self, point: complex) -> Array:
        """Nearest first. The way to each is no tighter than the point's own place, or than a vehicle."""
        apart_m = np.abs(self.points - point)
        near = np.flatnonzero(apart_m < max(JOINING_WIDTHS * self.vehicle.width_m, 20 * self.pixel_m))
        near = near[np.argsort(apart_m[near], kind="stable")]
        along_m = self.clearance_at(point + np.linspace(0, 1, 26)[:, None] * (self.points[near] - point))
        needed_m = np.minimum(along_m[0], self.vehicle.width_m / 2) - self.pixel_m
        return np.asarray(near[along_m.min(axis=0, initial=math.inf) >= needed_m])


def _least_by_block(values: Array, side: int) -> Array:
    rows = np.minimum.reduce([values[k::side] for k in range(side)])
    return np.asarray(np.minimum.reduce([rows[:, k::side] for k in range(side)]))
