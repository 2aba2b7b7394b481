"""Things in the robot's lane: how near the next one is, and those that training puts there for a while."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.lane.looks import paint
from tiller.envs.lane.objects import KINDS, PART, build_object
from tiller.envs.lane.options import TILE_M
from tiller.envs.lane.road import lane_ahead
from tiller.envs.lane.state import GREY
from tiller.envs.physics.geometry import norm, point_to_box, rotate

# Lengths are in tiles. A robot should slow from its top speed to rest between these gaps from its bumper.
SLOWING_GAP, STOPPING_GAP = 0.8, 0.4
SIGHT, SAMPLE_STEP = 1.3, 0.05  # along the lane
MARGIN_WIDTHS = 0.25  # of the vehicle: a thing this near to its side blocks it

BLOCKER_PARTS = 2
BLOCKER_KINDS = ("duckie", "duckie", "duckie", "duckie", "cone", "cone", "cone", "duckiebot", "barrier")
AHEAD = (1.2, 2.0)  # where one appears
# Its offset to the left. The others must not stop the robot: in the oncoming lane, and on the verge.
IN_LANE, ONCOMING, VERGE = (-0.19, 0.19), (0.33, 0.55), (-0.4, -0.28)
PAUSE_S, STAY_S, LONGEST_S = (0.0, 2.5), (1.2, 3.5), 6.0  # between two; once it is near; in all
BURIED_M = -10.0
POSED_SHARE, POSED_AHEAD, ANYWHERE = 0.85, (0.18, 1.1), (-0.45, 0.55)


def blocker_parts() -> Array:
    """Kinds x BLOCKER_PARTS, at the origin. A kind with one part has it twice."""
    built = (build_object(kind, 0, 0, 0, KINDS[kind][0]) for kind in BLOCKER_KINDS)
    return np.array([parts[[0, -1]] for parts in built], PART)


@kernel
def nearness(env: Record, tiles: Array, parts: Array, vehicle: Record, tile_m: float) -> float:
    """Of the first solid in the lane ahead: 0 at the slowing gap, 1 at the stopping gap, and more within."""
    bumper_x, bumper_y = env.x + env.cos * vehicle.length_m / 2, env.y + env.sin * vehicle.length_m / 2
    least_m = 1.001 * SLOWING_GAP * tile_m  # so that a clear lane rounds to exactly 0
    for k in range(env.clutter_from):
        part = parts[k]
        if (
            not part.solid
            or max(abs(part.x - bumper_x), abs(part.y - bumper_y)) > least_m + part.half_x + part.half_y
        ):
            continue
        gap_m = _gap_m(part, bumper_x, bumper_y)
        for step in range(2, round(SIGHT / SAMPLE_STEP) if gap_m < least_m else 0):
            x, y, _ = lane_ahead(env, tiles, step * SAMPLE_STEP, 0.0)
            if _gap_m(part, x * tile_m, y * tile_m) < (0.5 + MARGIN_WIDTHS) * vehicle.width_m:
                least_m = gap_m
                break
    return float(max(SLOWING_GAP - least_m / tile_m, 0.0) / (SLOWING_GAP - STOPPING_GAP))


@kernel
def _gap_m(part: Record, x: float, y: float) -> float:
    if part.round:
        return float(norm(x - part.x, y - part.y) - max(part.half_x, part.half_y))
    x, y = rotate(x - part.x, y - part.y, float(part.cos), -float(part.sin))
    return point_to_box(x, y, float(part.half_x), float(part.half_y))


@kernel
def come_and_go(
    env: Record, tiles: Array, parts: Array, kinds: Array, tile_m: float, period_s: float
) -> None:
    """Put a blocker ahead after each pause, and take it away once the robot has waited or passed."""
    dice, slots = env.layout, parts[env.clutter_from - BLOCKER_PARTS : env.clutter_from]
    env.blocker_s -= period_s
    if env.nearness > 0 and not env.waiting:
        env.waiting, env.blocker_s = True, uniform(dice, *STAY_S)
    behind = (slots[0].x - env.x) * env.cos + (slots[0].y - env.y) * env.sin < -0.3 * tile_m
    if env.blocker_s > 0 and not (slots[0].solid and behind and not env.waiting):
        return
    env.waiting = False
    if slots[0].solid:
        bury(slots)
        env.blocker_s = uniform(dice, *PAUSE_S)
        return
    low, high = (IN_LANE, IN_LANE, IN_LANE, IN_LANE, ONCOMING, VERGE)[integer(dice, 6)]
    x, y, _ = lane_ahead(env, tiles, uniform(dice, *AHEAD), uniform(dice, low, high))
    if norm(x * tile_m - env.x, y * tile_m - env.y) > SLOWING_GAP * tile_m:
        _place(dice, slots, kinds[integer(dice, len(kinds))], x * tile_m, y * tile_m, tile_m / TILE_M)
        env.blocker_s = LONGEST_S


@kernel
def pose(
    state: Array, grids: Array, parts: Array, kinds: Array, vehicle: Array, tile_m: float, nearnesses: Array
) -> None:
    """Put a blocker anywhere in view of most robots, for one frame, and write how near each is."""
    for i in range(len(state)):
        env, tiles, dice = state[i], grids[i % len(grids)], state[i].layout
        if uniform(dice, 0, 1) < POSED_SHARE:
            low, high = (IN_LANE, IN_LANE, IN_LANE, ONCOMING, VERGE, ANYWHERE)[integer(dice, 6)]
            x, y, _ = lane_ahead(env, tiles, uniform(dice, *POSED_AHEAD), uniform(dice, low, high))
            if not env.blocked:  # make room before the clutter
                for k in range(env.part_count - 1, env.clutter_from - 1, -1):
                    parts[i, k + BLOCKER_PARTS] = parts[i, k]
                env.part_count += BLOCKER_PARTS
                env.clutter_from += BLOCKER_PARTS
            slots = parts[i, env.clutter_from - BLOCKER_PARTS : env.clutter_from]
            _place(dice, slots, kinds[integer(dice, len(kinds))], x * tile_m, y * tile_m, tile_m / TILE_M)
        nearnesses[i] = nearness(env, tiles, parts[i], vehicle[0], tile_m)


@kernel
def bury(slots: Array) -> None:
    for k in range(len(slots)):
        part = slots[k]
        part.solid, part.z, part.cos = False, BURIED_M, 1.0
        part.half_x = part.half_y = part.half_z = 0.01


@kernel
def _place(dice: Record, slots: Array, kind: Array, x: float, y: float, scale: float) -> None:
    scale *= uniform(dice, 0.7, 1.35)
    angle, light, usual = uniform(dice, 0, 2 * math.pi), uniform(dice, 0.65, 1.1), uniform(dice, 0, 1) < 0.8
    cos, sin = math.cos(angle), math.sin(angle)
    for k in range(len(slots)):
        slots[k] = kind[k]
        part = slots[k]
        part.x, part.y, part.z = x + scale * cos * part.x, y + scale * sin * part.x, scale * part.z
        part.half_x, part.half_y, part.half_z = scale * part.half_x, scale * part.half_y, scale * part.half_z
        part.cos, part.sin = cos, sin
        for channel in range(GREY + 1):
            part.colour[channel] *= light
        if not usual:
            paint(part.colour, dice, (1.0, 1.0, 1.0), uniform(dice, 110.0, 235.0), 0.2)
            part.stripes = max(uniform(dice, -0.6, 0.6), 0.0)
