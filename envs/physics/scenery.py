"""Static walls and posts, indexed by a grid so that a query's cost does not grow with the map."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import (
    point_to_box,
    point_to_segment,
    ray_to_disc,
    ray_to_segment,
    rotate,
    segment_to_box,
)

GRID = np.dtype([("x", float), ("y", float), ("cell_m", float), ("columns", int), ("rows", int)])
# The grid, where each cell's pieces start, and the pieces: x1, y1, x2, y2, radius. A disc has both
# ends at its centre, and a wall has no radius. A piece is listed in every cell that it touches.
Scenery = tuple[Array, Array, Array]

FEW_PIECES = 16  # testing this many against all rays at once beats walking a grid
MAX_CELLS = 1 << 22
PADDING_M = 1e-3
POINT_REACH_M = 1.0


def index_scenery(segments: Array, discs: Array, cell_m: float) -> Scenery:
    pieces = np.concatenate([np.pad(segments, ((0, 0), (0, 1))), discs[:, [0, 1, 0, 1, 2]]])
    reach = pieces[:, 4:] + PADDING_M
    low = (np.minimum(pieces[:, :2], pieces[:, 2:4]) - reach).min(axis=0, initial=math.inf)
    high = (np.maximum(pieces[:, :2], pieces[:, 2:4]) + reach).max(axis=0, initial=-math.inf)
    if len(pieces) <= FEW_PIECES:
        return np.array([(0, 0, math.inf, 1, 1)], GRID), np.array([0, len(pieces)]), pieces.astype(np.float32)
    cell_m = max(cell_m, math.sqrt((high - low).prod() / MAX_CELLS), (high - low).max() / MAX_CELLS)
    columns, rows = ((high - low) // cell_m).astype(int) + 1
    grid = np.array([(*low, cell_m, columns, rows)], GRID)
    pieces = pieces.astype(np.float32)
    counts = np.zeros(columns * rows + 1, np.int64)
    _file_pieces(grid, pieces, counts[1:], pieces[:0])
    starts = counts.cumsum()
    listed = np.empty((starts[-1], 5), np.float32)
    _file_pieces(grid, pieces, starts[:-1].copy(), listed)
    return grid, starts, listed


@kernel
def _file_pieces(grids: Array, pieces: Array, cursors: Array, listed: Array) -> None:
    """Move on the cursor of each cell that a piece touches, writing it there if `listed` has room."""
    grid = grids[0]
    for k in range(len(pieces)):
        x1, y1, x2, y2 = pieces[k, 0], pieces[k, 1], pieces[k, 2], pieces[k, 3]
        reach = pieces[k, 4] + PADDING_M
        for row in range(_row(grid, min(y1, y2) - reach), _row(grid, max(y1, y2) + reach) + 1):
            left, right = float(x1), float(x2)
            if y1 != y2:
                bottom = grid.y + row * grid.cell_m
                left = x1 + (x2 - x1) * min(max((bottom - reach - y1) / (y2 - y1), 0.0), 1.0)
                right = x1 + (x2 - x1) * min(max((bottom + grid.cell_m + reach - y1) / (y2 - y1), 0.0), 1.0)
            first, last = _column(grid, min(left, right) - reach), _column(grid, max(left, right) + reach)
            for cell in range(row * grid.columns + first, row * grid.columns + last + 1):
                if len(listed):
                    for value in range(5):
                        listed[cursors[cell], value] = pieces[k, value]
                cursors[cell] += 1


@kernel
def _column(grid: Record, x: float) -> int:
    return int(min(max((x - grid.x) / grid.cell_m, 0.0), grid.columns - 1))


@kernel
def _row(grid: Record, y: float) -> int:
    return int(min(max((y - grid.y) / grid.cell_m, 0.0), grid.rows - 1))


@kernel
def cast_at_scenery(scenery: Scenery, x: float, y: float, dx: Array, dy: Array, ranges: Array) -> None:
    """Shorten each range to its ray's first hit."""
    grid, pieces = scenery[0][0], scenery[2]
    if grid.cell_m != math.inf:
        for ray in range(len(ranges)):
            ranges[ray] = _walk(scenery, x, y, dx[ray], dy[ray], ranges[ray])
        return
    from_x, from_y = np.float32(x), np.float32(y)
    for k in range(len(pieces)):
        x1, y1 = pieces[k, 0] - from_x, pieces[k, 1] - from_y
        x2, y2, radius = pieces[k, 2] - from_x, pieces[k, 3] - from_y, pieces[k, 4]
        if radius:
            for ray in range(len(ranges)):
                ranges[ray] = min(ranges[ray], ray_to_disc(dx[ray], dy[ray], x1, y1, radius))
        else:
            for ray in range(len(ranges)):
                ranges[ray] = min(ranges[ray], ray_to_segment(dx[ray], dy[ray], x1, y1, x2, y2))


@kernel
def _walk(scenery: Scenery, x: float, y: float, dx: float, dy: float, nearest: float) -> float:
    """Visit the cells along one ray until it has hit something inside them."""
    grid, starts, pieces = scenery[0][0], scenery[1], scenery[2]
    column, row = math.floor((x - grid.x) / grid.cell_m), math.floor((y - grid.y) / grid.cell_m)
    column_step, row_step = (1 if dx >= 0 else -1), (1 if dy >= 0 else -1)
    per_x, per_y = 1.0 / max(abs(dx), 1e-12), 1.0 / max(abs(dy), 1e-12)
    next_column = abs(grid.x + (column + (dx >= 0)) * grid.cell_m - x) * per_x
    next_row = abs(grid.y + (row + (dy >= 0)) * grid.cell_m - y) * per_y
    while True:
        if 0 <= column < grid.columns and 0 <= row < grid.rows:
            cell = row * grid.columns + column
            for k in range(starts[cell], starts[cell + 1]):
                nearest = min(nearest, _ray_to_piece(pieces, k, x, y, dx, dy))
        if nearest <= min(next_column, next_row):
            return nearest
        if next_column < next_row:
            column += column_step
            next_column += grid.cell_m * per_x
        else:
            row += row_step
            next_row += grid.cell_m * per_y


@kernel
def gap_to_scenery(scenery: Scenery, vehicle: Record, x: float, y: float, cos: float, sin: float) -> float:
    """From the footprint to the nearest piece, or less if that is over half a cell away."""
    grid, starts, pieces = scenery[0][0], scenery[1], scenery[2]
    gap: float = 0.5 * grid.cell_m
    first = last = bottom = top = 0
    if gap != math.inf:
        reach = vehicle.radius_m + gap
        first, last = _column(grid, x - reach), _column(grid, x + reach)
        bottom, top = _row(grid, y - reach), _row(grid, y + reach)
    half_x, half_y = vehicle.length_m / 2, vehicle.width_m / 2
    for row in range(bottom, top + 1):
        for k in range(starts[row * grid.columns + first], starts[row * grid.columns + last + 1]):
            x1, y1, x2, y2 = pieces[k, 0] - x, pieces[k, 1] - y, pieces[k, 2] - x, pieces[k, 3] - y
            round_gap = point_to_segment(0.0, 0.0, x1, y1, x2, y2) - pieces[k, 4] - vehicle.radius_m
            if vehicle.round or round_gap >= gap:
                gap = min(gap, round_gap)
                continue
            x1, y1 = rotate(x1, y1, cos, -sin)
            if pieces[k, 4]:
                gap = min(gap, point_to_box(x1, y1, half_x, half_y) - pieces[k, 4])
            else:
                x2, y2 = rotate(x2, y2, cos, -sin)
                gap = min(gap, segment_to_box(x1, y1, x2, y2, half_x, half_y))
    return gap


@kernel
def range_along(scenery: Scenery, x: float, y: float, dx: float, dy: float, longest_m: float) -> float:
    """One ray's distance to the first piece, up to `longest_m`."""
    grid, pieces = scenery[0][0], scenery[2]
    if grid.cell_m != math.inf:
        return _walk(scenery, x, y, dx, dy, longest_m)
    for k in range(len(pieces)):
        longest_m = min(longest_m, _ray_to_piece(pieces, k, x, y, dx, dy))
    return longest_m


@kernel
def _ray_to_piece(pieces: Array, k: int, x: float, y: float, dx: float, dy: float) -> float:
    from_x, from_y = np.float32(x), np.float32(y)
    x1, y1 = pieces[k, 0] - from_x, pieces[k, 1] - from_y
    if pieces[k, 4]:
        return ray_to_disc(dx, dy, x1, y1, pieces[k, 4])
    return ray_to_segment(dx, dy, x1, y1, pieces[k, 2] - from_x, pieces[k, 3] - from_y)


@kernel
def gap_to_point(scenery: Scenery, x: float, y: float) -> float:
    """To the nearest piece, or `POINT_REACH_M` if that is less."""
    grid, starts, pieces, gap = scenery[0][0], scenery[1], scenery[2], POINT_REACH_M
    first, last = _column(grid, x - gap), _column(grid, x + gap)
    for row in range(_row(grid, y - gap), _row(grid, y + gap) + 1):
        for k in range(starts[row * grid.columns + first], starts[row * grid.columns + last + 1]):
            to_piece = point_to_segment(x, y, pieces[k, 0], pieces[k, 1], pieces[k, 2], pieces[k, 3])
            gap = min(gap, to_piece - pieces[k, 4])
    return gap
