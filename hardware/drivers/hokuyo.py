"""Hokuyo lidars, over SCIP 2.0."""

import math
import re
from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.parts import Parts, SerialScanner
from tiller.hardware.drivers.settings import SerialScannerSettings

MAX_REPLY_BYTES = 1 << 15
FIRST_DISTANCE_MM = 20  # smaller values are error codes
# What those codes mean where they say more than "no reading". A URG's never do.
UTM_MODEL, UTM_CODES = b"UTM-30LX", {1: math.inf, 2: -math.inf, 4: -math.inf}
RESTART_S = 1.5
AGE_S = 0.1  # a scan is sent during the turn after it
DIGIT_OFFSET = 0x30
SCAN_REQUEST = re.compile(rb"[GM]([DSE])(\d{4})(\d{4})(\d\d)")
# For each encoding: the characters of a range, and of a whole beam with its intensity.
WIDTHS = {b"S": (2, 2), b"D": (3, 3), b"E": (3, 6)}


class Reply(NamedTuple):
    echo: bytes
    status: bytes
    lines: list[bytes]  # with their checksums


class Geometry(NamedTuple):
    """From the reply to PP."""

    min_mm: int
    max_mm: int
    steps_per_turn: int
    first_step: int
    last_step: int
    front_step: int
    model: bytes = b""


class Sweep(NamedTuple):
    """A scan by REP 117, on the lidar's own clock and angles."""

    stamp_ms: int
    ranges: Array
    angles: Array


def checksum(text: bytes) -> bytes:
    return bytes([(sum(text) & 0x3F) + DIGIT_OFFSET])


class ScipParser:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[Reply]:
        *blocks, rest = (self._rest + data).split(b"\n\n")
        self._rest = rest[-MAX_REPLY_BYTES:]
        replies = [block.lstrip(b"\n").split(b"\n") for block in blocks]
        return [Reply(lines[0], lines[1][:2], lines[2:]) for lines in replies if len(lines) > 1]


def read_geometry(reply: Reply) -> Geometry | None:
    """None unless this is a sound reply to PP."""
    values = {line[:4]: line[5:-2] for line in reply.lines if checksum(line[:-2]) == line[-1:]}
    numbers = [values.get(key, b"") for key in (b"DMIN", b"DMAX", b"ARES", b"AMIN", b"AMAX", b"AFRT")]
    if reply.echo != b"PP" or not all(number.isdigit() and len(number) < 8 for number in numbers):
        return None
    geometry = Geometry._make([*map(int, numbers), values.get(b"MODL", b"")])
    return geometry if geometry.first_step < geometry.last_step <= geometry.steps_per_turn < 10_000 else None


def read_scan(reply: Reply, geometry: Geometry) -> Sweep | None:
    """None unless this is a whole scan, and every checksum holds."""
    request = SCAN_REQUEST.match(reply.echo)
    if not request or reply.status not in (b"00", b"99") or len(reply.lines) < 2 or len(reply.lines[0]) != 5:
        return None
    if any(checksum(line[:-1]) != line[-1:] for line in reply.lines):
        return None
    first, last, cluster = int(request[2]), int(request[3]), int(request[4]) or 1
    steps, (width, stride) = np.arange(first, last + 1, cluster), WIDTHS[request[1]]
    digits = np.frombuffer(b"".join(line[:-1] for line in reply.lines), np.uint8) - np.uint8(DIGIT_OFFSET)
    if len(digits) != 4 + len(steps) * stride or digits.max() > 0x3F:
        return None
    millimetres = _numbers(digits[4:].reshape(-1, stride)[:, :width])
    ranges = millimetres / 1000
    ranges[millimetres > min(geometry.max_mm, 64**width - 2)] = math.inf
    ranges[millimetres < geometry.min_mm] = -math.inf
    ranges[millimetres < FIRST_DISTANCE_MM] = math.nan
    if geometry.model.startswith(UTM_MODEL):
        for code, meaning in UTM_CODES.items():
            ranges[millimetres == code] = meaning
    angles = (steps + (cluster - 1) / 2 - geometry.front_step) * (math.tau / geometry.steps_per_turn)
    return Sweep(int(_numbers(digits[:4])), ranges, angles)


def _numbers(digits: Array) -> Array:
    return np.asarray(digits @ 64 ** np.arange(digits.shape[-1])[::-1])


class Hokuyo(SerialScanner):
    def __init__(self, settings: SerialScannerSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self.stamp_ms = -1  # of the last scan, on the lidar's clock
        self._parser = ScipParser()
        self._geometry: Geometry | None = None
        self._asked = b""
        self._restart_s = -math.inf

    def receive(self, data: bytes, now_s: float) -> None:
        for reply in self._parser.feed(data):
            if reply.echo != self._asked:
                continue
            if reply.echo == b"SCIP2.0":
                self._ask(b"QT")  # it may still be streaming for the last program
            elif reply.echo == b"QT":
                self._ask(b"PP")
            elif geometry := read_geometry(reply):
                self._geometry = geometry
                self._ask(b"MD%04d%04d01000" % (geometry.first_step, geometry.last_step))
            elif reply.status not in (b"00", b"99"):
                self.trouble = f"it reports status {reply.status!r}"
            elif self._geometry and reply.lines:
                self._take(read_scan(reply, self._geometry), now_s)
        if now_s >= self._restart_s:
            if data and not self._geometry:
                self.trouble = (
                    f"what it sends is not a Hokuyo's data at {self.settings.baud} baud; check its kind"
                )
            self._restart_s = now_s + RESTART_S
            self._ask(b"SCIP2.0")

    def close(self) -> None:
        self._restart_s = -math.inf
        super().close()

    def _ask(self, request: bytes) -> None:
        self._asked = request
        self.send(request + b"\n")

    def _take(self, sweep: Sweep | None, now_s: float) -> None:
        if not sweep or sweep.stamp_ms == self.stamp_ms:
            self.trouble = "it repeats one scan" if sweep else "its scans are damaged"
            return
        self.take(sweep.ranges, sweep.angles, now_s, AGE_S)
        self.stamp_ms, self._restart_s = sweep.stamp_ms, now_s + RESTART_S
