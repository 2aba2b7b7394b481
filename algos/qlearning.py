"""Tabular Q-learning on one binned image row.

From JdeRobot's "Gazebo F1 Follow line all algorithms comparison".

Departures from the write-up:
- Many cars drive at once, and each table entry moves by the mean error of the cars that used it.
- The row is 30, not 10, which looks so far ahead that the car cuts corners by a metre.
- Training holds each action for two decisions, since the first only reaches the wheels in the second.
- Rows count down from the horizon, as in its code. Its text counts them from the bottom of the image.
- A lost line has bins of its own, and does not read as far left.
- One bin is not enough to know the car's state, so the best table is chosen by trials.
Its own settings are in benchmarks/sweeps/line_writeup.yaml.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.args import Defaults, RunArgs, parse_run
from tiller.algos.toolkit.envs import Tensors
from tiller.algos.toolkit.exploration import epsilon_greedy, linear_schedule
from tiller.algos.toolkit.run import Run
from tiller.common.errors import UserError, reported
from tiller.common.flags import Fraction
from tiller.envs.interface import Interface


@dataclass
class Args(RunArgs):
    """Train a Q-table."""

    learning_rate: Fraction = 0.2
    """The share of its error by which an entry moves."""
    anneal: bool = True
    """Lower that share linearly to zero over the run."""
    gamma: Fraction = 0.9
    """The discount."""
    epsilon: Fraction = 0.95
    """The share of random actions at the start."""
    final_epsilon: Fraction = 0.05
    """The same from halfway through the run."""


DEFAULTS: Defaults = {
    "line": {
        "total_steps": 3_000_000,
        "num_envs": 1024,
        "action_repeat": 2,
        "state": "binned",
        "actions": "three",
        "deviation_penalty": 4.0,
        "off_course_penalty": 60.0,
        "validate_every": 200_000,
        "validate_episodes": 100,
        "keep_best": True,
        "eval_episodes": 100,
    },
}


class Table(nn.Module):
    """A row of action values for each state. States are one-hot, so a look-up is a product."""

    values: Tensor

    def __init__(self, interface: Interface, actions: int) -> None:
        super().__init__()
        (self.part, states), *others = interface.observation.items()
        if others or states.low != 0:
            raise UserError("a table needs a one-hot observation; use --state binned")
        self.register_buffer("values", torch.zeros(*states.shape, actions))

    def forward(self, observation: Tensors) -> Tensor:
        return observation[self.part] @ self.values

    def decide(self, observation: Tensors) -> Tensor:
        return self.forward(observation).argmax(1)

    def learn(
        self, observation: Tensors, actions: Tensor, targets: Tensor, live: Tensor, rate: float
    ) -> Tensor:
        """Move each entry that a live car used towards the mean of their targets. Returns the errors."""
        states = observation[self.part]
        taken = nn.functional.one_hot(actions, self.values.shape[1]).float() * live[:, None]
        errors = (targets[:, None] - self.forward(observation)) * taken
        self.values += rate * (states.T @ errors) / (states.T @ taken).clamp(min=1)
        return errors.sum(1)


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs, choices = run.envs, run.choice_count()
        table = Table(run.interface, choices).to(run.device)
        run.start(table)
        while run.going:
            epsilon = linear_schedule(args.epsilon, args.final_epsilon, run.progress, 0.5)
            observation = envs.observation
            actions = epsilon_greedy(table.decide(observation), choices, epsilon, envs.generator)
            rewards, terminated = envs.step(actions)
            targets = rewards + args.gamma * table(envs.observation).amax(1) * ~terminated
            rate = args.learning_rate * (1 - run.progress if args.anneal else 1)
            errors = table.learn(observation, actions, targets, ~envs.first, rate)
            run.log(value_loss=errors.square().mean(), epsilon=epsilon)
        return run.finish()


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
