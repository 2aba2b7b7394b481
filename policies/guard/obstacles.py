"""The things round the vehicle that the lidar shows, or has shown and can no longer.

Points are complex, x + iy, in the odometry's frame.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.navigate.blindness import steady_range_m
from tiller.envs.navigate.scan import Beams, Scan
from tiller.envs.navigate.scan_history import (
    AFTER,
    BEFORE,
    BIN_RAD,
    BINS,
    DIRECTIONS,
    WALKING_MPS,
    PeopleAbout,
    ScanHistory,
    View,
)
from tiller.envs.vehicles import Vehicle

# A point's blur and the drift when it was seen, its scans to live, and whether it may be a ghost.
BLUR, DRIFT, THIN, LONE = TRAITS = range(4)
THIN_SCANS, GHOST_SCANS = 30, 2
THINNEST_M = 0.01  # beams that lie closer together than this have nothing between them
MOST_POINTS = 500
CELL_RADII = 0.04  # remembered points are thinned to one a cell
MOST_DRIFT_RADII = 0.25
SHARPER, VAGUE = 1.4, 4.0  # times the blur that a point would have if it were seen now
VAGUE_BLURS = 2.5
SPARSE_BLURS = 2.0
NOISE_SHARE = 0.75  # of a point's deviation, that is kept clear
EXPLAINING_BINS = 5
PEOPLE_SCANS = 8  # that must show a remembered point to have moved, for people to be about


class Obstacles:
    """Each bin's nearest surface, and every earlier one that no scan has since shown to be gone.

    `horizon_m` is how far away a point can matter to the next command.
    """

    def __init__(self, vehicle: Vehicle, history: ScanHistory, horizon_m: float, margin_m: float) -> None:
        self._margin_m, self._steady_m = margin_m, steady_range_m(vehicle)
        self._vehicle, self._history, self._horizon_m = vehicle, history, horizon_m
        self._lidar = lidar = history.lidar
        inner_m = min(vehicle.length_m, vehicle.width_m) / 2 - math.hypot(lidar.x_m, lidar.y_m)
        self._has_blind_ring = lidar.min_range_m > inner_m
        self._shortest_m = lidar.min_range_m + history.surface_m  # a nearer surface may give no range
        self._kept, self._traits = np.zeros(0, complex), np.zeros((len(TRAITS), 0))
        self._thin_at = MOST_POINTS
        # Not `Blindness`'s, which takes any motion. Still things can fool that, and would be forgotten.
        self._people = PeopleAbout(PEOPLE_SCANS)
        self._beams: Beams | None = None
        self._outline_m = np.zeros(BINS)  # how far each bin runs inside the footprint
        self.points = self._kept
        self.blurs_m = np.zeros(0)  # how far from each point its surface may really be

    def update(self, scan: Scan, drift_m: float, blind: bool) -> None:
        """Take in the history's latest view, which is of this scan."""
        view, surface_m = self._history.views[-1], self._history.surface_m
        fresh, beams = self._surfaces(scan, view)
        bins, ranges = view.locate(self._kept)
        behind_m = ranges - view.depths[bins]  # -inf where the bin is silent
        same = np.abs(behind_m) < surface_m
        keep = self._still_there(view, bins, ranges, behind_m, blind)
        if scan.beams is not self._beams:
            self._beams, self._outline_m = scan.beams, np.zeros(BINS)
            self._outline_m[view.bins.of_beam] = np.where(
                np.isinf(scan.beams.outline_m), 0, scan.beams.outline_m
            )
            self._outline_m = self._outline_m[view.bins.source]
        # Inside the margin every sighting is kept, or noise would let the vehicle edge ever closer.
        keep |= same & (ranges < self._outline_m[bins] + self._margin_m)
        # Each surface is averaged with its last sighting, which halves the variance of the noise.
        earlier, again = fresh.copy(), (same & ~keep).nonzero()[0]
        earlier[bins[again]] = self._kept[again]
        new = beams.nonzero()[0]
        fresh = np.where(np.abs(earlier - fresh) < surface_m, (earlier + fresh) / 2, fresh)[new]
        traits = np.zeros((len(TRAITS), len(new)))
        blur_rad = max(BIN_RAD, view.bins.spacing_rad) / 2
        traits[BLUR] = view.depths[new] * blur_rad + NOISE_SHARE * self._lidar.noise_m / np.sqrt(beams[new])
        traits[DRIFT], traits[THIN] = drift_m, np.where(view.thin[new], THIN_SCANS, math.inf)
        # Dust and edges give returns that are thin, and are never seen twice.
        if len(thin := view.thin[new].nonzero()[0]):
            traits[LONE, thin] = (
                np.abs(fresh[thin, None] - self._kept).min(axis=1, initial=math.inf) > surface_m
            )
        # A point that was seen from afar gives way to a sharper one nearby. Wheels slip, so it may lie well
        # outside its blur, and a beam that says that nothing is there outweighs so vague a sighting.
        blurs_m, sharpest_m = self._blurs_m(drift_m), ranges * blur_rad + self._lidar.noise_m / 2
        shown = keep & (view.depths[bins] > 0) & (ranges > self._shortest_m) & (ranges < self._horizon_m)
        stale = (shown & (blurs_m > SHARPER * sharpest_m)).nonzero()[0]
        if len(stale):
            vague = (blurs_m[stale] > VAGUE * sharpest_m[stale]) & (not blind)
            nearest_m = np.abs(self._kept[stale, None] - fresh).min(axis=1, initial=math.inf)
            keep[stale] = nearest_m > np.where(vague, VAGUE_BLURS, 1) * blurs_m[stale]
            keep[stale] &= ~(vague & view.open[bins[stale]] & (blurs_m[stale] > self._vehicle.radius_m / 4))
        self._kept = np.concatenate([fresh, self._kept[keep]])
        self._traits = np.concatenate([traits, self._traits[:, keep]], axis=1)
        if len(self._kept) > self._thin_at:
            self._thin_out(view.origin)
        # Along a slanting wall the points are far apart, and a corner could poke between them.
        apart_m = np.abs(fresh[1:] - fresh[:-1])
        joined = (
            (apart_m > SPARSE_BLURS * traits[BLUR, 1:]) & (apart_m < self._vehicle.width_m / 2)
        ).nonzero()[0]
        close = (
            self._too_close(view, bins[keep & (ranges < self._shortest_m)])
            if self._has_blind_ring
            else fresh[:0]
        )
        self.points = np.concatenate([self._kept, (fresh[joined] + fresh[joined + 1]) / 2, close])
        self.blurs_m = np.concatenate([self._blurs_m(drift_m), traits[BLUR, joined], np.zeros(len(close))])

    def _blurs_m(self, drift_m: float) -> Array:
        drifted_m = np.minimum(drift_m - self._traits[DRIFT], MOST_DRIFT_RADII * self._vehicle.radius_m)
        return np.asarray(self._traits[BLUR] + drifted_m)

    def _surfaces(self, scan: Scan, view: View) -> tuple[Array, Array]:
        """In each bin, the mean of the returns from its nearest surface, and how many they are."""
        of_beam = view.bins.of_beam
        behind_m = scan.ranges - np.where(view.returning, view.depths, math.nan)[of_beam]
        front = (behind_m <= 3 * self._lidar.noise_m).nonzero()[0]
        bins, returns = of_beam[front], scan.ranges[front] * scan.beams.directions[front]
        beams = np.bincount(bins, minlength=BINS)
        sums = np.bincount(bins, returns.real, BINS) + 1j * np.bincount(bins, returns.imag, BINS)
        return view.origin + view.facing * sums / np.maximum(beams, 1), beams

    def _still_there(self, view: View, bins: Array, ranges: Array, behind_m: Array, blind: bool) -> Mask:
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
        ghosts = (self._traits[LONE] > 0) & (self._traits[THIN] <= THIN_SCANS - GHOST_SCANS)
        keep &= ~(ghosts & unshown & (not blind))
        keep &= (ranges < 3 * self._horizon_m) | (watched & (ranges < self._lidar.range_m))
        lost = (unshown & keep).nonzero()[0]
        if len(lost):
            self._traits[THIN, lost] -= 1
            doubtful = lost[(ranges[lost] > self._shortest_m) | view.open[bins[lost]]]
            moved = history.moved(self._kept[doubtful], views[0], views[-min(len(views), 2)])
            if np.count_nonzero(moved):
                self._people.note_motion(view.time_s)
            moved |= ranges[doubtful] > self._steady_m
            if (self._people.at(view.time_s) or self._steady_m < math.inf) and not blind:
                # Among people or adrift, what stood still can go too, so a beam that says so is believed.
                moved |= view.open[bins[doubtful]] & (np.abs(behind_m[doubtful]) == math.inf)
            keep[doubtful] = ~moved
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

    def _too_close(self, view: View, remembered_bins: Array) -> Array:
        """What is too close to measure is where it was last seen, or else may be touching the vehicle."""
        close = (view.depths == 0) & view.bins.watched
        shortest = view.returning & (view.depths < self._shortest_m)
        if np.count_nonzero(shortest) > 1:
            # Some lidars are silent about it. Then the returns on both sides are at their shortest.
            edges = np.flatnonzero(view.depths < math.inf)
            after = np.searchsorted(edges, np.arange(BINS)) % len(edges)
            close |= (view.depths == math.inf) & shortest[edges[after]] & shortest[edges[after - 1]]
        if not np.count_nonzero(close):
            return np.zeros(0, complex)
        view.clear = np.where(close, 0.0, view.clear)
        explained = np.zeros(BINS, np.bool_)
        explained[(remembered_bins[:, None] + np.arange(-EXPLAINING_BINS, EXPLAINING_BINS + 1)) % BINS] = True
        close &= self._outline_m < self._lidar.min_range_m
        ranges = np.where(explained, self._lidar.min_range_m, self._outline_m)[close]
        return np.asarray(view.origin + view.facing * DIRECTIONS[close] * ranges)
