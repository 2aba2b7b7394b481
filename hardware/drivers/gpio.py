"""H-bridges and servos on a Raspberry Pi's own pins, through gpiozero."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from tiller.common.errors import needs
from tiller.hardware.drivers.pi_base import PiBase, PiSettings

APT_PACKAGES = "/usr/lib/python3/dist-packages"
BRIDGE_HZ = 200
# gpiozero gives lgpio whole percents of duty, which at 50 Hz are steps of 200 us. So a servo's duty stays
# at this, and its frequency sets the pulse: 80 Hz for 1000 us, and 40 Hz for 2000.
SERVO_DUTY = 0.08


class GpioSettings(PiSettings):
    last_line: ClassVar[int] = 27
    numbering: ClassVar[str] = "GPIO number"


class Gpio(PiBase):
    packages = ("gpiozero",)
    actuator = f"{__name__}:Pins"
    settings: GpioSettings

    def actuator_arguments(self) -> dict[str, Any]:
        return {}


class Pins:
    def __init__(self, duty_lines: list[int], pulse_lines: list[int], rest_values: list[float]) -> None:
        with needs("pi"):
            from gpiozero import PWMOutputDevice
        self._factory, self._rest_values = self.open_factory(), rest_values
        with _as_os_errors():
            pins = [
                PWMOutputDevice(line, frequency=BRIDGE_HZ, pin_factory=self._factory)
                for line in (*duty_lines, *pulse_lines)
            ]
        self._pins, self._duty_count = pins, len(duty_lines)
        self._values: Sequence[float] = [0.0] * len(pins)
        self.rest()

    def open_factory(self) -> Any:
        """lgpio, the one that a Pi 5 has. It comes from apt, whose packages an environment does not see."""
        sys.path.append(APT_PACKAGES)
        try:
            from gpiozero.pins.lgpio import LGPIOFactory
        except ImportError:
            raise OSError("GPIO pins need a Raspberry Pi, with: sudo apt install python3-lgpio") from None
        finally:
            sys.path.remove(APT_PACKAGES)
        with _as_os_errors():
            return LGPIOFactory()

    def apply(self, values: Sequence[float]) -> None:
        changed = [it for it in range(len(values)) if values[it] != self._values[it]]
        self._values = [-1.0] * len(values)  # unknown, should a pin fail
        with _as_os_errors():
            for index in sorted(changed, key=values.__getitem__):  # off before on
                if index >= self._duty_count:
                    self._pins[index].frequency = 1e6 * SERVO_DUTY / values[index]
                self._pins[index].value = values[index] if index < self._duty_count else SERVO_DUTY
        self._values = values

    def rest(self) -> None:
        self.apply(self._rest_values)

    def close(self) -> None:
        for it in (*self._pins, self._factory):
            with suppress(OSError), _as_os_errors():
                it.close()


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # lgpio's errors and gpiozero's share no narrower class
        hint = "is another program using them, or are you not in the group gpio?"
        raise OSError(f"the GPIO pins cannot be set ({error}); {hint}") from None
