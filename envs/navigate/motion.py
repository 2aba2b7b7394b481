"""One decision's worth of motion, contact and arrival."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import RUNNING, TIME_TOLERANCE_S, Outcome, terminate, truncate
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import normal, uniform
from tiller.envs.maps.site import GUIDE_CELLS
from tiller.envs.navigate.reward import reward, reward_clearance
from tiller.envs.navigate.state import NO_TRIP, Trips
from tiller.envs.physics.drive import feasible
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.hull import STEP_S, step_boat
from tiller.envs.physics.kinematics import command_in_force, roll, substeps
from tiller.envs.physics.scenery import Scenery, gap_to_scenery, range_along
from tiller.envs.physics.shapes import bounce, gap_to_shapes, glide, ray_to_shape

SUBSTEP_M = 0.005  # in the boat's metres: the most that anything moves between checks for contact
LONGEST_SUBSTEP_S = 0.05  # of a vehicle with inertia
PERIOD_JITTER, SPREAD_PERIOD_JITTER = 0.1, 0.03  # dead reckoning needs a loop that keeps time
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
    trips: Trips,
    plans: Array,
) -> None:
    """Where another physics has moved the vehicles, `plans` has x, y, heading, v and w for each substep."""
    vehicle, rules, settings = vehicles[0], all_rules[0], all_settings[0]
    _, goals, guides = trips
    for i in range(len(state)):
        env = state[i]
        if env.phase != RUNNING:
            continue
        period_s, near = env.period_s, shapes[i, : env.shape_count]
        if rules.shortest_period_s < rules.longest_period_s and not plans.shape[1]:
            jitter = SPREAD_PERIOD_JITTER if settings.observe_surroundings else PERIOD_JITTER
            period_s *= uniform(env.physics, 1 - jitter, 1 + jitter)
        began_s, heading, v, w = env.time_s, env.heading, env.v, env.w
        until_s = min(began_s + period_s, env.deadline_s)
        margin_m = settings.margin * vehicle.radius_m
        outcome = _travel(env, near, vehicle, rules, all_gains[0], scenery, plans[i], margin_m, until_s)
        env.turned_rad += abs(env.heading - heading)
        _read_odometry(env, vehicle, v, w)
        reward(env, vehicle, rules, settings, distance_to_goal(env, guides), env.time_s - began_s, outcome)
        if settings.clearance_penalty:
            reward_clearance(env, near, vehicle, rules, settings, scenery)
        if outcome == Outcome.SUCCESS:
            env.straight_m += norm(env.x - env.leg_x, env.y - env.leg_y)
        if outcome == Outcome.SUCCESS and env.trip != NO_TRIP and env.leg + 1 < goals.shape[1]:
            env.leg, env.leg_x, env.leg_y = env.leg + 1, env.x, env.y
            env.goal_x, env.goal_y = goals[env.trip, env.leg, 0], goals[env.trip, env.leg, 1]
            env.aim_x, env.aim_y, env.to_goal_m = env.goal_x, env.goal_y, distance_to_goal(env, guides)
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
    plan: Array,
    margin_m: float,
    until_s: float,
) -> Outcome:
    """Move until then, or until contact or arrival.

    `slack_m` is the gap at the last look, less all motion since, so contact needs a look only when
    it runs out. A step is as long as its slack allows.
    """
    drive, corner_m = env.drive, 0.0 if vehicle.round else vehicle.radius_m
    swing_m = corner_m + abs(drive.pivot_m)
    top_mps = vehicle.max_speed_mps + vehicle.max_turn_radps * swing_m + env.drift_mps
    top_mps *= max(drive.speed_gain, drive.turn_gain, 1.0)
    shortest_s = SUBSTEP_M * rules.length_scale / top_mps
    inertia = (
        drive.lag_s + drive.turn_lag_s + drive.slip_s + 1 / drive.accel_mps2 + 1 / drive.turn_accel_radps2
    )
    handover_s = env.time_s + drive.delay_s % env.period_s  # when a late command takes over
    to_arrive_m = norm(env.goal_x - env.x, env.goal_y - env.y) - env.goal_radius_m
    substep = 0
    while env.time_s < until_s - TIME_TOLERANCE_S:
        left_s = until_s - env.time_s
        if len(plan):
            step_s = env.period_s / len(plan)
            moved_m, turned_rad = _follow(env, plan[min(substep, len(plan) - 1)])
            substep += 1
        elif rules.water:
            step_s = left_s / substeps(left_s, STEP_S)
            moved_m, turned_rad = _float(env, vehicle, rules, gains, step_s)
        else:
            step_s = min(left_s, max(shortest_s, min(env.slack_m, to_arrive_m) / top_mps))
            step_s = min(step_s, LONGEST_SUBSTEP_S) if inertia else step_s
            if env.time_s < handover_s - TIME_TOLERANCE_S:
                step_s = min(step_s, handover_s - env.time_s)
            v, w = command_in_force(env, step_s, drive.delay_s)
            moved_m, turned_rad = roll(env, v, w, step_s)
        env.time_s += step_s
        env.distance_m += moved_m
        if env.distance_m < SET_OFF_M:
            env.set_off_s = env.time_s
        if env.drift_mps:
            glide(shapes, step_s)
            bounce(shapes[: env.obstacle_count], env.bounds)
        env.slack_m -= moved_m + abs(turned_rad) * corner_m + env.drift_mps * step_s
        next_s = 0.0 if rules.water or len(plan) else until_s - env.time_s
        if env.slack_m <= TIME_TOLERANCE_S + top_mps * (
            min(next_s, LONGEST_SUBSTEP_S) if inertia else next_s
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
            to_arrive_m = norm(env.goal_x - env.x, env.goal_y - env.y) - env.goal_radius_m
            if to_arrive_m < 0 and _goal_in_view(env, shapes[: env.obstacle_count], scenery):
                return Outcome.SUCCESS
    return Outcome.NONE


@kernel
def _goal_in_view(env: Record, obstacles: Array, scenery: Scenery) -> bool:
    """A goal behind a wall has not been reached, however near it is."""
    distance_m = max(norm(env.goal_x - env.x, env.goal_y - env.y), 1e-9)
    dx, dy = (env.goal_x - env.x) / distance_m, (env.goal_y - env.y) / distance_m
    free_m = range_along(scenery, env.x, env.y, dx, dy, distance_m)
    for k in range(len(obstacles)):
        if not (obstacles[k].vx or obstacles[k].vy):
            free_m = min(free_m, ray_to_shape(obstacles[k], env.x, env.y, dx, dy))
    return free_m >= distance_m


@kernel
def _follow(env: Record, pose: Array) -> tuple[float, float]:
    moved_m, turned_rad = norm(pose[0] - env.x, pose[1] - env.y), pose[2] - env.heading
    env.x, env.y, env.heading, env.v, env.w = pose[0], pose[1], pose[2], pose[3], pose[4]
    env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
    return moved_m, turned_rad


@kernel
def _read_odometry(env: Record, vehicle: Record, last_v: float, last_w: float) -> None:
    env.sensed_v = env.speed_scale * (env.v + env.staleness * (last_v - env.v))
    env.sensed_w = env.turn_scale * (env.w + env.staleness * (last_w - env.w))
    if env.odometry_noise:
        env.sensed_v += env.odometry_noise * vehicle.max_speed_mps * normal(env.noise)
        env.sensed_w += env.odometry_noise * vehicle.max_turn_radps * normal(env.noise)


@kernel
def _float(env: Record, vehicle: Record, rules: Record, gains: Record, step_s: float) -> tuple[float, float]:
    """Water physics. The vehicle knows only its estimates of v and w. Returns distance and turn."""
    wanted_v, wanted_w = command_in_force(env, step_s, env.water.delay_s)
    wanted_v, wanted_w = feasible(env.drive, wanted_v, wanted_w)
    command = wanted_v * env.drive.speed_gain, wanted_w * env.drive.turn_gain
    noise = 1.0 if rules.randomized else 0.0
    u, v, r = step_boat(env.water, vehicle.hull, gains, command, env.cos, env.sin, step_s, env.physics, noise)
    dx, dy = rotate(u * step_s, v * step_s, env.cos, env.sin)
    env.x, env.y, env.heading = env.x + dx, env.y + dy, env.heading + r * step_s
    env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
    env.v, env.w = env.water.estimate[0], env.water.estimate[2]
    return norm(dx, dy), r * step_s


@kernel
def distance_to_goal(env: Record, guides: Array) -> float:
    if not len(guides) or env.trip == NO_TRIP:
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
def plan_commands(state: Array, commands: Array) -> None:
    """For another physics: the (v, w) that has reached each vehicle in each substep of the coming period."""
    for i in range(len(state)):
        env = state[i]
        for k in range(commands.shape[1]):
            halfway_s = (k + 0.5) * env.period_s / commands.shape[1]
            commands[i, k, 0], commands[i, k, 1] = command_in_force(env, 2 * halfway_s, env.drive.delay_s)
