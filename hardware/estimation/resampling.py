"""A scan as a lidar in another place, or at a later moment, would have seen it."""

import math

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array

SAME_PLACE_M = 0.01
WHOLE_SHARE = 0.9  # of the widest scan; the rest of a narrower one would pass for lost returns


def resampled(ranges: Array, angles: Array, grid: Array, offset: complex, min_range_m: float) -> Array:
    """The ranges along `grid`, from a point that the real lidar stands `offset` from.

    Both sets of angles are evenly spaced, and in the frame of the offset. Many lidars give a different
    number of beams at each turn. Where several returns fall on one beam, the nearest counts.
    """
    moved = abs(offset) > SAME_PLACE_M
    if len(grid) < 2 or len(angles) < 2 or (not moved and np.array_equal(angles, grid)):
        return ranges
    nearest, covered = _nearest_beams(angles, grid)
    result = np.where(covered, ranges[nearest], math.nan)
    hit = np.isfinite(ranges)
    distances, bearings = ranges[hit], angles[hit]
    if moved:
        points = offset + distances * np.exp(1j * bearings)
        distances, bearings = np.maximum(np.abs(points), min_range_m), np.angle(points)
        result[np.isfinite(result)] = math.nan
    beams, covered = _nearest_beams(grid, bearings)
    np.fmin.at(result, beams[covered], distances[covered])
    return result


def turned(ranges: Array, angles: Array, turn_rad: float) -> Array:
    """The ranges along the same evenly spaced angles, once the vehicle has turned by this much.

    A policy tracks things from scan to scan, so scans of uneven age would make still ones seem to move.
    """
    step_rad = _spacing_rad(angles)
    if not (shift := round(math.remainder(turn_rad, math.tau) / step_rad)):
        return ranges
    all_round = (len(angles) + 2) * abs(step_rad) > math.tau
    return ranges.take(np.arange(shift, shift + len(ranges)), mode="wrap" if all_round else "clip")


def _spacing_rad(angles: Array) -> float:
    return math.remainder(angles[1] - angles[0], math.tau) or math.tau


def _nearest_beams(beams: Array, bearings: Array) -> tuple[Array, Array]:
    """For each bearing, the index of the nearest beam, and whether that is within one spacing of it."""
    step, middle = _spacing_rad(beams), (len(beams) - 1) / 2
    places = middle + wrapped(bearings - beams[0] - middle * step) / step
    return np.rint(places).clip(0, len(beams) - 1).astype(int), np.abs(places - middle) <= middle + 1
