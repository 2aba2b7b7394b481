"""Positions from a DWM1001 tag or listener, through its shell."""

import math
import re
from typing import NamedTuple

from tiller.hardware.drivers.devices import SerialDevice, Stop

MAX_LINE_BYTES = 512
LISTEN_S = 1.5  # `lec` toggles, so it is sent only to a module that has stayed silent
BYTE_S = 0.03  # the shell loses characters that come faster
SHELL_OPENS_S = 1.0

_NUMBER = rb"(-?\d{1,5}\.\d{1,3}|-?nan)"
_POSITION = rb"%b,%b,%b,(\d{1,3})" % (_NUMBER, _NUMBER, _NUMBER)
FORMATS = (
    re.compile(rb"()POS,%b$" % _POSITION),  # lep and lec on a tag
    re.compile(rb"POS,\d+,([0-9A-Fa-f]{4}),%b,x\w\w$" % _POSITION),  # on a listener
    re.compile(rb"()est\[%b\]$" % _POSITION),  # les
)


class Fix(NamedTuple):
    tag: str  # empty when the tag itself speaks
    x_m: float
    y_m: float
    quality: int

    @property
    def valid(self) -> bool:
        return math.isfinite(self.x_m + self.y_m) and 0 < self.quality <= 100


def read_fix(line: bytes) -> Fix | None:
    for pattern in FORMATS:
        if found := pattern.search(line.rstrip()):
            return Fix(found[1].decode().upper(), float(found[2]), float(found[3]), int(found[5]))
    return None


class Dwm1001(SerialDevice):
    name = "uwb"
    stale_s = 0.6

    def __init__(self, path: str, baud: int, tag: str = "") -> None:
        super().__init__(path, baud)
        self.fresh: list[Fix] = []  # the valid fixes of the last poll
        self._wanted_tag = tag.upper()
        self._tags: set[str] = set()
        self._rest = b""
        self._typing: list[tuple[bytes, float]] = []  # keys, each with the pause after it
        self._next_key_s: float | None = None

    def poll(self, now_s: float) -> None:
        self.fresh = []
        super().poll(now_s)

    def receive(self, data: bytes, now_s: float) -> None:
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[-MAX_LINE_BYTES:]
        for line in lines:
            fix = read_fix(line[-MAX_LINE_BYTES:])
            if fix or b"DIST," in line:
                self._typing, self._next_key_s = [], now_s + LISTEN_S
                self._take(fix, now_s)
        if self._next_key_s is None:
            self._next_key_s = now_s + LISTEN_S
        if now_s >= self._next_key_s:
            self._typing = self._typing or [
                (b"\r", BYTE_S),
                (b"\r", SHELL_OPENS_S),
                *((key, BYTE_S) for key in (b"l", b"e", b"c")),
                (b"\r", LISTEN_S),
            ]
            key, pause_s = self._typing.pop(0)
            self.send(key)
            self._next_key_s = now_s + pause_s

    def check(self, now_s: float) -> None:
        super().check(now_s)
        if len(self._tags) > 1:
            raise Stop(f"uwb: tags {' and '.join(sorted(self._tags))} both report; give the boat's as tag")

    def _take(self, fix: Fix | None, now_s: float) -> None:
        if fix and fix.tag and self._wanted_tag not in ("", fix.tag):
            return
        if not (fix and fix.valid):
            self.trouble = "its fixes are nan, or of no quality" if fix else "it hears too few anchors"
            return
        if len(self._tags) < 2:
            self._tags.add(fix.tag)
        self.fresh.append(fix)
        self.heard_s, self.trouble = now_s, ""
