"""A lidar's noise and lost returns, from the smooth surfaces in its scans."""

import math
from itertools import pairwise

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Lidar
from tiller.hardware.drivers.parts import Scan
from tiller.hardware.fitting.result import Fit
from tiller.hardware.recordings.recording import Recording

KEYS = ("lidar.noise_m", "lidar.dropout")
MAX_SCANS = 300
MIN_BEAMS = 500
SMOOTH_M, SMOOTH_SHARE = 0.1, 0.05  # a beam's neighbours are on one surface if they differ by less
STILL_M = STILL_RAD = 0.003
OUTLIER_SIGMAS = 4.0


def fit_lidar(recording: Recording, lidar: Lidar) -> Fit:
    cause = recording.lacking("scans") or (
        recording.smoothed and "the scans were smoothed before they were logged"
    )
    if cause:
        return Fit(left_alone=dict.fromkeys(KEYS, cause))
    stride = math.ceil(len(recording.scans) / MAX_SCANS)
    roughness = np.concatenate([_roughness(scan, lidar) for scan in recording.scans[::stride]])
    seen = roughness[np.isfinite(roughness)]
    if len(seen) < MIN_BEAMS:
        return Fit(left_alone=dict.fromkeys(KEYS, "too few beams fall on smooth surfaces"))
    # Neighbouring beams may share their error, which then shows only from one scan to the next.
    flicker = _flicker(recording, lidar)
    noise_m = max(_deviation(seen), _deviation(flicker) if len(flicker) >= MIN_BEAMS else 0)
    return Fit(dict(zip(KEYS, (noise_m, 1 - len(seen) / len(roughness)), strict=True)))


def _returns(scan: Scan, lidar: Lidar) -> Array:
    ranges = scan.ranges.astype(np.float64)
    return np.where((ranges > lidar.min_range_m) & (ranges < lidar.range_m), ranges, math.nan)


def _roughness(scan: Scan, lidar: Lidar) -> Array:
    """For each beam whose neighbours see one surface: its error if that is flat, or NaN if it was lost."""
    ranges = _returns(scan, lidar)
    before, middle, after = ranges[:-2], ranges[1:-1], ranges[2:]
    flat_m = 2 * np.cos(np.diff(scan.angles)[1:]) / (1 / before + 1 / after)
    smooth = np.abs(before - after) < SMOOTH_M + SMOOTH_SHARE * flat_m
    return np.asarray((middle - flat_m)[smooth] / math.sqrt(1.5))  # the neighbours' noise is in it too


def _flicker(recording: Recording, lidar: Lidar) -> Array:
    """Each beam's error, from pairs of scans that were taken at rest."""
    if not recording.poses:
        return np.zeros(0)
    times_s = np.array([scan.time_s for scan in recording.scans])
    # A scan is older than its arrival, so the rest must have begun before the first of the pair.
    moved = np.abs(recording.poses.interpolated(times_s[1:]) - recording.poses.interpolated(times_s[:-1] - 1))
    still = (moved < (STILL_M, STILL_M, STILL_RAD)).all(axis=1) & (
        times_s[:-1] - 1 > recording.poses.times_s[0]
    )
    pairs = [pair for pair, resting in zip(pairwise(recording.scans), still, strict=True) if resting]
    changes = [
        _returns(new, lidar) - _returns(old, lidar)
        for old, new in pairs[:MAX_SCANS]
        if np.array_equal(old.angles, new.angles)
    ]
    errors = np.concatenate([[], *changes]) / math.sqrt(2)
    return np.asarray(errors[np.isfinite(errors)])


def _deviation(errors: Array) -> float:
    """The standard deviation, without corners and passers-by."""
    sigma = float(np.percentile(np.abs(errors), 80))
    for _ in range(5):
        sigma = math.sqrt(np.mean(errors[np.abs(errors) <= OUTLIER_SIGMAS * sigma] ** 2))
    return sigma
