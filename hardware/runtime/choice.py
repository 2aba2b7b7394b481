"""Which robot a tool works on, and which mission drives it."""

from dataclasses import dataclass

from tiller.common.errors import UserError
from tiller.hardware.drivers.parts import Host
from tiller.hardware.runtime.camera_driving import CameraDriving
from tiller.hardware.runtime.mission import PolicyMission, load_pilot
from tiller.hardware.runtime.navigation import Navigation
from tiller.hardware.runtime.robot import EXAMPLES, Robot, load_robot
from tiller.policies import load_driver


@dataclass(frozen=True, kw_only=True)
class Choice:
    robot: str | None = None
    """The robot file, or the name of an example. None is the example for the policy's vehicle."""
    policy: str | None = None
    """In place of the robot file's."""

    def load(self) -> Robot:
        return load_robot(self.robot or _example_for(self.policy or "car")).changed(policy=self.policy)


def open_mission(robot: Robot, host: Host | None = None) -> PolicyMission:
    """The mission follows from the policy's task. No device is opened."""
    pilot = load_pilot(robot)
    return (Navigation if pilot.interface.task == "navigate" else CameraDriving)(robot, host, pilot)


def _example_for(policy: str) -> str:
    name = load_driver(policy).interface.vehicle.name
    if not (EXAMPLES / f"{name}.toml").exists():
        raise UserError(f"{policy} is for the vehicle {name}, which has no example; give ROBOT=FILE.toml")
    return name
