"""The log of one drive: a line of JSON for each tick, and the camera's frames beside it."""

import json
import math
import queue
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydantic import ValidationError

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.runtime.robot import Robot

LOG_FORMAT = 2
TICKS, FRAMES = "ticks.jsonl", "frames.mjpeg"
PACKED = {"readings", "scan"}
BACKLOG_TICKS = 64
JPEG_QUALITY = 90


class DriveLog:
    """Writes in a thread. A disk that falls too far behind holds the loop up, which stops the vehicle."""

    def __init__(self, root: Path, robot: Robot, dry_run: bool) -> None:
        try:
            root.mkdir(parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=root))
        except OSError as error:
            raise Stop(f"log: {error}") from None
        self._backlog: queue.Queue[dict[str, Any] | None] = queue.Queue(BACKLOG_TICKS)
        self._backlog.put({"format": LOG_FORMAT, "robot": robot.model_dump(), "dry_run": dry_run})
        self._failure: Exception | None = None
        self._angles: dict[str, Array] = {}
        self._thread = threading.Thread(target=self._write_backlog, name="log", daemon=True)
        self._thread.start()

    def write(self, tick: dict[str, Any]) -> None:
        if self._failure:
            raise Stop(f"log: {self._failure}")
        self._backlog.put(tick)

    def close(self, cause: str) -> None:
        self._backlog.put({"stopped": cause})
        self._backlog.put(None)
        self._thread.join()

    def _write_backlog(self) -> None:
        entries = iter(self._backlog.get, None)
        try:
            with (self.folder / TICKS).open("wb") as ticks, (self.folder / FRAMES).open("wb") as frames:
                for entry in entries:
                    for key in entry.keys() & PACKED:
                        entry[key] = self._packed(key, entry[key], frames)
                    ticks.write(json.dumps(entry, default=np.ndarray.tolist).encode() + b"\n")
                    ticks.flush()
        except Exception as error:  # whatever it is, a backlog that nobody empties would hang the loop
            self._failure = error
            for _ in entries:
                pass

    def _packed(self, key: str, readings: dict[str, Any], frames: BinaryIO) -> dict[str, Any]:
        """A frame becomes its place in the frames' file. Angles are left out unless they have changed."""
        packed = dict(readings)
        if "image" in packed:
            import cv2  # a robot with no camera has none

            bgr = cv2.cvtColor(packed["image"], cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            packed["image"] = frames.tell(), frames.write(jpeg.tobytes())
            frames.flush()
        if "angles" in packed:
            if np.array_equal(packed["angles"], self._angles.get(key, ())):
                del packed["angles"]
            self._angles[key] = readings["angles"]
        return packed


def read_header(folder: Path) -> dict[str, Any]:
    """The `format`, the `robot`, and `dry_run`, in which no command was sent."""
    header = next(_entries(folder), {})
    if "format" not in header:
        raise UserError(f"{folder} is not a drive's log")
    if header["format"] not in range(1, LOG_FORMAT + 1):
        raise UserError(
            f"{folder} has log format {header['format']}; upgrade Tiller, which reads {LOG_FORMAT}"
        )
    return header


def read_robot(folder: Path) -> Robot:
    try:
        return Robot.model_validate(read_header(folder).get("robot"))
    except ValidationError:
        raise UserError(f"{folder / TICKS}: its first line is damaged") from None


def read_ticks(folder: Path) -> Iterator[dict[str, Any]]:
    """Each tick. Those with a decision have its `readings`, ready for `pilot.act`."""
    angles: dict[str, Any] = {}
    old = read_robot(folder).vehicle if read_header(folder)["format"] == 1 else None
    with (folder / FRAMES).open("rb") as frames:
        for tick in _entries(folder):
            readings = tick.get("readings", {})
            for key in tick.keys() & PACKED:
                if "ranges" in tick[key]:
                    angles[key] = tick[key].setdefault("angles", angles.get(key))
            if old and "order" in tick:  # format 1 held a steered car's steering angle
                v, turn = tick.pop("order")
                tick["command"] = [v, v * math.tan(turn) / old.wheelbase_m if old.steered else turn]
            if "image" in readings:
                import cv2

                offset, length = readings["image"]
                frames.seek(offset)
                if len(jpeg := frames.read(length)) < length:
                    return  # the power was cut
                readings["image"] = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
                if readings["image"] is None:
                    raise UserError(f"{folder / FRAMES}: the frame at byte {offset} is damaged")
            if "time_s" in tick:
                yield tick


def _entries(folder: Path) -> Iterator[dict[str, Any]]:
    with (folder / TICKS).open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if not line.endswith(b"\n"):
                return  # the power was cut
            try:
                yield dict(json.loads(line))
            except (TypeError, ValueError):
                raise UserError(f"{folder / TICKS}: line {number} is damaged") from None
