"""One period of perception, from a scan and a goal to three parts of the observation."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each, where
from tiller.envs.navigate.perception import changes, costmap, discs, movers, odometry, tracks, ways
from tiller.envs.navigate.perception.odometry import bearing_and_range, composed, to_body, to_world
from tiller.envs.navigate.perception.scales import COMMAND_HISTORY, NO_RETURN_M, PROBES, probe_poses
from tiller.envs.vehicles import Vehicle

MEMORY = np.dtype([*odometry.FIELDS, *changes.FIELDS, *tracks.FIELDS, *costmap.FIELDS], align=True)


class ObservationPart(NamedTuple):
    meaning: str
    mirror: tuple[Array, Array]  # where each number of the mirrored part comes from, and its sign


def _part(meaning: str, *runs: int | tuple[int, ...]) -> ObservationPart:
    """A run is a count of numbers that go from right to left, or the signs of some that keep their places."""
    order: list[int] = []
    signs: list[int] = []
    for run in runs:
        places = range(len(order), len(order) + (run if isinstance(run, int) else len(run)))
        order += reversed(places) if isinstance(run, int) else places
        signs += [1] * run if isinstance(run, int) else run
    return ObservationPart(meaning, (np.array(order), np.array(signs)))


PARTS = {
    "ways": _part(
        "nearness and merit of each bearing, gaps after short manoeuvres, and the best ways",
        *(ways.WAYS, ways.WAYS, 3, 3, 3, 3, 4),
        (-1, -1, 1, 1) * 2,
    ),
    "movers": _part(
        "the risk in each of a fan of velocities, and the three most pressing movers",
        1,
        *[movers.COURSES] * len(movers.SPEEDS),
        (1, 1, -1, 1, -1) * movers.LISTED,
    ),
    "outlook": _part(
        "the goal and the velocity once the delay is past, the delay, recent commands, and any stall",
        (1, -1, -1, 1, -1, 1, *(1, -1) * 4, 1),
    ),
}
MARKING_BEAMS = 240  # about this many of a scan's mark walls

# The beams' cosines and sines, the probes' poses, and then scratch.
Workspace = tuple[Array, Array, Array, Array, Array]


def blank_memory() -> SimpleNamespace:
    """A record of MEMORY as plain attributes, which Python reads far faster."""
    fields = {name: np.zeros(1, MEMORY)[name][0] for name in MEMORY.names or ()}
    return SimpleNamespace(**{name: it if it.ndim else it.item() for name, it in fields.items()})


def workspace_for(vehicle: Vehicle, angles: Array) -> Workspace:
    return (
        np.array([np.cos(angles), np.sin(angles)], np.float32),
        probe_poses(vehicle).astype(np.float32),
        np.zeros((15, max(len(angles), 64)), np.float32),
        np.zeros((tracks.NEW + tracks.ROWS, discs.SAMPLES * discs.MAX_DISCS)),
        np.zeros((5, costmap.CELLS), np.uint8),
    )


def perceive(
    memory: Record,
    scales: Record,
    drive: Record,
    workspace: Workspace,
    scan: Array,
    readings: tuple[tuple[float, float], tuple[float, float], tuple[float, float]],
    period_s: float,
    parts: tuple[Array, Array, Array],
) -> None:
    """`readings` are the goal in the vehicle's frame, the velocity, and the last command."""
    fan, probes, scratch, found, spare = workspace
    goal, velocity, command = readings
    ranges = scratch[0, : fan.shape[1]]
    shortest, longest = np.float32(scales.min_range_m), np.float32(scales.range_m)
    for k in each(len(ranges)):
        ranges[k] = where(scan[k] < longest, np.maximum(scan[k], shortest), np.float32(NO_RETURN_M))

    odometry.reckon(memory, scales, drive, velocity, command, period_s)
    step, v, w, lead_s = odometry.predict(memory, scales, drive, period_s)
    now = memory.x, memory.y, memory.cos, memory.sin
    then = composed(now, step)

    x, y = _nearest_points(scales, fan, ranges, step, scratch)
    free = scratch[3]
    ways.measure_free(scales, x, y, free)
    ways.probe(scales, x, y, probes, parts[0][2 * ways.WAYS : 2 * ways.WAYS + PROBES])

    count = discs.detect(ranges, scales, found)
    changes.compare(memory, scales, fan, ranges, found, count)
    tracks.follow(memory, scales, ranges, found, count, period_s)
    changes.keep_scan(memory, scales, ranges, period_s)
    movers.foresee(memory, scales, then, lead_s, v, scratch[8:], parts[1])
    tracks.erase_moving(ranges, scales, found, count)

    costmap.follow(memory, scales, spare[0])
    ways.clear_walls(memory, scales, then, free)
    _mark_walls(memory, scales, fan, ranges)
    goal_x, goal_y = to_world(now, goal[0], goal[1])
    costmap.sweep(memory, int(costmap.cell_at(memory, scales, goal_x, goal_y)), spare)
    ahead = to_body(step, goal[0], goal[1])
    best = ways.rank(memory, scales, then, ahead, free, scratch[4:6], parts[0])
    way = to_world((0.0, 0.0, then[2], then[3]), float(ways.COSINES[best]), float(ways.SINES[best]))
    costmap.balk(memory, scales, way, period_s)
    _write_outlook(memory, scales, ahead, (v, w), lead_s, parts[2])


def _nearest_points(
    scales: Record, fan: Array, ranges: Array, pose: tuple[float, float, float, float], scratch: Array
) -> tuple[Array, Array]:
    """The nearest return of every few beams, as seen from this pose."""
    group = scales.beams_a_point
    count = len(ranges) // group
    x, y, nearest = scratch[1, :count], scratch[2, :count], scratch[6]
    for k in each(count):
        nearest[k] = math.inf
    for offset in range(group):
        distances, cos, sin = ranges[offset::group], fan[0, offset::group], fan[1, offset::group]
        for k in each(count):
            nearer = distances[k] < nearest[k]
            x[k], y[k] = where(nearer, cos[k], x[k]), where(nearer, sin[k], y[k])
            nearest[k] = where(nearer, distances[k], nearest[k])
    for k in each(count):
        x[k], y[k] = to_body(pose, scales.lidar_x_m + nearest[k] * x[k], scales.lidar_y_m + nearest[k] * y[k])
    return x, y


def _mark_walls(memory: Record, scales: Record, fan: Array, ranges: Array) -> None:
    stride = max(len(ranges) // MARKING_BEAMS, 1)
    first, pose, walls = memory.periods % stride, (memory.x, memory.y, memory.cos, memory.sin), memory.walls
    distances, cos, sin = ranges[first::stride], fan[0, first::stride], fan[1, first::stride]
    for k in each(len(distances)):
        x, y = scales.lidar_x_m + distances[k] * cos[k], scales.lidar_y_m + distances[k] * sin[k]
        x, y = to_world(pose, x, y)
        walls[costmap.cell_at(memory, scales, x, y)] = costmap.WALL_COST


def _write_outlook(
    memory: Record,
    scales: Record,
    goal: tuple[float, float],
    velocity: tuple[float, float],
    lead_s: float,
    out: Array,
) -> None:
    cos, sin, distance_m = bearing_and_range(goal[0], goal[1])
    nearness = 3 * scales.width_m / (3 * scales.width_m + distance_m)
    out[0], out[1], out[2], out[3] = nearness, math.atan2(sin, cos) / math.pi, sin, cos
    out[4], out[5] = nearness * sin, min(lead_s, 2.0)
    out[14] = min(memory.stalled_s / scales.patience_s, 2.0)
    limits = scales.top_speed_mps, scales.top_turn_radps
    for axis in range(2):
        out[6 + axis] = min(max(velocity[axis] / limits[axis], -2.0), 2.0)
        for age in range(3):
            out[8 + 2 * age + axis] = (
                memory.commands[axis, (memory.periods - age) % COMMAND_HISTORY] / limits[axis]
            )
