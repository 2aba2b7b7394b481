"""The far ends of the serial lines: a pseudo-terminal, and sensors that speak their real wire formats."""

import math
import os
import pty
import tty
from contextlib import suppress
from pathlib import Path

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.hokuyo import DIGIT_OFFSET, Geometry, checksum

URG_04LX = Geometry(20, 5600, 1024, 44, 725, 384)
LINE_CHARACTERS = 64
NO_ECHO, WEAK_ECHO = 0, 1
ANCHORS = {"1A01": 0j, "1A02": 5 + 0j, "1A03": 5 + 5j, "1A04": 5j}


class Wire:
    """A pseudo-terminal under a fixed name, as udev gives a USB device."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._ends: tuple[int, ...] = ()
        self.plug_in()

    def plug_in(self) -> None:
        self._ends = pty.openpty()
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        self.path.symlink_to(os.ttyname(self._ends[1]))

    def unplug(self) -> None:
        for end in self._ends:
            os.close(end)
        self._ends = ()
        self.path.unlink(missing_ok=True)

    def read(self) -> bytes:
        data = b""
        with suppress(BlockingIOError):
            while self._ends:
                data += os.read(self._ends[0], 4096)
        return data

    def write(self, data: bytes) -> None:
        if data and self._ends:
            with suppress(BlockingIOError):  # nobody is reading, and a real device would not wait either
                os.write(self._ends[0], data)


def scip_digits(values: Array, width: int) -> bytes:
    digits = np.asarray(values, np.int64)[:, None] >> 6 * np.arange(width)[::-1] & 0x3F
    return (digits + DIGIT_OFFSET).astype(np.uint8).tobytes()


def scip_reply(echo: bytes, status: bytes, *lines: bytes) -> bytes:
    return echo + b"\n" + b"".join(line + checksum(line) + b"\n" for line in (status, *lines)) + b"\n"


def scip_scan(echo: bytes, stamp_ms: int, data: bytes) -> bytes:
    lines = (data[start : start + LINE_CHARACTERS] for start in range(0, len(data), LINE_CHARACTERS))
    return scip_reply(echo, b"99", scip_digits(np.array([stamp_ms]), 4), *lines)


class Urg:
    """A Hokuyo URG-04LX."""

    steps = np.arange(URG_04LX.first_step, URG_04LX.last_step + 1)
    angles = (steps - URG_04LX.front_step) * (math.tau / URG_04LX.steps_per_turn)

    def __init__(self) -> None:
        self.streaming = b""  # the request that started it

    def hear(self, data: bytes) -> bytes:
        return b"".join(self._answer(request) for request in data.split())

    def scan(self, stamp_ms: int, ranges: Array) -> bytes:
        """NaN is a lost return, and infinity is nothing in range."""
        millimetres = np.nan_to_num(np.round(1000 * ranges), nan=WEAK_ECHO, posinf=NO_ECHO).clip(0)
        return scip_scan(self.streaming, stamp_ms, scip_digits(millimetres, 3)) if self.streaming else b""

    def _answer(self, request: bytes) -> bytes:
        if request == b"PP":
            keys = b"DMIN", b"DMAX", b"ARES", b"AMIN", b"AMAX", b"AFRT"
            fields = [b"%b:%d" % pair for pair in zip(keys, URG_04LX[:6], strict=True)]
            return b"PP\n00P\n" + b"".join(it + b";" + checksum(it) + b"\n" for it in fields) + b"\n"
        if request in (b"QT", b"MD0044072501000"):
            self.streaming = b"" if request == b"QT" else request
            return scip_reply(request, b"00")
        return scip_reply(request, b"0E")  # unknown, as SCIP2.0 is to one that speaks it already


class UwbTag:
    """A DWM1001, which starts in its binary mode."""

    def __init__(self) -> None:
        self.in_shell = self.reporting = False
        self._typed = b""

    def hear(self, data: bytes) -> bytes:
        if not data:
            return b""
        self._typed += data[:1]  # it loses what is typed too fast
        if not self.in_shell:
            self.in_shell, self._typed = self._typed.endswith(b"\r\r"), self._typed[-1:].strip(b"lec")
            return b"dwm> " if self.in_shell else b"\x40\x01\x01"
        if not self._typed.endswith(b"\r"):
            return data[:1]
        self.reporting ^= self._typed.strip() == b"lec"
        self._typed = b""
        return b"\r\ndwm> "

    def report(self, place: complex) -> bytes:
        ranges = [
            f"AN{number},{name},{at.real:.2f},{at.imag:.2f},0.00,{abs(place - at):.2f}"
            for number, (name, at) in enumerate(ANCHORS.items())
        ]
        position = f"POS,{place.real:.2f},{place.imag:.2f},0.20,{0 if math.isnan(place.real) else 80}"
        line = ",".join([f"DIST,{len(ranges)}", *ranges, position]) + "\r\n"
        return line.encode() if self.reporting else b""
