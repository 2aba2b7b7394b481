"""The host's end of the serial link to the board, and the sensors that come over it."""

import math
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Rangers
from tiller.hardware.drivers import stm32_protocol
from tiller.hardware.drivers.devices import SerialDevice, Stop
from tiller.hardware.drivers.parts import OutputBase, Parts, Speeds
from tiller.hardware.drivers.settings import SerialSettings
from tiller.hardware.drivers.stm32_protocol import (
    CHANNELS,
    NEUTRAL_US,
    WATCHDOG_S,
    Kind,
    State,
    Telemetry,
    fingerprint,
)

PULSE_PERIOD_S = 0.02
GYRO_RADPS_PER_COUNT = math.radians(250) / 32768
GRAVITY_SMOOTHING = 0.05
VOLTS_PER_COUNT = 3.3 / 4095
UNPLUGGED_V = 3.2  # above anything that a ranger gives, so only its pull-up resistor is left
SHARP_M_AT_1_V, SHARP_EXPONENT = 0.29988, -1.173  # the GP2Y0A21's curve
DISARMED_BECAUSE: dict[int, str] = {
    State.POWERED_UP: "it was reset",
    State.STOPPED: "it was told to stop",
    State.EXPIRED: "commands stopped reaching it",
}


class Stm32(SerialDevice, OutputBase):
    name = "board"
    stale_s = 0.15
    stops_within_s = WATCHDOG_S + PULSE_PERIOD_S
    has_rangers = True
    settings: SerialSettings

    def __init__(self, settings: SerialSettings, parts: Parts) -> None:
        OutputBase.__init__(self, settings, parts)
        SerialDevice.__init__(self, settings.port, settings.baud)
        if not 0 < len(self.outputs) <= CHANNELS:
            raise UserError(
                f"the board drives 1 to {CHANNELS} thrusters, and the hull has {len(self.outputs)}"
            )
        self.latest = Telemetry(0, 0, State.POWERED_UP, 0, None, None, None, (NEUTRAL_US,) * CHANNELS)
        self.fresh: list[Telemetry] = []  # from the last poll
        self._vehicle_name, self._fingerprint = self.robot.vehicle.name, fingerprint(self.robot.vehicle)
        self._parser = stm32_protocol.TelemetryParser()
        self._sequence = 0
        self._armed_by_s: float | None = None  # while the host wants it armed: when it must be
        self._up = np.zeros(3)

    def poll(self, now_s: float) -> None:
        self.fresh = []
        super().poll(now_s)

    def receive(self, data: bytes, now_s: float) -> None:
        self.fresh = self._parser.feed(data)
        if not self.fresh:
            return
        self.latest, self.heard_s = self.fresh[-1], now_s
        if self.latest.accel:
            self._up += GRAVITY_SMOOTHING * (self.latest.accel - self._up)
        if self.latest.state == State.ARMED:
            if self._armed_by_s is None:
                self.stop()
            else:
                self._armed_by_s = -math.inf

    def check(self, now_s: float) -> None:
        super().check(now_s)
        if self.latest.fingerprint != self._fingerprint:
            raise Stop(f"board: its firmware is not built for this {self._vehicle_name}; run make flash")
        if self._armed_by_s is not None and now_s > self._armed_by_s and self.latest.state != State.ARMED:
            was_armed = self._armed_by_s == -math.inf
            why = (
                DISARMED_BECAUSE.get(self.latest.state) if was_armed else "it did not answer the order to arm"
            )
            raise Stop(f"board: {why}")

    def arm(self, now_s: float) -> None:
        trims = [us for it in self.outputs.values() for us in (it.centre_us, it.span_us, it.deadband_us)]
        trims += [NEUTRAL_US, 0, 0] * (CHANNELS - len(self.outputs))
        self._send(Kind.ARM, stm32_protocol.ARM.pack(self.latest.time_ms, self._fingerprint, *trims))
        self._armed_by_s = now_s + WATCHDOG_S

    def command(self, v: float, w: float, speeds: Speeds, expires_s: float) -> None:
        """The board stops at `expires_s`, or after its watchdog's time if that is sooner."""
        turn = self.steering_rad(v, w) if self.robot.vehicle.steered else w
        life_ms = int(1000 * min(max(expires_s - self.heard_s, 0), WATCHDOG_S))
        self._send(Kind.COMMAND, stm32_protocol.COMMAND.pack(self.latest.time_ms, life_ms, v, turn, *speeds))

    def jog(self, channel: int, level: float) -> None:
        self._send(Kind.JOG, stm32_protocol.JOG.pack(self.latest.time_ms, channel, level))

    def stop(self) -> None:
        self._armed_by_s = None
        self._send(Kind.STOP)

    def close(self) -> None:
        self._parser = stm32_protocol.TelemetryParser()
        super().close()

    @property
    def gyro_radps(self) -> float | None:
        return self.yaw_rate(self.latest)

    def raw(self, now_s: float) -> dict[str, Any]:
        if not self.fresh:
            return {}
        stamped = [(now_s - (self.latest.time_ms - it.time_ms) / 1000, it) for it in self.fresh]
        return {
            "gyro": [(time_s, rate) for time_s, it in stamped if (rate := self.yaw_rate(it)) is not None],
            "levels": [(time_s, *self.levels(it).tolist()) for time_s, it in stamped],
            "pulses_us": self.latest.pulses_us,
        }

    def levels(self, report: Telemetry) -> Array:
        """What each output is doing, from -1 to 1."""
        pulses = zip(self.outputs.values(), report.pulses_us, strict=False)
        return np.array([output.level(pulse_us) for output, pulse_us in pulses])

    def yaw_rate(self, report: Telemetry) -> float | None:
        """The turn about gravity, so the IMU may be mounted any way up."""
        length = math.hypot(*self._up)
        if not (report.gyro and length):
            return None
        return float(self._up @ report.gyro) / length * GYRO_RADPS_PER_COUNT

    def infrared(self, rangers: Rangers) -> tuple[float, float]:
        """The left and right ranges in metres. Nothing in range is infinity."""
        if not self.latest.rangers:
            raise Stop("infrared: the board's converter does not answer")
        ranges = []
        for side, counts in zip(("left", "right"), self.latest.rangers, strict=True):
            volts = max(counts, 1) * VOLTS_PER_COUNT
            if volts > UNPLUGGED_V:
                raise Stop(f"infrared: the {side} ranger is unplugged")
            distance = SHARP_M_AT_1_V * volts**SHARP_EXPONENT
            ranges.append(max(distance, rangers.min_range_m) if distance < rangers.range_m else math.inf)
        return ranges[0], ranges[1]

    def _send(self, kind: Kind, payload: bytes = b"") -> None:
        self._sequence += 1
        self.send(stm32_protocol.encode(kind, self._sequence, payload))
