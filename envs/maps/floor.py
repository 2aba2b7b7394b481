"""A floor plan: what is solid, and how far each point of a grid is from it."""

import math
from dataclasses import dataclass, field

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import point_to_segment

MAX_SEGMENTS = 2_000_000
MAX_COORDINATE_M = 10_000.0  # the simulator holds walls in single precision, which is good to 1 mm here
BOX_CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])


@dataclass(frozen=True)
class Floor:
    """Segments form closed loops with the solid on their left. Solids may overlap."""

    segments: Array  # x1, y1, x2, y2
    discs: Array = field(default_factory=lambda: np.zeros((0, 3)))  # x, y, radius
    enclosed: bool = True  # everything outside all of the loops is solid

    def bounds(self) -> tuple[complex, complex]:
        """The lower left and upper right corners, as x + iy."""
        centres, radii = self.discs[:, :2], self.discs[:, 2:]
        points = np.concatenate([self.segments[:, :2], centres - radii, centres + radii])
        if not len(points):
            return 0j, 0j
        xs, ys = points.T
        return complex(xs.min(), ys.min()), complex(xs.max(), ys.max())

    def clearance_m(self, corner: complex, cell_m: float, shape: tuple[int, int], most_m: float) -> Array:
        """To the nearest solid, up to `most_m`. [row, column] is at corner + (column + i row) cells."""
        clearance, crossings = np.full(shape, most_m, np.float32), np.zeros(shape, np.int32)
        _paint(self.segments, self.discs, corner.real, corner.imag, cell_m, most_m, clearance, crossings)
        clearance[crossings.cumsum(axis=1, dtype=np.int32) + self.enclosed > 0] = 0
        return clearance


def boxes(centres: Array, halves: Array, yaws: Array) -> Array:
    """The segments round boxes. Centres are x + iy, and half-sides are along + i across."""
    local = BOX_CORNERS.real * halves.real[:, None] + 1j * BOX_CORNERS.imag * halves.imag[:, None]
    corners = centres[:, None] + local * np.exp(1j * yaws)[:, None]
    return _segments(corners.ravel(), np.roll(corners, -1, axis=1).ravel())


def outline(free: Array, corner: complex, cell_m: float, yaw: float = 0.0) -> Array:
    """The edges of a grid's free cells, with each straight run as one segment. Row 0 is the lowest."""
    cells = np.pad(free, 1).view(np.int8)
    starts, ends, count = [], [], 0
    for upright in (False, True):
        # Along each line between cells: +1 where the free cell comes after it, and -1 where before.
        sides = np.diff(cells, axis=int(upright))
        changes = np.diff(sides, axis=int(not upright)) != 0
        count += int(np.count_nonzero(changes)) // 2
        if count > MAX_SEGMENTS:
            raise UserError(f"its walls have more than {MAX_SEGMENTS:,} straight pieces")
        rows, columns = np.divmod(np.flatnonzero(changes), changes.shape[1])
        if upright:
            order = np.argsort(columns, kind="stable")
            rows, columns = rows[order], columns[order]
        side = sides[rows + upright, columns + (not upright)]
        runs, points = np.flatnonzero(side), columns + 1j * rows
        forward = (side[runs] > 0) == upright
        starts.append(points[runs + ~forward])
        ends.append(points[runs + forward])
    step = cell_m * np.exp(1j * yaw)
    return _segments(corner + step * np.concatenate(starts), corner + step * np.concatenate(ends))


def _segments(starts: Array, ends: Array) -> Array:
    return np.stack([starts.real, starts.imag, ends.real, ends.imag], axis=1)


@kernel
def _paint(
    segments: Array,
    discs: Array,
    x: float,
    y: float,
    cell_m: float,
    most_m: float,
    clearance: Array,
    crossings: Array,
) -> None:
    """Lower the clearance round each piece, and note where each row enters (+1) or leaves a solid."""
    rows, columns = clearance.shape
    for k in range(len(discs)):
        x1, y1 = discs[k, 0] - x, discs[k, 1] - y
        _paint_piece(x1, y1, x1, y1, discs[k, 2], cell_m, most_m, clearance)
    for k in range(len(segments)):
        x1, y1, x2, y2 = segments[k, 0] - x, segments[k, 1] - y, segments[k, 2] - x, segments[k, 3] - y
        if max(y1, y2) < -most_m or min(y1, y2) > rows * cell_m + most_m:
            continue
        _paint_piece(x1, y1, x2, y2, 0.0, cell_m, most_m, clearance)
        for row in range(_first_node(min(y1, y2), cell_m, rows), _first_node(max(y1, y2), cell_m, rows)):
            column = _first_node(x1 + (x2 - x1) * (row * cell_m - y1) / (y2 - y1), cell_m, columns)
            if column < columns:
                crossings[row, column] += 1 if y2 < y1 else -1


@kernel
def _paint_piece(
    x1: float, y1: float, x2: float, y2: float, radius: float, cell_m: float, most_m: float, clearance: Array
) -> None:
    rows, columns = clearance.shape
    reach = radius + most_m
    left = _first_node(min(x1, x2) - reach, cell_m, columns)
    right = _first_node(max(x1, x2) + reach, cell_m, columns)
    bottom, top = (
        _first_node(min(y1, y2) - reach, cell_m, rows),
        _first_node(max(y1, y2) + reach, cell_m, rows),
    )
    for row in range(bottom, top):
        nodes = clearance[row, left:right]
        for k in range(len(nodes)):
            gap = point_to_segment((left + k) * cell_m, row * cell_m, x1, y1, x2, y2) - radius
            nodes[k] = min(nodes[k], max(gap, 0.0))


@kernel
def _first_node(distance_m: float, cell_m: float, count: int) -> int:
    """At or past this distance along a side of the grid."""
    return math.ceil(min(max(distance_m / cell_m, 0.0), count))
