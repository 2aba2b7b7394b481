"""On-policy storage, and advantage estimation."""

from typing import Any

import torch
from torch import Tensor

from tiller.algos.toolkit.envs import TorchEnvs


class RolloutBuffer:
    """Some steps of every environment, time first. What is known before acting has one row more,
    for where the rollout stopped.
    """

    def __init__(self, envs: TorchEnvs, length: int) -> None:
        self.observations = envs.observation_rows(length + 1)
        self.hints = envs.rows(length + 1, envs.hints().shape[1])
        self.first = envs.rows(length + 1, dtype=torch.bool)
        self.values = envs.rows(length + 1)
        self.actions = envs.rows(length, len(envs.interface.actions))
        self.log_probs = envs.rows(length)
        self.rewards = envs.rows(length)
        self.terminated = envs.rows(length, dtype=torch.bool)
        self.memory = torch.zeros(0)  # a recurrent network's, before the first step
        self.full = False

    @property
    def live(self) -> Tensor:
        """The steps that belong to an episode. The others only started the next."""
        return ~self.first[1:]

    def swap(self, other: "RolloutBuffer") -> None:
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__

    def state_dict(self) -> dict[str, Any]:
        return vars(self) if self.full else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self.values.device
        for name, saved in state.items():
            if isinstance(saved, dict):
                setattr(self, name, {part: rows.to(device) for part, rows in saved.items()})
            else:
                setattr(self, name, saved.to(device) if isinstance(saved, Tensor) else saved)


def estimate_advantages(rollout: RolloutBuffer, gamma: float, gae_lambda: float) -> Tensor:
    """Generalized advantage estimation. A time-out bootstraps from the value of its last observation."""
    values, live = rollout.values, rollout.live
    advantages = (rollout.rewards + gamma * values[1:] * ~rollout.terminated - values[:-1]) * live
    carried = gamma * gae_lambda * live
    for step in reversed(range(len(advantages) - 1)):
        advantages[step].addcmul_(carried[step], advantages[step + 1])
    return advantages
