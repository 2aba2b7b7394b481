"""Servos, speed controllers and H-bridges on a PCA9685, which keeps its last pulses when the host dies."""

import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

from pydantic import Field

from tiller.common.errors import needs
from tiller.hardware.drivers.pi_base import PiBase, PiSettings

MODE1, MODE2, CHANNEL_0, PRESCALE = 0x00, 0x01, 0x06, 0xFE
SLEEP, AUTO_INCREMENT, RESTART, TOTEM_POLE = 0x10, 0x20, 0x80, 0x04
STEPS = FULL = 4096  # in a period; as a channel's on or off count, it is the whole period
COUNTS = struct.Struct("<HH")  # at which a channel goes on, and off
SERVO_HZ, BRIDGE_HZ = 50, 1000
WAKE_S = 0.0005


class Pca9685Settings(PiSettings):
    last_line: ClassVar[int] = 15
    numbering: ClassVar[str] = "channel"

    bus: Annotated[int, Field(ge=0)] = 1
    address: Annotated[int, Field(ge=0x40, le=0x7F)] = 0x40
    oscillator_mhz: Annotated[float, Field(ge=20, le=30)] = 25.0


class Pca9685(PiBase):
    packages = ("smbus2",)
    actuator = f"{__name__}:Channels"
    settings: Pca9685Settings

    def actuator_arguments(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"bus", "address", "oscillator_mhz"})


class Channels:
    def __init__(
        self,
        duty_lines: list[int],
        pulse_lines: list[int],
        rest_values: list[float],
        bus: int,
        address: int,
        oscillator_mhz: float,
    ) -> None:
        self._lines, self._duty_count = [*duty_lines, *pulse_lines], len(duty_lines)
        self._rest_values, self._address = rest_values, address
        self._where = f"no PCA9685 answers at {address:#x} on I2C bus {bus}"
        self._prescale = round(1e6 * oscillator_mhz / STEPS / (SERVO_HZ if pulse_lines else BRIDGE_HZ)) - 1
        self._step_us = (self._prescale + 1) / oscillator_mhz
        self._bus = self.open_bus(bus)
        self.rest()

    def open_bus(self, number: int) -> Any:
        with needs("pi"):
            from smbus2 import SMBus
        try:
            return SMBus(number)
        except OSError as error:
            raise OSError(f"{error}; turn I2C on with raspi-config, and join the group i2c") from None

    def apply(self, values: Sequence[float]) -> None:
        with self._talking():
            if awake := self._awake():
                self._write(values)
        if not awake:
            raise OSError("the PCA9685 was reset; check its supply")

    def rest(self) -> None:
        with self._talking():
            write = self._bus.write_byte_data
            if self._awake() and self._bus.read_byte_data(self._address, PRESCALE) == self._prescale:
                self._write(self._rest_values)
                return
            write(self._address, MODE1, SLEEP | AUTO_INCREMENT)  # the rate is set only while it sleeps
            write(self._address, PRESCALE, self._prescale)
            write(self._address, MODE2, TOTEM_POLE)
            self._write(self._rest_values)  # before it wakes, or it would resume the last program's pulses
            write(self._address, MODE1, AUTO_INCREMENT)
            time.sleep(WAKE_S)
            write(self._address, MODE1, AUTO_INCREMENT | RESTART)

    def close(self) -> None:
        self._bus.close()

    def _awake(self) -> bool:
        return bool(self._bus.read_byte_data(self._address, MODE1) & ~RESTART == AUTO_INCREMENT)

    def _write(self, values: Sequence[float]) -> None:
        steps = [it * STEPS for it in values[: self._duty_count]]
        steps += [it / self._step_us for it in values[self._duty_count :]]
        for count, line in sorted(zip(map(round, steps), self._lines, strict=True)):  # off before on
            block = COUNTS.pack(*((FULL, 0) if count == STEPS else (0, count or FULL)))
            self._bus.write_i2c_block_data(self._address, CHANNEL_0 + COUNTS.size * line, block)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise OSError(self._where) from None
