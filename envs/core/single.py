"""A batch of one, as a plain Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.simulator import Simulator


class SingleEnv(gymnasium.Env[Observation, Any]):
    def __init__(self, simulator: Simulator[Any]) -> None:
        self.simulator = simulator
        self.metadata = {key: simulator.metadata[key] for key in ("render_modes", "render_fps")}
        self.render_mode = simulator.render_mode
        self.observation_space = simulator.single_observation_space
        self.action_space = simulator.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        observation, info = self.simulator.reset(seed=seed)
        return {name: part[0] for name, part in observation.items()}, info

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.simulator.step(np.asarray(action)[None])
        facts = {"reward_terms": info["reward_terms"][0], "is_success": bool(info["is_success"][0])}
        single = {name: part[0] for name, part in observation.items()}
        return single, float(reward[0]), bool(terminated[0]), bool(truncated[0]), facts

    def render(self) -> Array | None:
        return self.simulator.draw(0) if self.render_mode else None
