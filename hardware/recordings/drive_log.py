"""Our own drive logs, of every format, as recordings."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.vehicles import Vehicle
from tiller.hardware.drivers.parts import Scan
from tiller.hardware.recordings.recording import Recording, Stream, pose_stream
from tiller.hardware.runtime.drive_log import TICKS, read_header, read_robot, read_ticks

SAME_RADPS = 1e-6


def log_folder(path: Path) -> Path | None:
    """The drive's folder, if the path is one or names its ticks."""
    folder = path.parent if path.name == TICKS else path
    return folder if (folder / TICKS).is_file() else None


def read_drive_log(folder: Path) -> Recording:
    header, robot = read_header(folder), read_robot(folder)
    vehicle = robot.vehicle
    try:
        ticks: list[dict[str, Any]] = [
            tick | {"readings": _without_image(tick)} for tick in read_ticks(folder)
        ]
        streams = _format_1(vehicle, ticks) if header["format"] == 1 else _raw_readings(ticks)
        if robot.localizer and robot.localizer.kind == "lidar":
            # Its speeds are means since the scan before, which would pass for a delay. Its poses are on time.
            streams.pop("velocities", None)
        if header.get("dry_run"):
            streams["missing"]["commands"] = "a dry run sends none"
        else:
            streams["commands"] = Stream.of([(tick["time_s"], *tick["command"]) for tick in ticks])
    except UserError:
        raise
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / TICKS}: a tick is damaged: {error!r}") from None
    return Recording(folder, vehicle, **streams)


def _without_image(tick: dict[str, Any]) -> dict[str, Any]:
    """A drive's frames would fill the memory."""
    return {key: value for key, value in tick.get("readings", {}).items() if key != "image"}


def _raw_readings(ticks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A tick's own `pose` and `speeds` are estimates, which may come from the commands."""
    gyro, fixes, levels, odometry = (
        [row for tick in ticks for row in tick.get(key, ())]
        for key in ("gyro", "fixes", "levels", "odometry")
    )
    why = "this robot has no odometry, so its speed was worked out from the commands"
    return {
        "gyro": Stream.of(gyro),
        "fixes": Stream.of(fixes),
        "thrusts": Stream.of(levels),
        "poses": pose_stream([row[:4] for row in odometry]),
        "velocities": Stream.of([(time_s, v, w, 0) for time_s, _, _, _, v, w in odometry]),
        "scans": _scans((tick["scan"]["time_s"], tick["scan"]) for tick in ticks if "scan" in tick),
        "missing": {"velocities": why, "poses": why},
    }


def _format_1(vehicle: Vehicle, ticks: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """It kept only estimates. A gyro's turn is all that can be recovered from them."""
    gyro = np.reshape([(tick["time_s"], tick["speeds"][2]) for tick in ticks], (-1, 2))
    if vehicle.drive != "thrusters":
        # A car's heading followed its gyro if it had one, and otherwise the rate that it expected.
        rates = np.diff([tick["pose"][2] for tick in ticks]) / np.diff(gyro[:, 0])
        measured = (np.abs(rates - gyro[1:, 1]) > SAME_RADPS).any()
        gyro = np.column_stack([gyro[1:, 0], rates]) if measured else gyro[:0]
    why = "a drive log of format 1 keeps only speeds that were worked out from the commands"
    return {
        "gyro": Stream.of(gyro),
        "scans": _scans((tick["time_s"], tick["readings"]) for tick in ticks if "ranges" in tick["readings"]),
        "smoothed": True,
        "missing": {"velocities": why, "poses": why},
    }


def _scans(entries: Iterable[tuple[float, dict[str, Any]]]) -> list[Scan]:
    return [
        Scan(time_s, np.array(it["ranges"], np.float32), np.array(it["angles"])) for time_s, it in entries
    ]
