"""The `plain` world: places that any driver should pass. Each odd episode mirrors the one before it.

Lengths are in vehicle widths, and each place is laid out along x from the start.
"""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import seed_stream, uniform
from tiller.envs.navigate.state import Trips
from tiller.envs.navigate.worlds.open_ground import add_block, add_post, bound, set_out, time_for
from tiller.envs.physics.scenery import Scenery

KINDS = ("empty", "near", "door", "corridor", "bend", "corner", "post", "wall")
EMPTY, NEAR, DOOR, CORRIDOR, BEND, CORNER, POST, WALL = range(len(KINDS))
MOST_SOLIDS = 6
HALF_THICKNESS = 0.15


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
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        seed_stream(env.layout, env.key, env.index // 2, 0)
        env.kind, env.people_count = env.index // 2 % len(KINDS), rules.people
        set_out(env, vehicle, rules, 0.0)
        ahead, left, walk = _lay_out(env, shapes[i], vehicle)
        side = -1.0 if env.index % 2 else 1.0
        env.goal_x, env.goal_y = ahead * vehicle.width_m, env.y + side * left * vehicle.width_m
        env.heading, env.deadline_s = side * env.heading, time_for(rules, walk * vehicle.width_m)
        for k in range(env.obstacle_count):
            shape = shapes[i, k]
            shape.x, shape.y = shape.x * vehicle.width_m, env.y + side * shape.y * vehicle.width_m
            shape.half_x, shape.half_y = shape.half_x * vehicle.width_m, shape.half_y * vehicle.width_m
        bound(env, (12 if env.kind == DOOR else 5) * vehicle.width_m)


@kernel
def _lay_out(env: Record, shapes: Array, vehicle: Record) -> tuple[float, float, float]:
    """Build the place. Returns where its goal is, and the length of the way there."""
    stream, radius = env.layout, vehicle.radius_m / vehicle.width_m
    if env.kind == EMPTY or env.kind == NEAR:
        distance = uniform(stream, 5, 120) if env.kind == EMPTY else uniform(stream, 2.5, 5)
        return distance, 0.0, distance
    if env.kind == DOOR:
        before, beyond, gap = uniform(stream, 4, 10), uniform(stream, 4, 10), uniform(stream, 2, 4)
        jamb, half_room = uniform(stream, 0.5, 7), uniform(stream, 13, 25)
        _wall(env, shapes, before, -half_room, before, jamb)
        _wall(env, shapes, before, jamb + gap, before, half_room)
        _room(
            env,
            shapes,
            -uniform(stream, 3, 15),
            -half_room,
            before + beyond + uniform(stream, 3, 15),
            half_room,
        )
        return before + beyond, 0.0, before + beyond + 2 * jamb + gap
    if env.kind == CORRIDOR or env.kind == BEND:
        # A steered car cannot turn round in a corridor, and needs room for its arc in a bend.
        env.heading = uniform(stream, -0.3, 0.3)
        least = (
            2.2 * radius
            + 0.4
            + (0.4 * vehicle.turning_radius_m / vehicle.width_m if env.kind == BEND else 0.0)
        )
        half, length = uniform(stream, least, least + 2) / 2 + HALF_THICKNESS, uniform(stream, 8, 40)
        if env.kind == CORRIDOR:
            _room(env, shapes, -3.0, -half, length + 3, half)
            return length, 0.0, length
        length, onward = length / 2 + 2, uniform(stream, 5, 15)
        _room(env, shapes, -3.0, -half, length + half, onward + 3)
        _wall(env, shapes, -3.0, half, length - half, half)
        _wall(env, shapes, length - half, half, length - half, onward + 3)
        return length, onward, length + onward
    if env.kind == CORNER:
        ahead, left = uniform(stream, 4, 14), uniform(stream, 1, 14)
        tucked = uniform(stream, 1.2, 2) * radius + HALF_THICKNESS
        _room(env, shapes, -uniform(stream, 4, 12), -uniform(stream, 4, 12), ahead + tucked, left + tucked)
        return ahead, left, ahead + left
    distance = uniform(stream, 8, 20)
    if env.kind == POST:
        along, aside = uniform(stream, 0.4, 0.7) * distance, uniform(stream, 0, 0.3)
        add_post(env, shapes, along, aside, uniform(stream, 0.04, 0.5))
        return distance, 0.0, distance
    wall = -uniform(stream, 1.1, 1.4) * radius - HALF_THICKNESS
    _wall(env, shapes, -30.0, wall, 30.0, wall)
    bearing = uniform(stream, 0.05, math.pi - 0.05)
    return distance * math.cos(bearing), distance * math.sin(bearing), distance


@kernel
def _wall(env: Record, shapes: Array, left: float, bottom: float, right: float, top: float) -> None:
    half_x, half_y = max((right - left) / 2, HALF_THICKNESS), max((top - bottom) / 2, HALF_THICKNESS)
    add_block(env, shapes, (left + right) / 2, (bottom + top) / 2, half_x, half_y, 0.0)


@kernel
def _room(env: Record, shapes: Array, left: float, bottom: float, right: float, top: float) -> None:
    for x1, y1, x2, y2 in (
        (left, bottom, right, bottom),
        (left, top, right, top),
        (left, bottom, left, top),
        (right, bottom, right, top),
    ):
        _wall(env, shapes, x1, y1, x2, y2)
