"""What stands in a town: each kind of object as a few boxes and ellipsoids."""

import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.lane.state import COLOUR

GREY_WEIGHTS = (0.299, 0.587, 0.114)  # as in OpenCV

PART = np.dtype(
    [
        *((name, np.float32) for name in ("x", "y", "z", "half_x", "half_y", "half_z", "cos", "sin")),
        ("colour", *COLOUR),
        ("stripes", np.float32),  # how much darker every other band is
        ("round", np.bool_),
        ("solid", np.bool_),
    ],
    align=True,
)

BOX, BALL = False, True
WHITE, BLACK, YELLOW, STEEL = (230, 230, 225), (25, 25, 25), (240, 205, 40), (130, 130, 135)
ORANGE, RED, WOOD, LEAF = (240, 110, 30), (190, 40, 40), (170, 135, 95), (50, 115, 50)

# A usual height in metres, then parts: shape, colour, stripes, and, as shares of the height, the
# centre's distance ahead, the length, the width, the bottom and the top.
Shape = tuple[bool, tuple[int, int, int], float, float, float, float, float, float]
KINDS: dict[str, tuple[float, tuple[Shape, ...]]] = {
    "barrier": (0.08, ((BOX, ORANGE, 0.4, 0, 0.4, 2.0, 0, 1),)),
    "building": (0.6, ((BOX, WOOD, 0.4, 0, 0.8, 0.8, 0, 1),)),
    "bus": (0.18, ((BOX, WHITE, 0.3, 0, 2.6, 0.8, 0, 1),)),
    "cone": (0.08, ((BOX, ORANGE, 0, 0, 0.6, 0.6, 0, 0.1), (BALL, ORANGE, 0.3, 0, 0.4, 0.4, 0, 1))),
    "duckie": (0.06, ((BALL, YELLOW, 0, 0, 1.1, 0.85, 0, 0.6), (BALL, YELLOW, 0, 0.2, 0.55, 0.5, 0.5, 1))),
    "duckiebot": (0.12, ((BOX, RED, 0.5, 0, 1.5, 1.1, 0, 0.6), (BALL, YELLOW, 0, 0, 0.5, 0.4, 0.6, 1))),
    "floor_tag": (0.08, ((BOX, WHITE, 0, 0, 1, 1, 0, 0.002), (BOX, BLACK, 0, 0, 0.75, 0.75, 0, 0.004))),
    "house": (0.5, ((BOX, WHITE, 0.2, 0, 1.0, 0.9, 0, 0.7), (BOX, RED, 0, 0, 0.8, 0.7, 0.7, 1))),
    "sign": (0.18, ((BOX, STEEL, 0, 0, 0.06, 0.06, 0, 0.5), (BOX, WHITE, 0.6, 0, 0.04, 0.36, 0.4, 1))),
    "trafficlight": (0.4, ((BOX, BLACK, 0, 0, 0.15, 0.15, 0.85, 1),)),  # hangs above the road
    "tree": (0.25, ((BOX, WOOD, 0, 0, 0.12, 0.12, 0, 0.4), (BALL, LEAF, 0.2, 0, 0.7, 0.7, 0.3, 1))),
    "truck": (0.2, ((BOX, WHITE, 0, -0.3, 1.5, 0.8, 0, 1), (BOX, WHITE, 0.4, 0.75, 0.6, 0.75, 0, 0.7))),
}


def build_object(kind: str, x: float, y: float, heading: float, height_m: float) -> Array:
    """An array of PART. A floor tag's `height_m` is its side."""
    cos, sin = math.cos(heading), math.sin(heading)
    parts = []
    for shape, colour, stripes, *sizes in KINDS[kind][1]:
        ahead, length, width, bottom, top = np.multiply(sizes, height_m)
        centre = x + ahead * cos, y + ahead * sin, (bottom + top) / 2
        halves = length / 2, width / 2, (top - bottom) / 2
        shades = (*colour, np.dot(colour, GREY_WEIGHTS))
        parts.append((*centre, *halves, cos, sin, shades, stripes, shape, kind != "floor_tag" and not bottom))
    return np.array(parts, PART)
