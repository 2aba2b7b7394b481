"""A stand-in for ArduPilot Rover, which speaks real MAVLink on loopback or on a pseudo-terminal.

It follows Rover's source: targets count only in GUIDED, last 3 s, and are capped at WP_SPEED; a boat then
loiters under power; and until a rate is asked for, little but a heartbeat comes, once a second.
"""

import cmath
import math
import socket
from typing import Any

from tiller.hardware.drivers.mavlink_link import GUIDED, UDP_ADDRESS, Udp, dialect
from tiller.hardware.rig.rig import Rig, World
from tiller.hardware.rig.stand_ins import BaseStandIn
from tiller.hardware.runtime.mission_file import degrees_of

ORIGIN = 47.0, 8.5  # of the world's x and y
ESTIMATOR_ORIGIN = 2.0 + 1.5j  # where the autopilot happened to start
TARGET_LASTS_MS = 3000
LOITER_MPS = 0.2
HEALTHY_FLAGS = 831  # as in a log of Rover 4.7


class OpenWater(World):
    """Where a boat with its motors off drifts on, and its GPS errs."""

    gps_error = 0j

    def coast(self) -> None:
        """One step on."""


class Ardupilot(BaseStandIn):
    """It starts armed and in GUIDED, as an operator leaves it. Tests set the public attributes."""

    def __init__(self, rig: Rig, settings: Any) -> None:
        super().__init__(rig, settings)
        self._udp: Udp | None = None
        if UDP_ADDRESS.fullmatch(settings.port):
            self._udp = Udp(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            self._udp.socket.bind(("127.0.0.1", 0))
            port = f"udpout:127.0.0.1:{self._udp.socket.getsockname()[1]}"
            self.settings = settings.model_copy(update={"port": port})
        else:
            self.plug_in("base")
        self._mavlink = dialect()
        self.mav = self._mavlink.MAVLink(self, settings.system_id or 1, 1)
        self.mav.robust_parsing = True
        self.armed, self.mode, self.deaf = True, GUIDED, False
        self.fix_type, self.ekf_flags, self.variances = 3, HEALTHY_FLAGS, (0.03, 0.02, 0.01)
        self.breached: bool | None = None  # None is a fence that is off
        self.heard: list[Any] = []
        self.target, self._target_ms = (0.0, 0.0), -math.inf
        self.intervals_ms = {"HEARTBEAT": 1000.0}
        self._sent_ms: dict[str, float] = {}
        self._velocity = 0j

    def select(self, mode: int) -> None:
        """As the operator's switch does."""
        self.mode, self.target, self._target_ms = mode, (0.0, 0.0), -math.inf
        self._report("HEARTBEAT")

    def step(self) -> None:
        rig, world = self.rig, self.rig.world
        for message in self.mav.parse_buffer(self._read()) or []:
            if not self.deaf:
                self.heard.append(message)
                self._obey(message)
        if math.inf > rig.stepped_ms - self._target_ms > TARGET_LASTS_MS:
            self.target = LOITER_MPS * (rig.robot.vehicle.drive == "thrusters"), 0.0
        before = world.place
        if self.armed and self.mode == GUIDED and self._target_ms > -math.inf:
            world.drive(*self.target)
        elif isinstance(world, OpenWater):
            world.coast()
        else:
            world.drive(0.0, 0.0)
        self._velocity = (world.place - before) * 1000 / world.step_ms
        for name, interval_ms in self.intervals_ms.items():
            if rig.stepped_ms - self._sent_ms.get(name, -math.inf) >= interval_ms:
                self._sent_ms[name] = rig.stepped_ms
                self._report(name)

    @property
    def moving(self) -> bool:
        return self.armed and self.mode == GUIDED and any(self.target)

    def close(self) -> None:
        if self._udp:
            self._udp.socket.close()

    def write(self, data: bytes) -> None:
        if not self._udp:
            self.rig.send("base", data)
        elif "base" not in self.rig.silent:
            self._udp.write(data)

    def _read(self) -> bytes:
        if not self._udp:
            return self.rig.wires["base"].read()
        packets = self._udp.read()
        if packets:
            self._udp.peer = packets[-1][1]
        return b"".join(data for data, _ in packets)

    def _obey(self, message: Any) -> None:
        """By the dialect's own names, so that a wrong number in the driver shows."""
        names, kind = self._mavlink, message.get_type()
        if getattr(message, "target_system", None) not in (0, self.mav.srcSystem):
            return
        if kind == "SET_POSITION_TARGET_LOCAL_NED" and self.mode == GUIDED:
            used = {
                it
                for it in ("X", "VX", "AX", "YAW", "YAW_RATE")
                if not message.type_mask & getattr(names, f"POSITION_TARGET_TYPEMASK_{it}_IGNORE")
            }
            if message.coordinate_frame == names.MAV_FRAME_BODY_NED and used == {"VX", "YAW_RATE"}:
                speed = min(math.hypot(message.vx, message.vy), self.rig.robot.vehicle.max_speed_mps)
                self.target = math.copysign(speed, message.vx), -message.yaw_rate
                self._target_ms = self.rig.stepped_ms
        elif kind == "COMMAND_LONG":
            if message.command == names.MAV_CMD_SET_MESSAGE_INTERVAL:
                self.intervals_ms[names.mavlink_map[int(message.param1)].msgname] = message.param2 / 1000
            elif (
                message.command == names.MAV_CMD_DO_SET_MODE
                and int(message.param1) & names.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED
            ):
                self.select(int(message.param2))
            self.mav.command_ack_send(message.command, names.MAV_RESULT_ACCEPTED)

    def _report(self, name: str) -> None:
        mav, names, world, now_ms = self.mav, self._mavlink, self.rig.world, self.rig.stepped_ms
        place, velocity = (
            world.place + (world.gps_error if isinstance(world, OpenWater) else 0),
            self._velocity,
        )
        latitude, longitude = (round(it * 1e7) for it in degrees_of(place, ORIGIN))
        if name == "HEARTBEAT":
            flags = names.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED | names.MAV_MODE_FLAG_SAFETY_ARMED * self.armed
            kind = names.MAV_TYPE_SURFACE_BOAT, names.MAV_AUTOPILOT_ARDUPILOTMEGA
            mav.heartbeat_send(*kind, flags, self.mode, names.MAV_STATE_ACTIVE)
        elif name == "LOCAL_POSITION_NED":
            local = place - ESTIMATOR_ORIGIN
            mav.local_position_ned_send(now_ms, local.imag, local.real, 0, velocity.imag, velocity.real, 0)
        elif name == "ATTITUDE":
            mav.attitude_send(
                now_ms, 0, 0, cmath.phase(cmath.rect(1, math.pi / 2 - world.heading)), 0, 0, -world.yaw_radps
            )
        elif name == "GLOBAL_POSITION_INT":
            north, east = round(100 * velocity.imag), round(100 * velocity.real)
            course = round(100 * (90 - math.degrees(world.heading))) % 36000
            mav.global_position_int_send(now_ms, latitude, longitude, 0, 0, north, east, 0, course)
        elif name == "GPS_RAW_INT":
            mav.gps_raw_int_send(1000 * now_ms, self.fix_type, latitude, longitude, 0, 121, 200, 0, 0, 10)
        elif name == "EKF_STATUS_REPORT":
            speed, position, compass = self.variances
            mav.ekf_status_report_send(self.ekf_flags, speed, position, 0.01, compass, 0)
        elif name == "FENCE_STATUS" and self.breached is not None:
            mav.fence_status_send(
                self.breached, self.breached, names.FENCE_BREACH_BOUNDARY * self.breached, 0
            )
