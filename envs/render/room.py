"""A lit room with a glossy floor, and a camera's frame of it."""

import cmath
import math
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.render import furniture, projection
from tiller.envs.render.furniture import Prism, log_uniform
from tiller.envs.render.panorama import (
    MAT,
    PRISM,
    SHADOW,
    SHADOW_COVER,
    SMOOTH,
    SOLID,
    SOLID_COVER,
    TAPE_COVER,
    Eye,
    Grid,
    Light,
    Surface,
    paint,
)
from tiller.envs.vehicles import Camera

OVERSAMPLING = 1.25
FINEST_STEP_RAD = 0.004  # a larger frame is the same picture, enlarged
MIRROR_COARSENESS = 2
STEEPEST_RAD = 1.55
PLAIN_LIGHT = Light(-0.2, 0.2, 0.7, 0.0, 0.0, 50.0)
PLAIN_BACKDROP = Surface(0.5, 0.55, 0.6)


@dataclass(frozen=True)
class Room:
    prisms: Array
    light: Light = PLAIN_LIGHT
    gloss: float = 0.0  # the share of light that the floor mirrors at a grazing angle
    roughness_rad: tuple[float, float] = (0.01, 0.01)  # the blur of reflections, upward and sideways
    penumbra_rad: float = 0.01


class Lens(NamedTuple):
    grid: Grid
    shape: tuple[int, int]  # of the panorama
    pixels: Array  # where each of the frame's lies in that


@lru_cache(maxsize=32)
def lens_of(camera: Camera, size: projection.Size, roll_rad: float = 0.0) -> Lens:
    middle, cos, sin = np.subtract(size, 1) / 2, math.cos(roll_rad), math.sin(roll_rad)
    rolled = (projection.pixel_grid(size) - middle) @ np.array([(cos, sin), (-sin, cos)]) + middle
    x, y, z = np.nan_to_num(projection.pixel_to_ray(camera, rolled, size), nan=0.5).transpose(2, 0, 1)
    angles = np.stack([np.arcsin(z).clip(-STEEPEST_RAD, STEEPEST_RAD), np.arctan2(y, x)], axis=-1)
    step = max(camera.width_px / size[0] / camera.focal_px / OVERSAMPLING, FINEST_STEP_RAD)
    first = angles.min(axis=(0, 1))
    pixels = ((angles - first) / step).astype(np.float32)
    rows, columns = (pixels.max(axis=(0, 1)) // MIRROR_COARSENESS + 1).astype(int) * MIRROR_COARSENESS
    return Lens((float(first[1]), float(first[0]), step), (int(columns), int(rows)), pixels)


def plain_room(floor: Surface, things: list[Prism]) -> Room:
    return Room(_packed(floor, 0.0, PLAIN_BACKDROP, things))


def lit_room(dice: Random, floor: Surface, things: list[Prism], middle: complex, reach_m: float) -> Room:
    """The things under random light, with lamps and stray shadows within reach of the middle."""

    def anywhere() -> complex:
        return middle + reach_m * complex(dice.uniform(-1, 1), dice.uniform(-1, 1))

    towards = cmath.rect(dice.uniform(0.1, 0.7), dice.uniform(-math.pi, math.pi))
    shades = dice.uniform(0.3, 0.9), dice.choice((0.0, 0.3, 0.6)), dice.choice((0.0, 0.0, 0.2, 0.6, 1.5))
    light = Light(towards.real, towards.imag, *shades, dice.choice((6.0, 10.0, 40.0)))
    extras = _shadows(dice, things, -towards / abs(towards)) if dice.random() < 0.85 else []
    for _ in range(round(dice.choice((0, 0, 0.3, 1.0)) * reach_m**2)):
        halves = log_uniform(dice, 0.15, 1.2), log_uniform(dice, 0.04, 0.6)
        taken = Surface(dice.uniform(0.2, 0.75) if dice.random() < 0.75 else -dice.uniform(0.5, 3), 0, 0)
        outline = halves, dice.uniform(0, math.pi), (0, 0)
        extras.append(furniture.prism(SHADOW, anywhere(), *outline, taken, dice.random() < 0.4))
    extras += [furniture.lamp(dice, anywhere()) for _ in range(round(dice.uniform(0, 0.8) * reach_m**2))]
    backdrop = furniture.surface(dice, furniture.GREYS, "clutter", dice.choice((0.0, 0.5, 1.0, 1.0)))
    backdrop = backdrop._replace(texels_per_m=backdrop.texels_per_m / light.backdrop_m)
    grain_rad = dice.choice((0, math.pi / 2, dice.uniform(0, math.pi)))
    sideways_rad = log_uniform(dice, 0.008, 0.06)
    return Room(
        _packed(floor, grain_rad, backdrop, things + extras),
        light,
        gloss=dice.choice((0, 0, 0.2, 0.4, 0.7)),
        roughness_rad=(sideways_rad * dice.uniform(1.2, 3.5), sideways_rad),
        penumbra_rad=log_uniform(dice, 0.004, 0.05),
    )


def _shadows(dice: Random, things: list[Prism], away: complex) -> list[Prism]:
    """Under each solid, and cast from it."""
    under, cast = Surface(dice.uniform(0.2, 0.8), 0, 0), Surface(dice.uniform(0.0, 0.7), 0, 0)
    stretch, angle, shadows = log_uniform(dice, 0.2, 2.0), cmath.phase(away), []
    for kind, rounded, x, y, half_x, half_y, cos, sin, bottom_m, top_m, *_ in things:
        if kind > SMOOTH or bottom_m > 0.8:
            continue
        if kind == SOLID or not bottom_m:
            outline = (half_x + 0.008, half_y + 0.008), math.atan2(sin, cos), (0, 0)
            shadows.append(furniture.prism(SHADOW, complex(x, y), *outline, under, bool(rounded)))
        if max(half_x, half_y) < 0.35 and bottom_m < 0.3:
            half_m, middle_m = min(half_x, half_y), stretch * (top_m + bottom_m) / 2
            outline = (stretch * (top_m - bottom_m) / 2 + half_m / 2, half_m), angle, (0, 0)
            shadows.append(furniture.prism(SHADOW, complex(x, y) + middle_m * away, *outline, cast))
    return shadows


def _packed(floor: Surface, grain_rad: float, backdrop: Surface, things: list[Prism]) -> Array:
    boundless = [furniture.prism(MAT, 0j, (1, 1), grain_rad, (0, 0), it) for it in (floor, backdrop)]
    return np.array(boundless + things, np.float32).view(PRISM)[:, 0]


def render(room: Room, bank: Array, lens: Lens, eye: Eye) -> tuple[Array, Array]:
    """The light that reaches each pixel, and the panorama's covers, which `through` maps onto those."""
    prisms = _in_view(room, lens, eye)
    colours, covers = _panorama(prisms, room.light, eye, lens.grid, bank, lens.shape)
    first_bearing, first_elevation, step = lens.grid
    floor = 1 - covers[..., SOLID_COVER]
    shadow = _blurred(covers[..., SHADOW_COVER], room.penumbra_rad / step / 2, room.penumbra_rad / step)
    colours *= cv2.merge([1 - floor * shadow] * 3)
    if room.gloss:
        coarse = MIRROR_COARSENESS
        below = min(math.ceil(-first_elevation / step / coarse), lens.shape[1] // coarse)
        lowest = -(first_elevation + (below * coarse - (coarse + 1) / 2) * step)
        grid, shape = (first_bearing + step / 2, lowest, coarse * step), (lens.shape[0] // coarse, below)
        mirror, _ = _panorama(prisms, room.light, (eye[0], eye[1], -eye[2], eye[3]), grid, bank, shape)
        mirror = _blurred(cv2.flip(mirror, 1), *(it / step / coarse for it in room.roughness_rad))
        rows = below * coarse
        # Schlick's approximation. Tape is duller than varnish, and the floor's own pattern breaks up a gleam.
        grazing = 1 + np.sin(first_elevation + step * np.arange(rows, dtype=np.float32))
        share = (
            room.gloss
            * (0.06 + 0.8 * grazing**5)
            * floor[:, :rows]
            * (1 - 0.6 * covers[:, :rows, TAPE_COVER])
        )
        ripple = (colours[:, :rows, 1] / (cv2.blur(colours[:, :rows, 1], (7, 7)) + 1e-4)).clip(0.5, 1.5)
        colours[:, :rows] *= cv2.merge([1 - share] * 3)
        colours[:, :rows] += cv2.merge([share * ripple] * 3) * cv2.resize(mirror, (rows, lens.shape[0]))
    return through(lens, colours), covers


def through(lens: Lens, panorama: Array) -> Array:
    return cv2.remap(
        panorama, lens.pixels[..., 0], lens.pixels[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )


def _in_view(room: Room, lens: Lens, eye: Eye) -> Array:
    prisms, half_rad = room.prisms, lens.shape[0] * lens.grid[2] / 2
    places = (prisms["x"] - eye[0] + 1j * (prisms["y"] - eye[1])) / cmath.rect(
        1, eye[3] + lens.grid[0] + half_rad
    )
    outside_m = np.abs(places.imag) * math.cos(half_rad) - places.real * math.sin(half_rad)
    kept = outside_m < prisms["half_x"] + prisms["half_y"]
    kept[:2] = True
    return np.asarray(prisms.view((np.float32, len(PRISM.names or ())))[kept].view(PRISM)[:, 0])


def _panorama(
    prisms: Array, light: Light, eye: Eye, grid: Grid, bank: Array, shape: tuple[int, int]
) -> tuple[Array, Array]:
    colours, covers = np.zeros((2, *shape, 3), np.float32)
    paint(prisms, light, eye, grid, bank, np.empty((6, max(shape[1], len(prisms)))), colours, covers)
    return colours, covers


def _blurred(plane: Array, upward_px: float, sideways_px: float) -> Array:
    """Two passes of a box, which is as good as a Gaussian and costs the same at any width."""
    size = 2 * round(upward_px) + 1, 2 * round(sideways_px) + 1
    return cv2.blur(cv2.blur(plane, size), size)
