"""What every kind of recording gives: stamped streams on one clock, in metres, radians and seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.hardware.drivers.parts import Scan


@dataclass(frozen=True)
class Stream:
    """A row of `values` for each of `times_s`, which rise. An empty stream is false."""

    times_s: Array = field(default_factory=lambda: np.zeros(0))
    values: Array = field(default_factory=lambda: np.zeros((0, 0)))

    @classmethod
    def of(cls, rows: Sequence[Sequence[float]] | Array) -> Self:
        """From rows of (time, *values), in any order. Those not finite go. Of a tie, the last stays."""
        if not len(rows):
            return cls()
        table = np.asarray(rows, np.float64)
        table = table[np.isfinite(table).all(axis=1)][::-1]
        times_s, kept = np.unique(table[:, 0], return_index=True)
        return cls(times_s, table[kept, 1:])

    def __len__(self) -> int:
        return len(self.times_s)

    def held(self, times_s: Any) -> Array:
        """The latest row at each time, and zeros before the first."""
        padded = np.concatenate([np.zeros((1, self.values.shape[1])), self.values])
        return np.asarray(padded[np.searchsorted(self.times_s, times_s, side="right")])

    def interpolated(self, times_s: Any) -> Array:
        return np.stack([np.interp(times_s, self.times_s, column) for column in self.values.T], axis=-1)


def pose_stream(rows: Sequence[Sequence[float]] | Array) -> Stream:
    """From rows of (time, x, y, heading). The heading is unwrapped, so that it can be interpolated."""
    if poses := Stream.of(rows):
        poses.values[:, 2] = np.unwrap(poses.values[:, 2])
    return poses


class Mount(NamedTuple):
    """Where a lidar sits, from the point whose poses are recorded."""

    x_m: float
    y_m: float
    yaw_rad: float
    upside_down: bool = False

    def bearings(self, angles: Array) -> Array:
        """The lidar's own angles, counter-clockwise from the vehicle's front and within half a turn of it."""
        return np.asarray(wrapped(self.yaw_rad + (-angles if self.upside_down else angles)))

    def offset(self, vehicle: Vehicle) -> complex:
        """From where the vehicle's file has its lidar, as ahead + i left. Odometry follows the axle."""
        lidar = lidar_of(vehicle)
        return complex(self.x_m + vehicle.pivot_m - lidar.x_m, self.y_m - lidar.y_m)


@dataclass(frozen=True)
class Topics:
    """Which of a bag's topics to read. None finds each by its type and its usual name."""

    cmd_vel_topic: str | None = None
    odom_topic: str | None = None
    scan_topic: str | None = None
    imu_topic: str | None = None


@dataclass(frozen=True)
class Recording:
    """Only measurements are in here. A speed or pose that was worked out from the commands is left out."""

    path: Path
    vehicle: Vehicle | None = None  # if the recording says what drove
    commands: Stream = field(default_factory=Stream)  # v and w, as sent
    thrusts: Stream = field(default_factory=Stream)  # each thruster's level, -1 to 1
    forces: Stream = field(default_factory=Stream)  # each thruster's force, in newtons
    poses: Stream = field(default_factory=Stream)  # odometry's x, y and unwrapped heading
    velocities: Stream = field(default_factory=Stream)  # odometry's v, w and speed to the left
    gyro: Stream = field(default_factory=Stream)  # w
    fixes: Stream = field(default_factory=Stream)  # x and y, from beacons or satellites
    goals: Stream = field(default_factory=Stream)  # x and y, in the frame of the poses
    scans: Sequence[Scan] = ()
    smoothed: bool = False  # the scans are not as the lidar gave them
    mount: Mount | None = None  # if the recording says
    missing: dict[str, str] = field(default_factory=dict)  # why a stream is empty, by its name

    def lacking(self, *streams: str) -> str | None:
        """A sentence about the first of these streams that is empty, or None if all are there."""
        for name in streams:
            if not len(getattr(self, name)):
                return f"{self.path} holds no {name}" + (
                    f": {self.missing[name]}" if name in self.missing else ""
                )
        return None
