"""The lidar's returns, and from them and the vehicle's state, the observation."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import IDLE
from tiller.envs.core.jit import kernel, share
from tiller.envs.core.rng import normal, uniform
from tiller.envs.navigate.observation import read_lidar, read_state
from tiller.envs.physics.geometry import rotate
from tiller.envs.physics.scenery import Scenery, cast_at_scenery
from tiller.envs.physics.shapes import cast_at_shapes

VECTOR_WIDTH = 8  # rays are padded to a multiple, which leaves no slow remainder to a loop

share(read_lidar, read_state)


def ray_fan(angles: Array) -> Array:
    """Rows of cosines and sines."""
    padded = np.pad(angles, (0, -len(angles) % VECTOR_WIDTH), mode="edge")
    return np.array([np.cos(padded), np.sin(padded)], np.float32)


@kernel
def scan(env: Record, shapes: Array, lidar: Record, scenery: Scenery, fan: Array, rays: Array) -> None:
    """The true range of each ray, up to the lidar's, into `rays[2]`. The other two rows are scratch."""
    dx, dy, ranges = rays[0], rays[1], rays[2]
    cos, sin, longest = np.float32(env.cos), np.float32(env.sin), np.float32(lidar.range_m)
    for ray in range(len(ranges)):
        dx[ray], dy[ray] = rotate(fan[0, ray], fan[1, ray], cos, sin)  # type: ignore[arg-type]
        ranges[ray] = longest
    x, y = rotate(lidar.x_m, lidar.y_m, env.cos, env.sin)
    cast_at_shapes(shapes, env.x + x, env.y + y, dx, dy, ranges)
    cast_at_scenery(scenery, env.x + x, env.y + y, dx, dy, ranges)


@kernel
def corrupt(ranges: Array, lidar: Record, stream: Record, noisy: bool) -> None:
    """True ranges into what a lidar reports."""
    longest, shortest = np.float32(lidar.range_m), lidar.min_range_m
    for ray in range(len(ranges)):
        distance = ranges[ray] + (lidar.noise_m * normal(stream) if noisy else 0.0)
        ranges[ray] = math.inf if ranges[ray] >= longest else distance if distance >= shortest else -math.inf
    if noisy and lidar.dropout:
        # The gaps between lost returns are geometric, which takes one draw a loss and not one a ray.
        per_log = 1 / math.log(1 - lidar.dropout)
        lost = math.log(1 - uniform(stream, 0, 1)) * per_log
        while lost < len(ranges):
            ranges[int(lost)] = math.nan
            lost = int(lost) + 1 + math.log(1 - uniform(stream, 0, 1)) * per_log


@kernel
def sense(
    state: Array,
    shapes: Array,
    vehicles: Array,
    noisy: bool,
    scenery: Scenery,
    beams: tuple[Array, Array, Array],
    rays: Array,
    nearness: Array,
    states: Array,
    raw_ranges: Array,
) -> None:
    vehicle = vehicles[0]
    fan, beam_numbers, sectors = beams
    for i in range(len(state)):
        env = state[i]
        if env.phase == IDLE:
            continue
        scan(env, shapes[i, : env.shape_count], vehicle.lidar, scenery, fan, rays)
        corrupt(rays[2, : len(sectors)], vehicle.lidar, env.noise, noisy)
        for ray in range(raw_ranges.shape[1]):
            raw_ranges[i, ray] = rays[2, ray]
        read_lidar(vehicle, rays[2], beam_numbers, sectors, nearness[i])
        goal = rotate(env.goal_x - env.x, env.goal_y - env.y, env.cos, -env.sin)
        read_state(vehicle, goal, (env.v, env.w), (env.command[0], env.command[1]), states[i])
