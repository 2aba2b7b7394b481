"""An LD19 and an RPLIDAR A1. Each sweeps the world as it moves, so its scans are skewed as real ones are."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.drivers import ld19, rplidar
from tiller.hardware.rig.rig import Rig
from tiller.hardware.rig.stand_ins import LidarStandIn

SCAN_DESCRIPTOR = bytes.fromhex("a55a0500004081")
LONGEST_M = 12.0


def ld19_packets(degrees: Array, ranges_m: Array, stamp_ms: int = 0) -> bytes:
    packets = np.zeros(len(degrees) // ld19.SAMPLES, ld19.PACKET)
    cdeg = (100 * degrees).round().reshape(-1, ld19.SAMPLES) % ld19.TURN_CDEG
    packets["header"], packets["stamp_ms"] = ld19.HEADER, stamp_ms % 30_000
    packets["first_cdeg"], packets["last_cdeg"] = cdeg[:, 0], cdeg[:, -1]
    packets["samples"]["range_mm"] = (1000 * ranges_m).round().reshape(-1, ld19.SAMPLES)
    packets["crc"] = ld19.crc8(packets.view(np.uint8).reshape(-1, ld19.PACKET.itemsize)[:, :-1])
    return packets.tobytes()


def rplidar_nodes(degrees: Array, ranges_m: Array, last_deg: float = 0.0) -> bytes:
    nodes = np.zeros(len(degrees), [("flags", "u1"), ("angle", "<u2"), ("range", "<u2")])
    starts = np.diff(degrees // 360, prepend=last_deg // 360) > 0
    nodes["flags"] = np.where(starts, 1, 2) | (ranges_m > 0) * 15 << 2
    nodes["angle"] = (degrees % 360 * rplidar.UNITS_PER_DEG).astype(int) << 1 | 1
    nodes["range"] = (ranges_m * rplidar.UNITS_PER_M).round()
    return nodes.tobytes()


class Spinner(LidarStandIn):
    samples_per_s: int
    turns_per_s: float
    batch: int  # samples are sent in these

    def __init__(self, rig: Rig, settings: Any) -> None:
        super().__init__(rig, settings)
        self.scanning, self._sent, self._first_deg = True, 0, rig.random.uniform(0, 360)

    @abstractmethod
    def encode(self, degrees: Array, ranges_m: Array) -> bytes: ...

    def step(self) -> None:
        due = self.rig.stepped_ms * self.samples_per_s // 1000 // self.batch * self.batch
        numbers, self._sent = np.arange(self._sent, due), due
        if self.scanning and len(numbers):
            degrees = self._first_deg + numbers * (360 * self.turns_per_s / self.samples_per_s)
            ranges = self.measure(-np.radians(degrees) % math.tau)
            self.rig.send(
                "lidar", self.encode(degrees, np.where((ranges > 0) & (ranges < LONGEST_M), ranges, 0))
            )


class Ld19(Spinner):
    samples_per_s, turns_per_s, batch = 4500, 9.93, ld19.SAMPLES

    def encode(self, degrees: Array, ranges_m: Array) -> bytes:
        return ld19_packets(degrees, ranges_m, self.rig.stepped_ms)


class Rplidar(Spinner):
    samples_per_s, turns_per_s, batch = 2000, 5.57, 1

    def __init__(self, rig: Rig, settings: Any) -> None:
        super().__init__(rig, settings)
        self.scanning = False

    def step(self) -> None:
        if heard := self.rig.wires["lidar"].read():
            self.scanning = heard.endswith(rplidar.SCAN)
            self.rig.send("lidar", SCAN_DESCRIPTOR * self.scanning)
        super().step()

    def encode(self, degrees: Array, ranges_m: Array) -> bytes:
        return rplidar_nodes(degrees, ranges_m, degrees[0] - 360 * self.turns_per_s / self.samples_per_s)
