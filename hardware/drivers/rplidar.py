"""Slamtec's RPLIDARs, in the standard scan mode that they all have."""

import math
from itertools import cycle

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.parts import Parts
from tiller.hardware.drivers.settings import SerialScannerSettings
from tiller.hardware.drivers.spinning import SpinningScanner

STOP, RESET, SCAN = b"\xa5\x25", b"\xa5\x40", b"\xa5\x20"
MOTOR_ON, MOTOR_OFF = b"\xa5\xf0\x02\x94\x02\xc1", b"\xa5\xf0\x02\x00\x00\x57"  # an A2's or A3's: 660 of 1023
SPIN_UP_S = 4.0
# What is sent to one that gives no scan, each with the pause after it. A reset ends its protective stop.
START_UP = ((STOP, 0.05), (MOTOR_ON + SCAN, SPIN_UP_S), (RESET, 1.0))
NODE_BYTES = 5
UNITS_PER_DEG, UNITS_PER_M = 64, 4000
# A node has no checksum. It is believed if this many follow it, each well formed and at an angle near the
# last. An A1's angles step back by some degrees where the range jumps, so only the run must go forward.
RUN_NODES, MAX_STEP_DEG, MIN_RUN_DEG = 16, 12.0, 0.5


class Rplidar(SpinningScanner):
    model = "an RPLIDAR"

    def __init__(self, settings: SerialScannerSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.port.dtr = False  # an A1's adapter spins the motor while this is so
        self._requests, self._request_s = cycle(START_UP), -math.inf

    def receive(self, data: bytes, now_s: float) -> None:
        super().receive(data, now_s)
        if self.heard_s == now_s:
            self._requests, self._request_s = cycle(START_UP), now_s + SPIN_UP_S
        elif now_s >= self._request_s:
            request, pause_s = next(self._requests)
            self.send(request)
            self._request_s = now_s + pause_s

    def decode(self, data: bytes) -> tuple[Array, Array]:
        """Every offset is tried as a node's start, so lost bytes cost only the nodes beside them."""
        run_bytes = RUN_NODES * NODE_BYTES
        self.rest = data[-(run_bytes + NODE_BYTES - 1) :]
        if len(data) < run_bytes + NODE_BYTES:
            return np.zeros(0), np.zeros(0)
        raw = np.frombuffer(data, np.uint8).astype(int)
        flags, angles, ranges = raw[:-4], raw[1:-3] | raw[2:-2] << 8, raw[3:-1] | raw[4:] << 8
        degrees = (angles >> 1) / UNITS_PER_DEG
        formed = ((flags ^ flags >> 1) & angles & 1).astype(bool) & (degrees <= 360)
        steps = (degrees[NODE_BYTES:] - degrees[:-NODE_BYTES] + 180) % 360 - 180
        chained = formed[NODE_BYTES:] & formed[:-NODE_BYTES] & (np.abs(steps) <= MAX_STEP_DEG)
        starts = np.flatnonzero(chained[: len(chained) - run_bytes + NODE_BYTES])
        runs = starts[:, None] + np.arange(0, run_bytes, NODE_BYTES)
        starts = starts[chained[runs].all(axis=1) & (steps[runs].sum(axis=1) >= MIN_RUN_DEG)]
        return np.radians(degrees[starts]), ranges[starts] / UNITS_PER_M

    def close(self) -> None:
        self.send(STOP + MOTOR_OFF)
        self._requests, self._request_s = cycle(START_UP), -math.inf
        super().close()
