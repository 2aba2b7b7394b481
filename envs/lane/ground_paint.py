"""The room's walls, the floor, and the road's markings averaged over the patch that each pixel covers.

Lengths are in tiles.
"""

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.lane.optics import COLLAGE_BITS, COLLAGE_PX
from tiller.envs.lane.options import TAPE_WIDTH
from tiller.envs.lane.road import ASPHALT, CROSSING, EXITS, GRASS
from tiller.envs.lane.strip import (
    HALF,
    ONE,
    PER_TEXEL,
    STRIP_PX,
    TINY,
    TWO,
    ZERO,
    Vector,
    View,
    fraction,
    single,
)
from tiller.envs.physics.geometry import rotate

RED_FROM = single(0.5 - TAPE_WIDTH)
ARC_PER_SKEW = single(np.pi / 8)  # makes sine minus cosine span a quarter of the centre line's circle
STEEP = single(1e4)  # lets a pixel's own side of a crossing outweigh the flags
EAST, NORTH, WEST, SOUTH = 1, 2, 4, 8  # in a tile's code
TEXELS_A_QUARTER_TURN = single(COLLAGE_PX / 4)
GROUP_PX = 16

Steps = tuple[Array, Array]  # each pixel's width and height, as slopes


@kernel
def paint_walls(strip: Record, look: Record, channel: int, collage: Array) -> None:
    rise, start, level, contrast = look.room_rise, look.room_at, look.room[channel], look.room_contrast
    for k in range(STRIP_PX):
        x, y = strip.ray_x[k], strip.ray_y[k]
        # A bearing that needs no arctangent: it grows steadily, by one each quarter turn.
        share = x / (abs(x) + abs(y) + TINY)
        bearing = ONE - share if y > ZERO else share - ONE
        slope = strip.ray_z[k] / np.sqrt(x * x + y * y + TINY)
        strip.texel_at[k] = _texel_at(start, bearing * TEXELS_A_QUARTER_TURN, slope * rise)
    for k in range(STRIP_PX):
        strip.texel[k] = collage[strip.texel_at[k]]
    for k in range(STRIP_PX):
        strip.shade[k] = level * (ONE + contrast * (single(strip.texel[k]) * PER_TEXEL - HALF))


@kernel
def paint_ground(
    strip: Record, look: Record, channel: int, collage: Array, tiles: Array, view: View, steps: Steps
) -> None:
    """Wherever it is nearer than the walls."""
    _find_tiles(strip, look, collage, tiles)
    _lay_tiles(strip, look, channel)
    kinds = np.uint8(0)
    for k in range(STRIP_PX):
        kinds = np.uint8(kinds | strip.tile[k])
    if kinds & EXITS:
        _measure_road(strip, look.bulge)
        _lay_tape(strip, look, channel, view, steps)
    if kinds & CROSSING:
        _lay_stop_lines(strip, look, channel, view, steps[1])


@kernel
def _texel_at(start: int, across: float, up: float) -> int:
    at = start + np.int32(np.floor(across)) + (np.int32(np.floor(up)) << COLLAGE_BITS)
    return at & (COLLAGE_PX**2 - 1)  # type: ignore[return-value]


@kernel
def _find_tiles(strip: Record, look: Record, collage: Array, tiles: Array) -> None:
    sight, scale, start = look.sight, look.floor_scale, look.room_at
    rows, columns = single(tiles.shape[0]), single(tiles.shape[1])
    for k in range(STRIP_PX):
        x, y = strip.x[k], strip.y[k]
        strip.texel_at[k] = _texel_at(start, (x + HALF * y) * scale, (y - HALF * x) * scale)
        column, row = np.floor(x), np.floor(y)
        strip.luck[k] = fraction(column * single(0.618) + row * single(0.377)) - HALF
        column, row = _within(column + ONE, ZERO, columns - ONE), _within(row + ONE, ZERO, rows - ONE)
        strip.tile_at[k] = np.int32(row * columns + column if strip.depth[k] < sight else ZERO)
    for k in range(STRIP_PX):
        strip.texel[k] = collage[strip.texel_at[k]]
    for first in range(0, STRIP_PX, GROUP_PX):
        _look_up(tiles, strip.tile_at[first:], strip.tile[first:])


@kernel
def _look_up(tiles: Array, places: Array, group: Array) -> None:
    """Neighbouring pixels mostly lie on one tile, and lookups cannot fill the vectors."""
    codes, unlike = tiles.flat, np.uint32(0)
    for k in range(GROUP_PX):
        unlike = np.uint32(unlike | (places[k] ^ places[0]))
    if unlike:
        for k in range(GROUP_PX):
            group[k] = codes[places[k]]
    else:
        code = codes[places[0]]
        for k in range(GROUP_PX):
            group[k] = code


@kernel
def _lay_tiles(strip: Record, look: Record, channel: int) -> None:
    """The bare ground, and how strongly tape would show on it."""
    road, floor, grass, sight = look.road[channel], look.floor[channel], look.grass[channel], look.sight
    contrast, grain, wear, shadows = look.floor_contrast, look.grain, look.wear, look.shadows
    for k in range(STRIP_PX):
        x, y, code, mottle = strip.x[k], strip.y[k], strip.tile[k], single(strip.texel[k]) * PER_TEXEL
        wall = strip.shade[k]  # read on every path, or the compiler gives up on vectors
        paved = road * (ONE + grain * (mottle + strip.luck[k] - HALF) * HALF)
        unpaved = (grass if code == GRASS else floor) * (ONE + contrast * (mottle - HALF))
        dimming = _zigzag(x * single(0.31) + y * single(0.17)) * _zigzag(y * single(0.41) - x * single(0.13))
        light = ONE - shadows * dimming
        ground = (paved if code & (EXITS | ASPHALT) else unpaved) * light
        strip.shade[k] = ground if strip.depth[k] < sight else wall
        strip.tape_strength[k] = light * (ONE - wear * mottle * mottle) if code & EXITS else ZERO


@kernel
def _measure_road(strip: Record, bulge: float) -> None:
    for k in range(STRIP_PX):
        x, y, code = fraction(strip.x[k]) - HALF, fraction(strip.y[k]) - HALF, strip.tile[k]
        # A bend is centred on the corner between its exits. A crossing bends round the nearest corner.
        # The flags are floats, since the compiler vectorises sums better than choices.
        east, north, west, south = (
            _flag(code, EAST),
            _flag(code, NORTH),
            _flag(code, WEST),
            _flag(code, SOUTH),
        )
        pull = STEEP * _flag(code, CROSSING)
        corner_x = np.copysign(HALF, east - HALF + pull * x)
        corner_y = np.copysign(HALF, north - HALF + pull * y)
        open_x, open_y = west + (east - west) * (corner_x + HALF), south + (north - south) * (corner_y + HALF)
        bends = open_x * open_y
        runs_x, runs_y = open_x - bends, ONE - open_x
        from_x, from_y = x - corner_x, y - corner_y
        radius = np.sqrt(from_x * from_x + from_y * from_y) + TINY
        normal_x, normal_y = from_x * bends / radius, from_y * bends / radius
        diagonal = TWO * normal_x * normal_y
        strip.sideways[k] = (
            bends * (radius * (ONE - bulge * diagonal * diagonal) - HALF) + runs_x * y + runs_y * x
        )
        strip.along[k] = (abs(normal_x) - abs(normal_y)) * ARC_PER_SKEW + runs_x * x + runs_y * y
        strip.normal_x[k], strip.normal_y[k] = normal_x + runs_y, normal_y + runs_x


@kernel
def _lay_tape(strip: Record, look: Record, channel: int, view: View, steps: Steps) -> None:
    white, yellow = look.white[channel] - look.road[channel], look.yellow[channel] - look.road[channel]
    inner, outer, misfit = look.white_inner, look.white_outer, TWO * look.misfit
    yellow_low, yellow_high = look.yellow_centre - look.yellow_half, look.yellow_centre + look.yellow_half
    dashes, half_period, dash_share = ONE / look.dash_period, HALF * look.dash_period, look.dash_share
    widths, heights = steps
    for k in range(STRIP_PX):
        # The sides of a pixel's patch, across the road and along it.
        normal = strip.normal_x[k], strip.normal_y[k]
        wide_across, long_across = _patch_side(strip, k, view, view[1], widths[k], normal)
        wide_down, long_down = _patch_side(strip, k, view, view[2], heights[k], normal)
        width = np.sqrt(wide_across * wide_across + wide_down * wide_down) + TINY
        length = abs(long_across) + abs(long_down) + TINY
        dash = _within(
            (dash_share - _zigzag(strip.along[k] * dashes)) * half_period / length + HALF, ZERO, ONE
        )
        dash += (dash_share - dash) * min(length * dashes, ONE)
        dash *= ZERO if strip.tile[k] & CROSSING else yellow
        place = strip.sideways[k] + misfit * strip.luck[k]
        middle = _cover(place, yellow_low, yellow_high, HALF * width) * dash
        edges = _cover(abs(place), inner, outer, HALF * width) * white
        strip.shade[k] += strip.tape_strength[k] * (edges + middle) / width


@kernel
def _lay_stop_lines(strip: Record, look: Record, channel: int, view: View, heights: Array) -> None:
    """One lies across each lane that enters a crossing."""
    red, inner = look.red[channel] - look.road[channel], look.white_inner
    for k in range(STRIP_PX):
        x, y, code = fraction(strip.x[k]) - HALF, fraction(strip.y[k]) - HALF, strip.tile[k]
        patch_x, patch_y = _patch_side(strip, k, view, view[2], heights[k], (ONE, ZERO))
        by_x, strength = abs(x) > abs(y), strip.tape_strength[k]
        side = (EAST if x > ZERO else WEST) if by_x else (NORTH if y > ZERO else SOUTH)
        lane = (y if x > ZERO else -y) if by_x else (-x if y > ZERO else x)
        patch = abs(patch_x if by_x else patch_y) + TINY
        redness = strength * _cover(max(abs(x), abs(y)), RED_FROM, ONE, HALF * patch) / patch
        stops = (code & CROSSING != 0) & (code & side != 0) & (lane > ZERO) & (lane < inner)
        strip.shade[k] += red * redness if stops else ZERO


@kernel
def _patch_side(
    strip: Record, k: int, view: View, axis: Vector, step: float, direction: tuple[float, float]
) -> tuple[float, float]:
    """How far a pixel's point on the ground moves, along a direction and to its left, as its ray takes
    this step along an axis of the camera.
    """
    depth = strip.depth[k]
    lift = depth * (axis[2] / view[0][2])
    x, y = axis[0] + strip.ray_x[k] * lift, axis[1] + strip.ray_y[k] * lift
    along, left = rotate(x, y, direction[0], -direction[1])
    return step * depth * along, step * depth * left


@kernel
def _cover(at: float, low: float, high: float, half_patch: float) -> float:
    """The length of a pixel's patch that lies between low and high."""
    return max(min(at + half_patch, high) - max(at - half_patch, low), ZERO)


@kernel
def _zigzag(value: float) -> float:
    """From 1 at whole numbers to 0 between them."""
    return abs(TWO * fraction(value) - ONE)


@kernel
def _flag(code: int, bit: int) -> float:
    return ONE if code & bit else ZERO


@kernel
def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
