"""A PID lane follower that works from the camera, with curvature fed forward and the delay predicted away."""

from dataclasses import dataclass, replace

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.lane.options import lane_drive, pace_mps
from tiller.envs.physics.drive import along_arc, feasible, respond, settled_share
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle
from tiller.policies.classical.lane_finder import ARC_STEP, ARCS, LaneFinder
from tiller.policies.classical.memory import restarted

SUBSTEPS = 8  # of the model, to a decision
MOST_INTEGRAL = 0.1  # tile seconds
BEND_SPAN = 0.2  # in tiles: the stretch over which curvature is read


@dataclass(frozen=True)
class Gains:
    """From a search on generated towns. Lengths are in tiles, and the speed is a share of the pace."""

    offset: float = 8.4  # P: curvature for each tile of offset
    integral: float = 1.7  # I
    heading: float = 5.8  # D: curvature for each radian of heading error, which is the offset's slope
    turn_rate: float = 1.1  # hurries the wheels' lag
    preview_s: float = 0.165  # how far ahead the curvature is read
    speed: float = 0.99
    slowing: float = 0.03  # for curvature
    caution: float = 0.64  # slowing for heading error
    trust: float = 0.9  # in a frame, against odometry


class LanePid:
    def __init__(self, task: str, vehicle: Vehicle | None = None, gains: Gains | None = None) -> None:
        self.interface = TASKS[task].make_options(view="colour").interface(vehicle)
        self.gains = gains or Gains()
        self._vehicle = self.interface.vehicle
        self._finder = LaneFinder(self._vehicle)
        self._step_s = self.interface.period_s / SUBSTEPS
        self._drive = replace(lane_drive(self._vehicle), pivot_m=0.0)  # the lane is measured from the axle
        # Hurried any more, wheels with little lag would overshoot within a period, and ring.
        self._most_hurry = 1 / settled_share(self._drive.turn_lag_s, self.interface.period_s) - 1
        # A model with no delay runs ahead of the robot. These are its latest poses and its velocity.
        kept = round(self._vehicle.delay_s / self._step_s) + SUBSTEPS + 1
        fields = [("spots", complex, kept), ("headings", float, kept), ("velocity", float, 3)]
        self._memory = np.zeros(0, [*fields, ("line", complex, len(ARCS)), ("integral", float)])

    def reset(self, mask: Mask) -> None:
        self._memory = restarted(self._memory, mask)
        self._memory["line"][mask] = ARCS * self._finder.tile_m
        self._finder.reset(mask)

    def act(self, readings: Observation) -> Array:
        memory, gains, tile_m = self._memory, self.gains, self._finder.tile_m
        expected = self._seen_from(memory["line"], 0, SUBSTEPS)
        memory["line"] = self._finder.find(readings["image"], expected, gains.trust)
        line = self._seen_from(memory["line"], SUBSTEPS, -1) / tile_m  # when the next command will take hold

        directions = np.unwrap(np.angle(np.gradient(line, axis=1)), axis=1)
        heading_error = -_at(directions, np.zeros(1))[:, 0]
        offset = -(_at(line, np.zeros(1))[:, 0] * np.exp(1j * heading_error)).imag
        speed_now, turn_now, _ = memory["velocity"].T
        ahead = speed_now[:, None] / tile_m * gains.preview_s + (-BEND_SPAN / 2, BEND_SPAN / 2)
        curvature = np.diff(_at(directions, ahead))[:, 0] / BEND_SPAN
        integral = memory["integral"] + offset * self.interface.period_s
        memory["integral"] = integral = integral.clip(-MOST_INTEGRAL, MOST_INTEGRAL)

        caution = 1 + gains.slowing * np.abs(curvature) + gains.caution * np.abs(heading_error)
        speed = gains.speed * pace_mps(self._vehicle, tile_m) / caution
        correction = gains.offset * offset + gains.integral * integral + gains.heading * heading_error
        turn_rate = (speed + speed_now) / 2 / tile_m * (curvature - correction)
        turn_rate += min(gains.turn_rate, self._most_hurry) * (turn_rate - turn_now)
        wanted = np.stack([speed, turn_rate], axis=1).clip(*self.interface.limits())
        commands = np.stack(feasible(self._drive, *wanted.T), axis=1)
        self._run_model(commands)
        return commands

    def _seen_from(self, line: Array, old: int, new: int) -> Array:
        """A centre line seen from one of the model's poses, as seen from a later one."""
        spots, headings = self._memory["spots"], self._memory["headings"]
        moved = (spots[:, [new]] - spots[:, [old]]) * np.exp(-1j * headings[:, [old]])
        line = (line - moved) * np.exp(-1j * (headings[:, [new]] - headings[:, [old]]))
        return _at(line, ARCS + moved.real / self._finder.tile_m)

    def _run_model(self, commands: Array) -> None:
        spots, headings, velocity = self._memory["spots"], self._memory["headings"], self._memory["velocity"]
        spots[:, :-SUBSTEPS], headings[:, :-SUBSTEPS] = spots[:, SUBSTEPS:], headings[:, SUBSTEPS:]
        for k in range(-SUBSTEPS, 0):
            mean, after = respond(
                self._drive, tuple(velocity.T), commands[:, 0], commands[:, 1], self._step_s
            )
            velocity[:] = np.transpose(after)
            heading = headings[:, k - 1]
            dx, dy, _, _ = along_arc(self._drive, np.cos(heading), np.sin(heading), mean, self._step_s)
            spots[:, k], headings[:, k] = spots[:, k - 1] + dx + 1j * dy, heading + mean[1] * self._step_s


def _at(samples: Array, arcs: Array) -> Array:
    """Each row's value at these arcs, where the rows were sampled at ARCS. Straight lines extend the ends."""
    places = np.broadcast_to((arcs - ARCS[0]) / ARC_STEP, (len(samples), arcs.shape[-1]))
    before = places.astype(int).clip(0, len(ARCS) - 2)
    first, second = np.take_along_axis(samples, before, 1), np.take_along_axis(samples, before + 1, 1)
    return np.asarray(first + (places - before) * (second - first))
