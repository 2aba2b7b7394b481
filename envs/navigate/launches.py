"""A step of Navigate as a list of kernels and their arguments, for a GPU to repeat on its own copies."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from tiller.envs.core import episode
from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import kernel
from tiller.envs.core.simulator import WHOLE_BATCH, Simulator
from tiller.envs.navigate.simulator import NavigateSimulator

SCRATCH = ("rays", "scratch", "workspace")  # a kernel's parameters that each environment needs a copy of
NO_LIMIT = sys.maxsize


class Launch(NamedTuple):
    """Each array's first axis is the environment's, or else has one row that serves them all."""

    kernel: Callable[..., Any]
    arguments: tuple[Any, ...]


def can_launch(simulator: Simulator[Any]) -> TypeGuard[NavigateSimulator]:
    """Whether kernels do all of its work. Routes, MuJoCo, recordings and plugins need the processor."""
    if type(simulator) is not NavigateSimulator:
        return False
    options, world = simulator.options, simulator.world
    in_python = options.route or options.raw_readings or options.observe_period or world.rules.mujoco
    return not in_python and not len(world.site.actors)


@kernel
def _take_turn(state: Array, raw: Array, numbers: Array) -> None:
    episode.turn_over(state, raw, state[0].key, numbers[0], NO_LIMIT, True)


@kernel
def _settle(state: Array, terms: Array, rewards: Array, flags: Array) -> None:
    rewards[0] = 0
    for k in range(flags.shape[1]):
        flags[0, k, 0] = False
    episode.settle(state, NO_LIMIT, terms, rewards, flags[0], 0)


class Launches:
    """`step` does what `Simulator.drive` does, and then writes the hints. Its arrays are attributes here."""

    def __init__(self, simulator: NavigateSimulator) -> None:
        count, state = simulator.num_envs, simulator.state
        self.raw = state.view(np.uint8).reshape(count, -1)
        self.commands = np.zeros((count, len(simulator.interface.actions)))
        self.numbers = np.zeros(count, np.int64)  # of the episodes that ended environments are to begin
        self.lesson = np.zeros(1, np.int64)
        self.rewards = np.zeros(count, np.float32)
        self.flags = np.zeros((count, 4, 1), np.bool_)  # as in `episode.settle`
        self.terms = np.zeros((count, len(simulator.reward_terms)), np.float32)  # never read
        self.observation = simulator.interface.blank_observation(count)
        calls: list[Launch] = []

        def note(function: Callable[..., Any], *arguments: Any) -> None:
            calls.append(Launch(function, arguments))

        note(_take_turn, state, self.raw, self.numbers)
        note(episode.send, state, self.commands, *simulator.interface.limits())
        launch, simulator.launch = simulator.launch, note
        simulator.advance(WHOLE_BATCH)
        note(_settle, state, self.terms, self.rewards, self.flags)
        simulator.begin(WHOLE_BATCH)
        simulator.sense(WHOLE_BATCH, self.observation)
        note(episode.mark_started, state)
        self.hints = simulator.hints()
        simulator.launch = launch

        own = self.commands, self.numbers, self.rewards, self.flags, self.terms, self.hints, simulator.ranges
        batched: tuple[Any, ...] = *own, *self.observation.values(), *simulator.saved_arrays().values()
        self._batched, self._count = {it.ctypes.data for it in batched if it.size}, count
        self.step = [Launch(function, self._by_row(function, arguments)) for function, arguments in calls]

    def _by_row(self, function: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        def rows(name: str, value: Any) -> Any:
            if isinstance(value, tuple):
                return tuple(rows(name, it) for it in value)
            if name == "lesson":
                return self.lesson
            if name in SCRATCH:
                return value[None].repeat(self._count, axis=0)
            value = np.require(value, requirements="C")
            return value[:, None] if value.ctypes.data in self._batched else value[None]

        names = inspect.signature(getattr(function, "py_func", function)).parameters
        return tuple(rows(name, value) for name, value in zip(names, arguments, strict=True))


def layout_of(arguments: Any) -> Any:
    if isinstance(arguments, tuple):
        return tuple(map(layout_of, arguments))
    return arguments.dtype, arguments.ndim
