"""What the classical Navigate controllers share: the policy's observation, back in metres and seconds."""

from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.navigate.observation import FAR_GOAL_RADII, HALF_NEARNESS_RADII
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.policies.classical.memory import restarted


@dataclass(frozen=True)
class View:
    """A row for each vehicle, from where it will be when a new command takes hold.

    Points are complex: ahead + i left.
    """

    returns: Array  # one a sector; far away for a sector with none
    goal: Array
    v: Array
    w: Array
    period_s: Array


class LidarController:
    def __init__(self, task: str, vehicle: Vehicle | None = None) -> None:
        self.interface = TASKS[task].make_options(sensors="lidar", observe_period=True).interface(vehicle)
        self.vehicle = self.interface.vehicle
        self.lidar = lidar_of(self.vehicle)
        self.sector_rad = self.lidar.fov_rad / self.lidar.sectors
        angles = (np.arange(self.lidar.sectors) + 0.5) * self.sector_rad - self.lidar.fov_rad / 2
        self._directions = np.exp(1j * angles).astype(np.complex64)
        self.course = np.zeros((0, 1), np.float32)  # the last heading chosen, from the vehicle's own

    def reset(self, mask: Mask) -> None:
        self.course = restarted(self.course, mask)

    def view(self, readings: Observation) -> View:
        vehicle, lidar = self.vehicle, self.lidar
        distance, _, sin, cos, speed, turn_rate, *_ = readings["state"].T[..., None]
        # Idle rows are all zeros.
        ranges = HALF_NEARNESS_RADII * vehicle.radius_m * (1 / np.maximum(readings["lidar"], 1e-6) - 1)
        ranges[ranges > 0.999 * lidar.range_m] = 1e3 * vehicle.radius_m
        returns = ranges * self._directions + complex(lidar.x_m, lidar.y_m)
        goal = FAR_GOAL_RADII * vehicle.radius_m * distance * (cos + 1j * sin)
        v, w = speed * vehicle.max_speed_mps, turn_rate * vehicle.max_turn_radps
        if late_s := vehicle.delay_s + vehicle.lag_s:
            half_turn = np.exp(0.5j * w * late_s)
            returns, goal = ((it - v * late_s * half_turn) / half_turn**2 for it in (returns, goal))
        return View(returns, goal, v, w, np.maximum(readings["period"], 1e-3))

    def turning_s(self) -> float:
        """The least time in which to close a heading error without overshooting it."""
        vehicle = self.vehicle
        limit = vehicle.max_turn_accel_radps2
        return vehicle.period_s + vehicle.lag_s + (vehicle.max_turn_radps / limit / 2 if limit else 0.0)

    def stoppable_mps(self, room_m: Array, period_s: Array) -> Array:
        """The top speed that can be held for a period and then shed within this distance."""
        room_m, braking = np.maximum(room_m, 0), self.vehicle.max_accel_mps2
        if not braking:
            return np.asarray(room_m / period_s)
        return np.asarray(braking * (np.sqrt(period_s**2 + 2 * room_m / braking) - period_s))
