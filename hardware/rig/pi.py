"""A Pi's mock pins and a PCA9685's registers. Each is a mapped file, so it outlives a killed process."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np

from tiller.hardware.drivers import gpio, pca9685
from tiller.hardware.drivers.pi_base import Bridge
from tiller.hardware.rig.rig import Rig
from tiller.hardware.rig.stand_ins import BaseStandIn

GPIO_LINES, REGISTERS = 28, 256
UNPLUGGED = REGISTERS  # a byte after the registers
OSCILLATOR_HZ = 25e6
PULSE_STEP_US = 3.0  # a speed controller's neutral is at least this wide


class Motors(BaseStandIn):
    """What is wired to the lines. `hardware` names the mock that the watchdog builds."""

    hardware: str

    def __init__(self, rig: Rig, settings: Any) -> None:
        super().__init__(rig, settings)
        self.path, self._outputs = rig.folder / "lines", rig.robot.channels()

    @abstractmethod
    def duty(self, line: int) -> float: ...

    @abstractmethod
    def period_us(self, line: int) -> float: ...

    def actuator(self, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        return f"{__name__}:{self.hardware}", arguments | {"path": str(self.path)}

    def levels(self) -> dict[str, float]:
        return {name: self._level(name, wiring) for name, wiring in self.settings.wired.items()}

    def step(self) -> None:
        self.rig.world.move(np.array(list(self.levels().values())))

    @property
    def moving(self) -> bool:
        return any(level for name, level in self.levels().items() if name != "steering")

    def _level(self, name: str, wiring: int | Bridge) -> float:
        if not isinstance(wiring, Bridge):
            output, pulse_us = self._outputs[name], self.duty(wiring) * self.period_us(wiring)
            return (
                output.level(pulse_us) if pulse_us and abs(pulse_us - output.centre_us) > PULSE_STEP_US else 0
            )
        duty = self.duty(wiring.forward) - self.duty(wiring.backward)
        for line in (wiring.pwm, self.settings.standby):
            duty *= 1 if line is None else self.duty(line)
        return math.copysign(max(abs(duty) - wiring.min_duty, 0), duty) / (wiring.max_duty - wiring.min_duty)


class Header(Motors):
    hardware = "MockPins"

    def __init__(self, rig: Rig, settings: Any) -> None:
        super().__init__(rig, settings)
        self.pins = np.asarray(np.memmap(self.path, float, "w+", shape=(GPIO_LINES, 2)))  # duty, frequency

    def duty(self, line: int) -> float:
        return float(self.pins[line, 0])

    def period_us(self, line: int) -> float:
        return float(1e6 / (self.pins[line, 1] or math.inf))


class MockPins(gpio.Pins):
    def __init__(self, path: str, **arguments: Any) -> None:
        self._mapped = np.asarray(np.memmap(path, float, "r+", shape=(GPIO_LINES, 2)))
        super().__init__(**arguments)

    def open_factory(self) -> Any:
        from gpiozero.pins.mock import MockFactory, MockPWMPin

        mapped = self._mapped

        def set_state(pin: Any, value: float) -> None:
            mapped[int(pin.info.name.removeprefix("GPIO")), 0] = int(value * 100) / 100  # as with lgpio

        def set_frequency(pin: Any, value: float | None) -> None:
            mapped[int(pin.info.name.removeprefix("GPIO")), 1] = value or 0
            MockPWMPin._set_frequency(pin, value)

        hooks = {"_set_state": set_state, "_set_frequency": set_frequency}
        return MockFactory(pin_class=type("MappedPin", (MockPWMPin,), hooks))


class Chip(Motors):
    """While "base" is silent it does not answer, and its pulses go on."""

    hardware = "MockChannels"

    def __init__(self, rig: Rig, settings: Any) -> None:
        super().__init__(rig, settings)
        self.registers = np.asarray(np.memmap(self.path, np.uint8, "w+", shape=REGISTERS + 1))
        self.reset()

    def reset(self) -> None:
        self.registers[:] = 0
        self.registers[[pca9685.MODE1, pca9685.PRESCALE]] = 0x11, 0x1E

    def step(self) -> None:
        self.registers[UNPLUGGED] = "base" in self.rig.silent
        super().step()

    def duty(self, line: int) -> float:
        on, off = pca9685.COUNTS.unpack_from(self.registers.data, pca9685.CHANNEL_0 + 4 * line)
        if off & pca9685.FULL or self.registers[pca9685.MODE1] & pca9685.SLEEP:
            return 0.0
        return 1.0 if on & pca9685.FULL else float((off - on) % pca9685.STEPS / pca9685.STEPS)

    def period_us(self, line: int) -> float:
        return 1e6 * pca9685.STEPS * (int(self.registers[pca9685.PRESCALE]) + 1) / OSCILLATOR_HZ


class MockChannels(pca9685.Channels):
    def __init__(self, path: str, **arguments: Any) -> None:
        self._path = path
        super().__init__(**arguments)

    def open_bus(self, number: int) -> Any:
        return _Bus(self._path)


class _Bus:
    """The part of smbus2's SMBus that the driver uses, with the chip's rules for its registers."""

    def __init__(self, path: str) -> None:
        self._registers = np.asarray(np.memmap(path, np.uint8, "r+"))

    def read_byte_data(self, address: int, register: int) -> int:
        if self._registers[UNPLUGGED]:
            raise OSError(121, "Remote I/O error")
        return int(self._registers[register])

    def write_byte_data(self, address: int, register: int, value: int) -> None:
        if register != pca9685.PRESCALE or self.read_byte_data(address, pca9685.MODE1) & pca9685.SLEEP:
            self.write_i2c_block_data(address, register, bytes([value]))

    def write_i2c_block_data(self, address: int, register: int, data: bytes) -> None:
        advancing = self.read_byte_data(address, pca9685.MODE1) & pca9685.AUTO_INCREMENT
        for offset, byte in enumerate(data):
            self._registers[register + offset * bool(advancing)] = byte

    def close(self) -> None:
        pass
