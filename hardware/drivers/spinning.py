"""Whole scans from a lidar that streams samples as it turns clockwise, as the cheap ones do.

A turn takes up to 0.2 s, in which the vehicle may have turned 30 degrees. So each sample is placed from
where the vehicle was when it came, and a scan is what the lidar would see from where the last one came.
"""

import cmath
import math
from abc import abstractmethod

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import lidar_of
from tiller.hardware.drivers.parts import Parts, SerialScanner
from tiller.hardware.drivers.settings import SerialScannerSettings

BEAMS = 360
ANGLES = (np.arange(BEAMS) + 0.5) * (math.tau / BEAMS) - math.pi
MAX_BACKLOG_BYTES = 1 << 13  # anything before these is over a turn old
MAX_STEP_RAD = math.radians(20)  # a larger one, from a sample to the next, is a gap in the stream
MIN_SWEPT_SHARE = 0.85
LONGEST_TURN_S = 0.3


class SpinningScanner(SerialScanner):
    model: str

    def __init__(self, settings: SerialScannerSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.rest = b""  # what `decode` has left for the next call
        self._returns_seen: list[Array] = []  # of this turn, in a frame that stands still
        self._place, self._heading, self._polled_s = 0j, 0.0, -math.inf  # of the vehicle in that frame
        self._angle = self._turned = self._skipped = 0.0
        self._began_s = self._decoded_s = -math.inf

    @abstractmethod
    def decode(self, data: bytes) -> tuple[Array, Array]:
        """Each sound sample's clockwise angle in radians, and its range in metres, which is 0 for none."""

    def receive(self, data: bytes, now_s: float) -> None:
        clockwise, ranges = self.decode((self.rest + data)[-MAX_BACKLOG_BYTES:])
        if now_s - self._began_s > LONGEST_TURN_S:
            self._begin_turn(now_s)
        if not len(ranges):
            if data and now_s - self._decoded_s > self.stale_s:
                self.trouble = f"what it sends is not {self.model}'s data at {self.settings.baud} baud"
            return
        returns = self._placed(-clockwise, ranges, now_s)
        steps = (np.diff(clockwise, prepend=self._angle) + MAX_STEP_RAD) % math.tau - MAX_STEP_RAD
        turned = self._turned + steps.cumsum()
        skipped = self._skipped + np.where(steps > MAX_STEP_RAD, steps, 0).cumsum()
        self._angle, self._decoded_s = clockwise[-1], now_s
        self._turned, self._skipped = turned[-1], skipped[-1]
        self._returns_seen.append(returns)
        if self._turned >= math.tau:
            if self._turned - self._skipped >= MIN_SWEPT_SHARE * math.tau:
                self._finish_turn(now_s)
            else:
                self.trouble = "its scans are damaged"
            self._begin_turn(now_s)

    def _begin_turn(self, now_s: float) -> None:
        self._returns_seen, self._began_s = [], now_s
        self._place, self._heading, self._turned, self._skipped = 0j, 0.0, 0.0, 0.0

    def _placed(self, angles: Array, ranges: Array, now_s: float) -> Array:
        """The samples came evenly since the last ones, while the vehicle moved on."""
        span_s, self._polled_s = min(now_s - self._polled_s, LONGEST_TURN_S), now_s
        (surge, sway, yaw_radps), lidar = self.parts.speeds, lidar_of(self.robot.vehicle)
        times_s = span_s * np.arange(1, len(ranges) + 1) / len(ranges)
        velocity = complex(surge, sway) * cmath.rect(1, self._heading + yaw_radps * span_s / 2)
        own = ranges * np.exp(1j * self.settings.in_vehicle_frame(angles, lidar.yaw_deg))
        returns = (complex(lidar.x_m, lidar.y_m) + own) * np.exp(1j * (self._heading + yaw_radps * times_s))
        returns += self._place + velocity * times_s
        self._place, self._heading = self._place + velocity * span_s, self._heading + yaw_radps * span_s
        return np.asarray(returns[ranges > 0])

    def _finish_turn(self, now_s: float) -> None:
        """Each beam is the nearest of its samples, and NaN with none: a 0 may be too near as well as far."""
        lidar = lidar_of(self.robot.vehicle)
        points = (np.concatenate(self._returns_seen) - self._place) * cmath.rect(1, -self._heading)
        own = points - complex(lidar.x_m, lidar.y_m)
        beams = ((np.angle(own) + math.pi) * (BEAMS / math.tau)).astype(int) % BEAMS
        ranges = np.full(BEAMS, math.nan)
        np.fmin.at(ranges, beams, np.abs(own))
        self.take_in_vehicle_frame(ranges.round(3), ANGLES, now_s)
