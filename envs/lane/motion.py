"""Driving: the wheels, the lane that the robot is in, contact, the reward and the end of an episode."""

import math

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import RUNNING, Outcome, terminate, truncate
from tiller.envs.core.jit import kernel, share
from tiller.envs.lane.blockers import come_and_go, nearness
from tiller.envs.lane.looks import next_frame
from tiller.envs.lane.options import HALF_LANE, LANE_CENTRE, pace_mps
from tiller.envs.lane.road import (
    EAST_OF,
    NORTH_OF,
    TURNS,
    exits_at,
    has_lane,
    joined,
    lane_ahead,
    lane_length,
    locate,
)
from tiller.envs.lane.state import ALIGNMENT, COLLISION, OFFSET, PROGRESS
from tiller.envs.physics.geometry import box_to_box, norm, point_to_box, rotate
from tiller.envs.physics.kinematics import command_in_force, roll, substeps

SUBSTEP_S = 1 / 60
EPISODE_S = 60.0
SUCCESS_LANE_SHARE = 0.95
SUCCESS_PACE_SHARE = 1 / 3  # which is 0.2 m/s for the Duckiebot
HEADING_WEIGHT = 0.2  # tiles of offset that count as one radian, in telling a crossing's lanes apart
BEND_DISTANCES = (0.25, 0.5, 1.0)  # in tiles
HINTS = ("offset", "heading_error", "bend_near", "bend_middle", "bend_far", "speed", "turn_rate")
OFFSET_HINT, HEADING_HINT, FIRST_BEND_HINT, _, _, SPEED_HINT, TURN_HINT = range(len(HINTS))
HINT_ANGLE_RAD = 0.5

share(pace_mps)


@kernel
def advance(
    state: Array,
    grids: Array,
    parts: Array,
    blockers: Array,
    vehicles: Array,
    settings: Array,
    tile_m: float,
    period_s: float,
) -> None:
    vehicle, weights = vehicles[0], settings[0]
    count = substeps(period_s, SUBSTEP_S)
    step_s = period_s / count
    for i in range(len(state)):
        env, tiles = state[i], grids[i % len(grids)]
        if env.phase != RUNNING:
            continue
        near = touches(env, parts[i], vehicle, 2 * vehicle.max_speed_mps * period_s + vehicle.radius_m)
        for _ in range(count):
            _roll(env, step_s)
            on_course = track_lane(env, tiles, vehicle, tile_m)
            in_lane = _score(env, vehicle, weights, tile_m, step_s, period_s)
            if near and touches(env, parts[i], vehicle, 0.0):
                terminate(env, Outcome.COLLISION)
            elif on_course and in_lane and _at_dead_end(env, tiles, vehicle, tile_m):
                truncate(env, Outcome.SUCCESS if _kept_lane(env) else Outcome.OFF_COURSE)
            elif not on_course or off_road(env, tiles, vehicle, tile_m):
                terminate(env, Outcome.OFF_COURSE)
            if env.terminated or env.truncated:
                break
        if env.terminated:
            env.terms[COLLISION] -= weights.collision_penalty
        elif not env.truncated and env.time_s > EPISODE_S - step_s / 2:
            brisk = env.lane_distance_m >= SUCCESS_PACE_SHARE * pace_mps(vehicle, tile_m) * env.time_s
            truncate(env, Outcome.SUCCESS if brisk and _kept_lane(env) else Outcome.TIMEOUT)
        if env.blocked and not env.terminated:
            come_and_go(env, tiles, parts[i], blockers, tile_m, period_s)
        env.nearness = nearness(env, tiles, parts[i], vehicle, tile_m)
        next_frame(env)


@kernel
def _roll(env: Record, step_s: float) -> None:
    v, w = command_in_force(env, step_s, env.drive.delay_s)
    env.distance_m += roll(env, v, w, step_s)[0]
    env.heading = wrapped(env.heading)
    env.time_s += step_s


@kernel
def track_lane(env: Record, tiles: Array, vehicle: Record, tile_m: float) -> bool:
    """Follow the axle from tile to tile and measure its place in the lane. False once it leaves the road.

    The lane keeps the direction in which the episode began, so turning round never makes the other one right.
    """
    x = (env.x + env.drive.pivot_m * math.cos(env.heading)) / tile_m - 0.5 - env.column
    y = (env.y + env.drive.pivot_m * math.sin(env.heading)) / tile_m - 0.5 - env.row
    for side in range(4):
        if x * EAST_OF[side] + y * NORTH_OF[side] > 0.5:
            if not joined(tiles, env.column, env.row, side):
                return False
            env.backed_in = (side == env.door) != env.backed_in
            env.column, env.row = env.column + EAST_OF[side], env.row + NORTH_OF[side]
            env.door = (side + 2) % 4
            x, y = x - EAST_OF[side], y - NORTH_OF[side]
    exits, least = exits_at(tiles, env.column, env.row), math.inf
    for turn in TURNS:
        facing = (env.door - turn if env.backed_in else env.door + 2) % 4
        if has_lane(exits, facing, turn):
            offset, direction, behind = locate(x, y, facing, turn)
            error = wrapped(env.heading - direction)
            misfit = norm(offset, HEADING_WEIGHT * error)
            if misfit < least:
                least = misfit
                env.facing, env.turn, env.share = facing, turn, behind
                env.offset_m, env.heading_error = offset * tile_m, error
    return bool(abs(env.offset_m / tile_m - LANE_CENTRE) < 0.5)


@kernel
def off_road(env: Record, tiles: Array, vehicle: Record, tile_m: float) -> bool:
    """Whether the middle of the front or of either side is over a tile with no road."""
    cos, sin = math.cos(env.heading), math.sin(env.heading)
    for ahead, left in ((vehicle.length_m / 2, 0.0), (0.0, vehicle.width_m / 2), (0.0, -vehicle.width_m / 2)):
        x, y = rotate(ahead, left, cos, sin)
        if not exits_at(tiles, math.floor((env.x + x) / tile_m), math.floor((env.y + y) / tile_m)):
            return True
    return False


@kernel
def touches(env: Record, parts: Array, vehicle: Record, margin_m: float) -> bool:
    """Whether a solid part is within the margin. A round part's footprint is the circle round it."""
    half_x, half_y = vehicle.length_m / 2, vehicle.width_m / 2
    for k in range(env.part_count):
        part = parts[k]
        x, y = part.x - env.x, part.y - env.y
        if not part.solid or max(abs(x), abs(y)) > vehicle.radius_m + part.half_x + part.half_y + margin_m:
            continue
        cos, sin = math.cos(env.heading), math.sin(env.heading)
        x, y = rotate(x, y, cos, -sin)
        cos, sin = rotate(float(part.cos), float(part.sin), cos, -sin)
        corner_m = half_x if vehicle.round else 0.0  # a circle is a point, widened
        body_x, body_y = half_x - corner_m, half_y - corner_m
        if part.round:
            gap = point_to_box(x, y, body_x, body_y) - max(part.half_x, part.half_y)
        else:
            gap = box_to_box(x, y, cos, sin, float(part.half_x), float(part.half_y), body_x, body_y)
        if gap <= margin_m + corner_m:
            return True
    return False


@kernel
def _score(
    env: Record, vehicle: Record, weights: Record, tile_m: float, step_s: float, period_s: float
) -> bool:
    """Add a substep to the reward and the metrics. Returns whether it was in the right lane."""
    alignment, edges = math.cos(env.heading_error), abs(env.offset_m) / (HALF_LANE * tile_m)
    in_lane = edges <= 1 and alignment > 0
    progress_m = env.v * alignment * step_s
    if not in_lane:
        env.wrong_lane_s += step_s
        progress_m = min(progress_m, 0.0)  # ground lost always counts, so no detour can sell a stretch twice
    env.lane_distance_m += progress_m
    env.offset_m_s += abs(env.offset_m) * step_s
    env.heading_error_s += abs(env.heading_error) * step_s
    env.terms[PROGRESS] += weights.progress_reward * progress_m / (vehicle.max_speed_mps * period_s)
    env.terms[OFFSET] -= weights.offset_penalty * edges * step_s / period_s
    env.terms[ALIGNMENT] -= weights.alignment_penalty * (1 - alignment) * step_s / period_s
    return bool(in_lane)


@kernel
def _at_dead_end(env: Record, tiles: Array, vehicle: Record, tile_m: float) -> bool:
    remaining_m = (1 - env.share) * lane_length(env.turn) * tile_m
    return remaining_m < vehicle.length_m and not joined(tiles, env.column, env.row, env.facing + env.turn)


@kernel
def _kept_lane(env: Record) -> bool:
    return bool(env.wrong_lane_s <= (1 - SUCCESS_LANE_SHARE) * env.time_s)


@kernel
def write_hints(state: Array, grids: Array, vehicles: Array, tile_m: float, hints: Array) -> None:
    for i in range(len(state)):
        env, tiles = state[i], grids[i % len(grids)]
        hints[i, OFFSET_HINT] = 2 * env.offset_m / (HALF_LANE * tile_m)
        hints[i, HEADING_HINT] = env.heading_error / HINT_ANGLE_RAD
        for k, distance in enumerate(BEND_DISTANCES):
            hints[i, FIRST_BEND_HINT + k] = lane_ahead(env, tiles, distance, 0.0)[2] / math.sqrt(distance)
        hints[i, SPEED_HINT] = 2 * env.v / vehicles[0].max_speed_mps
        hints[i, TURN_HINT] = 4 * env.w / vehicles[0].max_turn_radps
