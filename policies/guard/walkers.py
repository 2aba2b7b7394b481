"""Things that walk. A guard that brakes for where someone is, and will not be, gets its vehicle run into."""

from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.navigate.scan_history import BODY_M, WALKING_MPS, ScanHistory

LOOK_BACK_S = 0.2
SLOWEST_MPS = 0.25
PART_M = 0.15  # a remembered point this near to a walker's returns is part of the walker
MATCHED_POINTS = 8
BETTER_MATCH = 0.5  # a velocity is believed if it leaves only this share of the miss at rest
_STEPS = np.linspace(-1.2, 1.2, 15) * WALKING_MPS
_GRID = (_STEPS[:, None] + 1j * _STEPS).ravel()
VELOCITIES = _GRID[np.abs(_GRID) <= _STEPS[-1] + 1e-6].astype(np.complex64)


class Walker(NamedTuple):
    points: Array  # in the odometry's frame
    velocity: complex


def walker_at(history: ScanHistory, place: complex) -> Walker | None:
    """What the latest scan shows here, if it is moving. Its outline is matched to an earlier one."""
    view = history.views[-1]
    earlier = history.before(LOOK_BACK_S)
    away_m = np.abs(view.points - place)
    if earlier is view or not len(away_m) or away_m[nearest := away_m.argmin()] > PART_M:
        return None
    points = view.points[(view.things == view.things[nearest]) & (away_m < BODY_M)]
    since_s = view.time_s - earlier.time_s
    then = earlier.points[np.abs(earlier.points - place) < BODY_M + WALKING_MPS * since_s] - place
    if len(points) < 3 or len(then) < 3:
        return None
    if np.abs(points - view.origin).min() < history.lidar.min_range_m + history.surface_m:
        return None  # the minimum range cuts a hole in its outline, and the hole's edges move
    apart = ((points[:: -(-len(points) // MATCHED_POINTS)] - place)[:, None] - then).astype(np.complex64)
    at_rest_m = np.abs(apart).min(axis=1).mean()
    if at_rest_m < history.surface_m / 2:
        return None
    misses_m = np.abs(apart[..., None] - VELOCITIES * np.float32(since_s)).min(axis=1).mean(axis=0)
    weights = np.exp((misses_m.min() - misses_m) / (0.02 * WALKING_MPS * since_s))
    velocity = complex(weights @ VELOCITIES / weights.sum())
    if misses_m.min() > BETTER_MATCH * at_rest_m or abs(velocity) < SLOWEST_MPS:
        return None
    # A still thing that comes into view can match another. Only a real move empties or fills space.
    moved = any(history.moved(points[:1], it, view)[0] for it in (earlier, history.views[0]))
    return Walker(points, velocity) if moved else None
