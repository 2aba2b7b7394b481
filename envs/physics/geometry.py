"""Plane geometry for kernels. Rays have unit directions, and one that misses travels for ever."""

import math

import numpy as np

from tiller.envs.core.jit import kernel

# Ray casts stay in single precision, so that a loop over rays fills the vector registers.
MISS = np.float32(np.inf)
_ZERO = np.float32(0.0)
_ONE = np.float32(1.0)


@kernel
def rotate(x: float, y: float, cos: float, sin: float) -> tuple[float, float]:
    """Pass -sin to go from the world into a body's frame."""
    return cos * x - sin * y, sin * x + cos * y


@kernel
def norm(x: float, y: float) -> float:
    """Several times faster than `math.hypot`, which guards against overflow."""
    return math.sqrt(x * x + y * y)


@kernel
def ray_to_disc(dx: float, dy: float, centre_x: float, centre_y: float, radius: float) -> float:
    """From the origin, which is outside the disc."""
    along = centre_x * dx + centre_y * dy
    across = centre_x * dy - centre_y * dx
    depth_squared = radius * radius - across * across
    distance = along - np.sqrt(abs(depth_squared))
    return distance if (depth_squared >= _ZERO) & (along > _ZERO) else MISS  # type: ignore[return-value]


@kernel
def ray_to_segment(dx: float, dy: float, x1: float, y1: float, x2: float, y2: float) -> float:
    """From the origin. Segments that share an end leave no gap, since both test it the same way."""
    side1, side2 = dx * y1 - dy * x1, dx * y2 - dy * x2
    distance = (x1 * y2 - y1 * x2) / (side2 - side1)
    return distance if (side1 * side2 <= _ZERO) & (distance >= _ZERO) else MISS  # type: ignore[return-value]


@kernel
def ray_to_box(dx: float, dy: float, x: float, y: float, half_x: float, half_y: float) -> float:
    """From (x, y), outside a box that is centred on the origin and square to the axes."""
    per_x, per_y = _ONE / dx, _ONE / dy
    middle_x, middle_y = -x * per_x, -y * per_y
    slack_x, slack_y = half_x * abs(per_x), half_y * abs(per_y)
    enters = max(middle_x - slack_x, middle_y - slack_y)
    leaves = min(middle_x + slack_x, middle_y + slack_y)
    return enters if (enters <= leaves) & (enters >= _ZERO) else MISS  # type: ignore[return-value]


@kernel
def point_to_box(x: float, y: float, half_x: float, half_y: float) -> float:
    """The box is centred on the origin and square to the axes. Zero inside it."""
    return norm(max(abs(x) - half_x, 0.0), max(abs(y) - half_y, 0.0))


@kernel
def point_to_segment(x: float, y: float, x1: float, y1: float, x2: float, y2: float) -> float:
    run_x, run_y = x2 - x1, y2 - y1
    share = ((x - x1) * run_x + (y - y1) * run_y) / max(run_x * run_x + run_y * run_y, 1e-18)
    share = min(max(share, 0.0), 1.0)
    return norm(x - x1 - share * run_x, y - y1 - share * run_y)


@kernel
def segment_to_box(x1: float, y1: float, x2: float, y2: float, half_x: float, half_y: float) -> float:
    """The box is centred on the origin and square to the axes. Zero where they meet."""
    apart = (
        min(x1, x2) > half_x
        or max(x1, x2) < -half_x
        or min(y1, y2) > half_y
        or max(y1, y2) < -half_y
        or abs(x1 * y2 - y1 * x2) > half_x * abs(y2 - y1) + half_y * abs(x2 - x1)
    )
    if not apart:
        return 0.0
    gap = min(point_to_box(x1, y1, half_x, half_y), point_to_box(x2, y2, half_x, half_y))
    for corner_x in (-half_x, half_x):
        for corner_y in (-half_y, half_y):
            gap = min(gap, point_to_segment(corner_x, corner_y, x1, y1, x2, y2))
    return gap


@kernel
def box_to_box(
    x: float, y: float, cos: float, sin: float, other_x: float, other_y: float, half_x: float, half_y: float
) -> float:
    """From a box posed at (x, y), with half-sides `other`, to one on the origin. Zero where they meet."""
    inside_x, inside_y = rotate(x, y, cos, -sin)
    if abs(inside_x) <= other_x and abs(inside_y) <= other_y:
        return 0.0
    gap = math.inf
    last_x, last_y = rotate(other_x, -other_y, cos, sin)
    for sign_x, sign_y in ((1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0)):
        next_x, next_y = rotate(sign_x * other_x, sign_y * other_y, cos, sin)
        gap = min(gap, segment_to_box(x + last_x, y + last_y, x + next_x, y + next_y, half_x, half_y))
        last_x, last_y = next_x, next_y
    return gap
