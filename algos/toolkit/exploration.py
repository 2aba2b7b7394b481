"""Exploration: its schedule, and random choices for the value-based trainers."""

import torch
from torch import Tensor


def linear_schedule(start: float, end: float, progress: float, share: float = 1.0) -> float:
    """From `start` to `end` over this share of the run, and then level."""
    return start + (end - start) * min(progress / share, 1.0)


def epsilon_greedy(greedy: Tensor, choices: int, epsilon: float, generator: torch.Generator) -> Tensor:
    explores = (torch.rand(len(greedy), generator=generator) < epsilon).to(greedy.device)
    random = torch.randint(choices, greedy.shape, generator=generator).to(greedy.device)
    return torch.where(explores, random, greedy)
