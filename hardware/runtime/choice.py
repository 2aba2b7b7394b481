"""Which robot a tool works on, and which of the two loops drives it."""

from dataclasses import dataclass

from tiller.common.errors import UserError
from tiller.hardware.deploy_car import Car
from tiller.hardware.deploy_usv import Boat
from tiller.hardware.runtime.mission import Mission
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


def mission_for(robot: Robot) -> type[Mission]:
    return Boat if robot.vehicle.drive == "thrusters" else Car


def _example_for(policy: str) -> str:
    name = load_driver(policy).interface.vehicle.name
    if not (EXAMPLES / f"{name}.toml").exists():
        raise UserError(f"{policy} is for the vehicle {name}, which has no example; give ROBOT=FILE.toml")
    return name
