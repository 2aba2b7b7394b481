"""Small pieces that several networks use."""

from contextlib import AbstractContextManager
from functools import cache

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.batch import Tensors
from tiller.envs.core.arrays import Observation
from tiller.envs.interface import Interface


class Normalizer(nn.Module):
    """Joins an observation's float parts, each number scaled by its running mean and deviation.

    The statistics are buffers, so checkpoints and policy files carry them.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor

    MIN_VARIANCE = 0.1**2  # parts are of order one, so a number that hardly varies stays small

    def __init__(self, interface: Interface, names: list[str] | None = None) -> None:
        super().__init__()
        parts = interface.blank_observation(1)
        self.names = names or [name for name, part in parts.items() if part.dtype.kind == "f"]
        self.size = sum(parts[name].size for name in self.names)
        self.register_buffer("mean", torch.zeros(self.size))
        self.register_buffer("variance", torch.ones(self.size))
        self.register_buffer("count", torch.zeros(()))

    def forward(self, observation: Tensors) -> Tensor:
        return (self._joined(observation) - self.mean) * (self.variance + self.MIN_VARIANCE).rsqrt()

    @torch.no_grad()
    def update(self, observation: Tensors) -> None:
        samples = self._joined(observation)
        self.count += len(samples)
        share, shift = len(samples) / self.count, samples.mean(0) - self.mean
        self.mean += share * shift
        self.variance += share * (samples.var(0, correction=0) - self.variance + (1 - share) * shift**2)

    def _joined(self, observation: Tensors) -> Tensor:
        return torch.cat([observation[name].flatten(1) for name in self.names], 1)


def update_normalizers(network: nn.Module, observation: Tensors) -> None:
    for layer in network.modules():
        if isinstance(layer, Normalizer):
            layer.update(observation)


class Features(nn.Module):
    """An observation as one vector. Vectors are normalised; a matrix of channels by strips is convolved."""

    def __init__(self, interface: Interface, filters: int = 16) -> None:
        super().__init__()
        shapes = {name: part.shape for name, part in interface.observation.items()}
        self.normalizer = Normalizer(interface, [name for name, shape in shapes.items() if len(shape) == 1])
        self.convolutions = nn.ModuleDict(
            {name: nn.Conv1d(shape[0], filters, 4, 4) for name, shape in shapes.items() if len(shape) == 2}
        )
        self.size = self(_tensors(interface.blank_observation(1))).shape[1]

    def forward(self, observation: Tensors) -> Tensor:
        maps = [layer(observation[name]).relu().flatten(1) for name, layer in self.convolutions.items()]
        vectors: Tensor = self.normalizer(observation)
        return torch.cat([vectors.to(maps[0].dtype), *maps], 1) if maps else vectors


def _tensors(observation: Observation) -> Tensors:
    return {name: torch.from_numpy(part) for name, part in observation.items()}


@torch.no_grad()
def follow(target: nn.Module, online: nn.Module, share: float) -> None:
    """Move a target network's weights this share of the way to the online one's."""
    torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), share)
    torch._foreach_copy_(list(target.buffers()), list(online.buffers()))


class PixelConvolution(nn.Conv2d):
    """A first convolution: it takes bytes with channels last, and sees them as -1 to 1.

    Scaling the weights in place of the pixels saves two passes over every image.
    """

    def forward(self, images: Tensor) -> Tensor:
        assert self.bias is not None
        kind = torch.bfloat16 if torch.is_autocast_enabled(images.device.type) else torch.float32
        weight = self.weight.to(kind)
        bias = self.bias - weight.float().sum((1, 2, 3))
        return nn.functional.conv2d(images.to(kind).permute(0, 3, 1, 2), weight / 128, bias, self.stride)


def mlp(inputs: int, *widths: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two."""
    layers: list[nn.Module] = []
    for width in widths:
        layers += [nn.Linear(inputs, width), nn.ReLU(inplace=True)]
        inputs = width
    return nn.Sequential(*layers[:-1])


def low_precision(device: torch.device, wanted: bool = True) -> AbstractContextManager[None]:
    """Compute in bfloat16, where the processor has instructions for it. Weights stay float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))


def full_precision(device: torch.device) -> AbstractContextManager[None]:
    """For a head, inside `low_precision`."""
    return torch.autocast(device.type, enabled=False)


@cache
def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
