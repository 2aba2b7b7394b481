"""A run of pixels that is painted at once, and the arithmetic that the painters share.

Single precision, a fixed length and no branches let each loop over a strip fill the vector registers.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from tiller.envs.core.jit import kernel

single = cast(Callable[[float], float], np.float32)
ZERO, HALF, ONE, TWO, TINY = (single(value) for value in (0, 0.5, 1, 2, 1e-5))
PER_TEXEL = single(1 / 255)

STRIP_PX = 128  # few enough to stay in the fastest cache
STRIP = np.dtype(
    [
        # The ray in the world, the depth at which it meets the ground or a wall, and the point there.
        *((name, np.float32, STRIP_PX) for name in ("ray_x", "ray_y", "ray_z", "depth", "x", "y")),
        # That point's place across and along the road, and the direction across it.
        *((name, np.float32, STRIP_PX) for name in ("sideways", "along", "normal_x", "normal_y")),
        *((name, np.float32, STRIP_PX) for name in ("tape_strength", "luck", "shade")),
        *((name, np.uint32, STRIP_PX) for name in ("texel_at", "tile_at")),
        *((name, np.uint8, STRIP_PX) for name in ("texel", "tile")),
    ],
    align=True,
)

Vector = tuple[float, float, float]
# The eye; then a pixel's ray is the last vector, plus its slopes across and down times the middle two.
View = tuple[Vector, Vector, Vector, Vector]


@kernel
def ray_of(view: View, across: float, below: float) -> Vector:
    _, right, down, ahead = view
    return (
        ahead[0] + across * right[0] + below * down[0],
        ahead[1] + across * right[1] + below * down[1],
        ahead[2] + across * right[2] + below * down[2],
    )


@kernel
def fraction(value: float) -> float:
    return value - np.floor(value)  # type: ignore[no-any-return]
