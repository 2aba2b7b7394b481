"""What someone sees while a run trains: a progress bar and, with --watch, one vehicle."""

import sys
import time
from typing import Any

from tqdm import tqdm

from tiller.algos.toolkit.args import RunArgs
from tiller.common.video import Window
from tiller.envs.core.simulator import Simulator

WATCH_FPS = 30
BAR = "{percentage:3.0f}%|{bar:20}| {desc}, {remaining} left"


class Display:
    def __init__(self, args: RunArgs, simulator: Simulator[Any]) -> None:
        self._simulator, self._total_steps = simulator, args.total_steps
        self._window = Window(f"Tiller: {args.env}") if args.watch else None
        self._bar: tqdm[Any] | None = None
        self._shown_at = self._score = self._episodes = 0.0
        self._has_success = True

    def start(self, steps: int) -> None:
        pause_s = 0.5 if sys.stderr.isatty() else 15
        self._bar = tqdm(total=self._total_steps, initial=steps, bar_format=BAR, mininterval=pause_s)

    def show_vehicle(self) -> None:
        if self._window and self._window.open and time.perf_counter() - self._shown_at > 1 / WATCH_FPS:
            self._window.show(self._simulator.draw(0))
            self._shown_at = time.perf_counter()

    def show_progress(self, steps: int, tally: dict[str, float], steps_per_second: float) -> None:
        assert self._bar is not None, "call start first"
        if tally["episodes"]:
            self._episodes += tally["episodes"]
            weight = min(tally["episodes"] / min(self._simulator.num_envs, self._episodes), 1.0)
            self._has_success = "success_rate" in tally
            self._score += weight * (tally.get("success_rate", tally["mean_return"]) - self._score)
        lesson = f"lesson {self._simulator.lesson + 1}/{self._simulator.lessons}"
        score = f"success {self._score:.1%}" if self._has_success else f"return {self._score:.1f}"
        words = f"{score}, {lesson}, {steps_per_second:,.0f} steps/s"
        self._bar.set_description_str(words, refresh=False)
        self._bar.update(min(steps, self._total_steps) - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._window:
            self._window.close()
