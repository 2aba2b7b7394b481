"""The dynamic window approach (Fox, Burgard and Thrun, 1997), with the footprint's true shape.

Of the commands that the vehicle can reach and still stop from, it takes the one with the best progress,
heading and clearance. There are two departures. Each arc ends at a set heading and goes on straight, so
that a turn on the spot is judged by the way that it opens. And the goal's pull fades while the vehicle
is stalled, so that it takes an open way out.

What a return at any place does to each path is worked out once, which makes a step a table look-up.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.navigate.options import time_scale
from tiller.envs.physics.drive import feasible, settled_share
from tiller.envs.vehicles import Vehicle
from tiller.policies.classical.lidar_controller import LidarController, View
from tiller.policies.classical.memory import restarted

SPEED_SHARES = (0.0, 0.12, 0.25, 0.42, 0.6, 0.8, 1.0)
HEADINGS = 19
WIDEST_HEADING_RAD = math.radians(100)
ARC_POSES, STRAIGHT_POSES = 12, 20
BEARING_BINS, RANGE_BINS = 120, 64
OUTSIDE_COST = 1e3  # puts a command outside the window after all those inside
NEAR_GOAL_RADII = 8.0  # clearance counts for less within this, or it would shun a goal in a corner
LEVELS = 255  # of clearance


@dataclass(frozen=True)
class WindowGains:
    """Lengths are in vehicle radii, and times and costs in units of `time_scale`."""

    margin: float = 0.19
    comfort: float = 0.6  # clearance beyond this earns nothing
    lookahead: float = 14.0
    turning: float = 2.5  # an arc lasts at least this many of the vehicle's shortest turning times
    headway: float = 2.0
    progress: float = 2.8  # for each radius left to the goal
    heading: float = 2.4  # for each radian off the goal, at a path's end
    clearance: float = 19.0
    speed: float = 3.4
    blocked: float = 70.0  # for a path that meets something at once
    commitment: float = 0.75  # for each radian off the last choice
    patience: float = 18.0  # how long a stall takes to build up, and to be forgotten
    escape: float = 22.0  # a full stall cuts the goal's pull by this factor
    urgency: float = 58.0  # and adds this to the worth of speed


class DynamicWindow(LidarController):
    def __init__(self, task: str, vehicle: Vehicle | None = None, gains: WindowGains | None = None) -> None:
        super().__init__(task, vehicle)
        self._gains = gains or WindowGains()
        self._stall = np.zeros_like(self.course)  # from 0, under way, to 1
        self._lay_paths()
        self._tabulate()

    def reset(self, mask: Mask) -> None:
        super().reset(mask)
        self._stall = restarted(self._stall, mask)

    def propose(self, view: View) -> tuple[Array, Array]:
        """The best command at each speed, and the best turn on the spot to each side."""
        bearings = (np.angle(view.returns) / math.tau % 1 * BEARING_BINS).astype(np.intp) % BEARING_BINS
        rings = np.log(np.maximum(np.abs(view.returns) / self._nearest_m, 1)) / self._log_ratio
        places = bearings * (RANGE_BINS + 1) + np.minimum(rings, RANGE_BINS).astype(np.intp)
        free, clearance = np.split(self._table[places.T].min(axis=0), 2, axis=1)
        slow = np.maximum(1 - 2 * view.velocity[0] / self.vehicle.max_speed_mps, 0).clip(max=1)
        share = settled_share(self._gains.patience * time_scale(self.vehicle), view.period_s)
        self._stall[view.rows] += share * (slow - self._stall[view.rows])
        cost = self._cost(view, free, clearance) + OUTSIDE_COST * ~self._in_window(view, free)
        best = np.stack([group[cost[:, group].argmin(axis=1)] for group in self._groups], axis=1)
        best = np.take_along_axis(best, np.take_along_axis(cost, best, axis=1).argsort(axis=1), axis=1)
        self.course[view.rows, 0] = self._heading[best[:, 0]]
        return self._v[best], self._w[best]

    def _in_window(self, view: View, free: Array) -> Array:
        """Within reach of the present velocity, and with a time gap to where the path is blocked."""
        vehicle, drive, (v, w, _) = self.vehicle, self.drive, view.velocity
        holding_s = view.period_s + self._gains.headway * time_scale(vehicle)
        stopping_m = self._v * (holding_s + self._v / drive.accel_mps2 / 2)
        # The window is never so narrow that it shuts out a command's neighbours.
        return np.asarray(
            (free > 0)
            & (stopping_m <= self._travel_m.take(self._first + free))
            & (self._v - v <= max(drive.accel_mps2 * view.period_s, vehicle.max_speed_mps / 4))
            & (
                np.abs(self._w - w)
                <= max(drive.turn_accel_radps2 * view.period_s, vehicle.max_turn_radps / 2)
            )
        )

    def _cost(self, view: View, free: Array, clearance: Array) -> Array:
        gains, vehicle, stall = self._gains, self.vehicle, self._stall[view.rows]
        # A path is judged where it is blocked, or where it has gone as far as the goal.
        distance = np.abs(view.goal) / vehicle.radius_m
        rungs = np.searchsorted(self._rungs_m[1:], (distance[:, 0] - 1) * vehicle.radius_m)
        wanted = self._last_pose[rungs]
        ends = self._first + np.minimum(free, wanted)
        to_goal = (view.goal - self._position.take(ends)) * self._facing.take(ends).conj()
        left_m = np.abs(to_goal)
        to_go = (
            self._time.take(ends)
            + gains.progress / vehicle.radius_m * left_m
            + gains.heading * np.abs(np.angle(to_goal)) * np.minimum(left_m / (4 * vehicle.radius_m), 1)
        )
        return np.asarray(
            to_go / (1 + gains.escape * stall**2)
            + gains.clearance
            * np.minimum(distance / NEAR_GOAL_RADII, 1) ** 2
            * (1 - clearance / np.float32(LEVELS)) ** 2
            + gains.blocked * np.maximum(1 - free / wanted.astype(np.float32), 0)
            - (gains.speed + gains.urgency * stall**2) / vehicle.max_speed_mps * self._v
            + gains.commitment * np.abs(self._heading - self.course[view.rows])
        )

    def _lay_paths(self) -> None:
        """For each command, poses along its arc and then straight on at full speed."""
        vehicle, gains = self.vehicle, self._gains
        spread = np.linspace(-1, 1, HEADINGS)
        headings = spread * (0.4 + 0.6 * np.abs(spread)) * min(self.lidar.fov_rad / 2, WIDEST_HEADING_RAD)
        speeds = np.multiply(SPEED_SHARES, vehicle.max_speed_mps)
        v, heading = (it.reshape(-1, 1) for it in np.meshgrid(speeds, headings))
        sharpest = feasible(self.drive, v, vehicle.max_turn_radps)[1] + 0 * v
        moving = (v + sharpest * np.abs(heading))[:, 0] > 1e-9
        v, heading, sharpest = v[moving], heading[moving], sharpest[moving]
        groups = np.where(v > 0, v, np.sign(heading) - 2)[:, 0]
        self._groups = [np.flatnonzero(groups == it) for it in np.unique(groups)]
        arc_s = np.maximum(np.abs(heading) / sharpest, gains.turning * self.turning_s())
        v, w = feasible(self.drive, v, heading / arc_s)
        shares = np.linspace(0, 1, ARC_POSES + 1)
        steady = v * self.drive.speed_gain, w * self.drive.turn_gain, 0 * v
        places, facings, _ = self.roll(steady, [(v, w, arc_s / ARC_POSES)] * ARC_POSES)
        arc, facing = np.hstack([0 * v, *places]), np.hstack([1 + 0 * v, *facings])
        along_m = steady[0] * arc_s * shares
        beyond_m = np.linspace(0, gains.lookahead * vehicle.radius_m, STRAIGHT_POSES + 1)[1:]
        self._position = np.hstack([arc, arc[:, -1:] + beyond_m * facing[:, -1:]]).astype(np.complex64)
        self._facing = np.pad(facing, ((0, 0), (0, STRAIGHT_POSES)), "edge").astype(np.complex64)
        self._travel_m = np.hstack([along_m, along_m[:, -1:] + beyond_m]).astype(np.float32)
        time_s = np.hstack([arc_s * shares, arc_s + beyond_m / vehicle.max_speed_mps])
        self._time = (time_s / time_scale(vehicle)).astype(np.float32)
        self._first = np.arange(len(v)) * time_s.shape[1]
        self._v, self._w, self._heading = np.hstack([v, w, heading]).T.astype(np.float32)
        self._rungs_m = np.linspace(0, self._travel_m.max(), RANGE_BINS)
        within = (self._travel_m[:, 1:] <= self._rungs_m[:, None, None]).sum(axis=2)
        self._last_pose = np.maximum(within, 1).astype(np.uint8)

    def _tabulate(self) -> None:
        """For a return at each place: the last free pose of every path, then every path's clearance."""
        vehicle, gains = self.vehicle, self._gains
        # A lagging vehicle swings wide of its arc by about this much.
        swing_m = vehicle.max_speed_mps * vehicle.max_turn_radps * self.drive.lag_s**2 / 2
        swing_m = min(swing_m, vehicle.radius_m / 2)
        margin_m, comfort_m = (share * vehicle.radius_m + swing_m for share in (gains.margin, gains.comfort))
        self._nearest_m = min(vehicle.length_m, vehicle.width_m) / 2
        furthest_m = float(self._travel_m.max()) + vehicle.radius_m + comfort_m
        self._log_ratio = math.log(furthest_m / self._nearest_m) / RANGE_BINS
        ranges = self._nearest_m * np.exp((np.arange(RANGE_BINS + 1) + 0.5) * self._log_ratio)
        bearings = np.exp(1j * math.tau * (np.arange(BEARING_BINS) + 0.5) / BEARING_BINS)
        places = np.outer(bearings, ranges).reshape(-1, 1).astype(np.complex64)
        # A return that is already inside the margin blocks only the paths that close on it.
        least_m = np.minimum(margin_m, self.vehicle.gap_m(places) - 0.01 * vehicle.radius_m)
        open_ = np.ones((len(places), len(self._v)), np.bool_)
        free, clearance_m = np.zeros(open_.shape, np.uint8), np.full(open_.shape, comfort_m, np.float32)
        for pose in range(1, self._position.shape[1]):
            gaps_m = self.vehicle.gap_m((places - self._position[:, pose]) * self._facing[:, pose].conj())
            open_ &= gaps_m > least_m
            free += open_
            if ARC_POSES // 2 <= pose <= ARC_POSES + STRAIGHT_POSES // 4:
                np.minimum(clearance_m, gaps_m, out=clearance_m)
        self._table = np.hstack([free, (LEVELS * clearance_m / comfort_m).clip(0, LEVELS).astype(np.uint8)])
