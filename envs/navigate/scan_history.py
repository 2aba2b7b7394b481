"""The last second's scans, each from where it was taken, and what has moved between them.

Points are complex, x + iy, in a frame that stands still while the vehicle moves.
"""

import math
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Mask
from tiller.envs.navigate.scan import Beams, Scan, masked
from tiller.envs.vehicles import Lidar

BINS = 180
BIN_RAD = math.tau / BINS
BEARINGS = (np.arange(BINS) + 0.5) * BIN_RAD - math.pi
DIRECTIONS = np.exp(1j * BEARINGS)
BEFORE, AFTER = np.roll(np.arange(BINS), 1), np.roll(np.arange(BINS), -1)
SIDES = np.array([[-1], [1]])

HISTORY_S = 0.8
FEWEST_VIEWS = 3
PEOPLE_MEMORY_S = 20.0
WALKING_MPS = 2.0
BODY_M = 0.7  # across a person
JOINED_M = 0.12
SURFACE_M = 0.02  # with the lidar's noise, how far apart two readings of one surface can be
ODOMETRY_SHARE = 0.03  # of a range, that it may be off by from one view to another


class Pose(NamedTuple):
    place: complex
    facing: complex


class Bins(NamedTuple):
    """How one set of beams falls into the bins of bearing."""

    of_beam: Array
    source: Array  # the bin whose beams speak for each. Between a sparse lidar's beams it is a neighbour
    watched: Mask  # in the field of view, and not masked
    spacing_rad: float  # from one beam to the next
    spread: int  # the same in bins, rounded up
    before: Array  # the bin of the neighbouring beam on each side
    after: Array


@dataclass
class View:
    """One scan, by bins of bearing."""

    time_s: float
    origin: complex  # of the lidar
    facing: complex
    bins: Bins
    depths: Array  # to the nearest return. Infinite where silent, and 0 where unwatched or too close
    open: Mask  # where a beam says outright that nothing is in range
    clear: Array  # how far each bin is taken to be empty: its depth, unless something nearer is known

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The bin and the range of each point."""
        local = (points - self.origin) * self.facing.conjugate()
        return bin_of(np.arctan2(local.imag, local.real)), np.abs(local)

    @cached_property
    def returning(self) -> Mask:
        return (self.depths > 0) & (self.depths < math.inf)

    @cached_property
    def points(self) -> Array:
        return np.asarray(
            self.origin + self.facing * DIRECTIONS[self.returning] * self.depths[self.returning]
        )

    @cached_property
    def things(self) -> Array:
        """For each point, a number that it shares with its neighbours on the same thing."""
        apart_m = np.abs(np.diff(self.points, prepend=self.points[:1]))
        return np.cumsum(apart_m > JOINED_M + 2 * self.bins.spread * BIN_RAD * self.depths[self.returning])

    @cached_property
    def surely_clear(self) -> Array:
        """`clear`, less what a small error in bearing could undo."""
        clear = self.clear
        for _ in range(self.bins.spread):
            clear = np.minimum(clear, np.minimum(clear[BEFORE], clear[AFTER]))
        return clear

    @cached_property
    def thin(self) -> Mask:
        """Returns that stand well in front of the beams on both sides."""
        beside = np.minimum(self.depths[self.bins.before], self.depths[self.bins.after])
        return np.asarray(self.returning & (beside > 1.1 * self.depths + 0.05))


class PeopleAbout:
    """People are about while motion has been seen so many times within `PEOPLE_MEMORY_S`."""

    def __init__(self, sightings: int) -> None:
        self._moved_s = deque([-math.inf] * sightings, sightings)

    def note_motion(self, time_s: float) -> None:
        self._moved_s.append(time_s)

    def at(self, time_s: float) -> bool:
        return time_s - self._moved_s[0] < PEOPLE_MEMORY_S


def bin_of(bearings: Array) -> Array:
    return np.asarray((bearings * (1 / BIN_RAD) + BINS / 2).astype(np.intp) % BINS)


class ScanHistory:
    def __init__(self, lidar: Lidar) -> None:
        self.lidar = lidar
        self.surface_m = SURFACE_M + 3 * lidar.noise_m
        self.views: deque[View] = deque()
        self._binned: tuple[Beams, Bins] | None = None
        self._in_view = np.abs(wrapped(BEARINGS - lidar.centre_rad)) <= lidar.fov_rad / 2 + BIN_RAD / 4
        self._in_view &= ~masked(lidar, BEARINGS)

    def add(self, scan: Scan, pose: Pose, time_s: float) -> View:
        if self._binned is None or self._binned[0] is not scan.beams:
            self._binned = scan.beams, self._bins(scan.beams)
        bins, depths = self._binned[1], np.full(BINS, math.inf)
        read = scan.ranges < math.inf
        np.minimum.at(depths, bins.of_beam[read], scan.ranges[read])
        depths = np.maximum(depths[bins.source], 0)
        depths[~bins.watched & (depths == math.inf)] = 0
        open_ = np.zeros(BINS, np.bool_)
        open_[bins.of_beam[scan.ranges == math.inf]] = True
        origin = pose.place + pose.facing * complex(self.lidar.x_m, self.lidar.y_m)
        self.views.append(View(time_s, origin, pose.facing, bins, depths, open_[bins.source], depths))
        while len(self.views) > FEWEST_VIEWS and time_s - self.views[0].time_s > HISTORY_S:
            self.views.popleft()
        return self.views[-1]

    def before(self, age_s: float) -> View:
        """The latest view that is this much older than the last, or else the oldest."""
        by_s = self.views[-1].time_s - age_s + 1e-6
        return next((it for it in reversed(self.views) if it.time_s <= by_s), self.views[0])

    def moved(self, points: Array, earlier: View, later: View) -> Mask:
        """Which points lie within a walk of something that moved between these views."""
        if earlier is later or not len(points):
            return np.zeros(len(points), np.bool_)
        came, went = self._seen_past(later, earlier), self._seen_past(earlier, later)
        if len(went):
            # Silence where something stood is no sign that it left: a blind lidar is silent too.
            went = went[later.returning[later.locate(went)[0]]]
        signs = np.concatenate([came, went])
        if len(signs) < 2:
            return np.zeros(len(points), np.bool_)
        walk_m = max(BODY_M, WALKING_MPS * (self.views[-1].time_s - self.views[-2].time_s))
        return np.asarray((np.abs(points - signs[:, None]) < walk_m).sum(axis=0) >= 2)

    def _seen_past(self, view: View, other: View) -> Array:
        """The points of one view where the other has empty space, on both sides too."""
        bins, ranges = other.locate(view.points)
        needed_m = ranges * (1 + ODOMETRY_SHARE) + self.surface_m
        past = (np.minimum(other.surely_clear[bins], self.lidar.range_m) > needed_m).nonzero()[0]
        if len(past):
            # Thin things come and go between beams, though they stand still.
            past = past[~view.thin[view.returning][past]]
            aside_m = view.depths[view.returning][past] * view.bins.spread * BIN_RAD + SURFACE_M
            aside = np.minimum(aside_m / (ranges[past] * BIN_RAD + 1e-9), BINS / 8).astype(np.intp)
            sides = other.surely_clear[(bins[past] + SIDES * aside) % BINS]
            past = past[sides.min(axis=0) > needed_m[past]]
        return np.asarray(view.points[past])

    def _bins(self, beams: Beams) -> Bins:
        of_beam, around = bin_of(beams.angles), np.arange(BINS)
        spread = max(math.ceil(beams.spacing_rad / BIN_RAD - 1e-3), 1)
        lit, source = np.bincount(of_beam, minlength=BINS) > 0, around
        for step in range((spread + 1) // 2 if spread > 1 else 0, 0, -1):
            for other in ((around - step) % BINS, (around + step) % BINS):
                source = np.where(lit[other] & ~lit & self._in_view, other, source)
        beside = (around - spread) % BINS, (around + spread) % BINS
        return Bins(of_beam, source, self._in_view, beams.spacing_rad, spread, *beside)
