"""Starting an episode: the trip, the obstacles, the light and the time between decisions."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import bits, integer, seed_stream, uniform
from tiller.envs.navigate.motion import distance_to_goal
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.hull import SPREAD, draw_boat
from tiller.envs.physics.shapes import CUBE, CYLINDER, KINDS, point_to_shape

# In the boat's metres.
END_INSET_M = 0.5
MIN_HALF_WIDTH_M, MAX_HALF_WIDTH_M = 0.12, 0.35
START_CLEARANCE_M, GOAL_CLEARANCE_M = 0.5, 0.4
FIXED_LAYOUT_INSET_M = 1.5  # clears every start and goal
MOVERS_REACH_M = 2.5

LESSON_SHARES = (2 / 8, 5 / 8, 1.0)  # of the world's obstacles
MAX_DRIFT_SHARE = 0.5  # of the vehicle's top speed
OWN_PERIOD_SHARE = 0.85  # of episodes run near the vehicle's period; a fast one has many more steps
MAX_IMAGE_NOISE = 10.0
MAX_PLACINGS = 1000

# Concave outlines within a square of half-width 1. A part is its kind, x, y, half-sides and yaw.
PARTS = 3
_BOX, _POST = float(CUBE), float(CYLINDER)
OUTLINES = (
    (
        (_BOX, 0.0, -0.75, 1.0, 0.25, 0.0),
        (_BOX, -0.75, 0.0, 0.25, 1.0, 0.0),
        (_BOX, 0.75, 0.0, 0.25, 1.0, 0.0),
    ),
    ((_BOX, 0.0, -0.7, 1.0, 0.3, 0.0), (_BOX, -0.7, 0.0, 0.3, 1.0, 0.0), (_POST, 0.6, -0.6, 0.4, 0.4, 0.0)),
    ((_BOX, 0.0, 0.0, 1.0, 0.18, 0.0), (_BOX, 0.0, 0.0, 1.0, 0.18, 1.05), (_BOX, 0.0, 0.0, 1.0, 0.18, 2.1)),
    (
        (_POST, -0.5, -0.45, 0.5, 0.5, 0.0),
        (_POST, 0.45, -0.35, 0.55, 0.55, 0.0),
        (_POST, -0.3, 0.5, 0.5, 0.5, 0.0),
    ),
    ((_BOX, 0.0, 0.7, 1.0, 0.3, 0.0), (_BOX, 0.0, 0.0, 0.22, 1.0, 0.0), (_POST, 0.0, -0.55, 0.45, 0.45, 0.0)),
)


@kernel
def begin(
    state: Array,
    shapes: Array,
    vehicles: Array,
    drives: Array,
    all_rules: Array,
    trips: tuple[Array, Array, Array],
    fixed: Array,
    lesson: int,
) -> None:
    vehicle, rules = vehicles[0], all_rules[0]
    starts, goals, guides = trips
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        if len(starts):
            _take_trip(env, rules, starts, goals, lesson)
        else:
            _cross_room(env, rules)
        env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
        env.to_goal_m = distance_to_goal(env, guides)
        env.deadline_s, env.drive = rules.leg_time_s, drives[0]
        if not rules.randomized:
            seed_stream(env.layout, 0, lesson, 0)
        for k in range(len(fixed)):
            shapes[i, k] = fixed[k]
        env.shape_count = len(fixed)
        _scatter(env, shapes[i], vehicle, rules, lesson)
        _light(env)
        env.image_noise = uniform(env.noise, 0, MAX_IMAGE_NOISE) if rules.randomized else 0.0
        near_own_s = max(rules.shortest_period_s, 2 * vehicle.period_s - rules.longest_period_s)
        low_s = near_own_s if uniform(env.physics, 0, 1) < OWN_PERIOD_SHARE else rules.shortest_period_s
        env.period_s = uniform(env.physics, min(low_s, rules.longest_period_s), rules.longest_period_s)
        if rules.water:
            draw_boat(env.water, vehicle.hull, env.physics, SPREAD if rules.randomized else 0.0)


@kernel
def _cross_room(env: Record, rules: Record) -> None:
    inset = END_INSET_M * rules.length_scale
    env.x, env.y = uniform(env.layout, inset, rules.width_m - inset), inset
    env.heading = uniform(env.layout, 0, math.pi)
    env.goal_x, env.goal_y = uniform(env.layout, inset, rules.width_m - inset), rules.length_m - inset
    env.straight_m = norm(env.goal_x - env.x, env.goal_y - env.y)
    env.bounds[2], env.bounds[3] = rules.width_m, rules.length_m


@kernel
def _take_trip(env: Record, rules: Record, starts: Array, goals: Array, lesson: int) -> None:
    allowed = math.ceil(len(starts) * LESSON_SHARES[lesson]) if rules.graded else len(starts)
    trip = env.trip = integer(env.layout, allowed)
    env.x, env.y, env.heading = starts[trip, 0], starts[trip, 1], starts[trip, 2]
    env.goal_x, env.goal_y = goals[trip, 0, 0], goals[trip, 0, 1]
    x, y = env.x, env.y
    for leg in range(goals.shape[1]):
        env.straight_m += norm(goals[trip, leg, 0] - x, goals[trip, leg, 1] - y)
        x, y = goals[trip, leg, 0], goals[trip, leg, 1]
    reach = MOVERS_REACH_M * rules.length_scale
    env.bounds[0], env.bounds[1] = min(env.x, x) - reach, min(env.y, y) - reach
    env.bounds[2], env.bounds[3] = max(env.x, x) + reach, max(env.y, y) + reach


@kernel
def _scatter(env: Record, shapes: Array, vehicle: Record, rules: Record, lesson: int) -> None:
    stream, scale, bounds = env.layout, rules.length_scale, env.bounds
    count = round(rules.obstacles * LESSON_SHARES[lesson])
    if uniform(stream, 0, 1) < rules.drifting:
        env.drift_mps = MAX_DRIFT_SHARE * vehicle.max_speed_mps
        count += rules.movers
    inset = 0.0 if rules.randomized else FIXED_LAYOUT_INSET_M * scale
    for _ in range(count):
        parts = shapes[env.shape_count : env.shape_count + (PARTS if rules.irregular else 1)]
        _form(parts, stream, scale)
        for _ in range(MAX_PLACINGS):
            x, y = (
                uniform(stream, bounds[0], bounds[2]),
                uniform(stream, bounds[1] + inset, bounds[3] - inset),
            )
            if not rules.randomized or _clears_ends(env, parts, x, y, scale):
                break
        speed, direction = uniform(stream, 0, env.drift_mps), uniform(stream, -math.pi, math.pi)
        for k in range(len(parts)):
            part = parts[k]
            part.x, part.y, part.vx, part.vy = part.x + x, part.y + y, 0.0, 0.0
            if speed and len(parts) == 1:
                part.vx, part.vy = speed * math.cos(direction), speed * math.sin(direction)
        env.shape_count += len(parts)


@kernel
def _form(parts: Array, stream: Record, scale: float) -> None:
    """One obstacle about the origin: a plain solid, or several parts of an irregular one."""
    half = scale * uniform(stream, MIN_HALF_WIDTH_M, MAX_HALF_WIDTH_M)
    yaw = uniform(stream, -math.pi, math.pi)
    outline = OUTLINES[integer(stream, len(OUTLINES))]
    for k in range(len(parts)):
        part = parts[k]
        kind, x, y, half_x, half_y, turn = float(integer(stream, KINDS)), 0.0, 0.0, 1.0, 1.0, 0.0
        part.stripes_per_m = 0.0
        if len(parts) > 1:
            kind, x, y, half_x, half_y, turn = outline[k]
            part.stripes_per_m = uniform(stream, 5, 20) / scale
        part.kind, part.half_x, part.half_y = int(kind), half * half_x, half * half_y
        part.cos, part.sin = math.cos(yaw + turn), math.sin(yaw + turn)
        part.x, part.y = rotate(half * x, half * y, math.cos(yaw), math.sin(yaw)) if x or y else (0.0, 0.0)
        part.height_m = scale * uniform(stream, 0.25, 0.8)
        colour = bits(stream)
        for channel in range(3):
            part.colour[channel] = (int(colour >> 8) >> (8 * channel)) & 255


@kernel
def _clears_ends(env: Record, parts: Array, x: float, y: float, scale: float) -> bool:
    for k in range(len(parts)):
        if point_to_shape(parts[k], env.x - x, env.y - y) < START_CLEARANCE_M * scale:
            return False
        if point_to_shape(parts[k], env.goal_x - x, env.goal_y - y) < GOAL_CLEARANCE_M * scale:
            return False
    return True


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
