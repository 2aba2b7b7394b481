"""What the boat and the car have in common: a policy, the devices that it reads, and a guard."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

from tiller.common.errors import UserError
from tiller.envs.interface import Policy
from tiller.envs.vehicles import Camera
from tiller.hardware.drivers.cameras import Feed
from tiller.hardware.drivers.devices import Device
from tiller.hardware.drivers.stm32 import Link
from tiller.hardware.drivers.stm32_protocol import Speeds
from tiller.hardware.runtime.robot import CameraWiring, Robot, check_policy, needs_camera
from tiller.policies import Pilot, load_driver
from tiller.policies.pilot import CLASSICAL

OpenFeed = Callable[[CameraWiring, Camera], Feed]


class Mission(ABC):
    """Any method that the loop calls may raise `Stop`. The constructor opens nothing."""

    tasks: ClassVar[tuple[str, ...]]
    tick_s: ClassVar[float]  # between polls of the sensors, each of which sends the board a command

    def __init__(self, robot: Robot, open_feed: OpenFeed) -> None:
        self.pilot = self.load_pilot(robot)
        # Spelled out for the log, so that a replay holds any other policy to the same task and rate.
        self.robot = robot.changed(task=self.pilot.interface.task, rate_hz=1 / self.pilot.period)
        self.link = Link(robot)
        self.devices: list[Device] = [self.link]
        self.feed: Feed | None = None
        if needs_camera(self.pilot.interface) and robot.camera and robot.lens:
            self.feed = open_feed(robot.camera, robot.camera.capturing(robot.lens))
            self.devices.append(self.feed)
        self.speeds = Speeds()
        self.guarding = False

    @classmethod
    def load_pilot(cls, robot: Robot) -> Pilot:
        task = robot.task or (cls.tasks[0] if robot.policy in CLASSICAL else None)
        policy = load_driver(robot.policy, task, robot.vehicle)
        if policy.interface.task not in cls.tasks:
            wanted = " or ".join(cls.tasks)
            raise UserError(f"{robot.policy} is a policy for {policy.interface.task}, not for {wanted}")
        check_policy(robot, policy.interface)
        try:
            return Pilot(cls.supervise(policy, robot), robot.rate_hz and 1 / robot.rate_hz, robot.lens)
        except UserError as error:
            raise UserError(f"{robot.policy} does not fit the robot file: {error}") from None

    @staticmethod
    def supervise(policy: Policy, robot: Robot) -> Policy:
        return policy

    def sense(self, now_s: float) -> None:
        for device in self.devices:
            device.poll(now_s)

    def check(self, now_s: float) -> None:
        """Every reading must be fresh and sound."""
        for device in self.devices:
            device.check(now_s)

    @abstractmethod
    def check_surroundings(self) -> None:
        """The vehicle must be where it may drive. On the bench it need not be."""

    def begin(self, now_s: float) -> None:
        """A drive is about to start."""
        self.pilot.reset()

    @abstractmethod
    def readings(self, now_s: float) -> dict[str, Any]:
        """The keywords of `pilot.act`."""

    @abstractmethod
    def adopt(self, action: tuple[float, ...]) -> None:
        """Take the policy's answer as the standing decision."""

    @abstractmethod
    def order(self) -> tuple[float, float]:
        """The speed and turn for the board: the standing decision, under the speed cap and the guard."""

    @property
    @abstractmethod
    def pose(self) -> tuple[float, float, float] | None:
        """The estimated x, y and heading, once they are known."""

    @abstractmethod
    def status(self) -> str:
        """The present readings, on one line."""

    @abstractmethod
    def sights(self) -> dict[str, tuple[Any, Any]]:
        """For each ranging sensor: its ranges, and their angles to the left of straight ahead."""

    def capped(self, v: float, w: float) -> tuple[float, float]:
        """The same curve, no faster than the cap."""
        cap_mps, spin_mps = self.robot.speed_cap_mps, abs(w) * self.robot.vehicle.wheel_track_m / 2
        share = cap_mps / max(abs(v), spin_mps, cap_mps)
        return v * share, w * share
