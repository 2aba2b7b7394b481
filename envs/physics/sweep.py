"""A dense lidar's scan, piece by piece: each is tested against only the rays that it spans.

A `Sweep` is the lidar's x and y, the bearing of its first ray, and the angle between rays.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import norm, ray_to_disc, ray_to_segment
from tiller.envs.physics.shapes import CUBE, cast_at_shape

Sweep = tuple[float, float, float, float]
BEARING_ERROR_RAD = 0.002


@kernel
def sweep_shapes(shapes: Array, sweep: Sweep, dx: Array, dy: Array, ranges: Array) -> None:
    for k in range(len(shapes)):
        shape = shapes[k]
        radius = norm(shape.half_x, shape.half_y) if shape.kind == CUBE else shape.half_x
        for first, last in _round_span(sweep, shape.x - sweep[0], shape.y - sweep[1], radius, len(ranges)):
            if first < last:
                cast_at_shape(shape, sweep[0], sweep[1], dx[first:last], dy[first:last], ranges[first:last])


@kernel
def sweep_discs(discs: Array, sweep: Sweep, longest_m: float, dx: Array, dy: Array, ranges: Array) -> None:
    for k in range(len(discs)):
        x, y, radius = discs[k, 0] - np.float32(sweep[0]), discs[k, 1] - np.float32(sweep[1]), discs[k, 2]
        if x * x + y * y > (longest_m + radius) ** 2:
            continue
        for first, last in _round_span(sweep, x, y, radius, len(ranges)):
            for ray in range(np.uint64(first), np.uint64(last)):
                ranges[ray] = min(ranges[ray], ray_to_disc(dx[ray], dy[ray], x, y, radius))


@kernel
def sweep_outlines(
    segments: Array, sweep: Sweep, longest_m: float, dx: Array, dy: Array, ranges: Array
) -> None:
    """The segments form loops with the solid on their left, so those that face away are hidden."""
    from_x, from_y = np.float32(sweep[0]), np.float32(sweep[1])
    for k in range(len(segments)):
        x1, y1 = segments[k, 0] - from_x, segments[k, 1] - from_y
        x2, y2 = segments[k, 2] - from_x, segments[k, 3] - from_y
        beyond = max(max(min(x1, x2), min(y1, y2)), -min(max(x1, x2), max(y1, y2))) > longest_m
        if (x1 * y2 - y1 * x2 >= 0) | beyond:
            continue
        width = _bearing(x1 * x2 + y1 * y2, y1 * x2 - x1 * y2)
        for first, last in _span(sweep, _bearing(x2, y2), width, len(ranges)):
            for ray in range(np.uint64(first), np.uint64(last)):
                ranges[ray] = min(ranges[ray], ray_to_segment(dx[ray], dy[ray], x1, y1, x2, y2))


@kernel
def _round_span(
    sweep: Sweep, x: float, y: float, radius: float, rays: int
) -> tuple[tuple[int, int], tuple[int, int]]:
    tangent_squared = x * x + y * y - radius * radius
    if tangent_squared < radius * radius / 4:
        return (0, rays), (0, 0)
    half = radius / math.sqrt(tangent_squared)  # a little more than the angle
    return _span(sweep, _bearing(x, y) - half, 2 * half, rays)


@kernel
def _span(sweep: Sweep, right: float, width: float, rays: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The rays within an arc, as two slices, since it may cross the seam."""
    start = right - BEARING_ERROR_RAD - sweep[2]
    start -= math.tau * math.floor(start / math.tau)
    end = start + width + 3 * BEARING_ERROR_RAD
    wrapped = int((end - math.tau) / sweep[3]) + 1 if end > math.tau else 0
    return (int(start / sweep[3]) + 1, min(int(end / sweep[3]) + 1, rays)), (0, min(wrapped, rays))


@kernel
def _bearing(x: float, y: float) -> float:
    """`atan2(y, x)` to within `BEARING_ERROR_RAD`, several times sooner."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-30)
    angle = ratio * (math.pi / 4 + (1 - ratio) * (0.2447 + 0.0663 * ratio))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)
