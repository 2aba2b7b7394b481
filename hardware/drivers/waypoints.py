"""Goals from the robot file's `waypoints`: each in turn, or the route through them."""

from tiller.common.errors import UserError
from tiller.envs.maps import goals
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Goals, Parts, Pose
from tiller.hardware.drivers.settings import PartSettings

ARRIVAL_SHARE = 0.7  # of the goal's radius, which leaves the rest for the estimate's error


class Waypoints(Goals):
    """A drive that was stopped resumes where it had got to. After the last point, it starts over."""

    def __init__(self, settings: PartSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        robot = self.robot
        if robot.vehicle.drive == "thrusters" and not robot.fence:
            raise UserError("a boat's robot file needs a fence of three or more corners")
        if not robot.waypoints:
            raise UserError("the robot file has no waypoints; add some, or give --goal X Y")
        for waypoint in robot.waypoints:
            if not parts.fence.allows(complex(*waypoint)):
                raise UserError(f"the waypoint {waypoint} is outside the fence")
        self._follower = self._follow()

    def begin(self, now_s: float) -> None:
        if self.parts.localizer.restarts:
            self._follower.reset()

    def goal(self, pose: Pose, now_s: float) -> tuple[float, float]:
        goal = self._follower.goal(pose)
        if self._follower.arrived:
            self._follower.reset()
            raise Stop("arrived")
        return goal

    def _follow(self) -> goals.Goals:
        return goals.Waypoints(self.robot.waypoints, self.robot.arrival_radius_m, arrival_share=ARRIVAL_SHARE)


class Route(Waypoints):
    def _follow(self) -> goals.Goals:
        robot = self.robot
        return goals.Route(
            robot.waypoints, robot.vehicle, robot.arrival_radius_m, arrival_share=ARRIVAL_SHARE
        )
