"""A ground station's .tlog of an ArduPilot boat or rover. Its clock is the autopilot's own."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tiller.common.errors import UserError, needs
from tiller.hardware.drivers.mavlink import ground_speeds, heading_rad, local_place
from tiller.hardware.drivers.mavlink_link import SPEED_AND_YAW_RATE, is_guided, is_rover, is_sound
from tiller.hardware.recordings.recording import Recording, Stream, pose_stream

MAX_BYTES = 256 << 20
WANTED = [
    *("HEARTBEAT", "ATTITUDE", "LOCAL_POSITION_NED", "SERVO_OUTPUT_RAW", "PARAM_VALUE"),
    "SET_POSITION_TARGET_LOCAL_NED",
]
UNUSED_BITS = 1 << 2 | 1 << 5 | 1 << 8 | 1 << 9  # of a target's mask: height, and force
MAX_SKEW_S = 0.3  # between a position and the attitude that turns its velocity into the boat's frame
SERVOS = 16
# SERVOn_FUNCTION of the left and right motors, and the outputs that usually have them.
THROTTLES = {73: 1, 74: 3}
USUAL_SERVO = {"MIN": 1100.0, "TRIM": 1500.0, "MAX": 1900.0, "REVERSED": 0.0}


def read_mavlink_log(path: Path) -> Recording:
    rows: dict[str, list[Any]] = defaultdict(list)
    parameters: dict[str, float] = {}
    vehicle = attitude = None
    guided, now_s = False, 0.0
    for message in _messages(path):
        kind, source = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        vehicle = vehicle or (source if is_rover(message) else None)
        if kind == "SET_POSITION_TARGET_LOCAL_NED":
            if guided and message.type_mask | UNUSED_BITS == SPEED_AND_YAW_RATE | UNUSED_BITS:
                speed = math.copysign(math.hypot(message.vx, message.vy), message.vx)
                rows["commands"].append((now_s, speed, -message.yaw_rate))
        elif source != vehicle or not is_sound(message):
            continue
        elif kind == "HEARTBEAT":
            guided = is_guided(message)
        elif kind == "PARAM_VALUE":
            parameters[message.param_id] = message.param_value
        elif kind == "SERVO_OUTPUT_RAW":
            pulses_us = (getattr(message, f"servo{number + 1}_raw", 0) for number in range(SERVOS))
            rows["pulses"] += [(now_s, *pulses_us)] * (message.port == 0)
        else:
            if message.time_boot_ms / 1000 < now_s - 1:
                break  # it was restarted, and its clock with it
            now_s = message.time_boot_ms / 1000
            if kind == "ATTITUDE":
                attitude = message
            elif attitude and now_s - attitude.time_boot_ms / 1000 < MAX_SKEW_S:
                place, speeds = local_place(message), ground_speeds(message, attitude)
                rows["poses"].append((now_s, place.real, place.imag, heading_rad(attitude)))
                rows["velocities"].append((now_s, *speeds.motion, speeds.sway_mps))
    if not vehicle:
        raise UserError(f"{path} holds no heartbeat of an ArduPilot boat or rover")
    return Recording(
        path,
        commands=Stream.of(rows["commands"]),
        thrusts=_levels(Stream.of(rows["pulses"]), parameters),
        poses=pose_stream(rows["poses"]),
        velocities=Stream.of(rows["velocities"]),
        missing={
            "commands": "no speed and turn rate were sent in GUIDED",
            "velocities": "it needs LOCAL_POSITION_NED and ATTITUDE, several times a second",
        },
    )


def _messages(path: Path) -> Iterator[Any]:
    with needs("mavlink"):
        from pymavlink import mavutil
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: such a file may hold at most {MAX_BYTES >> 20} MB")
    log = mavutil.mavlogfile(str(path), robust_parsing=True)
    try:
        while message := log.recv_match(type=WANTED):
            yield message
    finally:
        log.close()


def _levels(pulses: Stream, parameters: dict[str, float]) -> Stream:
    """The left and right motors, by the servo parameters if the log has them."""
    outputs = {parameters.get(f"SERVO{number}_FUNCTION"): number for number in range(1, SERVOS + 1)}
    if not pulses or not (outputs.keys() <= {None} or THROTTLES.keys() <= outputs.keys()):
        return Stream()
    columns = []
    for function, usual in THROTTLES.items():
        number = outputs.get(function, usual)
        low, trim, high, reverse = (
            parameters.get(f"SERVO{number}_{key}", it) for key, it in USUAL_SERVO.items()
        )
        pulses_us = pulses.values[:, number - 1]
        levels = np.interp(pulses_us, (low, trim, high), (-1, 0, 1)) * (pulses_us > 0)
        columns.append(-levels if reverse else levels)
    return Stream(pulses.times_s, np.column_stack(columns))
