"""LDROBOT's LD19 and LD06, which stream packets of 12 samples unasked."""

import math
import re

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.settings import Baud, SerialScannerSettings
from tiller.hardware.drivers.spinning import SpinningScanner

HEADER, SAMPLES = b"\x54\x2c", 12
PACKET = np.dtype(
    [
        ("header", "S2"),
        ("speed_degps", "<u2"),
        ("first_cdeg", "<u2"),
        ("samples", [("range_mm", "<u2"), ("intensity", "u1")], SAMPLES),
        ("last_cdeg", "<u2"),
        ("stamp_ms", "<u2"),
        ("crc", "u1"),
    ]
)
TURN_CDEG, MAX_SPAN_CDEG = 36000, 3000
POLYNOMIAL = 0x4D


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc << 1 ^ POLYNOMIAL * (crc >> 7)) & 0xFF
    return crc


CRC_TABLE = bytes(map(_crc_of_byte, range(256)))


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = CRC_TABLE[crc ^ byte]
    return crc


class Ld19Settings(SerialScannerSettings):
    baud: Baud = 230400


class Ld19(SpinningScanner):
    model = "an LD19"
    settings: Ld19Settings

    def decode(self, data: bytes) -> tuple[Array, Array]:
        sound, end = [], 0
        for header in re.finditer(HEADER, data):
            packet = data[header.start() : header.start() + PACKET.itemsize]
            if header.start() >= end and len(packet) == PACKET.itemsize and not crc8(packet):
                sound.append(packet)
                end = header.start() + PACKET.itemsize
        self.rest = data[max(end, len(data) - PACKET.itemsize + 1) :]
        packets = np.frombuffer(b"".join(sound), PACKET)
        first = packets["first_cdeg"].astype(int)
        span = (packets["last_cdeg"] - first) % TURN_CDEG
        real = (first <= TURN_CDEG) & (span <= MAX_SPAN_CDEG)
        cdeg = first[real, None] + span[real, None] * (np.arange(SAMPLES) / (SAMPLES - 1))
        return cdeg.ravel() * (math.tau / TURN_CDEG), packets["samples"]["range_mm"][real].ravel() / 1000
