"""USB cameras through OpenCV, and ribbon cameras through picamera2."""

import math
import subprocess
import tempfile
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Camera
from tiller.hardware.drivers.devices import REOPEN_S, Device
from tiller.hardware.drivers.settings import CameraSettings

SYSTEM_PYTHON = "/usr/bin/python3"
FRAMES_PER_S = 55  # asked for; a camera gives the nearest rate that it has
THUMBNAIL_PX = 32, 24


class Feed(Device):
    """A camera's newest frame."""

    name = "camera"
    stale_s = 0.3
    packages = ("opencv-python-headless",)

    def __init__(self) -> None:
        cv2.setNumThreads(1)  # waking a pool costs these small images more than it saves

    @abstractmethod
    def frame(self) -> Array:
        """RGB, the right way up."""

    def thumbnail(self) -> Array:
        """Grey and tiny. Each pixel is the mean of 16 samples, which takes most of a frame's noise out."""
        width, height = THUMBNAIL_PX
        sampled = cv2.resize(self.frame(), (4 * width, 4 * height), interpolation=cv2.INTER_NEAREST)
        grey = cv2.cvtColor(sampled, cv2.COLOR_RGB2GRAY)
        return cv2.resize(grey, THUMBNAIL_PX, interpolation=cv2.INTER_AREA)


class Source(Protocol):
    """Its constructor and `read` raise OSError when the camera is not there."""

    def read(self) -> Array:
        """Blocks until the next RGB frame."""

    def close(self) -> None: ...


class UsbSource:
    def __init__(self, device: int | str, lens: Camera) -> None:
        self._capture = cv2.VideoCapture(device)
        if not self._capture.isOpened():
            raise OSError(f"cannot open device {device}")
        self._capture.set(cv2.CAP_PROP_FRAME_WIDTH, lens.width_px)
        self._capture.set(cv2.CAP_PROP_FRAME_HEIGHT, lens.height_px)
        self._capture.set(cv2.CAP_PROP_FPS, FRAMES_PER_S)

    def read(self) -> Array:
        succeeded, bgr = self._capture.read()
        if not succeeded:
            raise OSError("it is unplugged")
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def close(self) -> None:
        self._capture.release()


def require_picamera2() -> None:
    command = [SYSTEM_PYTHON, "-I", "-c", "import picamera2"]
    if not Path(SYSTEM_PYTHON).exists() or subprocess.run(command, capture_output=True).returncode:
        raise OSError("a ribbon camera needs picamera2: sudo apt install python3-picamera2")


class RibbonSource:
    def __init__(self, lens: Camera) -> None:
        self._shape = lens.height_px, lens.width_px, 3
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115
        program = Path(__file__).with_name("ribbon_frames.py")
        self._process = subprocess.Popen(
            [SYSTEM_PYTHON, "-I", program, *map(str, (*lens.size, FRAMES_PER_S))],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
        )
        try:
            self.read()
        except OSError:
            self.close()
            require_picamera2()
            raise

    def read(self) -> Array:
        assert self._process.stdout
        size = math.prod(self._shape)
        if len(frame := self._process.stdout.read(size)) < size:
            self._process.wait()
            self._complaints.seek(0)
            cause = self._complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise OSError(f"the ribbon camera gives no frames: {cause}")
        return np.frombuffer(frame, np.uint8).reshape(self._shape)

    def close(self) -> None:
        with self._process, self._complaints:
            self._process.kill()


class ThreadedFeed(Feed):
    """Reads in a thread, so that frames never queue up and a camera that hangs holds nothing up."""

    def __init__(self, connect: Callable[[], Source], lens: Camera, upside_down: bool = False) -> None:
        super().__init__()
        self._connect, self._lens, self._upside_down = connect, lens, upside_down
        self._source: Source | None = None
        self._newest = self._polled = np.zeros((1, 1, 3), np.uint8)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read_frames, name="camera", daemon=True)

    def open(self) -> None:
        try:
            self._source = self._connect()
        except OSError as error:
            raise OSError(f"camera: {error}") from None

    def poll(self, now_s: float) -> None:
        if self._thread.ident is None:
            self._thread.start()
        if self._newest is not self._polled:
            self._polled, self.heard_s = self._newest, now_s

    def frame(self) -> Array:
        return self._polled

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(REOPEN_S)

    def _read_frames(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(self._source or self._connect()) as source:
                    self._source = None
                    while not self._closing.is_set():
                        self._newest, self.trouble = self._upright(source.read()), ""
            except OSError as error:
                self.trouble = str(error)
                self._closing.wait(REOPEN_S)

    def _upright(self, frame: Array) -> Array:
        height, width = frame.shape[:2]
        if not math.isclose(width / height, self._lens.width_px / self._lens.height_px, rel_tol=0.02):
            wanted = f"{self._lens.width_px} x {self._lens.height_px}"
            raise OSError(f"its frames are {width} x {height}, and its calibration is for {wanted}")
        return cv2.rotate(frame, cv2.ROTATE_180) if self._upside_down else frame


def open_feed(settings: CameraSettings, lens: Camera) -> Feed:
    def connect() -> Source:
        return RibbonSource(lens) if settings.ribbon else UsbSource(settings.device, lens)

    return ThreadedFeed(connect, lens, settings.upside_down)
