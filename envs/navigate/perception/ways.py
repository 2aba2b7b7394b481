"""How far the vehicle could drive on each bearing, and how much nearer to the goal that would bring it."""

import math
from typing import Any

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each, each_row, lower, where
from tiller.envs.navigate.perception.costmap import cell_at
from tiller.envs.navigate.perception.odometry import to_world
from tiller.envs.navigate.perception.scales import PROBES, Pose, bearings

WAYS = 48
BEARINGS = bearings(WAYS)
COSINES, SINES = np.cos(BEARINGS).astype(np.float32), np.sin(BEARINGS).astype(np.float32)
CHOICE_SIZE = 4

# In vehicle widths.
HALF_TRACK = 0.53
BLIND_REACH = 1.3  # on a bearing that the lidar does not cover
HALF_NEARNESS = 2.0
TURNING_COST = 0.3  # for a radian, which also keeps a choice from flickering
CLEARED_CELLS = 8
DRIVING_COST = 0.25  # for a metre in plain view, against 1 for a metre beyond it
SHORT_OF_ABEAM = DRIVING_COST / math.sqrt(1 - DRIVING_COST**2)  # where a straight way stops paying


def measure_free(scales: Record, x: Array, y: Array, free: Array) -> None:
    """The straight distance on each bearing before the vehicle's width meets one of these points."""
    single = np.float32
    sight, half_squared, zero = single(scales.sight_m), single((HALF_TRACK * scales.width_m) ** 2), single(0)
    for k in each(WAYS):
        off_centre = np.abs(wrapped(BEARINGS[k] - scales.centre_rad))
        free[k] = where(off_centre <= scales.fov_rad / 2, scales.sight_m, BLIND_REACH * scales.width_m)
    for j in each_row(len(x)):
        point_x, point_y = x[j], y[j]
        for k in each(WAYS):
            along = point_x * COSINES[k] + point_y * SINES[k]
            across = point_x * SINES[k] - point_y * COSINES[k]
            depth_squared = half_squared - across * across
            distance = np.maximum(along - np.sqrt(np.abs(depth_squared)), zero)
            lower(free, k, where((depth_squared > zero) & (along > zero), distance, sight))


def probe(scales: Record, x: Array, y: Array, poses: Array, gaps: Array) -> None:
    """From the footprint to the nearest point, at the end of each short manoeuvre. Negative is contact."""
    single = np.float32
    half_length, half_width, zero = single(scales.half_length_m), single(scales.half_width_m), single(0)
    at_x, at_y, cos, sin = poses[0], poses[1], poses[2], poses[3]
    for k in each(PROBES):
        gaps[k] = scales.sight_m
    for j in each_row(len(x)):
        point_x, point_y = x[j], y[j]
        for k in each(PROBES):
            dx, dy = point_x - at_x[k], point_y - at_y[k]
            ahead = np.abs(cos[k] * dx + sin[k] * dy) - half_length
            aside = np.abs(cos[k] * dy - sin[k] * dx) - half_width
            beyond, beside = np.maximum(ahead, zero), np.maximum(aside, zero)
            inside = np.minimum(np.maximum(ahead, aside), zero)
            lower(gaps, k, np.sqrt(beyond * beyond + beside * beside) + inside)
    for k in each(PROBES):
        gap = (gaps[k] - scales.corner_m) / scales.width_m
        gaps[k] = gap / (np.abs(gap) + 0.25)


def clear_walls(memory: Record, scales: Record, pose: Pose, free: Array) -> None:
    """Forget remembered walls where the lidar now shows a way."""
    walls = memory.walls
    for step in range(1 + memory.periods % 4, CLEARED_CELLS + 1, 4):
        for k in each(WAYS):
            seen = (free[k] > step * scales.cell_m) & (free[k] != np.float32(BLIND_REACH * scales.width_m))
            reach = seen * step * scales.cell_m
            x, y = to_world(pose, reach * COSINES[k], reach * SINES[k])
            cell = cell_at(memory, scales, x, y)
            walls[cell] = memory.balks[cell]


def rank(
    memory: Record,
    scales: Record,
    pose: Pose,
    goal: tuple[float, float],
    free: Array,
    costs: Array,
    out: Array,
) -> int:
    """Write each bearing's nearness and merit, and the best without and with memory. Returns the last."""
    direct, recalled, detours = costs[0], costs[1], memory.detours
    half_m = HALF_NEARNESS * scales.width_m
    for k in each(WAYS):
        along = goal[0] * COSINES[k] + goal[1] * SINES[k]
        across = np.abs(goal[0] * SINES[k] - goal[1] * COSINES[k])
        best_m = np.minimum(np.maximum(along - SHORT_OF_ABEAM * across, 0.0), free[k])
        turning_m = TURNING_COST * scales.width_m * np.abs(BEARINGS[k])
        direct[k] = turning_m + _cost(best_m, along, across)
        least = _cost(free[k], along, across) + _priced(memory, scales, detours, pose, free[k], k)
        for reach in (
            np.maximum(best_m, 0.3 * free[k]),
            0.6 * free[k],
            np.minimum(free[k], 1.5 * scales.cell_m),
        ):
            least = np.minimum(
                least, _cost(reach, along, across) + _priced(memory, scales, detours, pose, reach, k)
            )
        recalled[k] = turning_m + least + _priced(memory, scales, memory.balks, pose, 1.5 * scales.cell_m, k)
        out[k] = half_m / (half_m + free[k])
    distance_m = math.sqrt(goal[0] ** 2 + goal[1] ** 2)
    for choice in range(2):
        best, slot = int(np.argmin(costs[choice, :WAYS])), 2 * WAYS + PROBES + choice * CHOICE_SIZE
        excess = (costs[choice, best] - distance_m) / scales.sight_m
        out[slot], out[slot + 1] = BEARINGS[best] / math.pi, SINES[best]
        out[slot + 2], out[slot + 3] = out[best], excess / (1 + abs(excess))
    merits, lowest = out[WAYS:], float(recalled[best])
    for k in each(WAYS):
        merits[k] = half_m / (half_m + recalled[k] - lowest)
    return best


def _cost(reach: Any, along: Any, across: Any) -> Any:
    return DRIVING_COST * reach + np.sqrt((along - reach) ** 2 + across**2)


def _priced(memory: Record, scales: Record, layer: Array, pose: Pose, reach: Any, way: Any) -> Any:
    """A layer of the grid this far along a way, in metres."""
    x, y = to_world(pose, reach * COSINES[way], reach * SINES[way])
    return np.float64(layer[cell_at(memory, scales, x, y)]) * scales.cell_m
