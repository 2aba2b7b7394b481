"""Navigate's simulator as the world of a vehicle on wheels."""

import cmath
import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.hardware.rig.rig import World
from tiller.hardware.rig.worlds import outcome_of, start_episode, true_ranges

LIDAR_RANGE_M = 12.0  # of the cheap lidars, whatever the policy was trained to read
MOTOR_SPREAD, WHEEL_SPREAD = 0.15, 0.04  # of the speed for a level: for the vehicle, and for each wheel


class RoverWorld(World):
    """Under the task's own test of success, with more time for a capped vehicle, from when it first moves."""

    def __init__(self, vehicle: Vehicle, world: str, seed: int, speed_cap_mps: float = math.inf) -> None:
        super().__init__()
        range_m = max(lidar_of(vehicle).range_m, LIDAR_RANGE_M)
        lidar = lidar_of(vehicle).model_copy(update={"range_m": range_m})
        options = NavigateOptions(world=world, rate=1000 / self.step_ms, sensors="lidar", rays_per_sector=1)
        self.simulator = NavigateSimulator(1, options, vehicle.model_copy(update={"lidar": lidar}))
        start_episode(self.simulator, seed)
        self._vehicle, self._env, self.time_s = vehicle, self.simulator.state[0], 0.0
        self._env["deadline_s"] *= max(vehicle.max_speed_mps / speed_cap_mps, 1)
        random = np.random.default_rng(seed)
        self._gains = (
            1 + random.uniform(-MOTOR_SPREAD, MOTOR_SPREAD) + random.uniform(-1, 1, 2) * WHEEL_SPREAD
        )
        self._read_pose()
        goal = complex(self._env["goal_x"], self._env["goal_y"])
        self.goal = (goal - self.place) * cmath.rect(1, -self.heading)  # from the start, with x ahead

    def move(self, levels: Array) -> None:
        vehicle = self._vehicle
        first, second = levels * self._gains * vehicle.max_speed_mps
        if vehicle.steered:
            self.drive(first, first * math.tan(levels[1] * vehicle.steering_lock_rad) / vehicle.wheelbase_m)
        else:
            self.drive((first + second) / 2, (second - first) / vehicle.wheel_track_m)

    def drive(self, v: float, w: float) -> None:
        if self.outcome or not (self.time_s or v or w):
            return
        self.simulator.drive(np.array([[v, w]]))
        self._read_pose()
        self.outcome = outcome_of(self._env)

    def ranges(self, angles: Array) -> Array:
        return true_ranges(self.simulator, angles)

    def _read_pose(self) -> None:
        env = self._env
        self.place, self.heading = complex(env["x"], env["y"]), float(env["heading"])
        self.yaw_radps, self.time_s = float(env["w"]), float(env["time_s"])
