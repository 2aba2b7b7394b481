"""The dialogue that the checks before a first drive are held in."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from tiller.common.errors import UserError
from tiller.hardware.console import Console
from tiller.hardware.drivers.devices import Clock, Stop
from tiller.hardware.runtime.mission import Mission

START_UP_S = 8.0
STATUS_S = 1.0


@dataclass(frozen=True)
class Bench:
    """A vehicle at rest, with its operator beside it."""

    mission: Mission
    clock: Clock
    console: Console

    def ticks(self, duration_s: float = math.inf) -> Iterator[float]:
        """Keeps the sensors read."""
        until_s = self.clock.now() + duration_s
        while self.clock.now() < until_s:
            self.clock.sleep_until(self.clock.now() + self.mission.tick_s)
            self.mission.sense(now_s := self.clock.now())
            yield now_s

    def ask(self, question: str, live: bool = False) -> str:
        self.console.say(question)
        shown_s = self.clock.now()
        for now_s in self.ticks():
            if lines := self.console.lines(now_s):
                break
            if live and now_s - shown_s >= STATUS_S:
                shown_s = now_s
                try:
                    self.mission.check(now_s)
                    self.console.say(f"  {self.mission.status()}")
                except Stop as cause:
                    self.console.say(f"  {cause}")
        if "quit" in lines:
            raise UserError("the check was not finished")
        return lines[-1]

    def require(self, check: Callable[[float], object], within_s: float = START_UP_S) -> None:
        for now_s in self.ticks(within_s):
            with suppress(Stop):
                check(now_s)
                return
        try:
            check(self.clock.now())
        except Stop as cause:
            raise UserError(str(cause)) from None
