"""deploy_ros.py as it is, over real rclpy, driving one of our worlds."""

import cmath
import json
import math
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tiller.common.errors import UserError
from tiller.common.files import write_json, write_text
from tiller.envs.vehicles import lidar_of
from tiller.hardware.rig.rig import LOGS, World
from tiller.hardware.rig.ros.environment import ISOLATED, PYTHON, ROOT
from tiller.hardware.runtime.mission import Mission
from tiller.hardware.runtime.robot import Robot

STEP_S = Mission.tick_s
BEAMS = 360
PATIENCE_S = 60.0  # on the wall's clock, for a node to start on a busy computer
LOCKSTEP_S = 2.0  # for an armed node's answer to one step
IDLE_STEP_S = 0.04  # a disarmed node gives none
WATCHDOG_S = 5.0  # in simulated time, a busy computer that holds the node up is no fault
MAP_POSE = (3.0, -2.0, 1.0)  # of the odometry's frame, in the map


@dataclass(frozen=True)
class Setup:
    """How one robot's ROS differs from another's."""

    stamped: bool = True
    simulated: bool = True
    namespace: str = "/"
    scan_topic: str = "scan"
    lidar_yaw_rad: float = 0.0
    upside_down: bool = False
    clock_steps: int = 1  # of the loop, in each step of the world and of /clock
    tf: bool = True
    watchdog_s: float = WATCHDOG_S


class RosLink:
    """In simulated time the world waits for each command, so a drive is faster than real time."""

    def __init__(
        self, robot: Robot, world: World, folder: Path, setup: Setup, flags: Sequence[str] = (), seed: int = 0
    ) -> None:
        self.world, self.folder, self.setup = world, folder, setup
        self.time_s, self.command, self.commanded_s = 100.0, (0.0, 0.0), -math.inf
        self.said: list[str] = []
        self.silent: set[str] = set()  # of scan, odom and clock
        self.scan_age_s = 0.0
        self.exit_status: int | None = None
        self._lidar, self._random = lidar_of(robot.vehicle), np.random.default_rng(seed)
        self._pivot_m, self._scan_s = robot.vehicle.pivot_m, robot.vehicle.period_s
        self._start, self._scanned_s, self._speed_mps = (world.place, world.heading), 0.0, 0.0
        self._waits, self._answer = False, None
        self._sends = "--dry-run" not in flags
        robot = robot.changed(base=robot.base.model_copy(update={"watchdog_s": setup.watchdog_s}))
        write_text(folder / "robot.json", robot.model_dump_json())
        self._process = self._start_robot()
        script = [
            ROOT / "hardware" / "deploy_ros.py",
            "--robot",
            folder / "robot.json",
            "--logs",
            folder / LOGS,
        ]
        self.ask("launch", [*map(str, script), *flags], str(folder / "node.log"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def ask(self, name: str, *arguments: Any) -> Any:
        """Call a method of robot.py."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps([name, arguments]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise UserError("the ROS robot has ended; its error is above")
        return json.loads(answer)

    @property
    def printed(self) -> str:
        return (self.folder / "node.log").read_text()

    @property
    def status(self) -> str:
        return self.said[-1] if self.said else ""

    @property
    def stop_cause(self) -> str:
        return next((it.removeprefix("stopped: ") for it in self.said if it.startswith("stopped: ")), "")

    def step(self) -> None:
        setup = self.setup
        for _ in range(0 if "clock" in self.silent else setup.clock_steps):
            self._move()
        if (
            scanning := self.time_s - self._scanned_s > self._scan_s - STEP_S / 2
            or self.time_s < self._scanned_s
        ):
            self._scanned_s = self.time_s
        news = self.ask(
            "step",
            self.time_s if setup.simulated else time.time(),
            "odom" not in self.silent and self._odometry(),
            scanning and "scan" not in self.silent and self._scan(),
            (LOCKSTEP_S if self._waits else IDLE_STEP_S) if setup.simulated else STEP_S,
        )
        for self.commanded_s, v, w in news["commands"]:
            self.command = v, w
        self.said += [it for it in news["said"] if self.said[-1:] != [it]]
        self.exit_status, self._answer = news["status"], news.get("answer", self._answer)
        if any(it.startswith("stopped") for it in news["said"]) or self.exit_status is not None:
            self._waits = False

    def run(self, duration_s: float, until: Callable[[], object] = lambda: False) -> None:
        for _ in range(round(duration_s / STEP_S)):
            if until():
                return
            self.step()

    def wait(self, until: Callable[[], object]) -> None:
        """For what takes the wall's time, however little the world's."""
        deadline_s = time.monotonic() + PATIENCE_S
        while not until():
            if time.monotonic() > deadline_s:
                raise UserError(f"the node never got on; it last said: {self.printed.strip()[-300:]}")
            self.step()

    def call(self, service: str) -> Any:
        """Its success, and its message."""
        self._answer, self._waits = None, True
        self.ask("call", service)
        self.wait(lambda: self._answer)
        self._waits = self._sends and service == "arm" and bool(self._answer and self._answer[0])
        return self._answer

    def arm(self) -> None:
        def ready() -> bool:
            if self.exit_status is not None:
                raise UserError(f"the node ended: {self.printed.strip().splitlines()[-1]}")
            return self.status.startswith("ready")

        self.wait(lambda: ready() and self.call("arm")[0])
        self.said.clear()

    def send_goal(self, *points: complex, frame: str = "map") -> None:
        """Each is ahead + i left of where the vehicle started."""
        x, y, yaw = MAP_POSE if frame == "map" else (0, 0, 0)
        placed = [complex(x, y) + (it - self._pivot_m) * cmath.rect(1, yaw) for it in points]
        self.ask("send_goal", frame, [(it.real, it.imag) for it in placed])

    def _start_robot(self) -> subprocess.Popen[str]:
        setup, path = self.setup, self.folder / "python"
        path.mkdir()
        (path / "tiller").symlink_to(ROOT)
        if setup.tf:
            (path / "tf2_ros.py").symlink_to(Path(__file__).with_name("tf2.py"))
        mount = self._lidar.x_m - self._pivot_m, self._lidar.y_m, setup.lidar_yaw_rad, setup.upside_down
        rows = [("base_footprint", "base_scan", *mount), ("map", "odom", *MAP_POSE, False)]
        write_json(self.folder / "tf.json", rows)
        environment = {
            **{
                name: it
                for name, it in os.environ.items()
                if not name.startswith(("ROS_", "RMW_", "SSH_", "SUDO_"))
            },
            "PYTHONPATH": str(path),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_LOG_DIR": str(self.folder / "ros-logs"),
            "TILLER_TRANSFORMS": str(self.folder / "tf.json"),
        }
        options = {name: getattr(setup, name) for name in ("namespace", "stamped", "simulated", "scan_topic")}
        command = [
            *ISOLATED,
            str(PYTHON),
            "-P",
            str(Path(__file__).with_name("robot.py")),
            json.dumps(options),
        ]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
        )

    def _move(self) -> None:
        world, before = self.world, self.world.place
        for _ in range(round(1000 * STEP_S / world.step_ms)):
            before = world.place
            world.drive(*self.command)
        self._speed_mps = ((world.place - before) * cmath.rect(1000 / world.step_ms, -world.heading)).real
        self.time_s += STEP_S

    def _odometry(self) -> list[float]:
        """Of the axle, from where it started."""
        heading = self.world.heading - self._start[1]
        centre = (self.world.place - self._start[0]) * cmath.rect(1, -self._start[1])
        axle = centre + cmath.rect(self._pivot_m, heading) - self._pivot_m
        return [axle.real, axle.imag, heading, self._speed_mps, self.world.yaw_radps]

    def _scan(self) -> dict[str, Any]:
        """As an LDS-02's: the number of beams varies, and a lost return is 0."""
        lidar, count = self._lidar, BEAMS + int(self._random.integers(-2, 3))
        first_rad, step_rad = 0.0 if lidar.fov_deg == 360 else -lidar.fov_rad / 2, lidar.fov_rad / count
        own = (first_rad + step_rad * np.arange(count)) * (-1 if self.setup.upside_down else 1)
        ranges = self.world.ranges(self.setup.lidar_yaw_rad + own) + self._random.normal(
            0, lidar.noise_m, count
        )
        ranges[np.isnan(ranges) | (self._random.random(count) < lidar.dropout)] = 0
        angles = {"angle_min": first_rad, "angle_increment": step_rad, "age_s": self.scan_age_s}
        return angles | {
            "range_min": lidar.min_range_m,
            "range_max": lidar.range_m,
            "ranges": ranges.tolist(),
        }
