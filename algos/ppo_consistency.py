"""PPO with a consistency loss, a recurrent core and an adaptive curriculum.

From "Sim-to-Real: Mapless Navigation for USVs Using Deep Reinforcement Learning". The policy
learns without dynamics, and the consistency loss (equation 11) keeps its commands smooth enough
for a tracking controller to follow.

Departures from the paper:
- Equation 11 adds its term to an objective that is maximised. It is a penalty here, on the change
  in the action mean, and never spans two episodes. The paper gives that change no unit. At the
  default --consistency-unit of 0.3, a weight counts 11 times as much as the paper's.
- The paper's figure of the network is not available. The core is a gated recurrence whose gates
  read only the input (a minimal GRU), so its matrix products run over whole sequences at once.
  Actor and critic share everything below their heads.
- The critic also reads the simulator's hints, where a task has any.
- The network is mirror-symmetric, where the task is, until --symmetric-until.
- With --overlap, collecting runs beside learning, so the policy that collects is one update old.
- With --deviation-decay, advantages are scaled by their deviation over many rollouts.
- The action mean pays for passing its limits.
- Hidden layers use Muon, and the learning rate and the exploration noise fall over the run.
- A flat success curve moves the curriculum on only above --mastery.
benchmarks/sweeps/usv_paper.yaml has Table 1, and turns the additions off.
"""

import copy
import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tiller.algos.toolkit.args import Defaults, parse_run
from tiller.algos.toolkit.curriculum import Curriculum, Schedule
from tiller.algos.toolkit.encoder import Encoder, ImageEmbedding, update_normalizers
from tiller.algos.toolkit.envs import Tensors, TorchEnvs
from tiller.algos.toolkit.exploration import linear_schedule
from tiller.algos.toolkit.layers import copy_weights, mlp
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.precision import full_precision, low_precision
from tiller.algos.toolkit.rollout_buffer import RolloutBuffer, estimate_advantages
from tiller.algos.toolkit.run import Run
from tiller.algos.toolkit.statistics import (
    RunningDeviation,
    explained_variance,
    gaussian_entropy,
    gaussian_log_prob,
    means_of,
)
from tiller.algos.toolkit.symmetry import MirrorSymmetry, SymmetryArgs, signed_permutation, unchanged
from tiller.common.errors import reported
from tiller.common.flags import Fraction
from tiller.envs.interface import Interface
from tiller.envs.navigate.options import time_scale
from tiller.envs.navigate.recipes import BROADER_FIELD, is_pool_boat, is_symmetric, training_options
from tiller.envs.vehicles import Vehicle


@dataclass
class Args(SymmetryArgs):
    """Train a recurrent PPO policy with a consistency loss."""

    curriculum: Schedule = "adaptive"
    """How lessons change: when the success curve is flat, at fixed times, or not at all."""
    lesson_episodes: PositiveInt = 4000
    """The least number of episodes that the success curve is fitted over."""
    flat_slope: Fraction = 0.1
    """The curve is flat when its fitted line rises or falls by less than this."""
    mastery: Fraction = 0.6
    """The success rate below which a flat curve is not mastery."""
    consistency: NonNegativeFloat = 0.1
    """The weight of equation 11's penalty. 0 turns it off."""
    consistency_unit: PositiveFloat = 0.3
    """The change of action that counts as 1 in that penalty. Actions run from -1 to 1."""
    hidden_size: PositiveInt = 128
    """The width of the hidden layers."""
    memory_size: NonNegativeInt = 64
    """The width of the recurrent state. 0 is a network without memory."""
    join_vectors: bool = False
    """Read all of the observation's vectors with one first layer, in place of one each."""
    critic_hints: bool = False
    """Let the critic read what the simulator knows and the policy does not."""
    rollout_steps: PositiveInt = 16
    """Steps of each environment between updates."""
    overlap: bool = False
    """Collect each rollout while learning from the one before, which a second core can do at once."""
    minibatches: PositiveInt = 4
    """Gradient steps an epoch. Each takes whole sequences."""
    epochs: PositiveInt = 1
    """Passes over each rollout."""
    learning_rate: PositiveFloat = 3e-3
    """For everything but the critic's head."""
    critic_learning_rate: PositiveFloat = 3e-3
    """For the critic's head."""
    anneal: bool = True
    """Lower both rates linearly to zero over the run."""
    muon: bool = True
    """Use Muon for the hidden layers; otherwise Adam does all."""
    gamma: Fraction = 0.99
    """The discount."""
    gae_lambda: Fraction = 0.9
    """The advantage estimate's decay."""
    deviation_decay: Fraction = 0.0
    """Advantages are scaled by their running deviation, with this decay. 0 scales each rollout by its own."""
    clip: PositiveFloat = 0.2
    """How far an action's probability may move in one update."""
    value_weight: NonNegativeFloat = 0.5
    """The weight of the critic's loss."""
    entropy_weight: NonNegativeFloat = 0.0
    """The bonus for a wider deviation, with --learn-noise."""
    saturation_weight: NonNegativeFloat = 1.0
    """The weight of the penalty on an action mean beyond its limits."""
    max_grad_norm: PositiveFloat = 1.0
    """Longer gradients are scaled down to this length."""
    first_mean: float = 0.5
    """Where the first action, the speed, starts. A vehicle that stands still learns nothing."""
    noise: PositiveFloat = 0.6
    """The deviation of exploration noise at the start. Actions run from -1 to 1."""
    final_noise: PositiveFloat = 0.5
    """The same at the end. A policy that learns under noise keeps clear of things."""
    learn_noise: bool = False
    """Learn the deviation, from --noise on, and not lower it by the schedule."""
    bfloat16: bool = True
    """Compute in bfloat16 where the processor has it."""


def navigate_defaults(vehicle: Vehicle) -> dict[str, Any]:
    shared = training_options(vehicle) | {"symmetric": is_symmetric(vehicle), "critic_hints": True}
    if is_pool_boat(vehicle):
        return (
            shared
            | BROADER_FIELD
            | {
                "total_steps": 700_000,
                "num_envs": 256,
                "rollout_steps": 8,
                "minibatches": 2,
                "gae_lambda": 0.8,
                "value_weight": 0.15,  # the layers that actor and critic share serve the actor sooner
                "overlap": True,  # under less noise than this, a policy that is one update old learns worse
                "lesson_episodes": 300,
                "learning_rate": 4e-3,
                "noise": 0.6,
                "final_noise": 0.3,
                "consistency": 0.05,
            }
        )
    shared |= {
        "num_envs": 256,
        "rollout_steps": 32,
        "minibatches": 8,
        "curriculum": "none",
        "consistency": 0.03,
        "eval_episodes": 400,
    }
    if shared["world"] == "lake":
        return shared | {
            "total_steps": 3_500_000,
            "learning_rate": 4e-3,
            "gamma": 0.98,
            "noise": 0.5,
            "final_noise": 0.25,
        }
    return shared | {
        # One that outruns people meets thicker crowds, and has more to learn.
        "total_steps": 9_000_000 if vehicle.max_speed_mps >= 1.8 else 5_000_000,
        "learning_rate": 2.5e-3,
        "gamma": round(0.973 ** (vehicle.period_s / time_scale(vehicle)), 4),  # the same horizon at any pace
        "noise": 0.4,
        "final_noise": 0.2,
        "eval_worlds": ("plain", "generated-test"),
    }


DEFAULTS: Defaults = {
    "navigate": navigate_defaults,
    "line": {
        "total_steps": 5_400_000,
        "num_envs": 512,
        "rollout_steps": 12,
        "minibatches": 3,
        "overlap": True,
        "memory_size": 32,
        "join_vectors": True,
        "symmetric": True,
        "symmetric_until": 0.8,  # tied to the end, it keeps the camera over the line in place of the car
        "gamma": 0.97,
        # Crashes are rare. Scaling down the few batches that hold one would leave only the pull of speed.
        "deviation_decay": 0.97,
        "max_grad_norm": 1000.0,
        "noise": 0.4,
        "final_noise": 0.3,
        "first_mean": 0.0,
        "consistency": 0.003,
        "off_course_penalty": 170.0,
        "validate_every": 1_000_000,
        "eval_episodes": 200,
    },
    "gymnasium": {
        "total_steps": 200_000,
        "num_envs": 32,
        "rollout_steps": 32,
        "epochs": 4,
        "memory_size": 0,
        "hidden_size": 64,
        "bfloat16": False,
        "gamma": 0.95,
        "consistency": 0.0,
        "first_mean": 0.0,
        "final_noise": 0.2,
        "validate_every": 10_000,
        "validate_episodes": 10,
        "eval_episodes": 100,
    },
}


SATURATION = 1.2  # past the limits every action is the same, so only a penalty brings a mean back


class VectorEmbedding(Encoder):
    def __init__(self, interface: Interface, parts: list[str], width: int) -> None:
        super().__init__(interface, parts)
        narrow = len(parts) == 1 and self.size <= width // 2
        self.features = nn.Linear(self.size, width // 2 if narrow else width)

    def forward(self, observation: Tensors) -> Tensor:
        features: Tensor = self.features(super().forward(observation))
        return features


class Agent(nn.Module):
    def __init__(self, interface: Interface, actions: int, args: Args, hints: int = 0) -> None:
        super().__init__()
        width, self.memory_size = args.hidden_size, args.memory_size
        parts = interface.observation
        vectors = [name for name, part in parts.items() if part.dtype != "uint8"]
        groups = [vectors if args.join_vectors and name in vectors else [name] for name in parts]
        embeddings = [
            VectorEmbedding(interface, group, width)
            if name in vectors
            else ImageEmbedding(interface, name, width // 8)
            for name, group in zip(parts, groups, strict=True)
            if name == group[0]
        ]
        self.embeddings = nn.ModuleList(embeddings)
        self.mixer = nn.Linear(sum(it.features.out_features for it in embeddings), width)
        self.core = nn.Linear(width, 2 * self.memory_size) if self.memory_size else None
        self.trunk = nn.Linear(width + self.memory_size, width)
        self.actor = nn.Linear(width, actions)
        self.critic = mlp(width + hints, width // 2, 1) if hints else nn.Linear(width, 1)
        self.reads_hints = hints > 0
        self.log_noise = (
            nn.Parameter(torch.full((actions,), math.log(args.noise))) if args.learn_noise else None
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.orthogonal_(layer.weight, 0.01 if layer is self.actor else 1.0)
                nn.init.zeros_(layer.bias)
        if self.core:
            # Gates start out keeping from 2 to 50 steps, since short sequences seldom teach a long memory.
            self.core.bias.data[: self.memory_size] = torch.linspace(0, 4, self.memory_size)
        self.actor.bias.data[0] = args.first_mean

    def encode(self, observations: Tensors, first: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Features and the last memory. `first` is time by environment; the rest is flat."""
        mixed = self.mixer(torch.cat([embed(observations) for embed in self.embeddings], 1).relu_()).relu_()
        if self.core:
            gate, candidate = self.core(mixed).view(*first.shape, -1).chunk(2, -1)
            kept = gate.float().sigmoid()  # bfloat16 cannot tell a slow gate from a shut one
            added, kept = (1 - kept) * candidate, kept * ~first[..., None]
            memories = []
            for added_now, kept_now in zip(added, kept, strict=True):
                memory = torch.addcmul(added_now, kept_now, memory)
                memories.append(memory)
            mixed = torch.cat([mixed, torch.cat(memories).to(mixed.dtype)], 1)
        return self.trunk(mixed).relu_().float(), memory

    def forward(
        self, observations: Tensors, hints: Tensor, first: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Action means and values, time by environment, and the last memory."""
        features, memory = self.encode(observations, first, memory)
        with full_precision(features.device):
            values = self.critic(torch.cat([features, hints], 1) if self.reads_hints else features)
            return self.actor(features).view(*first.shape, -1), values.view(first.shape), memory

    def decide(self, observation: Tensors, memory: Tensor | None = None) -> Tensor | tuple[Tensor, Tensor]:
        """What a policy file computes."""
        if memory is None:
            means: Tensor = self.actor(self.encode(observation, torch.zeros(0), torch.zeros(0))[0])
            return means
        features, memory = self.encode(
            observation, torch.zeros_like(memory[None, :, 0], dtype=torch.bool), memory
        )
        return self.actor(features), memory


def tie_sides(agent: Agent, symmetry: MirrorSymmetry) -> None:
    for embedding in agent.embeddings:
        if isinstance(embedding, ImageEmbedding):
            symmetry.tie_image(embedding)
        elif isinstance(embedding, VectorEmbedding):
            symmetry.tie(embedding.features, inputs=signed_permutation(symmetry.tie_encoder(embedding)))
    for layer in filter(None, (agent.mixer, agent.core, agent.trunk)):
        symmetry.tie(layer)
    symmetry.tie(agent.actor, outputs=signed_permutation(symmetry.mirrored_action()))
    if not agent.reads_hints:
        symmetry.tie(agent.critic, outputs=unchanged)


def clipped_objective(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """PPO's objective: a step gains nothing from moving an action's probability further than `clip`."""
    return torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def consistency_loss(means: Tensor, first: Tensor) -> Tensor:
    """Equation 11: the squared change of the action mean between neighbouring steps of one episode."""
    same_episode = ~first[1:]
    return (means.diff(dim=0).square().sum(-1) * same_episode).sum() / same_episode.sum().clamp(min=1)


@torch.no_grad()
def collect(
    actor: Agent, envs: TorchEnvs, rollout: RolloutBuffer, memory: Tensor, log_noise: Tensor, args: Args
) -> None:
    rollout.memory, rollout.full = memory.clone(), True
    noise = torch.stack([envs.randn(len(log_noise)) for _ in range(args.rollout_steps)]) * log_noise.exp()
    rollout.log_probs[:] = gaussian_log_prob(noise, log_noise)
    with low_precision(envs.device, args.bfloat16):
        for step in range(args.rollout_steps + 1):
            for name, part in envs.observation.items():
                rollout.observations[name][step] = part
            rollout.first[step] = envs.first
            if actor.reads_hints:
                rollout.hints[step] = envs.hints()
            means, values, next_memory = actor(
                envs.observation, rollout.hints[step], envs.first[None], memory
            )
            rollout.values[step] = values[0]
            if step < args.rollout_steps:  # the last look is only for its value
                rollout.actions[step] = actions = means[0] + noise[step]
                rollout.rewards[step], rollout.terminated[step] = envs.step(actions)
                memory.copy_(next_memory)


def update(
    agent: Agent,
    optimizer: Optimizer,
    running_deviation: RunningDeviation,
    rollout: RolloutBuffer,
    log_noise: Tensor,
    rate_share: float,
    args: Args,
) -> dict[str, Tensor]:
    if not rollout.full:
        return {}
    live, device = rollout.live, rollout.values.device
    advantages = estimate_advantages(rollout, args.gamma, args.gae_lambda)
    returns = advantages + rollout.values[:-1]
    deviation = running_deviation(advantages[live]) + 1e-6
    advantages = (advantages - advantages[live].mean()) / deviation
    figures = []
    for _ in range(args.epochs):
        for chosen in torch.randperm(args.num_envs).to(device).chunk(args.minibatches):
            observations = {
                name: it[:-1].index_select(1, chosen).flatten(0, 1)
                for name, it in rollout.observations.items()
            }
            hints, first = rollout.hints[:-1, chosen].flatten(0, 1), rollout.first[:-1, chosen]
            weights = live[:, chosen] / live[:, chosen].sum().clamp(min=1)
            with low_precision(device, args.bfloat16):
                means, values, _ = agent(observations, hints, first, rollout.memory[chosen])
            log_ratio = (
                gaussian_log_prob(rollout.actions[:, chosen] - means, log_noise)
                - rollout.log_probs[:, chosen]
            )
            ratio = log_ratio.exp()
            terms = {
                "policy_loss": -(clipped_objective(ratio, advantages[:, chosen], args.clip) * weights).sum(),
                "value_loss": ((values - returns[:, chosen]).square() * weights).sum(),
                "consistency_loss": consistency_loss(means / args.consistency_unit, first),
                "saturation_loss": (means.abs() - SATURATION).relu().square().mean(),
                "entropy": gaussian_entropy(log_noise),
            }
            loss = (
                terms["policy_loss"]
                # Scaled as the advantages are, so that the two keep their balance whatever the reward's size.
                + args.value_weight * terms["value_loss"] / deviation
                + args.consistency * terms["consistency_loss"]
                + args.saturation_weight * terms["saturation_loss"]
                - args.entropy_weight * terms["entropy"]
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.clip_gradients(args.max_grad_norm)
            optimizer.step(rate_share)
            with torch.no_grad():
                terms["approx_kl"] = ((ratio - 1 - log_ratio) * weights).sum()
                terms["clip_fraction"] = (((ratio - 1).abs() > args.clip) * weights).sum()
                terms["saturation"] = (means.abs() >= 1).float().mean()
            figures.append(terms)
    return means_of(figures) | {
        "explained_variance": explained_variance(rollout.values[:-1][live], returns[live])
    }


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs, actions = run.envs, run.action_size()
        hints = envs.hints().shape[1] if args.critic_hints else 0
        agent = Agent(run.interface, actions, args, hints).to(run.device)
        symmetry = MirrorSymmetry(args, run.interface)
        if args.symmetric:
            tie_sides(agent, symmetry)
        actor = copy.deepcopy(agent)  # collects while the agent learns
        shared = [weight for name, weight in agent.named_parameters() if not name.startswith("critic")]
        optimizer = Optimizer(
            (shared, args.learning_rate),
            (agent.critic.parameters(), args.critic_learning_rate),
            muon=args.muon,
        )
        curriculum = Curriculum(
            args.curriculum, envs.simulator.lessons, args.lesson_episodes, args.flat_slope, args.mastery
        )
        rollout, next_rollout = (
            RolloutBuffer(envs, args.rollout_steps),
            RolloutBuffer(envs, args.rollout_steps),
        )
        memory = torch.zeros(args.num_envs, args.memory_size, device=run.device)
        deviation = RunningDeviation(args.deviation_decay).to(run.device)
        run.start(
            agent,
            curriculum,
            memory,
            optimizer=optimizer,
            rollout=rollout,
            symmetry=symmetry,
            deviation=deviation,
        )
        while run.going:
            noise = linear_schedule(args.noise, args.final_noise, run.progress)
            scheduled = torch.full((actions,), math.log(noise), device=run.device)
            log_noise = scheduled if agent.log_noise is None else agent.log_noise
            rate_share = 1 - run.progress if args.anneal else 1
            update_normalizers(agent, envs.observation)
            symmetry.enforce(run.progress)
            copy_weights(actor, agent)
            acting_noise = log_noise.detach().clone()
            learn = partial(update, agent, optimizer, deviation, rollout, log_noise, rate_share, args)
            if args.overlap:
                learning = run.in_background(learn)
                collect(actor, envs, next_rollout, memory, acting_noise, args)
                figures = learning.result()
                rollout.swap(next_rollout)
            else:
                collect(actor, envs, rollout, memory, acting_noise, args)
                figures = learn()
            envs.simulator.lesson = curriculum.update(*envs.outcomes(), run.progress)
            run.log(**figures, noise=acting_noise.exp().mean())
        return run.finish()


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
