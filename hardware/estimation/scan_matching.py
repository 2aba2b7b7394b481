"""How far a vehicle moved between two lidar scans. Points are complex numbers, x + iy."""

import cmath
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
SETTLED = 1e-3  # in metres and radians, for a round's correction
MAX_SURFACE_POINTS = 400
SURFACE_M, SURFACE_SLOPE = 0.1, 0.15  # neighbours on one surface are this near, and this share of their range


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
    before, middle, after = points[: -2 * CHORD], points[CHORD:-CHORD], points[2 * CHORD :]
    reach = SURFACE_M + SURFACE_SLOPE * np.abs(middle)
    chords = np.where(np.abs(after - middle) < reach, after, middle)
    chords -= np.where(np.abs(before - middle) < reach, before, middle)
    lengths = np.abs(chords)
    return Outline(middle[lengths > 0], 1j * chords[lengths > 0] / lengths[lengths > 0])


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
    sources = np.ones((len(new.points), 3), np.float32)
    for _ in range(rounds):
        turned = new.points * cmath.rect(1, turn + correction[2])
        moved = turned + shift + complex(correction[0], correction[1])
        sources[:, 0], sources[:, 1] = moved.real, moved.imag
        nearest = (sources @ targets).argmin(axis=1)
        offsets, normals = moved - old.points[nearest], old.normals[nearest]
        paired = np.abs(offsets) < MAX_PAIR_M
        if paired.sum() < MIN_PAIRS:
            return None
        residuals = (offsets * normals.conj()).real
        slopes = np.stack([normals.real, normals.imag, (1j * turned * normals.conj()).real])
        weighted = slopes * paired / (RESIDUAL_M**2 + residuals**2 / 4)  # so that a moving object counts less
        covariance = np.linalg.inv(prior + weighted @ slopes.T)
        step = covariance @ (weighted @ residuals + prior @ correction)
        correction -= step
        if np.abs(step).max() < SETTLED:
            break
    return Match(correction, covariance, float(paired.mean()))
