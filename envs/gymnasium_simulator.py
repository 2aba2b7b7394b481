"""A batch of Gymnasium environments behind the simulators' own interface."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.episode import FRESH, IDLE, MAX_CHANNELS, RUNNING, SENT_COMMANDS, state_dtype
from tiller.envs.core.simulator import MAX_ENVS, Simulator
from tiller.envs.extensions import resized
from tiller.envs.gymnasium_task import GymnasiumOptions, make_env, read_observation, spaces_of
from tiller.envs.vehicles import Vehicle


class GymnasiumSimulator(Simulator[GymnasiumOptions]):
    """Episode i depends only on the seed and i. Episodes have a return, and no success or failure."""

    reward_terms = ("return",)
    dtype = state_dtype(len(reward_terms))
    min_envs_per_thread = MAX_ENVS  # they step in Python

    def __init__(self, num_envs: int, options: GymnasiumOptions, vehicle: Vehicle | None = None) -> None:
        self._observed, self._actions = spaces_of(options.task)
        self._channels = len(options.interface().actions)
        width = max(self._channels, MAX_CHANNELS)
        self.dtype = resized(self.dtype, command=(width,), sent=(SENT_COMMANDS, width))  # type: ignore[misc]
        super().__init__(num_envs, options)
        self._envs = [make_env(options.task) for _ in range(num_envs)]
        self._latest = self.interface.blank_observation(num_envs)["observation"]
        # An environment cannot be saved, so a checkpoint holds its episode's commands, to give them again.
        self._history: list[list[list[float]]] = [[] for _ in range(num_envs)]

    def begin(self, part: slice) -> None:
        for row in np.flatnonzero(self.state["phase"] == FRESH).tolist():
            self._reset(row)

    def advance(self, part: slice) -> None:
        state = self.state
        rows = np.flatnonzero(state["phase"] == RUNNING)
        if len(rows):
            commands = state["command"][rows, : self._channels].tolist()
            results = zip(*map(self._step, rows.tolist(), commands), strict=True)
            state["terms"][rows, 0], state["terminated"][rows], state["truncated"][rows] = results
            state["time_s"][rows] += 1

    def sense(self, part: slice, observation: Observation) -> None:
        active = self.state["phase"] != IDLE
        observation["observation"][active] = self._latest[active]

    def draw(self, index: int) -> Array:
        raise UserError(
            f"Tiller draws only its own tasks; use Gymnasium's RecordVideo for {self.options.task}"
        )

    def metrics(self, ended: Array) -> dict[str, Array]:
        return {
            "success_rate": np.full(len(ended), np.nan),
            "mean_return": ended["term_totals"].sum(axis=1),
            "mean_steps": ended["steps"],
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"history": [list(commands) for commands in self._history]}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        for row, commands in enumerate(saved["history"]):
            self._reset(row)
            for command in commands:
                self._step(row, command)

    def close_extras(self, **_: Any) -> None:
        for env in self._envs:
            env.close()

    def _reset(self, row: int) -> None:
        assert self._key is not None
        observation, _ = self._envs[row].reset(seed=self._key + int(self.state["index"][row]))
        self._latest[row], self._history[row] = read_observation(self._observed, observation), []

    def _step(self, row: int, command: list[float]) -> tuple[float, bool, bool]:
        self._history[row].append(command)
        space = self._actions
        discrete = isinstance(space, spaces.Discrete)
        action = int(command[0]) if discrete else np.array(command, space.dtype).reshape(space.shape or ())
        observation, reward, terminated, truncated, _ = self._envs[row].step(action)
        self._latest[row] = read_observation(self._observed, observation)
        return float(reward), terminated, truncated
