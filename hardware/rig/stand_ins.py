"""The far end of each of a robot's devices. rig.py lists the stand-in for each kind."""

import cmath
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import lidar_of
from tiller.hardware.drivers.stm32_protocol import NEUTRAL_US
from tiller.hardware.rig.board import Board, ranger_counts
from tiller.hardware.rig.sensors import Urg, UwbTag

if TYPE_CHECKING:
    from tiller.hardware.rig.rig import Rig

SCAN_MS, FIX_MS, RANGER_MS = 100, 100, 40
UWB_NOISE_M = 0.1
MAX_GYRO_BIAS_RADPS, GYRO_NOISE_RADPS = 0.03, 0.003


class StandIn(ABC):
    """`settings` is its section of the robot file, which it changes to lead the loop to itself."""

    def __init__(self, rig: "Rig", settings: Any) -> None:
        self.rig, self.settings = rig, settings

    @abstractmethod
    def step(self) -> None:
        """Called once in each of the world's steps."""

    def close(self) -> None:  # noqa: B027
        pass

    def plug_in(self, name: str) -> None:
        """Become the `port` of its section, on the pseudo-terminal `rig.wires[name]`."""
        self.settings = self.settings.model_copy(update={"port": str(self.rig.wire(name).path)})


class BaseStandIn(StandIn):
    """Its `step` moves the world, and it sends nothing while "base" is in `rig.silent`."""

    def actuator(self, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """What the watchdog builds, for a base whose own actuator needs real hardware."""
        return name, arguments

    @property
    @abstractmethod
    def moving(self) -> bool:
        """Whether any motor is driven."""


class Firmware(BaseStandIn):
    def __init__(self, rig: "Rig", settings: Any) -> None:
        super().__init__(rig, settings)
        self.plug_in("base")
        self.board = Board(rig.robot.vehicle, rig.chip)
        self._outputs = list(rig.robot.channels().values())
        self._gyro_bias = rig.random.uniform(-MAX_GYRO_BIAS_RADPS, MAX_GYRO_BIAS_RADPS)

    def step(self) -> None:
        rig, world, board = self.rig, self.rig.world, self.board
        if rig.stepped_ms % RANGER_MS == 0 and "infrared" not in rig.silent:
            left, right = world.infrared()
            board.rangers = ranger_counts(left), ranger_counts(right)
        gyro = world.yaw_radps + rig.random.normal(self._gyro_bias, GYRO_NOISE_RADPS)
        board.yaw_radps = None if "imu" in rig.silent else gyro
        rig.send("base", board.step(world.step_ms, rig.wires["base"].read()))
        world.move(np.array([it.level(us) for it, us in zip(self._outputs, board.pulses_us, strict=False)]))

    @property
    def moving(self) -> bool:
        return any(pulse != NEUTRAL_US for pulse in self.board.pulses_us)

    def close(self) -> None:
        self.board.close()


class LidarStandIn(StandIn):
    def __init__(self, rig: "Rig", settings: Any) -> None:
        super().__init__(rig, settings)
        self.plug_in("lidar")

    def measure(self, angles: Array) -> Array:
        """Along the lidar's own angles. NaN is a lost return, and infinity is nothing in range."""
        lidar = lidar_of(self.rig.robot.vehicle)
        ranges = self.rig.world.ranges(self.settings.in_vehicle_frame(angles, lidar.yaw_deg))
        ranges = ranges + self.rig.random.normal(0, lidar.noise_m, len(ranges))
        ranges[self.rig.random.random(len(ranges)) < lidar.dropout] = math.nan
        return np.asarray(ranges)


class Hokuyo(LidarStandIn):
    """A scan arrives as the next one is taken."""

    def __init__(self, rig: "Rig", settings: Any) -> None:
        super().__init__(rig, settings)
        self._urg, self._held = Urg(), b""

    def step(self) -> None:
        rig, due = self.rig, b""
        if rig.stepped_ms % SCAN_MS == 0:
            due, self._held = self._held, self._urg.scan(rig.stepped_ms, self.measure(Urg.angles))
        rig.send("lidar", self._urg.hear(rig.wires["lidar"].read()) + due)


class Uwb(StandIn):
    """A fix arrives as the next one is taken."""

    def __init__(self, rig: "Rig", settings: Any) -> None:
        super().__init__(rig, settings)
        self.plug_in("uwb")
        self._tag, self._held = UwbTag(), b""

    def step(self) -> None:
        rig, due = self.rig, b""
        if rig.stepped_ms % FIX_MS == 0:
            mount = complex(self.settings.x_m, self.settings.y_m) * cmath.rect(1, rig.world.heading)
            place = rig.world.place + mount + complex(*rig.random.normal(0, UWB_NOISE_M, 2))
            due, self._held = self._held, self._tag.report(place)
        rig.send("uwb", self._tag.hear(rig.wires["uwb"].read()) + due)
