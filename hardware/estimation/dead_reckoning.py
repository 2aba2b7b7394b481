"""Where a vehicle's commands have taken it, by the drive model. Nothing here is measured but a gyro."""

import cmath
import math
from collections import deque
from dataclasses import replace

from tiller.envs.physics.drive import along_arc, drive_of, respond
from tiller.envs.vehicles import Vehicle

MAX_STEP_S = 1.0
MOTOR_LAG_S = 0.1  # no motor answers faster than this, whatever its vehicle's file leaves out


class DeadReckoning:
    def __init__(self, vehicle: Vehicle) -> None:
        drive = drive_of(vehicle)
        self._drive = replace(drive, lag_s=max(drive.lag_s, MOTOR_LAG_S - drive.delay_s))
        self.place, self.heading = 0j, 0.0
        self.velocity = 0.0, 0.0, 0.0  # as the drive model has it
        self._time_s, self._acting = -math.inf, (0.0, 0.0)
        self._in_flight: deque[tuple[float, tuple[float, float]]] = deque()

    def tell(self, command: tuple[float, float], now_s: float) -> None:
        """It stands until the next."""
        self._in_flight.append((now_s + self._drive.delay_s, command))

    def advance(self, now_s: float, gyro_radps: float | None = None) -> None:
        self._time_s = max(self._time_s, now_s - MAX_STEP_S)
        while self._in_flight and self._in_flight[0][0] <= now_s:
            due_s, command = self._in_flight.popleft()
            if command != self._acting:
                self._move_until(due_s, gyro_radps)
                self._acting = command
        self._move_until(now_s, gyro_radps)

    def moved_since(self, place: complex, heading: float) -> tuple[complex, float]:
        """The shift and the turn from an earlier pose, in that pose's frame."""
        return (self.place - place) * cmath.rect(1, -heading), self.heading - heading

    def _move_until(self, time_s: float, gyro_radps: float | None) -> None:
        if (step_s := time_s - self._time_s) <= 0:
            return
        halfway, end = respond(self._drive, self.velocity, *self._acting, step_s)
        if gyro_radps is not None:
            halfway = halfway[0], gyro_radps, halfway[2]
        x, y, _, _ = along_arc(self._drive, math.cos(self.heading), math.sin(self.heading), halfway, step_s)
        self.place, self.heading = self.place + complex(x, y), self.heading + float(halfway[1]) * step_s
        self.velocity, self._time_s = (float(end[0]), float(end[1]), float(end[2])), time_s
