"""A floor plan: what is solid, and how far each point of a grid is from it."""

import math
from dataclasses import dataclass, field

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array

MAX_SEGMENTS = 2_000_000
MAX_COORDINATE_M = 10_000.0  # the simulator holds walls in single precision, which is good to 1 mm here
SUBPIXEL_BITS = 4
BOX_CORNERS = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])


@dataclass(frozen=True)
class Floor:
    """Segments form closed loops with the solid on their left. Solids may overlap."""

    segments: Array  # x1, y1, x2, y2
    discs: Array = field(default_factory=lambda: np.zeros((0, 3)))  # x, y, radius
    enclosed: bool = True  # everything outside all of the loops is solid
    # Where an enclosed floor is a picture with open ground round its walls: the segments but its edge.
    walls: Array | None = None

    def bounds(self) -> tuple[complex, complex]:
        """The lower left and upper right corners, as x + iy."""
        centres, radii = self.discs[:, :2], self.discs[:, 2:]
        points = np.concatenate([self.segments[:, :2], centres - radii, centres + radii])
        return box_round(points @ (1, 1j)) if len(points) else (0j, 0j)

    def is_solid(self, point: complex) -> bool:
        in_disc = (np.abs(self.discs[:, :2] @ (1, 1j) - point) < self.discs[:, 2]).any()
        return bool(in_disc or windings(self.segments, np.array([point]))[0] + self.enclosed > 0.5)

    def clearance_m(self, corner: complex, cell_m: float, shape: tuple[int, int], most_m: float) -> Array:
        """To the nearest solid, up to `most_m`. [row, column] is at corner + (column + i row) cells."""
        from tiller.envs.maps.clearance import paint  # here, since a robot reads maps and has no Numba

        clearance, crossings = np.full(shape, most_m, np.float32), np.zeros(shape, np.int32)
        paint(self.segments, self.discs, corner.real, corner.imag, cell_m, most_m, clearance, crossings)
        clearance[crossings.cumsum(axis=1, dtype=np.int32) + self.enclosed > 0] = 0
        return clearance


def box_round(points: Array) -> tuple[complex, complex]:
    """The lower left and upper right corners."""
    return complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())


def box_corners(halves: Array | complex) -> Array:
    """Counter-clockwise round a box on the origin, whose half-sides are x + iy."""
    return np.asarray(BOX_CORNERS.real * halves.real + 1j * BOX_CORNERS.imag * halves.imag)


def boxes(centres: Array, halves: Array, yaws: Array) -> Array:
    """The segments round boxes. Centres are x + iy, and half-sides are along + i across."""
    corners = centres[:, None] + box_corners(halves[:, None]) * np.exp(1j * yaws)[:, None]
    return _segments(corners.ravel(), np.roll(corners, -1, axis=1).ravel())


def loop(corners: Array) -> Array:
    """The segments round a polygon of x + iy."""
    return _segments(corners, np.roll(corners, -1))


def windings(segments: Array, points: Array) -> Array:
    """How often the segments go counter-clockwise round each point. A small gap in a loop matters little."""
    starts, ends = (segments[:, k] + 1j * segments[:, k + 1] - points[:, None] for k in (0, 2))
    return np.asarray(np.angle(ends * starts.conj()).sum(axis=1) / math.tau)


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
