"""LDROBOT's LD19 and LD06, which stream packets of 12 samples unasked."""

import math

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


def _crc_shares() -> Array:
    """A CRC is linear, so each byte has its own share of it. By the count of bytes that follow, and value."""
    crcs, rows = np.arange(256), []
    for _ in range(PACKET.itemsize):
        for _ in range(8):
            crcs = (crcs << 1 ^ POLYNOMIAL * (crcs >> 7)) & 0xFF
        rows.append(crcs)
    return np.array(rows, np.uint8)


CRC_SHARES = _crc_shares()


def crc8(rows: Array) -> Array:
    """Of each row of bytes."""
    return np.asarray(np.bitwise_xor.reduce(CRC_SHARES[np.arange(rows.shape[1])[::-1], rows], axis=1))


class Ld19Settings(SerialScannerSettings):
    baud: Baud = 230400


class Ld19(SpinningScanner):
    model = "an LD19"
    settings: Ld19Settings

    def decode(self, data: bytes) -> tuple[Array, Array]:
        raw, size = np.frombuffer(data, np.uint8), PACKET.itemsize
        whole = max(len(raw) - size + 1, 0)  # a packet that starts later is not all here
        starts = np.flatnonzero((raw[:whole] == HEADER[0]) & (raw[1 : whole + 1] == HEADER[1]))
        sound, end = [], 0
        for start in starts[crc8(raw[starts[:, None] + np.arange(size)]) == 0].tolist():
            if start >= end:
                sound.append(data[start : (end := start + size)])
        self.rest = data[max(end, whole) :]
        packets = np.frombuffer(b"".join(sound), PACKET)
        first = packets["first_cdeg"].astype(int)
        span = (packets["last_cdeg"] - first) % TURN_CDEG
        real = (first <= TURN_CDEG) & (span <= MAX_SPAN_CDEG)
        cdeg = first[real, None] + span[real, None] * (np.arange(SAMPLES) / (SAMPLES - 1))
        return cdeg.ravel() * (math.tau / TURN_CDEG), packets["samples"]["range_mm"][real].ravel() / 1000
