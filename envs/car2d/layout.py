"""A new episode: its road and obstacles, its car, and how it looks to the camera."""

import math

from tiller.envs.car2d.belief import forget_obstacles
from tiller.envs.car2d.options import CAR_SPEED_MPS, DELAY_SPREAD, FAST_SPREAD, LAG_SPREAD, WORLDS
from tiller.envs.car2d.state import HALF_ROAD_M, MAX_PIECES, MAX_ROWS
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.physics.geometry import rotate
from tiller.envs.physics.shapes import CUBE, CYLINDER

MIXED, SINGLE, MULTIPLE, IRREGULAR, OPEN, GAP, WIDE, SMALL = range(len(WORLDS) + 2)
# Each lesson of the mixed world draws evenly from its row.
LESSON_WORLDS = (
    (SMALL, SMALL, SMALL, SMALL, SMALL, SMALL, SMALL, SMALL),
    (SINGLE, SINGLE, SINGLE, SINGLE, SINGLE, SINGLE, WIDE, WIDE),
    (SINGLE, SINGLE, MULTIPLE, MULTIPLE, MULTIPLE, OPEN, WIDE, GAP),
    (SINGLE, MULTIPLE, MULTIPLE, MULTIPLE, OPEN, WIDE, GAP, GAP),
)

WIDTHS_M = (0.15, 0.5)
SMALL_WIDTHS_M = (0.15, 0.25)
WIDE_WIDTHS_M = (0.5, 0.9)
ROW_SPACING_M = (1.5, 2.5)
MAX_DEPTH_M = 0.5
WAY_WIDTHS = 1.5  # of the car: the narrowest way through
BLOCKING_M = 0.06  # how far the first obstacle reaches into the path of a car that drives straight
WAY_MARGIN_M = 0.1  # guidance leads this far clear of both sides of a way, where there is room
START_MARGIN_M = 0.02
OPEN_SPREAD_M = 0.65  # obstacles' centres lie this far to each side of the starting line
OPEN_HALF_FIELD_M = 1.0  # guidance looks this far to each side for a way
OPEN_RUN_OUT_M = 1.0
START_SPEEDS_MPS = (0.5, 1.0)
SLOWEST_MEAN_MPS = 0.4
PLACING_TRIES = 30
HEIGHTS = (0.5, 1.7)  # of an obstacle, as shares of the camera's


@kernel
def begin(state: Array, shapes: Array, vehicles: Array, scales: Array, all_rules: Array, lesson: int) -> None:
    vehicle, scale, rules = vehicles[0], scales[0], all_rules[0]
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        mix = LESSON_WORLDS[lesson]
        world = mix[integer(env.layout, len(mix))] if rules.world == MIXED else rules.world
        world = WIDE if rules.obstacle_share else world
        env.lesson, env.open, env.least_clearance_m = lesson, world == OPEN, math.inf
        room_m = (HALF_ROAD_M - START_MARGIN_M) * scale.length - vehicle.width_m / 2
        env.y = env.start_y = 0.0 if env.open else uniform(env.layout, -room_m, room_m)
        env.speed = uniform(env.layout, *START_SPEEDS_MPS) * scale.length / scale.time
        _lay_rows(env, shapes[i], vehicle.width_m / 2, scale.length, world, rules.obstacle_share)
        run_out_m = vehicle.radius_m + (OPEN_RUN_OUT_M * scale.length if env.open else 0.0)
        env.finish_x = env.rows[env.row_count - 1].back_x + run_out_m
        env.deadline_s = env.finish_x / (SLOWEST_MEAN_MPS * scale.length / scale.time)
        # Squaring favours long periods, which are the harder ones and hold more driving a step.
        shortness = uniform(env.physics, 0, 1) ** 2
        span = rules.shortest_period_s / rules.longest_period_s
        env.period_s = rules.longest_period_s * span**shortness
        _draw_car(env, vehicle, scale, (1.0 if rules.box2d else FAST_SPREAD) if rules.randomized else 0.0)
        _draw_look(env, shapes[i, : env.shape_count], vehicle.camera.height_m)
        forget_obstacles(env.belief)
        env.belief.speed = env.speed * env.car.odometer_gain


@kernel
def _lay_rows(env: Record, shapes: Array, half_car_m: float, scale: float, world: int, share: float) -> None:
    stream, half_road_m = env.layout, HALF_ROAD_M * scale
    env.row_count = 1
    if world in (MULTIPLE, IRREGULAR, OPEN):
        fewest = 1 if world == IRREGULAR else 2 if world == MULTIPLE else 3
        env.row_count = fewest + integer(stream, MAX_ROWS + 1 - fewest)
    x = 0.0
    for number in range(env.row_count):
        row = env.rows[number]
        x += uniform(stream, *ROW_SPACING_M) * scale
        if world == GAP:
            _lay_gap(env, shapes, row, x, half_car_m, scale)
            continue
        low, high = SMALL_WIDTHS_M if world == SMALL else WIDE_WIDTHS_M if world == WIDE else WIDTHS_M
        half_m = share * half_road_m if share else uniform(stream, low, high) * scale / 2
        y = _place(env, half_m, half_car_m, scale, number == 0)
        pieces = shapes[env.shape_count :]
        if world == IRREGULAR:
            count = _irregular(stream, pieces)
        else:
            count = _regular(stream, pieces[0], world == WIDE)
        half_depth_m = _fit(pieces[:count], x, y, half_m, MAX_DEPTH_M * scale)
        env.shape_count += count
        row.front_x, row.back_x = x - half_depth_m, x + half_depth_m
        edge_m = OPEN_HALF_FIELD_M * scale if env.open else half_road_m
        right, left = (-edge_m, y - half_m), (y + half_m, edge_m)
        right_m, left_m = right[1] - right[0], left[1] - left[0]
        enough_m = min(2 * WAY_WIDTHS * half_car_m, max(right_m, left_m))
        _mark_way(row.ways[0], right if right_m >= enough_m else left, half_car_m, scale)
        _mark_way(row.ways[1], left if left_m >= enough_m else right, half_car_m, scale)


@kernel
def _place(env: Record, half_m: float, half_car_m: float, scale: float, blocking: bool) -> float:
    """An obstacle's y: anywhere that leaves a way through, and in the car's path if it is to block it."""
    room_m = OPEN_SPREAD_M * scale if env.open else HALF_ROAD_M * scale - half_m
    reach_m = half_m + half_car_m - BLOCKING_M * scale if blocking else math.inf
    for _ in range(PLACING_TRIES):
        y = uniform(env.layout, max(-room_m, env.start_y - reach_m), min(room_m, env.start_y + reach_m))
        if env.open or room_m + abs(y) >= 2 * WAY_WIDTHS * half_car_m:
            return y
    return math.copysign(room_m, env.start_y)  # so wide that it must stand at the edge


@kernel
def _lay_gap(env: Record, shapes: Array, row: Record, x: float, half_car_m: float, scale: float) -> None:
    half_gap_m, half_road_m = WAY_WIDTHS * half_car_m, HALF_ROAD_M * scale
    room_m = half_road_m - WIDTHS_M[0] * scale - half_gap_m
    y = env.start_y
    while abs(y - env.start_y) < half_gap_m - half_car_m + BLOCKING_M * scale:
        y = uniform(env.layout, -room_m, room_m)
    row.front_x = row.back_x = x
    for k, side in enumerate((-1.0, 1.0)):
        wall, inner_y = shapes[k], y + side * half_gap_m
        half_depth_m = uniform(env.layout, 0.05, 0.2) * scale
        _shape(wall, CUBE, x, (inner_y + side * half_road_m) / 2, half_depth_m, 0.0, 0.0)
        wall.half_y = abs(side * half_road_m - inner_y) / 2
        row.front_x, row.back_x = min(row.front_x, x - half_depth_m), max(row.back_x, x + half_depth_m)
        _mark_way(row.ways[k], (y - half_gap_m, y + half_gap_m), half_car_m, scale)
    env.shape_count = 2


@kernel
def _mark_way(way: Array, free: tuple[float, float], half_car_m: float, scale: float) -> None:
    inset_m = min(half_car_m + WAY_MARGIN_M * scale, (free[1] - free[0]) / 2)
    way[0], way[1] = free[0] + inset_m, free[1] - inset_m


@kernel
def _shape(shape: Record, kind: int, x: float, y: float, half_x: float, half_y: float, angle: float) -> None:
    shape.kind, shape.x, shape.y, shape.half_x, shape.half_y = kind, x, y, half_x, half_y
    shape.cos, shape.sin = math.cos(angle), math.sin(angle)


@kernel
def _regular(stream: Record, shape: Record, wide: bool) -> int:
    """A cylinder or a box, of no particular size."""
    style = 0 if wide else integer(stream, 3)
    depth = uniform(stream, 0.15, 0.4) if wide else uniform(stream, 0.3, 1.5)
    if style == 2:
        _shape(shape, CYLINDER, 0.0, 0.0, 1.0, 1.0, 0.0)
    else:
        _shape(shape, CUBE, 0.0, 0.0, depth, 1.0, uniform(stream, 0, math.pi) if style else 0.0)
    return 1


@kernel
def _irregular(stream: Record, pieces: Array) -> int:
    """Bars, each growing from some point of the last, and perhaps a knob: Ls, Ts, forks and hooks."""
    count, x, y, angle = 2 + integer(stream, MAX_PIECES - 1), 0.0, 0.0, uniform(stream, 0, 2 * math.pi)
    for k in range(count):
        half_m = uniform(stream, 0.6, 1.0)
        if k == count - 1 and integer(stream, 3) == 0:
            _shape(pieces[k], CYLINDER, x, y, 0.6 * half_m, 0.6 * half_m, 0.0)
            break
        dx, dy = half_m * math.cos(angle), half_m * math.sin(angle)
        _shape(pieces[k], CUBE, x + dx, y + dy, half_m, uniform(stream, 0.12, 0.3), angle)
        along = 1.0 if integer(stream, 3) == 0 else 1.9
        x, y = x + along * dx, y + along * dy
        angle += uniform(stream, 0.9, 2.2) * (1 - 2 * integer(stream, 2))
    return count


@kernel
def _fit(pieces: Array, x: float, y: float, half_width_m: float, max_depth_m: float) -> float:
    """Scale the pieces to a width and centre them on (x, y). Returns half of their depth."""
    front, back = _extent(pieces, 1.0, 0.0)
    right, left = _extent(pieces, 0.0, 1.0)
    turned = (back - front) / (left - right) * 2 * half_width_m > max_depth_m and back - front > left - right
    depth, width = (left - right, back - front) if turned else (back - front, left - right)
    cos, sin, size = 1.0 - turned, 1.0 * turned, 2 * half_width_m / width
    for k in range(len(pieces)):
        piece = pieces[k]
        dx, dy = rotate(piece.x - (front + back) / 2, piece.y - (right + left) / 2, cos, sin)
        piece.x, piece.y = x + size * dx, y + size * dy
        piece.half_x, piece.half_y = size * piece.half_x, size * piece.half_y
        piece.cos, piece.sin = rotate(piece.cos, piece.sin, cos, sin)
    return size * depth / 2


@kernel
def _extent(pieces: Array, dx: float, dy: float) -> tuple[float, float]:
    low, high = math.inf, -math.inf
    for k in range(len(pieces)):
        piece = pieces[k]
        along, across = rotate(dx, dy, piece.cos, -piece.sin)
        reach = abs(along) * piece.half_x + abs(across) * piece.half_y if piece.kind == CUBE else piece.half_x
        centre = dx * piece.x + dy * piece.y
        low, high = min(low, centre - reach), max(high, centre + reach)
    return low, high


@kernel
def _about(stream: Record, nominal: float, share: float) -> float:
    return nominal * (1.0 + share * uniform(stream, -1.0, 1.0))


@kernel
def _draw_car(env: Record, vehicle: Record, scale: Record, spread: float) -> None:
    """A spread of 1 is that of the Box2D car."""
    car, stream, mps2 = env.car, env.physics, scale.length / scale.time**2
    car.mass = _about(stream, 1.0, 0.25 * spread)
    car.motor_mps2 = _about(stream, vehicle.max_accel_mps2 or 2.0 * mps2, 0.15 * spread)
    car.top_mps = _about(
        stream, vehicle.speed_gain * CAR_SPEED_MPS * scale.length / scale.time, 0.08 * spread
    )
    car.rolling_mps2 = _about(stream, 0.5 * mps2, 0.4 * spread)
    car.brake_mps2 = _about(stream, 3.0 * mps2, 0.2 * spread)
    car.grip_mps2 = _about(stream, 1.4 * (vehicle.max_lateral_accel_mps2 or 5.0 * mps2), 0.28 * spread)
    car.rear_slip = _about(stream, 0.012 / max(mps2, 1.0), 0.25 * spread)
    car.front_slip = _about(stream, 1.15 * car.rear_slip, 0.13 * spread)
    car.delay_s = _about(stream, vehicle.delay_s, DELAY_SPREAD * spread)
    car.lag_s = _about(stream, vehicle.lag_s, LAG_SPREAD * spread)
    car.steer_gain = _about(stream, vehicle.turn_gain, 0.07 * spread)
    car.odometer_gain = _about(stream, 1.0, 0.03 * spread)
    car.pitch_error_rad = math.radians(0.3) * spread * uniform(stream, -1, 1)
    # With no edges, nothing can tell the car of an error in its trim or its aim, so both are set with care.
    car.trim = (0.0005 if env.open else 0.015) * spread * uniform(stream, -1, 1)
    env.heading = math.radians(0.5 if env.open else 1.5) * spread * uniform(stream, -1, 1)
    env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)


@kernel
def _draw_look(env: Record, shapes: Array, camera_height_m: float) -> None:
    env.look_seed = integer(env.noise, 1 << 52)
    for k in range(len(shapes)):
        shapes[k].height_m = uniform(env.noise, *HEIGHTS) * camera_height_m
