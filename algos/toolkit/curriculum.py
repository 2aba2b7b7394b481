"""When to move on to a task's next lesson."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from tiller.common.flags import Fraction

Schedule = Literal["adaptive", "fixed", "none"]


@dataclass
class LessonArgs:
    lesson_episodes: PositiveInt = 2000
    """The least number of episodes that the success curve is fitted over."""
    flat_slope: Fraction = 0.05
    """The curve is flat when its fitted line rises or falls by less than this."""
    mastery: Fraction = 0.6
    """The success rate below which a flat curve is not mastery."""


def slope(values: Sequence[float]) -> float:
    """Of the least-squares line, as the rise from the first value to the last."""
    return float(np.polyfit(np.linspace(0, 1, len(values)), values, 1)[0])


class Curriculum:
    """`adaptive` moves on when the success curve is flat and high, `fixed` at equal shares of the
    first `share` of the run, and `none` starts at the last lesson.
    """

    def __init__(
        self,
        schedule: Schedule,
        lessons: int,
        episodes: int = 2000,
        flat: float = 0.05,
        mastery: float = 0.6,
        share: float = 0.3,
        points: int = 8,
    ) -> None:
        """The curve is fitted through `points` success rates, which cover at least `episodes`."""
        self._schedule, self._last = schedule, lessons - 1
        self._flat, self._mastery, self._share, self._points = flat, mastery, share, points
        self._episodes_a_point = episodes / points
        self.lesson = self._last if schedule == "none" else 0
        self._curve: list[float] = []
        self._successes = self._episodes = 0.0

    def update(self, episodes: int, successes: int, progress: float) -> int:
        """Take in the episodes just finished, and the share of the run done. Returns the lesson."""
        if self.lesson == self._last:
            return self.lesson
        if self._schedule == "fixed":
            self.lesson = min(int(progress / self._share * self._last), self._last)
            return self.lesson
        self._episodes += episodes
        self._successes += successes
        if self._episodes >= self._episodes_a_point:
            self._curve = [*self._curve, self._successes / self._episodes][-self._points :]
            self._successes = self._episodes = 0.0
            full = len(self._curve) == self._points
            # A curve that is flat at the bottom is no mastery.
            if full and abs(slope(self._curve)) < self._flat and np.mean(self._curve) >= self._mastery:
                self.lesson, self._curve = self.lesson + 1, []
        return self.lesson

    def state_dict(self) -> dict[str, Any]:
        return {"lesson": self.lesson, "curve": self._curve, "counts": [self._successes, self._episodes]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.lesson, self._curve = min(state["lesson"], self._last), list(state["curve"])
        self._successes, self._episodes = state["counts"]
