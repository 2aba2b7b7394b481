"""The frames between host and board. firmware/core/frame.h and messages.h are the other end."""

import json
import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

from tiller.envs.vehicles import Vehicle

VERSION = 1
CHANNELS = 6
NEUTRAL_US = 1500
MAX_TRIM_US = 200  # from neutral to the steering's centre
WATCHDOG_S = 0.2
MAX_WIRE_BYTES = 114
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdb\xdc", b"\xdb\xdd"
HEADER, CRC = struct.Struct("<BBH"), struct.Struct("<I")
ARM = struct.Struct(f"<II{3 * CHANNELS}h")  # stamp, fingerprint, and each channel's centre, span and deadband
COMMAND = struct.Struct("<IH5f")  # stamp, life in ms, v, turn, and the estimated surge, sway and yaw rate
JOG = struct.Struct("<IBf")  # stamp, channel, level
TELEMETRY = struct.Struct(f"<IIBHB3h3h2H{CHANNELS}H")
IMU_VALID, RANGERS_VALID = 1, 2
COMPILED = {
    "drive",
    "max_speed_mps",
    "max_reverse_mps",
    "max_turn_radps",
    "wheel_track_m",
    "steering_lock_deg",
}
COMPILED_OF_HULL = {
    *("mass_kg", "yaw_inertia_kgm2", "surge", "sway", "yaw", "thrusters", "max_thrust_n", "thruster_lag_s"),
    *("reference_lag_s", "feedback_per_s", "adaptation_per_s2"),
}


class Kind(IntEnum):
    STOP = 1
    ARM = 2
    COMMAND = 3
    JOG = 4
    TELEMETRY = 5


class State(IntEnum):
    ARMED = 0
    POWERED_UP = 1
    STOPPED = 2
    EXPIRED = 3


class Telemetry(NamedTuple):
    time_ms: int
    fingerprint: int
    state: int
    ignored_frames: int
    accel: tuple[int, ...] | None  # raw counts, or None from a sensor that does not answer
    gyro: tuple[int, ...] | None
    rangers: tuple[int, ...] | None
    pulses_us: tuple[int, ...]


def fingerprint(vehicle: Vehicle) -> int:
    """Of the figures that are compiled in. The board reports it, and arms only for a host that quotes it.

    A flashed board keeps its number, so a newer figure counts only on a boat that no older board drove.
    """
    figures, hull = vehicle.model_dump(include=COMPILED), vehicle.hull
    figures["hull"] = hull and hull.model_dump(include=COMPILED_OF_HULL)
    if hull and (len(hull.thrusters) != CHANNELS or hull.astern_share != 1):
        figures["newer"] = hull.astern_share, vehicle.max_accel_mps2, vehicle.max_turn_accel_radps2
    return zlib.crc32(json.dumps(figures, sort_keys=True).encode())


def encode(kind: int, sequence: int, payload: bytes = b"") -> bytes:
    body = HEADER.pack(VERSION, kind, sequence & 0xFFFF) + payload
    body += CRC.pack(zlib.crc32(body))
    return END + body.replace(ESCAPE, ESCAPED_ESCAPE).replace(END, ESCAPED_END) + END


class TelemetryParser:
    """Whatever is not a whole, new frame of telemetry is dropped."""

    def __init__(self) -> None:
        self._rest = b""
        self._last_ms = -1

    def feed(self, data: bytes) -> list[Telemetry]:
        *pieces, rest = (self._rest + data).split(END)
        self._rest = rest[-MAX_WIRE_BYTES:]
        reports = []
        for report in filter(None, map(_decode, pieces)):
            # Only a reset takes the board's clock back, and that shows in its state.
            repeated = 0 <= self._last_ms - report.time_ms < 2**31 and report.state != State.POWERED_UP
            if not repeated and report.time_ms != self._last_ms:
                self._last_ms = report.time_ms
                reports.append(report)
        return reports


def _decode(piece: bytes) -> Telemetry | None:
    body = piece.replace(ESCAPED_END, END).replace(ESCAPED_ESCAPE, ESCAPE)
    if len(body) != HEADER.size + TELEMETRY.size + CRC.size:
        return None
    covered, crc = body[: -CRC.size], body[-CRC.size :]
    if CRC.pack(zlib.crc32(covered)) != crc or HEADER.unpack_from(body)[:2] != (VERSION, Kind.TELEMETRY):
        return None
    fields = TELEMETRY.unpack_from(body, HEADER.size)
    time_ms, fingerprint, state, ignored, valid = fields[:5]
    accel, gyro = (fields[5:8], fields[8:11]) if valid & IMU_VALID else (None, None)
    rangers = fields[11:13] if valid & RANGERS_VALID else None
    return Telemetry(time_ms, fingerprint, state, ignored, accel, gyro, rangers, fields[13:])
