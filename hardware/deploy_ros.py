"""Drive a ROS 2 robot to goals from RViz or Nav2: python hardware/deploy_ros.py --policy turtlebot3

It reads scan and odom, and publishes cmd_vel. It starts disarmed: type arm, or call /tiller/arm, and give
it a goal. Enter or /tiller/stop stops it. ROS's own arguments go last, after --ros-args.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tyro.conf import Suppress

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.envs.vehicles import Vehicle, load_vehicle
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.robot import Robot
from tiller.policies import load_driver
from tiller.policies.pilot import CLASSICAL

ROS_ARGS = "--ros-args"
NO_POLICY = "dwa"  # what the robot is said to have, in a job that runs none


@dataclass(frozen=True)
class Args(startup.Args):
    robot: str = ""
    """A robot file whose [base] has kind = "ros". Most robots need none."""
    vehicle: str | None = None
    """A preset or a file. None is the robot file's, or the one that the policy trained for."""
    stamped: bool | None = None
    """Whether cmd_vel is a TwistStamped or a Twist. None is whichever its subscriber takes."""
    ros_args: Suppress[tuple[str, ...]] = ()

    def load_robot(self) -> Robot:
        if self.wheels_up or self.calibrate:
            raise UserError("--wheels-up and --calibrate are for motors and cameras that Tiller itself runs")
        vehicle = load_vehicle(self.vehicle) if self.vehicle else None
        robot = super().load_robot().changed(vehicle=vehicle) if self.robot else self._usual_robot(vehicle)
        if robot.base.kind != "ros":
            raise UserError(f'{self.robot}: its [base] is {robot.base.kind}, and this needs kind = "ros"')
        chosen = {"ros_args": self.ros_args or None, "stamped": self.stamped}
        base = robot.base.model_copy(update={key: it for key, it in chosen.items() if it is not None})
        return robot.changed(base=base)

    def _usual_robot(self, vehicle: Vehicle | None) -> Robot:
        if not (policy := self.policy or (self.excite and vehicle and NO_POLICY)):
            raise UserError("give a --policy, such as turtlebot3; or for --excite, a --vehicle")
        if not vehicle and policy in CLASSICAL:
            raise UserError(f"{policy} drives any vehicle, so say which with --vehicle")
        vehicle = vehicle or load_driver(policy, "navigate").interface.vehicle
        return Robot.model_validate({"vehicle": vehicle, "policy": policy, "base": {"kind": "ros"}})


def parse_with_ros_args(words: Sequence[str]) -> Args:
    """ROS's arguments run from --ros-args to the end, or to a lone --."""
    ours: list[str] = []
    theirs: list[str] = []
    for_ros = False
    for word in words:
        for_ros |= word == ROS_ARGS
        (theirs if for_ros else ours).append(word)
        for_ros &= word != "--"
    return replace(parse(Args, ours), ros_args=tuple(theirs))


if __name__ == "__main__":
    with reported():
        startup.run(parse_with_ros_args(sys.argv[1:]))
