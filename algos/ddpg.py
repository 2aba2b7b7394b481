"""DDPG, and TD3 as a variant: a deterministic actor that climbs a learned action value.

From Lillicrap et al. and Fujimoto et al., as used in JdeRobot's line-following comparison. TD3 adds
a second critic, takes the lower of the two, adds noise to the target's action, and updates the actor half
as often.

Departures:
- Targets span several steps.
- The actor pays for saturating its output, where it would get no gradient back.
- With --symmetric, left and right share weights. With --ending-share, crashes are replayed more often.
- Hidden layers use Muon, and the learning rates and the exploration noise fall over the run.
The write-up's settings are in benchmarks/sweeps/line_writeup.yaml.
"""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tiller.algos.toolkit.args import Defaults, parse_run
from tiller.algos.toolkit.curriculum import Curriculum, Schedule
from tiller.algos.toolkit.encoder import Encoder, update_normalizers
from tiller.algos.toolkit.envs import Tensors, TorchEnvs
from tiller.algos.toolkit.exploration import linear_schedule
from tiller.algos.toolkit.layers import copy_weights, mlp, polyak_update
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.replay_buffer import ReplayBuffer, Transitions
from tiller.algos.toolkit.run import Run
from tiller.algos.toolkit.symmetry import MirrorSymmetry, SymmetryArgs, signed_permutation, unchanged
from tiller.common.errors import reported
from tiller.common.flags import Fraction
from tiller.envs.interface import Interface
from tiller.envs.navigate.recipes import training_options
from tiller.envs.vehicles import Vehicle


@dataclass
class Args(SymmetryArgs):
    """Train a DDPG or TD3 policy."""

    variant: Literal["ddpg", "td3"] = "ddpg"
    """The algorithm."""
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
    learning_rate: PositiveFloat = 2e-3
    """For the actor."""
    critic_learning_rate: PositiveFloat = 1e-2
    """For the critics."""
    anneal: bool = True
    """Lower both rates linearly to zero over the run."""
    muon: bool = True
    """Use Muon for the hidden layers; otherwise Adam does all."""
    max_grad_norm: PositiveFloat = 1.0
    """Longer gradients are scaled down to this length."""
    gamma: Fraction = 0.96
    """The discount."""
    n_steps: PositiveInt = 3
    """Steps of reward in a target."""
    tau: Fraction = 0.15
    """The share of the way that the target networks move in each update."""
    noise: NonNegativeFloat = 0.3
    """The deviation of exploration noise at the start. Actions run from -1 to 1."""
    final_noise: NonNegativeFloat = 0.1
    """The same at the end."""
    target_noise: NonNegativeFloat = 0.1
    """TD3: the deviation of the noise on the target's action."""
    saturation_weight: NonNegativeFloat = 0.01
    """The weight of the actor's penalty for saturating."""


def navigate_defaults(vehicle: Vehicle) -> dict[str, Any]:
    return training_options(vehicle) | {
        "total_steps": 1_000_000,
        "num_envs": 256,
        "gamma": 0.98,
        "tau": 0.1,
        "noise": 0.5,
        "final_noise": 0.3,
    }


DEFAULTS: Defaults = {
    "line": {
        "total_steps": 1_000_000,
        "num_envs": 256,
        "symmetric": True,
        "symmetric_until": 0.8,
        "ending_share": 0.06,
        "off_course_penalty": 60.0,
        "validate_every": 200_000,
        "keep_best": True,
        "keep_within": 0.04,
        "eval_episodes": 200,
    },
    "navigate": navigate_defaults,
    "gymnasium": {
        "total_steps": 30_000,
        "num_envs": 16,
        "batch_size": 256,
        "gamma": 0.98,
        "tau": 0.1,
        "validate_every": 2000,
        "validate_episodes": 10,
        "eval_episodes": 100,
    },
}


class Actor(nn.Module):
    def __init__(self, interface: Interface, actions: int, width: int) -> None:
        super().__init__()
        self.features = Encoder(interface)
        self.layers = mlp(self.features.size, width, width, actions)

    def forward(self, observation: Tensors) -> Tensor:
        """The action, before it is squashed."""
        unbounded: Tensor = self.layers(self.features(observation))
        return unbounded

    def decide(self, observation: Tensors) -> Tensor:
        return self.forward(observation).tanh()


class Critics(nn.Module):
    def __init__(self, interface: Interface, actions: int, width: int, count: int) -> None:
        super().__init__()
        self.features = Encoder(interface)
        self.critics = nn.ModuleList(mlp(self.features.size + actions, width, width, 1) for _ in range(count))

    def forward(self, observation: Tensors, action: Tensor) -> Tensor:
        """A column for each critic."""
        inputs = torch.cat([self.features(observation), action], 1)
        return torch.cat([critic(inputs) for critic in self.critics], 1)


def tie_sides(actor: Actor, critics: Critics, symmetry: MirrorSymmetry) -> None:
    action = symmetry.mirrored_action()
    features = signed_permutation(symmetry.tie_encoder(actor.features))
    symmetry.tie_layers(actor.layers, features, signed_permutation(action))
    inputs = signed_permutation(symmetry.tie_encoder(critics.features), action)
    for critic in critics.critics:
        symmetry.tie_layers(critic, inputs, unchanged)


def critic_loss(
    critics: Critics, target_actor: Actor, target_critics: Critics, batch: Transitions, target_noise: float
) -> Tensor:
    with torch.no_grad():
        action = target_actor.decide(batch.next_observations)
        if target_noise:
            action = (action + target_noise * torch.randn_like(action).clamp(-2.5, 2.5)).clamp(-1, 1)
        targets = batch.returns + batch.discounts * target_critics(batch.next_observations, action).amin(1)
    errors: Tensor = critics(batch.observations, batch.actions) - targets[:, None]
    return errors.square().mean()


def actor_loss(actor: Actor, critics: Critics, observations: Tensors, saturation_weight: float) -> Tensor:
    unbounded = actor(observations)
    saturation = (unbounded.abs() - 1.5).relu().square().mean()
    loss: Tensor = saturation_weight * saturation - critics(observations, unbounded.tanh())[:, 0].mean()
    return loss


@torch.no_grad()
def collect(actor: Actor, envs: TorchEnvs, replay: ReplayBuffer, noise: float) -> Tensor:
    """One step. Returns the actions before their noise."""
    observation, first = envs.observation, envs.first
    intended = actor.decide(observation)
    actions = (intended + noise * envs.randn(intended.shape[1])).clamp(-1, 1)
    rewards, terminated = envs.step(actions)
    replay.add(observation, first, actions, rewards, terminated)
    return intended


def update(
    networks: tuple[Actor, Critics],
    targets: tuple[Actor, Critics],
    optimizers: tuple[Optimizer, Optimizer],
    batches: list[Transitions],
    rate_share: float,
    args: Args,
) -> dict[str, Tensor]:
    """A step of the critics for each batch, and then one of the actor."""
    (actor, critics), (actor_optimizer, critic_optimizer) = networks, optimizers

    def descend(optimizer: Optimizer, loss: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss.backward(inputs=optimizer.parameters)
        optimizer.clip_gradients(args.max_grad_norm)
        optimizer.step(rate_share)
        return loss.detach()

    target_noise = args.target_noise if args.variant == "td3" else 0.0
    for batch in batches:
        value_loss = descend(critic_optimizer, critic_loss(critics, *targets, batch, target_noise))
    policy_loss = descend(
        actor_optimizer, actor_loss(actor, critics, batch.observations, args.saturation_weight)
    )
    for target, network in zip(targets, networks, strict=True):
        polyak_update(target, network, args.tau)
    return {"policy_loss": policy_loss, "value_loss": value_loss}


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs, actions = run.envs, run.action_size()
        critic_count = policy_delay = 2 if args.variant == "td3" else 1
        actor = Actor(run.interface, actions, args.hidden_size).to(run.device)
        critics = Critics(run.interface, actions, args.hidden_size, critic_count).to(run.device)
        symmetry = MirrorSymmetry(args, run.interface)
        if args.symmetric:
            tie_sides(actor, critics, symmetry)
        targets = copy.deepcopy(actor), copy.deepcopy(critics)
        explorer = copy.deepcopy(actor)  # collects while the actor learns
        actor_optimizer = Optimizer((actor.parameters(), args.learning_rate), muon=args.muon)
        critic_optimizer = Optimizer((critics.parameters(), args.critic_learning_rate), muon=args.muon)
        learn = partial(update, (actor, critics), targets, (actor_optimizer, critic_optimizer))
        curriculum = Curriculum(args.curriculum, envs.simulator.lessons)
        replay = ReplayBuffer(envs, args.buffer_size, args.gamma, args.n_steps, args.ending_share)
        run.start(
            actor,
            curriculum,
            critics=critics,
            targets=nn.ModuleList(targets),
            actor_optimizer=actor_optimizer,
            critic_optimizer=critic_optimizer,
            replay=replay,
            symmetry=symmetry,
        )
        while run.going:
            noise = linear_schedule(args.noise, args.final_noise, run.progress)
            rate_share = 1 - run.progress if args.anneal else 1
            for network in (actor, critics):
                update_normalizers(network, envs.observation)
            symmetry.enforce(run.progress)
            copy_weights(explorer, actor)
            while not replay.ready:
                collect(explorer, envs, replay, noise)
            batches = [replay.sample(args.batch_size) for _ in range(policy_delay)]
            learning = run.in_background(partial(learn, batches, rate_share, args))
            for _ in range(policy_delay):
                intended = collect(explorer, envs, replay, noise)
            envs.simulator.lesson = curriculum.update(*envs.outcomes(), run.progress)
            run.log(**learning.result(), saturation=(intended.abs() > 0.99).float().mean(), noise=noise)
        return run.finish()


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
