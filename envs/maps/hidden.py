"""What a map shows and the lidar passes over or under, put into its scans."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.site import Site
from tiller.envs.vehicles import Lidar

MAX_PIECES = 400  # the nearest of them are drawn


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
        into_beams = np.exp(-1j * (heading + angles))[:, None]
        near = np.argsort(np.abs(self._starts + self._sides / 2 - origin) - np.abs(self._sides) / 2)[
            :MAX_PIECES
        ]
        starts, sides = (self._starts[near] - origin) * into_beams, self._sides[near] * into_beams
        near = np.argsort(np.abs(self._centres - origin) - self._radii)[:MAX_PIECES]
        centres = (self._centres[near] - origin) * into_beams
        with np.errstate(all="ignore"):  # a miss is NaN
            shares = -starts.imag / sides.imag
            to_sides = np.where((shares >= 0) & (shares <= 1), starts.real + shares * sides.real, math.nan)
            hits = np.hstack([to_sides, centres.real - np.sqrt(self._radii[near] ** 2 - centres.imag**2)])
        nearest = hits.min(axis=1, where=(hits > 0) & (hits < lidar.range_m), initial=math.inf)
        return np.where(nearest < ranges, np.maximum(nearest, np.minimum(lidar.min_range_m, ranges)), ranges)


def _without(rows: Array, others: Array) -> Array:
    known = set(map(tuple, others.round(3).tolist()))
    return np.asarray(rows[np.array([tuple(row) not in known for row in rows.round(3).tolist()], bool)])
