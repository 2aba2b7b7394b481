"""The things round the vehicle that the lidar shows, or has shown and can no longer.

Points are complex, x + iy, in the odometry's frame.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.navigate.scan import Scan
from tiller.envs.navigate.scan_history import (
    AFTER,
    BEFORE,
    BIN_RAD,
    BINS,
    DIRECTIONS,
    WALKING_MPS,
    ScanHistory,
    View,
)
from tiller.envs.vehicles import Vehicle

BLUR, DRIFT, THIN = range(3)  # a point's traits: its blur and the drift when seen, and its scans to live
THIN_SCANS = 30
THINNEST_M = 0.01  # beams that lie closer together than this have nothing between them
MOST_POINTS = 500
CELL_RADII = 0.04  # remembered points are thinned to one a cell
MOST_DRIFT_RADII = 0.25
SHARPER = 1.4
NOISE_SHARE = 0.75  # of a point's deviation, that is kept clear
EXPLAINING_BINS = 5


class Obstacles:
    """Each bin's nearest surface, and every earlier one that no scan has since shown to be gone.

    `horizon_m` is how far away a point can matter to the next command.
    """

    def __init__(self, vehicle: Vehicle, history: ScanHistory, horizon_m: float) -> None:
        self._vehicle, self._history, self._horizon_m = vehicle, history, horizon_m
        self._lidar = lidar = history.lidar
        inner_m = min(vehicle.length_m, vehicle.width_m) / 2 - math.hypot(lidar.x_m, lidar.y_m)
        self._has_blind_ring = lidar.min_range_m > inner_m
        self._shortest_m = lidar.min_range_m + history.surface_m  # a nearer surface may give no range
        self._kept, self._traits = np.zeros(0, complex), np.zeros((3, 0))
        self._thin_at = MOST_POINTS
        self.points = self._kept

    def blur_m(self, which: Array, drift_m: float) -> Array:
        """How far their surfaces may really be from the points at these ascending indices."""
        blur_m, traits = np.zeros(len(which)), self._traits[:, which[which < len(self._kept)]]
        blur_m[: traits.shape[1]] = traits[BLUR] + self._drifted_m(traits, drift_m)
        return blur_m

    def update(self, scan: Scan, drift_m: float) -> None:
        """Take in the history's latest view, which is of this scan."""
        view = self._history.views[-1]
        fresh, beams = self._surfaces(scan, view)
        bins, ranges = view.locate(self._kept)
        behind_m = ranges - view.depths[bins]  # -inf where the bin is silent
        same = np.abs(behind_m) < self._history.surface_m
        keep = self._still_there(view, bins, ranges, behind_m)
        # Each surface is averaged with its last sighting, which halves the variance of the noise.
        earlier, again = fresh.copy(), (same & ~keep).nonzero()[0]
        earlier[bins[again]] = self._kept[again]
        new = beams.nonzero()[0]
        fresh = np.where(np.abs(earlier - fresh) < self._history.surface_m, (earlier + fresh) / 2, fresh)[new]
        traits = np.empty((3, len(new)))
        blur_rad = max(BIN_RAD, view.bins.spacing_rad) / 2
        traits[BLUR] = view.depths[new] * blur_rad + NOISE_SHARE * self._lidar.noise_m / np.sqrt(beams[new])
        traits[DRIFT], traits[THIN] = drift_m, np.where(view.thin[new], THIN_SCANS, math.inf)
        # A point that was seen from afar gives way to a sharper one that lies within its blur.
        blur_m = self._traits[BLUR] + self._drifted_m(self._traits, drift_m)
        sharpest_m = ranges * blur_rad + self._lidar.noise_m / 2
        stale = (keep & (blur_m > SHARPER * sharpest_m) & (view.depths[bins] > 0)).nonzero()[0]
        if len(stale) and len(fresh):
            apart_m = np.abs(self._kept[stale, None] - fresh).min(axis=1)
            keep[stale] = (apart_m > blur_m[stale]) | (ranges[stale] < self._shortest_m)
        self._kept = np.concatenate([fresh, self._kept[keep]])
        self._traits = np.concatenate([traits, self._traits[:, keep]], axis=1)
        if len(self._kept) > self._thin_at:
            self._thin_out(view.origin)
        self.points = self._kept
        if self._has_blind_ring:
            self._add_too_close(scan, view, bins[keep & (ranges < self._shortest_m)])

    def _drifted_m(self, traits: Array, drift_m: float) -> Array:
        return np.asarray(np.minimum(drift_m - traits[DRIFT], MOST_DRIFT_RADII * self._vehicle.radius_m))

    def _surfaces(self, scan: Scan, view: View) -> tuple[Array, Array]:
        """In each bin, the mean of the returns from its nearest surface, and how many they are."""
        of_beam = view.bins.of_beam
        behind_m = scan.ranges - np.where(view.returning, view.depths, math.nan)[of_beam]
        front = (behind_m <= 3 * self._lidar.noise_m).nonzero()[0]
        bins, returns = of_beam[front], scan.ranges[front] * scan.beams.directions[front]
        beams = np.bincount(bins, minlength=BINS)
        sums = np.bincount(bins, returns.real, BINS) + 1j * np.bincount(bins, returns.imag, BINS)
        return view.origin + view.facing * sums / np.maximum(beams, 1), beams

    def _still_there(self, view: View, bins: Array, ranges: Array, behind_m: Array) -> Mask:
        """Which remembered points stay, beside the new view's own."""
        history, views, returning = self._history, self._history.views, view.returning
        # A return takes the place of what it hides or sees past, but not on the edge of the lidar's sight:
        # what slid slowly out of it would be worn away.
        inside = (returning & returning[BEFORE] & returning[AFTER])[bins] & (ranges > self._shortest_m)
        passed = (behind_m < -history.surface_m) & returning[bins]
        step_m = min(WALKING_MPS * (view.time_s - views[-min(len(views), 2)].time_s), self._vehicle.radius_m)
        hidden = (behind_m > step_m + history.surface_m) & returning[bins]
        near = ranges < self._horizon_m
        keep = ~(inside | passed) | (hidden & near)
        keep |= passed & (self._traits[THIN] < math.inf) & (ranges > THINNEST_M / view.bins.spacing_rad)
        # Those that the lidar should show, and does not.
        watched = view.depths[bins] > 0
        unshown = keep & watched & (np.abs(behind_m) >= history.surface_m)
        keep &= (near & ~returning[bins]) | ~unshown | (self._traits[THIN] > 0)
        keep &= (ranges < 3 * self._horizon_m) | (watched & (ranges < self._lidar.range_m))
        lost = (unshown & keep).nonzero()[0]
        if len(lost):
            self._traits[THIN, lost] -= 1
            doubtful = lost[(ranges[lost] > self._shortest_m) | view.open[bins[lost]]]
            keep[doubtful] = ~history.moved(self._kept[doubtful], views[0], views[-min(len(views), 2)])
            lost = lost[keep[lost]]
            view.clear = view.depths.copy()
            np.minimum.at(view.clear, bins[lost], ranges[lost])
        return np.asarray(keep)

    def _thin_out(self, origin: complex) -> None:
        """Keep the newest point of each cell, and the nearest of those. Far cells are larger."""
        far = np.abs(self._kept - origin) > 2 * self._horizon_m
        cells = self._kept / (CELL_RADII * self._vehicle.radius_m * np.where(far, 8, 1))
        keys = np.floor(cells.real) * 2e6 + np.floor(cells.imag) * 2 + far
        kept = np.unique(keys, return_index=True)[1]
        if len(kept) > MOST_POINTS:
            kept = kept[np.argpartition(np.abs(self._kept[kept] - origin), MOST_POINTS)[:MOST_POINTS]]
        kept.sort()
        self._kept, self._traits = self._kept[kept], self._traits[:, kept]
        self._thin_at = max(len(kept), BINS) + BINS

    def _add_too_close(self, scan: Scan, view: View, remembered_bins: Array) -> None:
        """What is too close to measure is where it was last seen, or else may be touching the vehicle."""
        close = (view.depths == 0) & view.bins.watched
        shortest = view.returning & (view.depths < self._shortest_m)
        if np.count_nonzero(shortest) > 1:
            # Some lidars are silent about it. Then the returns on both sides are at their shortest.
            edges = np.flatnonzero(view.depths < math.inf)
            after = np.searchsorted(edges, np.arange(BINS)) % len(edges)
            close |= (view.depths == math.inf) & shortest[edges[after]] & shortest[edges[after - 1]]
        if not np.count_nonzero(close):
            return
        view.clear = np.where(close, 0.0, view.clear)
        explained = np.zeros(BINS, np.bool_)
        explained[(remembered_bins[:, None] + np.arange(-EXPLAINING_BINS, EXPLAINING_BINS + 1)) % BINS] = True
        outline_m = np.zeros(BINS)
        outline_m[view.bins.of_beam] = scan.beams.outline_m
        outline_m = outline_m[view.bins.source]
        close &= (outline_m > 0) & (outline_m < self._lidar.min_range_m)
        ranges = np.where(explained, self._lidar.min_range_m, outline_m)[close]
        self.points = np.concatenate([self._kept, view.origin + view.facing * DIRECTIONS[close] * ranges])
