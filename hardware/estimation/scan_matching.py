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


class Outline(NamedTuple):
    points: Array
    normals: Array


class Match(NamedTuple):
    correction: Array  # to the guess's x, y and turn
    covariance: Array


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


def match(old: Outline, new: Outline, shift: complex, turn: float, covariance: Array) -> Match | None:
    """Point-to-line ICP from a guess of the new pose in the old frame, and that guess's covariance.

    The guess holds wherever the scans say nothing, as along a bare wall. None if too little is in view.
    """
    if min(len(old.points), len(new.points)) < MIN_PAIRS:
        return None
    prior, correction = np.linalg.inv(covariance), np.zeros(3)
    for _ in range(ROUNDS):
        turned = new.points * cmath.rect(1, turn + correction[2])
        moved = turned + shift + complex(correction[0], correction[1])
        nearest = np.abs(moved[:, None] - old.points).argmin(axis=1)
        offsets, normals = moved - old.points[nearest], old.normals[nearest]
        paired = np.abs(offsets) < MAX_PAIR_M
        if paired.sum() < MIN_PAIRS:
            return None
        residuals = (offsets * normals.conj()).real
        slopes = np.stack([normals.real, normals.imag, (1j * turned * normals.conj()).real])
        weighted = slopes * paired / (RESIDUAL_M**2 + residuals**2 / 4)  # so that a moving object counts less
        covariance = np.linalg.inv(prior + weighted @ slopes.T)
        correction -= covariance @ (weighted @ residuals + prior @ correction)
    return Match(correction, covariance)
