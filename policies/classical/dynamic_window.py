"""The dynamic window approach (Fox, Burgard and Thrun, 1997), with the footprint's true shape.

Of the commands that the vehicle can reach and still stop from, it takes the one with the best progress,
heading and clearance. There are two departures. Each arc ends at a set heading and goes on straight, so
that a turn on the spot is judged by the way that it opens. And the goal's pull fades while the vehicle
is stalled, so that it takes an open way out, backing up first if it is wedged.

What a return at any place does to each path is worked out once, which makes a step a table look-up.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.navigate.options import time_scale
from tiller.envs.vehicles import Vehicle
from tiller.policies.classical.lidar_controller import LidarController, View
from tiller.policies.classical.memory import restarted

SPEED_SHARES = (0.0, 0.12, 0.25, 0.42, 0.6, 0.8, 1.0)
HEADINGS = 19
WIDEST_HEADING_RAD = math.radians(100)
ARC_POSES, STRAIGHT_POSES = 12, 20
BEARING_BINS, RANGE_BINS = 120, 64
BACKING_RADII = 1.0
BACKING_STALL = 0.6
LEVELS = 255  # of clearance


@dataclass(frozen=True)
class WindowGains:
    """Lengths are in vehicle radii, and times and costs in units of `time_scale`."""

    margin: float = 0.2
    comfort: float = 0.8  # clearance beyond this earns nothing
    lookahead: float = 14.0
    turning: float = 1.5  # an arc lasts at least this many of the vehicle's shortest turning times
    headway: float = 2.0
    progress: float = 3.0  # for each radius left to the goal
    heading: float = 2.0  # for each radian off the goal, at a path's end
    clearance: float = 12.0
    speed: float = 2.0
    blocked: float = 22.0  # for a path that meets something at once
    commitment: float = 2.0  # for each radian off the last choice
    patience: float = 15.0  # how long a stall takes to build up, and to be forgotten
    escape: float = 20.0  # a full stall cuts the goal's pull by this factor
    urgency: float = 30.0  # and adds this to the worth of speed


class DynamicWindow(LidarController):
    def __init__(self, task: str, vehicle: Vehicle | None = None, gains: WindowGains | None = None) -> None:
        super().__init__(task, vehicle)
        self._gains = gains or WindowGains()
        self._stall = np.zeros_like(self.course)  # from 0, under way, to 1
        self._behind_m = np.zeros_like(self.course)  # of ground just covered, and so known to be clear
        self._lay_paths()
        self._tabulate()

    def reset(self, mask: Mask) -> None:
        super().reset(mask)
        self._stall, self._behind_m = restarted(self._stall, mask), restarted(self._behind_m, mask)

    def act(self, readings: Observation) -> Array:
        view = self.view(readings)
        bearings = (np.angle(view.returns) / math.tau % 1 * BEARING_BINS).astype(np.intp) % BEARING_BINS
        rings = np.log(np.maximum(np.abs(view.returns) / self._nearest_m, 1)) / self._log_ratio
        places = bearings * (RANGE_BINS + 1) + np.minimum(rings, RANGE_BINS).astype(np.intp)
        free, clearance = np.split(self._table[places.T].min(axis=0), 2, axis=1)
        self.course -= view.w * view.period_s
        slow = np.maximum(1 - 2 * view.v / self.vehicle.max_speed_mps, 0)
        memory = np.exp(-view.period_s / (self._gains.patience * time_scale(self.vehicle)))
        self._stall = slow + memory * (self._stall - slow)
        cost = self._cost(view, free, clearance)
        # With nothing admissible, the slowest command is the best there is.
        cost += np.where(self._admissible(view, free), 0, 1e3 + 1e4 * self._v / self.vehicle.max_speed_mps)
        best = cost.argmin(axis=1)
        self.course[:, 0] = self._heading[best]
        commands = np.stack([self._v[best], self._w[best]], axis=1)
        if self.vehicle.max_reverse_mps:
            backing_mps = min(self.vehicle.max_reverse_mps, self._v[self._v > 0].min())
            commands[self._wedged(view, free)] = -backing_mps, 0
        return commands

    def _wedged(self, view: View, free: Array) -> Array:
        """Which vehicles are stalled with no room to turn, and may back up the way that they came."""
        self._behind_m = np.minimum(
            self._behind_m + view.v * view.period_s, BACKING_RADII * self.vehicle.radius_m
        )
        cannot_turn = free[:, np.flatnonzero(self._v == 0)[[0, -1]]].max(axis=1) < ARC_POSES // 2
        return np.asarray(cannot_turn & ((self._stall > BACKING_STALL) & (self._behind_m > 0))[:, 0])

    def _admissible(self, view: View, free: Array) -> Array:
        vehicle = self.vehicle
        room_m = self._travel_m.take(self._first + free)
        holding_s = view.period_s + self._gains.headway * time_scale(vehicle)
        allowed = (free > 0) & (self._v <= self.stoppable_mps(room_m, holding_s))
        # The window is never so narrow that it shuts out a command's neighbours.
        if limit := vehicle.max_accel_mps2:
            window = np.maximum(limit * view.period_s, vehicle.max_speed_mps / 4)
            allowed &= np.abs(self._v - view.v) <= window
        if limit := vehicle.max_turn_accel_radps2:
            window = np.maximum(limit * view.period_s, vehicle.max_turn_radps / 2)
            allowed &= np.abs(self._w - view.w) <= window
        return np.asarray(allowed)

    def _cost(self, view: View, free: Array, clearance: Array) -> Array:
        gains, vehicle = self._gains, self.vehicle
        # A path is judged where it is blocked, or where it has gone as far as the goal.
        rungs = np.searchsorted(self._rungs_m[1:], np.abs(view.goal[:, 0]))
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
            to_go / (1 + gains.escape * self._stall**2)
            + gains.clearance * (1 - clearance / np.float32(LEVELS)) ** 2
            + gains.blocked * np.maximum(1 - free / wanted.astype(np.float32), 0)
            - (gains.speed + gains.urgency * self._stall**2) / vehicle.max_speed_mps * self._v
            + gains.commitment * np.abs(self._heading - self.course)
        )

    def _lay_paths(self) -> None:
        """For each command, poses along its arc and then straight on at full speed."""
        vehicle, gains = self.vehicle, self._gains
        spread = np.linspace(-1, 1, HEADINGS)
        headings = spread * (0.4 + 0.6 * np.abs(spread)) * min(self.lidar.fov_rad / 2, WIDEST_HEADING_RAD)
        speeds = np.multiply(SPEED_SHARES, vehicle.max_speed_mps)
        v, heading = (it.reshape(-1, 1) for it in np.meshgrid(speeds, headings))
        moving = (v + np.abs(heading))[:, 0] > 1e-9
        v, heading = v[moving], heading[moving]
        arc_s = np.maximum(np.abs(heading) / vehicle.max_turn_radps, gains.turning * self.turning_s())
        shares = np.linspace(0, 1, ARC_POSES + 1)
        turned, along_m = heading * shares, v * arc_s * shares
        arc = along_m * np.sinc(turned / math.tau) * np.exp(0.5j * turned)
        beyond_m = np.linspace(0, gains.lookahead * vehicle.radius_m, STRAIGHT_POSES + 1)[1:]
        self._position = np.hstack([arc, arc[:, -1:] + beyond_m * np.exp(1j * heading)]).astype(np.complex64)
        self._facing = np.exp(1j * np.pad(turned, ((0, 0), (0, STRAIGHT_POSES)), "edge")).astype(np.complex64)
        self._travel_m = np.hstack([along_m, along_m[:, -1:] + beyond_m]).astype(np.float32)
        time_s = np.hstack([arc_s * shares, arc_s + beyond_m / vehicle.max_speed_mps])
        self._time = (time_s / time_scale(vehicle)).astype(np.float32)
        self._first = np.arange(len(v)) * time_s.shape[1]
        self._v, self._w, self._heading = np.hstack([v, heading / arc_s, heading]).T.astype(np.float32)
        self._rungs_m = np.linspace(0, self._travel_m.max(), RANGE_BINS)
        within = (self._travel_m[:, 1:] <= self._rungs_m[:, None, None]).sum(axis=2)
        self._last_pose = np.maximum(within, 1).astype(np.uint8)

    def _tabulate(self) -> None:
        """For a return at each place: the last free pose of every path, then every path's clearance."""
        vehicle, gains = self.vehicle, self._gains
        # A lagging vehicle swings wide of its arc by about this much.
        swing_m = vehicle.max_speed_mps * vehicle.max_turn_radps * vehicle.lag_s**2 / 2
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
