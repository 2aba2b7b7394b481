"""The firmware, stepped in time with the rig. firmware/rig/lockstep.c is the other end."""

import math
import os
import struct
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from tiller.envs.vehicles import Vehicle
from tiller.hardware.drivers.stm32 import (
    GYRO_RADPS_PER_COUNT,
    SHARP_EXPONENT,
    SHARP_M_AT_1_V,
    VOLTS_PER_COUNT,
)
from tiller.hardware.drivers.stm32_protocol import CHANNELS
from tiller.hardware.install.firmware_build import build, require

Chip = Literal["qemu", "native"]

GRANT = struct.Struct("<IIB14s2H")  # the time, the link's bytes so far, the IMU, the rangers
IMU_DATA = struct.Struct(">7h")
REPORT = struct.Struct(f"<{CHANNELS}H")
PIPE_BYTES = 1 << 16
ONE_G_COUNTS = 16384
MPU_6000, ICM_20602 = 0x68, 0x12
SHARP_PEAK_M, SHARP_PEAK_V, SHARP_FAR_V = 0.06, 3.1, 0.2
QEMU = ("qemu-system-arm", "-machine", "netduinoplus2", "-nodefaults", "-display", "none")


def ranger_counts(distance_m: float) -> int:
    """A Sharp ranger's output, which falls again for things that are very near."""
    if distance_m < SHARP_PEAK_M:
        volts = SHARP_PEAK_V * max(distance_m, 0) / SHARP_PEAK_M
    else:
        volts = min(max((distance_m / SHARP_M_AT_1_V) ** (1 / SHARP_EXPONENT), SHARP_FAR_V), SHARP_PEAK_V)
    return round(volts / VOLTS_PER_COUNT)


class Board:
    """The ARM image under QEMU, or the same core as a host program under sanitizers."""

    time_ms: int
    pulses_us: tuple[int, ...]
    _link_bytes: int
    _process: subprocess.Popen[bytes]

    def __init__(self, vehicle: Vehicle, chip: Chip) -> None:
        self._command = [str(build(vehicle, "native" if chip == "native" else "qemu.elf"))]
        if chip == "qemu":
            require(QEMU[0], "qemu-system-arm")
            link = "-semihosting-config", "enable=on,target=native", "-serial", "pipe:link"
            self._command = [*QEMU, *link, "-kernel", *self._command]
        self.yaw_radps: float | None = 0.0  # None is an IMU that is not there
        self.imu_model = MPU_6000
        self.rangers = (ranger_counts(math.inf),) * 2
        self._folder = tempfile.TemporaryDirectory()
        self._into, self._out_of = (self._pipe(f"link.{end}") for end in ("in", "out"))
        self._power_up()

    def step(self, duration_ms: int, data: bytes = b"") -> bytes:
        """Give it these bytes, then let it run that long. Returns the bytes that it sent."""
        if os.write(self._into, data) != len(data):
            raise ValueError(f"the link takes {PIPE_BYTES} bytes a step")
        self.time_ms, self._link_bytes = self.time_ms + duration_ms, self._link_bytes + len(data)
        counts = min(max(round((self.yaw_radps or 0) / GYRO_RADPS_PER_COUNT), -32768), 32767)
        imu = (
            self.imu_model * (self.yaw_radps is not None),
            IMU_DATA.pack(0, 0, ONE_G_COUNTS, 0, 0, 0, counts),
        )
        assert self._process.stdin
        self._process.stdin.write(GRANT.pack(self.time_ms, self._link_bytes, *imu, *self.rangers))
        self._read_report()
        with suppress(BlockingIOError):
            return os.read(self._out_of, PIPE_BYTES)
        return b""

    def reset(self) -> None:
        self._power_down()
        self._power_up()

    def close(self) -> None:
        self._power_down()
        os.close(self._into)
        os.close(self._out_of)
        self._folder.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pipe(self, name: str) -> int:
        os.mkfifo(path := Path(self._folder.name) / name)
        return os.open(path, os.O_RDWR | os.O_NONBLOCK)

    def _power_up(self) -> None:
        self.time_ms = self._link_bytes = 0
        streams = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command, 0, stdin=streams, stdout=streams, cwd=self._folder.name
        )
        self._read_report()

    def _power_down(self) -> None:
        with self._process:
            self._process.kill()

    def _read_report(self) -> None:
        assert self._process.stdout
        if len(report := self._process.stdout.read(REPORT.size)) != REPORT.size:
            raise RuntimeError(f"the firmware died, with status {self._process.wait()}")
        self.pulses_us = REPORT.unpack(report)
