"""One decision's worth of motion, contact and reward."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import RUNNING, TIME_TOLERANCE_S, Outcome, terminate, truncate
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import uniform
from tiller.envs.maps.site import GUIDE_CELLS
from tiller.envs.navigate.state import POSITION, PROGRESS, TERMINATION, TURNING, VELOCITY
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.hull import STEP_S, step_boat
from tiller.envs.physics.kinematics import command_in_force, roll, substeps
from tiller.envs.physics.scenery import Scenery, gap_to_scenery
from tiller.envs.physics.shapes import drift, gap_to_shapes

SUBSTEP_M = 0.005  # in the boat's metres: the most that anything moves between checks for contact
PERIOD_JITTER = 0.1
SET_OFF_M = 0.1


@kernel
def advance(
    state: Array,
    shapes: Array,
    vehicles: Array,
    all_rules: Array,
    all_settings: Array,
    all_gains: Array,
    scenery: Scenery,
    trips: tuple[Array, Array, Array],
) -> None:
    vehicle, rules, settings = vehicles[0], all_rules[0], all_settings[0]
    _, goals, guides = trips
    for i in range(len(state)):
        env = state[i]
        if env.phase != RUNNING:
            continue
        period_s = env.period_s
        if rules.shortest_period_s < rules.longest_period_s:
            period_s *= uniform(env.physics, 1 - PERIOD_JITTER, 1 + PERIOD_JITTER)
        began_s, heading = env.time_s, env.heading
        until_s = min(began_s + period_s, env.deadline_s)
        margin_m = settings.margin * vehicle.radius_m
        outcome = _travel(
            env, shapes[i, : env.shape_count], vehicle, rules, all_gains[0], scenery, margin_m, until_s
        )
        env.turned_rad += abs(env.heading - heading)
        _reward(env, vehicle, rules, settings, distance_to_goal(env, guides), env.time_s - began_s, outcome)
        if outcome == Outcome.SUCCESS and env.leg + 1 < goals.shape[1]:
            env.leg += 1
            env.goal_x, env.goal_y = goals[env.trip, env.leg, 0], goals[env.trip, env.leg, 1]
            env.to_goal_m = distance_to_goal(env, guides)
            env.deadline_s = env.time_s + rules.leg_time_s
        elif outcome != Outcome.NONE:
            terminate(env, outcome)
        elif env.time_s >= env.deadline_s - TIME_TOLERANCE_S:
            truncate(env, Outcome.TIMEOUT)


@kernel
def _travel(
    env: Record,
    shapes: Array,
    vehicle: Record,
    rules: Record,
    gains: Record,
    scenery: Scenery,
    margin_m: float,
    until_s: float,
) -> Outcome:
    """Move until then, or until contact or arrival.

    `slack_m` is the gap at the last look, less all motion since, so contact needs a look only when
    it runs out. A vehicle with no dynamics crosses all of its slack in one exact arc.
    """
    corner_m = 0.0 if vehicle.round else vehicle.radius_m
    top_mps = (
        max(vehicle.max_speed_mps, vehicle.max_reverse_mps)
        + vehicle.max_turn_radps * corner_m
        + env.drift_mps
    )
    substep_s = STEP_S if rules.water else SUBSTEP_M * rules.length_scale / top_mps
    inertia = vehicle.lag_s + vehicle.delay_s + vehicle.max_accel_mps2 + vehicle.max_turn_accel_radps2
    to_arrive_m = norm(env.goal_x - env.x, env.goal_y - env.y) - rules.goal_radius_m
    while env.time_s < until_s - TIME_TOLERANCE_S:
        left_s = until_s - env.time_s
        if rules.water or inertia:
            step_s = left_s / substeps(left_s, substep_s)
        else:
            step_s = min(left_s, max(substep_s, min(env.slack_m, to_arrive_m) / top_mps))
        if rules.water:
            moved_m, turned_rad = _float(env, vehicle, rules, gains, step_s)
        else:
            v, w = command_in_force(env, step_s, env.drive.delay_s)
            moved_m, turned_rad = roll(env, v, w, step_s)
        env.time_s += step_s
        env.distance_m += moved_m
        if env.distance_m < SET_OFF_M:
            env.set_off_s = env.time_s
        if env.drift_mps:
            drift(shapes, env.bounds, step_s)
        env.slack_m -= moved_m + abs(turned_rad) * corner_m + env.drift_mps * step_s
        if env.slack_m <= TIME_TOLERANCE_S + (
            0.0 if rules.water or inertia else top_mps * (until_s - env.time_s)
        ):
            gap_m = min(
                gap_to_shapes(shapes, vehicle, env.x, env.y, env.cos, env.sin),
                gap_to_scenery(scenery, vehicle, env.x, env.y, env.cos, env.sin),
            )
            env.slack_m = gap_m - margin_m
            if env.slack_m <= 0:
                return Outcome.COLLISION
        to_arrive_m -= moved_m
        if to_arrive_m <= 0:
            to_arrive_m = norm(env.goal_x - env.x, env.goal_y - env.y) - rules.goal_radius_m
            if to_arrive_m < 0:
                return Outcome.SUCCESS
    return Outcome.NONE


@kernel
def _float(env: Record, vehicle: Record, rules: Record, gains: Record, step_s: float) -> tuple[float, float]:
    """Water physics. The vehicle knows only its estimates of v and w. Returns distance and turn."""
    command = command_in_force(env, step_s, env.water.delay_s)
    noise = 1.0 if rules.randomized else 0.0
    u, v, r = step_boat(env.water, vehicle.hull, gains, command, env.cos, env.sin, step_s, env.physics, noise)
    dx, dy = rotate(u * step_s, v * step_s, env.cos, env.sin)
    env.x, env.y, env.heading = env.x + dx, env.y + dy, env.heading + r * step_s
    env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
    env.v, env.w = env.water.estimate[0], env.water.estimate[2]
    return norm(dx, dy), r * step_s


@kernel
def distance_to_goal(env: Record, guides: Array) -> float:
    if not len(guides):
        return norm(env.goal_x - env.x, env.goal_y - env.y)
    guide = guides[env.trip]
    across, up = (env.x - guide.x) / guide.cell_m, (env.y - guide.y) / guide.cell_m
    inner_across, inner_up = (
        min(max(across, 0.0), GUIDE_CELLS - 1.001),
        min(max(up, 0.0), GUIDE_CELLS - 1.001),
    )
    column, row = int(inner_across), int(inner_up)
    cells, right = guide.distance_m, inner_across - column
    below = cells[row, column] + right * (cells[row, column + 1] - cells[row, column])
    above = cells[row + 1, column] + right * (cells[row + 1, column + 1] - cells[row + 1, column])
    outside_m = norm(across - inner_across, up - inner_up) * guide.cell_m
    return float(below + (inner_up - row) * (above - below) + outside_m)


@kernel
def _reward(
    env: Record,
    vehicle: Record,
    rules: Record,
    settings: Record,
    to_goal_m: float,
    took_s: float,
    outcome: Outcome,
) -> None:
    """Equations 2 to 5. Process rewards are rates, so that a trip earns the same at any period."""
    if outcome == Outcome.SUCCESS:
        env.terms[TERMINATION] = settings.success_reward
    elif outcome == Outcome.COLLISION:
        env.terms[TERMINATION] = -settings.collision_penalty
    steps = took_s / rules.time_scale
    closed_m, env.to_goal_m = env.to_goal_m - to_goal_m, to_goal_m
    env.terms[POSITION] = settings.position_reward * steps * (int(closed_m > 0) - int(closed_m < 0))
    v, w = env.command[0] / vehicle.max_speed_mps, env.command[1] / vehicle.max_turn_radps
    pace = settings.speed_reward * v * abs(v) * math.cos(settings.turn_factor * v * w)
    env.terms[VELOCITY] = (pace - settings.time_penalty) * steps
    # A guide jumps where the shortest way changes, so no step is paid more than twice what it could drive.
    full_speed_steps = closed_m / (vehicle.max_speed_mps * rules.time_scale)
    env.terms[PROGRESS] = settings.progress_reward * min(max(full_speed_steps, -2 * steps), 2 * steps)
    env.terms[TURNING] = -settings.turn_penalty * abs(w) * steps
