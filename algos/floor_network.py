"""Train the network by which the car tells floor, tape and obstacles apart, on rendered rooms alone.

It is a small U-Net. Its answer is, for each bearing and each step along it, whether the way is blocked
by then and whether tape lies there. Whether a solid shows there is learned too, as an easier lesson.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval
from tqdm import trange

from tiller.algos.toolkit.floor_examples import examples
from tiller.algos.toolkit.layers import polyak_update
from tiller.algos.toolkit.optimizer import Optimizer
from tiller.algos.toolkit.precision import low_precision
from tiller.algos.toolkit.runtime.machine import keep_freed_memory
from tiller.algos.toolkit.supervised import convolution_block, descend
from tiller.common.errors import reported
from tiller.common.files import atomic
from tiller.common.flags import parse
from tiller.envs.car2d.vision import STEPS, VIEW_SHAPE, fall_at

WIDTHS = (32, 48, 64, 96)  # of the maps, each half the size of the last
ANSWERS = 3  # the first of the examples' labels
BLACK_LEVEL = 4.0  # keeps the logarithm of a dark pixel from being all noise
TEST_VIEWS = 512


@dataclass(frozen=True)
class Args:
    """Train the car's floor network. Copy the result over envs/car2d/floor.onnx to drive with it."""

    out: Path = Path("floor.onnx")
    """The file to write."""
    views: PositiveInt = 48_000
    """How many to render. Each takes 55 kB of memory."""
    updates: PositiveInt = 14_000
    """Gradient steps."""
    batch_size: PositiveInt = 24
    """Views in each."""
    learning_rate: PositiveFloat = 4e-3
    """The optimiser's greatest step size."""
    tape_weight: PositiveFloat = 2.0
    """Of the loss for tape, which covers few cells."""
    solid_weight: PositiveFloat = 0.5
    """Of the loss for where solids show."""
    narrow_weight: PositiveFloat = 3.0
    """What is added to the weight of a narrow obstacle's cells."""
    init_from: Path | None = None
    """A file to go on from, at a quarter of the learning rate. The result is averaged with it."""
    seed: NonNegativeInt = 1
    """For the rooms and the weights."""


class FloorNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        first, second, third, fourth = WIDTHS
        self.stem = convolution_block(3, first, 5, 3)
        self.down = nn.ModuleList(
            nn.Sequential(convolution_block(narrow, wide, stride=2), convolution_block(wide, wide))
            for narrow, wide in ((first, second), (second, third), (third, fourth))
        )
        # How far below the horizon a row is, which convolutions cannot tell.
        self.rows = nn.Parameter(torch.zeros(second * STEPS // 4))
        self.whole = nn.Conv2d(fourth, fourth, 1)
        self.narrow = nn.ModuleList(
            [
                convolution_block(fourth, third, 1),
                convolution_block(third, second, 1),
                convolution_block(first, first, 1),
            ]
        )
        self.up = nn.ModuleList(
            [
                convolution_block(third, third),
                convolution_block(second, first),
                convolution_block(first, first // 2),
            ]
        )
        self.head = nn.Conv2d(first // 2, 4 * ANSWERS, 3, padding=1)

    def forward(self, views: Tensor) -> Tensor:
        """From RGB bytes with channels last, to logits."""
        light = views.permute(0, 3, 1, 2).float() + BLACK_LEVEL
        maps = self.stem((light / light.mean((1, 2, 3), keepdim=True)).log())
        skips = []
        for level, down in enumerate(self.down):
            skips.append(maps)
            maps = down(maps)
            if level == 0:
                maps = maps + self.rows.view(1, WIDTHS[1], -1, 1).to(maps.dtype)
        maps = maps + self.whole(maps.mean((2, 3), keepdim=True))
        for narrow, up in zip(self.narrow, self.up, strict=True):
            maps = up(functional.interpolate(narrow(maps), scale_factor=2) + skips.pop())
        return functional.pixel_shuffle(self.head(maps), 2)


def restored(path: Path) -> FloorNetwork:
    """A file has each normalisation folded into its convolution, and so has the network that this returns."""
    network = FloorNetwork().eval()
    for layers in network.modules():
        if isinstance(layers, nn.Sequential) and isinstance(layers[1], nn.BatchNorm2d):
            assert isinstance(layers[0], nn.Conv2d)
            layers[0], layers[1] = fuse_conv_bn_eval(layers[0], layers[1]), nn.Identity()
    graph = onnx.load(path).graph
    constants = {it.name: torch.tensor(onnx.numpy_helper.to_array(it)) for it in graph.initializer}
    decoder = [it for pair in zip(network.narrow, network.up, strict=True) for it in pair]
    in_order = nn.Sequential(network.stem, *network.down, network.whole, *decoder, network.head).modules()
    nodes = (node for node in graph.node if node.op_type == "Conv")
    for layer, node in zip((it for it in in_order if isinstance(it, nn.Conv2d)), nodes, strict=True):
        layer.load_state_dict({"weight": constants[node.input[1]], "bias": constants[node.input[2]]})
    network.rows.data = next(it for it in constants.values() if it.numel() == len(network.rows)).flatten()
    return network.train()


def augmented(views: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Half are mirrored, and all are recoloured."""
    half = len(views) // 2
    views, labels = (
        torch.cat([views[:half].flip(2), views[half:]]),
        torch.cat([labels[:half].flip(3), labels[half:]]),
    )
    mix = torch.eye(3) + 0.08 * torch.randn(len(views), 3, 3)
    mix[::5] = mix[::5, torch.randperm(3)]
    recoloured = (views.flatten(1, 2).float() @ mix).clamp_(0, 255)
    return recoloured.view(views.shape), labels


def loss_of(logits: Tensor, labels: Tensor, args: Args) -> Tensor:
    """Cells count by how near they are, since a mistake costs more there and there are fewer obstacles."""
    shares = labels.float() / 255
    nearness = 1 + 3 * torch.from_numpy(fall_at((torch.arange(STEPS).numpy() + 0.5) / STEPS)).float().clamp(
        0, 0.4
    )
    weights = torch.tensor([1.0, args.tape_weight, args.solid_weight])[:, None, None] * nearness[:, None]
    blocked = shares[:, :1]
    narrowness = (
        blocked - functional.avg_pool2d(blocked, (1, 15), 1, (0, 7), count_include_pad=False)
    ).relu()
    weights = weights * (1 + args.narrow_weight * narrowness)
    return functional.binary_cross_entropy_with_logits(
        logits.float(), shares[:, :ANSWERS], weights * shares[:, ANSWERS:]
    )


def fit(network: FloorNetwork, views: Tensor, labels: Tensor, args: Args) -> None:
    rate = args.learning_rate / (4 if args.init_from else 1)
    optimizer = Optimizer((network.parameters(), rate), muon=True)
    for update in (progress := trange(args.updates, disable=None)):
        chosen = torch.randint(len(views), (args.batch_size,))
        inputs, wanted = augmented(views[chosen], labels[chosen])
        with low_precision(views.device, True):
            logits = network(inputs)
        loss = loss_of(logits, wanted, args)
        descend(optimizer, loss, (update + 1) / args.updates)
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
    network.eval()


def save(network: FloorNetwork, path: Path) -> None:
    blank = torch.zeros(1, *VIEW_SHAPE, 3, dtype=torch.uint8)
    # The newer exporter takes seconds, and notes this machine's paths in the file.
    with atomic(path) as scratch, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (blank,), scratch, input_names=["views"], dynamo=False)


def train(args: Args) -> float:
    """Returns the loss on rooms and textures that it never saw."""
    torch.manual_seed(args.seed)
    keep_freed_memory()
    network = restored(args.init_from) if args.init_from else FloorNetwork()
    network.to(memory_format=torch.channels_last)
    views, labels = map(torch.from_numpy, examples(args.views, 2 * args.seed))
    fit(network, views, labels, args)
    if args.init_from:  # the mean of the two makes fewer wild mistakes than either
        polyak_update(network, restored(args.init_from), 0.5)
    save(network, args.out)
    views, labels = map(torch.from_numpy, examples(min(args.views, TEST_VIEWS), 2 * args.seed + 1))
    with torch.no_grad():
        return loss_of(network(views), labels, args).item()


if __name__ == "__main__":
    with reported():
        print(f"loss on new rooms: {train(parse(Args)):.4f}")
