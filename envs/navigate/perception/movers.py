"""How near each of the vehicle's choices would bring it to the things that move."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each, each_row, lower
from tiller.envs.navigate.perception.odometry import to_body
from tiller.envs.navigate.perception.scales import Pose, bearings
from tiller.envs.navigate.perception.tracks import AGE, BELIEF, RADIUS, VX, VY, X, Y

COMFORT = 2.0  # radii of a usual mover
RESPONSE_S = 0.15  # for which the vehicle keeps its velocity, whatever it is told

SPEEDS, COURSES = (1.0, 0.6, 0.25), 24
# As shares of the top speed: standing still, and then each speed on each course.
_TRIED = np.append(0, np.outer(SPEEDS, np.exp(1j * bearings(COURSES))))
TRIED_X, TRIED_Y = _TRIED.real.astype(np.float32), _TRIED.imag.astype(np.float32)
RISKS, LISTED, LISTED_SIZE = len(_TRIED), 3, 5
SIZE = RISKS + LISTED * LISTED_SIZE


def foresee(
    memory: Record, scales: Record, pose: Pose, lead_s: float, speed_mps: float, near: Array, out: Array
) -> None:
    """Write how near each of a fan of velocities would bring a mover, and then the most pressing ones.

    The vehicle will be at `pose`, at this speed, in `lead_s`. `near` is scratch, of single precision.
    """
    old, count, single = memory.tracks, memory.track_count, np.float32
    x, y, vx, vy, reach, weight, urgency = near[0], near[1], near[2], near[3], near[4], near[5], near[6]
    ahead_s, comfort_m = lead_s + RESPONSE_S, COMFORT * scales.mover_radius_m
    soon_s = scales.horizon_s / 6
    for k in each(count):
        x[k], y[k] = to_body(pose, old[X, k] + old[VX, k] * ahead_s, old[Y, k] + old[VY, k] * ahead_s)
        x[k] -= speed_mps * RESPONSE_S
        vx[k], vy[k] = to_body((0.0, 0.0, pose[2], pose[3]), old[VX, k], old[VY, k])
        reach[k] = old[RADIUS, k] + 0.6 * scales.width_m + comfort_m
        moving = np.minimum(np.maximum(np.sqrt(vx[k] ** 2 + vy[k] ** 2) / scales.still_mps - 0.6, 0.0), 1.0)
        weight[k] = moving * old[BELIEF, k] * np.minimum((old[AGE, k] - 1) / 2, 1.0)
        soon = np.sqrt((x[k] + (vx[k] - speed_mps) * soon_s) ** 2 + (y[k] + vy[k] * soon_s) ** 2)
        urgency[k] = -weight[k] / (1 + (soon + np.sqrt(x[k] ** 2 + y[k] ** 2)) / (8 * scales.mover_radius_m))
    for k in each(SIZE):
        out[k] = 0.0
    top, horizon, zero = single(scales.top_speed_mps), single(scales.horizon_s), single(0)
    fading, per_comfort = single(0.8 / scales.horizon_s), single(1 / comfort_m)
    for j in each_row(count):
        at_x, at_y, its_vx, its_vy, its_reach, its_weight = x[j], y[j], vx[j], vy[j], reach[j], weight[j]
        for k in each(RISKS):
            ux, uy = top * TRIED_X[k] - its_vx, top * TRIED_Y[k] - its_vy
            when = (at_x * ux + at_y * uy) / (ux * ux + uy * uy + single(1e-9))
            when = np.minimum(np.maximum(when, zero), horizon)
            miss_x, miss_y = at_x - ux * when, at_y - uy * when
            clearance = np.sqrt(miss_x * miss_x + miss_y * miss_y) - its_reach
            lower(out, k, its_weight * clearance * per_comfort * (single(1) - fading * when))
    for k in each(RISKS):
        out[k] = np.minimum(-out[k], 2.0)
    for rank in range(min(LISTED, count)):
        j, slot = int(np.argmin(urgency[:count])), RISKS + rank * LISTED_SIZE
        share = -urgency[j] / (math.sqrt(x[j] ** 2 + y[j] ** 2) + scales.mover_radius_m)
        pace = -urgency[j] / scales.mover_mps
        out[slot], out[slot + 1], out[slot + 2] = -urgency[j], share * x[j], share * y[j]
        out[slot + 3], out[slot + 4] = pace * vx[j], pace * vy[j]
        urgency[j] = 0.0
