"""A batched simulator as a Stable-Baselines3 `VecEnv`. Needs that package, from the `bench` extra."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.simulator import Simulator


class SB3VecEnv(VecEnv):  # type: ignore[misc]
    """Stable-Baselines3 wants a finished episode restarted within the same step."""

    def __init__(self, simulator: Simulator[Any]) -> None:
        self.simulator = simulator
        super().__init__(
            simulator.num_envs, simulator.single_observation_space, simulator.single_action_space
        )

    def reset(self) -> Observation:
        observation, _ = self.simulator.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observation

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Observation, Array, Array, list[dict[str, Any]]]:
        observation, rewards, terminated, truncated, info = self.simulator.step(self._actions)
        ended = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in np.flatnonzero(ended):
            env = self.simulator.state[row]
            infos[row] = {
                "terminal_observation": {name: part[row] for name, part in observation.items()},
                "TimeLimit.truncated": bool(truncated[row]),
                "is_success": bool(info["is_success"][row]),
                "episode": {"r": float(env["term_totals"].sum()), "l": int(env["steps"])},
            }
        if ended.any():
            observation, _ = self.simulator.reset(options={"reset_mask": ended})
        return observation, rewards, ended, infos

    def close(self) -> None:
        self.simulator.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.simulator, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self.simulator, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("the environments are one batch; call the method on .simulator")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
