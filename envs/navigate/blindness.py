"""Telling a lidar that has gone blind from one that has nothing to show.

Silence alone means nothing: half of a healthy scan can be silent, and all of it on open water. Blindness is
a wide arc that falls silent where the last scans showed something, when nothing there was seen to move.
"""

import cmath
import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.navigate.scan import Scan
from tiller.envs.navigate.scan_history import BEARINGS, BIN_RAD, BINS, PeopleAbout, Pose, ScanHistory, View
from tiller.envs.vehicles import Vehicle, lidar_of

BLIND_BINS = round(math.radians(24) / BIN_RAD)
STILL_BLIND_BINS = round(math.radians(8) / BIN_RAD)
LOOK_BACK_S = 0.3  # so that a cover which slides on is noticed too
GROUP_M = 1.3  # across two people
PEOPLE_LOOKS = 4  # that must find motion, for people to be about
WHOLE_SHARE = 0.7
RELIABLE_SHARE = 0.9  # of the furthest return so far; what recedes past it may fade
WAVE_TILT_RAD = math.radians(5)
DRIFTED_S = 5.0  # after this, a boat among waves is no longer where its odometry says

COVERED = "the lidar is covered or has failed: no beam has a reading"


def steady_range_m(vehicle: Vehicle) -> float:
    """Further than this, a wave can tilt a boat's beams into the water."""
    height_m = lidar_of(vehicle).height_m
    return height_m / math.tan(WAVE_TILT_RAD) if vehicle.drive == "thrusters" and height_m else math.inf


class Blindness:
    """Watches one vehicle's scans. Call `check` once every `period_s`."""

    def __init__(self, vehicle: Vehicle, period_s: float) -> None:
        self.history = ScanHistory(lidar_of(vehicle))
        self._period_s, self._steady_m = period_s, steady_range_m(vehicle)
        self.reset()

    def reset(self) -> None:
        """Forget the last scans."""
        self.history.views.clear()
        self._sighted: View | None = None  # while blind, the view that showed what is missing
        self._read_bins = BINS  # about how many bins had any reading, in the last scan that was not covered
        self._furthest_m = self._next_look_s = 0.0
        self._people = PeopleAbout(PEOPLE_LOOKS)
        self._pose, self._velocity, self._time_s = Pose(0j, 1 + 0j), (0.0, 0.0), 0.0

    def check(self, scan: Scan, velocity: tuple[float, float]) -> str | None:
        """Why the vehicle must stop, or None. `velocity` is its measured speed and turn rate."""
        v, w = ((before + now) / 2 for before, now in zip(self._velocity, velocity, strict=True))
        half_turn, (place, facing) = cmath.rect(1, w * self._period_s / 2), self._pose
        self._pose = Pose(place + facing * half_turn * v * self._period_s, facing * half_turn**2)
        self._velocity, self._time_s = velocity, self._time_s + self._period_s
        return self.check_from(scan, self._pose, self._time_s)

    def check_from(self, scan: Scan, pose: Pose, time_s: float) -> str | None:
        """`check`, for a caller that keeps its own odometry."""
        view = self.history.add(scan, pose, time_s)
        lost = self._lost_bins(view)
        if not len(lost):
            self._look_for_people(view)
        readings = np.count_nonzero(scan.ranges > 0)
        # Some lidars give 0 for open space. Theirs is the one way to come to no readings: by degrees.
        if not readings and (self._read_bins >= BLIND_BINS or (scan.ranges == -math.inf).any()):
            return COVERED
        self._read_bins = round(readings * scan.beams.spacing_rad / BIN_RAD)
        if not len(lost):
            return None
        middle = np.angle(np.exp(1j * BEARINGS[lost]).sum())
        return (
            f"the lidar has gone blind: {math.degrees(len(lost) * BIN_RAD):.0f} degrees of it, round a "
            f"bearing of {round(math.degrees(middle))}, fell silent where they had shown something"
        )

    def _lost_bins(self, view: View) -> Array:
        """The bins of a blind arc that should have a return, if there is such an arc."""
        views = self.history.views
        if self._sighted:
            lost = _widest_arc(view, self._missing(view, self._sighted))
            drifted = self._steady_m < math.inf and view.time_s - self._sighted.time_s > DRIFTED_S
            if len(lost) >= STILL_BLIND_BINS and not drifted:
                return lost
            self._sighted = None
            while len(views) > 1:
                views.popleft()
        self._furthest_m = view.depths.max(where=view.returning, initial=self._furthest_m)
        before, past = views[-min(len(views), 2)], self.history.before(LOOK_BACK_S)
        for sighted in (before,) if past is before else (before, past):
            # What only moves, or seems to through poor odometry, keeps most of its returns.
            if np.count_nonzero(sighted.returning) - np.count_nonzero(view.returning) < BLIND_BINS / 2:
                continue
            missing = self._missing(view, sighted)
            for pair in ((views[0], sighted), (sighted, view)):
                if len(missing) >= BLIND_BINS:
                    missing = missing[~self.history.moved(missing, *pair)]
            if len(lost := _widest_arc(view, missing)) >= BLIND_BINS:
                self._sighted = sighted
                return lost
        return np.zeros(0, np.intp)

    def _look_for_people(self, view: View) -> None:
        if view.time_s >= self._next_look_s:
            self._next_look_s = view.time_s + LOOK_BACK_S
            if self.history.moved(view.points, self.history.views[0], view).any():
                self._people.note_motion(view.time_s)

    def _missing(self, view: View, sighted: View) -> Array:
        """The points of an earlier view that this one should show, and is silent about."""
        bins, ranges = view.locate(sighted.points)
        furthest_m = np.maximum(sighted.depths[sighted.returning] + 0.01, RELIABLE_SHARE * self._furthest_m)
        shortest_m = self.history.lidar.min_range_m + self.history.surface_m
        gone = (view.depths[bins] == math.inf) & (ranges > shortest_m) & (ranges <= furthest_m)
        gone &= ranges < self._steady_m
        if np.count_nonzero(gone) >= STILL_BLIND_BINS and self._people.at(view.time_s):
            # One of them may go all at once, as at the edge of a recording. Beams then say so.
            things = sighted.things
            firsts = np.flatnonzero(np.diff(things, prepend=-1))
            widths_m = np.maximum.reduceat(np.abs(sighted.points - sighted.points[firsts][things]), firsts)
            emptied = np.bincount(things, gone & view.open[bins]) >= WHOLE_SHARE * np.bincount(things)
            gone &= ~(emptied & (widths_m < GROUP_M))[things]
        return np.asarray(sighted.points[gone])


def _widest_arc(view: View, points: Array) -> Array:
    """The bins of these points in the one silent arc that holds most of them."""
    bins = np.unique(view.locate(points)[0])
    if not len(bins):
        return bins
    arcs = np.cumsum(view.depths < math.inf)
    arcs = arcs[bins] % max(arcs[-1], 1)  # the last arc wraps round to join the first
    return np.asarray(bins[arcs == np.bincount(arcs).argmax()])
