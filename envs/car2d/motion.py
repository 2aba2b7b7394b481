"""One decision's worth of steering, motion, contact and reward.

Box2D's motion arrives as a plan: a row of x, y, heading and wheel speed for each substep. Both
physics are then judged by the same code.
"""

import math

from tiller.envs.car2d import state as terms
from tiller.envs.car2d.belief import reckon, steer_towards
from tiller.envs.car2d.options import BRAKE, HOME_M, SIGHT_M, STEERING, THROTTLE
from tiller.envs.car2d.state import HALF_ROAD_M, LESSON_TERMS
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import RUNNING, SENT_COMMANDS, Outcome, delayed_command, terminate, truncate
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import normal
from tiller.envs.physics.drive import settled_share
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.kinematics import substeps
from tiller.envs.physics.shapes import gap_to_shapes

SUBSTEP_S = 0.01
MOST_SUBSTEP_SCALE = 2.0  # for a slow vehicle
PLAN_COLUMNS = 4
CLEARANCE_M = 0.08
LOST_M = 1.5  # from the starting line, in the open
SPEED_NOISE = 0.02  # as a share of the reading


@kernel
def plan_length(period_s: float, time_scale: float) -> int:
    return substeps(period_s, SUBSTEP_S * min(time_scale, MOST_SUBSTEP_SCALE))


@kernel
def steer(state: Array, vehicles: Array, scales: Array, raw: bool) -> None:
    """Replace the heading just sent with the steering that tracks it, unless it is steering already."""
    for i in range(len(state)):
        env = state[i]
        if env.phase == RUNNING:
            share = min(max(env.command[STEERING], -1.0), 1.0)
            if not raw:
                share = steer_towards(env.belief, vehicles[0], scales[0], env.command[STEERING], env.period_s)
            env.belief.steer = env.sent[(env.steps - 1) % SENT_COMMANDS, STEERING] = share


@kernel
def controls_at(env: Record, time_s: float) -> tuple[float, float, float]:
    """The steering, throttle and brake that have reached the car by then. The brake cuts the throttle."""
    sent_by_s = time_s - env.car.delay_s
    share = delayed_command(env, STEERING, sent_by_s, 0.0) * env.car.steer_gain + env.car.trim
    brake = delayed_command(env, BRAKE, sent_by_s, 0.0)
    return share, delayed_command(env, THROTTLE, sent_by_s, 0.0) * (1.0 - brake), brake


@kernel
def plan_controls(state: Array, scales: Array, plans: Array) -> None:
    """Write each substep's controls and duration."""
    for i in range(len(state)):
        env = state[i]
        if env.phase == RUNNING:
            count = plan_length(env.period_s, scales[0].time)
            for k in range(count):
                row, step_s = plans[i, k], env.period_s / count
                row[0], row[1], row[2] = controls_at(env, env.time_s + (k + 0.5) * step_s)
                row[3] = step_s


@kernel
def advance(
    state: Array,
    shapes: Array,
    vehicles: Array,
    trained: Array,
    scales: Array,
    all_rules: Array,
    all_settings: Array,
    plans: Array,
) -> None:
    vehicle, scale, rules, settings = vehicles[0], scales[0], all_rules[0], all_settings[0]
    for i in range(len(state)):
        env = state[i]
        if env.phase != RUNNING:
            continue
        count = plan_length(env.period_s, scale.time)
        step_s, began_s, began_y = env.period_s / count, env.time_s, env.y
        easing = settled_share(env.car.lag_s, step_s)
        for k in range(count):
            x, y, heading = env.x, env.y, env.heading
            if rules.box2d:
                env.x, env.y, env.heading, env.speed = plans[i, k]
                env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
            else:
                _roll(env, vehicle, step_s, easing)
            moved_m = norm(env.x - x, env.y - y)
            env.time_s += step_s
            env.distance_m += moved_m
            env.slack_m -= moved_m + abs(env.heading - heading) * vehicle.radius_m
            env.terms[terms.DISTANCE] += settings.distance_reward * (env.x - x) / scale.length
            _judge(env, shapes[i, : env.shape_count], vehicle, scale.length, settings, moved_m / scale.length)
            if env.terminated or env.truncated:
                break
        _reward(env, scale, settings, began_y, (env.time_s - began_s) / scale.time)
        noise = SPEED_NOISE * normal(env.noise) if rules.randomized else 0.0
        reckon(env.belief, trained[0], env.speed * (env.car.odometer_gain + noise), env.period_s)


@kernel
def _roll(env: Record, vehicle: Record, step_s: float, easing: float) -> None:
    """A bicycle whose tyres slip as they do in a steady turn, up to the limit of their grip."""
    car, before = env.car, env.speed
    share, throttle, brake = controls_at(env, env.time_s + step_s / 2)
    env.steer += (share - env.steer) * easing
    push = throttle * (car.motor_mps2 / car.mass * (1.0 - before / car.top_mps) + car.rolling_mps2)
    drag = car.rolling_mps2 + min(brake * car.brake_mps2 / car.mass, car.grip_mps2)
    env.speed = max(before + (push - drag) * step_s, 0.0)
    speed = (before + env.speed) / 2
    turn_radps, swing_m = env.steer * vehicle.max_turn_radps, 0.0
    if vehicle.steered:
        wheelbase_m = vehicle.wheelbase_m + (car.front_slip - car.rear_slip) * speed * speed
        turn_radps = speed * math.tan(env.steer * vehicle.steering_lock_rad) / wheelbase_m
        swing_m = -vehicle.pivot_m
    limit_radps = car.grip_mps2 / max(speed, 1e-6)
    turned = min(max(turn_radps, -limit_radps), limit_radps) * step_s
    left_m = turned * (swing_m - car.rear_slip * speed * speed + speed * step_s / 2)
    dx, dy = rotate(speed * step_s, left_m, env.cos, env.sin)
    env.x, env.y, env.heading = env.x + dx, env.y + dy, env.heading + turned
    env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)


@kernel
def _judge(
    env: Record, shapes: Array, vehicle: Record, scale: float, settings: Record, driven: float
) -> None:
    """Contact, the road's edges, rows passed and the finish. `driven` is in the standard car's metres."""
    half_x, half_y = vehicle.length_m / 2, vehicle.width_m / 2
    cos, sin = abs(env.cos), abs(env.sin)
    reach_x = half_x if vehicle.round else half_x * cos + half_y * sin
    reach_y = half_y if vehicle.round else half_x * sin + half_y * cos
    if env.slack_m < max(CLEARANCE_M * scale, env.least_clearance_m):
        env.slack_m = gap_to_shapes(shapes, vehicle, env.x, env.y, env.cos, env.sin)
        env.least_clearance_m = max(min(env.least_clearance_m, env.slack_m), 0.0)
    to_edge_m = LOST_M * scale - abs(env.y) if env.open else HALF_ROAD_M * scale - abs(env.y) - reach_y
    crowding = 1.0 - max(min(env.slack_m, to_edge_m), 0.0) / (CLEARANCE_M * scale)
    env.terms[terms.CLEARANCE] -= settings.clearance_penalty * max(crowding, 0.0) * driven
    if env.open:
        env.terms[terms.STRAY] -= settings.stray_penalty * abs(env.y) / scale * driven
    if env.slack_m <= 0 and not env.touching_row:
        env.touching_row = True
        env.terms[terms.COLLISION] -= settings.collision_penalty
    if env.row < env.row_count and env.x - reach_x >= env.rows[env.row].back_x:
        if not env.touching_row:
            env.rows_avoided += 1
            env.terms[terms.AVOIDANCE] += settings.avoidance_reward
        env.row, env.touching_row = env.row + 1, False
    finished, touched = env.x >= env.finish_x, env.least_clearance_m <= 0
    if touched and (env.lesson > 0 or finished):
        terminate(env, Outcome.COLLISION)
    elif to_edge_m < 0 or (finished and env.open and abs(env.y) > HOME_M * scale):
        env.terms[terms.OFF_ROAD] -= settings.off_road_penalty
        terminate(env, Outcome.OFF_COURSE)
    elif env.time_s > env.deadline_s:
        truncate(env, Outcome.TIMEOUT)
    elif finished:
        env.terms[terms.AVOIDANCE] += settings.avoidance_reward
        terminate(env, Outcome.SUCCESS)


@kernel
def _reward(env: Record, scale: Record, settings: Record, began_y: float, took_s: float) -> None:
    env.terms[terms.TIME] = -settings.time_penalty * took_s
    if env.rows_avoided:
        throttle = env.command[THROTTLE] * (1.0 - env.command[BRAKE])
        env.terms[terms.SPEED] = settings.speed_reward * throttle * took_s
    if env.row < env.row_count and env.rows[env.row].front_x - env.x < SIGHT_M * scale.length:
        ways = env.rows[env.row].ways
        closed_m = _to_a_way(ways, began_y) - _to_a_way(ways, env.y)
        env.terms[terms.GUIDANCE] = settings.guidance_reward * closed_m / scale.length
    for term in range(LESSON_TERMS[env.lesson], len(env.terms)):
        env.terms[term] = 0.0


@kernel
def _to_a_way(ways: Array, y: float) -> float:
    return float(max(min(max(ways[0, 0] - y, y - ways[0, 1]), max(ways[1, 0] - y, y - ways[1, 1])), 0.0))
