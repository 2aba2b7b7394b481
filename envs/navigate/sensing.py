"""The lidar's returns, and from them and the vehicle's state, the observation."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH, IDLE
from tiller.envs.core.jit import kernel, share, share_module
from tiller.envs.core.rng import normal, uniform
from tiller.envs.navigate.observation import FAR_GOAL_RADII, read_lidar, read_state
from tiller.envs.navigate.perception import (
    changes,
    costmap,
    discs,
    movers,
    odometry,
    surroundings,
    tracks,
    ways,
)
from tiller.envs.navigate.perception.surroundings import Workspace, perceive
from tiller.envs.navigate.state import NO_TRIP
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.scenery import Scenery, cast_at_scenery
from tiller.envs.physics.shapes import cast_at_shapes
from tiller.envs.physics.sweep import sweep_discs, sweep_outlines, sweep_shapes

VECTOR_WIDTH = 8  # rays are padded to a multiple, which leaves no slow remainder to a loop
HINTS = 6
DENSE_RAYS = 64  # more than this many are swept

# `Site.tiles`, and the site's segments and discs in single precision.
Tiles = tuple[Array, Array, Array]

share(read_lidar, read_state)
share_module(changes, costmap, discs, movers, odometry, surroundings, tracks, ways)


def ray_fan(angles: Array) -> Array:
    """Rows of cosines and sines."""
    padded = np.pad(angles, (0, -len(angles) % VECTOR_WIDTH), mode="edge")
    return np.array([np.cos(padded), np.sin(padded)], np.float32)


@kernel
def _aim(env: Record, lidar: Record, fan: Array, rays: Array) -> tuple[float, float]:
    """Write each ray's direction and the lidar's range into the rows of `rays`. Returns the lidar's place."""
    dx, dy, ranges = rays[0], rays[1], rays[2]
    cos, sin, longest = np.float32(env.cos), np.float32(env.sin), np.float32(lidar.range_m)
    for ray in range(len(ranges)):
        dx[ray], dy[ray] = rotate(fan[0, ray], fan[1, ray], cos, sin)  # type: ignore[arg-type]
        ranges[ray] = longest
    x, y = rotate(lidar.x_m, lidar.y_m, env.cos, env.sin)
    return env.x + x, env.y + y


@kernel
def cast(env: Record, shapes: Array, lidar: Record, scenery: Scenery, fan: Array, rays: Array) -> None:
    """The true range of each ray of any fan, up to the lidar's, into `rays[2]`."""
    x, y = _aim(env, lidar, fan, rays)
    cast_at_shapes(shapes, x, y, rays[0], rays[1], rays[2])
    cast_at_scenery(scenery, x, y, rays[0], rays[1], rays[2])


@kernel
def _sweep(
    env: Record,
    shapes: Array,
    lidar: Record,
    scenery: Scenery,
    tiles: Tiles,
    fan: Array,
    rays: Array,
    count: int,
) -> None:
    """`cast`, for the lidar's own `count` evenly spread rays."""
    x, y = _aim(env, lidar, fan, rays)
    spacing = lidar.fov_rad / count
    sweep = x, y, env.heading + lidar.centre_rad + (spacing - lidar.fov_rad) / 2, spacing
    dx, dy, ranges = rays[0, :count], rays[1, :count], rays[2, :count]
    sweep_shapes(shapes, sweep, dx, dy, ranges)
    if env.trip != NO_TRIP and len(tiles[0]):
        span = tiles[0][env.trip]
        sweep_outlines(tiles[1][span[0] : span[1]], sweep, lidar.range_m, dx, dy, ranges)
        sweep_discs(tiles[2][span[2] : span[3]], sweep, lidar.range_m, dx, dy, ranges)
    elif env.trip != NO_TRIP:
        cast_at_scenery(scenery, x, y, dx, dy, ranges)


@kernel
def _corrupt(env: Record, lidar: Record, truth: Array, masked: Array, ranges: Array) -> None:
    """True ranges into what a lidar reports."""
    longest, shortest, noise_m = np.float32(lidar.range_m), lidar.min_range_m, env.range_noise_m
    stream, too_close = env.noise, env.too_close
    for ray in range(len(ranges)):
        distance = truth[ray] + (noise_m * normal(stream) if noise_m else 0.0)
        ranges[ray] = math.inf if truth[ray] >= longest else distance if distance >= shortest else too_close
    for k in range(len(masked)):
        ranges[masked[k]] = math.nan
    if env.dropout:
        # The gaps between lost returns are geometric, which takes one draw a loss and not one a ray.
        per_log = 1 / math.log(1 - env.dropout)
        lost = math.log(1 - uniform(stream, 0, 1)) * per_log
        while lost < len(ranges):
            ranges[int(lost)] = math.nan
            lost = int(lost) + 1 + math.log(1 - uniform(stream, 0, 1)) * per_log


@kernel
def scan(
    state: Array,
    shapes: Array,
    vehicles: Array,
    scenery: Scenery,
    tiles: Tiles,
    fan: Array,
    masked: Array,
    rays: Array,
    scans: Array,
) -> None:
    """`masked` lists the rays that see only the vehicle, and `rays` is scratch."""
    lidar, count = vehicles[0].lidar, scans.shape[1]
    for i in range(len(state)):
        env = state[i]
        if env.phase == IDLE:
            continue
        if count > DENSE_RAYS:
            _sweep(env, shapes[i, : env.shape_count], lidar, scenery, tiles, fan, rays, count)
        else:
            cast(env, shapes[i, : env.shape_count], lidar, scenery, fan, rays)
        _corrupt(env, lidar, rays[2], masked, scans[i])


@kernel
def _readings(env: Record) -> tuple[tuple[float, float], tuple[float, float], tuple[float, float]]:
    goal = rotate(env.aim_x - env.x, env.aim_y - env.y, env.cos, -env.sin)
    return goal, (env.sensed_v, env.sensed_w), (env.command[0], env.command[1])


@kernel
def observe(
    state: Array, vehicles: Array, scans: Array, pairs: tuple[Array, Array], nearness: Array, states: Array
) -> None:
    for i in range(len(state)):
        if state[i].phase != IDLE:
            goal, velocity, command = _readings(state[i])
            read_lidar(vehicles[0], scans[i], pairs[0], pairs[1], nearness[i])
            read_state(vehicles[0], goal, velocity, command, states[i])


@kernel
def observe_raw(state: Array, goals: Array, velocities: Array) -> None:
    for i in range(len(state)):
        if state[i].phase != IDLE:
            (ahead, left), (velocities[i, 0], velocities[i, 1]), _ = _readings(state[i])
            goals[i, 0], goals[i, 1] = math.sqrt(ahead * ahead + left * left), math.atan2(left, ahead)


@kernel
def observe_surroundings(
    state: Array,
    memories: Array,
    memory_bytes: Array,
    all_scales: Array,
    drives: Array,
    workspace: Workspace,
    scans: Array,
    parts: tuple[Array, Array, Array],
) -> None:
    for i in range(len(state)):
        env = state[i]
        if env.phase == IDLE:
            continue
        if env.phase == FRESH:
            for byte in range(memory_bytes.shape[1]):
                memory_bytes[i, byte] = 0
        rows = parts[0][i], parts[1][i], parts[2][i]
        perceive(
            memories[i], all_scales[0], drives[0], workspace, scans[i], _readings(env), env.period_s, rows
        )


@kernel
def write_hints(state: Array, vehicles: Array, hints: Array) -> None:
    """The walk that is left and its detour, the drive's response, and how many people are about."""
    scale_m = FAR_GOAL_RADII * vehicles[0].radius_m
    for i in range(len(state)):
        env, drive = state[i], state[i].drive
        detour_m = env.to_goal_m - norm(env.goal_x - env.x, env.goal_y - env.y)
        hints[i, 0], hints[i, 1] = (
            2 * env.to_goal_m / (env.to_goal_m + scale_m),
            min(2 * detour_m / scale_m, 2.0),
        )
        hints[i, 2], hints[i, 3], hints[i, 4] = 3 * drive.delay_s, 5 * drive.lag_s, 5 * drive.slip_s
        hints[i, 5] = env.people_count / 20
