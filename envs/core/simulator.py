"""The vector-environment plumbing that every task's simulator stands on."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from tiller.common.errors import UserError
from tiller.envs.core import episode
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.core.compatibility import check_compatible
from tiller.envs.core.episode import FRESH, IDLE, Outcome
from tiller.envs.core.records import as_record
from tiller.envs.interface import Interface, Options
from tiller.envs.vehicles import Vehicle

TaskOptions = TypeVar("TaskOptions", bound=Options)
Step = tuple[Observation, Array, Mask, Mask, dict[str, Any]]

MAX_ENVS = 1 << 20
WHOLE_BATCH = slice(None)


class Purpose(IntEnum):
    """Episodes with different purposes share no random stream, whatever their seeds."""

    TRAINING = 0
    VALIDATION = 1
    TEST = 2


class Simulator(VectorEnv[Any, Any, Any], ABC, Generic[TaskOptions]):
    """A batch of one task. The step after an episode's last starts the next, and ignores its action.

    A task fills in `begin`, `advance` and `sense`. Each works on `self.state[part]`, perhaps in a
    thread of its own, and on the environments whose `phase` its docstring names.
    """

    metadata = {  # noqa: RUF012
        "autoreset_mode": AutoresetMode.NEXT_STEP,
        "render_modes": ["rgb_array"],
        "render_fps": 20,
    }
    dtype: ClassVar[np.dtype[np.void]]  # from `episode.state_dtype`
    reward_terms: ClassVar[tuple[str, ...]]
    lessons: ClassVar[int] = 1
    # A smaller share of the batch takes less time than handing it to a thread.
    min_envs_per_thread: int = 512

    def __init__(self, num_envs: int, options: TaskOptions, vehicle: Vehicle | None = None) -> None:
        if not 1 <= num_envs <= MAX_ENVS:
            raise UserError(f"num_envs is {num_envs}; it must be from 1 to {MAX_ENVS}")
        self.num_envs = num_envs
        self.options = options
        self.interface = options.interface(vehicle)
        self.vehicle = as_record(self.interface.vehicle)
        self.trained = self.vehicle  # the one that observations are built for
        self.settings = as_record(options)
        self.single_observation_space = self.interface.observation_space()
        self.single_action_space = self.interface.action_space()
        self.observation_space = _batch_view(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.state = np.zeros(num_envs, self.dtype)
        self.lesson = self.lessons - 1
        self.purpose = Purpose.TRAINING
        self.episode_limit = sys.maxsize  # environments fall idle once this many episodes have begun
        self.observation: Observation = {}  # the latest
        self.beyond_training: list[str] = []
        self._low, self._high = self.interface.limits()
        self._commands_shape = num_envs, len(self._low)
        self._centre, self._reach = (self._high + self._low)[None] / 2, (self._high - self._low)[None] / 2
        self._choices = np.array(self.interface.choices) if self.interface.choices else None
        self._layout = [
            (name, (num_envs, *it.shape), it.dtype) for name, it in self.interface.observation.items()
        ]
        self._key: int | None = None
        self._next_index = 0
        self.configure()

    def configure(
        self,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        threads: int | None = None,
        action_repeat: int = 1,
    ) -> None:
        """With `action_repeat`, a step holds its action for that many decisions, or to the episode's end."""
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"render_mode is {render_mode!r}; the one mode is 'rgb_array'")
        self.render_mode = render_mode
        self._action_repeat = action_repeat
        self._max_steps = max_episode_steps or sys.maxsize
        self._threads = threads or usable_cores()

    def observe_for(self, interface: Interface) -> None:
        """Build observations as this policy's were in training, whatever vehicle the physics is given."""
        self.beyond_training = check_compatible(interface, self.interface.vehicle)
        self.trained = as_record(interface.vehicle)

    # What a task provides.

    @abstractmethod
    def begin(self, part: slice) -> None:
        """Lay out a new episode in each FRESH environment."""

    @abstractmethod
    def advance(self, part: slice) -> None:
        """Move each RUNNING environment one decision on, under its `command`."""

    @abstractmethod
    def sense(self, part: slice, observation: Observation) -> None:
        """Write all of each row of `observation`, already cut to `part`, unless its environment is IDLE."""

    @abstractmethod
    def draw(self, index: int) -> Array:
        """An RGB picture of one vehicle, its inputs and its reward. It must not change the state."""

    def task_metrics(self, ended: Array) -> dict[str, Array]:
        """The task's own figures for each of these finished episodes. NaN is 'does not apply'."""
        return {}

    def hints(self) -> Array:
        """True quantities behind the latest observation, a row an environment, for a learner to predict."""
        return np.zeros((self.num_envs, 0), np.float32)

    def cheap_twin(self) -> TaskOptions | None:
        """Options for these same episodes in the cheap physics, if paths should be compared with those."""
        return None

    def saved_arrays(self) -> dict[str, Array]:
        """Every array that changes as episodes run."""
        return {"state": self.state}

    # Gymnasium's side.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start every environment, or those in `options["reset_mask"]`. A seed goes back to episode 0."""
        super().reset(seed=seed)
        if seed is not None or self._key is None:
            entropy = np.random.SeedSequence(seed, spawn_key=(int(self.purpose),))
            self._key, self._next_index = int(entropy.generate_state(1, np.uint64)[0] >> 1), 0
        mask = (options or {}).get("reset_mask")
        phases = self.state["phase"]
        if mask is None or not self.observation:
            phases[:] = FRESH
            self._turn_over(every_ended=False)
            self._in_parts(self._start, self._new_observation())
        else:
            # The others neither sense again nor spend random numbers.
            before, last = phases.copy(), self.observation
            phases[:] = np.where(mask, FRESH, IDLE)
            self._turn_over(every_ended=False)
            self.observation = {name: array.copy() for name, array in last.items()}
            self._in_parts(self._start, self.observation)
            phases[~mask] = before[~mask]
        return self.observation, {}

    def step(self, actions: Array) -> Step:
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise UserError(f"actions have shape {actions.shape}, not {self.action_space.shape}")
        return self.drive(self.commands(actions))

    def render(self) -> tuple[Array, ...] | None:
        return tuple(self.draw(index) for index in range(self.num_envs)) if self.render_mode else None

    def commands(self, actions: Array) -> Array:
        """Actions from the action space, in physical units."""
        if self._choices is None:
            return np.asarray(self._centre + self._reach * actions)
        if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= len(self._choices):
            raise UserError(f"actions must be integers from 0 to {len(self._choices) - 1}")
        return np.asarray(self._choices[actions])

    def drive(self, commands: Array) -> Step:
        """Step under commands in the units of `interface.actions`."""
        if self._key is None:
            raise ResetNeeded("call reset before step")
        commands = np.ascontiguousarray(commands, np.float64)
        if commands.shape != self._commands_shape or not episode.all_finite(commands):
            raise UserError(f"commands must be {self.num_envs} x {len(self._low)} finite numbers")
        any_fresh = self._turn_over(every_ended=True)
        terms = np.zeros((self.num_envs, len(self.reward_terms)), np.float32)
        rewards = np.zeros(self.num_envs, np.float32)
        flags = np.zeros((4, self.num_envs), np.bool_)

        def decide(part: slice, observation: Observation) -> None:
            state = self.state[part]
            episode.send(state, commands[part], self._low, self._high)
            self.advance(part)
            episode.settle(state, self._max_steps, terms, rewards, flags, part.start or 0)
            if any_fresh:
                self._start(part, observation)
            else:
                self.sense(part, observation)

        self._in_parts(decide, self._new_observation())
        if self._action_repeat > 1:
            phases = self.state["phase"]
            before, started = phases.copy(), self.state["steps"] == 0
            for _ in range(self._action_repeat - 1):
                phases[started | flags[2]] = IDLE
                self._in_parts(decide, self.observation)
            phases[:] = before
        info = {"reward_terms": terms, "is_success": flags[3], "_is_success": flags[2]}
        return self.observation, rewards, flags[0], flags[1], info

    # Results and checkpoints.

    def final_states(self, ended: Mask) -> Array:
        """Copies of these states as rows of bytes, which NumPy moves far faster than it does records."""
        return np.asarray(self._raw_state[ended])

    def metrics(self, ended: Array) -> dict[str, Array]:
        """A figure an episode under each name, from the final states. Reports give their means."""
        return {
            "success_rate": ended["outcome"] == Outcome.SUCCESS,
            "collision_rate": ended["outcome"] == Outcome.COLLISION,
            "timeout_rate": ended["outcome"] == Outcome.TIMEOUT,
            "off_course_rate": ended["outcome"] == Outcome.OFF_COURSE,
            "mean_return": ended["term_totals"].sum(axis=1),
            "mean_speed": ended["distance_m"] / ended["time_s"],
            "mean_steps": ended["steps"],
            "mean_time": ended["time_s"],
            "mean_distance": ended["distance_m"],
            "mean_action_change": ended["action_change"] / np.maximum(ended["steps"] - 1, 1),
            **self.task_metrics(ended),
            **{f"reward/{name}": ended["term_totals"][:, k] for k, name in enumerate(self.reward_terms)},
        }

    def caption(self, index: int) -> list[str]:
        """Lines for `draw`: the time, the command, the reward and the outcome."""
        env = self.state[index]
        commands = zip(self.interface.actions, env["command"], strict=False)
        return [
            f"episode {env['index']}   {env['time_s']:.1f} s",
            *(f"{channel.name} {value:+.3f} {channel.unit}" for channel, value in commands),
            f"reward {env['terms'].sum():+.3f}   total {env['term_totals'].sum():+.2f}",
            Outcome(env["outcome"]).name.replace("_", " ").lower() if env["outcome"] else "",
        ]

    def state_dict(self) -> dict[str, Any]:
        """Arrays and integers that put a simulator of this release back where it was."""
        arrays = {
            name: array.reshape(-1).view(np.uint8).copy() for name, array in self.saved_arrays().items()
        }
        return {"key": self._key, "next_index": self._next_index, "arrays": arrays, "last": self.observation}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._key, self._next_index = saved["key"], saved["next_index"]
        self.observation = {name: np.asarray(array) for name, array in saved["last"].items()}
        for name, array in self.saved_arrays().items():
            array.reshape(-1).view(np.uint8)[:] = np.asarray(saved["arrays"][name])

    @property
    def _raw_state(self) -> Array:
        # Made afresh, since a copy or a pickle of a view is no longer one.
        return self.state.view(np.uint8).reshape(self.num_envs, -1)

    def _turn_over(self, every_ended: bool) -> bool:
        """Returns whether any episode is to begin."""
        assert self._key is not None
        first = self._next_index
        self._next_index = episode.turn_over(
            self.state, self._raw_state, self._key, first, self.episode_limit, every_ended
        )
        return self._next_index > first

    def _start(self, part: slice, observation: Observation) -> None:
        self.begin(part)
        self.sense(part, observation)
        episode.mark_started(self.state[part])

    def _new_observation(self) -> Observation:
        # New arrays every step, so that a caller may keep them. Only idle rows go unwritten.
        allocate = np.empty if self._next_index < self.episode_limit else np.zeros
        self.observation = {name: allocate(shape, dtype) for name, shape, dtype in self._layout}
        return self.observation

    def _in_parts(self, work: Callable[[slice, Observation], None], observation: Observation) -> None:
        count = min(self._threads, self.num_envs // self.min_envs_per_thread)
        if count <= 1:
            work(WHOLE_BATCH, observation)
            return
        edges = [self.num_envs * k // count for k in range(count + 1)]
        parts = [slice(first, last) for first, last in pairwise(edges)]
        shares = [(part, {name: array[part] for name, array in observation.items()}) for part in parts]
        others = [_pool(os.getpid()).submit(work, *share) for share in shares[1:]]
        work(*shares[0])
        for other in others:
            other.result()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="simulator")


def _batch_view(single: Any, count: int) -> Any:
    """`batch_space`, with bounds that are views: copies would be several times the size of the images."""
    batched = batch_space(single, 1)
    for box in batched.values():  # type: ignore[attr-defined]
        box._shape = (count, *box.shape[1:])
        for bound in ("low", "high", "bounded_below", "bounded_above"):
            setattr(box, bound, np.broadcast_to(getattr(box, bound), box.shape))
    return batched
