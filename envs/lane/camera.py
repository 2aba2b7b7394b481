"""The robot's camera, at any size, one colour channel at a time. Lengths are in tiles."""

import math
from functools import cache

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH, IDLE
from tiller.envs.core.jit import kernel, share
from tiller.envs.lane import optics
from tiller.envs.lane.ground_paint import paint_ground, paint_walls
from tiller.envs.lane.object_paint import paint_part
from tiller.envs.lane.observation import METERED_PIXELS, tone
from tiller.envs.lane.optics import (
    ACROSS,
    ACROSS_STEP,
    DOWN,
    DOWN_STEP,
    INSIDE,
    RADIUS_SQUARED,
    Lens,
)
from tiller.envs.lane.options import FRAME_PX
from tiller.envs.lane.state import GREY
from tiller.envs.lane.strip import HALF, ONE, STRIP, STRIP_PX, TINY, ZERO, Vector, View, ray_of, single
from tiller.envs.physics.geometry import rotate
from tiller.envs.render import projection

FRAME_SIZE = (FRAME_PX, FRAME_PX)
BRIGHTEST = single(255)
GLARE_SHARPNESS = single(6)

# The collage and the noise; then a strip, and the frame's depths, shades and bytes, to work in.
Kit = tuple[Array, Array, Array, Array, Array, Array]

share(tone)


def kit_for(size: projection.Size) -> Kit:
    """Each thread needs its own."""
    count = size[0] * size[1]
    depths, shades = optics.aligned((2, optics.padded(count)), np.float32)
    strips, plane = optics.aligned((1,), STRIP), optics.aligned((count,), np.uint8)
    return optics.collage(), optics.noise_for(count), strips, depths, shades, plane


@cache
def frame_kit(thread: int) -> Kit:
    """For observations, which are too quick to make a kit for each."""
    return kit_for(FRAME_SIZE)


@kernel
def watch(
    state: Array,
    grids: Array,
    parts: Array,
    tile_m: float,
    lenses: Lens,
    kit: Kit,
    stacks: Array,
    frames: Array,
) -> None:
    """Push a grey frame onto each stack and copy it to `frames`. A pixel's four frames are one word."""
    grey = kit[-1]
    for number in range(len(lenses[0])):  # a lens at a time, which keeps its table in the cache
        lens = lenses[0][number], lenses[1][number]
        for i in range(len(state)):
            env = state[i]
            if env.phase != IDLE and env.look.lens == number:
                _render(env, grids[i % len(grids)], parts[i], tile_m, lens, FRAME_PX, GREY, kit, grey)
                _push(
                    grey,
                    env.phase == FRESH,
                    stacks[i].reshape(-1).view(np.uint32),
                    frames[i].reshape(-1).view(np.uint32),
                )


@kernel
def photograph(
    state: Array, grids: Array, parts: Array, tile_m: float, lenses: Lens, width: int, kit: Kit, images: Array
) -> None:
    """`images` is environments x pixels x RGB."""
    plane = kit[-1]
    for i in range(len(state)):
        env = state[i]
        if env.phase != IDLE:
            lens = lenses[0][env.look.lens], lenses[1][env.look.lens]
            for channel in range(GREY):
                _render(env, grids[i % len(grids)], parts[i], tile_m, lens, width, channel, kit, plane)
                for k in range(len(plane)):
                    images[i, k, channel] = plane[k]


@kernel
def _render(
    env: Record,
    tiles: Array,
    parts: Array,
    tile_m: float,
    lens: Lens,
    width: int,
    channel: int,
    kit: Kit,
    plane: Array,
) -> None:
    collage, noise, strips, depths, shades, _ = kit
    look, view, table, strip = env.look, _view(env, tile_m), lens[0], strips[0]
    for start in range(0, len(shades), STRIP_PX):
        on_ground = _cast(strip, view, look.sight, table[ACROSS, start:], table[DOWN, start:])
        if on_ground < STRIP_PX:
            paint_walls(strip, look, channel, collage[channel])
        if on_ground:
            steps = table[ACROSS_STEP, start:], table[DOWN_STEP, start:]
            paint_ground(strip, look, channel, collage[channel], tiles, view, steps)
        _keep(strip, depths[start:], shades[start:])
    for k in range(env.part_count):
        paint_part(parts[k], channel, single(1 / tile_m), view, lens, width, depths, shades)
    _light(look, channel, view, table, shades)
    _develop(look, table, width, noise[env.noise_at + channel :], shades[: len(plane)], plane)


@kernel
def _view(env: Record, tile_m: float) -> View:
    look = env.look
    x, y = rotate(float(look.x), float(look.y), math.cos(env.heading), math.sin(env.heading))
    eye = single(env.x / tile_m + x), single(env.y / tile_m + y), look.height
    cos, sin = math.cos(env.heading + look.yaw), math.sin(env.heading + look.yaw)
    level, dip = math.cos(look.pitch + env.jolt), math.sin(look.pitch + env.jolt)
    ahead, right, down = (level * cos, level * sin, -dip), (sin, -cos, 0.0), (-dip * cos, -dip * sin, -level)
    cos, sin = look.zoom * math.cos(look.roll), look.zoom * math.sin(look.roll)
    right, down = _mix(right, cos, down, sin), _mix(right, -sin, down, cos)
    return eye, right, down, _mix(_mix(ahead, 1.0, right, look.shift_across), 1.0, down, look.shift_down)


@kernel
def _mix(one: Vector, of_one: float, other: Vector, of_other: float) -> Vector:
    x, y = one[0] * of_one + other[0] * of_other, one[1] * of_one + other[1] * of_other
    return single(x), single(y), single(one[2] * of_one + other[2] * of_other)


@kernel
def _cast(strip: Record, view: View, sight: float, acrosses: Array, downs: Array) -> int:
    """Follow each pixel's ray to the ground or else the room's walls. Returns how many meet the ground."""
    eye, on_ground = view[0], np.int32(0)
    for k in range(STRIP_PX):
        x, y, z = ray_of(view, acrosses[k], downs[k])
        depth = min(eye[2] / max(-z, TINY), sight)
        strip.ray_x[k], strip.ray_y[k], strip.ray_z[k], strip.depth[k] = x, y, z, depth
        strip.x[k], strip.y[k] = eye[0] + x * depth, eye[1] + y * depth
        on_ground = np.int32(on_ground + (depth < sight))
    return int(on_ground)


@kernel
def _keep(strip: Record, depths: Array, shades: Array) -> None:
    for k in range(STRIP_PX):
        depths[k], shades[k] = strip.depth[k], strip.shade[k]


@kernel
def _light(look: Record, channel: int, view: View, table: Array, lit: Array) -> None:
    """Exposure, dark corners, and glare from a window low in one direction."""
    light, vignette, glare = look.light[channel], look.vignette, look.glare
    glare_x, glare_y = single(math.cos(look.glare_heading)), single(math.sin(look.glare_heading))
    acrosses, downs, radii = table[ACROSS], table[DOWN], table[RADIUS_SQUARED]
    for k in range(len(lit)):
        x, y, z = ray_of(view, acrosses[k], downs[k])
        x, y = x - glare_x, y - glare_y
        sheen = glare / (ONE + x * x + y * y + GLARE_SHARPNESS * z * z)
        lit[k] = min((lit[k] + sheen) * light * (ONE - vignette * radii[k]), BRIGHTEST)
    if look.mask_across:
        by_across, by_down = look.mask_across, look.mask_down
        for k in range(len(lit)):
            lit[k] = lit[k] if acrosses[k] * by_across + downs[k] * by_down < ONE else ZERO


@kernel
def _develop(look: Record, table: Array, width: int, noise: Array, lit: Array, plane: Array) -> None:
    """Blur, noise and rounding. The pixels round the edge stay sharp."""
    blur, spread = look.blur, look.noise
    for k in range(width):
        for at in (k, len(plane) - 1 - k):
            plane[at] = _byte(lit[at] + spread * noise[at])
    above, left, middle, right, below = lit, lit[width - 1 :], lit[width:], lit[width + 1 :], lit[2 * width :]
    inside, noise, plane = table[INSIDE, width:], noise[width:], plane[width:]
    for k in range(len(below)):
        around = above[k] + left[k] + right[k] + below[k] - single(4) * middle[k]
        plane[k] = _byte(middle[k] + blur * inside[k] * around + spread * noise[k])


@kernel
def _byte(value: float) -> np.int32:
    return np.int32(min(max(value + HALF, ZERO), BRIGHTEST))


@kernel
def _push(grey: Array, fresh: bool, stack: Array, frames: Array) -> None:
    metered = grey[len(grey) - METERED_PIXELS :]
    total = total_squares = np.uint32(0)
    for k in range(len(metered)):
        total = np.uint32(total + metered[k])
        total_squares = np.uint32(total_squares + np.uint32(metered[k]) * metered[k])
    gain, offset = tone(float(total), float(total_squares))
    gain, offset = single(gain), single(offset) - HALF
    # Multiplying puts a value in the last byte of a little-endian word, or in all four.
    spread, kept = np.uint32(0x01010101 if fresh else 0x01000000), np.uint32(0 if fresh else 0x00FFFFFF)
    for k in range(len(grey)):
        word = np.uint32(_byte(single(grey[k]) * gain + offset)) * spread | (stack[k] >> np.uint32(8)) & kept
        stack[k] = word
        frames[k] = word
