"""A replay buffer that keeps each environment's steps in order, so that an observation is stored once."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tiller.algos.toolkit.envs import Tensors, TorchEnvs

ENDING_STEPS = 20  # long enough to brake in


class Transitions(NamedTuple):
    """The target for an action's value is `returns + discounts * value(next_observations)`."""

    observations: Tensors
    actions: Tensor
    returns: Tensor
    discounts: Tensor
    next_observations: Tensors


class ReplayBuffer:
    def __init__(
        self, envs: TorchEnvs, capacity: int, gamma: float, n_steps: int, ending_share: float = 0.0
    ) -> None:
        """A good policy seldom crashes, so that even draws show too few crashes to keep it careful.
        `ending_share` of a sample comes from the last steps of episodes that terminated.
        """
        self._ending_share = ending_share
        self._size, self._device, self._n_steps = envs.size, envs.device, n_steps
        ahead = torch.arange(n_steps + 1, device=envs.device)
        self._ahead, self._discounts = ahead * envs.size, gamma**ahead
        self._rows = max(capacity // envs.size, n_steps + 2)
        self._added = 0
        discrete = envs.interface.choices is not None
        self._steps = {
            "first": envs.rows(self._rows, dtype=torch.bool),
            "action": envs.rows(self._rows, dtype=torch.long)
            if discrete
            else envs.rows(self._rows, len(envs.interface.actions)),
            "reward": envs.rows(self._rows),
            "terminated": envs.rows(self._rows, dtype=torch.bool),
        }
        self._observations = envs.observation_rows(self._rows)

    @property
    def ready(self) -> bool:
        return self._added > self._n_steps

    def add(
        self, observation: Tensors, first: Tensor, actions: Tensor, rewards: Tensor, terminated: Tensor
    ) -> None:
        """One step of every environment. Where it led is the next call's `observation`."""
        row = self._added % self._rows
        for name, part in observation.items():
            self._observations[name][row] = part
        for rows, latest in zip(self._steps.values(), (first, actions, rewards, terminated), strict=True):
            rows[row] = latest
        self._added += 1

    def sample(self, count: int) -> Transitions:
        """Up to `count` runs of n steps, each cut short where its episode ends."""
        size, device, steps = self._size, self._device, self._steps
        oldest = max(self._added - self._rows + 1, 0)
        low, high = oldest * size, (self._added - self._n_steps) * size
        starts = torch.randint(low, high, (2 * count,)).to(device)
        if self._ending_share:
            places = self._before_endings(round(self._ending_share * count))
            endings = low + (places - low) % (self._rows * size)
            starts = torch.cat([endings[endings < high], starts])
        # Twice as many are drawn, so that `count` remain: torch compiles a kernel for each new size.
        starts = starts[~steps["first"].take((starts + size) % (self._rows * size))][:count]
        places = (starts[:, None] + self._ahead) % (self._rows * size)
        live = (~steps["first"].take(places[:, 1:])).cumprod(1)
        taken = live.sum(1, keepdim=True)
        returns = (steps["reward"].take(places[:, :-1]) * live * self._discounts[:-1]).sum(1)
        has_future = ~steps["terminated"].take(places.gather(1, taken - 1))
        now, then = places[:, 0], places.gather(1, taken)[:, 0]
        return Transitions(
            self._observations_at(now),
            steps["action"].flatten(0, 1).index_select(0, now),
            returns,
            (self._discounts.take(taken) * has_future)[:, 0],
            self._observations_at(then),
        )

    def state_dict(self) -> dict[str, Any]:
        return {"added": self._added, "steps": self._steps, "observations": self._observations}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._added = state["added"]
        for group, tensors in (("steps", self._steps), ("observations", self._observations)):
            for name, rows in tensors.items():
                rows.copy_(state[group][name])

    def _before_endings(self, count: int) -> Tensor:
        ends = torch.from_numpy(np.flatnonzero(self._steps["terminated"].cpu()))  # 7 times torch's pace
        if len(ends):
            steps_back = torch.randint(ENDING_STEPS, (count,))
            ends = ends[torch.randint(len(ends), (count,))] - steps_back * self._size
        return ends.to(self._device)

    def _observations_at(self, places: Tensor) -> Tensors:
        return {  # torch selects flat rows several times faster than images
            name: rows.flatten(2).flatten(0, 1).index_select(0, places).view(-1, *rows.shape[2:])
            for name, rows in self._observations.items()
        }
