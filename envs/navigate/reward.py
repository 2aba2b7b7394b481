"""Navigate's reward. The paper's terms are its equations 2 to 5."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import Outcome
from tiller.envs.core.jit import kernel
from tiller.envs.navigate.state import CLEARANCE, POSITION, PROGRESS, TERMINATION, TURNING, VELOCITY
from tiller.envs.physics.scenery import Scenery, gap_to_scenery
from tiller.envs.physics.shapes import gap_to_shapes

COMFORT_WIDTHS = 0.4  # from still things
PERSONAL_SPACE_M = 0.45
CROWDING_WEIGHT = 4.0  # of a person, against a wall


@kernel
def reward(
    env: Record,
    vehicle: Record,
    rules: Record,
    settings: Record,
    to_goal_m: float,
    took_s: float,
    outcome: Outcome,
) -> None:
    """Process rewards are rates, so that a trip earns the same at any period."""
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


@kernel
def reward_clearance(
    env: Record, shapes: Array, vehicle: Record, rules: Record, settings: Record, scenery: Scenery
) -> None:
    """A cost for passing close, which tells of a near miss long before enough collisions would."""
    still_m = min(
        gap_to_shapes(shapes[: env.obstacle_count], vehicle, env.x, env.y, env.cos, env.sin),
        gap_to_scenery(scenery, vehicle, env.x, env.y, env.cos, env.sin),
    )
    people_m = gap_to_shapes(shapes[env.obstacle_count :], vehicle, env.x, env.y, env.cos, env.sin)
    pace = 0.2 + abs(env.v) / vehicle.max_speed_mps
    cost = pace * max(1 - still_m / (COMFORT_WIDTHS * vehicle.width_m), 0.0) ** 2
    cost += CROWDING_WEIGHT * max(1 - people_m / PERSONAL_SPACE_M, 0.0) ** 2
    env.terms[CLEARANCE] = -settings.clearance_penalty * cost * env.period_s / rules.time_scale
