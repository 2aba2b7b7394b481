"""Each environment's own obstacles. The lidar and the hull meet their footprints: discs and boxes."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import box_to_box, norm, point_to_box, ray_to_box, ray_to_disc, rotate

SPHERE, CYLINDER, CONE, CUBE = range(4)
KINDS = 4
SHAPE = np.dtype(
    [
        ("kind", np.uint8),
        ("colour", np.uint8, (3,)),
        *((name, np.float32) for name in ("x", "y", "half_x", "half_y", "cos", "sin", "height_m")),
        ("stripes_per_m", np.float32),  # 0 is a plain surface
        ("vx", np.float32),
        ("vy", np.float32),
        ("attached", np.bool_),  # to the shape before, with which it drifts
    ],
    align=True,
)


@kernel
def point_to_shape(shape: Record, x: float, y: float) -> float:
    if shape.kind != CUBE:
        return float(norm(x - shape.x, y - shape.y) - shape.half_x)
    local_x, local_y = rotate(x - shape.x, y - shape.y, shape.cos, -shape.sin)
    return point_to_box(local_x, local_y, shape.half_x, shape.half_y)


@kernel
def gap_to_shapes(shapes: Array, vehicle: Record, x: float, y: float, cos: float, sin: float) -> float:
    """From the vehicle's footprint to the nearest shape. Zero or less is contact."""
    gap = math.inf
    half_x, half_y = vehicle.length_m / 2, vehicle.width_m / 2
    for k in range(len(shapes)):
        shape = shapes[k]
        round_gap = point_to_shape(shape, x, y) - vehicle.radius_m
        if vehicle.round or round_gap >= gap:
            gap = min(gap, round_gap)
            continue
        ahead, left = rotate(shape.x - x, shape.y - y, cos, -sin)
        if shape.kind == CUBE:
            turn_cos, turn_sin = rotate(shape.cos, shape.sin, cos, -sin)
            gap = min(
                gap, box_to_box(ahead, left, turn_cos, turn_sin, shape.half_x, shape.half_y, half_x, half_y)
            )
        else:
            gap = min(gap, point_to_box(ahead, left, half_x, half_y) - shape.half_x)
    return gap


@kernel
def ray_to_shape(shape: Record, x: float, y: float, dx: float, dy: float) -> float:
    to_x, to_y = shape.x - np.float32(x), shape.y - np.float32(y)
    if shape.kind != CUBE:
        return ray_to_disc(dx, dy, to_x, to_y, shape.half_x)
    from_x, from_y = rotate(-to_x, -to_y, shape.cos, -shape.sin)
    local_dx, local_dy = rotate(dx, dy, shape.cos, -shape.sin)
    return ray_to_box(local_dx, local_dy, from_x, from_y, shape.half_x, shape.half_y)


@kernel
def cast_at_shape(shape: Record, x: float, y: float, dx: Array, dy: Array, ranges: Array) -> None:
    """Shorten each range to where its ray meets the shape."""
    to_x, to_y = shape.x - np.float32(x), shape.y - np.float32(y)
    half_x, half_y, cos, sin = shape.half_x, shape.half_y, shape.cos, shape.sin
    if shape.kind == CUBE:
        from_x, from_y = rotate(-to_x, -to_y, cos, -sin)
        for ray in range(len(ranges)):
            local_dx, local_dy = rotate(dx[ray], dy[ray], cos, -sin)
            ranges[ray] = min(ranges[ray], ray_to_box(local_dx, local_dy, from_x, from_y, half_x, half_y))
    else:
        for ray in range(len(ranges)):
            ranges[ray] = min(ranges[ray], ray_to_disc(dx[ray], dy[ray], to_x, to_y, half_x))


@kernel
def cast_at_shapes(shapes: Array, x: float, y: float, dx: Array, dy: Array, ranges: Array) -> None:
    for k in range(len(shapes)):
        cast_at_shape(shapes[k], x, y, dx, dy, ranges)


@kernel
def glide(shapes: Array, duration_s: float) -> None:
    for k in range(len(shapes)):
        shapes[k].x += shapes[k].vx * duration_s
        shapes[k].y += shapes[k].vy * duration_s


@kernel
def bounce(shapes: Array, bounds: Array) -> None:
    """Turn back the shapes that have drifted to the bounds: left, bottom, right and top."""
    for k in range(len(shapes)):
        shape = shapes[k]
        if shape.attached:
            shape.vx, shape.vy = shapes[k - 1].vx, shapes[k - 1].vy
            continue
        reach = shape.half_x * (abs(shape.cos) + abs(shape.sin) if shape.kind == CUBE else 1.0)
        if (shape.x - reach < bounds[0] and shape.vx < 0) or (shape.x + reach > bounds[2] and shape.vx > 0):
            shape.vx = -shape.vx
        if (shape.y - reach < bounds[1] and shape.vy < 0) or (shape.y + reach > bounds[3] and shape.vy > 0):
            shape.vy = -shape.vy
