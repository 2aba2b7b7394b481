"""The space that the lidar has seen to be empty, and the rule that a vehicle may only creep out of it."""

import math

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Mask
from tiller.envs.navigate.scan_history import BINS, Pose, View, bin_of
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.policies.guard.footprint import Outline
from tiller.policies.guard.stopping import Paths

CREEP_LENGTHS = 0.25  # how far it may go into unseen space, and how far in a second
CREEP_TURN_SHARE = 0.5
SLIVER_LENGTHS = 0.04  # of unseen space, too thin to slow for
FOV_EDGE_RAD = math.radians(15)
KEY_VIEWS = 24
KEY_TURN_RAD = math.radians(25)
NOWHERE = 1e9 + 0j


class SeenSpace:
    """Keeps views from along the way. Those taken within `horizon_m` count, as far as twice that."""

    def __init__(self, vehicle: Vehicle, horizon_m: float) -> None:
        self.creep = CREEP_LENGTHS * vehicle.length_m, CREEP_TURN_SHARE * vehicle.max_turn_radps
        self._start = Outline(vehicle, 0.0)  # where it stood at first, which is the frame's origin
        self._skin = Outline(vehicle, SLIVER_LENGTHS * vehicle.length_m)
        # Where the lidar looks, an unseen sliver is the shadow of a thing, and may be that thing's far side.
        lidar, edge = lidar_of(vehicle), self._start.points
        bearings = wrapped(np.angle(edge - complex(lidar.x_m, lidar.y_m)) - lidar.centre_rad)
        self._watched = np.abs(bearings) < lidar.fov_rad / 2 - FOV_EDGE_RAD
        self._probes = np.where(self._watched, edge, self._skin.points)
        self._core = Outline(vehicle, CREEP_LENGTHS * vehicle.length_m)
        self._spacing_m, self._horizon_m = vehicle.length_m / 2, horizon_m
        self._origins, self._facings = np.full(KEY_VIEWS, NOWHERE), np.ones(KEY_VIEWS, complex)
        self._clear = np.zeros((KEY_VIEWS, BINS), np.float32)
        self._count = 0
        self._latest: View | None = None

    def add(self, view: View) -> None:
        self._latest = view
        alike = np.abs(self._origins - view.origin) < self._spacing_m
        if not np.count_nonzero(alike & (np.abs(self._facings - view.facing) < KEY_TURN_RAD)):
            slot, self._count = self._count % KEY_VIEWS, self._count + 1
            self._origins[slot], self._facings[slot] = view.origin, view.facing
            self._clear[slot] = np.minimum(view.clear, 2 * self._horizon_m)

    def permits(self, pose: Pose, paths: Paths, v: Array, w: Array) -> Mask:
        """Which paths from this pose keep to seen space, or under their commands only creep out of it."""
        half = len(paths.places) // 2
        places, facings = (it[-1 : half - 2 : -half, :, None] for it in paths)  # the end, and halfway
        probes = places + facings * self._probes
        inside = np.where(self._watched, self._start.holds(probes), self._skin.holds(probes))
        leaving = self._leaves(pose, probes, inside)
        if np.count_nonzero(leaving):
            creeping = leaving & (np.abs(v) <= self.creep[0] + 1e-9) & (np.abs(w) <= self.creep[1] + 1e-9)
            core = places[:, creeping] + facings[:, creeping] * self._core.points
            leaving[creeping] = self._leaves(pose, core, self._core.holds(core))
        return ~leaving

    def _leaves(self, pose: Pose, probes: Array, inside: Mask) -> Mask:
        """Which paths take a probe out of the present outline, to where no beam has passed."""
        unseen = ~inside
        unseen[unseen] = self._unseen(pose.place + pose.facing * probes[unseen])
        return np.asarray(unseen.any(axis=(0, 2)))

    def _unseen(self, points: Array) -> Mask:
        if self._latest is None:
            return ~self._start.holds(points)
        bins, ranges = self._latest.locate(points)
        unseen = ranges >= self._latest.clear[bins]
        if np.count_nonzero(unseen):
            # What stands round a distant view has been forgotten, and so must its empty space be.
            views = (np.abs(self._origins - self._latest.origin) < self._horizon_m).nonzero()[0][:, None]
            points = points[unseen]
            local = (points - self._origins[views]) * self._facings[views].conj()
            clear_m = self._clear[views, bin_of(np.arctan2(local.imag, local.real))]
            unseen[unseen] = (np.abs(local) >= clear_m).all(axis=0) & ~self._start.holds(points)
        return np.asarray(unseen)
