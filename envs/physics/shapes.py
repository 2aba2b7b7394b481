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
def cast_at_shapes(shapes: Array, x: float, y: float, dx: Array, dy: Array, ranges: Array) -> None:
    """Shorten each range to its ray's first hit."""
    for k in range(len(shapes)):
        shape = shapes[k]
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
def drift(shapes: Array, bounds: Array, duration_s: float) -> None:
    """Move the shapes on. They bounce off the bounds (left, bottom, right, top) and nothing else."""
    for k in range(len(shapes)):
        shape = shapes[k]
        shape.x += shape.vx * duration_s
        shape.y += shape.vy * duration_s
        reach = shape.half_x * (abs(shape.cos) + abs(shape.sin) if shape.kind == CUBE else 1.0)
        if (shape.x - reach < bounds[0] and shape.vx < 0) or (shape.x + reach > bounds[2] and shape.vx > 0):
            shape.vx = -shape.vx
        if (shape.y - reach < bounds[1] and shape.vy < 0) or (shape.y + reach > bounds[3] and shape.vy > 0):
            shape.vy = -shape.vy
