"""Soft actor-critic: a Gaussian actor that climbs a learned action value, and is paid for its entropy.

From Haarnoja et al., "Soft Actor-Critic Algorithms and Applications", with its learned temperature.

Departures:
- Targets span several steps, and count entropy only at the last.
- With --symmetric, left and right share weights. With --ending-share, crashes are replayed more often.
- Hidden layers use Muon, and the learning rates fall over the run.
The exported policy takes the mean action.
"""

import copy
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from tiller.algos.toolkit.args import Defaults, parse_run
from tiller.algos.toolkit.curriculum import Curriculum, Schedule
from tiller.algos.toolkit.encoder import Encoder, update_normalizers
from tiller.algos.toolkit.envs import Tensors, TorchEnvs
from tiller.algos.toolkit.layers import copy_weights, mlp, polyak_update
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.replay_buffer import ReplayBuffer, Transitions
from tiller.algos.toolkit.run import Run
from tiller.algos.toolkit.statistics import gaussian_log_prob
from tiller.algos.toolkit.symmetry import MirrorSymmetry, SymmetryArgs, signed_permutation, unchanged
from tiller.common.errors import reported
from tiller.common.flags import Fraction
from tiller.envs.interface import Interface
from tiller.envs.navigate.recipes import training_options
from tiller.envs.vehicles import Vehicle


@dataclass
class Args(SymmetryArgs):
    """Train a soft actor-critic policy."""

    curriculum: Schedule = "none"
    """How lessons change: when the success curve is flat, at fixed times, or not at all."""
    hidden_size: PositiveInt = 64
    """The width of the hidden layers."""
    buffer_size: PositiveInt = 500_000
    """Steps kept for replay."""
    batch_size: PositiveInt = 512
    """Steps replayed in each update."""
    ending_share: Fraction = 0.0
    """The share of those steps that is drawn from just before an episode's end, such as a crash."""
    learning_rate: PositiveFloat = 3e-3
    """For the actor and the temperature."""
    critic_learning_rate: PositiveFloat = 1e-2
    """For the critics."""
    anneal: bool = True
    """Lower both rates linearly to zero over the run."""
    muon: bool = True
    """Use Muon for the hidden layers; otherwise Adam does all."""
    max_grad_norm: PositiveFloat = 1.0
    """Longer gradients are scaled down to this length."""
    gamma: Fraction = 0.98
    """The discount."""
    n_steps: PositiveInt = 3
    """Steps of reward in a target."""
    tau: Fraction = 0.1
    """The share of the way that the target critics move in each update."""
    temperature: PositiveFloat = 0.05
    """The reward for each nat of entropy at the start."""
    target_entropy: float = -1.0
    """The temperature moves to hold the entropy here, in nats for each channel of the action."""


def navigate_defaults(vehicle: Vehicle) -> dict[str, Any]:
    return training_options(vehicle) | {
        "total_steps": 1_000_000,
        "num_envs": 256,
    }


DEFAULTS: Defaults = {
    "navigate": navigate_defaults,
    "line": {
        "total_steps": 1_000_000,
        "num_envs": 256,
        "symmetric": True,
        "symmetric_until": 0.8,
        "ending_share": 0.06,
        "gamma": 0.96,
        "off_course_penalty": 60.0,
        "eval_episodes": 200,
    },
    "gymnasium": {
        "total_steps": 30_000,
        "num_envs": 16,
        "batch_size": 256,
        "validate_every": 2000,
        "validate_episodes": 10,
        "eval_episodes": 100,
    },
}
LOG_DEVIATIONS = -5.0, 1.0


class Actor(nn.Module):
    def __init__(self, interface: Interface, actions: int, width: int) -> None:
        super().__init__()
        self.actions = actions
        self.features = Encoder(interface)
        self.layers = mlp(self.features.size, width, width, 2 * actions)

    def forward(self, observation: Tensors, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions that this standard normal noise draws, and their log-probabilities."""
        means, unbounded = self.layers(self.features(observation)).chunk(2, 1)
        lowest, highest = LOG_DEVIATIONS
        log_deviations = lowest + (highest - lowest) * (unbounded + 1).sigmoid()
        offsets = noise * log_deviations.exp()
        drawn = means + offsets
        log_slopes = 2 * (math.log(2) - drawn - nn.functional.softplus(-2 * drawn))  # of tanh
        return drawn.tanh(), gaussian_log_prob(offsets, log_deviations) - log_slopes.sum(1)

    def decide(self, observation: Tensors) -> Tensor:
        means: Tensor = self.layers(self.features(observation))[:, : self.actions]
        return means.tanh()


class Critics(nn.Module):
    """Two estimates of an action's value, a column each."""

    def __init__(self, interface: Interface, actions: int, args: Args) -> None:
        super().__init__()
        self.features = Encoder(interface)
        sizes = self.features.size + actions, args.hidden_size, args.hidden_size, 1
        self.first, self.second = mlp(*sizes), mlp(*sizes)

    def forward(self, observation: Tensors, actions: Tensor) -> Tensor:
        inputs = torch.cat([self.features(observation), actions], 1)
        return torch.cat([self.first(inputs), self.second(inputs)], 1)


def tie_sides(actor: Actor, critics: Critics, symmetry: MirrorSymmetry) -> None:
    action = symmetry.mirrored_action()
    features = signed_permutation(symmetry.tie_encoder(actor.features))
    symmetry.tie_layers(actor.layers, features, signed_permutation(action, abs(action)))
    inputs = signed_permutation(symmetry.tie_encoder(critics.features), action)
    for critic in (critics.first, critics.second):
        symmetry.tie_layers(critic, inputs, unchanged)


def critic_loss(
    actor: Actor, critics: Critics, target: Critics, batch: Transitions, temperature: Tensor
) -> Tensor:
    with torch.no_grad():
        actions, log_probs = actor(batch.next_observations, torch.randn_like(batch.actions))
        soft_values = target(batch.next_observations, actions).amin(1) - temperature * log_probs
    errors: Tensor = (
        critics(batch.observations, batch.actions) - (batch.returns + batch.discounts * soft_values)[:, None]
    )
    return errors.square().mean()


@torch.no_grad()
def collect(actor: Actor, envs: TorchEnvs, replay: ReplayBuffer) -> None:
    observation, first = envs.observation, envs.first
    actions, _ = actor(observation, envs.randn(actor.actions))
    rewards, terminated = envs.step(actions)
    replay.add(observation, first, actions, rewards, terminated)


def update(
    actor: Actor,
    critics: Critics,
    target: Critics,
    log_temperature: Tensor,
    optimizers: dict[str, Optimizer],
    batch: Transitions,
    rate_share: float,
    args: Args,
) -> dict[str, Tensor]:
    def descend(name: str, loss: Tensor) -> Tensor:
        optimizer = optimizers[name]
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.parameters)
        optimizer.clip_gradients(args.max_grad_norm)
        optimizer.step(rate_share)
        return loss.detach()

    temperature = log_temperature.detach().exp()
    value_loss = descend("critic_optimizer", critic_loss(actor, critics, target, batch, temperature))
    actions, log_probs = actor(batch.observations, torch.randn_like(batch.actions))
    soft_values = critics(batch.observations, actions).amin(1) - temperature * log_probs
    policy_loss = descend("actor_optimizer", -soft_values.mean())
    entropy = -log_probs.detach().mean()
    descend("temperature_optimizer", log_temperature * (entropy - args.target_entropy * actor.actions))
    polyak_update(target, critics, args.tau)
    return {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "temperature": temperature,
    }


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs, actions = run.envs, run.action_size()
        actor = Actor(run.interface, actions, args.hidden_size).to(run.device)
        critics = Critics(run.interface, actions, args).to(run.device)
        symmetry = MirrorSymmetry(args, run.interface)
        if args.symmetric:
            tie_sides(actor, critics, symmetry)
        target = copy.deepcopy(critics)
        explorer = copy.deepcopy(actor)  # collects while the actor learns
        log_temperature = nn.Parameter(torch.tensor(math.log(args.temperature), device=run.device))
        optimizers = {
            "actor_optimizer": Optimizer((actor.parameters(), args.learning_rate), muon=args.muon),
            "critic_optimizer": Optimizer((critics.parameters(), args.critic_learning_rate), muon=args.muon),
            "temperature_optimizer": Optimizer(([log_temperature], args.learning_rate), muon=False),
        }
        learn = partial(update, actor, critics, target, log_temperature, optimizers)
        curriculum = Curriculum(args.curriculum, envs.simulator.lessons)
        replay = ReplayBuffer(envs, args.buffer_size, args.gamma, args.n_steps, args.ending_share)
        temperature = nn.ParameterList([log_temperature])
        run.start(
            actor,
            curriculum,
            None,
            critics=critics,
            target=target,
            temperature=temperature,
            replay=replay,
            symmetry=symmetry,
            **optimizers,
        )
        while run.going:
            rate_share = 1 - run.progress if args.anneal else 1
            for network in (actor, critics):
                update_normalizers(network, envs.observation)
            symmetry.enforce(run.progress)
            copy_weights(explorer, actor)
            while not replay.ready:
                collect(explorer, envs, replay)
            learning = run.in_background(partial(learn, replay.sample(args.batch_size), rate_share, args))
            collect(explorer, envs, replay)
            envs.simulator.lesson = curriculum.update(*envs.outcomes(), run.progress)
            run.log(**learning.result())
        return run.finish()


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
