"""The connection to an ArduPilot boat or rover, over a serial port or UDP."""

import errno
import math
import re
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tiller.common.errors import UserError, needs
from tiller.hardware.drivers.devices import REOPEN_S, Device, SerialDevice, Stop
from tiller.hardware.drivers.settings import SerialSettings
from tiller.hardware.runtime.robot import Robot

UDP_ADDRESS = re.compile(r"udp(in|out):([\w.-]+):(\d{1,5})")
MAX_READ_BYTES = 1 << 14  # at one poll, so that a flood cannot hold up the loop
# From MAVLink's common.xml, and ArduPilot's Rover/mode.h.
ARDUPILOT, ROVER_TYPES, ARMED_FLAG = 3, (10, 11), 128
ONBOARD_CONTROLLER, ONBOARD_COMPUTER, NO_AUTOPILOT, ACTIVE = 18, 191, 8, 4
SET_MODE, SET_MESSAGE_INTERVAL, CUSTOM_MODE_FLAG = 176, 511, 1
BODY_FRAME, SPEED_AND_YAW_RATE = 8, 0x5E7
HOLD, GUIDED = 4, 15
# What it is asked to send, and how many times a second. It sends FENCE_STATUS only while its fence is on.
RATES_HZ = {
    "LOCAL_POSITION_NED": 10,
    "ATTITUDE": 10,
    "HEARTBEAT": 5,
    "GPS_RAW_INT": 5,
    "EKF_STATUS_REPORT": 5,
    "GLOBAL_POSITION_INT": 2,
    "FENCE_STATUS": 2,
}
SLOW_S = 2.5  # the silence allowed of a message that may come only once a second
SLOWED_GAP_S = 0.22  # between positions: a ground station or a restart has undone the rates
ASK_AGAIN_S = 2.0
# The most that each field of these can be, in metres, radians and seconds.
LIMITS: dict[str, dict[str, float]] = {
    "LOCAL_POSITION_NED": {"x": 1e7, "y": 1e7, "vx": 100, "vy": 100},
    "ATTITUDE": {"roll": 7, "pitch": 7, "yaw": 7, "pitchspeed": 100, "yawspeed": 100},
}


class MavlinkSettings(SerialSettings):
    """`port` is a serial port, udpin:HOST:PORT to listen, or udpout:HOST:PORT to call."""

    system_id: Annotated[int, Field(ge=1, le=255)] | None = None  # None is the only vehicle on the link
    turn_on_spot: bool = False
    reverse: bool = False

    @model_validator(mode="after")
    def _check_port(self) -> Self:
        address = UDP_ADDRESS.fullmatch(self.port)
        if not (self.port.startswith("/") or (address and 0 < int(address[3]) < 1 << 16)):
            raise ValueError(
                f"port is a serial port's path, udpin:HOST:PORT or udpout:HOST:PORT, not {self.port!r}"
            )
        return self


def dialect() -> Any:
    with needs("mavlink"):
        from pymavlink.dialects.v20 import ardupilotmega
    return ardupilotmega


def is_rover(message: Any) -> bool:
    """Mode numbers mean other things on a copter or a plane."""
    return (
        message.get_type() == "HEARTBEAT" and message.autopilot == ARDUPILOT and message.type in ROVER_TYPES
    )


def is_guided(heartbeat: Any) -> bool:
    return bool(heartbeat.base_mode & ARMED_FLAG and heartbeat.custom_mode == GUIDED)


def is_sound(message: Any) -> bool:
    """One wild speed would stay in all that is reckoned from it. NaN is within no limit."""
    return all(abs(getattr(message, key)) <= it for key, it in LIMITS.get(message.get_type(), {}).items())


class Codec:
    """Speaks as the vehicle's own onboard computer, so that its ground station's failsafe still works."""

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.write = write
        self.mav = dialect().MAVLink(self, 1, ONBOARD_COMPUTER)
        self.mav.robust_parsing = True
        self.vehicle = 0, 0  # its system and component

    def address(self, system: int, component: int) -> None:
        self.vehicle, self.mav.srcSystem = (system, component), system

    def parse(self, data: bytes) -> list[Any]:
        return self.mav.parse_buffer(data) or []

    def from_vehicle(self, message: Any) -> bool:
        return (message.get_srcSystem(), message.get_srcComponent()) == self.vehicle

    def command(self, number: int, first: float, second: float) -> None:
        self.mav.command_long_send(*self.vehicle, number, 0, first, second, 0, 0, 0, 0, 0)

    def drive(self, v: float, w: float) -> None:
        """ArduPilot turns clockwise."""
        position, velocity, acceleration = (0, 0, 0), (v, 0, 0), (0, 0, 0)
        self.mav.set_position_target_local_ned_send(
            0, *self.vehicle, BODY_FRAME, SPEED_AND_YAW_RATE, *position, *velocity, *acceleration, 0, -w
        )

    def hold(self) -> None:
        """Zero alone lasts 3 s, and then a boat loiters under power. Twice, since a packet may be lost."""
        for _ in range(2):
            self.drive(0.0, 0.0)
            self.command(SET_MODE, CUSTOM_MODE_FLAG, HOLD)


class Udp:
    """`peer` is where packets go."""

    def __init__(self, channel: socket.socket) -> None:
        self.socket, self.peer = channel, ("0.0.0.0", 0)
        channel.setblocking(False)

    def read(self) -> list[tuple[bytes, Any]]:
        """Each packet that has come, and its sender."""
        packets, size = [], 0
        with suppress(OSError):
            while size < MAX_READ_BYTES:
                packets.append(self.socket.recvfrom(1 << 16))
                size += len(packets[-1][0]) + 1
        return packets

    def write(self, data: bytes) -> None:
        if self.peer[1]:
            with suppress(OSError):  # the silence that follows is what stops the drive
                self.socket.sendto(data, self.peer)


class Link(SerialDevice):
    """`latest` holds the vehicle's last message of each type, and `fresh` those of the last poll."""

    name = "autopilot"
    stale_s = 0.5
    packages = ("pymavlink", "pyserial")  # type: ignore[assignment]
    codec: Codec

    def __init__(self, robot: Robot) -> None:
        if not isinstance(robot.base, MavlinkSettings):
            raise UserError('an autopilot\'s position needs a [base] of kind = "mavlink"')
        super().__init__(robot.base.port, robot.base.baud)
        self._settings = robot.base
        self.udp: Udp | None = None
        self.on_socket: Callable[[int], None] = lambda descriptor: None
        self.latest: dict[str, Any] = {}
        self.fresh: list[Any] = []
        self.takeovers = 0  # heartbeats so far that were not armed and in GUIDED
        self._heard_at_s: dict[str, float] = {}
        self._now_s = self._beat_s = self._asked_s = self._stranger_s = self._bind_s = -math.inf
        self._unsound_s = -math.inf
        self._listening = self._bound = False

    def open(self) -> None:
        if not hasattr(self, "codec"):
            self.codec = Codec(self._write)
        if not (address := UDP_ADDRESS.fullmatch(self._settings.port)):
            super().open()
            return
        if not self.udp:
            self.udp = Udp(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            self.on_socket(self.udp.socket.fileno())
        try:
            where, self._listening = (socket.gethostbyname(address[2]), int(address[3])), address[1] == "in"
            if self._listening:
                self.udp.socket.bind(where)
            else:
                self.udp.peer = where
        except OSError as error:
            hint = "; give this program an endpoint of its own" if error.errno == errno.EADDRINUSE else ""
            self.trouble = f"cannot open {self._settings.port}: {error.strerror}{hint}"
            raise OSError(f"{self.name}: {self.trouble}") from None
        self._bound, self.trouble = True, ""

    def poll(self, now_s: float) -> None:
        self.fresh, self._now_s = [], now_s
        if not self.udp:
            super().poll(now_s)
        elif self._bound:
            for data, sender in self.udp.read():
                heard = len(self.fresh)
                self.receive(data, now_s)
                if self._listening and len(self.fresh) > heard:
                    self.udp.peer = sender
        elif now_s - self._bind_s >= REOPEN_S:
            self._bind_s = now_s
            with suppress(OSError):
                self.open()
        if now_s - self._beat_s >= 1:  # a router learns from it where this computer is
            self._beat_s = now_s
            self.codec.mav.heartbeat_send(ONBOARD_CONTROLLER, NO_AUTOPILOT, 0, 0, ACTIVE)
        slowed = any(self.age_s(name) > SLOW_S for name in RATES_HZ if name != "FENCE_STATUS")
        slowed |= self.age_s("LOCAL_POSITION_NED") > SLOWED_GAP_S or self._asked_s == -math.inf
        if self.latest and slowed and now_s - self._asked_s >= ASK_AGAIN_S:
            self._asked_s = now_s
            for name, rate_hz in RATES_HZ.items():
                self.codec.command(
                    SET_MESSAGE_INTERVAL, getattr(dialect(), f"MAVLINK_MSG_ID_{name}"), 1e6 / rate_hz
                )

    def receive(self, data: bytes, now_s: float) -> None:
        for message in self.codec.parse(data):
            if is_rover(message) and self._settings.system_id in (None, message.get_srcSystem()):
                if not self.latest:
                    self.codec.address(message.get_srcSystem(), message.get_srcComponent())
                elif not self.codec.from_vehicle(message):
                    self._stranger_s = now_s
            if not (self.codec.from_vehicle(message) and any(self.codec.vehicle)):
                continue
            if not is_sound(message):
                self._unsound_s = now_s
            else:
                self.fresh.append(message)
                self.latest[message.get_type()] = message
                self.heard_s = self._heard_at_s[message.get_type()] = now_s
                self.takeovers += message.get_type() == "HEARTBEAT" and not is_guided(message)

    def check(self, now_s: float) -> None:
        if not (self.latest or self.trouble):
            raise Stop(f"autopilot: no ArduPilot boat or rover has been heard on {self._settings.port}")
        Device.check(self, now_s)
        if now_s - self._stranger_s < SLOW_S:
            raise Stop("autopilot: two vehicles are on this link; give system_id under [base]")
        if now_s - self._unsound_s < self.stale_s:
            raise Stop("autopilot: its position, speed or attitude is no possible number")
        self.recent("HEARTBEAT", SLOW_S)

    def close(self) -> None:
        super().close()
        if self.udp:
            self.udp.socket.close()

    def catch_up(self) -> None:
        """Read whatever has come since the last poll."""
        if self.latest:
            self.poll(self._now_s)

    def age_s(self, name: str) -> float:
        return self._now_s - self._heard_at_s.get(name, -math.inf)

    def recent(self, name: str, within_s: float) -> Any:
        if self.age_s(name) > within_s:
            raise Stop(f"autopilot: no {name} " + (f"for {within_s:g} s" if name in self.latest else "yet"))
        return self.latest[name]

    def _write(self, data: bytes) -> None:
        (self.udp.write if self.udp else self.send)(data)
