"""Our own drive logs, of every format, as recordings."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tiller.hardware.recordings.recording import Recording, Scan, Stream
from tiller.hardware.runtime.drive_log import TICKS, read_robot, read_ticks
from tiller.hardware.runtime.robot import Robot

SAME_RADPS = 1e-6


def log_folder(path: Path) -> Path | None:
    """The drive's folder, if the path is one or names its ticks."""
    folder = path.parent if path.name == TICKS else path
    return folder if (folder / TICKS).is_file() else None


def read_drive_log(folder: Path) -> Recording:
    return _format_1(folder, read_robot(folder), list(read_ticks(folder)))


def _format_1(folder: Path, robot: Robot, ticks: Sequence[dict[str, Any]]) -> Recording:
    """Its speeds and poses were worked out from the commands. Only a gyro's turn can be recovered."""
    vehicle = robot.vehicle
    times_s, speeds, turns, rates = np.reshape(
        [(tick["time_s"], *tick["order"], tick["speeds"][2]) for tick in ticks], (-1, 4)
    ).T
    if vehicle.steered:  # an order held the steering angle
        turns = speeds * np.tan(turns) / vehicle.wheelbase_m
    gyro = np.column_stack([times_s, rates])
    if vehicle.drive != "thrusters":
        # A car's heading followed its gyro if it had one, and otherwise the rate that it expected.
        gyro[1:, 1] = np.diff([tick["pose"][2] for tick in ticks]) / np.diff(times_s)
        gyro = gyro[1:] if (np.abs(gyro[1:, 1] - rates[1:]) > SAME_RADPS).any() else gyro[:0]
    readings = [(tick["time_s"], tick.get("readings", {})) for tick in ticks]
    why = "a drive log of format 1 keeps only speeds that were worked out from the commands"
    return Recording(
        folder,
        vehicle,
        commands=Stream.of(np.column_stack([times_s, speeds, turns])),
        gyro=Stream.of(gyro),
        scans=[
            Scan(time_s, np.array(it["ranges"]), np.array(it["angles"]))
            for time_s, it in readings
            if "ranges" in it
        ],
        smoothed=True,
        missing={"velocities": why, "poses": why},
    )
