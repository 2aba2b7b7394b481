"""Episodes away from a world's site: bare ground, a goal near or far, and a few loose walls and posts."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.navigate.options import BOAT_SPEED_MPS
from tiller.envs.navigate.state import NO_TRIP
from tiller.envs.physics.shapes import CUBE, CYLINDER, point_to_shape

# In vehicle widths.
AWAY = 300.0  # from the site, and beyond the lidar's range
NEAR_GOALS, USUAL_GOALS, FAR_GOALS = (2.0, 6.0), (6.0, 24.0), (24.0, 130.0)
MOST_SOLIDS = 12
NEAR_SHARE, FAR_SHARE, BARE_SHARE = 0.4, 0.04, 0.25
TWIN_SHARE, POST_SHARE = 0.35, 0.35  # a wall's twin makes a passage
TIME_ALLOWANCE, MANOEUVRING_STEPS = 3.0, 90.0
GREY = 130


@kernel
def set_out(env: Record, vehicle: Record, rules: Record, distance_m: float) -> None:
    """On bare ground, facing anywhere, with the goal this far along x."""
    env.trip, env.x, env.y = NO_TRIP, 0.0, -AWAY * vehicle.width_m - vehicle.lidar.range_m
    env.goal_x, env.goal_y, env.heading = distance_m, env.y, uniform(env.layout, -math.pi, math.pi)
    env.deadline_s = time_for(rules, distance_m)
    bound(env, 6 * vehicle.width_m)


@kernel
def time_for(rules: Record, walk_m: float) -> float:
    steps = TIME_ALLOWANCE * walk_m / (rules.length_scale * BOAT_SPEED_MPS) + MANOEUVRING_STEPS
    return float(steps * rules.time_scale)


@kernel
def bound(env: Record, reach_m: float) -> None:
    """Set the bounds this far round the start and the goal."""
    env.bounds[0], env.bounds[1] = min(env.x, env.goal_x) - reach_m, min(env.y, env.goal_y) - reach_m
    env.bounds[2], env.bounds[3] = max(env.x, env.goal_x) + reach_m, max(env.y, env.goal_y) + reach_m


@kernel
def place(env: Record, shapes: Array, vehicle: Record, rules: Record) -> None:
    stream, draw = env.layout, uniform(env.layout, 0, 1)
    low, high = NEAR_GOALS if draw < NEAR_SHARE else FAR_GOALS if draw > 1 - FAR_SHARE else USUAL_GOALS
    set_out(env, vehicle, rules, max(uniform(stream, low, high) * vehicle.width_m, 1.2 * rules.goal_radius_m))
    if uniform(stream, 0, 1) > BARE_SHARE:
        strew(env, shapes, vehicle, 1 + integer(stream, MOST_SOLIDS))


@kernel
def strew(env: Record, shapes: Array, vehicle: Record, count: int) -> None:
    """Walls and posts about the way. Those that would crowd either end are left out."""
    stream, width_m = env.layout, vehicle.width_m
    grain = uniform(stream, 0, math.pi)  # walls that people build run one way, or square to it
    for _ in range(count):
        x = uniform(stream, env.x - 2 * width_m, env.goal_x + 2 * width_m)
        y = env.y + 5 * width_m * uniform(stream, -1, 1) * uniform(stream, 0, 1)
        last, draw = shapes[max(env.obstacle_count - 1, 0)], uniform(stream, 0, 1)
        if env.obstacle_count and last.kind == CUBE and draw < TWIN_SHARE:
            aside_m = uniform(stream, 1.9, 4) * width_m * (1 if (last.y - env.y) * last.cos < 0 else -1)
            x, y = last.x - aside_m * last.sin, last.y + aside_m * last.cos
            add_block(env, shapes, x, y, last.half_x, last.half_y, math.atan2(last.sin, last.cos))
        elif draw > 1 - POST_SHARE:
            add_post(env, shapes, x, y, width_m * (0.02 + uniform(stream, 0, 1) ** 3))
        else:
            yaw, half_m = grain + integer(stream, 2) * math.pi / 2, uniform(stream, 1, 8) * width_m
            shift_m = uniform(stream, -half_m, half_m)
            x, y = x + shift_m * math.cos(yaw), y + shift_m * math.sin(yaw)
            add_block(env, shapes, x, y, half_m, uniform(stream, 0.1, 0.4) * width_m, yaw)
        drop_if_crowding(env, shapes, vehicle)


@kernel
def drop_if_crowding(env: Record, shapes: Array, vehicle: Record) -> None:
    """Take back the last obstacle, if it leaves the vehicle no room at either end of the trip."""
    added = shapes[env.obstacle_count - 1]
    gap_m = min(point_to_shape(added, env.x, env.y), point_to_shape(added, env.goal_x, env.goal_y))
    env.obstacle_count -= gap_m < 1.15 * vehicle.radius_m


@kernel
def add_block(
    env: Record, shapes: Array, x: float, y: float, half_x: float, half_y: float, yaw: float
) -> None:
    shape = shapes[env.obstacle_count]
    shape.kind, shape.x, shape.y, shape.half_x, shape.half_y = CUBE, x, y, half_x, half_y
    shape.cos, shape.sin, shape.height_m = math.cos(yaw), math.sin(yaw), max(4 * half_y, 0.5)
    shape.vx, shape.vy, shape.stripes_per_m, shape.attached = 0.0, 0.0, 0.0, False
    shape.colour[0] = shape.colour[1] = shape.colour[2] = GREY
    env.obstacle_count += 1


@kernel
def add_post(env: Record, shapes: Array, x: float, y: float, radius_m: float) -> None:
    add_block(env, shapes, x, y, radius_m, radius_m, 0.0)
    shapes[env.obstacle_count - 1].kind = CYLINDER
