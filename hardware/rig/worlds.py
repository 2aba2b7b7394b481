"""Our simulators as the rig's worlds. Each is moved by the board's pulses alone."""

import cmath
import math
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import Outcome
from tiller.envs.core.simulator import Purpose, Simulator
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.physics import hull
from tiller.envs.physics.tracking import tracking_gains
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.hardware.rig.rig import World

ALL_ROUND = np.linspace(-math.pi, math.pi, 360, endpoint=False)
HEADING_SEARCH_S = 60.0  # on top of the world's own time, since the boat may start facing away
NEAR_CONTACT_M = 0.005  # with less clearance than this left, it is measured at every step
MOTOR_SPREAD = 0.1  # a car's speed for a given level is off by up to this share
MOTOR_STIFFNESS = 8.0  # throttle for each share of the top speed that a motor is short of its level


def start_episode(simulator: Simulator[Any], seed: int) -> None:
    simulator.purpose = Purpose.TEST
    simulator.reset(seed=seed)


def outcome_of(env: Record) -> str:
    """Empty while the episode runs."""
    return Outcome(env["outcome"]).name.lower().replace("_", " ") if env["outcome"] else ""


def true_ranges(simulator: NavigateSimulator, angles: Array) -> Array:
    """Infinity is nothing in range."""
    ranges = simulator.true_ranges(0, angles)
    return np.where(ranges < np.float32(lidar_of(simulator.interface.vehicle).range_m), ranges, math.inf)


def put_at(env: Record, place: complex, heading: float) -> None:
    env["x"], env["y"], env["heading"] = place.real, place.imag, heading
    env["cos"], env["sin"] = math.cos(heading), math.sin(heading)


class BoatWorld(World):
    """Navigate's water physics. The boat is held at a random heading until its thrusters first run."""

    def __init__(self, vehicle: Vehicle, world: str, seed: int) -> None:
        super().__init__()
        self.simulator = NavigateSimulator(1, NavigateOptions(world=world, physics="full"), vehicle)
        start_episode(self.simulator, seed)
        self._vehicle, self._env = vehicle, self.simulator.state[0]
        self._water, self._hull = self._env["water"], self.simulator.vehicle[0]["hull"]
        self._layout = tracking_gains(vehicle)[0]["layout"]
        self.goal = complex(self._env["goal_x"], self._env["goal_y"])
        heading = np.random.default_rng(seed).uniform(-math.pi, math.pi)
        self._pose(complex(self._env["x"], self._env["y"]), heading)
        self.time_s = self._slack_m = 0.0

    def move(self, levels: Array) -> None:
        if self.outcome or not (self.time_s or levels.any()):
            return
        step_s, facing, rules = self.step_ms / 1000, cmath.rect(1, self.heading), self.simulator.world.rules
        surge, sway, self.yaw_radps = hull.step_hull(
            self._water, self._hull, self._layout, levels, facing.real, facing.imag, step_s
        )
        moved = complex(surge, sway) * facing * step_s
        self._pose(self.place + moved, self.heading + self.yaw_radps * step_s)
        self.time_s, self._slack_m = self.time_s + step_s, self._slack_m - abs(moved)
        if self._slack_m <= NEAR_CONTACT_M:
            self._slack_m = self.simulator.true_ranges(0, ALL_ROUND).min() - self._vehicle.radius_m
        if self._slack_m <= 0:
            self.outcome = "collision"
        elif abs(self.goal - self.place) < rules.goal_radius_m:
            self.outcome = "success"
        elif self.time_s > rules.leg_time_s + HEADING_SEARCH_S:
            self.outcome = "timeout"

    def ranges(self, angles: Array) -> Array:
        return true_ranges(self.simulator, angles)

    def photograph(self, width_px: int, height_px: int) -> Array:
        return self.simulator.photograph(0, width_px, height_px)

    def _pose(self, place: complex, heading: float) -> None:
        self.place, self.heading = place, heading
        put_at(self._env, place, heading)


class CarWorld(World):
    """A driving task in its hard physics, under its own test of success. Its clock starts with the motor."""

    step_ms = 10

    def __init__(self, vehicle: Vehicle, task: str, world: str, seed: int, **settings: Any) -> None:
        super().__init__()
        options = TASKS[task].make_options(world=world, physics="full", rate=1000 / self.step_ms, **settings)
        kind: Any = TASKS[task].simulator
        self.simulator = kind(1, options, vehicle)
        start_episode(self.simulator, seed)
        self._vehicle, self._env, self._pedals = vehicle, self.simulator.state[0], task == "car2d"
        if self._pedals:
            self.simulator.halt()  # Car2D's episodes begin at speed
        # The other two simulators draw an error of their own.
        self._motor_gain = 1 + np.random.default_rng(seed).uniform(-MOTOR_SPREAD, MOTOR_SPREAD)
        self.time_s = 0.0
        self.place, self.heading = complex(self._env["x"], self._env["y"]), float(self._env["heading"])

    def move(self, levels: Array) -> None:
        vehicle, env = self._vehicle, self._env
        if vehicle.steered:
            forward, steer = levels
        else:  # as a share of the fastest turn that the vehicle is allowed
            left, right = levels
            full_turn = vehicle.max_turn_radps * vehicle.wheel_track_m / vehicle.max_speed_mps
            forward, steer = (left + right) / 2, (right - left) / full_turn
        if self.outcome or not (self.time_s or forward):
            return
        if self._pedals:
            # An electric motor pulls towards the speed that its level sets, from either side.
            speed = env["speed"] / vehicle.max_speed_mps
            pull = MOTOR_STIFFNESS * (forward * self._motor_gain - speed)
            self.simulator.drive_raw(np.array([[steer, pull, -pull]]))
        else:
            v = forward * vehicle.max_speed_mps
            w = steer * vehicle.max_turn_radps
            if vehicle.steered:
                w = v * math.tan(steer * vehicle.steering_lock_rad) / vehicle.wheelbase_m
            self.simulator.drive(np.array([[v, w]]))
        self.yaw_radps = math.remainder(env["heading"] - self.heading, math.tau) * 1000 / self.step_ms
        self.place, self.heading, self.time_s = complex(env["x"], env["y"]), env["heading"], env["time_s"]
        self.outcome = outcome_of(env)

    def infrared(self) -> tuple[float, float]:
        left, right = self.simulator.infrared(0) if self._pedals else super().infrared()
        return left, right

    def photograph(self, width_px: int, height_px: int) -> Array:
        return np.asarray(self.simulator.photograph(0, width_px, height_px))
