"""Telling a lidar that has gone blind from one that has nothing to show."""

import numpy as np

from tiller.envs.navigate.scan import Scan
from tiller.envs.vehicles import Vehicle


class Blindness:
    """Watches one vehicle's scans. Call `check` once every `period_s`."""

    def __init__(self, vehicle: Vehicle, period_s: float) -> None:
        self.vehicle, self.period_s = vehicle, period_s

    def reset(self) -> None:
        """Forget the last scans."""

    def check(self, scan: Scan, velocity: tuple[float, float]) -> str | None:
        """Why the vehicle must stop, or None. `velocity` is its measured speed and turn rate."""
        if np.isnan(scan.ranges).all():
            return "the lidar is covered or has failed: no beam has a reading"
        return None
