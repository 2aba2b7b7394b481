"""The camera's view of the line: on plain asphalt, or on a patterned floor with shadows and glare."""

import math
from functools import lru_cache
from random import Random
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.line.tape import Tape
from tiller.envs.physics.geometry import norm, point_to_segment, rotate
from tiller.envs.render import furniture
from tiller.envs.render.panorama import DARKEST, Surface
from tiller.envs.render.projection import Size, pixel_grid, pixel_to_ground
from tiller.envs.render.textures import KINDS, VARIANTS, look_up
from tiller.envs.vehicles import Camera

SKY, ASPHALT = (165, 195, 225), (88, 90, 94)
LEAST_TAPE_CONTRAST = 2.5  # in the units of `Tape.likeness`: nobody lays tape on a floor of its own colour
LAMP_HEIGHTS, LAMP_SPACINGS = 12.0, 17.0  # in camera heights
SHADOW_TEXELS_A_LINE_WIDTH = 0.4


class Look(NamedTuple):
    """An episode's floor and light. Light is linear, and white is 1."""

    floor: Surface
    tape: tuple[float, float, float]
    gains: tuple[float, float, float] = (1.0, 1.0, 1.0)  # exposure and tint
    shadow: float = 0.0  # the share of light that one takes
    shadow_texture: int = 0
    shadow_hardness: float = 1.0
    glare: float = 0.0  # the light at the middle of a lamp's reflection
    glare_rad: float = 0.1
    noise: float = 0.0  # in grey levels


class Lens(NamedTuple):
    ground: Array  # each pixel's point
    spans: Array  # the least and greatest x in each row
    eye: tuple[float, float, float]
    pixel_rad: float


@lru_cache(maxsize=4)
def lens_of(camera: Camera, size: Size) -> Lens:
    ground = pixel_to_ground(camera, pixel_grid(size), size)
    spans = np.stack([np.fmin.reduce(ground[..., 0], axis=1), np.fmax.reduce(ground[..., 0], axis=1)], axis=1)
    return Lens(
        ground, spans, (camera.x_m, camera.y_m, camera.height_m), camera.width_px / size[0] / camera.focal_px
    )


@lru_cache(maxsize=1024)
def look_of(seed: int | None, tape: Tape) -> Look:
    """No seed gives the plain one."""
    red, green, blue = ((level / 255) ** 2 for level in tape.rgb)
    if seed is None:
        return Look(Surface(*((level / 255) ** 2 for level in ASPHALT)), (red, green, blue))  # type: ignore[arg-type]
    dice = Random(seed)
    while True:
        floor = furniture.floor_surface(dice)
        pair = np.array([[255 * np.sqrt(floor[:3]).clip(0, 1), tape.rgb]], np.uint8)
        if np.diff(tape.likeness(pair)).item() > LEAST_TAPE_CONTRAST:
            break
    exposure, warmth = dice.uniform(0.3, 1.1), dice.gauss(0.05, 0.12)
    return Look(
        floor._replace(contrast=min(floor.contrast, 1.0)),
        (red, green, blue),
        gains=(exposure * 2**warmth, exposure, exposure * 2 ** (-1.5 * warmth)),
        shadow=dice.uniform(0, 0.7),
        shadow_texture=KINDS.index("concrete") * VARIANTS + dice.randrange(VARIANTS),
        shadow_hardness=furniture.log_uniform(dice, 10, 300),
        glare=dice.choice((0, 1, 1)) * dice.uniform(0.1, 1.0),
        glare_rad=dice.uniform(0.03, 0.12),
        noise=dice.uniform(0, 4),
    )


@kernel
def paint(
    env: Record, points: Array, lens: Lens, look: Look, bank: Array, rows: Array, taped: Array, frame: Array
) -> None:
    """Paint those rows of the frame. `taped` is scratch, as long as one."""
    for row in rows:
        _cover(env, points, lens, row, taped)
        for column in range(len(taped)):
            x, y = lens.ground[row, column, 0], lens.ground[row, column, 1]
            if math.isnan(x):
                frame[row, column, 0], frame[row, column, 1], frame[row, column, 2] = SKY
                continue
            light = _light_from(env, lens, look, bank, x, y, taped[column])
            # Noise that depends only on the pixel and the step, whichever rows are painted.
            mixed = (row * 7919 + column * 104729 + env.steps * 1299709) & 0xFFFFFF
            dither = ((mixed * mixed >> 7) * 40503 >> 11 & 1023) / 1024
            for channel in range(3):
                level = 255 * math.sqrt(light[channel] * look.gains[channel]) + 3.5 * look.noise * (
                    dither - 0.5
                )
                frame[row, column, channel] = int(min(max(level + 0.5, 0.0), 255.0))


@kernel
def _cover(env: Record, points: Array, lens: Lens, row: int, taped: Array) -> None:
    """The share of each pixel of a row that is tape."""
    half_m = env.line_width_m / 2
    nearest_m, farthest_m = lens.spans[row, 0] - half_m, lens.spans[row, 1] + half_m
    for column in range(len(taped)):
        taped[column] = 0.0
    if math.isnan(nearest_m):
        return
    pixel_m = lens.pixel_rad * norm(nearest_m + half_m - lens.eye[0], lens.eye[2])
    x2, y2 = _seen_from(env, points, env.count - 1)
    for station in range(env.count):
        x1, y1 = x2, y2
        x2, y2 = _seen_from(env, points, station)
        if max(x1, x2) < nearest_m or min(x1, x2) > farthest_m:
            continue
        right_m, left_m = min(y1, y2) - half_m - pixel_m, max(y1, y2) + half_m + pixel_m
        for column in range(len(taped)):
            x, y = lens.ground[row, column, 0], lens.ground[row, column, 1]
            if right_m <= y <= left_m:
                inside = (half_m - point_to_segment(x, y, x1, y1, x2, y2)) / pixel_m + 0.5
                taped[column] = max(taped[column], min(inside, 2 * half_m / pixel_m, 1.0))


@kernel
def _light_from(
    env: Record, lens: Lens, look: Look, bank: Array, ahead: float, left: float, taped: float
) -> tuple[float, float, float]:
    floor, height_m, lit, gleam = look.floor, lens.eye[2], 1.0, 0.0
    dx, dy = rotate(ahead - lens.eye[0], left - lens.eye[1], env.cos, env.sin)
    x, y = rotate(ahead, left, env.cos, env.sin)
    x, y, range_m = env.x + x, env.y + y, math.sqrt(dx * dx + dy * dy + height_m**2)
    scale, size_m = floor.texels_per_m, range_m * lens.pixel_rad * min(1 + 0.1 * range_m / height_m, 2.5)
    red, green, blue = look_up(bank[floor.texture], x * scale, y * scale, size_m * scale)
    if look.shadow:
        scale = SHADOW_TEXELS_A_LINE_WIDTH / env.line_width_m
        depth = look_up(bank[look.shadow_texture], x * scale, y * scale, 4.0)[0]
        lit -= look.shadow * min(max(depth * look.shadow_hardness, 0.0), 1.0)
    if look.glare:
        # The mirrored ray meets a ceiling with a grid of lamps.
        spacing_m = LAMP_SPACINGS * height_m
        u, v = (x + LAMP_HEIGHTS * dx) / spacing_m % 1 - 0.5, (y + LAMP_HEIGHTS * dy) / spacing_m % 1 - 0.5
        miss_rad = norm(u, v) * spacing_m / ((1 + LAMP_HEIGHTS) * range_m)
        gleam = (
            look.glare * math.exp(-((miss_rad / look.glare_rad) ** 2)) * min(3 * height_m / range_m, 1.0) ** 2
        )
    bare, tape, gleam = (1 - taped) * lit, taped * lit, gleam * (1 - 0.6 * taped)
    return (
        bare * floor.red * max(1 + floor.contrast * red, DARKEST) + tape * look.tape[0] + gleam,
        bare * floor.green * max(1 + floor.contrast * green, DARKEST) + tape * look.tape[1] + gleam,
        bare * floor.blue * max(1 + floor.contrast * blue, DARKEST) + tape * look.tape[2] + gleam,
    )


@kernel
def _seen_from(env: Record, points: Array, station: int) -> tuple[float, float]:
    k = env.first + station
    return rotate(points[k, 0] - env.x, points[k, 1] - env.y, env.cos, -env.sin)
