"""PPO with a convolutional network, for lane following from pixels.

From a CMPUT 503 project that ran CleanRL's continuous PPO in Gym-Duckietown, and did not learn.

Departures from that write-up:
- The default network is a tenth of the Atari one's cost. `--network atari` is CleanRL's, with
  kernels of 8, 4 and 3; the write-up's table has 8, 3 and 3, and no strides.
- A second head predicts what the simulator knows, such as the offset from the lane's centre. It
  gives the convolutions a denser signal than the reward does. The policy sees pixels only.
- Exploration noise follows a schedule, in place of an entropy bonus. `--learn-noise` restores it.
- With --overlap, collecting runs beside learning, so the policy that collects is one update old.
- The action mean pays for passing its limits.
- Time-outs bootstrap, hidden layers use Muon, and the learning rate falls over the run.
Its own settings are in benchmarks/sweeps/lane_writeup.yaml.
"""

import copy
import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tiller.algos.toolkit.args import Defaults, RunArgs, parse_run
from tiller.algos.toolkit.envs import Tensors, TorchEnvs
from tiller.algos.toolkit.exploration import linear_schedule
from tiller.algos.toolkit.layers import PixelConvolution, TileConvolution, copy_weights
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.precision import full_precision, low_precision
from tiller.algos.toolkit.rollout_buffer import RolloutBuffer, estimate_advantages
from tiller.algos.toolkit.run import Run
from tiller.algos.toolkit.statistics import explained_variance, gaussian_entropy, gaussian_log_prob, means_of
from tiller.common.errors import reported
from tiller.common.flags import Fraction
from tiller.envs.interface import Interface


@dataclass
class Args(RunArgs):
    """Train a convolutional PPO policy on stacked frames."""

    network: Literal["small", "atari"] = "small"
    """The convolutions."""
    rollout_steps: PositiveInt = 16
    """Steps of each environment between updates."""
    overlap: bool = False
    """Collect each rollout while learning from the one before, which a second core can do at once."""
    minibatches: PositiveInt = 4
    """Gradient steps an epoch."""
    epochs: PositiveInt = 1
    """Passes over each rollout."""
    learning_rate: PositiveFloat = 2e-3
    """The optimiser's step size."""
    anneal: bool = True
    """Lower it linearly to zero over the run."""
    muon: bool = True
    """Use Muon for the hidden layers; otherwise Adam does all."""
    gamma: Fraction = 0.95
    """The discount."""
    gae_lambda: Fraction = 0.8
    """The advantage estimate's decay."""
    clip: PositiveFloat = 0.2
    """How far an action's probability may move in one update."""
    value_weight: NonNegativeFloat = 0.5
    """The weight of the critic's loss."""
    hint_weight: NonNegativeFloat = 2.0
    """The weight of predicting what the simulator knows. 0 turns it off."""
    saturation_weight: NonNegativeFloat = 1.0
    """The weight of the penalty on an action mean beyond its limits."""
    max_grad_norm: PositiveFloat = 1.0
    """Longer gradients are scaled down to this length."""
    first_mean: float = 0.5
    """Where the first action, the speed, starts. A vehicle that stands still learns nothing."""
    noise: PositiveFloat = 0.18
    """The deviation of exploration noise at the start. Actions run from -1 to 1."""
    final_noise: PositiveFloat = 0.06
    """The same at the end."""
    learn_noise: bool = False
    """Learn the deviation, from --noise on, and not lower it by the schedule."""
    entropy_weight: NonNegativeFloat = 0.0
    """The bonus for a wider learned deviation."""
    bfloat16: bool = True
    """Compute in bfloat16 where the processor has it."""


DEFAULTS: Defaults = {
    "lane": {
        "total_steps": 4_000_000,
        "num_envs": 128,
        "overlap": True,
        "rollout_steps": 8,  # with longer ones, the policy that collects is too old to learn well from
        "minibatches": 2,
        "masking": 0.25,
        "progress_reward": 0.5,
        "collision_penalty": 8.0,
        "offset_penalty": 0.2,
        "validate_every": 1_000_000,
        "validate_episodes": 32,
        "validate_videos": True,
        "eval_episodes": 100,
    },
}
SATURATION = 1.2  # past the limits every action is the same, so only a penalty brings a mean back
# Each convolution's filters, kernel and stride, then the widths of the dense layers.
NETWORKS = {
    "small": ([(16, 6, 6), (32, 2, 2)], [128, 128]),
    "atari": ([(32, 8, 4), (64, 4, 2), (64, 3, 1)], [512]),
}


class Agent(nn.Module):
    def __init__(self, interface: Interface, actions: int, hints: int, args: Args) -> None:
        super().__init__()
        ((self.part, frames),) = interface.observation.items()
        (convolutions, widths), size = NETWORKS[args.network], frames.shape[2]
        self.convolutions, self.dense = nn.Sequential(), nn.Sequential()
        for filters, kernel, stride in convolutions:
            if len(self.convolutions):
                self.convolutions.extend([TileConvolution(size, filters, kernel, stride), nn.ReLU()])
            else:  # the first has its ReLU built in
                self.convolutions.extend([PixelConvolution(size, filters, kernel, stride), nn.Identity()])
            size = filters
        size = self.convolutions(torch.zeros(1, *frames.shape, dtype=torch.uint8)).numel()
        for width in widths:
            self.dense.extend([nn.Linear(size, width), nn.ReLU(inplace=True)])
            size = width
        self.sizes = [actions, 1, hints]
        self.heads = nn.Linear(size, sum(self.sizes))
        self.log_noise = nn.Parameter(torch.full((actions,), math.log(args.noise)))
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                nn.init.orthogonal_(layer.weight, 0.01 if layer is self.heads else math.sqrt(2))
                nn.init.zeros_(layer.bias)
        self.heads.bias.data[0] = args.first_mean

    def forward(self, observation: Tensors) -> tuple[Tensor, ...]:
        """Action means, values (as a column) and predicted hints."""
        maps = self.convolutions(observation[self.part])
        features = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        with full_precision(features.device):
            return tuple(self.heads(features.float()).split(self.sizes, 1))

    def decide(self, observation: Tensors) -> Tensor:
        return self.forward(observation)[0]


@torch.no_grad()
def collect(actor: Agent, envs: TorchEnvs, rollout: RolloutBuffer, log_noise: Tensor, args: Args) -> None:
    rollout.full = True
    for step in range(args.rollout_steps + 1):
        frames = envs.observation[actor.part]
        with low_precision(envs.device, args.bfloat16):
            means, values, _ = actor(envs.observation)
        rollout.first[step], rollout.values[step] = envs.first, values[:, 0]
        if step < args.rollout_steps:  # the last look is only for its value
            rollout.observations[actor.part][step], rollout.hints[step] = frames, envs.hints()
            noise = log_noise.exp() * envs.randn(len(log_noise))
            rollout.actions[step] = actions = means + noise
            rollout.log_probs[step] = gaussian_log_prob(noise, log_noise)
            rollout.rewards[step], rollout.terminated[step] = envs.step(actions)


def update(
    agent: Agent,
    optimizer: Optimizer,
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
    deviation = advantages[live].std(correction=0) + 1e-6
    advantages = (advantages - advantages[live].mean()) / deviation
    frames = rollout.observations[agent.part]
    stored = frames.flatten(2), rollout.hints, rollout.actions, rollout.log_probs
    steps = [it.flatten(0, 1) for it in (*stored, live, advantages, returns)]
    figures = []
    for _ in range(args.epochs):
        for chosen in torch.randperm(live.numel()).to(device).chunk(args.minibatches):
            pixels, hints, actions, old_log_probs, counts, chosen_advantages, chosen_returns = (
                it.index_select(0, chosen) for it in steps
            )
            with low_precision(device, args.bfloat16):
                means, values, guesses = agent({agent.part: pixels.view(-1, *frames.shape[2:])})
            log_ratio = gaussian_log_prob(actions - means, log_noise) - old_log_probs
            ratio = log_ratio.exp()
            clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
            objective = torch.minimum(ratio * chosen_advantages, clipped * chosen_advantages)
            terms = {
                "policy_loss": -(objective * counts).mean(),
                "value_loss": ((values[:, 0] - chosen_returns).square() * counts).mean(),
                "hint_loss": (guesses - hints).square().sum(1).mean(),
                "saturation_loss": (means.abs() - SATURATION).relu().square().mean(),
                "entropy": gaussian_entropy(log_noise),
            }
            loss = (
                terms["policy_loss"]
                # Scaled as the advantages are, so that the two keep their balance whatever the reward's size.
                + args.value_weight * terms["value_loss"] / deviation
                + args.hint_weight * terms["hint_loss"]
                + args.saturation_weight * terms["saturation_loss"]
                - args.entropy_weight * terms["entropy"]
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.clip_gradients(args.max_grad_norm)
            optimizer.step(rate_share)
            with torch.no_grad():
                terms["approx_kl"] = ((ratio - 1 - log_ratio) * counts).mean()
                terms["clip_fraction"] = ((ratio != clipped) & counts).float().mean()
                terms["saturation"] = (means.abs() >= 1).float().mean()
            figures.append(terms)
    return means_of(figures) | {
        "explained_variance": explained_variance(rollout.values[:-1][live], returns[live])
    }


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs = run.envs
        agent = Agent(run.interface, run.action_size(), envs.hints().shape[1], args).to(run.device)
        actor = copy.deepcopy(agent)  # collects while the agent learns
        optimizer = Optimizer((agent.parameters(), args.learning_rate), muon=args.muon)
        rollout, next_rollout = (
            RolloutBuffer(envs, args.rollout_steps),
            RolloutBuffer(envs, args.rollout_steps),
        )
        run.start(agent, optimizer=optimizer, rollout=rollout)
        while run.going:
            noise = linear_schedule(args.noise, args.final_noise, run.progress)
            log_noise = (
                agent.log_noise if args.learn_noise else torch.full_like(agent.log_noise, math.log(noise))
            )
            rate_share = 1 - run.progress if args.anneal else 1
            copy_weights(actor, agent)
            acting_noise = log_noise.detach().clone()
            learn = partial(update, agent, optimizer, rollout, log_noise, rate_share, args)
            if args.overlap:
                learning = run.in_background(learn)
                collect(actor, envs, next_rollout, acting_noise, args)
                figures = learning.result()
                rollout.swap(next_rollout)
            else:
                collect(actor, envs, rollout, acting_noise, args)
                figures = learn()
            run.log(**figures, noise=acting_noise.exp().mean())
        return run.finish()


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
