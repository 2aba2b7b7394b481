"""What a map shows and the lidar passes over or under, put into its scans."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.site import Site
from tiller.envs.vehicles import Lidar

MAX_PIECES = 400  # the nearest of them are drawn
ROUNDING_RAD = 1e-9


class HiddenSolids:
    def __init__(self, site: Site) -> None:
        segments, discs = site.segments[:0], site.discs[:0]
        if site.seen:
            segments, discs = map(_without, (site.segments, site.discs), site.seen)
        self._starts, self._sides = segments[:, :2] @ (1, 1j), (segments[:, 2:] - segments[:, :2]) @ (1, 1j)
        self._centres, self._radii = discs[:, :2] @ (1, 1j), discs[:, 2]

    def added_to(self, ranges: Array, angles: Array, pose: Sequence[float], lidar: Lidar) -> Array:
        """The ranges, shortened to any hidden solid. A beam with no reading keeps none."""
        x, y, heading = pose
        origin = complex(x, y) + cmath.rect(1, heading) * complex(lidar.x_m, lidar.y_m)
        bearings, nearest = heading + angles, np.full(len(angles), math.inf)
        into_beams = np.exp(-1j * bearings)
        with np.errstate(all="ignore"):  # a miss is NaN
            for beams, hits in (
                cast(origin, bearings, into_beams) for cast in (self._to_sides, self._to_discs)
            ):
                met = (hits > 0) & (hits < lidar.range_m)
                np.minimum.at(nearest, beams[met], hits[met])
        return np.where(nearest < ranges, np.maximum(nearest, np.minimum(lidar.min_range_m, ranges)), ranges)

    def _to_sides(self, origin: complex, bearings: Array, into_beams: Array) -> tuple[Array, Array]:
        """The beams that may meet a side, and the range along each."""
        near = _nearest(np.abs(self._starts + self._sides / 2 - origin) - np.abs(self._sides) / 2)
        starts, sides = self._starts[near] - origin, self._sides[near]
        turns = np.angle((starts + sides) * starts.conj())
        pieces, beams = _spanned(bearings, np.angle(starts) + turns / 2, np.abs(turns) / 2)
        starts, sides = starts[pieces] * into_beams[beams], sides[pieces] * into_beams[beams]
        shares = -starts.imag / sides.imag
        return beams, np.where((shares >= 0) & (shares <= 1), starts.real + shares * sides.real, math.nan)

    def _to_discs(self, origin: complex, bearings: Array, into_beams: Array) -> tuple[Array, Array]:
        near = _nearest(np.abs(self._centres - origin) - self._radii)
        centres, radii = self._centres[near] - origin, self._radii[near]
        pieces, beams = _spanned(bearings, np.angle(centres), np.arcsin(np.fmin(radii / np.abs(centres), 1)))
        centres = centres[pieces] * into_beams[beams]
        return beams, centres.real - np.sqrt(radii[pieces] ** 2 - centres.imag**2)


def _nearest(distances_m: Array) -> Array | slice:
    return (
        np.argpartition(distances_m, MAX_PIECES)[:MAX_PIECES] if len(distances_m) > MAX_PIECES else np.s_[:]
    )


def _spanned(bearings: Array, middles: Array, halves: Array) -> tuple[Array, Array]:
    """Each pair of an arc and a beam within it, since a piece spans few of a scan's beams."""
    if not len(middles):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    bearings, rights = bearings % math.tau, (middles - halves - ROUNDING_RAD) % math.tau
    order = np.argsort(bearings, kind="stable")
    twice_round = np.concatenate([bearings[order], bearings[order] + math.tau])
    firsts, ends = np.searchsorted(twice_round, [rights, rights + 2 * (halves + ROUNDING_RAD)])
    counts = ends - firsts
    arcs = np.repeat(np.arange(len(counts)), counts)
    return arcs, order[(np.arange(len(arcs)) + (ends - counts.cumsum())[arcs]) % len(order)]


def _without(rows: Array, others: Array) -> Array:
    known = set(map(tuple, others.round(3).tolist()))
    return np.asarray(rows[np.array([tuple(row) not in known for row in rows.round(3).tolist()], bool)])
