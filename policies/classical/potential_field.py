"""Artificial potential fields (Khatib, 1986): the goal attracts, and every lidar return repels.

Two usual repairs are added. A vortex term slides the vehicle round what lies in its way, where plain
repulsion would stall it. The speed keeps a time gap to the nearest thing ahead.
"""

from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.navigate.options import time_scale
from tiller.envs.physics.drive import settled_share, within
from tiller.envs.vehicles import Vehicle
from tiller.policies.classical.lidar_controller import LidarController, View


@dataclass(frozen=True)
class FieldGains:
    """Lengths are in vehicle radii, and times in units of `time_scale`. The goal pulls with a force of 1."""

    reach: float = 11.0  # returns further from the footprint exert no force
    softening: float = 0.23  # added to each gap, which bounds the force
    repulsion: float = 1.4  # for each radian of returns
    vortex: float = 3.0
    commitment: float = 0.55  # to the side already chosen
    smoothing: float = 0.88  # of the course
    turning: float = 1.9  # closes a heading error in this many of the vehicle's shortest turning times
    straightness: float = 2.4  # the speed falls with this power of the heading error's cosine
    margin: float = 0.1
    headway: float = 6.0
    steerage: float = 0.35  # the least share of its speed, for a vehicle that cannot turn on the spot


class PotentialField(LidarController):
    def __init__(self, task: str, vehicle: Vehicle | None = None, gains: FieldGains | None = None) -> None:
        super().__init__(task, vehicle)
        self._gains = gains or FieldGains()

    def propose(self, view: View) -> tuple[Array, Array]:
        vehicle, gains, course = self.vehicle, self._gains, self.course[view.rows]
        pace_s, margin_m = time_scale(vehicle), gains.margin * vehicle.radius_m
        wanted = np.angle(self._force(view.returns, view.goal, course))
        course += (wanted - course) * settled_share(gains.smoothing * pace_s, view.period_s)
        self.course[view.rows] = course
        w = within(course / (gains.turning * self.turning_s()), vehicle.max_turn_radps)
        in_lane = (np.abs(view.returns.imag) < vehicle.width_m / 2 + margin_m) & (view.returns.real > 0)
        gaps_m = np.where(in_lane, vehicle.gap_m(view.returns), self.lidar.range_m)
        room_m = np.maximum(gaps_m.min(axis=1, keepdims=True) - margin_m, 0)
        v = np.minimum(
            vehicle.max_speed_mps * np.maximum(np.cos(course), 0) ** gains.straightness,
            room_m / (view.period_s + gains.headway * pace_s),
        )
        if self.drive.turning_radius_m:
            v = np.maximum(v, gains.steerage * vehicle.max_speed_mps)
        return self.or_slower(v, w)

    def _force(self, returns: Array, goal: Array, course: Array) -> Array:
        gains, radius_m = self._gains, self.vehicle.radius_m
        pull = goal / np.maximum(np.abs(goal), 1e-6)
        towards = returns / np.maximum(np.abs(returns), 1e-6)
        gaps = np.maximum(self.vehicle.gap_m(returns), 0) / radius_m
        # The field shrinks near the goal, so that a wall behind the goal does not hold the vehicle off.
        reach = np.minimum(gains.reach, np.abs(goal) / radius_m)
        push = np.maximum(1 / (gaps + gains.softening) - 1 / (reach + gains.softening), 0)
        push *= self.lidar.fov_rad / returns.shape[1]
        from_goal = towards * pull.conj()
        blocking = push * np.maximum(from_goal.real, 0)
        leaning = np.sin(course - np.angle(pull)) * blocking.sum(axis=1, keepdims=True)
        side = np.sign(gains.commitment * leaning - (blocking * from_goal.imag).sum(axis=1, keepdims=True))
        swirl = 1j * side * (blocking * towards).sum(axis=1, keepdims=True)
        repulsion = (push * towards).sum(axis=1, keepdims=True)
        return np.asarray(pull - gains.repulsion * repulsion + gains.vortex * swirl)
