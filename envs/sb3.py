"""A batched simulator as a Stable-Baselines3 `VecEnv`. Needs that package, from the `bench` extra."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from tiller.envs.core.arrays import Array

MIN_IMAGE_PX = 36  # the smallest side that Stable-Baselines3's convolutions take
SHOWN_ENVS = 4


class SB3VecEnv(VecEnv):  # type: ignore[misc]
    """For `gymnasium.make_vec`'s simulator, bare or in vector wrappers.

    Stable-Baselines3 wants a finished episode restarted within the same step.
    """

    def __init__(self, simulator: VectorEnv[Any, Any, Any]) -> None:
        self.simulator = simulator
        space = simulator.single_observation_space
        self._margins: dict[str, list[tuple[int, int]]] = {}
        if isinstance(space, spaces.Dict):
            space = spaces.Dict({name: self._padded_space(name, part) for name, part in space.items()})
        super().__init__(simulator.num_envs, space, simulator.single_action_space)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": simulator.metadata["render_fps"]}
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)

    def padded(self, observation: Any) -> Any:
        """A batch of observations as the policy sees it: a small image gets a black border."""
        borders = {name: np.pad(observation[name], margins) for name, margins in self._margins.items()}
        return observation | borders if borders else observation

    def reset(self) -> Any:
        observation, _ = self.simulator.reset(seed=self._seeds[0])
        self._reset_seeds()
        self._returns[:] = self._lengths[:] = 0
        return self.padded(observation)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        observation, rewards, terminated, truncated, info = self.simulator.step(self._actions)
        ended = terminated | truncated
        # The simulator's own rewards, which a wrapper may have scaled.
        self._returns += info["reward_terms"].sum(axis=1)
        self._lengths += 1
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if ended.any():
            last = self.padded(_rows(observation, ended))
            for place, row in enumerate(np.flatnonzero(ended)):
                infos[row] = {
                    "terminal_observation": _rows(last, place),
                    "TimeLimit.truncated": bool(truncated[row]),
                    "is_success": bool(info["is_success"][row]),
                    "episode": {"r": float(self._returns[row]), "l": int(self._lengths[row])},
                }
            self._returns[ended] = self._lengths[ended] = 0
            observation, _ = self.simulator.reset(options={"reset_mask": ended})
        return self.padded(observation), rewards, ended, infos

    def get_images(self) -> list[Array]:
        """Of the first few environments. They need `render_mode="rgb_array"`."""
        bare: Any = self.simulator.unwrapped
        return [bare.draw(index) for index in range(min(self.num_envs, SHOWN_ENVS))]

    def close(self) -> None:
        self.simulator.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._holder(attr_name), attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._holder(attr_name), attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("the environments are one batch; call the method on .simulator")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _holder(self, name: str) -> Any:
        return self.simulator if hasattr(self.simulator, name) else self.simulator.unwrapped

    def _padded_space(self, name: str, space: Any) -> Any:
        if space.dtype != np.uint8 or len(space.shape) != 3 or min(space.shape[:2]) >= MIN_IMAGE_PX:
            return space
        missing = [max(MIN_IMAGE_PX - side, 0) for side in space.shape[:2]]
        self._margins[name] = [(0, 0), *((it // 2, it - it // 2) for it in missing), (0, 0)]
        return spaces.Box(0, 255, tuple(np.add(space.shape, [*missing, 0]).tolist()), np.uint8)


def _rows(observation: Any, rows: Any) -> Any:
    return (
        {name: it[rows] for name, it in observation.items()}
        if isinstance(observation, dict)
        else observation[rows]
    )
