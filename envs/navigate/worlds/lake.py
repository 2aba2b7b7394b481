"""The `lake` world: long legs among a shore, piers, buoys and boats, in wind, current and waves.

Its sizes are in real metres, whatever the boat. A leg runs along x from the origin.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH, IDLE, RUNNING
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.navigate.state import CLEARANCE, NO_TRIP, Trips
from tiller.envs.navigate.worlds import harbour
from tiller.envs.navigate.worlds.layout import LESSON_SHARES
from tiller.envs.navigate.worlds.open_ground import add_block, add_post, bound, time_for
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.scenery import Scenery
from tiller.envs.physics.shapes import point_to_shape
from tiller.envs.physics.weather import draw_weather, step_weather

OPEN_WATER, HARBOUR = range(2)
LEGS_M, SHORTEST_LEG_M, LONGEST_LEG_M = (50.0, 150.0), 10.0, 1000.0
WIND_MPS, CURRENT_MPS = 6.0, 0.3
REACH_M = 30.0  # of the lake, round the leg
CLEAR_ENDS_M = 6.0  # room to turn round in, and for the GPS's error

SHORE_OFFSETS_M, FAR_SHORE_OFFSETS_M = (6.0, 28.0), (16.0, 30.0)  # from the leg
SHORE_RADII_M, SHORE_WAVINESS_M = (16.0, 30.0), 4.0  # a shore is a chain of discs
FAR_SHORE_SHARE, HEADLAND_SHARE = 0.35, 0.3
OVERLAP_M = 4.0  # the furthest that a headland or a pier reaches across the leg
# One for each so many metres of the leg.
PIER_EVERY_M, MOORING_EVERY_M, BUOY_EVERY_M = 45.0, 22.0, 9.0
SCATTER_M = 14.0  # of moorings and buoys from the leg, near which most of them lie
BUOY_RADIUS_M = 0.15
BOAT_LENGTHS_M, BEAM_SHARE = (2.5, 5.0), 0.38
# Above the water.
BUOY_HEIGHTS_M, PIER_HEIGHTS_M, BOAT_HEIGHTS_M, SHORE_HEIGHT_M = (0.4, 0.8), (0.6, 1.2), (0.6, 1.5), 5.0
BUOY, PIER, MOORED, UNDER_WAY, LAND = (
    (240, 110, 30),
    (140, 105, 70),
    (90, 100, 130),
    (200, 50, 60),
    (90, 140, 80),
)

FEWEST_UNDER_WAY, MOST_UNDER_WAY = 2, 4
SPEEDS_MPS = (0.3, 1.5)
NEAREST_START_M, MISS_M = 15.0, 4.0  # each is on course to pass this near to a boat that holds its leg
LOOKOUT_M, BERTH_M, HELM_RADPS = 5.0, 2.0, 0.3  # they steer clear of fixed things, and of nothing else
MAX_PLACINGS = 40
SEA_ROOM_M, COURSE_AHEAD_S, RISK_WEIGHT = 3.5, 3.0, 4.0  # for the clearance penalty

LEEWAY_SHARE = 0.035  # of the wind's speed, for a boat with no hull
WATER_RETURN_SHARE = 0.03  # of the beams that meet the water, which mirrors the rest away
OUTLINE_M = 0.2  # a return this near to a thing came from it


def most_obstacles(leg_m: float) -> int:
    shores = 2 * (math.ceil((leg_m + 2 * REACH_M) / SHORE_RADII_M[0]) + 1) + 1
    strewn = sum(math.ceil(leg_m / it) + 1 for it in (PIER_EVERY_M, MOORING_EVERY_M, BUOY_EVERY_M))
    return max(shores + strewn + MOST_UNDER_WAY, harbour.MOST_SOLIDS)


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
    """The fixed things come first among the shapes, then the boats under way, and last the buoys."""
    rules = all_rules[0]
    for i in range(len(state)):
        env, mine = state[i], shapes[i]
        if env.phase != FRESH:
            continue
        stream = env.layout
        env.kind = HARBOUR if rules.open_ground and uniform(stream, 0, 1) < rules.open_ground else OPEN_WATER
        if env.kind == HARBOUR:
            harbour.place(env, mine, vehicles[0], rules)
            continue
        leg_m = uniform(stream, rules.shortest_leg_m, rules.longest_leg_m)
        env.trip, env.goal_x, env.deadline_s = NO_TRIP, leg_m, time_for(rules, leg_m)
        env.heading, env.drift_mps = uniform(stream, -math.pi, math.pi), SPEEDS_MPS[1]
        bound(env, REACH_M)
        busy_m, side = leg_m * LESSON_SHARES[lesson], 2.0 * integer(stream, 2) - 1
        offset_m = _shore(env, mine, side, SHORE_OFFSETS_M)
        if uniform(stream, 0, 1) < FAR_SHORE_SHARE:
            _shore(env, mine, -side, FAR_SHORE_OFFSETS_M)
        if uniform(stream, 0, 1) < HEADLAND_SHARE:
            _land(env, mine, uniform(stream, 0, leg_m), side, uniform(stream, -OVERLAP_M, OVERLAP_M))
        for _ in range(_count(stream, busy_m / PIER_EVERY_M)):
            tip_m, root_m = uniform(stream, -OVERLAP_M, offset_m - 2), offset_m + 3 * SHORE_WAVINESS_M
            x, yaw = uniform(stream, 0, leg_m), math.pi / 2 + uniform(stream, -0.25, 0.25)
            add_block(
                env,
                mine,
                x,
                side * (root_m + tip_m) / 2,
                (root_m - tip_m) / 2,
                uniform(stream, 0.5, 1.25),
                yaw,
            )
            _finish(env, mine, uniform(stream, PIER_HEIGHTS_M[0], PIER_HEIGHTS_M[1]), PIER)
        swing = uniform(stream, -math.pi, math.pi)  # moored boats lie much the same way
        for _ in range(_count(stream, busy_m / MOORING_EVERY_M)):
            x, y = _beside_leg(stream, leg_m)
            _boat(env, mine, x, y, swing + uniform(stream, -0.3, 0.3), MOORED)
        fixed = mine[: env.obstacle_count]
        for _ in range(FEWEST_UNDER_WAY + integer(stream, MOST_UNDER_WAY - FEWEST_UNDER_WAY + 1)):
            _set_sail(env, mine, fixed, vehicles[0].max_speed_mps)
        for _ in range(_count(stream, busy_m / BUOY_EVERY_M)):
            x, y = _beside_leg(stream, leg_m)
            if _gap_m(fixed, x, y) > 0:
                add_post(env, mine, x, y, BUOY_RADIUS_M)
                _finish(env, mine, uniform(stream, BUOY_HEIGHTS_M[0], BUOY_HEIGHTS_M[1]), BUOY)


@kernel
def _count(stream: Record, mean: float) -> int:
    return int(mean + uniform(stream, 0, 1))


@kernel
def _beside_leg(stream: Record, leg_m: float) -> tuple[float, float]:
    return uniform(stream, 0, leg_m), SCATTER_M * uniform(stream, -1, 1) * uniform(stream, 0, 1)


@kernel
def _finish(env: Record, shapes: Array, height_m: float, colour: tuple[int, int, int]) -> None:
    """Dress the shape that was just added, or take it away if it crowds an end of the leg."""
    shape = shapes[env.obstacle_count - 1]
    shape.height_m = height_m
    for channel in range(3):
        shape.colour[channel] = colour[channel]
    env.obstacle_count -= (
        min(point_to_shape(shape, 0.0, 0.0), point_to_shape(shape, env.goal_x, 0.0)) < CLEAR_ENDS_M
    )


@kernel
def _land(env: Record, shapes: Array, x: float, side: float, offset_m: float) -> float:
    radius_m = uniform(env.layout, SHORE_RADII_M[0], SHORE_RADII_M[1])
    add_post(env, shapes, x, side * (offset_m + radius_m), radius_m)
    _finish(env, shapes, SHORE_HEIGHT_M, LAND)
    return radius_m


@kernel
def _shore(env: Record, shapes: Array, side: float, offsets_m: tuple[float, float]) -> float:
    offset_m, x = uniform(env.layout, offsets_m[0], offsets_m[1]), -REACH_M
    while x < env.goal_x + REACH_M:
        x += _land(env, shapes, x, side, offset_m + uniform(env.layout, 0, SHORE_WAVINESS_M))
    return offset_m


@kernel
def _boat(env: Record, shapes: Array, x: float, y: float, yaw: float, colour: tuple[int, int, int]) -> None:
    half_m = uniform(env.layout, BOAT_LENGTHS_M[0], BOAT_LENGTHS_M[1]) / 2
    add_block(env, shapes, x, y, half_m, BEAM_SHARE * half_m, yaw)
    _finish(env, shapes, uniform(env.layout, BOAT_HEIGHTS_M[0], BOAT_HEIGHTS_M[1]), colour)


@kernel
def _gap_m(shapes: Array, x: float, y: float) -> float:
    gap_m = math.inf
    for k in range(len(shapes)):
        gap_m = min(gap_m, point_to_shape(shapes[k], x, y))
    return gap_m


@kernel
def _set_sail(env: Record, shapes: Array, fixed: Array, own_mps: float) -> None:
    """A boat that will cross, meet or overtake ours. Its way there is clear, if such a way can be found."""
    stream, count = env.layout, env.obstacle_count
    for attempt in range(5 * MAX_PLACINGS):
        met_x, met_y = uniform(stream, 0.1, 1) * env.goal_x, uniform(stream, -MISS_M, MISS_M)
        speed, course = uniform(stream, SPEEDS_MPS[0], SPEEDS_MPS[1]), uniform(stream, -math.pi, math.pi)
        dx, dy = math.cos(course), math.sin(course)
        run_m = speed * (met_x / own_mps + uniform(stream, 0, 2 * MISS_M))
        x, y = met_x - run_m * dx, met_y - run_m * dy
        clear, checked_m = norm(x, y) > NEAREST_START_M, 0.0
        while clear and checked_m <= (run_m if attempt < MAX_PLACINGS else 0.0):
            gap_m = _gap_m(fixed, x + checked_m * dx, y + checked_m * dy)
            clear, checked_m = gap_m > BERTH_M, checked_m + gap_m
        if clear:
            _boat(env, shapes, x, y, course, UNDER_WAY)
        if env.obstacle_count > count:
            shapes[count].vx, shapes[count].vy = speed * dx, speed * dy
            return


@kernel
def launch(state: Array, vehicles: Array, all_rules: Array) -> None:
    """Give each new episode its weather, and its hull the delay that was drawn for its drive."""
    rules = all_rules[0]
    for i in range(len(state)):
        env = state[i]
        if env.phase == FRESH:
            exposure = harbour.EXPOSURE if env.kind == HARBOUR else 1.0
            wind_mps, current_mps = exposure * rules.wind_mps, exposure * rules.current_mps
            draw_weather(env.water, vehicles[0], env.physics, wind_mps, current_mps)
            _misplace_goal(env, 0.0, 0.0)
            if rules.spread:
                env.water.delay_s = env.drive.delay_s


@kernel
def _misplace_goal(env: Record, last_x: float, last_y: float) -> None:
    """A boat that is wrong about where it is makes for a goal that is as wrong the other way."""
    if env.kind == HARBOUR:
        return  # the error could put a berth inside its quay
    error = env.water.weather.gps_error
    env.aim_x = env.goal_x = env.goal_x + last_x - error[0]
    env.aim_y = env.goal_y = env.goal_y + last_y - error[1]
    env.to_goal_m = norm(env.goal_x - env.x, env.goal_y - env.y)


@kernel
def stir(state: Array, shapes: Array, all_rules: Array, all_settings: Array) -> None:
    """After each decision's motion."""
    rules, penalty = all_rules[0], all_settings[0].clearance_penalty
    for i in range(len(state)):
        env = state[i]
        if env.phase == RUNNING:
            pass_time(env, shapes[i], env.period_s)
            if not rules.water:
                _drift(env)
            if penalty:
                env.terms[CLEARANCE] -= penalty * _risk(env, shapes[i]) * env.period_s / rules.time_scale


@kernel
def _risk(env: Record, shapes: Array) -> float:
    """Of being close to a boat under way, or in the water that it is about to cross."""
    risk = 0.0
    for k in range(env.obstacle_count):
        boat = shapes[k]
        if boat.vx or boat.vy:
            ahead_s = ((env.x - boat.x) * boat.vx + (env.y - boat.y) * boat.vy) / (boat.vx**2 + boat.vy**2)
            ahead_s = min(max(ahead_s, 0.0), COURSE_AHEAD_S)
            gap_m = point_to_shape(boat, env.x - boat.vx * ahead_s, env.y - boat.vy * ahead_s)
            risk += RISK_WEIGHT * max(1 - gap_m / SEA_ROOM_M, 0.0) ** 2
    return risk


@kernel
def pass_time(env: Record, shapes: Array, step_s: float) -> None:
    """The weather changes, and the boats under way steer."""
    last_x, last_y = env.water.weather.gps_error[0], env.water.weather.gps_error[1]
    step_weather(env.water, env.physics, step_s)
    _misplace_goal(env, last_x, last_y)
    first = 0
    while first < env.obstacle_count and not (shapes[first].vx or shapes[first].vy):
        first += 1
    for k in range(first, min(first + MOST_UNDER_WAY, env.obstacle_count)):
        if shapes[k].vx or shapes[k].vy:
            _steer(shapes[k], shapes[:first], step_s)


@kernel
def _steer(boat: Record, fixed: Array, step_s: float) -> None:
    speed = norm(boat.vx, boat.vy)
    cos, sin = boat.vx / speed, boat.vy / speed
    x, y = boat.x + LOOKOUT_M * cos, boat.y + LOOKOUT_M * sin
    if _gap_m(fixed, x, y) < BERTH_M:
        turn = math.copysign(
            HELM_RADPS * step_s, _gap_m(fixed, x - sin, y + cos) - _gap_m(fixed, x + sin, y - cos)
        )
        cos, sin = rotate(cos, sin, math.cos(turn), math.sin(turn))
    boat.cos, boat.sin, boat.vx, boat.vy = cos, sin, speed * cos, speed * sin


@kernel
def _drift(env: Record) -> None:
    """Without water physics. An autopilot holds the speed over the ground, so only a push sideways tells."""
    current, wind = env.water.current, env.water.wind
    _, left_mps = rotate(
        current[0] + LEEWAY_SHARE * wind[0], current[1] + LEEWAY_SHARE * wind[1], env.cos, -env.sin
    )
    dx, dy = rotate(0.0, left_mps * env.period_s, env.cos, env.sin)
    env.x, env.y, env.slack_m = env.x + dx, env.y + dy, env.slack_m - norm(dx, dy)


@kernel
def tilt(state: Array, shapes: Array, vehicles: Array, fan: Array, scans: Array) -> None:
    """Turn each level scan into that of a lidar on the waves, whose beams pass over things or meet the water.

    A beam that passes over one thing is taken to miss whatever is behind it.
    """
    lidar, lowest_m = vehicles[0].lidar, np.float32(BUOY_HEIGHTS_M[0])
    for i in range(len(state)):
        env, ranges = state[i], scans[i]
        if env.phase == IDLE or not lidar.height_m:
            continue
        slope, met = env.water.weather.slope, 0
        for ray in range(len(ranges)):
            rise, distance = slope[0] * fan[0, ray] + slope[1] * fan[1, ray], ranges[ray]
            height_m = lidar.height_m + rise * min(distance, lidar.range_m)
            if not distance > 0:
                continue
            if height_m < 0:
                ranges[ray] = (
                    -lidar.height_m / rise if uniform(env.noise, 0, 1) < WATER_RETURN_SHARE else math.inf
                )
            elif height_m > lowest_m and distance < math.inf:
                x, y = rotate(
                    lidar.x_m + distance * fan[0, ray], lidar.y_m + distance * fan[1, ray], env.cos, env.sin
                )
                for _ in range(env.obstacle_count):  # from the one that the last beam met
                    if point_to_shape(shapes[i, met], env.x + x, env.y + y) < OUTLINE_M:
                        ranges[ray] = math.inf if height_m > shapes[i, met].height_m else distance
                        break
                    met = (met + 1) % env.obstacle_count
