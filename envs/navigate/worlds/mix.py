"""The `mix` world, which most vehicles train on, and `crowd`, which is one of its places."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.navigate.motion import distance_to_goal
from tiller.envs.navigate.state import Trips
from tiller.envs.navigate.worlds import open_ground
from tiller.envs.navigate.worlds.layout import LESSON_SHARES, take_trip
from tiller.envs.physics.scenery import Scenery, gap_to_point, range_along

KINDS = ("buildings", "open", "crowd")
OPEN, CROWD = 1, 2  # an episode begins as kind 0
CROWD_SHARE, OPEN_SHARE = 0.45, 0.12  # of episodes, for a vehicle that is as fast as a person
PEOPLED_SHARE, MOST_INDOORS = 0.5, 14
AGAINST_WALL_SHARE = 0.15
WALKING_MPS = 1.4
SMALLEST_GOAL_SHARE = 0.35  # of the usual goal radius, so that any `goal_radius` is met

CROSSING_M = 10.0
SQUARE_MARGIN_M = 2.5
CROWD_PEOPLE, MOST_PEOPLE = 20, 56
CROWD_TIME_S = 40.0


@kernel
def place(
    state: Array,
    shapes: Array,
    vehicles: Array,
    all_rules: Array,
    scenery: Scenery,
    trips: Trips,
    lesson: int,
) -> None:
    vehicle, rules = vehicles[0], all_rules[0]
    # A slow vehicle cannot dodge, so a thick crowd would teach it nothing.
    agility = min(vehicle.max_speed_mps / WALKING_MPS, 1.0) * LESSON_SHARES[lesson]
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        stream, draw = env.layout, uniform(env.layout, 0, 1)
        if draw < CROWD_SHARE * agility:
            env.kind, env.people_count = CROWD, 1 + integer(stream, math.ceil(MOST_PEOPLE * agility))
            _cross_square(env, vehicle, rules, uniform(stream, 0.6, 1.3) * CROSSING_M)
            if uniform(stream, 0, 1) < 0.2:
                open_ground.strew(env, shapes[i], vehicle, 3)
        elif draw > 1 - OPEN_SHARE:
            env.kind = OPEN
            open_ground.place(env, shapes[i], vehicle, rules)
        else:
            take_trip(env, rules, trips, lesson)
            env.deadline_s = open_ground.time_for(rules, distance_to_goal(env, trips[2]))
            if uniform(stream, 0, 1) < AGAINST_WALL_SHARE:
                _start_against_wall(env, vehicle, scenery)
            if uniform(stream, 0, 1) < PEOPLED_SHARE * math.sqrt(agility):
                env.people_count = 1 + integer(stream, math.ceil(MOST_INDOORS * agility))
        env.people_count = env.people_count if rules.own_people else rules.people
        smallest = 2 * SMALLEST_GOAL_SHARE if vehicle.turning_radius_m else SMALLEST_GOAL_SHARE
        env.goal_radius_m = rules.goal_radius_m * min(uniform(stream, smallest, 1.5), 1.0)


@kernel
def place_in_crowd(
    state: Array,
    shapes: Array,
    vehicles: Array,
    all_rules: Array,
    scenery: Scenery,
    trips: Trips,
    lesson: int,
) -> None:
    for i in range(len(state)):
        if state[i].phase == FRESH:
            state[i].people_count = all_rules[0].people
            _cross_square(state[i], vehicles[0], all_rules[0], CROSSING_M)


@kernel
def _cross_square(env: Record, vehicle: Record, rules: Record, distance_m: float) -> None:
    open_ground.set_out(env, vehicle, rules, distance_m)
    env.heading *= uniform(env.layout, 0, 1) ** 3
    env.deadline_s = max(env.deadline_s, CROWD_TIME_S)
    open_ground.bound(env, SQUARE_MARGIN_M)
    half_m = (env.bounds[2] - env.bounds[0]) / 2 * uniform(env.layout, 0.6, 1)
    env.bounds[1], env.bounds[3] = env.y - half_m, env.y + half_m


@kernel
def _start_against_wall(env: Record, vehicle: Record, scenery: Scenery) -> None:
    way, gap_m = uniform(env.layout, -math.pi, math.pi), uniform(env.layout, 1.1, 1.5) * vehicle.radius_m
    dx, dy = math.cos(way), math.sin(way)
    to_wall_m = range_along(scenery, env.x, env.y, dx, dy, 8 * vehicle.radius_m)
    x, y = env.x, env.y
    # Step by step, so that it slips through no gap that it could not drive back through.
    for _ in range(int(4 * to_wall_m / vehicle.radius_m)):
        x, y = x + dx * vehicle.radius_m / 4, y + dy * vehicle.radius_m / 4
        if gap_to_point(scenery, x, y) < gap_m:
            return
        env.x, env.y = x, y
