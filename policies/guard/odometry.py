"""Where the vehicle has been, and where the commands already sent will take it."""

import bisect
import cmath
import math

import numpy as np

from tiller.envs.navigate.scan_history import Pose
from tiller.envs.physics.drive import TINY, Drive, Velocity, respond
from tiller.envs.vehicles import Vehicle
from tiller.policies.guard.stopping import Committed, on_floats

Motion = tuple[float, float]  # v and w

STOPPED = (0.0, 0.0)
STEP_S = 0.05
MOST_STEPS = 4  # under one command
KEPT_TURN_RAD = 0.15  # between the poses of a path
DRIFT_SHARE = 0.02  # of the motion, that dead reckoning gets wrong
HULL_FILTER_S = 0.5  # a boat's speed estimates are noisier than its controller's tracking
KEPT_S = 3.0  # of the past, beyond the delay
MORE_DELAYS_S = np.arange(0.0, 0.61, 0.05)  # that a vehicle may have, on top of its file's
SURPRISE_SHARE = 0.05  # of a limit: a velocity this far from the forecast puts the delay in doubt
BETTER_FIT = 0.6  # another delay is believed if it leaves only this share of the squared error
REFIT_SHARE = 0.15  # of the time since the start, to wait before fitting again


class Odometry:
    """The pose is in the frame of the first call, with complex x + iy."""

    def __init__(self, vehicle: Vehicle, drive: Drive, velocity: Motion) -> None:
        self._drive, self._radius_m = drive, vehicle.radius_m
        self._limits = vehicle.max_speed_mps, vehicle.max_turn_radps
        self._afloat = vehicle.hull is not None
        self.delay_s = drive.delay_s
        self.time_s, self.pose = 0.0, Pose(0j, 1 + 0j)
        self.velocity: Velocity = *velocity, -drive.slip_s * velocity[0] * velocity[1]
        self.drift_m = 0.0  # grows by as much as a point nearby may have been misplaced
        # Before its first command, the vehicle is taken to have been told what it is doing.
        self._sent_s = [-math.inf]
        self._sent = [(velocity[0] / drive.speed_gain, velocity[1] / drive.turn_gain)]
        self._times_s, self._poses, self._velocities = [0.0], [self.pose], [velocity]
        self._refit_s = 0.0

    @property
    def last_command(self) -> Motion:
        return self._sent[-1]

    def send(self, command: Motion) -> None:
        self._sent_s.append(self.time_s)
        self._sent.append(command)
        if self._sent_s[1] < self.time_s - KEPT_S - self._drive.delay_s - MORE_DELAYS_S[-1]:
            del self._sent_s[0], self._sent[0]
            self._sent_s[0] = -math.inf

    def update(self, measured: Motion, elapsed_s: float) -> None:
        """The model says how the velocity went from its last reading to this one, as far as it foresaw it."""
        (poses, forecast, _), mean = self._roll(elapsed_s)
        moved = Pose(*poses[-1])
        if self._afloat:
            share = on_floats.settled_share(HULL_FILTER_S, min(elapsed_s, HULL_FILTER_S / 3))
            v, w = (forecast[axis] + share * (measured[axis] - forecast[axis]) for axis in range(2))
            measured = v, w
        corrections, doubts = [], []
        for axis in range(2):
            before, miss = self.velocity[axis], measured[axis] - forecast[axis]
            bulge = mean[axis] - (before + forecast[axis]) / 2
            distrust = min(abs(miss) / (abs(forecast[axis] - before) + 2 * abs(bulge) + TINY), 1.0)
            corrections.append((miss / 2 - distrust * bulge) * elapsed_s)
            doubts.append(abs(miss))
        turn = cmath.rect(1, corrections[1] / 2)
        step = moved.place * turn + corrections[0] * cmath.rect(1, mean[1] * elapsed_s / 2)
        facing = self.pose.facing * moved.facing * turn * turn
        self.pose = Pose(self.pose.place + self.pose.facing * step, facing / abs(facing))
        motion_m = abs(step) + self._radius_m * abs(mean[1]) * elapsed_s
        self.drift_m += DRIFT_SHARE * motion_m + (doubts[0] + self._radius_m * doubts[1]) * elapsed_s / 4
        self.time_s, self.velocity = self.time_s + elapsed_s, (*measured, forecast[2])
        self._times_s.append(self.time_s)
        self._poses.append(self.pose)
        self._velocities.append(measured)
        if self._times_s[0] < self.time_s - KEPT_S and len(self._times_s) > 8:
            del self._times_s[0], self._poses[0], self._velocities[0]
        surprise = max(doubts[0] / self._limits[0], doubts[1] / self._limits[1])
        if surprise > SURPRISE_SHARE and self.time_s >= self._refit_s:
            self._refit_s = self.time_s + min(REFIT_SHARE * self.time_s, KEPT_S / 2)
            self._fit_delay()

    def pose_at(self, time_s: float) -> Pose:
        """Where it was, a moment ago."""
        after = bisect.bisect_left(self._times_s, time_s)
        if after in (0, len(self._times_s)):
            return self._poses[-bool(after)]
        (began_s, ended_s), (a, b) = self._times_s[after - 1 : after + 1], self._poses[after - 1 : after + 1]
        share = (time_s - began_s) / (ended_s - began_s)
        return Pose(a.place + share * (b.place - a.place), a.facing * (b.facing / a.facing) ** share)

    def committed(self) -> Committed:
        (poses, velocity, _), _ = self._roll(self.delay_s)
        kept = poses[:1]
        for place, facing in poses[1:]:
            if abs(place - kept[-1][0]) > self._radius_m / 2 or abs(facing - kept[-1][1]) > KEPT_TURN_RAD:
                kept.append((place, facing))
        return Committed(kept if kept[-1] == poses[-1] else [*kept, poses[-1]], velocity, self.delay_s)

    def _roll(self, duration_s: float) -> tuple[Committed, Motion]:
        """On from now under the commands in flight, and the mean velocity of that."""
        drive, velocity, place, cos, sin = self._drive, self.velocity, 0j, 1.0, 0.0
        poses, ahead_m, turned_rad = [(0j, 1 + 0j)], 0.0, 0.0
        from_s = self.time_s - self.delay_s
        until_s, index = from_s + duration_s, bisect.bisect_right(self._sent_s, from_s + 1e-6) - 1
        while from_s < until_s - 1e-6:
            to_s = min(self._sent_s[index + 1], until_s) if index + 1 < len(self._sent) else until_s
            steps = min(math.ceil((to_s - from_s) / STEP_S - 1e-6), MOST_STEPS)
            for _ in range(steps):
                step_s = (to_s - from_s) / steps
                mean, velocity = on_floats.respond(drive, velocity, *self._sent[index], step_s)
                dx, dy, cos, sin = on_floats.along_arc(drive, cos, sin, mean, step_s)
                place += complex(dx, dy)
                poses.append((place, complex(cos, sin)))
                ahead_m, turned_rad = ahead_m + mean[0] * step_s, turned_rad + mean[1] * step_s
            from_s, index = to_s, index + 1
        duration_s += TINY
        return Committed(poses, velocity, duration_s), (ahead_m / duration_s, turned_rad / duration_s)

    def _fit_delay(self) -> None:
        """Take the delay that best foretells each recent velocity from the one before."""
        delays_s = np.append(self._drive.delay_s + MORE_DELAYS_S, self.delay_s)[:, None]
        times_s, measured, sent = (
            np.array(self._times_s),
            np.array(self._velocities).T,
            np.array(self._sent).T,
        )
        steps_s = times_s[1:] - times_s[:-1]
        velocity: Velocity = measured[0, :-1], measured[1, :-1], 0.0
        for share in (0.25, 0.75):
            v, w = sent[:, np.searchsorted(self._sent_s, times_s[:-1] + share * steps_s - delays_s) - 1]
            velocity = respond(self._drive, velocity, v, w, steps_s / 2)[1]
        misses = [(velocity[axis] - measured[axis, 1:]) / self._limits[axis] for axis in range(2)]
        errors = (misses[0] ** 2 + misses[1] ** 2).sum(axis=1)
        if errors.min() < BETTER_FIT * errors[-1]:
            self.delay_s = float(delays_s[errors.argmin(), 0])
