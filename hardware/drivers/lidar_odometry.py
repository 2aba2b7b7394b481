"""A wheeled vehicle's pose from its scans alone. It begins where the vehicle is armed, with x ahead."""

from typing import Any

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Localizer, Parts, Pose, Speeds
from tiller.hardware.drivers.settings import PartSettings
from tiller.hardware.estimation.scan_odometry import ScanOdometry

LOST_AFTER_S = 1.0


class LidarOdometry(Localizer):
    restarts = True

    def __init__(self, settings: PartSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        if self.robot.vehicle.drive == "thrusters" or not self.robot.lidar:
            raise UserError("lidar odometry needs a vehicle on wheels, and a [lidar]")
        self._odometry = ScanOdometry(self.robot.vehicle)
        self._waiting: tuple[Array, float] | None = None

    def poll(self, now_s: float) -> None:
        odometry, scanner, reckoning = self._odometry, self.parts.scanner, self.parts.reckoning
        odometry.advance(now_s, reckoning.place, reckoning.heading)
        self.after_command(now_s)  # in case the last tick sent none
        self._waiting = (scanner.points, scanner.scan.time_s) if scanner.heard_s == now_s else None
        self.pose = Pose(odometry.place.real, odometry.place.imag, odometry.heading)

    def after_command(self, now_s: float) -> None:
        """The guard works on a new scan at once, so the match waits, and does not delay that command."""
        if self._waiting and self._odometry.see(*self._waiting):
            self.heard_s = now_s
        self._waiting = None

    @property
    def speeds(self) -> Speeds:  # type: ignore[override]
        """Worked out when asked, since the scanner asks before this is polled."""
        v, w, slide = self.parts.reckoning.velocity
        v, w = self._odometry.corrected(v, w)
        return Speeds(v, slide, w)

    def check(self, now_s: float) -> None:
        if now_s - self.heard_s > LOST_AFTER_S:
            raise Stop("localizer: the scans show too little to track the vehicle by")

    def begin(self, now_s: float) -> None:
        self._odometry.restart()
        self.pose = Pose()

    def raw(self, now_s: float) -> dict[str, Any]:
        measured = self._odometry.measured
        return {"odometry": [measured]} if measured and self.heard_s == now_s else {}
