"""Whether a piece of a scan is where an earlier scan saw nothing, or where it saw the same surface.

The visible part of a wall slides as the view changes, and would otherwise pass for a walker.
"""

import math
from typing import Any

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each
from tiller.envs.navigate.perception.discs import SAMPLED, SAMPLES
from tiller.envs.navigate.perception.odometry import to_body, to_world
from tiller.envs.navigate.perception.scales import NO_RETURN_M

KEPT_SCANS, KEPT_BEAMS = 4, 360
MIDDLES = (np.arange(KEPT_BEAMS) + 0.5) / KEPT_BEAMS
FIELDS = (
    ("scans_kept", np.int64),
    ("scans", np.float32, (KEPT_SCANS, KEPT_BEAMS)),  # a ring
    ("scan_poses", float, (KEPT_SCANS, 4)),
)

# In radii of a usual mover.
WALKED = 2.0  # by one, since the oldest scan
TOLERANCE = 0.25

DRIFT = 0.05  # of dead reckoning, as a share of the motion


def keep_scan(memory: Record, scales: Record, ranges: Array, period_s: float) -> None:
    apart_s = WALKED * scales.mover_radius_m / scales.mover_mps / KEPT_SCANS
    if (memory.periods - 1) % max(int(apart_s / period_s + 0.5), 1):
        return
    slot = memory.scans_kept % KEPT_SCANS
    scan, pose = memory.scans[slot], memory.scan_poses[slot]
    for k in each(KEPT_BEAMS):
        scan[k] = ranges[np.int64(MIDDLES[k] * len(ranges))]
    pose[0], pose[1], pose[2], pose[3] = memory.x, memory.y, memory.cos, memory.sin
    memory.scans_kept += 1


def compare(memory: Record, scales: Record, fan: Array, ranges: Array, found: Array, count: int) -> None:
    """Put a verdict in place of each disc's sample beams: 1 where it was clear, -1 for the same, or 0."""
    slot = max(memory.scans_kept - KEPT_SCANS, 0) % KEPT_SCANS
    scan, kept = memory.scans[slot], memory.scan_poses[slot]
    then = kept[0], kept[1], kept[2], kept[3]
    x, y = to_body(then, memory.x, memory.y)
    cos, sin = to_body((0.0, 0.0, then[2], then[3]), memory.cos, memory.sin)
    least_m = TOLERANCE * scales.mover_radius_m + DRIFT * math.sqrt(x * x + y * y)
    mount_x, mount_y = scales.lidar_x_m, scales.lidar_y_m
    x, y = to_world((x - mount_x, y - mount_y, cos, sin), mount_x, mount_y)
    per_rad, old_enough = KEPT_BEAMS / scales.fov_rad, memory.scans_kept >= KEPT_SCANS
    row = found[SAMPLED]
    for k in each(SAMPLES * count):
        beam = np.int64(row[k])
        ahead, left = to_world((x, y, cos, sin), ranges[beam] * fan[0, beam], ranges[beam] * fan[1, beam])
        distance_m = np.sqrt(ahead * ahead + left * left) + 1e-9
        tolerance_m = least_m + DRIFT * abs(sin) * distance_m
        place = wrapped(np.arctan2(left, ahead) - scales.centre_rad) * per_rad + KEPT_BEAMS / 2
        spread = np.maximum(tolerance_m / distance_m * per_rad, 1.0)
        first = _at(scan, place - spread) - distance_m
        middle = _at(scan, place) - distance_m
        last = _at(scan, place + spread) - distance_m
        clear = np.minimum(np.minimum(first, last), middle) > tolerance_m
        same = np.minimum(np.minimum(np.abs(first), np.abs(last)), np.abs(middle)) < tolerance_m
        seen = (place > spread) & (place < KEPT_BEAMS - spread) & (ranges[beam] < NO_RETURN_M)
        row[k] = seen * (1.0 * clear - 1.0 * (same & old_enough))


def _at(scan: Array, place: Any) -> Any:
    return scan[np.int64(np.minimum(np.maximum(place, 0.0), KEPT_BEAMS - 1.0))]
