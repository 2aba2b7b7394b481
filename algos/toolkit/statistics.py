"""A Gaussian policy's formulas, and the figures that trainers log."""

import math

import torch
from torch import Tensor, nn

LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class RunningDeviation(nn.Module):
    """The standard deviation of recent batches. Each batch keeps `decay` of the variance before it."""

    variance: Tensor

    def __init__(self, decay: float) -> None:
        super().__init__()
        self._decay = decay
        self.register_buffer("variance", torch.zeros(()))

    def forward(self, batch: Tensor) -> Tensor:
        self.variance.lerp_(batch.var(correction=0), 1 - self._decay if self.variance else 1.0)
        return self.variance.sqrt()


def gaussian_log_prob(offsets: Tensor, log_deviation: Tensor) -> Tensor:
    """Of actions that lie this far from their means, summed over each action's channels."""
    return (-0.5 * (offsets / log_deviation.exp()).square() - (log_deviation + LOG_ROOT_TAU)).sum(-1)


def gaussian_entropy(log_deviation: Tensor) -> Tensor:
    return (log_deviation + (0.5 + LOG_ROOT_TAU)).sum(-1)


def explained_variance(values: Tensor, returns: Tensor) -> Tensor:
    """1 for a perfect critic, and 0 for one that knows only the mean return."""
    return 1 - (returns - values).var(correction=0) / returns.var(correction=0).clamp(min=1e-12)


@torch.no_grad()
def means_of(rows: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}
