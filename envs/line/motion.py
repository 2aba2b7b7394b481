"""The start of a lap, and one decision's worth of motion and reward."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH, RUNNING, TIME_TOLERANCE_S, Outcome, terminate, truncate
from tiller.envs.core.jit import kernel, share
from tiller.envs.core.rng import integer, uniform
from tiller.envs.line.observation import forget
from tiller.envs.line.options import GAINS, SLOWNESS
from tiller.envs.line.reward import OFF_COURSE, POSITION, SPEED, TURNING, Limits, reward_terms
from tiller.envs.line.sensing import find_line
from tiller.envs.line.worlds import Circuits
from tiller.envs.physics.geometry import norm, point_to_segment
from tiller.envs.physics.kinematics import command_in_force, roll, substeps

START_DEVIATION = 0.3  # as a share of the limit
START_HEADING_RAD = math.radians(10)
LINE_WIDTHS = (0.6, 1.4)  # as shares of the nominal one
SEARCH_BACK, SEARCH_AHEAD = 2, 5  # points; a substep covers two at most
DEADLINE_LAPS = 3.0  # the time allowed, in laps at the success speed

share(forget, reward_terms)


@kernel
def begin(
    state: Array,
    vehicles: Array,
    drives: Array,
    all_rules: Array,
    circuits: Circuits,
    rows: Array,
    marks: Array,
) -> None:
    """At rest, near a random point of a random circuit."""
    rules, (table, points, _) = all_rules[0], circuits
    for i in range(len(state)):
        env = state[i]
        if env.phase != FRESH:
            continue
        circuit = table[integer(env.layout, len(table))]
        env.first, env.count, env.spacing_m = circuit.first, circuit.count, circuit.spacing_m
        env.station = integer(env.layout, env.count)
        (x, y), (next_x, next_y) = _point(env, points, 0), _point(env, points, 1)
        along = math.atan2(next_y - y, next_x - x)
        aside_m = rules.max_deviation_m * uniform(env.layout, -START_DEVIATION, START_DEVIATION)
        env.x, env.y = x - aside_m * math.sin(along), y + aside_m * math.cos(along)
        env.heading = along + uniform(env.layout, -START_HEADING_RAD, START_HEADING_RAD)
        env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
        env.drive, env.line_width_m = drives[0], rules.line_width_m
        if rules.randomized:
            env.drive.speed_gain *= uniform(env.physics, *GAINS)
            env.drive.turn_gain *= uniform(env.physics, *GAINS)
            env.drive.delay_s *= uniform(env.physics, *SLOWNESS)
            slowness = uniform(env.physics, *SLOWNESS)
            env.drive.lag_s, env.drive.turn_lag_s = (
                slowness * env.drive.lag_s,
                slowness * env.drive.turn_lag_s,
            )
            env.line_width_m *= uniform(env.physics, *LINE_WIDTHS)
            env.misreading = rules.most_misreading * max(uniform(env.noise, -1, 1), 0.0)
            env.look_seed = integer(env.noise, 1 << 52)
        _locate(env, points)
        forget(env.history)
        find_line(env, vehicles[0].camera, circuits, rows, marks)


@kernel
def advance(
    state: Array,
    vehicles: Array,
    all_rules: Array,
    all_settings: Array,
    limits: Limits,
    circuits: Circuits,
    rows: Array,
    marks: Array,
    rewarded: Array,
    offsets: Array,
) -> None:
    """`rewarded` indexes `rows`. `offsets` is scratch, for those that the reward is given."""
    vehicle, rules, settings, (_, points, _) = vehicles[0], all_rules[0], all_settings[0], circuits
    for i in range(len(state)):
        env = state[i]
        if env.phase != RUNNING:
            continue
        progress_m, lap_m = env.progress_m, env.count * env.spacing_m
        handover_s = env.drive.delay_s % rules.period_s  # a late command takes over partway through
        for duration_s in (handover_s, rules.period_s - handover_s):
            if duration_s > TIME_TOLERANCE_S:
                _travel(env, rules, points, duration_s)
        find_line(env, vehicle.camera, circuits, rows, marks)
        off_course = env.deviation_m > rules.max_deviation_m
        v, w, steps = env.command[0], env.command[1], rules.period_s / vehicle.period_s
        for k in range(len(rewarded)):
            offsets[k] = env.found[rewarded[k]]
        if not len(rewarded):  # the progress reward, which reads the truth in place of the camera
            offsets[0] = env.deviation_m / rules.max_deviation_m
            v, (_, _, turn_limit) = (env.progress_m - progress_m) / rules.period_s, limits
            env.terms[TURNING] = -settings.steering_penalty * abs(w - env.last_w) / turn_limit
            env.terms[OFF_COURSE] = -settings.off_course_penalty * off_course
        position, speed, turning = reward_terms(settings, limits, offsets, v, w)
        env.terms[POSITION], env.terms[SPEED] = position * steps, speed * steps
        env.terms[TURNING] += turning * steps
        env.last_w = w
        if off_course:
            terminate(env, Outcome.OFF_COURSE)
        elif env.progress_m >= lap_m:
            fast = min(lap_m, env.distance_m) >= rules.success_speed_mps * env.time_s
            truncate(env, Outcome.SUCCESS if fast else Outcome.TIMEOUT)
        elif env.time_s * rules.success_speed_mps > DEADLINE_LAPS * lap_m:
            truncate(env, Outcome.TIMEOUT)


@kernel
def _travel(env: Record, rules: Record, points: Array, duration_s: float) -> None:
    """Move under one command, for that long or until the car is off course."""
    v, w = command_in_force(env, duration_s, env.drive.delay_s)
    count = substeps(duration_s, rules.substep_s)
    step_s = duration_s / count
    for _ in range(count):
        if env.deviation_m > rules.max_deviation_m:
            return
        env.distance_m += roll(env, v, w, step_s)[0]
        env.progress_m += _locate(env, points)
        env.deviation_m_s += env.deviation_m * step_s
        env.time_s += step_s


@kernel
def _point(env: Record, points: Array, ahead: int) -> tuple[float, float]:
    k = np.uint64(env.first + _wrapped(env, env.station + ahead))
    return float(points[k, 0]), float(points[k, 1])


@kernel
def _wrapped(env: Record, station: int) -> int:
    if 0 <= station < env.count:
        return station
    return int(station + env.count if station < 0 else station - env.count)


@kernel
def _locate(env: Record, points: Array) -> float:
    """Update the station and the deviation, and return the metres gained along the line.

    Only points near the last station are tried, so the other road at a crossing is never taken for this one.
    """
    moved, least = 0, math.inf
    for ahead in range(-SEARCH_BACK, SEARCH_AHEAD + 1):
        x, y = _point(env, points, ahead)
        squared = (env.x - x) ** 2 + (env.y - y) ** 2
        moved, least = ahead if squared < least else moved, min(squared, least)
    env.station = _wrapped(env, env.station + moved)
    (last_x, last_y), (x, y) = _point(env, points, -1), _point(env, points, 0)
    next_x, next_y = _point(env, points, 1)
    env.deviation_m = min(
        point_to_segment(env.x, env.y, last_x, last_y, x, y),
        point_to_segment(env.x, env.y, x, y, next_x, next_y),
    )
    run_x, run_y = next_x - last_x, next_y - last_y
    before_m = env.past_station_m
    env.past_station_m = ((env.x - x) * run_x + (env.y - y) * run_y) / norm(run_x, run_y)
    return float(moved * env.spacing_m + env.past_station_m - before_m)
