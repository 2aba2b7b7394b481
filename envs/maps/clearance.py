"""Paints a floor's exact clearance onto a grid."""

import math

from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import point_to_segment


@kernel
def paint(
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
