"""What every drive has in common: a robot's devices, a standing decision, the speed cap and the guard."""

import cmath
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.interface import Interface
from tiller.envs.vehicles import Rangers, lidar_of
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Host, Localizer, Part, Parts, Pose, Scanner, Speeds
from tiller.hardware.guard import STOPPED, Guard, Motion
from tiller.hardware.runtime.cruiser import Cruiser
from tiller.hardware.runtime.robot import Robot
from tiller.policies import Pilot, load_driver
from tiller.policies.pilot import CLASSICAL

if TYPE_CHECKING:
    from tiller.hardware.drivers.cameras import Feed

RANGER_REFRESH_S = 0.04
# A camera robot that is held for longer is disarmed: it may be in someone's hands when its view comes back.
LONGEST_HOLD_S = 0.5
TOO_NEAR_SHARE = 1.2  # of a ranger's shortest range, under which near things look far


class Mission:
    """This one has only a base, and stands still. Any method may raise `Stop`, and none opens a device."""

    tick_s = 0.04  # between polls of the sensors, each of which sends the base a command
    period_s = tick_s  # between decisions

    def __init__(self, robot: Robot, host: Host | None) -> None:
        self.robot, self.parts = robot, Parts(robot, host)
        self.base = self.parts.base = self.parts.add("base")
        self.devices = self.parts.devices
        self.feed: Feed | None = None
        self.guarding = False
        self._commanded_s: float | None = None  # while a drive is under way
        self._scanner: Scanner | None = None
        self._localizer: Localizer | None = None
        self._rangers: Rangers | None = None
        self._infrared = math.inf, math.inf
        self._guard: Guard | None = None
        self._origin = 0j, 0.0  # of this drive, in the reckoning's frame
        self._decision, self._held_because = STOPPED, ""

    def add_lidar(self) -> None:
        lidar_of(self.robot.vehicle)
        self._scanner = self.parts.scanner = self.parts.add("lidar")
        self._guard = Guard(self.robot.vehicle, period=self.tick_s)

    def add_rangers(self) -> None:
        self._rangers = self.robot.vehicle.rangers
        self._guard = Guard(self.robot.vehicle, period=RANGER_REFRESH_S + self.tick_s)

    def add_localizer(self) -> None:
        self._localizer = self.parts.localizer = self.parts.add("localizer")

    def sense(self, now_s: float) -> None:
        self.parts.reckoning.advance(now_s, self.base.gyro_radps)
        for device in self.devices:
            device.poll(now_s)

    def check(self, now_s: float) -> None:
        """Every reading must be fresh and sound."""
        for device in self.devices:
            device.check(now_s)
        if self._rangers:
            self._infrared = self.base.infrared(self._rangers)

    def check_surroundings(self) -> None:
        """The vehicle must be where it may drive. On the bench it need not be."""
        if self._rangers and (nearest_m := min(self._infrared)) <= TOO_NEAR_SHARE * self._rangers.min_range_m:
            raise Stop(f"guard: an obstacle is {nearest_m:.2f} m from a ranger")
        localizer = self._localizer
        placed = localizer and (self._commanded_s is not None or not localizer.restarts)
        if localizer and placed and not self.parts.fence.allows(localizer.pose.place):
            raise Stop("fence: the vehicle is outside it, at ({:.2f}, {:.2f})".format(*localizer.pose))
        for part in self._parts():
            part.check_surroundings()

    def begin(self, now_s: float) -> None:
        """A drive is about to start."""
        self._decision, self._held_because, self.guarding = STOPPED, "", False
        self._origin = self.parts.reckoning.place, self.parts.reckoning.heading
        if self._guard:
            self._guard.reset()
        for part in self._parts():
            part.begin(now_s)

    def rehearse(self, now_s: float) -> None:
        self.decide(now_s)

    def decide(self, now_s: float) -> dict[str, Any]:
        """Make the standing decision. Returns what the log keeps of it."""
        return {}

    def command(self, now_s: float) -> Motion:
        """The speed and turn rate for the base: the standing decision, under the guard."""
        allowed, velocity = self._decision, self.speeds.motion
        elapsed_s = None if self._commanded_s is None else max(now_s - self._commanded_s, 0.0)
        if self._guard and self._scanner:
            time_s, ranges, angles = self._scanner.scan
            age_s = max(now_s - time_s, 0.0)
            allowed = self._guard.limit(
                allowed, ranges=ranges, angles=angles, velocity=velocity, elapsed_s=elapsed_s, age_s=age_s
            )
        elif self._guard:
            allowed = self._guard.limit_among(allowed, self._ranger_points(), velocity, elapsed_s)
        self.guarding, self._commanded_s = allowed != self._decision, now_s
        self.parts.reckoning.tell(allowed, now_s)
        return allowed

    def stop(self, now_s: float) -> None:
        self.base.stop()
        self._commanded_s = None
        self.parts.reckoning.tell(STOPPED, now_s)

    def capped(self, v: float, w: float) -> Motion:
        """The same curve, no faster than the cap, or than the vehicle may reverse."""
        if v < (least_mps := -self.robot.vehicle.max_reverse_mps):
            v, w = least_mps, w * least_mps / v if self.robot.vehicle.steered else w
        cap_mps, spin_mps = self.speed_cap_mps, abs(w) * self.robot.vehicle.wheel_track_m / 2
        share = cap_mps / max(abs(v), spin_mps, cap_mps)
        return v * share, w * share

    @property
    def speed_cap_mps(self) -> float:
        return self.robot.speed_cap_mps

    @property
    def reason(self) -> str | None:
        """Why the last command holds the vehicle back."""
        if self._guard and self._guard.reason and not self._held_because:
            return f"guard: {self._guard.reason}"
        return self._held_because or None

    @property
    def speeds(self) -> Speeds:
        return self.parts.speeds

    @property
    def pose(self) -> Pose | None:
        """Once it is known."""
        if self._localizer:
            return self._localizer.pose if self._localizer.knows_heading else None
        place, turn = self.parts.reckoning.moved_since(*self._origin)
        return Pose(place.real, place.imag, turn)

    def raw(self, now_s: float) -> dict[str, Any]:
        """What the devices measured at this tick."""
        readings: dict[str, Any] = {"infrared": self._infrared} if self._rangers else {}
        for device in self.devices:
            readings |= device.raw(now_s)
        return readings

    def status(self) -> str:
        """The present readings, on one line."""
        rate = self._localizer.speeds.yaw_radps if self._localizer else self.base.gyro_radps
        facts = ["at ({:.2f}, {:.2f}) m".format(*self._localizer.pose)] if self._localizer else []
        facts.append("no IMU" if rate is None else f"turning {math.degrees(rate):+.0f} deg/s")
        if self._scanner:
            seen = self._scanner.points[np.isfinite(self._scanner.points)]
            nearest = seen[np.abs(seen).argmin()] if len(seen) else complex(math.inf)
            facts.append(f"nearest {abs(nearest):.2f} m at {math.degrees(cmath.phase(nearest)):+.0f} deg")
        if self._rangers:
            facts.append("infrared {:.2f} m left, {:.2f} m right".format(*self._infrared))
        if self.feed:
            facts.append(f"picture of brightness {self.feed.frame().mean():.0f}")
        return ", ".join(facts)

    def sights(self) -> dict[str, tuple[Array, Array]]:
        """For each ranging sensor: its ranges, and their angles to the left of straight ahead."""
        sights = {"lidar": self._scanner.scan[1:]} if self._scanner else {}
        if self._rangers:
            sights["infrared"] = np.array(self._infrared), np.radians([45, -45])  # each stands for its side
        return sights

    def _parts(self) -> list[Part]:
        return [device for device in self.devices if isinstance(device, Part)]

    def _ranger_points(self) -> Array:
        """What each ranger sees, as x + iy in the car's frame, or NaN."""
        assert self._rangers
        return np.array(self._rangers.points(*self._infrared))


class PolicyMission(Mission, ABC):
    """A policy makes the decisions."""

    def __init__(self, robot: Robot, host: Host | None, pilot: Pilot) -> None:
        # Spelled out for the log, so that a replay holds any other policy to the same task and rate.
        super().__init__(robot.changed(task=pilot.interface.task, rate_hz=1 / pilot.period), host)
        self.pilot, self.period_s = pilot, pilot.period
        self._free_s = -math.inf  # when the pilot last had no reason to hold still
        if needs_camera(pilot.interface) and robot.camera and robot.lens:
            self.feed = self.parts.host.feed(robot.camera, robot.camera.capturing(robot.lens))
            self.devices.append(self.feed)

    def begin(self, now_s: float) -> None:
        super().begin(now_s)
        self.pilot.reset()
        self._free_s = now_s

    def rehearse(self, now_s: float) -> None:
        self._free_s = -math.inf  # so that any reason to hold is a reason not to arm
        super().rehearse(now_s)

    def decide(self, now_s: float) -> dict[str, Any]:
        if (readings := self.readings(now_s)) is None:
            self._decision = STOPPED
            return {}
        if self.feed:
            readings["image"] = self.feed.frame()
        action = self.pilot.act(**readings)
        self._held_because = f"pilot: {self.pilot.reason}" if self.pilot.reason else ""
        if not (self.feed and self._held_because) or self.pilot.waiting:
            self._free_s = now_s
        elif now_s - self._free_s > LONGEST_HOLD_S:
            raise Stop(self._held_because)
        self.adopt(action)
        return {"readings": readings, "action": action}

    @abstractmethod
    def readings(self, now_s: float) -> dict[str, Any] | None:
        """The keywords of `pilot.act`, but for the image. None if there is nothing to do."""

    def adopt(self, action: tuple[float, ...]) -> None:
        """Take the policy's answer as the standing decision."""
        self._decision = self.capped(*action)


def load_pilot(robot: Robot) -> Pilot:
    """Refuses a policy that does not fit the robot."""
    policy = load_driver(robot.policy, robot.task or _usual_task(robot), robot.vehicle)
    try:
        if policy.interface.task == "car2d":
            policy = Cruiser(policy, robot.cruise_mps)
        period_s, vehicle = robot.rate_hz and 1 / robot.rate_hz, robot.vehicle
        radius_m = robot.goal_radius_m if policy.interface.task == "navigate" else None
        tape = robot.tape if policy.interface.task == "line" else None
        pilot = Pilot(policy, period_s, robot.lens, vehicle=vehicle, goal_radius=radius_m, tape=tape)
        if needs_camera(policy.interface) and not (robot.camera and robot.lens):
            raise UserError("it reads a camera, and there is no [camera]")
        return pilot
    except UserError as error:
        raise UserError(f"{robot.policy} does not fit the robot file: {error}") from None


def needs_camera(interface: Interface) -> bool:
    return interface.task != "navigate" or "image" in interface.observation


def _usual_task(robot: Robot) -> str | None:
    """A policy file knows its own."""
    if robot.policy not in CLASSICAL:
        return None
    return "navigate" if robot.lidar or "car2d" not in CLASSICAL[robot.policy] else "car2d"
