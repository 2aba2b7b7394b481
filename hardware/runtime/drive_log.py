"""The log of one drive: a line of JSON for each tick, and the camera's frames beside it."""

import json
import queue
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
from pydantic import ValidationError

from tiller.common.errors import UserError
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.runtime.robot import Robot

LOG_FORMAT = 1
TICKS, FRAMES = "ticks.jsonl", "frames.mjpeg"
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
        self._angles = np.zeros(0)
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
                    if "readings" in entry:
                        entry["readings"] = self._packed(entry["readings"], frames)
                    ticks.write(json.dumps(entry, default=np.ndarray.tolist).encode() + b"\n")
                    ticks.flush()
        except Exception as error:  # whatever it is, a backlog that nobody empties would hang the loop
            self._failure = error
            for _ in entries:
                pass

    def _packed(self, readings: dict[str, Any], frames: BinaryIO) -> dict[str, Any]:
        """A frame becomes its place in the frames' file. Angles are left out unless they have changed."""
        packed = dict(readings)
        if "image" in packed:
            bgr = cv2.cvtColor(packed["image"], cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
            packed["image"] = frames.tell(), frames.write(jpeg.tobytes())
            frames.flush()
        if "angles" in packed:
            if np.array_equal(packed["angles"], self._angles):
                del packed["angles"]
            self._angles = readings["angles"]
        return packed


def read_robot(folder: Path) -> Robot:
    header = next(_entries(folder), {})
    if "format" not in header:
        raise UserError(f"{folder} is not a drive's log")
    if header["format"] != LOG_FORMAT:
        raise UserError(
            f"{folder} has log format {header['format']}; upgrade Tiller, which reads {LOG_FORMAT}"
        )
    try:
        return Robot.model_validate(header.get("robot"))
    except ValidationError:
        raise UserError(f"{folder / TICKS}: its first line is damaged") from None


def read_ticks(folder: Path) -> Iterator[dict[str, Any]]:
    """Each tick. Those with a decision have its `readings`, ready for `pilot.act`."""
    angles = None
    with (folder / FRAMES).open("rb") as frames:
        for tick in _entries(folder):
            readings = tick.get("readings", {})
            if "ranges" in readings:
                angles = readings.setdefault("angles", angles)
            if "image" in readings:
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
