"""People: a simulated crowd, and walkers who follow timed waypoints. Each is a disc among the shapes.

At each decision a person is given a velocity, which holds until the next.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import bits, normal, uniform
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.scenery import Scenery, gap_to_point, range_along
from tiller.envs.physics.shapes import CYLINDER, point_to_shape

RADIUS_M = 0.25
HEIGHT_M = 1.7
SLOWEST_MPS, FASTEST_MPS = 0.5, 1.8
STOPPING_SHARE = 0.15  # of a person's decisions
WAYS_TRIED = 6
LOOK_AHEAD_M = 12.0
TURNING_S = 0.6  # to take up a new velocity
WANDER_MPS = 0.12  # of the velocity's random walk, over a second
WALL_GAP_M = 0.05
GIVING_WAY_M = 1.2  # between the surfaces
YIELDING_SHARE = 0.5
COMPANION_SHARE = 0.45

PERSON = np.dtype(
    [
        *((name, np.float32) for name in ("pace_mps", "heading", "wish_x", "wish_y", "decides_in_s")),
        ("slack_m", np.float32),  # can be walked before a wall needs another look
        ("beside_m", np.float32),  # to the left of the person before, for a companion; else 0
        ("yields", np.bool_),
    ],
    align=True,
)


@kernel
def embody(shape: Record, x: float, y: float, radius_m: float) -> None:
    shape.kind, shape.x, shape.y, shape.vx, shape.vy = CYLINDER, x, y, 0.0, 0.0
    shape.half_x = shape.half_y = radius_m
    shape.cos, shape.sin, shape.height_m, shape.stripes_per_m, shape.attached = 1.0, 0.0, HEIGHT_M, 0.0, False


@kernel
def enter(shapes: Array, people: Array, k: int, x: float, y: float, scenery: Scenery, stream: Record) -> None:
    """Put person k here, already under way, or else beside the person before as a companion."""
    shape, person = shapes[k], people[k]
    embody(shape, x, y, RADIUS_M)
    person.pace_mps, person.heading = (
        uniform(stream, SLOWEST_MPS, FASTEST_MPS),
        uniform(stream, -math.pi, math.pi),
    )
    person.yields = uniform(stream, 0, 1) < YIELDING_SHARE
    person.beside_m = person.slack_m = person.wish_x = person.wish_y = person.decides_in_s = 0.0
    colour = bits(stream)
    for channel in range(3):
        shape.colour[channel] = (int(colour >> 8) >> (8 * channel)) & 191
    if k and uniform(stream, 0, 1) < COMPANION_SHARE:
        beside_m, other = uniform(stream, 0.55, 0.9), shapes[k - 1]
        left_x, left_y = -math.sin(people[k - 1].heading), math.cos(people[k - 1].heading)
        x, y = other.x + beside_m * left_x, other.y + beside_m * left_y
        clear = range_along(scenery, other.x, other.y, left_x, left_y, 2.0) > beside_m
        if clear and gap_to_point(scenery, x, y) > RADIUS_M + WALL_GAP_M:
            shape.x, shape.y, person.beside_m, person.heading = x, y, beside_m, people[k - 1].heading


@kernel
def walk(
    shapes: Array,
    people: Array,
    obstacles: Array,
    scenery: Scenery,
    bounds: Array,
    robot: tuple[float, float, float],
    stream: Record,
    period_s: float,
) -> None:
    """Give each person a velocity. `robot` is its x, y and radius. A period of 0 starts them off."""
    easing, wander = (
        1 - math.exp(-period_s / TURNING_S) if period_s else 1.0,
        WANDER_MPS * math.sqrt(period_s),
    )
    for k in range(len(shapes)):
        shape, person = shapes[k], people[k]
        person.decides_in_s -= period_s
        if person.beside_m:
            _keep_company(shape, person, shapes[k - 1], people[k - 1])
        elif person.decides_in_s <= 0:
            _decide(shape, person, scenery, bounds, stream)
        wish_x, wish_y = float(person.wish_x), float(person.wish_y)
        to_x, to_y = robot[0] - shape.x, robot[1] - shape.y
        gap_m = norm(to_x, to_y) - robot[2] - shape.half_x
        if person.yields and gap_m < GIVING_WAY_M:
            wish_x, wish_y = _give_way(wish_x, wish_y, to_x, to_y, gap_m)
        vx, vy = shape.vx + (wish_x - shape.vx) * easing, shape.vy + (wish_y - shape.vy) * easing
        if wish_x or wish_y:
            vx, vy = vx + wander * normal(stream), vy + wander * normal(stream)
        speed = norm(vx, vy)
        if speed > FASTEST_MPS:
            vx, vy, speed = vx * FASTEST_MPS / speed, vy * FASTEST_MPS / speed, FASTEST_MPS
        if person.yields and vx * to_x + vy * to_y > 0 and gap_m < speed * period_s + 2 * WALL_GAP_M:
            vx = vy = 0.0
        person.slack_m -= speed * period_s
        if person.slack_m <= 0 and not _has_room(
            shape, person, obstacles, scenery, vx * period_s, vy * period_s
        ):
            vx = vy = person.decides_in_s = person.beside_m = 0.0
            person.heading += uniform(stream, 1.0, math.tau - 1.0)
        shape.vx, shape.vy = vx, vy


@kernel
def _decide(shape: Record, person: Record, scenery: Scenery, bounds: Array, stream: Record) -> None:
    """Stand for a while, or walk on a way that is open, turning no more than it takes."""
    person.wish_x = person.wish_y = 0.0
    person.decides_in_s = uniform(stream, 1.0, 9.0)
    if uniform(stream, 0, 1) < STOPPING_SHARE:
        return
    longest_m, best = 0.0, 0.0
    for attempt in range(WAYS_TRIED):
        heading = person.heading + (0.35 + 0.45 * attempt) * normal(stream)
        dx, dy = math.cos(heading), math.sin(heading)
        free_m = min(
            ((bounds[2] if dx > 0 else bounds[0]) - shape.x) / dx,
            ((bounds[3] if dy > 0 else bounds[1]) - shape.y) / dy,
            LOOK_AHEAD_M,
        )
        for side in (-RADIUS_M, RADIUS_M):
            free_m = range_along(scenery, shape.x - side * dy, shape.y + side * dx, dx, dy, max(free_m, 0.0))
        if free_m > longest_m:
            longest_m, best = free_m, heading
        if free_m > 3.0:
            break
    walking_s = (longest_m - 2 * RADIUS_M) / person.pace_mps - TURNING_S
    person.decides_in_s = min(max(walking_s, 0.4), uniform(stream, 2.0, 10.0))
    if longest_m > 2 * RADIUS_M:
        person.heading = best
        person.wish_x, person.wish_y = person.pace_mps * math.cos(best), person.pace_mps * math.sin(best)


@kernel
def _keep_company(shape: Record, person: Record, other: Record, leader: Record) -> None:
    person.heading = leader.heading
    lag_x = other.x - person.beside_m * math.sin(leader.heading) - shape.x
    lag_y = other.y + person.beside_m * math.cos(leader.heading) - shape.y
    person.wish_x, person.wish_y = leader.wish_x + 0.5 * lag_x, leader.wish_y + 0.5 * lag_y


@kernel
def _give_way(wish_x: float, wish_y: float, to_x: float, to_y: float, gap_m: float) -> tuple[float, float]:
    """Veer to the side on which the robot is not, the more the nearer it is."""
    if wish_x * to_x + wish_y * to_y <= 0:
        return wish_x, wish_y
    turn = 1.4 * (1 - max(gap_m, 0.0) / GIVING_WAY_M) * (-1 if wish_x * to_y > wish_y * to_x else 1)
    return rotate(wish_x, wish_y, math.cos(turn), math.sin(turn))


@kernel
def _has_room(
    shape: Record, person: Record, obstacles: Array, scenery: Scenery, dx: float, dy: float
) -> bool:
    """Whether a step keeps clear of walls and obstacles."""
    x, y, step_m = shape.x + dx, shape.y + dy, norm(dx, dy)
    gap_m = gap_to_point(scenery, x, y)
    for k in range(len(obstacles)):
        gap_m = min(gap_m, point_to_shape(obstacles[k], x, y))
    person.slack_m = gap_m - shape.half_x - WALL_GAP_M
    if (
        step_m > shape.half_x
        and range_along(scenery, shape.x, shape.y, dx / step_m, dy / step_m, step_m) < step_m
    ):
        person.slack_m = -1.0
    return bool(person.slack_m > 0)


@kernel
def place_at(waypoints: Array, first: int, last: int, time_s: float) -> tuple[float, float]:
    """Where the walker of these rows, the last included, is at a time."""
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if waypoints[middle].time_s <= time_s else (first, middle)
    before, after = waypoints[first], waypoints[last]
    share = min(max((time_s - before.time_s) / max(after.time_s - before.time_s, 1e-9), 0.0), 1.0)
    return before.x + share * (after.x - before.x), before.y + share * (after.y - before.y)
