"""A hierarchical DQN for avoiding obstacles: a selector, and a network for each way of turning.

From a paper that put such a controller on a Raspberry Pi car, and passed 90% of its obstacles.
The selector picks one of 12 actions: left, right or neither, with or without gas, with or without
the brake. When it picks a side, that side's network picks one of 36 deflections. Each of the three has
its own loss and optimiser.

The paper's equations and tables are missing from its text, so these values are ours:
- Deflections are 2.5 to 90 degrees of heading from the road's direction, which the steering tracks.
- The rewards and the lessons are the task's; `--help` lists the weights.
- The discount, the rates, the dropout and the network's size are the defaults below.

Departures:
- Training holds each action for four decisions, which sets the values of actions further apart.
- A turn lasts one decision, so a turning network's target looks ahead through the selector's value.
- Targets are double and span several steps, heads are dueling, and hidden layers use Muon.
- Target networks follow a little after every update, and are not copied at intervals.
- With --symmetric, the turning networks are mirror images of each other, and the selector of itself.
- A turning network's 36 values are a smooth curve, so that what it learns of one deflection
  carries over to its neighbours.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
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


@dataclass
class Args(LessonArgs, SymmetryArgs):
    """Train the selector and both turning networks, and export them as one policy."""

    curriculum: Schedule = "adaptive"
    """How lessons change: when the success curve is flat, at fixed times, or not at all."""
    hidden_size: PositiveInt = 128
    """The width of the hidden layers."""
    dropout: Fraction = 0.02
    """Before each network's last layer, in training only."""
    buffer_size: PositiveInt = 300_000
    """Steps kept for replay."""
    batch_size: PositiveInt = 1024
    """Steps replayed in each update."""
    update_every: PositiveInt = 1
    """Steps of each environment between updates."""
    learning_rate: PositiveFloat = 2e-3
    """The optimisers' step size."""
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
    """The share of the way that the target networks move in each update."""
    epsilon: Fraction = 1.0
    """The share of each network's choices that are random at the start."""
    final_epsilon: Fraction = 0.03
    """The same once exploration has fallen."""
    exploration_share: PositiveFloat = 0.015
    """The share of the run over which it falls."""
    bfloat16: bool = True
    """Compute in bfloat16 where the processor has it."""


DEFAULTS: Defaults = {
    "car2d": {
        "total_steps": 800_000,
        "num_envs": 1024,
        "symmetric": True,
        "lesson_episodes": 300,
        "flat_slope": 0.15,
        "mastery": 0.5,
        "buffer_size": 100_000,
        "learning_rate": 6e-3,
        "tau": 0.2,
        "exploration_share": 0.025,
        "action_repeat": 4,
        "gamma": 0.92,
        "distance_reward": 1.0,
        "time_penalty": 1.2,
        "validate_every": 200_000,
        "validate_episodes": 400,
        "keep_best": True,
    },
}

# The task's action is turn * PEDALS + pedals. Turn 0 is neither; then come the left and right deflections.
PEDALS = 4
DEFLECTIONS = 36
NEITHER, LEFT, RIGHT = SIDES = range(3)
CURVE_TERMS = 8
SIZE_STEP = 32  # a side's steps are padded to a multiple, since torch compiles a kernel for each new size


class QNetwork(nn.Module):
    """Values of the actions, as a state's value plus a weighted sum of the rows of `basis`."""

    basis: Tensor

    def __init__(self, interface: Interface, basis: Tensor, args: Args) -> None:
        super().__init__()
        self.features = Encoder(interface)
        self.hidden = mlp(self.features.size, args.hidden_size, args.hidden_size)
        self.dropout = nn.Dropout(args.dropout)
        self.head = nn.Linear(args.hidden_size, 1 + len(basis))
        self.register_buffer(
            "basis", torch.cat([torch.ones_like(basis[:1]), basis - basis.mean(1, keepdim=True)])
        )

    def forward(self, observation: Tensors) -> Tensor:
        hidden = self.dropout(self.hidden(self.features(observation)).relu())
        with full_precision(hidden.device):  # action values differ too little for bfloat16
            weights: Tensor = self.head(hidden.float())
            return weights @ self.basis


class Controller(nn.Module):
    def __init__(self, interface: Interface, args: Args) -> None:
        super().__init__()
        # Bumps that crowd towards the small deflections, where steering needs to be fine.
        places = torch.linspace(0, 1, DEFLECTIONS).sqrt() * (CURVE_TERMS - 1)
        bumps = (-0.5 * (places - torch.arange(CURVE_TERMS)[:, None]).square()).softmax(0)
        self.selector = QNetwork(interface, torch.eye(len(SIDES) * PEDALS), args)
        self.left = QNetwork(interface, bumps, args)
        self.right = QNetwork(interface, bumps, args)

    def decide(self, observation: Tensors, explore: Callable[[Tensor, int], Tensor] | None = None) -> Tensor:
        """`explore` takes a network's best choices and their number, and returns the choices to make."""
        values = [network(observation) for network in (self.selector, self.left, self.right)]
        picks = [explore(it.argmax(1), it.shape[1]) if explore else it.argmax(1) for it in values]
        selection, left, right = picks
        side = selection // PEDALS
        turn = torch.where(side == LEFT, 1 + left, 1 + DEFLECTIONS + right) * (side != NEITHER)
        action: Tensor = turn * PEDALS + selection % PEDALS
        return action


def tie_sides(controller: Controller, symmetry: MirrorSymmetry) -> None:
    """The selector is its own mirror image, and the turning networks are each other's."""
    symmetry.pair(controller.left, controller.right)
    for network in (controller.selector, controller.left):
        symmetry.tie_layers(network.hidden, signed_permutation(symmetry.tie_encoder(network.features)))
    selections = np.arange(len(SIDES) * PEDALS).reshape(-1, PEDALS)[[NEITHER, RIGHT, LEFT]].ravel()
    value = np.array([1])
    symmetry.tie(controller.selector.head, outputs=signed_permutation(value, 1 + selections))
    symmetry.tie(controller.left.head, outputs=unchanged)


def value_losses(controller: Controller, target: QNetwork, batch: Transitions) -> list[Tensor]:
    """For the selector, then each turning network on its own steps. `target` follows the selector."""
    with torch.no_grad():
        best = controller.eval().selector(batch.next_observations).argmax(1, keepdim=True)
        targets = batch.returns + batch.discounts * target(batch.next_observations).gather(1, best)[:, 0]
    controller.train()
    turn, pedals = batch.actions // PEDALS, batch.actions % PEDALS
    side, deflection = (turn + DEFLECTIONS - 1) // DEFLECTIONS, (turn - 1) % DEFLECTIONS
    values = controller.selector(batch.observations).gather(1, (side * PEDALS + pedals)[:, None])[:, 0]
    losses = [(values - targets).square().mean()]
    for network, own_side in ((controller.left, LEFT), (controller.right, RIGHT)):
        own = side == own_side
        count = max(int(own.sum()), 1)
        rows = (~own).argsort(stable=True)[: count + -count % SIZE_STEP]
        observations = {name: part.index_select(0, rows) for name, part in batch.observations.items()}
        values = network(observations).gather(1, deflection[rows, None])[:, 0]
        losses.append(((values - targets[rows]).square() * own[rows]).sum() / count)
    return losses


@torch.no_grad()
def collect(actor: Controller, envs: TorchEnvs, replay: ReplayBuffer, epsilon: float, args: Args) -> None:
    explore = partial(epsilon_greedy, epsilon=epsilon, generator=envs.generator)
    for _ in range(args.update_every):
        observation, first = envs.observation, envs.first
        with low_precision(envs.device, args.bfloat16):
            actions = actor.decide(observation, explore)
        rewards, terminated = envs.step(actions)
        replay.add(observation, first, actions, rewards, terminated)


def update(
    controller: Controller,
    target: QNetwork,
    optimizers: list[Optimizer],
    batch: Transitions,
    rate_share: float,
    args: Args,
) -> dict[str, Tensor]:
    with low_precision(batch.returns.device, args.bfloat16):
        losses = value_losses(controller, target, batch)
    for optimizer, loss in zip(optimizers, losses, strict=True):
        optimizer.zero_grad()
        loss.backward()
        optimizer.clip_gradients(args.max_grad_norm)
        optimizer.step(rate_share)
    polyak_update(target, controller.selector, args.tau)
    return dict(zip(("value_loss", "left_loss", "right_loss"), map(Tensor.detach, losses), strict=True))


def train(args: Args) -> dict[str, Any]:
    with Run(args, __file__) as run:
        envs = run.envs
        controller = Controller(run.interface, args).to(run.device)
        symmetry = MirrorSymmetry(args, run.interface)
        if args.symmetric:
            tie_sides(controller, symmetry)
        target = copy.deepcopy(controller.selector).eval()
        actor = copy.deepcopy(controller).eval()  # collects while the controller learns
        optimizers = {
            f"{name}_optimizer": Optimizer((network.parameters(), args.learning_rate), muon=args.muon)
            for name, network in controller.named_children()
        }
        learn = partial(update, controller, target, list(optimizers.values()))
        curriculum = Curriculum(
            args.curriculum, envs.simulator.lessons, args.lesson_episodes, args.flat_slope, args.mastery
        )
        replay = ReplayBuffer(envs, args.buffer_size, args.gamma, args.n_steps)
        run.start(controller, curriculum, None, target=target, replay=replay, symmetry=symmetry, **optimizers)
        while run.going:
            epsilon = linear_schedule(args.epsilon, args.final_epsilon, run.progress, args.exploration_share)
            rate_share = 1 - run.progress if args.anneal else 1
            update_normalizers(controller, envs.observation)
            symmetry.enforce(run.progress)
            copy_weights(actor, controller)
            while not replay.ready:
                collect(actor, envs, replay, epsilon, args)
            learning = run.in_background(partial(learn, replay.sample(args.batch_size), rate_share, args))
            collect(actor, envs, replay, epsilon, args)
            envs.simulator.lesson = curriculum.update(*envs.outcomes(), run.progress)
            run.log(**learning.result(), epsilon=epsilon)
        return run.finish(int8=True)


if __name__ == "__main__":
    with reported():
        train(parse_run(Args, DEFAULTS))
