"""What the bases on a Raspberry Pi share: each output is an H-bridge, or a line of servo pulses.

Neither stops by itself, so the watchdog process owns the lines, and the loop only sends it their values.
"""

import math
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Self

from pydantic import Discriminator, Field, Tag, model_validator

from tiller.common.errors import UserError
from tiller.envs.physics.drive import drive_of, feasible
from tiller.hardware.drivers.parts import OutputBase, Parts, Speeds
from tiller.hardware.drivers.settings import PartSettings, Setting
from tiller.hardware.drivers.watchdog import TIMEOUT_S

PULSE_PERIOD_S = 0.025  # the longest that a line of pulses takes to show a new value
STILL_LEVEL = 0.01  # a smaller level is rest, and gets no share of the deadband
OUTPUT_NAMES = ("left", "right", "motor", "steering")

Line = Annotated[int, Field(ge=0)]  # a GPIO pin, or a channel of a PCA9685


class Bridge(Setting):
    """One motor on an H-bridge. Without `pwm`, the two direction lines carry the duty themselves."""

    forward: Line
    backward: Line
    pwm: Line | None = None
    min_duty: Annotated[float, Field(ge=0, lt=1)] = 0.0  # at which the motor starts to turn the wheel
    max_duty: Annotated[float, Field(gt=0, le=1)] = 0.6  # which gives the vehicle's max_speed_mps

    @model_validator(mode="after")
    def _check_duties(self) -> Self:
        if self.min_duty >= self.max_duty:
            raise ValueError("min_duty must be less than max_duty")
        return self

    @property
    def lines(self) -> list[int]:
        return [self.forward, self.backward, *([] if self.pwm is None else [self.pwm])]

    def duties(self, level: float) -> list[float]:
        """For each of its lines."""
        duty = self.min_duty + abs(level) * (self.max_duty - self.min_duty) if level else 0.0
        ways = [float(level > 0), float(level < 0)]
        return [way * duty for way in ways] if self.pwm is None else [*ways, duty]


Wiring = Annotated[
    Annotated[Line, Tag("pulses")] | Annotated[Bridge, Tag("bridge")],
    Discriminator(lambda value: "bridge" if isinstance(value, dict | Bridge) else "pulses"),
]


class PiSettings(PartSettings):
    last_line: ClassVar[int]
    numbering: ClassVar[str]

    left: Wiring | None = None
    right: Wiring | None = None
    motor: Wiring | None = None
    steering: Line | None = None
    standby: Line | None = None  # held high only while a motor is driven

    @model_validator(mode="after")
    def _check_lines(self) -> Self:
        lines = [] if self.standby is None else [self.standby]
        for wiring in self.wired.values():
            lines += wiring.lines if isinstance(wiring, Bridge) else [wiring]
        for line in lines:
            if line > self.last_line:
                raise ValueError(f"there is no {self.numbering} {line}; the last is {self.last_line}")
            if lines.count(line) > 1:
                raise ValueError(f"two wires are on {self.numbering} {line}")
        return self

    @property
    def wired(self) -> dict[str, int | Bridge]:
        return {name: wiring for name in OUTPUT_NAMES if (wiring := getattr(self, name)) is not None}


class PiBase(OutputBase):
    """Its actuator takes `duty_lines`, `pulse_lines` and their `rest_values`: duties, then microseconds."""

    stale_s = math.inf  # the watchdog answers for it
    stops_within_s = TIMEOUT_S + PULSE_PERIOD_S
    actuator: ClassVar[str]
    settings: PiSettings

    def __init__(self, settings: PiSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        vehicle, self._wired = self.robot.vehicle, settings.wired
        if vehicle.drive == "thrusters":
            raise UserError(f"a {settings.kind} base drives wheels, and the vehicle {vehicle.name} is a boat")
        if self._wired.keys() != self.outputs.keys():
            raise UserError(f"[base] must have {' and '.join(self.outputs)}, for a {vehicle.drive} vehicle")
        if not (vehicle.steered or vehicle.wheel_track_m):
            raise UserError(f"the base needs wheel_track_m, and the vehicle {vehicle.name} has none")
        for name, wiring in self._wired.items():
            if isinstance(wiring, Bridge):
                if name in self.robot.outputs:
                    raise UserError(f"outputs.{name}: an H-bridge takes min_duty and max_duty, in [base]")
                del self.outputs[name]
        self._drive, self._levels = drive_of(vehicle), [0.0, 0.0]
        self._duty_lines = [line for it in self._bridges().values() for line in it.lines]
        self._duty_lines += [] if settings.standby is None else [settings.standby]
        self._watchdog = parts.watchdog(
            self.actuator,
            duty_lines=self._duty_lines,
            pulse_lines=[self._wired[name] for name in self.outputs],
            rest_values=self._values(self._levels),
            **self.actuator_arguments(),
        )

    @abstractmethod
    def actuator_arguments(self) -> dict[str, Any]: ...

    def arm(self, now_s: float) -> None:
        self._watchdog.arm()

    def command(self, v: float, w: float, speeds: Speeds, expires_s: float) -> None:
        vehicle, drive = self.robot.vehicle, self._drive
        if vehicle.steered:
            self._set([v / drive.top_speed_mps, self.steering_rad(v, w) / vehicle.steering_lock_rad])
        else:
            v, w = feasible(drive, v, w)
            self._set([(v + side * w * drive.wheel_arm_m) / drive.top_speed_mps for side in (-1, 1)])

    def jog(self, channel: int, level: float) -> None:
        self._set([level * (channel == it) for it in range(len(self._wired))])

    def stop(self) -> None:
        self._levels = [0.0, 0.0]
        self._watchdog.rest()
        self._watchdog.rest_here_if_dead()

    def reverse(self, name: str) -> None:
        if isinstance(bridge := self._wired[name], Bridge):
            swapped = {"forward": bridge.backward, "backward": bridge.forward}
            self._wired[name] = bridge.model_copy(update=swapped)
        else:
            super().reverse(name)

    def tables(self) -> dict[str, dict[str, Any]]:
        return super().tables() | {"base": self._bridges()}

    def raw(self, now_s: float) -> dict[str, Any]:
        return {"levels": [(now_s, *self._levels)]}

    def _bridges(self) -> dict[str, Bridge]:
        return {name: it for name, it in self._wired.items() if isinstance(it, Bridge)}

    def _set(self, levels: list[float]) -> None:
        self._levels = [min(max(float(it), -1.0), 1.0) if abs(it) >= STILL_LEVEL else 0.0 for it in levels]
        self._watchdog.feed(self._values(self._levels))

    def _values(self, levels: list[float]) -> list[float]:
        duties: dict[int | None, float] = {self.settings.standby: float(any(levels))}
        pulses_us = []
        for (name, wiring), level in zip(self._wired.items(), levels, strict=True):
            if isinstance(wiring, Bridge):
                duties |= zip(wiring.lines, wiring.duties(level), strict=True)
            else:
                pulses_us.append(self.outputs[name].pulse_us(level))
        return [*(duties[line] for line in self._duty_lines), *pulses_us]
