"""The one rule by which every camera policy knows that it cannot see.

Whatever lies on a lens is out of focus, so its frame has no edges. So has a plain scene, but that is
evenly lit and well exposed, and a covered lens is dark, dazzled, shaded or red.
"""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array

CELLS = (32, 24)
SAMPLES = 4  # along each side of a cell
# Levels are of a cell's brightest channel, from 0 to 255.
BLACK, DARK, BRIGHT, WHITE = 16, 60, 225, 245
LEAST_EDGE = 3.0  # a cell's difference from its surroundings, which a step of 9 levels makes
EDGE_SHARE = 0.03  # of the cells; a horizon alone is twice that
NOISE_MEDIANS = 4.5  # noise reaches this many times the median difference
SURE_EDGE = 12.0  # and never this
SHADED_RATIO = 1.35  # of the bright side to the dim one
FLESH_RATIO = 1.6  # of red to green and blue, in light that has passed through a finger


def covered_lens(image: Array) -> str | None:
    """Why nothing can be seen in this RGB frame, or None if something can."""
    samples = cv2.resize(image, (SAMPLES * CELLS[0], SAMPLES * CELLS[1]))
    cells = cv2.resize(samples, CELLS, interpolation=cv2.INTER_AREA).astype(np.float32)
    red, green, blue = cv2.split(cells)
    levels = np.sort(cv2.max(red, cv2.max(green, blue)), axis=None)
    few = int(EDGE_SHARE * len(levels))
    dim, middle, bright = levels[few], levels[len(levels) // 2], levels[-few]
    # Where most of a frame is clipped, the rest has more noise than the median shows.
    if bright > BLACK and _has_edges(cells, SURE_EDGE if middle > WHITE else LEAST_EDGE):
        return None
    if middle > BRIGHT and green.mean() > BRIGHT / FLESH_RATIO:
        return "the camera is dazzled"
    if middle < DARK:
        return "the camera sees only darkness; its lens may be covered"
    if red.mean() > FLESH_RATIO * max(green.mean(), blue.mean()) or bright > SHADED_RATIO * dim:
        return "the camera sees only a blur; its lens may be covered"
    return None


def _has_edges(cells: Array, least: float) -> bool:
    # At the border, a blur cannot follow even a smooth slope.
    edges = cv2.absdiff(cells, cv2.blur(cells, (3, 3)))[1:-1, 1:-1]
    strongest = np.sort(np.maximum(np.maximum(edges[..., 0], edges[..., 1]), edges[..., 2]), axis=None)
    noise = NOISE_MEDIANS * strongest[len(strongest) // 2]
    return bool(strongest[-int(EDGE_SHARE * len(strongest))] > min(max(noise, least), SURE_EDGE))
