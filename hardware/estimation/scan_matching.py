"""How far a vehicle moved between two lidar scans. Points are complex numbers, x + iy."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array

PATCHES = 110  # neighbouring beams are averaged into about this many points, to take out their noise
MAX_PATCH_M = 0.1  # a return further than this from its patch's centre belongs to another object
CHORD = 2  # a normal is taken across this many patches on each side
MAX_BEND_M = 0.04
MAX_PAIR_M = 0.25
MIN_PAIRS = 8
RESIDUAL_M = 0.015
ROUNDS = 3
PAIR_DEVIATIONS = 5
MIN_SUPPORT = 1.0  # a motion is told by at least this many points that face it squarely
SETTLED = 2e-3  # in metres and radians, for a round's correction
MAX_SURFACE_POINTS = 400
BEAM_RAD, HALF_CHORD_M, MAX_CHORD = math.radians(1), 0.12, 16
# Neighbours on one surface are this near, and this share of their range more.
SURFACE_M, SURFACE_SLOPE = 0.08, 0.08


class Outline(NamedTuple):
    points: Array
    normals: Array


class Match(NamedTuple):
    correction: Array  # to the guess's x, y and turn
    covariance: Array
    paired_share: float  # of the new scan's points


def outline_of(points: Array) -> Outline:
    """The smooth stretches of a scan, whose points are in the order of their beams."""
    size = max(len(points) // PATCHES, 1)
    groups = points[: len(points) // size * size].reshape(-1, size)
    seen = np.isfinite(groups)
    centres = np.where(seen, groups, 0).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    scattered = (np.abs(groups - centres[:, None]) > MAX_PATCH_M).any(axis=1)
    centres[scattered | (2 * seen.sum(axis=1) <= size)] = np.nan
    before, middle, after = centres[: -2 * CHORD], centres[CHORD:-CHORD], centres[2 * CHORD :]
    smooth = (np.abs((before + after) / 2 - middle) < MAX_BEND_M) & (before != after)
    chords = (after - before)[smooth]
    return Outline(middle[smooth], 1j * chords / np.abs(chords))


def surfaces_of(points: Array) -> Outline:
    """Every return that has near neighbours, and so a normal. It keeps the posts and far walls of a room."""
    points = points[np.isfinite(points)]
    points = points[:: len(points) // MAX_SURFACE_POINTS + 1]
    ranges, each = np.abs(points), np.arange(len(points))
    surface = np.cumsum(np.abs(np.diff(points, prepend=points[:1])) > SURFACE_M + SURFACE_SLOPE * ranges)
    # A chord as short as the noise would point anywhere, so one near the lidar spans more beams.
    span = np.clip(HALF_CHORD_M / (ranges * BEAM_RAD + 1e-6), CHORD, MAX_CHORD).astype(int)
    first = np.maximum(each - span, np.searchsorted(surface, surface))
    last = np.minimum(each + span, np.searchsorted(surface, surface, "right") - 1)
    chords = points[last] - points[first]
    kept = (last - first >= CHORD) & (chords != 0)
    return Outline(points[kept], 1j * chords[kept] / np.abs(chords[kept]))


def match(
    old: Outline, new: Outline, shift: complex, turn: float, covariance: Array, rounds: int = ROUNDS
) -> Match | None:
    """Point-to-line ICP from a guess of the new pose in the old frame, and that guess's covariance.

    The guess holds wherever the scans say nothing, as along a bare wall. None if too little is in view.
    """
    if min(len(old.points), len(new.points)) < MIN_PAIRS:
        return None
    prior, correction = np.linalg.inv(covariance), np.zeros(3)
    # The nearest old point has the least |old|^2 - 2 new . old, which is one product of matrices.
    targets = np.array([-2 * old.points.real, -2 * old.points.imag, np.abs(old.points) ** 2], np.float32)
    sources, middle = np.ones((len(new.points), 3), np.float32), len(new.points) // 2
    observed = None
    for _ in range(rounds):
        facing = cmath.rect(1, turn + correction[2])
        turned = new.points * facing
        moved = turned + (shift + complex(correction[0], correction[1]))
        sources[:, 0], sources[:, 1] = moved.real, moved.imag
        nearest = (sources @ targets).argmin(axis=1)
        offsets, normals = moved - old.points[nearest], old.normals[nearest]
        residuals, apart_m = (offsets * normals.conj()).real, np.abs(offsets)
        # From a poor guess every residual is large, and none may be taken for an outlier yet.
        usual_m = max(float(np.partition(np.abs(residuals), middle)[middle]), RESIDUAL_M)
        paired = apart_m < max(MAX_PAIR_M, PAIR_DEVIATIONS * usual_m)
        if np.count_nonzero(paired) < MIN_PAIRS:
            return None
        slopes = _slopes(turned, normals)
        if observed is None:
            observed = _observed(slopes * paired, _slopes(turned, new.normals * facing), turned)
        slopes = observed @ slopes
        weighted = slopes * (paired / (usual_m**2 + residuals**2 / 4))  # so that a moving object counts less
        covariance = np.linalg.inv(prior + weighted @ slopes.T)
        step = covariance @ (weighted @ residuals + prior @ correction)
        correction -= step
        if np.abs(step).max() < SETTLED:
            break
    close = (apart_m < MAX_PAIR_M) & (np.abs(residuals) < PAIR_DEVIATIONS * RESIDUAL_M)
    return Match(correction, covariance, np.count_nonzero(close) / len(close))


def _slopes(points: Array, normals: Array) -> Array:
    """How each residual grows with x, y and the turn."""
    return np.array([normals.real, normals.imag, (points.conj() * normals).imag])


def _observed(old_slopes: Array, new_slopes: Array, points: Array) -> Array:
    """The projection onto those motions that the scans can tell.

    Noise tilts a bare wall's normals, which then seem to tell a move along it. The two scans' tilts are
    independent, so only what both agree on is counted.
    """
    units = np.array([1, 1, np.abs(points).mean()])
    agreed = old_slopes @ new_slopes.T / np.outer(units, units)
    support, motions = np.linalg.eigh((agreed + agreed.T) / 2)
    told = motions[:, support > MIN_SUPPORT]
    return np.asarray(units[:, None] * (told @ told.T) / units)
