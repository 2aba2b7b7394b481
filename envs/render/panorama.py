"""A room of upright prisms, painted by bearing and elevation.

Along one bearing each prism is a span of ranges and a span of heights, so it is met once for a whole
column of pixels. Tape, rugs and shadows are prisms with no height. Light is linear, and white is 1.
"""

import math
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.physics.geometry import rotate
from tiller.envs.render.textures import look_up

# A SMOOTH solid is one slice of a rounded thing, and shows no top of its own.
SOLID, SMOOTH, MAT, TAPE, SHADOW = range(5)
# What covers each pixel, as shares. A shadow's share is negative in a patch of sunlight.
SOLID_COVER, TAPE_COVER, SHADOW_COVER = range(3)
NEAREST_M = 1e-3
FLOOR, BACKDROP = 0, 1  # a room's first two prisms, which have no outline
DARKEST = 0.04  # of a texel, as a share of its surface's colour
UNDERSIDE_LIGHT = 0.25


class Surface(NamedTuple):
    red: float  # of a shadow, the share of light that it takes
    green: float
    blue: float
    texture: int = 0
    texels_per_m: float = 1.0
    contrast: float = 0.0


OUTLINE = ("kind", "round", "x", "y", "half_x", "half_y", "cos", "sin", "bottom_m", "top_m")
PRISM = np.dtype([(name, np.float32) for name in OUTLINE + Surface._fields])


class Light(NamedTuple):
    x: float  # towards the light, with the length of its share of a wall's brightness
    y: float
    ambient: float
    foot_shade: float  # how much darker a thing is where it meets the floor
    fading_per_m: float
    backdrop_m: float  # the range at which the floor ends


Eye = tuple[float, float, float, float]  # x, y, height and heading
Grid = tuple[float, float, float]  # the first bearing, the first elevation, and the step of both


@kernel
def paint(
    prisms: Array,
    light: Light,
    eye: Eye,
    grid: Grid,
    bank: Array,
    scratch: Array,
    colours: Array,
    covers: Array,
) -> None:
    """Both outputs are bearings x elevations x 3. An eye below the floor sees the room's reflection.

    `scratch` has six rows, each as long as the elevations and as the prisms.
    """
    slopes, depths, owners, entries = scratch[0], scratch[1], scratch[2], scratch[3]
    rows, height_m, step = colours.shape[1], eye[2], grid[2]
    for row in range(rows):
        slopes[row] = math.tan(grid[1] + row * step)
    for column in range(len(colours)):
        bearing = eye[3] + grid[0] + column * step
        ray = eye[0], eye[1], math.cos(bearing), math.sin(bearing)
        for row in range(rows):
            on_floor = slopes[row] * light.backdrop_m < -height_m and height_m > 0
            depths[row] = height_m / -slopes[row] if on_floor else light.backdrop_m
            owners[row] = FLOOR if on_floor else BACKDROP
        for k in range(BACKDROP + 1, len(prisms)):
            prism = prisms[k]
            near_m, far_m = _span(prism, ray)
            entries[k], scratch[4, k] = near_m, far_m
            if near_m < far_m and prism.kind <= SMOOTH:
                scratch[5, k] = _side_light(prism, light, ray[0] + ray[2] * near_m, ray[1] + ray[3] * near_m)
                _occlude(prism, k, near_m, far_m, height_m, grid, rows, scratch)
        for row in range(rows):
            owner, depth = int(owners[row]), depths[row]
            prism, z = prisms[owner], height_m + slopes[row] * depth
            u, v = _on_plan(prism, ray, depth)
            lit, size_m = 1.0, depth * step
            if owner == FLOOR:
                size_m *= min(1 + 0.1 * depth / height_m, 2.5)
            elif owner == BACKDROP:
                u, v = bearing * depth, z
            elif depth <= entries[owner] or prism.kind == SMOOTH:
                u, v = u + v, z
                lit = scratch[5, owner] * (1 - light.foot_shade / (1 + 25 * z))
            elif z < prism.top_m - NEAREST_M:
                lit = UNDERSIDE_LIGHT
            _shade(
                prism, bank, u, v, size_m, lit / (1 + light.fading_per_m * depth), 1.0, colours[column, row]
            )
            covers[column, row, SOLID_COVER] = owner != FLOOR
            covers[column, row, TAPE_COVER] = covers[column, row, SHADOW_COVER] = 0.0
        for k in range(BACKDROP + 1, len(prisms)):
            if prisms[k].kind > SMOOTH and entries[k] < scratch[4, k] and height_m > 0:
                span = _row_of(grid, -height_m / entries[k]), _row_of(grid, -height_m / scratch[4, k])
                _lay_flat(prisms[k], light, ray, span, step, bank, scratch, colours[column], covers[column])


@kernel
def _span(prism: Record, ray: Eye) -> tuple[float, float]:
    """The ranges at which a level ray enters and leaves a footprint. They are out of order for a miss."""
    x, y = ray[0] - prism.x, ray[1] - prism.y
    if abs(x * ray[3] - y * ray[2]) > prism.half_x + prism.half_y:
        return 1.0, 0.0
    x, y = rotate(x, y, float(prism.cos), -float(prism.sin))
    dx, dy = rotate(ray[2], ray[3], float(prism.cos), -float(prism.sin))
    x, y, dx, dy = x / prism.half_x, y / prism.half_y, dx / prism.half_x + 1e-9, dy / prism.half_y + 1e-9
    if prism.round:
        middle = -(x * dx + y * dy) / (dx * dx + dy * dy)
        half = math.sqrt(max(middle * middle - (x * x + y * y - 1) / (dx * dx + dy * dy), 0.0))
        return max(middle - half, NEAREST_M), middle + half
    near_m = max(-x / dx - 1 / abs(dx), -y / dy - 1 / abs(dy))
    return max(near_m, NEAREST_M), min(-x / dx + 1 / abs(dx), -y / dy + 1 / abs(dy))


@kernel
def _on_plan(prism: Record, ray: Eye, depth: float) -> tuple[float, float]:
    x, y = ray[0] + ray[2] * depth - prism.x, ray[1] + ray[3] * depth - prism.y
    return rotate(x, y, float(prism.cos), -float(prism.sin))


@kernel
def _side_light(prism: Record, light: Light, x: float, y: float) -> float:
    x, y = rotate(x - prism.x, y - prism.y, float(prism.cos), -float(prism.sin))
    x, y = x / prism.half_x, y / prism.half_y
    if not prism.round:
        x, y = (math.copysign(1.0, x), 0.0) if abs(x) > abs(y) else (0.0, math.copysign(1.0, y))
    x, y = rotate(x, y, float(prism.cos), float(prism.sin))
    facing = x * light.x + y * light.y
    return light.ambient + max(facing, 0.3 * facing)


@kernel
def _row_of(grid: Grid, slope: float) -> float:
    return (math.atan(slope) - grid[1]) / grid[2]


@kernel
def _occlude(
    prism: Record,
    number: int,
    near_m: float,
    far_m: float,
    eye_m: float,
    grid: Grid,
    rows: int,
    scratch: Array,
) -> None:
    """Claim the rows in which this prism is the nearest so far."""
    slopes, depths, owners = scratch[0], scratch[1], scratch[2]
    below_m, above_m = prism.bottom_m - eye_m, prism.top_m - eye_m
    first = math.ceil(_row_of(grid, below_m / (near_m if below_m < 0 else far_m)))
    last = math.floor(_row_of(grid, above_m / (near_m if above_m > 0 else far_m)))
    for row in range(max(first, 0), min(last + 1, rows)):
        z = slopes[row] * near_m
        depth = near_m if below_m <= z <= above_m else (above_m if z > above_m else below_m) / slopes[row]
        if depth < depths[row]:
            depths[row], owners[row] = depth, number


@kernel
def _lay_flat(
    prism: Record,
    light: Light,
    ray: Eye,
    span: tuple[float, float],
    step: float,
    bank: Array,
    scratch: Array,
    colours: Array,
    covers: Array,
) -> None:
    for row in range(max(math.floor(span[0] + 0.5), 0), min(math.ceil(span[1] + 0.5), len(colours))):
        share, depth = min(span[1], row + 0.5) - max(span[0], row - 0.5), scratch[1, row]
        if scratch[2, row] != FLOOR:
            continue
        if prism.kind == SHADOW:
            if share * abs(prism.red) > abs(covers[row, SHADOW_COVER]):
                covers[row, SHADOW_COVER] = share * prism.red
            continue
        u, v = _on_plan(prism, ray, depth)
        _shade(
            prism, bank, u, v, 1.5 * depth * step, 1 / (1 + light.fading_per_m * depth), share, colours[row]
        )
        covers[row, TAPE_COVER] += share * ((prism.kind == TAPE) - covers[row, TAPE_COVER])


@kernel
def _shade(
    prism: Record, bank: Array, u: float, v: float, size_m: float, lit: float, share: float, colour: Array
) -> None:
    """Mix that share of a surface into a pixel that is `size_m` wide on it."""
    scale, contrast = prism.texels_per_m, prism.contrast
    red, green, blue = look_up(bank[int(prism.texture)], u * scale, v * scale, size_m * scale)
    colour[0] += share * (lit * prism.red * max(1 + contrast * red, DARKEST) - colour[0])
    colour[1] += share * (lit * prism.green * max(1 + contrast * green, DARKEST) - colour[1])
    colour[2] += share * (lit * prism.blue * max(1 + contrast * blue, DARKEST) - colour[2])
