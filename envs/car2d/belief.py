"""What the car believes about itself and the road, and the steering that follows from it.

The simulator compiles these functions; a vehicle calls them. Positions are in the frame that the car
reckons in: x along the road from where it started, y to the left of its starting line.
"""

import math
from types import SimpleNamespace

import numpy as np

from tiller.envs.car2d.options import (
    AHEAD,
    BESIDE,
    BRAKE,
    HOME_M,
    MAX_HEADING_RAD,
    OFF_ROAD,
    SIGHT_M,
    STATE_EDGE,
    STATE_HEADING,
    STATE_OFFSET,
    STATE_PERIOD,
    STATE_SPEED,
    STATE_TURN,
    STEERING,
    STRIP_M,
    STRIPS,
    THROTTLE,
)
from tiller.envs.core.arrays import Array, Record
from tiller.envs.physics.drive import along_arc, settled_share

SLOTS = STRIPS + 1  # slots are fixed to the ground, so each of the car's strips lies across two
NOTHING = 1e9
FAINTEST = 0.25  # in the matrix, an obstacle at the limit of sight
ASSUMED_DEPTH_M = 0.5  # of an obstacle, whose back the camera never sees
TRUSTED_FROM_M = 0.22  # from the lens; nearer than this, memory outranks an empty view
SAME_SURFACE = 0.15  # neighbouring ranges that differ by less than this share are joined
EDGE_LAG_S = 0.12
ROAD_BY_M = 1.5
EDGE_MEMORY_M = 2.5
TRACKING_S = 0.12  # the time constant with which steering closes a heading error
SLOWEST_TRACKING_MPS = 0.5
SLEW_S = 0.12  # from straight ahead to full lock
GRIP_SHARE = 0.6  # of the vehicle's sideways acceleration, which steering may ask for

# A sighting is the car's heading to the road's edges and their places to its left, each NaN if unseen.
Sighting = tuple[float, float, float]

BELIEF = np.dtype(
    [
        *((name, float) for name in ("x", "y", "heading", "speed")),
        ("steer", float),  # the last one sent
        ("servo", float),  # that, after the lag
        ("turn", float),  # and after the delay too, as a share of the sharpest turn
        ("edge_y", float, (2,)),  # left, right
        ("edge_until_x", float, (2,)),
        ("slot", np.int64),  # the one under the car, counted from the starting line
        ("ahead_x", np.float32, (SLOTS,)),  # of the nearest obstacle in front of the bumper
        ("beside_x", np.float32, (SLOTS,)),  # of the last that the bumper passed
    ],
    align=True,
)


def plain_belief() -> Record:
    """A fresh belief of Python numbers and lists, which plain Python reads faster than a record."""
    zeros = np.zeros(1, BELIEF)
    belief = SimpleNamespace(**{name: zeros[name][0].tolist() for name in BELIEF.names or ()})
    forget_obstacles(belief)
    return belief


def forget_obstacles(belief: Record) -> None:
    for slot in range(SLOTS):
        belief.ahead_x[slot], belief.beside_x[slot] = NOTHING, -NOTHING


def sharpest_turn_radps(vehicle: Record, speed: float) -> float:
    if vehicle.steered:
        return float(speed / vehicle.turning_radius_m)
    return float(vehicle.max_turn_radps)


def steer_towards(belief: Record, vehicle: Record, scale: Record, heading: float, period_s: float) -> float:
    """The steering that tracks a heading: a share of the lock, or of a differential drive's turn rate."""
    still_to_turn = sharpest_turn_radps(vehicle, belief.speed) * (
        belief.servo * vehicle.lag_s + belief.turn * vehicle.delay_s
    )
    tracking_s = max(TRACKING_S * scale.time, vehicle.lag_s + vehicle.delay_s, 2 * period_s)
    speed = max(belief.speed, SLOWEST_TRACKING_MPS * scale.length / scale.time)
    turn_radps = (heading - belief.heading - still_to_turn) / tracking_s
    # Dead reckoning cannot tell when a tyre slides, so steering is neither too hard nor too sudden.
    limit_radps = (
        GRIP_SHARE * vehicle.max_lateral_accel_mps2 / speed if vehicle.max_lateral_accel_mps2 else math.inf
    )
    steer = min(max(turn_radps, -limit_radps), limit_radps) / sharpest_turn_radps(vehicle, speed)
    slew = period_s / (SLEW_S * scale.time)
    return float(min(max(steer, belief.steer - slew, -1.0), belief.steer + slew, 1.0))


def reckon(belief: Record, vehicle: Record, speed: float, duration_s: float) -> None:
    """Move the belief on, under the last steering, to a new reading of the wheel speed."""
    change = (belief.steer - belief.servo) * settled_share(vehicle.lag_s, duration_s)
    belief.servo += change
    turn = belief.steer - change * vehicle.lag_s / duration_s  # the servo's mean over the period
    if vehicle.steered:
        turn = math.tan(turn * vehicle.steering_lock_rad) / math.tan(vehicle.steering_lock_rad)
    belief.turn += (turn - belief.turn) * duration_s / (duration_s + vehicle.delay_s)
    mean_speed, belief.speed = (belief.speed + speed) / 2, speed
    velocity = mean_speed, belief.turn * sharpest_turn_radps(vehicle, mean_speed), 0.0
    dx, dy, _, _ = along_arc(
        vehicle, math.cos(belief.heading), math.sin(belief.heading), velocity, duration_s
    )
    belief.x, belief.y = belief.x + float(dx), belief.y + float(dy)
    belief.heading += velocity[1] * duration_s


def sight_edges(belief: Record, scale: Record, sighting: Sighting, duration_s: float) -> None:
    if math.isnan(sighting[0]):
        return
    # A road shows from the start. One line that turns up later on open floor is a streak of sun or a seam.
    open_floor = (
        max(belief.edge_until_x[0], belief.edge_until_x[1]) <= 0 < belief.x - ROAD_BY_M * scale.length
    )
    if open_floor and math.isnan(sighting[1] + sighting[2]):
        return
    gain = duration_s / (duration_s + EDGE_LAG_S * scale.time)
    belief.heading += (sighting[0] - belief.heading) * (gain if knows_an_edge(belief) else 1.0)
    for side in range(2):
        if not math.isnan(sighting[1 + side]):
            surprise_m = belief.y + sighting[1 + side] - belief.edge_y[side]
            belief.edge_y[side] += surprise_m * (gain if belief.x < belief.edge_until_x[side] else 1.0)
            belief.edge_until_x[side] = belief.x + EDGE_MEMORY_M * scale.length


def knows_an_edge(belief: Record) -> bool:
    return bool(belief.x < max(belief.edge_until_x[0], belief.edge_until_x[1]))


def sight_obstacles(
    belief: Record, camera: Record, scale: Record, fan: Record, ranges: Record, nose_m: float
) -> None:
    """Replace what is in the camera's view with the range along each ray of its fan, and keep the rest."""
    strip_m = STRIP_M * scale.length
    _recentre(belief, math.floor(belief.y / strip_m))
    cos, sin = math.cos(belief.heading), math.sin(belief.heading)
    lens_x, lens_y = belief.x + cos * camera.x_m - sin * camera.y_m, sin * camera.x_m + cos * camera.y_m
    lens_y += belief.y - (belief.slot - STRIPS // 2) * strip_m  # from the first slot's right side
    ahead_x, cosines, sines = belief.ahead_x, fan[0], fan[1]
    spread = sines[len(ranges) - 1] / cosines[len(ranges) - 1]
    for slot in range(SLOTS):
        if ahead_x[slot] < belief.x + nose_m:
            belief.beside_x[slot], ahead_x[slot] = ahead_x[slot], NOTHING
        elif ahead_x[slot] < NOTHING:
            dx, dy = ahead_x[slot] - lens_x, (slot + 0.5) * strip_m - lens_y
            depth = cos * dx + sin * dy
            if depth > TRUSTED_FROM_M * scale.length and abs(cos * dy - sin * dx) < spread * depth - strip_m:
                ahead_x[slot] = NOTHING
    last_range, last_slot, sight_m = math.inf, 0, SIGHT_M * scale.length
    for ray in range(len(ranges)):
        distance = ranges[ray]
        if distance < sight_m:
            x = lens_x + distance * (cos * cosines[ray] - sin * sines[ray])
            here = math.floor((lens_y + distance * (sin * cosines[ray] + cos * sines[ray])) / strip_m)
            joined = last_slot if abs(distance - last_range) < SAME_SURFACE * distance else here
            for slot in range(max(min(joined + 1, here), 0), min(max(joined, here + 1), SLOTS)):
                ahead_x[slot] = min(ahead_x[slot], x)
            last_slot = here
        last_range = distance if distance < sight_m else math.inf


def sight_infrared(belief: Record, rangers: Record, scale: Record, infrared: tuple[float, float]) -> None:
    """Add the left and right returns. Zero, NaN and a reading beyond the rangers' reach are no return."""
    for side in range(2):
        distance = infrared[side]
        if 0 < distance < rangers.range_m:
            ahead = rangers.x_m + distance * math.cos(rangers.yaw_rad)
            left = (rangers.y_m + distance * math.sin(rangers.yaw_rad)) * (1 - 2 * side)
            cos, sin = math.cos(belief.heading), math.sin(belief.heading)
            y = belief.y + sin * ahead + cos * left
            slot = math.floor(y / (STRIP_M * scale.length)) - belief.slot + STRIPS // 2
            if 0 <= slot < SLOTS:
                belief.ahead_x[slot] = min(belief.ahead_x[slot], belief.x + cos * ahead - sin * left)


def _recentre(belief: Record, centre: int) -> None:
    shift, belief.slot = centre - belief.slot, centre
    if shift:
        for k in range(SLOTS):
            slot = k if shift > 0 else SLOTS - 1 - k
            kept = 0 <= slot + shift < SLOTS
            belief.ahead_x[slot] = belief.ahead_x[slot + shift] if kept else NOTHING
            belief.beside_x[slot] = belief.beside_x[slot + shift] if kept else -NOTHING


def write_matrix(belief: Record, length_m: float, scale: Record, matrix: Record) -> None:
    strip_m, nose_x = STRIP_M * scale.length, belief.x + length_m / 2
    per_sight = 1 / (SIGHT_M * scale.length)
    per_passing = 1 / (length_m + ASSUMED_DEPTH_M * scale.length)
    share = belief.y / strip_m - belief.slot
    # Edges in strips from the matrix's right side.
    left, right = float(STRIPS), 0.0
    if belief.x < belief.edge_until_x[0]:
        left = (belief.edge_y[0] - belief.y) / strip_m + STRIPS / 2
    if belief.x < belief.edge_until_x[1]:
        right = (belief.edge_y[1] - belief.y) / strip_m + STRIPS / 2
    last_ahead = last_beside = 0.0
    for slot in range(SLOTS):
        ahead = beside = 0.0
        if belief.ahead_x[slot] < NOTHING:
            ahead = 1.0 - (1.0 - FAINTEST) * min(max((belief.ahead_x[slot] - nose_x) * per_sight, 0.0), 1.0)
        if belief.beside_x[slot] > -NOTHING:
            beside = 1.0 - min(max((nose_x - belief.beside_x[slot]) * per_passing, 0.0), 1.0)
        if slot:
            matrix[AHEAD][slot - 1] = last_ahead + share * (ahead - last_ahead)
            matrix[BESIDE][slot - 1] = last_beside + share * (beside - last_beside)
            matrix[OFF_ROAD][slot - 1] = min(max(slot - left, right - slot + 1, 0.0), 1.0)
        last_ahead, last_beside = ahead, beside


def write_state(
    belief: Record, vehicle: Record, scale: Record, action: Array, period_s: float, state: Array
) -> None:
    state[STEERING] = action[STEERING] / MAX_HEADING_RAD
    state[THROTTLE], state[BRAKE] = action[THROTTLE], action[BRAKE]
    state[STATE_SPEED] = min(max(belief.speed / vehicle.max_speed_mps, -2.0), 2.0)
    state[STATE_HEADING] = min(max(belief.heading, -2.0), 2.0)
    state[STATE_OFFSET] = min(max(belief.y / (HOME_M * scale.length), -2.0), 2.0)
    state[STATE_TURN] = belief.turn
    state[STATE_EDGE] = 1.0 if knows_an_edge(belief) else 0.0
    state[STATE_PERIOD] = min(period_s / vehicle.period_s, 2.0)


def perceive(
    belief: Record,
    vehicle: Record,
    scale: Record,
    scan: tuple[Record, Record, Sighting],
    infrared: tuple[float, float],
    period_s: float,
    matrix: Record,
) -> None:
    """Take in one frame's fan, ranges and sighting, and both infrared ranges, and write the matrix."""
    fan, ranges, sighting = scan
    sight_edges(belief, scale, sighting, period_s)
    sight_obstacles(belief, vehicle.camera, scale, fan, ranges, vehicle.length_m / 2)
    sight_infrared(belief, vehicle.rangers, scale, infrared)
    write_matrix(belief, vehicle.length_m, scale, matrix)
