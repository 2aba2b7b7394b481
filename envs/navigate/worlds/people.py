"""The people of an episode: where they start, and their velocities for the coming decision."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH, RUNNING
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.navigate.state import NO_TRIP
from tiller.envs.navigate.worlds.open_ground import bound
from tiller.envs.physics import movers
from tiller.envs.physics.geometry import norm
from tiller.envs.physics.scenery import Scenery, gap_to_point, range_along
from tiller.envs.physics.shapes import point_to_shape

CLEAR_START_M = 2.0  # nobody is this near to the vehicle's start, or enters a recording this near to it
MAX_PLACINGS = 60
HOPS = 3
RADII_M = (0.14, 0.32)  # as the lidar sees a person, where the vehicle's figures vary too

# The protocol for recorded pedestrians.
CROSSING_M, MEETING_S, TIME_LIMIT_S = 10.0, 3.0, 40.0

# Waypoints, and each walker's first and last row.
Walkers = tuple[Array, Array]


def walkers_of(waypoints: Array) -> Walkers:
    edges = (
        np.flatnonzero(np.diff(waypoints["walker"], prepend=-1, append=-1))
        if len(waypoints)
        else np.zeros(1, int)
    )
    return np.ascontiguousarray(waypoints), np.stack([edges[:-1], edges[1:] - 1], axis=1)


def most_at_once(walkers: Walkers) -> int:
    times, spans = walkers[0]["time_s"], walkers[1]
    entering, leaving = np.sort(times[spans[:, 0]]), np.sort(times[spans[:, 1]])
    present = np.arange(1, len(spans) + 1) - np.searchsorted(leaving, entering)
    return int(present.max(initial=0))


@kernel
def gather(
    state: Array,
    shapes: Array,
    people: Array,
    vehicles: Array,
    all_rules: Array,
    scenery: Scenery,
    starts: Array,
) -> None:
    """Put each new episode's simulated people on the floor that the vehicle is on."""
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH or not env.people_count:
            continue
        obstacles, crowd, count = shapes[i, : env.obstacle_count], shapes[i, env.obstacle_count :], 0
        for _ in range(env.people_count * MAX_PLACINGS):
            x, y = _somewhere(env, scenery, starts)
            gap_m = gap_to_point(scenery, x, y)
            for k in range(len(obstacles)):
                gap_m = min(gap_m, point_to_shape(obstacles[k], x, y))
            if gap_m < RADII_M[1] + movers.WALL_GAP_M:
                continue
            movers.enter(crowd, people[i], count, x, y, scenery, env.layout)
            if all_rules[0].spread and uniform(env.layout, 0, 1) < 0.3:
                crowd[count].half_x = crowd[count].half_y = uniform(env.layout, RADII_M[0], RADII_M[1])
            count += (
                norm(crowd[count].x - env.x, crowd[count].y - env.y) > CLEAR_START_M + vehicles[0].radius_m
            )
            if count == env.people_count:
                break
        env.people_count, env.shape_count = count, env.obstacle_count + count
        env.drift_mps = max(env.drift_mps, movers.FASTEST_MPS)
        _walk(env, shapes[i], people[i], vehicles[0], scenery, 0.0)


@kernel
def _somewhere(env: Record, scenery: Scenery, starts: Array) -> tuple[float, float]:
    """Within the bounds. On a site, it is a few straight walks from a point that is known to be floor."""
    stream, bounds = env.layout, env.bounds
    if env.trip == NO_TRIP or not len(starts):
        return uniform(stream, bounds[0], bounds[2]), uniform(stream, bounds[1], bounds[3])
    x, y = (env.x, env.y) if integer(stream, 2) else (env.goal_x, env.goal_y)
    for _ in range(MAX_PLACINGS):
        other = integer(stream, len(starts))
        if bounds[0] < starts[other, 0] < bounds[2] and bounds[1] < starts[other, 1] < bounds[3]:
            x, y = starts[other, 0], starts[other, 1]
            break
    for _ in range(HOPS):
        way = uniform(stream, -math.pi, math.pi)
        dx, dy = math.cos(way), math.sin(way)
        inside_m = min(
            ((bounds[2] if dx > 0 else bounds[0]) - x) / dx, ((bounds[3] if dy > 0 else bounds[1]) - y) / dy
        )
        hop_m = uniform(stream, 0, 0.9) * range_along(scenery, x, y, dx, dy, max(inside_m, 0.0))
        x, y = x + hop_m * dx, y + hop_m * dy
    return x, y


@kernel
def steer(state: Array, shapes: Array, people: Array, vehicles: Array, scenery: Scenery) -> None:
    for i in range(len(state)):
        env = state[i]
        if env.phase == RUNNING and env.people_count:
            _walk(env, shapes[i], people[i], vehicles[0], scenery, env.period_s)


@kernel
def _walk(
    env: Record, shapes: Array, people: Array, vehicle: Record, scenery: Scenery, period_s: float
) -> None:
    crowd, robot = (
        shapes[env.obstacle_count : env.obstacle_count + env.people_count],
        (env.x, env.y, vehicle.radius_m),
    )
    movers.walk(
        crowd, people, shapes[: env.obstacle_count], scenery, env.bounds, robot, env.physics, period_s
    )


@kernel
def cross_recording(state: Array, walkers: Walkers) -> bool:
    """A trip through where somebody is about to be. Returns whether each episode found a clear start."""
    waypoints, spans = walkers
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        env.trip, env.deadline_s = NO_TRIP, TIME_LIMIT_S
        for attempt in range(20 * MAX_PLACINGS + 1):
            if attempt == 20 * MAX_PLACINGS:
                return False
            met = waypoints[integer(env.layout, len(waypoints))]
            env.heading, env.clock_s = uniform(env.layout, -math.pi, math.pi), met.time_s - MEETING_S
            dx, dy = CROSSING_M / 2 * math.cos(env.heading), CROSSING_M / 2 * math.sin(env.heading)
            env.x, env.y, env.goal_x, env.goal_y = met.x - dx, met.y - dy, met.x + dx, met.y + dy
            nearest_m = math.inf
            for k in range(len(spans)):
                if waypoints[spans[k, 0]].time_s <= env.clock_s <= waypoints[spans[k, 1]].time_s:
                    x, y = movers.place_at(waypoints, spans[k, 0], spans[k, 1], env.clock_s)
                    nearest_m = min(nearest_m, norm(x - env.x, y - env.y))
            if nearest_m > CLEAR_START_M and env.clock_s >= 0:
                break
        bound(env, 3.0)
    return True


@kernel
def replay(
    state: Array, shapes: Array, all_rules: Array, walkers: Walkers, admitted: Array, phase: int
) -> None:
    """Set the timed walkers for the coming decision. `admitted` is 0 until one enters, and then 1 or -1."""
    waypoints, spans = walkers
    for i in range(len(state)):
        env = state[i]
        if env.phase != phase:
            continue
        env.shape_count = env.obstacle_count + env.people_count
        for k in range(len(spans)):
            first, last, now_s = spans[k, 0], spans[k, 1], env.clock_s + env.time_s
            admitted[i, k] *= phase != FRESH
            if all_rules[0].looped:
                now_s %= max(waypoints[last].time_s, 1e-9)
            elif not waypoints[first].time_s <= now_s <= waypoints[last].time_s:
                continue
            x, y = movers.place_at(waypoints, first, last, now_s)
            if not admitted[i, k]:
                admitted[i, k] = (
                    1 if norm(x - env.x, y - env.y) > CLEAR_START_M else 0 if all_rules[0].looped else -1
                )
            if admitted[i, k] > 0:
                shape = shapes[i, env.shape_count]
                next_x, next_y = movers.place_at(waypoints, first, last, now_s + env.period_s)
                movers.embody(shape, x, y, movers.RADIUS_M)
                shape.vx, shape.vy = (next_x - x) / env.period_s, (next_y - y) / env.period_s
                env.drift_mps, env.slack_m = max(env.drift_mps, norm(shape.vx, shape.vy)), 0.0
                env.shape_count += 1
