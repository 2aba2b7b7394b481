"""A boat's pose from one UWB tag, with the board's gyro, its thrust and the lidar."""

from typing import Any

from pydantic import PositiveFloat

from tiller.common.errors import UserError
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.dwm1001 import Dwm1001
from tiller.hardware.drivers.parts import Localizer, Parts, Pose, Speeds
from tiller.hardware.drivers.settings import SerialSettings
from tiller.hardware.drivers.stm32 import Stm32
from tiller.hardware.estimation.estimator import LOST_AFTER_FIXES, Estimator

MAX_REPORT_GAP_S = 0.1


class UwbSettings(SerialSettings):
    tag: str = ""  # which tag, when a listener node reports them
    x_m: float = 0.0
    y_m: float = 0.0
    noise_m: PositiveFloat = 0.1


class Uwb(Localizer):
    name = "uwb"
    settings: UwbSettings

    def __init__(self, settings: UwbSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        vehicle = self.robot.vehicle
        if vehicle.drive != "thrusters" or not isinstance(parts.base, Stm32) or not self.robot.lidar:
            raise UserError("a uwb localizer needs a vehicle with thrusters, an stm32 base and a [lidar]")
        self._board, self._tag = parts.base, Dwm1001(settings.port, settings.baud, settings.tag)
        parts.devices.append(self._tag)
        top_mps = min(vehicle.max_speed_mps, self.robot.speed_cap_mps)
        self._estimator = Estimator(vehicle, complex(settings.x_m, settings.y_m), settings.noise_m, top_mps)
        self._reported_ms = 0

    def poll(self, now_s: float) -> None:
        estimator, board, scanner = self._estimator, self._board, self.parts.scanner
        for report in board.fresh:
            step_s, self._reported_ms = (report.time_ms - self._reported_ms) / 1000, report.time_ms
            yaw_rate = board.yaw_rate(report)
            if yaw_rate is not None and 0 < step_s <= MAX_REPORT_GAP_S:
                estimator.odometry.advance(yaw_rate, board.levels(report), step_s)
        if scanner.heard_s == now_s:
            estimator.odometry.see(scanner.points)
        for fix in self._tag.fresh[-1:]:
            estimator.fix(complex(fix.x_m, fix.y_m))
        self.heard_s, self.speeds = self._tag.heard_s, Speeds(*estimator.speeds)
        self._read_pose()

    def check(self, now_s: float) -> None:
        if self._board.gyro_radps is None:
            raise Stop("imu: it does not answer")
        if self._estimator.missed_fixes >= LOST_AFTER_FIXES - 1:
            raise Stop("uwb: the position has jumped")

    def begin(self, now_s: float) -> None:
        self._estimator.forget_heading()
        self._read_pose()

    def raw(self, now_s: float) -> dict[str, Any]:
        return {"fixes": [(now_s, it.x_m, it.y_m) for it in self._tag.fresh]} if self._tag.fresh else {}

    def _read_pose(self) -> None:
        estimator, place = self._estimator, self._estimator.position
        self.pose, self.knows_heading = (
            Pose(place.real, place.imag, estimator.heading),
            estimator.knows_heading,
        )
