"""The car's grey camera: upright obstacles on a textured, unevenly lit floor, between two taped edges."""

import math
from functools import lru_cache

import cv2
import numpy as np

from tiller.envs.car2d.state import HALF_ROAD_M
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer
from tiller.envs.physics.geometry import MISS, norm, rotate
from tiller.envs.physics.shapes import cast_at_shapes, point_to_shape
from tiller.envs.render import projection
from tiller.envs.vehicles import Camera

BEARINGS = 1024
TAPE_M = 0.04  # outside the road
WALL_M = 7.0  # the room's wall keeps this far off
WALL_CONTRAST = 0.8
TEXEL_M = 0.01
TEXELS = 256  # along each side; this and the next two are powers of two
WAVE_SAMPLES = 1024
GRAINS = 1 << 16

# Each pixel's nearest bearing in the fan, a row of the table for each pixel, and the fan.
Lens = tuple[Array, Array, Array]
# The table's columns: a ray's rise and level direction, and the squared distance from the image's centre.
SLOPE, AHEAD, LEFT, OFF_CENTRE = range(4)


def _patterns() -> tuple[Array, Array, Array]:
    """The floor's speckle and blotches, a wave, and the sensor's grain."""
    random = np.random.default_rng(0)
    blotches = cv2.resize(random.uniform(-1, 1, (TEXELS // 16,) * 2), (TEXELS, TEXELS))
    texture = (blotches + random.uniform(-1, 1, blotches.shape)) / 2
    wave = np.sin(np.linspace(0, 2 * math.pi, WAVE_SAMPLES, endpoint=False))
    return texture.astype(np.float32), wave.astype(np.float32), random.normal(size=GRAINS).astype(np.float32)


PATTERNS = _patterns()


@lru_cache(maxsize=4)
def lens_of(camera: Camera, size: projection.Size) -> Lens:
    pixels = projection.pixel_grid(size).reshape(-1, 2)
    rays = np.nan_to_num(projection.pixel_to_ray(camera, pixels, size), nan=1.0)
    bearings, level = np.arctan2(rays[:, 1], rays[:, 0]), np.hypot(rays[:, 0], rays[:, 1]).clip(1e-6)
    fan, step = np.linspace(bearings.min(), bearings.max() + 1e-6, BEARINGS, retstep=True)
    off_centre = 2 * (((pixels + 0.5) / size - 0.5) ** 2).sum(axis=1)
    table = np.stack([rays[:, 2] / level, np.cos(bearings), np.sin(bearings), off_centre], axis=1)
    nearest = ((bearings - fan[0]) / step).round().astype(np.uint16)
    return nearest, table.astype(np.float32), np.array([np.cos(fan), np.sin(fan)], np.float32)


@kernel
def photograph(
    state: Array,
    shapes: Array,
    vehicles: Array,
    scale: float,
    lens: Lens,
    patterns: tuple[Array, Array, Array],
    rays: Array,
    image: Array,
) -> None:
    """One environment into a flat image. `rays` is scratch: a row for each shape, and three more."""
    env, camera = state[0], vehicles[0].camera
    bearings, table, fan = lens
    texture, wave, grain = patterns
    look, shapes = env.look, shapes[: env.shape_count]
    x, y = rotate(camera.x_m, camera.y_m, env.cos, env.sin)
    eye = (env.x + x, env.y + y, camera.height_m)
    nearest, hits = rays[2], rays[3:]
    for ray in range(BEARINGS):
        rays[0, ray], rays[1, ray] = rotate(fan[0, ray], fan[1, ray], env.cos, env.sin)
        nearest[ray] = MISS
        for k in range(len(shapes)):
            hits[k, ray] = MISS
    cast_at_shapes(shapes, eye[0], eye[1], rays[0], rays[1], nearest)
    for k in range(len(shapes)):
        cast_at_shapes(shapes[k : k + 1], eye[0], eye[1], rays[0], rays[1], hits[k])
    first_grain, per_m, wall_m = integer(env.noise, GRAINS), 1 / scale, WALL_M * scale
    for pixel in range(len(image)):
        ray, slope, ahead, left = (
            bearings[pixel],
            table[pixel, SLOPE],
            table[pixel, AHEAD],
            table[pixel, LEFT],
        )
        slope -= env.car.pitch_error_rad * ahead * (1.0 + slope * slope)
        dx, dy = rotate(ahead, left, env.cos, env.sin)
        reach, level = min(eye[2] / -slope, wall_m) if slope < 0 else wall_m, -1.0
        if nearest[ray] < reach:
            reach, level = _obstacle(shapes, hits, ray, eye, (dx, dy, slope), reach)
        x, y = (eye[0] + dx * reach) * per_m, (eye[1] + dy * reach) * per_m
        if level < 0 and reach == wall_m:
            panel = texture[int(y * 2 + 99) & TEXELS - 1, int(slope * 9 + 99) & TEXELS - 1]
            level = look.floor * (1.0 + WALL_CONTRAST * panel)
        elif level < 0:
            taped = not env.open and HALF_ROAD_M <= abs(y) < HALF_ROAD_M + TAPE_M
            level = look.floor * (look.tape if taped else 1.0)
        level *= 1.0 + look.texture * texture[int(x / TEXEL_M) & TEXELS - 1, int(y / TEXEL_M) & TEXELS - 1]
        phase = look.light_phase + look.light_x * x + look.light_y * y
        level *= 1.0 + look.light * wave[int(phase * WAVE_SAMPLES) & WAVE_SAMPLES - 1]
        level *= 1.0 - look.vignette * table[pixel, OFF_CENTRE]
        image[pixel] = int(min(max(level + look.grain * grain[first_grain + pixel & GRAINS - 1], 0.0), 255.0))


@kernel
def _obstacle(
    shapes: Array,
    hits: Array,
    ray: int,
    eye: tuple[float, float, float],
    direction: tuple[float, float, float],
    reach: float,
) -> tuple[float, float]:
    """The level distance to the nearest side or top within reach, and its grey level, or else -1."""
    dx, dy, slope = direction
    level = -1.0
    for k in range(len(shapes)):
        shape: Record = shapes[k]
        side_m = hits[k, ray]
        if side_m >= reach:
            continue
        if eye[2] + slope * side_m <= shape.height_m:
            out_x, out_y = eye[0] + dx * side_m - shape.x, eye[1] + dy * side_m - shape.y
            reach, level = side_m, shape.colour[0] * (0.93 + 0.07 * out_y / norm(out_x, out_y))
        elif slope < 0:
            top_m = (shape.height_m - eye[2]) / slope
            if top_m < reach and point_to_shape(shape, eye[0] + dx * top_m, eye[1] + dy * top_m) <= 0:
                reach, level = top_m, 1.05 * shape.colour[0]
    return reach, level
