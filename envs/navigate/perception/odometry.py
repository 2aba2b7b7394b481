"""Where the vehicle is by dead reckoning, and where it will be when the next command takes hold."""

import math

import numpy as np

from tiller.envs.core.arrays import Record
from tiller.envs.core.elementwise import each
from tiller.envs.navigate.perception.scales import COMMAND_HISTORY, ORDINALS, Pose
from tiller.envs.physics.drive import along_arc, respond

LEAST_DOUBT_RAD, SWERVE_DOUBT, TURN_DOUBT = 0.002, 0.1, 0.05
FORGETTING = 0.97  # of the evidence about the delay, each period
WORST_MISFIT = 0.1  # counted for one period, in which the guard may have overruled the command
PRIOR_WEIGHT = 2e-5  # for each period between a delay and the vehicle file's

FIELDS = (
    *((name, float) for name in ("x", "y", "cos", "sin", "v", "w")),
    ("doubt_rad", float),  # about the last period's turn
    ("periods", np.int64),
    ("commands", float, (2, COMMAND_HISTORY)),  # a ring
    ("misfits", float, (COMMAND_HISTORY,)),  # of each whole number of periods of delay
)


def reckon(
    memory: Record,
    scales: Record,
    drive: Record,
    velocity: tuple[float, float],
    command: tuple[float, float],
    period_s: float,
) -> None:
    """Take in one period: the command sent at its start, and the velocity at its end."""
    v, w = velocity
    memory.periods += 1
    sent_v, sent_w, misfits = memory.commands[0], memory.commands[1], memory.misfits
    sent_v[memory.periods % COMMAND_HISTORY], sent_w[memory.periods % COMMAND_HISTORY] = command
    if memory.periods == 1:
        memory.cos, memory.v, memory.w = 1.0, v, w
    else:
        mean_v, mean_w = (memory.v + v) / 2, _mean_turn_rate(memory, scales, drive, w, period_s)
        mean = mean_v, mean_w, -drive.slip_s * mean_v * mean_w
        dx, dy, memory.cos, memory.sin = along_arc(drive, memory.cos, memory.sin, mean, period_s)
        memory.x, memory.y = memory.x + dx, memory.y + dy
    memory.doubt_rad = LEAST_DOUBT_RAD + period_s * (SWERVE_DOUBT * abs(w - memory.w) + TURN_DOUBT * abs(w))
    for k in each(scales.delays):
        slot = (memory.periods - ORDINALS[k]) % COMMAND_HISTORY
        _, expected = respond(drive, (memory.v, memory.w, 0.0), sent_v[slot], sent_w[slot], period_s)
        misfit = ((expected[0] - v) / scales.top_speed_mps) ** 2
        misfit = misfit + ((expected[1] - w) / scales.top_turn_radps) ** 2
        prior = PRIOR_WEIGHT * np.abs(ORDINALS[k] - drive.delay_s / period_s + 0.01)
        misfits[k] = FORGETTING * misfits[k] + np.minimum(misfit, WORST_MISFIT) + prior
    memory.v, memory.w = v, w


def _delay_in_periods(memory: Record, scales: Record) -> int:
    return int(np.argmin(memory.misfits[: scales.delays]))


def _mean_turn_rate(memory: Record, scales: Record, drive: Record, w: float, period_s: float) -> float:
    """A quick drive reaches a new rate early in the period. Simpson's rule on its model says how early."""
    slot = (memory.periods - _delay_in_periods(memory, scales)) % COMMAND_HISTORY
    sent = memory.commands[0, slot], memory.commands[1, slot]
    halfway, end = respond(drive, (memory.v, memory.w, 0.0), sent[0], sent[1], period_s)
    followed = min(max((w - memory.w) / (end[1] - memory.w + 1e-9), 0.0), 1.0)
    return float((memory.w + w) / 2 + followed * 2 / 3 * (halfway[1] - (memory.w + end[1]) / 2))


def predict(
    memory: Record, scales: Record, drive: Record, period_s: float
) -> tuple[Pose, float, float, float]:
    """Run the commands in flight. Returns the pose from the present one, v, w and the seconds until then."""
    in_flight = _delay_in_periods(memory, scales)
    x, y, cos, sin = 0.0, 0.0, 1.0, 0.0
    velocity = memory.v, memory.w, -drive.slip_s * memory.v * memory.w
    for age in range(in_flight - 1, -1, -1):
        slot = (memory.periods - age) % COMMAND_HISTORY
        mean, velocity = respond(
            drive, velocity, memory.commands[0, slot], memory.commands[1, slot], period_s
        )
        dx, dy, cos, sin = along_arc(drive, cos, sin, mean, period_s)
        x, y = x + dx, y + dy
    return (x, y, cos, sin), velocity[0], velocity[1], in_flight * period_s


def to_world(pose: Pose, x: float, y: float) -> tuple[float, float]:
    return pose[0] + pose[2] * x - pose[3] * y, pose[1] + pose[3] * x + pose[2] * y


def to_body(pose: Pose, x: float, y: float) -> tuple[float, float]:
    x, y = x - pose[0], y - pose[1]
    return pose[2] * x + pose[3] * y, pose[2] * y - pose[3] * x


def composed(pose: Pose, step: Pose) -> Pose:
    x, y = to_world(pose, step[0], step[1])
    return x, y, pose[2] * step[2] - pose[3] * step[3], pose[3] * step[2] + pose[2] * step[3]


def bearing_and_range(x: float, y: float) -> tuple[float, float, float]:
    """The cosine and sine of a point's bearing, and its distance."""
    distance = math.sqrt(x * x + y * y)
    return x / max(distance, 1e-9), y / max(distance, 1e-9), distance
