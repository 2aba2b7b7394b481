"""`--course ardupilot`: a mission across the lake, through the stand-in for ArduPilot.

The boat is steered by Rover's own control laws under a BlueBoat's gains, which no policy trains on.
"""

import cmath
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.sensing import ray_fan
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.navigate.worlds import lake
from tiller.envs.physics.drive import within
from tiller.envs.physics.hull import step_hull
from tiller.envs.physics.shapes import bounce, gap_to_shapes, glide
from tiller.envs.physics.vessel import SURGE, YAW, hull_of, thrust_layout
from tiller.envs.vehicles import Vehicle
from tiller.hardware.deploy_usv import Args as DeployArgs
from tiller.hardware.rig.ardupilot import ORIGIN, OpenWater
from tiller.hardware.rig.course import Args, Course, Episode, robot_for
from tiller.hardware.rig.rig import Rig
from tiller.hardware.rig.worlds import put_at, start_episode, true_ranges
from tiller.hardware.runtime.mission_file import WAYPOINT, degrees_of

SURVEY = (5, 60, 60 + 10j, 5 + 10j, 5 + 20j, 60 + 20j)  # in clear water
TIME_ALLOWANCE, SPARE_S = 3.0, 60.0
WEATHER_MS = 100
# A BlueBoat's parameters, in metres and radians.
ATC_ACCEL_MAX, ATC_DECEL_MAX, ATC_SPEED_P, ATC_SPEED_I, CRUISE_THROTTLE_PER_MPS = 0.7, 1.0, 1.0, 0.2, 0.16
ATC_STR_ACC_MAX = ATC_STR_RAT_MAX = math.radians(30)
ATC_STR_RAT_FF, ATC_STR_RAT_P, MOT_THST_ASYM = 0.8, 1.0, 1.6


class Lake(OpenWater):
    """Time stands still until the boat is first driven."""

    step_ms = 20

    def __init__(self, vehicle: Vehicle, seed: int, clear: bool) -> None:
        super().__init__()
        hull_of(vehicle)
        self._simulator = simulator = NavigateSimulator(1, NavigateOptions(world="lake"), vehicle)
        start_episode(simulator, seed)
        self._env, self._layout = simulator.state[0], thrust_layout(vehicle)
        if clear:
            self._env["obstacle_count"] = self._env["shape_count"] = 0
        self._shapes = simulator.shapes[0, : self._env["shape_count"]]
        self.place, self.heading, self.time_ms = 0j, float(self._env["heading"]), 0
        self.gps_error = complex(*self._env["water"]["weather"]["gps_error"])
        self.goal = complex(self._env["goal_x"], self._env["goal_y"]) + self.gps_error
        self._surge_mps = self._wanted_mps = self._wanted_radps = self._integral = 0.0

    def drive(self, v: float, w: float) -> None:
        step_s = self.step_ms / 1000
        most = (ATC_ACCEL_MAX if abs(v) > abs(self._wanted_mps) else ATC_DECEL_MAX) * step_s
        self._wanted_mps += within(v - self._wanted_mps, most)
        turning = within(w - self._wanted_radps, ATC_STR_ACC_MAX * step_s)
        self._wanted_radps = within(self._wanted_radps + turning, ATC_STR_RAT_MAX)
        error = self._wanted_mps - self._surge_mps
        self._integral = within(self._integral + ATC_SPEED_I * error * step_s, 1)
        throttle = CRUISE_THROTTLE_PER_MPS * self._wanted_mps + ATC_SPEED_P * error + self._integral
        steering = ATC_STR_RAT_FF * self._wanted_radps + ATC_STR_RAT_P * (self._wanted_radps - self.yaw_radps)
        levels = throttle * np.sign(self._layout[SURGE]) + steering * np.sign(self._layout[YAW])
        self._step(np.minimum(levels, MOT_THST_ASYM * levels).clip(-1, 1))

    def coast(self) -> None:
        if self.time_ms:
            self._step(np.zeros(self._layout.shape[1]))

    def ranges(self, angles: Array) -> Array:
        simulator = self._simulator
        scans = true_ranges(simulator, angles).astype(np.float32)[None]
        lake.tilt(simulator.state, simulator.shapes, simulator.vehicle, ray_fan(angles), scans)
        return np.asarray(scans[0], float)

    def _step(self, levels: Array) -> None:
        env, vehicle, step_s = self._env, self._simulator.vehicle[0], self.step_ms / 1000
        facing = cmath.rect(1, self.heading)
        self._surge_mps, sway_mps, self.yaw_radps = step_hull(
            env["water"], vehicle["hull"], self._layout, levels, facing.real, facing.imag, step_s
        )
        self.place += complex(self._surge_mps, sway_mps) * facing * step_s
        self.heading, self.time_ms = self.heading + self.yaw_radps * step_s, self.time_ms + self.step_ms
        put_at(env, self.place, self.heading)
        glide(self._shapes, step_s)
        if gap_to_shapes(self._shapes, vehicle, env["x"], env["y"], env["cos"], env["sin"]) <= 0:
            self.outcome = "collision"
        if self.time_ms % WEATHER_MS == 0:
            bounce(self._shapes, env["bounds"])
            lake.pass_time(env, self._shapes, WEATHER_MS / 1000)
            self.gps_error = complex(*env["water"]["weather"]["gps_error"])


def write_plan(path: Path, places: Sequence[complex]) -> Path:
    rows = ([0, 0, 0, None, *degrees_of(place, ORIGIN), 0] for place in places)
    items = [{"command": WAYPOINT, "frame": 3, "params": row} for row in rows]
    path.write_text(json.dumps({"fileType": "Plan", "mission": {"items": items}}))
    return path


def play(course: Course, args: Args, seed: int, folder: Path) -> Episode:
    """It succeeds if the loop reports arrival in time, with nothing touched."""
    robot, name = robot_for(course, args), args.world or course.world
    if name not in ("lake", "survey"):
        raise UserError(f"the ardupilot course's worlds are lake and survey, not {name}")
    world = Lake(robot.vehicle, seed, clear=name == "survey")
    places: Sequence[complex] = SURVEY if name == "survey" else (world.gps_error, world.goal)
    speed_mps = min(robot.speed_cap_mps, robot.vehicle.max_speed_mps)
    limit_s = TIME_ALLOWANCE * np.abs(np.diff(places)).sum() / speed_mps + SPARE_S
    costs_s: list[float] = []

    def operator(rig: Rig) -> Iterator[None]:
        yield from rig.arm()
        rig.tick_costs_s = costs_s
        yield from rig.wait(limit_s, until=lambda: world.outcome or rig.stop_cause)
        world.outcome = world.outcome or ("" if rig.stop_cause else "timeout")

    with Rig(robot.changed(fence=()), world, args.chip, folder, seed) as rig:
        rig.run(DeployArgs(mission=write_plan(folder / "mission.plan", places)), operator)
    ending = "success" if rig.stop_cause == "arrived" else f"stopped: {rig.stop_cause}"
    return Episode(world.outcome or ending, world.time_ms / 1000, costs_s)
