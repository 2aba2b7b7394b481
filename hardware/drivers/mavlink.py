"""An ArduPilot boat or rover as the base and the localizer.

The operator arms it and selects GUIDED. Tiller never does either, and the only mode that it ever sets is
HOLD, from GUIDED, at the end of a drive of its own.
"""

import cmath
import math
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address
from typing import Any, ClassVar

from tiller.common.errors import UserError
from tiller.envs.physics.drive import drive_of, feasible
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.mavlink_link import (
    ARMED_FLAG,
    MAX_READ_BYTES,
    SLOW_S,
    Codec,
    Link,
    MavlinkSettings,
    Udp,
    is_guided,
)
from tiller.hardware.drivers.parts import Base, Localizer, Parts, Pose, Speeds
from tiller.hardware.drivers.settings import PartSettings
from tiller.hardware.drivers.watchdog import TIMEOUT_S

MODES = {
    0: "MANUAL",
    1: "ACRO",
    3: "STEERING",
    4: "HOLD",
    5: "LOITER",
    10: "AUTO",
    11: "RTL",
    12: "SMART_RTL",
}
HOLD_AGAIN_S, HOLD_FOR_S = 0.4, 3.0  # while its heartbeats say that it is still in GUIDED
FIX_3D = 3
# EKF_STATUS_FLAGS: attitude, horizontal velocity and absolute position; no aiding, not started, a GPS glitch.
EKF_NEEDED, EKF_FAULTS = 1 | 2 | 16, 128 | 1024 | 1 << 15
MAX_VARIANCE, VARIANCE_FOR_S = 0.8, 1.0  # as ArduPilot's own failsafe, which a BlueBoat is sold without
DEGREES_PER_UNIT = 1e-7


def local_place(position: Any) -> complex:
    """East + i north, from LOCAL_POSITION_NED."""
    return complex(position.y, position.x)


def heading_rad(attitude: Any) -> float:
    return math.remainder(math.pi / 2 - attitude.yaw, math.tau)


def turn_radps(attitude: Any) -> float:
    """About the vertical, counter-clockwise. ATTITUDE's rates are about the tilted body's axes."""
    level = attitude.pitchspeed * math.sin(attitude.roll) + attitude.yawspeed * math.cos(attitude.roll)
    return float(-level / math.cos(attitude.pitch))


def ground_speeds(position: Any, attitude: Any) -> Speeds:
    velocity = complex(position.vy, position.vx) * cmath.rect(1, -heading_rad(attitude))
    return Speeds(velocity.real, velocity.imag, turn_radps(attitude))


class Mavlink(Base):
    settings: MavlinkSettings
    stale_s = math.inf  # the link is checked first
    stops_within_s = TIMEOUT_S
    companions: ClassVar[dict[str, str]] = {"localizer": "autopilot"}

    def __init__(self, settings: MavlinkSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        vehicle = self.robot.vehicle
        for key, does, remedy, forbidden in (
            ("turn_on_spot", "turns on the spot", "a min_turn_radius_m", not vehicle.turning_radius_m),
            ("reverse", "reverses", "no max_reverse_mps", vehicle.max_reverse_mps > 0),
        ):
            if forbidden and not getattr(settings, key):
                raise UserError(
                    f"{vehicle.name} {does}, which ArduPilot's stock gains make unstable: train for a "
                    f"vehicle file with {remedy}, or tune the autopilot and put {key} = true under [base]"
                )
        self._drive, self._link = drive_of(vehicle), parts.shared(Link)
        self._watchdog = parts.watchdog(f"{__name__}:Brake", port=settings.port)
        self._link.on_socket = self._share_socket
        self._takeovers: int | None = None  # the link's count when this drive began
        self._now_s = self._fed_s = self._held_s = self._hold_until_s = -math.inf

    def poll(self, now_s: float) -> None:
        self._now_s = now_s
        for heartbeat in (it for it in self._link.fresh if it.get_type() == "HEARTBEAT"):
            if not is_guided(heartbeat):
                self._hold_until_s = -math.inf
        heard = self._link.age_s("HEARTBEAT") == 0
        if heard and self._held_s + HOLD_AGAIN_S < now_s < self._hold_until_s:
            self._held_s = now_s
            self._link.codec.hold()

    def check(self, now_s: float) -> None:
        if self._takeovers not in (None, self._link.takeovers):
            raise Stop(f"autopilot: it was taken back, and is {self._state()}")

    def arm(self, now_s: float) -> None:
        if not is_guided(self._link.latest["HEARTBEAT"]):
            raise Stop(f"autopilot: it is {self._state()}; arm it and select GUIDED, then type arm")
        self._takeovers, self._hold_until_s = self._link.takeovers, -math.inf
        self._watchdog.arm()
        self._feed()

    def command(self, v: float, w: float, speeds: Speeds, expires_s: float) -> None:
        if self._takeovers == self._link.takeovers:
            self._feed()
            v, w = feasible(self._drive, max(v, -self.robot.vehicle.max_reverse_mps), w)
            self._link.codec.drive(float(v), float(w))

    def stop(self) -> None:
        if self._takeovers is None:
            return
        self._link.catch_up()
        ours, self._takeovers = self._takeovers == self._link.takeovers, None
        # A watchdog that has acted has also read the link, so only it knows whether the operator took over.
        lapsed = self._watchdog.now() - self._fed_s >= self._watchdog.timeout_s
        if ours and lapsed:
            self._watchdog.rest()
        else:
            if ours:
                self._link.codec.hold()
            self._watchdog.release()
        if ours:
            self._held_s, self._hold_until_s = self._now_s, self._now_s + HOLD_FOR_S

    @property
    def gyro_radps(self) -> float | None:
        attitude = self._link.latest.get("ATTITUDE")
        return attitude and turn_radps(attitude)

    def _state(self) -> str:
        heartbeat = self._link.latest["HEARTBEAT"]
        if not heartbeat.base_mode & ARMED_FLAG:
            return "disarmed"
        mode = heartbeat.custom_mode
        return "in GUIDED again" if is_guided(heartbeat) else f"in {MODES.get(mode, f'mode {mode}')}"

    def _feed(self) -> None:
        host, port = self._link.udp.peer if self._link.udp else (0, 0)
        self._fed_s = self._watchdog.now()
        self._watchdog.feed((*self._link.codec.vehicle, int(IPv4Address(host)), port))

    def _share_socket(self, descriptor: int) -> None:
        self._watchdog.pass_fds, self._watchdog.arguments["descriptor"] = (descriptor,), descriptor


class Brake:
    """In the watchdog's process. It shares the loop's link, and reads it only once the loop does not."""

    def __init__(self, port: str, descriptor: int | None = None) -> None:
        self._udp = Udp(socket.socket(fileno=os.dup(descriptor))) if descriptor else None
        self._port, self._serial = port, -1
        self._codec = Codec(self._write)
        self._driving = False

    def apply(self, values: Sequence[float]) -> None:
        """Each feed says where the vehicle is to be reached."""
        system, component, host, port = map(int, values)
        self._codec.address(system, component)
        self._driving = True
        if self._udp:
            self._udp.peer = str(IPv4Address(host)), port
        elif self._serial < 0:  # held open, the port keeps its settings and what it has received
            self._serial = os.open(self._port, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)

    def rest(self) -> None:
        if not self._driving:
            return
        self._driving = False
        messages = filter(self._codec.from_vehicle, self._codec.parse(self._read()))
        if all(is_guided(it) for it in messages if it.get_type() == "HEARTBEAT"):
            self._codec.hold()
        self._let_go()

    def close(self) -> None:
        self._let_go()
        if self._udp:
            self._udp.socket.close()

    def _let_go(self) -> None:
        """The port may be another device by the next drive."""
        if self._serial >= 0:
            os.close(self._serial)
        self._serial = -1

    def _read(self) -> bytes:
        if self._udp:
            return b"".join(data for data, _ in self._udp.read())
        with suppress(OSError):
            return os.read(self._serial, MAX_READ_BYTES)
        return b""

    def _write(self, data: bytes) -> None:
        if self._udp:
            self._udp.write(data)
        else:
            with suppress(OSError):
                os.write(self._serial, data)


class Autopilot(Localizer):
    """x is east and y is north, from where the autopilot's estimator started."""

    settings: PartSettings
    name = "autopilot"

    def __init__(self, settings: PartSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self._link = parts.shared(Link)
        self._steady_s = -math.inf  # when its variances were last low
        self.anchor: tuple[float, float, complex] | None = None  # a latitude and longitude, and their place

    def poll(self, now_s: float) -> None:
        link = self._link
        if not {"LOCAL_POSITION_NED", "ATTITUDE"} <= link.latest.keys():
            return
        position, attitude = link.latest["LOCAL_POSITION_NED"], link.latest["ATTITUDE"]
        place = local_place(position)
        self.pose = Pose(place.real, place.imag, heading_rad(attitude))
        self.speeds, self.heard_s = (
            ground_speeds(position, attitude),
            now_s - link.age_s("LOCAL_POSITION_NED"),
        )
        if link.age_s("GLOBAL_POSITION_INT") == 0:
            fix = link.latest["GLOBAL_POSITION_INT"]
            place += complex(position.vy, position.vx) * (fix.time_boot_ms - position.time_boot_ms) / 1000
            self.anchor = fix.lat * DEGREES_PER_UNIT, fix.lon * DEGREES_PER_UNIT, place

    def check(self, now_s: float) -> None:
        link = self._link
        if link.recent("GPS_RAW_INT", SLOW_S).fix_type < FIX_3D:
            raise Stop("autopilot: its GPS has no fix")
        status = link.recent("EKF_STATUS_REPORT", SLOW_S)
        if status.flags & (EKF_NEEDED | EKF_FAULTS) != EKF_NEEDED:
            raise Stop(f"autopilot: its estimator does not trust its position (flags {status.flags})")
        variances = status.velocity_variance, status.pos_horiz_variance, status.compass_variance
        if not (high := sum(not it < MAX_VARIANCE for it in variances)):
            self._steady_s = now_s
        if high > 1 or now_s - self._steady_s > VARIANCE_FOR_S:
            raise Stop("autopilot: its estimator's variance is too high")
        for name in ("LOCAL_POSITION_NED", "ATTITUDE"):
            link.recent(name, link.stale_s)

    def check_surroundings(self) -> None:
        link = self._link
        if link.age_s("FENCE_STATUS") < SLOW_S and link.latest["FENCE_STATUS"].breach_status:
            raise Stop("fence: the autopilot is outside its own")

    def raw(self, now_s: float) -> dict[str, Any]:
        if self.heard_s != now_s:
            return {}
        return {"odometry": [[now_s, *self.pose, *self.speeds.motion]]}
