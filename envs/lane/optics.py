"""The tables that the renderer reads: lenses, a texture and noise."""

import math
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import DTypeLike

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.lane.strip import STRIP_PX
from tiller.envs.render import projection
from tiller.envs.vehicles import Camera

LENS_STRENGTHS = (1.0, 0.0, 0.0, 0.4, 0.8, 1.2)  # times the camera's own distortion; 0 is rectified
STEEPEST_SLOPE = 5.0  # stands in for the corners of a lens whose polynomial does not reach them
COLLAGE_BITS = 9
COLLAGE_PX = 1 << COLLAGE_BITS
NOISE_STARTS = 1 << 13
CACHE_LINE_BYTES = 64

# Rows of a lens's table, each with a value a pixel. A ray is (across, down, 1), right and down in the image.
ACROSS, DOWN, ACROSS_STEP, DOWN_STEP, RADIUS_SQUARED, INSIDE = range(6)
# Rows of its bounds: the least and the greatest slope in each column, then in each row.
COLUMN_LEAST, COLUMN_MOST, ROW_LEAST, ROW_MOST = range(4)

Lens = tuple[Array, Array]


@lru_cache(maxsize=2 * len(LENS_STRENGTHS))
def lens_of(camera: Camera, strength: float, size: projection.Size) -> Lens:
    width, height = size
    if not 2 <= min(size) <= max(size) <= 4096:
        raise UserError(f"a frame cannot be {width} x {height}; each side is from 2 to 4096 pixels")
    level = camera.model_copy(
        update={"pitch_deg": 0.0, "k1": strength * camera.k1, "k2": strength * camera.k2}
    )
    pixels = projection.pixel_grid(size)
    rays = projection.pixel_to_ray(level, pixels, size)
    from_middle = (pixels + 0.5) * 2 / size - 1
    slopes = np.where(np.isnan(rays[..., 1:]), STEEPEST_SLOPE * from_middle, -rays[..., 1:] / rays[..., :1])
    across, down = slopes[..., 0], slopes[..., 1]
    inside = np.pad(np.ones((height - 2, width - 2)), 1)
    steps = np.gradient(across, axis=1), np.gradient(down, axis=0)
    table = np.stack([across, down, *steps, np.square(from_middle).mean(axis=-1), inside])
    bounds = np.full((4, max(size)), np.inf, np.float32)
    bounds[:2, :width] = across.min(axis=0), across.max(axis=0)
    bounds[2:, :height] = down.min(axis=1), down.max(axis=1)
    spare = padded(width * height) - width * height
    return np.pad(table.reshape(len(table), -1).astype(np.float32), ((0, 0), (0, spare)), "edge"), bounds


def padded(pixel_count: int) -> int:
    return math.ceil(pixel_count / STRIP_PX) * STRIP_PX


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line. NumPy's own do not, so that each vector of them straddles two."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE_BYTES)


@cache
def collage() -> Array:
    """Panels, bars and spots that repeat both ways: a flat plane each for red, green, blue and grey."""
    generator = np.random.default_rng(0)
    picture = np.full((COLLAGE_PX, COLLAGE_PX, 3), 128, np.uint8)
    for largest_px, count in ((160, 120), (60, 260), (24, 900), (8, 3000)):
        for _ in range(count):
            sides = generator.integers(1, largest_px, 2) // np.array([1, generator.choice((1, 1, 8))]) + 1
            height, width = generator.permutation(sides)
            top, left = generator.integers(0, COLLAGE_PX, 2)
            rows = (top + np.arange(height))[:, None] + (
                np.arange(width) * generator.choice((0, 0, 0, 0.5, -0.5))
            ).astype(int)
            colour = generator.uniform(0, 255) * generator.uniform(0.8, 1.2, 3)
            picture[rows % COLLAGE_PX, (left + np.arange(width)) % COLLAGE_PX] = colour.clip(0, 255)
    soft = cv2.GaussianBlur(picture, (0, 0), 0.7)
    planes = np.dstack([soft, cv2.cvtColor(soft, cv2.COLOR_RGB2GRAY)])
    return np.ascontiguousarray(planes.reshape(-1, 4).T)


@lru_cache(maxsize=4)
def noise_for(pixel_count: int) -> Array:
    """Standard normal draws, enough for a frame from any start."""
    return np.random.default_rng(1).standard_normal(pixel_count + NOISE_STARTS, np.float32)
