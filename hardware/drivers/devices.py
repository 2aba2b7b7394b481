"""What every device has in common: it never blocks, it says when it is stale, and it may come back."""

import math
import os
import select
import termios
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar

REOPEN_S = 1.0
MAX_READ_BYTES = 1 << 16  # at one poll, so that a flood cannot hold up the loop
# The first name stands for a Pi's pins 8 and 10. A Pi 5 links it to its debug connector instead.
HEADER_UART, PI5_DEBUG_UART, PI5_HEADER_UART = "/dev/serial0", "/dev/ttyAMA10", "/dev/ttyAMA0"


class Stop(Exception):
    """The vehicle must not drive. The message is the cause."""


class Clock:
    woke_s = 0.0  # in this thread's processor time

    def now(self) -> float:
        return time.monotonic()

    def sleep_until(self, time_s: float) -> None:
        time.sleep(max(time_s - self.now(), 0))
        self.woke_s = time.thread_time()

    def busy_s(self) -> float:
        """The processor time that this thread has taken since it woke."""
        return time.thread_time() - self.woke_s


class Device(ABC):
    """Its constructor opens nothing, and only `open` imports a library that a laptop may lack."""

    name: ClassVar[str]
    stale_s: float
    packages: ClassVar[tuple[str, ...]] = ()  # that `make deploy-pi` installs for it
    heard_s = -math.inf  # when the last good reading came
    trouble = ""  # what has gone wrong since

    @abstractmethod
    def open(self) -> None:
        """Raises OSError if the device is not there. `poll` keeps trying."""

    @abstractmethod
    def poll(self, now_s: float) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def check(self, now_s: float) -> None:
        if now_s - self.heard_s > self.stale_s:
            silence = "no reading yet" if self.heard_s == -math.inf else f"no reading for {self.stale_s:g} s"
            raise Stop(f"{self.name}: {self.trouble or silence}")

    def after_command(self, now_s: float) -> None:  # noqa: B027
        """For slow work that this tick's command need not wait for."""

    def raw(self, now_s: float) -> dict[str, Any]:
        """What the last poll brought, as it was measured, under the drive log's keys."""
        return {}


class SerialDevice(Device):
    packages = ("pyserial",)

    def __init__(self, path: str, baud: int) -> None:
        import serial  # installed only for a robot with such a device

        self.port = serial.Serial(None, baud, timeout=0, write_timeout=0, exclusive=True)
        self.port.port = path
        self._reopen_s = -math.inf

    @abstractmethod
    def receive(self, data: bytes, now_s: float) -> None:
        """Called at every poll of an open port, with whatever has come."""

    def open(self) -> None:
        if self.port.port == HEADER_UART and os.path.realpath(HEADER_UART) == PI5_DEBUG_UART:
            self.port.port = PI5_HEADER_UART
        try:
            self.port.open()
        except (OSError, ValueError, termios.error) as error:  # ValueError: a baud rate that it lacks
            hint = "; on a Pi 5, it needs dtoverlay=uart0-pi5" * (self.port.port == PI5_HEADER_UART)
            raise OSError(f"{self.name}: cannot open {self.port.port}: {error.args[-1]}{hint}") from None

    def poll(self, now_s: float) -> None:
        data = b""
        try:
            if not self.port.is_open:
                if now_s < self._reopen_s:
                    return
                self._reopen_s = now_s + REOPEN_S
                self.open()
                self.trouble = ""
            while len(data) < MAX_READ_BYTES and (more := self.port.read(MAX_READ_BYTES)):
                data += more
        except OSError:
            self._lose()
        else:
            self.receive(data, now_s)

    def send(self, data: bytes) -> None:
        try:
            # pyserial spins on a full buffer, so what a stalled port cannot take is dropped.
            if self.port.is_open and select.select([], [self.port], [], 0)[1]:
                self.port.write(data)
        except OSError:
            self._lose()

    def close(self) -> None:
        self.port.close()

    def _lose(self) -> None:
        self.port.close()
        self.close()
        self.heard_s, self.trouble = -math.inf, f"{self.port.port} is unplugged, or cannot be opened"
