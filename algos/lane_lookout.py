"""Give a lane policy a lookout: a second network, in the same file, that brakes for things in the lane.

The simulator knows how near such a thing is, so the lookout learns that by supervision. It sees one frame
with a thing posed in it. Given several frames of a robot that brakes, it learns to watch the braking.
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
from tiller.envs.lane.options import LaneOptions
from tiller.envs.lane.simulator import LaneSimulator
from tiller.policies import load_driver
from tiller.policies.file import COMMAND, MEMORY, NEXT_MEMORY, PolicyFile
from tiller.policies.lookout import PREFIX, STOPPING_NEARNESS

ROWS = slice(12, 75)  # of a frame: from above the horizon to just ahead of the bumper
# The command is scaled by the nearness that it predicts. In doubt it creeps, for a better look.
BRAKING, CREEPING = (0.15, 0.4), (0.65, STOPPING_NEARNESS)  # from where each falls, and where it reaches zero
CREEP_SHARE = 0.15
KEPT_SHARE = 0.8  # of a nearness, at the next decision. In a bend, a thing slips out of view
TURN_NOISE = 0.15  # in the drives that it learns from, as a share of the top turn rate
MASKING = 0.15
BATCHES_A_STEP, STEPS_A_TOWN = 8, 16
CELL_PX = 6  # of the map in which it also learns where things show
SHOWING_LEVELS = 10  # the least change of a pixel that a thing covers
FEWEST_SHOWING_PIXELS = 4
SHOWING_WEIGHT = 8.0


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
    """Frames in each."""
    learning_rate: PositiveFloat = 3e-3
    """The optimiser's greatest step size."""
    seed: Seed = 1
    """For the towns and the weights."""


class Lookout(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.shapes = nn.Sequential(
            PixelConvolution(1, 16, 3, 3), convolution_block(16, 40, stride=2), convolution_block(40, 40)
        )
        self.showing = nn.Conv2d(40, 1, 1)
        self.scene = nn.Sequential(convolution_block(40, 48, stride=2), convolution_block(48, 48))
        self.dense = nn.Sequential(nn.Linear(48 * 6 * 7, 64), nn.ReLU(), nn.Linear(64, 1))

    def logits(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Of the nearness, and of a thing's showing in each cell, from the newest of each stack."""
        maps = self.shapes(frames[:, ROWS, :, -1:].contiguous())
        return self.dense(self.scene(maps).permute(0, 2, 3, 1).flatten(1)), self.showing(maps)

    def forward(self, frames: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The share of the policy's command to let through, and the nearness to remember."""
        nearness = torch.maximum(self.logits(frames)[0].sigmoid(), KEPT_SHARE * memory)
        fast, slow = (((end - nearness) / (end - start)).clamp(0, 1) for start, end in (BRAKING, CREEPING))
        return torch.maximum(fast, CREEP_SHARE * slow), nearness


def examples(policy: PolicyFile, args: Args) -> Iterator[tuple[Tensor, ...]]:
    """Batches of frames from the policy's drives, their nearness, and the cells in which a thing shows."""
    count, vehicle = BATCHES_A_STEP * args.batch_size, policy.interface.vehicle
    envs = LaneSimulator(count, LaneOptions(masking=MASKING, rate=1 / policy.interface.period_s), vehicle)
    envs.reset(seed=args.seed)
    rng, noise = np.random.default_rng(args.seed), (0, TURN_NOISE * vehicle.max_turn_radps)
    while True:
        for _ in range(STEPS_A_TOWN):
            frames, nearness = map(torch.from_numpy, envs.posed_frames())
            change = (frames.short() - torch.from_numpy(envs.observation["frames"][..., -1]))[:, None, ROWS]
            # A thing also shifts the exposure, which changes every pixel a little.
            covered = (change - change.flatten(1).median(1).values.view(-1, 1, 1, 1)).abs() > SHOWING_LEVELS
            showing = (3 * functional.avg_pool2d(covered.float(), CELL_PX, ceil_mode=True)).clamp(max=1)
            # What does not show would teach it to brake in every bend.
            visible = covered.sum((1, 2, 3)) >= FEWEST_SHOWING_PIXELS
            parts = frames[..., None], nearness.clamp(0, 1) * visible, showing
            yield from zip(*(it.split(args.batch_size) for it in parts), strict=True)
            envs.drive(policy.act(envs.observation) + rng.normal(0, noise, (count, 2)))
        envs.reset()


def fit(lookout: Lookout, policy: PolicyFile, args: Args) -> float:
    """Returns the mean loss of the nearness over the last tenth."""
    optimizer, losses = Optimizer((lookout.parameters(), args.learning_rate), muon=True), []
    for update, batch in zip(trange(args.updates, disable=None), examples(policy, args), strict=False):
        frames, nearness, showing = batch
        with low_precision(frames.device):
            logits, cells = lookout.logits(frames)
        loss = functional.binary_cross_entropy_with_logits(logits[:, 0].float(), nearness)
        cell_loss = functional.binary_cross_entropy_with_logits(cells.float(), showing)
        descend(optimizer, loss + SHOWING_WEIGHT * cell_loss, (update + 1) / args.updates)
        losses.append(loss.item())
    lookout.eval()
    return float(np.mean(losses[-len(losses) // 10 :]))


def attach(lookout: Lookout, policy: PolicyFile, path: Path) -> None:
    """Scaling both speed and turn rate keeps the policy's arc."""
    blank, exported = torch.from_numpy(policy.interface.blank_observation(2)["frames"]), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            lookout,
            (blank, torch.zeros(2, 1)),
            exported,  # type: ignore[arg-type]
            input_names=["frames", MEMORY],
            dynamic_axes={"frames": {0: "batch"}, MEMORY: {0: "batch"}},
            opset_version=OPSET,
            dynamo=False,
        )
    brake = onnx.compose.add_prefix(
        onnx.load_from_string(exported.getvalue()), PREFIX, rename_inputs=False
    ).graph
    model, unbraked = onnx.load(policy.path), PREFIX + COMMAND
    next(node for node in model.graph.node if COMMAND in node.output).output[0] = unbraked
    share, nearness = (it.name for it in brake.output)
    model.graph.node.extend(brake.node)
    model.graph.node.append(onnx.helper.make_node("Mul", [unbraked, share], [COMMAND]))
    model.graph.node.append(onnx.helper.make_node("Identity", [nearness], [NEXT_MEMORY]))
    for ports, name in ((model.graph.input, MEMORY), (model.graph.output, NEXT_MEMORY)):
        ports.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 1]))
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
    lookout = Lookout().to(memory_format=torch.channels_last)
    loss = fit(lookout, policy, args)
    attach(lookout, policy, args.out)
    return loss


if __name__ == "__main__":
    with reported():
        print(f"loss: {train(parse(Args)):.4f}")
