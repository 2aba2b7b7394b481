"""A robot is four parts: a base, a scanner, a localizer and goals. kinds.py lists the devices for each.

A part's `settings` annotation is the model of its section in the robot file. The loop polls and checks
the parts in the order above, so each may read those before it. Any method may raise `Stop`.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.navigate.scan import beams_at
from tiller.envs.physics.drive import curvature, within
from tiller.envs.vehicles import Camera, Rangers, lidar_of
from tiller.hardware.console import Console
from tiller.hardware.drivers.devices import Clock, Device, SerialDevice, Stop
from tiller.hardware.drivers.kinds import KINDS, driver
from tiller.hardware.drivers.settings import (
    CameraSettings,
    PartSettings,
    ScannerSettings,
    SerialScannerSettings,
)
from tiller.hardware.drivers.watchdog import Watchdog
from tiller.hardware.estimation.dead_reckoning import DeadReckoning
from tiller.hardware.estimation.smoothing import denoised
from tiller.hardware.runtime.robot import Robot

if TYPE_CHECKING:
    from tiller.hardware.drivers.cameras import Feed

Shared = TypeVar("Shared", bound=Device)


class Speeds(NamedTuple):
    """Over the ground, in the vehicle's frame."""

    surge_mps: float = 0.0
    sway_mps: float = 0.0
    yaw_radps: float = 0.0

    @property
    def motion(self) -> tuple[float, float]:
        """As a command's v and w."""
        return self.surge_mps, self.yaw_radps


class Pose(NamedTuple):
    """Of the footprint's centre, in local metres. The heading is counter-clockwise from x."""

    x_m: float = 0.0
    y_m: float = 0.0
    heading_rad: float = 0.0

    @property
    def place(self) -> complex:
        return complex(self.x_m, self.y_m)


class Scan(NamedTuple):
    """As in REP 117: NaN is an error, -inf is too close, and +inf is too far."""

    time_s: float  # when it was measured, on the loop's clock
    ranges: Array
    angles: Array  # the same in every scan, and 0 is the vehicle's straight ahead


class Part(Device):
    settings: PartSettings

    def __init__(self, settings: Any, parts: "Parts") -> None:
        self.settings, self.parts, self.robot = settings, parts, parts.robot

    def open(self) -> None:
        pass

    def poll(self, now_s: float) -> None:
        pass

    def close(self) -> None:
        pass

    def begin(self, now_s: float) -> None:
        """A drive is about to start."""

    def check_surroundings(self) -> None:
        """What must hold to drive, and need not on the bench."""


class Base(Part):
    """Takes a speed and a turn rate. `check` raises once it has been disarmed by anything but `stop`."""

    name = "base"
    stops_within_s: ClassVar[float]  # of its last command, by itself or through a watchdog
    has_rangers: ClassVar[bool] = False
    companions: ClassVar[dict[str, str]] = {}  # the default kinds of the other sections, with this base

    @abstractmethod
    def arm(self, now_s: float) -> None: ...

    @abstractmethod
    def command(self, v: float, w: float, speeds: Speeds, expires_s: float) -> None:
        """Called at every tick while armed. `speeds` is the estimate; the decision lapses at `expires_s`."""

    @abstractmethod
    def stop(self) -> None:
        """Come to rest and disarm. It never raises, and is also called when disarmed or not open."""

    @property
    def gyro_radps(self) -> float | None:
        """The measured turn rate, if it has a gyro."""
        return None

    def infrared(self, rangers: Rangers) -> tuple[float, float]:
        """The left and right ranges in metres. Nothing in range is infinity."""
        return math.inf, math.inf

    def clock(self) -> Clock:
        """The time that the loop runs on."""
        return Clock()

    def console(self, usual: Callable[[], Console]) -> Console:
        """Where the operator's orders come from. Called once the devices are open."""
        return usual()


class OutputBase(Base):
    """A base whose motors and steering Tiller sets one by one, so that `--wheels-up` can try each."""

    def __init__(self, settings: Any, parts: "Parts") -> None:
        super().__init__(settings, parts)
        self.outputs = self.robot.channels()  # those that are lines of servo pulses

    @abstractmethod
    def jog(self, channel: int, level: float) -> None:
        """In place of `command`: this one output at a level from -1 to 1, and the others at rest."""

    def reverse(self, name: str) -> None:
        self.outputs[name] = self.outputs[name].model_copy(update={"span_us": -self.outputs[name].span_us})

    def tables(self) -> dict[str, dict[str, Any]]:
        """The outputs as they now stand, by their section of the robot file."""
        return {"outputs": dict(self.outputs)}

    def steering_rad(self, v: float, w: float) -> float:
        """The angle that gives this curve. A stop straightens the wheels, as the guard expects."""
        vehicle = self.robot.vehicle
        return float(within(math.atan(curvature(v, w) * vehicle.wheelbase_m), vehicle.steering_lock_rad))


class Scanner(Part):
    """A driver hands each whole scan to `take`."""

    name = "lidar"
    stale_s = 0.35
    settings: ScannerSettings
    scan = Scan(-math.inf, np.zeros(0), np.zeros(0))
    smoothed = np.zeros(0)  # the scan's ranges, without their noise
    points = np.zeros(0, complex)  # those as x + iy; NaN for no return, and for the vehicle's own
    _returns = 0.0

    def take(self, ranges: Array, angles: Array, now_s: float, age_s: float = 0.0) -> None:
        """`angles` are the lidar's own, counter-clockwise. The scan was measured `age_s` ago."""
        yaw_deg = lidar_of(self.robot.vehicle).yaw_deg
        self.take_in_vehicle_frame(ranges, self.settings.in_vehicle_frame(angles, yaw_deg), now_s, age_s)

    def take_in_vehicle_frame(self, ranges: Array, angles: Array, now_s: float, age_s: float = 0.0) -> None:
        self._returns = float((np.isfinite(ranges) & (ranges > 0)).mean())
        if not self.settings.min_returns:  # open water, where a lost beam means nothing in range
            ranges = np.where(np.isnan(ranges), math.inf, ranges)
        lidar = lidar_of(self.robot.vehicle)
        self.scan = Scan(now_s - age_s, ranges, angles)
        self.smoothed = denoised(ranges, lidar.noise_m)
        with suppress(UserError):  # a scan that misses the policy's view, which arming names
            beams = beams_at(self.robot.vehicle, angles)
            seen = np.isfinite(self.smoothed) & (self.smoothed > beams.outline_m)
            self.points = (
                complex(lidar.x_m, lidar.y_m) + np.where(seen, self.smoothed, math.nan) * beams.directions
            )
        self.heard_s, self.trouble = now_s, ""

    def check(self, now_s: float) -> None:
        super().check(now_s)
        if self._returns < self.settings.min_returns:
            raise Stop(f"lidar: it is blind, with {self._returns:.0%} of its beams returning")

    def raw(self, now_s: float) -> dict[str, Any]:
        return {"scan": self.scan._asdict()} if self.heard_s == now_s else {}


class SerialScanner(SerialDevice, Scanner):
    settings: SerialScannerSettings

    def __init__(self, settings: SerialScannerSettings, parts: "Parts") -> None:
        Scanner.__init__(self, settings, parts)
        SerialDevice.__init__(self, settings.port, settings.baud)


class Localizer(Part):
    """`poll` keeps `pose` and `speeds` up to date, and `heard_s` is their stamp."""

    name = "localizer"
    pose = Pose()
    speeds = Speeds()
    restarts = False  # whether its frame begins afresh, where the vehicle stands, at each arming
    knows_heading = True  # while it does not, the vehicle drives straight ahead to show it


class Goals(Part):
    name = "goals"
    stale_s = math.inf
    speed_cap_mps = math.inf  # for the present leg, under the robot's own

    @abstractmethod
    def goal(self, pose: Pose, now_s: float) -> tuple[float, float] | None:
        """The distance and bearing for the policy. Asked at each decision, and once before arming.

        None holds the vehicle still and armed, and `trouble` says why. `Stop("arrived")` ends the drive.
        """


class Host:
    """What the parts ask of the computer. The rig has its own, on simulated time."""

    def feed(self, settings: CameraSettings, lens: Camera) -> "Feed":
        from tiller.hardware.drivers.cameras import open_feed  # OpenCV is installed only for a camera

        return open_feed(settings, lens)

    def watchdog(self, actuator: str, **arguments: Any) -> Watchdog:
        return Watchdog(actuator, arguments)


class Parts:
    """One robot's devices. Only a policy that navigates has more parts than the base."""

    base: Base
    scanner: Scanner
    localizer: Localizer
    goals: Goals

    def __init__(self, robot: Robot, host: Host | None = None) -> None:
        self.robot, self.host = robot, host or Host()
        self.devices: list[Device] = []  # in the order that they are opened and polled
        self.reckoning = DeadReckoning(robot.vehicle)  # of the commands that were sent
        self.fence = robot.allowed_area()
        self._shared: dict[object, Any] = {}

    @property
    def speeds(self) -> Speeds:
        """Without a localizer there is no speedometer, and the drive model stands in for one."""
        if hasattr(self, "localizer"):
            return self.localizer.speeds
        v, w, slide = self.reckoning.velocity
        return Speeds(v, slide, w)

    def add(self, section: str) -> Any:
        if not (settings := getattr(self.robot, section)):
            kinds = ", ".join(KINDS[section])
            raise UserError(f"the robot file needs a [{section}], whose kind is one of {kinds}")
        part = driver(section, settings.kind)(settings, self)
        self.devices.append(part)
        return part

    def shared(self, make: Callable[[Robot], Shared]) -> Shared:
        """The one connection that several parts read, such as a ROS node. It is polled before them."""
        if make not in self._shared:
            self._shared[make] = make(self.robot)
            self.devices.append(self._shared[make])
        device: Shared = self._shared[make]
        return device

    def watchdog(self, actuator: str, **arguments: Any) -> Watchdog:
        """For a base that would keep moving if the loop died. See watchdog.py."""
        watchdog = self.host.watchdog(actuator, **arguments)
        self.devices.append(watchdog)
        return watchdog
