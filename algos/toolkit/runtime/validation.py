"""Trials without exploration while a run trains, and the weights that did best in them."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from tiller.algos.toolkit.args import RunArgs
from tiller.algos.toolkit.runtime.export import TorchPolicy
from tiller.algos.toolkit.runtime.shipping import save_rollout
from tiller.envs.core.simulator import Purpose
from tiller.envs.evaluation import Trial, evaluate, summarize
from tiller.envs.interface import Interface, Policy


def validation_trial(args: RunArgs, policy: Policy) -> Trial:
    """Fresh worlds of the kind that the run trains on, at the policy's own rate."""
    options = replace(args.task, rate=1 / policy.interface.period_s)
    return Trial(policy, options, policy.interface.vehicle, args.seed, Purpose.VALIDATION, args.threads)


class Validator:
    def __init__(self, args: RunArgs, interface: Interface) -> None:
        self._args, self._interface = args, interface
        self.best: dict[str, Any] = {}  # with --keep-best, a score and weights

    def due(self, last_steps: int, steps: int) -> bool:
        every = self._args.validate_every
        return every > 0 and (steps // every > last_steps // every or steps >= self._args.total_steps)

    def validate(self, agent: nn.Module, video: Path) -> dict[str, float]:
        args = self._args
        trial = validation_trial(args, TorchPolicy(agent, self._interface))
        summary = summarize(evaluate(trial, args.validate_episodes).metrics)
        score = [summary.get("success_rate", 0.0), summary["mean_return"]]
        best = max(score, self.best.get("score", score))
        if args.keep_best and (score == best or score[0] > best[0] - args.keep_within):
            self.best = {"score": best, "weights": copy.deepcopy(agent.state_dict())}
        if args.validate_videos:
            save_rollout(trial, video)
        return summary
