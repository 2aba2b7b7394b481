"""Starting an episode: the trip, the obstacles, the light and the time between decisions."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, seed_stream, uniform
from tiller.envs.navigate.motion import distance_to_goal
from tiller.envs.navigate.state import NO_TRIP, Trips
from tiller.envs.navigate.worlds import obstacles, open_ground
from tiller.envs.navigate.worlds.variation import vary_vehicle
from tiller.envs.physics.hull import SPREAD, draw_boat
from tiller.envs.physics.scenery import Scenery

# In the boat's metres.
END_INSET_M = 0.5
MOVERS_REACH_M = 2.5

LESSON_SHARES = (2 / 8, 5 / 8, 1.0)  # of the world's obstacles, or of its graded trips
OWN_PERIOD_SHARE = 0.85  # of episodes run near the vehicle's period; a fast one has many more steps
MAX_IMAGE_NOISE = 10.0


@kernel
def place_on_site(
    state: Array,
    shapes: Array,
    vehicles: Array,
    all_rules: Array,
    scenery: Scenery,
    trips: Trips,
    lesson: int,
) -> None:
    """One of the site's trips, or a crossing of its room. Every world has a kernel with these arguments.

    It sets the pose, the goal and the bounds, and may add obstacles, people and a time limit.
    """
    rules = all_rules[0]
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        env.people_count = rules.people
        if rules.open_ground and uniform(env.layout, 0, 1) < rules.open_ground:
            open_ground.place(env, shapes[i], vehicles[0], rules)
        elif len(trips[0]):
            take_trip(env, rules, trips, lesson)
        else:
            _cross_room(env, rules)
        if rules.width_m and env.trip != NO_TRIP:
            env.bounds[0], env.bounds[1], env.bounds[2], env.bounds[3] = (
                0.0,
                0.0,
                rules.width_m,
                rules.length_m,
            )


@kernel
def furnish(
    state: Array,
    shapes: Array,
    vehicles: Array,
    drives: Array,
    all_rules: Array,
    guides: Array,
    fixed: Array,
    lesson: int,
) -> None:
    """Everything that follows the placing."""
    vehicle, rules = vehicles[0], all_rules[0]
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        env.cos, env.sin, env.leg_x, env.leg_y = math.cos(env.heading), math.sin(env.heading), env.x, env.y
        env.aim_x, env.aim_y, env.to_goal_m = env.goal_x, env.goal_y, distance_to_goal(env, guides)
        env.deadline_s = env.deadline_s or rules.leg_time_s
        env.goal_radius_m = env.goal_radius_m or rules.goal_radius_m
        if not rules.randomized:
            seed_stream(env.layout, 0, lesson, 0)
        if env.trip != NO_TRIP:
            obstacles.scatter(
                env, shapes[i], fixed, vehicle, rules, round(rules.obstacles * LESSON_SHARES[lesson])
            )
        env.shape_count = env.obstacle_count
        _light(env)
        env.image_noise = uniform(env.noise, 0, MAX_IMAGE_NOISE) if rules.randomized else 0.0
        near_own_s = max(rules.shortest_period_s, 2 * vehicle.period_s - rules.longest_period_s)
        low_s = near_own_s if uniform(env.physics, 0, 1) < OWN_PERIOD_SHARE else rules.shortest_period_s
        env.period_s = uniform(env.physics, min(low_s, rules.longest_period_s), rules.longest_period_s)
        vary_vehicle(env, vehicle, drives[0], rules)
        if rules.water:
            draw_boat(env.water, vehicle.hull, env.physics, SPREAD if rules.randomized else 0.0)


@kernel
def _cross_room(env: Record, rules: Record) -> None:
    inset = END_INSET_M * rules.length_scale
    env.x, env.y = uniform(env.layout, inset, rules.width_m - inset), inset
    env.heading = uniform(env.layout, 0, math.pi)
    env.goal_x, env.goal_y = uniform(env.layout, inset, rules.width_m - inset), rules.length_m - inset


@kernel
def take_trip(env: Record, rules: Record, trips: Trips, lesson: int) -> None:
    starts, goals, _ = trips
    allowed = math.ceil(len(starts) * LESSON_SHARES[lesson]) if rules.graded else len(starts)
    trip = env.trip = integer(env.layout, allowed)
    env.x, env.y, env.heading = starts[trip, 0], starts[trip, 1], starts[trip, 2]
    env.goal_x, env.goal_y = goals[trip, 0, 0], goals[trip, 0, 1]
    open_ground.bound(env, MOVERS_REACH_M * rules.length_scale)


@kernel
def _light(env: Record) -> None:
    stream = env.layout
    sky, water = (165.0, 195.0, 225.0), (45.0, 95.0, 125.0)
    brightness, wall = uniform(stream, 0.6, 1.1), uniform(stream, 70, 210)
    for channel in range(3):
        env.sky[channel] = min(brightness * (sky[channel] + uniform(stream, -40, 40)), 255.0)
        env.ground[channel] = brightness * (water[channel] + uniform(stream, -35, 35))
        env.wall[channel] = wall + uniform(stream, -30, 30)
    azimuth, up = uniform(stream, -math.pi, math.pi), uniform(stream, 0.3, 0.9)
    level = math.sqrt(1 - up * up)
    env.sun[0], env.sun[1], env.sun[2] = level * math.cos(azimuth), level * math.sin(azimuth), up
    env.ambient = uniform(stream, 0.35, 0.65)
