"""Planned routes in the simulator: each policy is told of a point that runs ahead, in place of its goal."""

import threading

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.core.episode import IDLE
from tiller.envs.maps.floor import Floor
from tiller.envs.maps.routes import Routes
from tiller.envs.maps.site import Site
from tiller.envs.navigate.scan import Scan, beams_at, clean_ranges
from tiller.envs.vehicles import Vehicle, lidar_of

_ONE_AT_A_TIME = threading.Lock()  # the routes of a batch share one array, which grows


class Routing:
    def __init__(self, site: Site, vehicle: Vehicle, num_envs: int) -> None:
        self.routes = Routes(Floor(site.segments, site.discs), vehicle, num_envs)
        self._vehicle = vehicle
        self._episodes = np.full(num_envs, -1)

    def aim(self, state: Array, part: slice, ranges: Array, angles: Array) -> None:
        """Write `aim_x` and `aim_y` in a part of the batch. `ranges` are that part's latest scans."""
        envs, numbers = state[part], np.arange(len(state))[part]
        active = np.flatnonzero(envs["phase"] != IDLE)
        x, y, heading, goal_x, goal_y, time_s, steps, index = (
            envs[name][active]
            for name in ("x", "y", "heading", "goal_x", "goal_y", "time_s", "steps", "index")
        )
        which, places, goals = numbers[active], x + 1j * y, goal_x + 1j * goal_y

        def scan_of(k: int) -> Scan:
            beams = beams_at(self._vehicle, angles)
            return Scan(clean_ranges(lidar_of(self._vehicle), ranges[active[k], : len(angles)], beams), beams)

        with _ONE_AT_A_TIME:
            new = (
                (steps == 0)
                | (index != self._episodes[which])
                | (goals != self.routes.followers["goal"][which])
            )
            for k in np.flatnonzero(new).tolist():
                self.routes.begin(
                    which[k], complex(places[k]), float(heading[k]), complex(goals[k]), time_s[k]
                )
            self._episodes[which] = index
            aims = self.routes.aims(which, places, heading, time_s, scan_of)
        # As on a robot, only the goal itself may seem to have been reached.
        radius_m = envs["goal_radius_m"][active]
        near = (np.abs(aims - places) < radius_m) & (aims != goals)
        aims[near] = places[near] + 1.001 * radius_m[near] * np.exp(1j * np.angle(aims - places)[near])
        envs["aim_x"][active], envs["aim_y"][active] = aims.real, aims.imag
