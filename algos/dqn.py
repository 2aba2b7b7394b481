"""DQN: one network that values every discrete action.

It is the flat baseline for the hierarchical obstacle avoider, and the DQN of the line-following
comparison. On Navigate it chooses among three speeds and five turn rates.

Departures from Mnih et al.'s DQN:
- Targets are double and span several steps, and the head is dueling.
- The target network follows a little after every update, and is not copied at intervals.
- With --symmetric, left and right share weights. With --ending-share, crashes are replayed more often.
- Hidden layers use Muon, and the learning rate falls over the run.
The line write-up's settings are in benchmarks/sweeps/line_writeup.yaml.
"""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from tiller.algos.toolkit.args import Defaults, parse_run
from tiller.algos.toolkit.curriculum import Curriculum, LessonArgs, Schedule
from tiller.algos.toolkit.encoder import Encoder, update_normalizers
from tiller.algos.toolkit.envs import Tensors, TorchEnvs
from tiller.algos.toolkit.exploration import epsilon_greedy, linear_schedule
from tiller.algos.toolkit.layers import copy_weights, mlp, polyak_update
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.precision import full_precision, low_precision
from tiller.algos.toolkit.replay_buffer import ReplayBuffer, Transitions
from tiller.algos.toolkit.run import Run
from tiller.algos.toolkit.symmetry import MirrorSymmetry, SymmetryArgs, signed_permutation, unchanged
from tiller.common.errors import reported
from tiller.common.flags import Fraction
from tiller.envs.interface import Interface
from tiller.envs.navigate.recipes import training_options
from tiller.envs.vehicles import Vehicle


@dataclass
class Args(LessonArgs, SymmetryArgs):
    """Train a deep Q-network."""

    curriculum: Schedule = "adaptive"
    """How lessons change: when the success curve is flat, at fixed times, or not at all."""
    hidden_size: PositiveInt = 128
    """The width of the hidden layers."""
    buffer_size: PositiveInt = 300_000
    """Steps kept for replay."""
    batch_size: PositiveInt = 1024
    """Steps replayed in each update."""
    ending_share: Fraction = 0.0
    """The share of those steps that is drawn from just before an episode's end, such as a crash."""
    update_every: PositiveInt = 1
    """Steps of each environment between updates."""
    learning_rate: PositiveFloat = 2e-3
    """The optimiser's step size."""
    anneal: bool = True
    """Lower it linearly to zero over the run."""
    muon: bool = True
    """Use Muon for the hidden layers; otherwise Adam does all."""
    max_grad_norm: PositiveFloat = 1.0
    """Longer gradients are scaled down to this length."""
    gamma: Fraction = 0.97
    """The discount."""
    n_steps: PositiveInt = 3
    """Steps of reward in a target."""
    tau: Fraction = 0.05
    """The share of the way that the target network moves in each update."""
    epsilon: Fraction = 1.0
    """The share of random actions at the start."""
    final_epsilon: Fraction = 0.03
    """The same once exploration has fallen."""
    exploration_share: PositiveFloat = 0.015
    """The share of the run over which it falls."""
    bfloat16: bool = True
    """Compute in bfloat16 where the processor has it."""


def navigate_defaults(vehicle: Vehicle) -> dict[str, Any]:
    return training_options(vehicle) | {
        "total_steps": 2_000_000,
        "num_envs": 512,
        "actions": "discrete",
        "curriculum": "none",
        "gamma": 0.98,
        "exploration_share": 0.1,
        "final_epsilon": 0.1,
        "batch_size": 512,
    }


DEFAULTS: Defaults = {
    "car2d": {
        "total_steps": 800_000,
        "num_envs": 1024,
        "symmetric": True,
        "buffer_size": 100_000,
        "learning_rate": 6e-3,
        "tau": 0.2,
        "exploration_share": 0.025,
        "action_repeat": 4,
        "curriculum": "none",
        "lesson_episodes": 300,
        "flat_slope": 0.15,
        "mastery": 0.5,
        "gamma": 0.92,
        "distance_reward": 1.0,
        "time_penalty": 1.2,
        "validate_every": 200_000,
        "validate_episodes": 400,
        "keep_best": True,
    },
    "line": {
        "total_steps": 2_000_000,
        "num_envs": 512,
        "symmetric": True,
        "symmetric_until": 0.8,
        "ending_share": 0.06,
        "actions": "nine",
        "exploration_share": 0.03,
        "off_course_penalty": 30.0,
        "validate_every": 300_000,
        "keep_best": True,
        "eval_episodes": 200,
    },
    "navigate": navigate_defaults,
    "gymnasium": {
        "total_steps": 60_000,
        "num_envs": 32,
        "batch_size": 256,
        "hidden_size": 64,
        "bfloat16": False,
        "gamma": 0.99,
        "exploration_share": 0.2,
        "validate_every": 3000,
        "validate_episodes": 10,
        "keep_best": True,
        "eval_episodes": 100,
    },
}


class QNetwork(nn.Module):
    def __init__(self, interface: Interface, actions: int, width: int) -> None:
        super().__init__()
        self.features = Encoder(interface)
        self.hidden = mlp(self.features.size, width, width)
        self.value = nn.Linear(width, 1)
        self.advantages = nn.Linear(width, actions)

    def forward(self, observation: Tensors, actions: Tensor) -> Tensor:
        """The value of one action each. Working out all of the car's 292 would double an update's time."""
        hidden, head = self._encode(observation), self.advantages
        weights = self.value.weight + head.weight.index_select(0, actions) - head.weight.mean(0)
        return (hidden * weights).sum(1) + self.value.bias + head.bias[actions] - head.bias.mean()

    def decide(self, observation: Tensors) -> Tensor:
        hidden = self._encode(observation)
        with full_precision(hidden.device):  # action values differ too little for bfloat16
            advantages: Tensor = self.advantages(hidden)
        return advantages.argmax(1)

    def _encode(self, observation: Tensors) -> Tensor:
        hidden: Tensor = self.hidden(self.features(observation))
        return hidden.relu().float()


def tie_sides(network: QNetwork, symmetry: MirrorSymmetry) -> None:
    symmetry.tie_layers(network.hidden, signed_permutation(symmetry.tie_encoder(network.features)))
    symmetry.tie(network.value, outputs=unchanged)
    symmetry.tie(network.advantages, outputs=signed_permutation(symmetry.mirrored_action()))


def value_loss(network: QNetwork, target: QNetwork, batch: Transitions) -> Tensor:
    with torch.no_grad():
        future = target(batch.next_observations, network.decide(batch.next_observations))
    values = network(batch.observations, batch.actions)
    return nn.functional.mse_loss(values, batch.returns + batch.discounts * future)


@torch.no_grad()
def collect(actor: QNetwork, envs: TorchEnvs, replay: ReplayBuffer, epsilon: float, args: Args) -> None:
    for _ in range(args.update_every):
        observation, first = envs.observation, envs.first
        with low_precision(envs.device, args.bfloat16):
            greedy = actor.decide(observation)
        actions = epsilon_greedy(greedy, actor.advantages.out_features, epsilon, envs.generator)
        rewards, terminated = envs.step(actions)
        replay.add(observation, first, actions, rewards, terminated)


def update(
    network: QNetwork,
    target: QNetwork,
    optimizer: Optimizer,
    batch: Transitions,
    rate_share: float,
    args: Args,
) -> dict[str, Tensor]:
    with low_precision(batch.returns.device, args.bfloat16):
        loss = value_loss(network, target, batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.clip_gradients(args.max_grad_norm)
    optimizer.step(rate_share)
    polyak_update(target, network, args.tau)
    return {"value_loss": loss.detach()}


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs = run.envs
        network = QNetwork(run.interface, run.choice_count(), args.hidden_size).to(run.device)
        symmetry = MirrorSymmetry(args, run.interface)
        if args.symmetric:
            tie_sides(network, symmetry)
        target = copy.deepcopy(network)
        actor = copy.deepcopy(network)  # collects while the network learns
        optimizer = Optimizer((network.parameters(), args.learning_rate), muon=args.muon)
        curriculum = Curriculum(
            args.curriculum, envs.simulator.lessons, args.lesson_episodes, args.flat_slope, args.mastery
        )
        replay = ReplayBuffer(envs, args.buffer_size, args.gamma, args.n_steps, args.ending_share)
        run.start(network, curriculum, target=target, optimizer=optimizer, replay=replay, symmetry=symmetry)
        while run.going:
            epsilon = linear_schedule(args.epsilon, args.final_epsilon, run.progress, args.exploration_share)
            rate_share = 1 - run.progress if args.anneal else 1
            update_normalizers(network, envs.observation)
            symmetry.enforce(run.progress)
            copy_weights(actor, network)
            while not replay.ready:
                collect(actor, envs, replay, epsilon, args)
            batch = replay.sample(args.batch_size)
            learning = run.in_background(partial(update, network, target, optimizer, batch, rate_share, args))
            collect(actor, envs, replay, epsilon, args)
            envs.simulator.lesson = curriculum.update(*envs.outcomes(), run.progress)
            run.log(**learning.result(), epsilon=epsilon)
        return run.finish()


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
