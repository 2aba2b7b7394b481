"""The drive model inside a simulator: delayed commands, and an environment's pose moved on."""

import math

from tiller.envs.core.arrays import Record
from tiller.envs.core.episode import delayed_command
from tiller.envs.core.jit import kernel, share
from tiller.envs.core.records import record_dtype
from tiller.envs.physics.drive import (
    Drive,
    along_arc,
    approach,
    curvature,
    feasible,
    respond,
    settled_share,
    within,
)

# The fields of an environment that `roll` keeps, for `state_dtype`. The episode's own drive is copied in.
MOTION_FIELDS = (
    *((name, float) for name in ("cos", "sin", "v", "w", "slide")),
    ("drive", record_dtype(Drive)),
)

share(along_arc, approach, curvature, feasible, respond, settled_share, within)


@kernel
def substeps(duration_s: float, longest_s: float) -> int:
    """The fewest equal steps that are none too long, forgiving a rounding error."""
    return max(math.ceil(duration_s / longest_s - 1e-6), 1)


@kernel
def command_in_force(env: Record, step_s: float, delay_s: float) -> tuple[float, float]:
    """The (v, w) that has reached the vehicle by the middle of the coming step."""
    sent_by_s = env.time_s + step_s / 2 - delay_s
    return delayed_command(env, 0, sent_by_s, 0.0), delayed_command(env, 1, sent_by_s, 0.0)


@kernel
def roll(env: Record, v: float, w: float, step_s: float) -> tuple[float, float]:
    """Move under a command that is past its delay. Returns the metres moved and the radians turned."""
    mean, (env.v, env.w, env.slide) = respond(env.drive, (env.v, env.w, env.slide), v, w, step_s)
    dx, dy, env.cos, env.sin = along_arc(env.drive, env.cos, env.sin, mean, step_s)
    env.x, env.y, env.heading = env.x + dx, env.y + dy, env.heading + mean[1] * step_s
    return math.sqrt(dx * dx + dy * dy), mean[1] * step_s
