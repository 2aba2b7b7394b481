"""`--excite`: a fixed, guarded drive with no policy, whose log shows how the vehicle answers commands."""

from typing import Any

from tiller.common.errors import UserError
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Host
from tiller.hardware.fitting.excitation import Excitation
from tiller.hardware.runtime.mission import Mission
from tiller.hardware.runtime.robot import Robot


class ExcitationDrive(Mission):
    def __init__(self, robot: Robot, host: Host | None) -> None:
        super().__init__(robot, host)
        if robot.lidar:
            self.add_lidar()
        elif robot.vehicle.rangers and self.base.has_rangers:
            self.add_rangers()
        else:
            raise UserError("--excite steers blind, so its guard needs a [lidar] or the vehicle's [rangers]")
        if robot.localizer:
            self.add_localizer()
        self._excitation, self._began_s = Excitation(robot.vehicle, robot.speed_cap_mps), 0.0

    def begin(self, now_s: float) -> None:
        super().begin(now_s)
        self._began_s = now_s

    def decide(self, now_s: float) -> dict[str, Any]:
        if now_s - self._began_s >= self._excitation.duration_s:
            raise Stop("the drive for a fit is over; give its log to hardware/fit.py")
        self._decision = self.capped(*self._excitation.command(now_s - self._began_s))
        return {}
