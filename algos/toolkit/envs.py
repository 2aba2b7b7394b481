"""A simulator as a trainer sees it: tensors in and out, and a tally of finished episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tiller.envs.core.arrays import Array
from tiller.envs.core.simulator import Simulator
from tiller.envs.evaluation import summarize

Tensors = dict[str, Tensor]


class TorchEnvs:
    """After an episode's last step, `observation` is its true last one. The next step only starts a
    new episode, and marks it in `first`: a step whose next observation is a first teaches nothing.
    """

    def __init__(
        self, simulator: Simulator[Any], device: torch.device, on_step: Callable[[], None] = lambda: None
    ) -> None:
        """Call `reset` before the first step."""
        self.simulator = simulator
        self.interface = simulator.interface
        self.size = simulator.num_envs
        self.device = device
        self.steps = 0
        # Exploration draws from this, and learning from torch's own, so that the two can run at once.
        self.generator = torch.Generator()
        self._on_step = on_step

    def reset(self, seed: int) -> None:
        self.simulator.reset(seed=seed)
        self.generator.manual_seed(seed ^ 0x5BD1E995)
        self._ended = np.zeros(self.size, np.bool_)
        self._finished: list[Array] = []
        self._episodes = self._successes = 0
        self._show(~self._ended)

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Returns rewards, and which episodes ended in a state with no future."""
        chosen = actions.cpu().numpy()
        if not np.isfinite(chosen).all():
            raise FloatingPointError("an action")
        _, rewards, terminated, truncated, info = self.simulator.step(chosen)
        self._show(self._ended)
        self._ended = terminated | truncated
        if self._ended.any():
            self._finished.append(self.simulator.final_states(self._ended))
            self._episodes += len(self._finished[-1])
            self._successes += int(np.count_nonzero(info["is_success"]))
        self.steps += self.size
        self._on_step()
        return self._tensor(rewards), self._tensor(terminated)

    def hints(self) -> Tensor:
        """What the simulator knows behind the latest observation. A policy never reads it."""
        return self._tensor(self.simulator.hints())

    def randn(self, size: int) -> Tensor:
        """Standard normal exploration noise, a row an environment."""
        return torch.randn(self.size, size, generator=self.generator).to(self.device)

    def rows(self, count: int, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Storage for `count` steps of something that each environment has."""
        return torch.zeros(count, self.size, *shape, dtype=dtype, device=self.device)

    def observation_rows(self, count: int) -> Tensors:
        parts = self.interface.observation.items()
        return {name: self.rows(count, *it.shape, dtype=getattr(torch, it.dtype)) for name, it in parts}

    def outcomes(self) -> tuple[int, int]:
        """How many episodes have ended since the last call, and how many of them in success."""
        counts = self._episodes, self._successes
        self._episodes = self._successes = 0
        return counts

    def tally(self) -> dict[str, float]:
        """Mean metrics of the episodes that ended since the last tally."""
        finished, self._finished = self._finished, []
        if not finished:
            return {"episodes": 0}
        return summarize(self.simulator.metrics(np.concatenate(finished).view(self.simulator.dtype)[:, 0]))

    def state_dict(self) -> dict[str, Any]:
        saved = self.simulator.state_dict()
        for group in ("arrays", "last"):
            saved[group] = {name: torch.from_numpy(array) for name, array in saved[group].items()}
        own = {"first": self.first.cpu(), "ended": torch.from_numpy(self._ended)}
        return saved | own | {"random": self.generator.get_state()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.simulator.load_state_dict(saved)
        self.generator.set_state(saved["random"])
        self._ended = saved["ended"].numpy()
        self._show(saved["first"].numpy())

    def _show(self, first: Array) -> None:
        self.observation: Tensors = {
            name: self._tensor(it) for name, it in self.simulator.observation.items()
        }
        self.first = self._tensor(first)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)
