"""The camera's view: a red line on flat asphalt, under a plain sky."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import point_to_segment, rotate
from tiller.envs.render.projection import Size, pixel_grid, pixel_to_ground
from tiller.envs.vehicles import Camera

SKY, ASPHALT, RED = (165, 195, 225), (88, 90, 94), (205, 28, 34)


class Lens(NamedTuple):
    ground: Array  # each pixel's point
    spans: Array  # the least and greatest x in each row
    bare: Array  # the view with no line in it


@lru_cache(maxsize=4)
def lens_of(camera: Camera, size: Size) -> Lens:
    ground = pixel_to_ground(camera, pixel_grid(size), size)
    spans = np.stack([np.fmin.reduce(ground[..., 0], axis=1), np.fmax.reduce(ground[..., 0], axis=1)], axis=1)
    return Lens(ground, spans, np.where(np.isnan(ground[..., :1]), SKY, ASPHALT).astype(np.uint8))


@kernel
def paint(env: Record, points: Array, lens: Lens, rows: Array, frame: Array) -> None:
    """Paint the line on those rows of a bare frame."""
    ground, spans, _ = lens
    half_m = env.line_width_m / 2
    for row in rows:
        nearest_m, farthest_m = spans[row, 0] - half_m, spans[row, 1] + half_m
        if math.isnan(nearest_m):
            continue
        x2, y2 = _seen_from(env, points, env.count - 1)
        for station in range(env.count):
            x1, y1 = x2, y2
            x2, y2 = _seen_from(env, points, station)
            if max(x1, x2) < nearest_m or min(x1, x2) > farthest_m:
                continue
            right_m, left_m = min(y1, y2) - half_m, max(y1, y2) + half_m
            for column in range(frame.shape[1]):
                x, y = ground[row, column, 0], ground[row, column, 1]
                if right_m <= y <= left_m and point_to_segment(x, y, x1, y1, x2, y2) <= half_m:
                    frame[row, column, 0], frame[row, column, 1], frame[row, column, 2] = RED


@kernel
def _seen_from(env: Record, points: Array, station: int) -> tuple[float, float]:
    k = env.first + station
    return rotate(points[k, 0] - env.x, points[k, 1] - env.y, env.cos, -env.sin)
