"""Sharing the cores between learning and collecting."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from tiller.envs.core.simulator import Simulator, usable_cores

Result = TypeVar("Result")

MAX_DEFAULT_THREADS = 8  # these networks are too small to share between more


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else min(usable_cores(), MAX_DEFAULT_THREADS)


class Learner:
    """A thread for updates. While it works, the simulator leaves it half of the cores."""

    def __init__(self, simulator: Simulator[Any], threads: int, action_repeat: int) -> None:
        self._simulator, self._threads, self._action_repeat = simulator, threads, action_repeat
        torch.set_num_threads(max(threads // 2, 1))
        self._pool = ThreadPoolExecutor(1, "learner") if threads > 1 else None
        self._working: Future[Any] | None = None
        self._give_simulator(threads)

    def submit(self, update: Callable[[], Result]) -> Future[Result]:
        if self._pool is None:
            done: Future[Result] = Future()
            done.set_result(update())
            return done
        self._give_simulator(self._threads // 2)
        self._working = working = self._pool.submit(update)
        return working

    def share_cores(self) -> None:
        """Call between steps of the simulator."""
        if self._working and self._working.done():
            self._working = None
            self._give_simulator(self._threads)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()

    def _give_simulator(self, threads: int) -> None:
        self._simulator.configure(threads=threads, action_repeat=self._action_repeat)
