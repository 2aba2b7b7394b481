"""Boxes and ellipsoids, ray-traced over the pixels that each can reach. Lengths are in tiles."""

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.lane.optics import ACROSS, COLUMN_LEAST, COLUMN_MOST, DOWN, ROW_LEAST, ROW_MOST, Lens
from tiller.envs.lane.strip import HALF, ONE, TINY, ZERO, Vector, View, fraction, ray_of, single
from tiller.envs.physics.geometry import rotate

LANES = 16  # a run of pixels is a whole number of vectors long
END_LIGHT, SIDE_LIGHT, BANDS = single(0.85), single(0.65), single(1.5)


@kernel
def paint_part(
    part: Record,
    channel: int,
    per_m: float,
    view: View,
    lens: Lens,
    width: int,
    all_depths: Array,
    all_shades: Array,
) -> None:
    eye, (table, bounds) = view[0], lens
    centre = part.x * per_m - eye[0], part.y * per_m - eye[1], part.z * per_m - eye[2]
    halves = part.half_x * per_m, part.half_y * per_m, part.half_z * per_m
    left, right, top, bottom = _outline(part, centre, halves, view)
    if left > right:
        return
    first_column, end_column = _below(bounds[COLUMN_MOST], left), _below(bounds[COLUMN_LEAST], right)
    if first_column >= end_column:
        return
    run = -(-(end_column - first_column) // LANES) * LANES
    cos, sin, level, stripes, is_round = part.cos, part.sin, part.colour[channel], part.stripes, part.round
    x, y, z = _own((-centre[0], -centre[1], -centre[2]), cos, sin, halves)
    own = (
        eye,
        _own(view[1], cos, sin, halves),
        _own(view[2], cos, sin, halves),
        _own(view[3], cos, sin, halves),
    )
    for row in range(_below(bounds[ROW_MOST], top), _below(bounds[ROW_LEAST], bottom)):
        at = row * width + first_column
        shades, depths = all_shades[at : at + run], all_depths[at:]
        acrosses, downs = table[ACROSS, at:], table[DOWN, at:]
        for k in range(len(shades)):
            ray = ray_of(own, acrosses[k], downs[k])
            depth, light = _meet_ball((x, y, z), ray) if is_round else _meet_box((x, y, z), ray)
            dark = fraction((z + depth * ray[2]) * BANDS + single(0.2)) > HALF
            behind, shade = depths[k], shades[k]
            hit = (depth > ZERO) & (depth < behind)
            shades[k] = level * light * (ONE - stripes if dark else ONE) if hit else shade
            depths[k] = depth if hit else behind


@kernel
def _own(vector: Vector, cos: float, sin: float, halves: Vector) -> Vector:
    """In a part's own frame, scaled so that it spans -1 to 1."""
    x, y = rotate(vector[0], vector[1], cos, -sin)
    return x / halves[0], y / halves[1], vector[2] / halves[2]


@kernel
def _meet_box(start: Vector, ray: Vector) -> tuple[float, float]:
    """The depth, which is negative for a miss, and how well the surface there is lit."""
    per_x, per_y, per_z = ONE / ray[0], ONE / ray[1], ONE / ray[2]
    x, y, z = -start[0] * per_x, -start[1] * per_y, -start[2] * per_z
    near_x, near_y, near_z = x - abs(per_x), y - abs(per_y), z - abs(per_z)
    enters, leaves = max(near_x, near_y, near_z), min(x + abs(per_x), y + abs(per_y), z + abs(per_z))
    light = ONE if near_z >= enters else (END_LIGHT if near_x > near_y else SIDE_LIGHT)
    return enters if enters <= leaves else -ONE, light


@kernel
def _meet_ball(start: Vector, ray: Vector) -> tuple[float, float]:
    per_length = ONE / _dot(ray, ray)
    nearest = -_dot(start, ray) * per_length
    spread = nearest * nearest - (_dot(start, start) - ONE) * per_length
    depth = nearest - np.sqrt(abs(spread))
    return depth if spread > ZERO else -ONE, single(0.8) + single(0.2) * (start[2] + depth * ray[2])


@kernel
def _outline(part: Record, centre: Vector, halves: Vector, view: View) -> tuple[float, float, float, float]:
    """The range of the corners' slopes, across and down. Left exceeds right if all are behind the eye."""
    _, right, down, ahead = view
    per_zoom = ONE / _dot(right, right)
    shift_across, shift_down = _dot(ahead, right), _dot(ahead, down)
    left = top = single(np.inf)
    rightmost = bottom = deepest = single(-np.inf)
    if _dot(centre, ahead) < -(halves[0] + halves[1] + halves[2]) * single(1.1):
        return left, rightmost, top, bottom
    for corner in range(8):
        x, y = rotate(
            halves[0] if corner & 1 else -halves[0],
            halves[1] if corner & 2 else -halves[1],
            part.cos,
            part.sin,
        )
        point = centre[0] + x, centre[1] + y, centre[2] + (halves[2] if corner & 4 else -halves[2])
        to_right, to_down = _dot(point, right), _dot(point, down)
        depth = _dot(point, ahead) - (to_right * shift_across + to_down * shift_down) * per_zoom
        per_depth = ONE / max(depth, TINY)
        across, below = (
            (to_right * per_depth - shift_across) * per_zoom,
            (to_down * per_depth - shift_down) * per_zoom,
        )
        left, rightmost, top, bottom = (
            min(left, across),
            max(rightmost, across),
            min(top, below),
            max(bottom, below),
        )
        deepest = max(deepest, depth)
    return left, rightmost if deepest > ZERO else single(-np.inf), top, bottom


@kernel
def _dot(one: Vector, other: Vector) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


@kernel
def _below(slopes: Array, slope: float) -> int:
    count = np.int32(0)
    for k in range(len(slopes)):
        count = np.int32(count + (slopes[k] < slope))
    return int(count)
