"""A process outside the loop, which stops a base that would keep moving if the loop died or hung.

The base names an `Actuator` class, which is built in that process. It then calls `arm`, `feed` at every
command, and `rest`. Once the feeds have lapsed, the actuator rests, and ignores them until the next `arm`.
"""

import json
import math
import select
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from typing import Any, Protocol

from tiller.common.errors import UserError
from tiller.hardware.drivers.devices import REOPEN_S, Device, Stop

TIMEOUT_S = 0.2
REPORT_S = 0.05
START_UP_S = 30.0
EXIT_S = 2.0


class Actuator(Protocol):
    """Its constructor starts no motion. Any method raises OSError if the hardware does not answer."""

    def apply(self, values: Sequence[float]) -> None:
        """The values of a feed. One that only brakes, beside a base that sends its own, does nothing."""

    def rest(self) -> None:
        """Bring the vehicle to rest."""

    def close(self) -> None: ...


class Watch:
    """The far end of the pipe. It has no clock of its own, so the rig can run it on simulated time."""

    def __init__(self, pipe: Connection, actuator: str, arguments: dict[str, Any]) -> None:
        self._pipe = pipe
        self._actuator: Actuator = resolve_name(actuator)(**arguments)
        self.expires_s = math.inf  # finite while it is armed
        self._arming, self.fault, self._resting, self._reported_s = 0, "", False, -math.inf

    def step(self, now_s: float) -> bool:
        """False once the loop has gone."""
        try:
            orders = []
            while _has_news(self._pipe):
                orders.append(self._pipe.recv())
        except (EOFError, OSError):
            return False
        try:
            self._obey(orders, now_s)
        except OSError as error:
            self._disarm(str(error))
        if now_s - self._reported_s >= REPORT_S or orders:
            self._reported_s = now_s
            # A frozen loop reads nothing, and a full pipe must not hold this process up.
            if select.select([], [self._pipe], [], 0)[1]:
                with suppress(OSError):
                    self._pipe.send((self._arming, self.fault))
        return True

    def close(self) -> None:
        try:
            if self._resting or self.expires_s < math.inf:
                self._actuator.rest()
        finally:
            self._actuator.close()

    def _obey(self, orders: list[Any], now_s: float) -> None:
        values = None
        for order, expires_s, content in orders:
            if order == "arm":
                self._arming, self.fault, self.expires_s = content, "", expires_s
            elif order == "feed" and self.expires_s < math.inf:
                self.expires_s, values = expires_s, content
            elif order == "rest":
                self._disarm(self.fault)
            elif order == "release":
                self.expires_s = math.inf
        if now_s >= self.expires_s:
            self._disarm("commands stopped reaching it")
        if self._resting:  # until it has worked, since a bus may come back with the motors still running
            self._actuator.rest()
            self._resting = False
        if values is not None and self.expires_s < math.inf:
            self._actuator.apply(values)

    def _disarm(self, fault: str) -> None:
        self.expires_s, self.fault, self._resting = math.inf, fault, True


class Watchdog(Device):
    """The loop's end. A process that dies or hangs is a stop, and is replaced."""

    name = "watchdog"

    def __init__(self, actuator: str, arguments: dict[str, Any]) -> None:
        self.actuator, self.arguments = actuator, arguments  # "module:Class", and its keywords as JSON
        self.timeout_s = TIMEOUT_S
        self.pass_fds: tuple[int, ...] = ()  # open files that the actuator needs, under the same numbers
        self._pipe: Connection | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self._armings, self._armed, self._died, self.fault = 0, False, False, ""
        self._reported_s = -math.inf
        self._reopen_s, self._started = -math.inf, False

    def open(self) -> None:
        self._start()
        assert self._pipe
        self._pipe.poll(START_UP_S)
        self.poll(self._reopen_s)
        if not self._started:
            raise OSError(f"base: {self.trouble or 'its watchdog did not start'}")

    def poll(self, now_s: float) -> None:
        if not self._pipe and now_s >= self._reopen_s:
            self._reopen_s = now_s + REOPEN_S
            self._start()
        try:
            while self._pipe and _has_news(self._pipe):
                arming, fault = self._pipe.recv()
                if arming is None:  # its actuator could not be built
                    self.trouble = fault
                    continue
                self._reported_s, self.trouble, self._started = self.now(), "", True
                if arming == self._armings and self._armed:
                    self.fault = self.fault or fault
        except (EOFError, OSError):
            self._lose()
        if self._armed and self._started and self.now() - self._reported_s > self.timeout_s:
            self._lose()

    def check(self, now_s: float) -> None:
        if self._armed and self.fault:
            raise Stop(f"base: {self.fault}")
        if not self._started:
            raise Stop(f"base: {self.trouble or 'its watchdog is starting'}")

    def arm(self) -> None:
        self._armings, self._armed, self.fault = self._armings + 1, True, ""
        self._reported_s = self.now()
        self._send("arm", self._armings)

    def feed(self, values: Sequence[float] = ()) -> None:
        self._send("feed", tuple(map(float, values)))

    def rest(self) -> None:
        """Disarm, and have the actuator rest if it was armed."""
        if self._armed:
            self._send("rest")
        self._armed = False

    def rest_here_if_dead(self) -> None:
        """For a base with no other way to its motors: a new process would take seconds to start."""
        if self._died:
            self._died = False
            with suppress(OSError), closing(resolve_name(self.actuator)(**self.arguments)) as actuator:
                actuator.rest()

    def release(self) -> None:
        """Disarm and leave the vehicle alone: it has been stopped, or an operator has taken it."""
        self._send("release")
        self._armed = False

    def close(self) -> None:
        if self._pipe:
            self._pipe.close()
        if self.process:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(EXIT_S)
        self._pipe, self._started = None, False

    def now(self) -> float:
        """On a clock that both processes read, so that a feed that comes late is known to be."""
        return time.monotonic()

    def launch(self, far: Connection) -> None:
        # In a session of its own, it outlives a Ctrl-C or a closed terminal.
        job = json.dumps([far.fileno(), self.actuator, self.arguments])
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, job],
            stdin=subprocess.DEVNULL,
            pass_fds=(far.fileno(), *self.pass_fds),
            start_new_session=True,
        )
        far.close()

    def _start(self) -> None:
        self._pipe, far = Pipe()
        self.launch(far)

    def _send(self, order: str, content: object = None) -> None:
        if self._pipe:
            with suppress(OSError):  # the next poll finds that it has gone
                self._pipe.send((order, self.now() + self.timeout_s, content))

    def _lose(self) -> None:
        if self.process:
            self.process.kill()
        self.close()
        if self._armed:
            self.fault, self._died = "its watchdog died", True


def _has_news(pipe: Connection) -> bool:
    """The pipe's own `poll` builds a selector at each call, which takes ten times as long."""
    return bool(select.select([pipe], [], [], 0)[0])


def watch_over(pipe: Connection, actuator: str, arguments: dict[str, Any]) -> Watch | None:
    """None, with the cause sent to the loop, if the actuator cannot be built."""
    try:
        return Watch(pipe, actuator, arguments)
    except (OSError, UserError) as error:
        pipe.send((None, str(error)))
        pipe.close()
        return None


def serve(descriptor: int, actuator: str, arguments: dict[str, Any]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # it ends when the loop's pipe does
        signal.signal(number, signal.SIG_IGN)
    if watch := watch_over(pipe := Connection(descriptor), actuator, arguments):
        with closing(watch):
            while watch.step(now_s := time.monotonic()):
                pipe.poll(min(max(watch.expires_s - now_s, 0), REPORT_S))


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
