"""Give a lane policy a lookout: a second network, in the same file, that brakes for things in the lane.

The simulator knows how near such a thing is, so the lookout learns that by supervision, from the
policy's own drives. PPO, rewarded for the same, still hit about one thing in four.
"""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from tiller.algos.toolkit.layers import PixelConvolution
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.precision import low_precision
from tiller.algos.toolkit.runtime.export import OPSET, save_policy
from tiller.algos.toolkit.runtime.machine import keep_freed_memory
from tiller.algos.toolkit.supervised import convolution_block, descend
from tiller.common.errors import UserError, reported
from tiller.common.flags import Seed, parse
from tiller.envs.lane.options import FRAME_PX, STACKED_FRAMES, LaneOptions
from tiller.envs.lane.simulator import LaneSimulator
from tiller.policies import load_driver
from tiller.policies.file import COMMAND, PolicyFile

PREFIX = "lookout."  # of its names in the policy's graph
ROWS = slice(12, 75)  # of a frame: from above the horizon to just ahead of the bumper
# It starts to brake at the first nearness that it predicts, and stands at the second.
BRAKING_FROM, STANDING_FROM = 0.15, 0.6
STANDING_NEARNESS = (0.7, 1.6)  # where the drives that it learns from stop, so that it sees things close up
TURN_NOISE = 0.08  # in those drives, as a share of the top turn rate
MASKING = 0.15
KEPT_FRAMES = 8192


@dataclass(frozen=True)
class Args:
    """Train a lookout for a lane policy, and write both as one policy file."""

    policy: str
    """A run folder or policy file of ppo_atari_lane.py."""
    out: Path = Path("lane.onnx")
    """The file to write."""
    updates: PositiveInt = 7000
    """Gradient steps."""
    batch_size: PositiveInt = 64
    """Frames in each. Twice as many robots drive."""
    learning_rate: PositiveFloat = 3e-3
    """The optimiser's greatest step size."""
    seed: Seed = 1
    """For the towns and the weights."""


class Lookout(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            PixelConvolution(STACKED_FRAMES, 32, 3, 3),
            convolution_block(32, 48, stride=2),
            convolution_block(48, 64, stride=2),
            convolution_block(64, 64),
        )
        self.dense = nn.Sequential(nn.Linear(64 * 6 * 7, 64), nn.ReLU(), nn.Linear(64, 1))

    def logits(self, frames: Tensor) -> Tensor:
        maps = self.convolutions(frames[:, ROWS].contiguous())
        logits: Tensor = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        return logits

    def forward(self, frames: Tensor) -> Tensor:
        """The share of the policy's command to let through."""
        return ((STANDING_FROM - self.logits(frames).sigmoid()) / (STANDING_FROM - BRAKING_FROM)).clamp(0, 1)


def drives(policy: PolicyFile, args: Args) -> Iterator[tuple[Tensor, Tensor]]:
    """Frames and their nearness, from robots that the policy steers and the truth brakes."""
    count, rng, vehicle = 2 * args.batch_size, np.random.default_rng(args.seed), policy.interface.vehicle
    envs = LaneSimulator(
        count, LaneOptions(blocking=1.0, masking=MASKING, rate=1 / policy.interface.period_s), vehicle
    )
    envs.reset(seed=args.seed)
    standing = rng.uniform(*STANDING_NEARNESS, count)
    while True:
        commands = policy.act(envs.observation) + rng.normal(
            0, (0, TURN_NOISE * vehicle.max_turn_radps), (count, 2)
        )
        envs.drive(commands * (1 - envs.state["nearness"] / standing).clip(0, 1)[:, None])
        chosen = rng.permutation(count)[: args.batch_size]
        nearness = envs.state["nearness"][chosen].clip(0, 1).astype(np.float32)
        yield torch.from_numpy(envs.observation["frames"][chosen]), torch.from_numpy(nearness)


def fit(lookout: Lookout, policy: PolicyFile, args: Args) -> float:
    """Returns the mean loss over the last tenth."""
    optimizer = Optimizer((lookout.parameters(), args.learning_rate), muon=True)
    frames = torch.empty(KEPT_FRAMES, FRAME_PX, FRAME_PX, STACKED_FRAMES, dtype=torch.uint8)
    nearness, losses = torch.empty(KEPT_FRAMES), []
    for update, latest in zip(trange(args.updates, disable=None), drives(policy, args), strict=False):
        slots = (update * args.batch_size + torch.arange(args.batch_size)) % KEPT_FRAMES
        frames[slots], nearness[slots] = latest
        chosen = torch.randint(min((update + 1) * args.batch_size, KEPT_FRAMES), (args.batch_size,))
        with low_precision(frames.device):
            logits = lookout.logits(frames.index_select(0, chosen))
        loss = functional.binary_cross_entropy_with_logits(logits[:, 0].float(), nearness[chosen])
        descend(optimizer, loss, (update + 1) / args.updates)
        losses.append(loss.item())
    lookout.eval()
    return float(np.mean(losses[-len(losses) // 10 :]))


def attach(lookout: Lookout, policy: PolicyFile, path: Path) -> None:
    """Scaling both speed and turn rate keeps the policy's arc."""
    blank, exported = torch.from_numpy(policy.interface.blank_observation(2)["frames"]), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            lookout,
            (blank,),
            exported,  # type: ignore[arg-type]
            input_names=["frames"],
            dynamic_axes={"frames": {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    brake = onnx.compose.add_prefix(
        onnx.load_from_string(exported.getvalue()), PREFIX, rename_inputs=False
    ).graph
    model, unbraked = onnx.load(policy.path), PREFIX + COMMAND
    next(node for node in model.graph.node if COMMAND in node.output).output[0] = unbraked
    model.graph.node.extend(
        [*brake.node, onnx.helper.make_node("Mul", [unbraked, brake.output[0].name], [COMMAND])]
    )
    model.graph.initializer.extend(brake.initializer)
    save_policy(model, policy.interface, path)


def train(args: Args) -> float:
    policy = load_driver(args.policy, "lane")
    if not isinstance(policy, PolicyFile) or policy.inputs != ["frames"]:
        raise UserError(f"{args.policy} is not a trained policy that reads grey frames")
    if any(it.name.startswith(PREFIX) for it in onnx.load(policy.path).graph.initializer):
        raise UserError(f"{args.policy} has a lookout already")
    torch.manual_seed(args.seed)
    keep_freed_memory()
    lookout = Lookout().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    loss = fit(lookout, policy, args)
    attach(lookout, policy, args.out)
    return loss


if __name__ == "__main__":
    with reported():
        print(f"loss: {train(parse(Args)):.4f}")
