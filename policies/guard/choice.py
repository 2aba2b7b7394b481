"""One call's choice among commands: the one that was asked for if it is safe, or else the nearest that is."""

import math
from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.navigate.scan_history import Pose, ScanHistory
from tiller.envs.physics.drive import feasible
from tiller.envs.vehicles import Vehicle
from tiller.policies.guard.footprint import swept_gaps
from tiller.policies.guard.odometry import STOPPED, Motion
from tiller.policies.guard.seen_space import SeenSpace
from tiller.policies.guard.stopping import Committed, Paths, Stopping, braking_on_curve
from tiller.policies.guard.walkers import PART_M, walker_at

SPEED_SHARES = np.array([1.0, 0.75, 0.5, 0.3, 0.14, 0.05, 0.0, 0.0])  # of those within reach, and a creep
TURN_SHARES = np.array(
    [1.0, 0.7, 0.4, 0.15, 0.0, 0.0, 0.0, 0.0]
)  # of the turn; the last three keep its curve
NUDGES = np.array([[-0.12], [0.12]])  # of the top turn rate, added to the last two
NUDGE_COST = 0.1  # so that the guard steers only where that saves much of the speed
GRAZING_SLOPE = 0.03  # how fast a gap that is under the margin may close, down to half of it
WITNESSES = 5  # points that stop one command, and are tried on all the others
TRIED_AT_ONCE = 5
MOST_PASSERS = 3
ROUNDING_M = 1e-5


@dataclass
class Choice:
    """`pose` is the vehicle's by its odometry, and `points` are in the vehicle's frame."""

    vehicle: Vehicle
    stopping: Stopping
    pose: Pose
    committed: Committed
    points: Array
    margins_m: Array  # for each point
    seen: SeenSpace | None
    history: ScanHistory | None  # of scans, the last of which was `age_s` ago
    age_s: float
    blocker: complex | None = None  # the point most in the way of what was asked for

    def choose(self, wanted: Motion) -> Motion:
        paths = self.stopping.after(self.committed, *wanted)
        clear, witnesses = np.ones(2, np.bool_), np.zeros(0, np.intp)
        if len(self.points):
            spare_m = swept_gaps(self.vehicle, *paths, self.points) - self.margins_m
            clear = spare_m.min(axis=1) >= 0
            if self.history and not np.count_nonzero(clear):
                spare_m = self._without_passers(self.history, wanted, spare_m)
                clear = spare_m.min(axis=1, initial=0) >= 0
            if not np.count_nonzero(clear):
                witnesses = _witnesses(spare_m.min(axis=0))
                self.blocker = complex(self.points[witnesses[0]])
                return self._nearest_safe(wanted, witnesses)
        if wanted == STOPPED or np.count_nonzero(clear & self._in_sight(paths, *np.array(wanted)[:, None])):
            return wanted
        return self._nearest_safe(wanted, witnesses)

    def _without_passers(self, history: ScanHistory, wanted: Motion, spare_m: Array) -> Array:
        """Leave out the points of walkers whom the command would miss. Any other walker counts as still."""
        origin, facing = self.pose
        for _ in range(MOST_PASSERS):
            worst = complex(self.points[spare_m.max(axis=0).argmin()])
            if not (walker := walker_at(history, origin + facing * worst)):
                break
            (places, facings), times_s = self.stopping.holding(self.committed, *wanted)
            outline = (walker.points - origin) / facing
            places = places - walker.velocity / facing * (times_s + self.age_s)
            if swept_gaps(self.vehicle, places, facings, outline).min() < 0:
                break
            others = np.abs(self.points[:, None] - outline).min(axis=1) > PART_M
            self.points, self.margins_m, spare_m = (
                self.points[others],
                self.margins_m[others],
                spare_m[:, others],
            )
            if spare_m.min(axis=1, initial=0).max() >= 0:
                break
        return spare_m

    def _nearest_safe(self, wanted: Motion, witnesses: Array) -> Motion:
        """Most candidates fail on the same few points, so only the best survivors are tried on them all."""
        v, w, slowest = self._candidates(wanted)
        paths = self.stopping.after(self.committed, v, w)
        v, w = v.repeat(2), w.repeat(2)
        braking = [len(v) - 3, len(v) - 2]  # along the curve all the way, and straight all the way
        sighted = not len(witnesses)
        open_ = self._in_sight(paths, v, w) if sighted else np.ones(len(v), np.bool_)
        while True:
            if len(witnesses):
                open_ &= self._spare(paths, witnesses, braking).min(axis=0) >= 0
            if not len(tried := open_.nonzero()[0][:TRIED_AT_ONCE]):
                break
            spare_m = self._spare(paths.only(np.append(tried, braking)), slice(None), [-2, -1])[:, :-2]
            open_[tried] = clear = spare_m.min(axis=0, initial=0) >= 0
            if not np.count_nonzero(clear):
                witnesses = _witnesses(spare_m.min(axis=1))
                continue
            witnesses, best = witnesses[:0], tried[clear.argmax(), None]
            command = float(v[best[0]]), float(w[best[0]])
            if sighted or command == STOPPED or self._in_sight(paths.only(best), v[best], w[best])[0]:
                return command
            sighted, left = True, open_.nonzero()[0]
            open_[left] = self._in_sight(paths.only(left), v[left], w[left])
        # Nothing is safe, as when someone steps in the way: brake, and steer for the most room.
        left = slowest.repeat(2).nonzero()[0]
        gaps_m = swept_gaps(self.vehicle, *paths.only(left), self.points)
        spare_m = (gaps_m - self.margins_m).min(axis=1, initial=0)
        best = left[(spare_m >= spare_m.max() - 1e-3).nonzero()[0][-1]]
        return float(v[best]), float(w[best])

    def _candidates(self, wanted: Motion) -> tuple[Array, Array, Mask]:
        """The command, lesser ones from the nearest on, and both ways to brake; and which brake hardest."""
        vehicle, drive, (v, w) = self.vehicle, self.stopping.drive, wanted
        sign, step_mps = math.copysign(1, v), self.stopping.step_mps
        moving_mps = sign * self.committed.velocity[0] / drive.speed_gain
        low, high = (min(max(moving_mps + it, 0.0), abs(v)) for it in (-step_mps, step_mps))
        speeds = low + (high - low) * SPEED_SHARES
        speeds[-1] = min(max(self.seen.creep[0] if self.seen else 0.0, low), high)
        turns = (w * TURN_SHARES[0 if w else -3 :])[:, None].repeat(len(speeds), axis=1)
        turns[-3:] = speeds * (w / abs(v)) if v else w / 2
        turns[-2:] += NUDGES * (vehicle.max_turn_radps * (speeds > 0))
        turns = np.minimum(np.maximum(turns, -vehicle.max_turn_radps), vehicle.max_turn_radps)
        if drive.turning_radius_m:
            turns = feasible(drive, speeds, turns)[1]
        costs = ((abs(v) - speeds) / max(abs(v), vehicle.max_speed_mps / 4)) ** 2
        costs = costs + ((turns - w) / vehicle.max_turn_radps) ** 2
        costs[-2:] += NUDGE_COST
        order = costs.argsort(axis=None, kind="stable")
        commands = np.empty((2, len(order) + 3))
        commands[0, 1:-2], commands[1, 1:-2] = sign * speeds[order % len(speeds)], turns.take(order)
        commands[:, 0], commands[:, -1] = wanted, STOPPED
        commands[:, -2] = braking_on_curve(drive, self.committed.velocity, self.stopping.period_s)
        slowest = sign * commands[0] <= low
        slowest[-2:] = True
        return commands[0] + 0.0, commands[1] + 0.0, slowest  # adding 0 turns -0.0 into 0.0

    def _spare(self, paths: Paths, which: Array | slice, braking: list[int]) -> Array:
        """By how much each path clears each of these points, as points x paths.

        Where even braking loses the margin, a path need only do as well as braking, and not touch.
        """
        points, margins_m = self.points[which], self.margins_m[which, None]
        gaps_m = swept_gaps(self.vehicle, *paths, points).T
        braked_m = np.maximum(gaps_m[:, braking[0], None], gaps_m[:, braking[1], None])
        if braked_m.min(initial=0) < 0:
            braked_m = np.maximum(braked_m, np.minimum(self.vehicle.gap_m(points), 0)[:, None])
        grazing_m = np.maximum(braked_m - GRAZING_SLOPE * np.abs(paths.places[-1]), margins_m / 2)
        if self.vehicle.hull:  # its margin is for lying still, so it may pass things at half of that
            aside = np.abs(points.imag)[:, None] >= (self.vehicle.width_m + margins_m) / 2
            grazing_m = np.where(aside, margins_m / 2, grazing_m)
        return np.asarray(gaps_m - np.minimum(np.minimum(braked_m, margins_m), grazing_m) + ROUNDING_M)

    def _in_sight(self, paths: Paths, v: Array, w: Array) -> Mask:
        if self.seen is None:
            return np.ones(paths.places.shape[1], np.bool_)
        return self.seen.permits(self.pose, paths, v, w)


def _witnesses(spare_m: Array) -> Array:
    """A few of the points that are in the way, from the worst to the mildest."""
    order = spare_m.argsort()[: max(np.count_nonzero(spare_m < 0), 1)]
    return order[:: -(-len(order) // WITNESSES)]
