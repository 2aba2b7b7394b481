"""From an observation's parts to one vector of features."""

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.envs import Tensors
from tiller.algos.toolkit.layers import PixelConvolution, StripConvolution, parts_of
from tiller.common.errors import UserError
from tiller.envs.interface import Interface

IMAGE_FEATURES = 16
PATCH_FILTERS, PATCH_PX = 8, (6, 3)  # tall, since bearing matters more than height
STRIP_FILTERS, STRIP_KERNEL = 16, 4


class Normalizer(nn.Module):
    """Joins some of an observation's vectors, each number scaled by its running mean and deviation.

    The statistics are buffers, so checkpoints and policy files carry them.
    """

    mean: Tensor
    variance: Tensor
    count: Tensor

    MIN_VARIANCE = 0.1**2  # parts are of order one, so a number that hardly varies stays small

    def __init__(self, interface: Interface, names: list[str]) -> None:
        super().__init__()
        self.names = names
        self.size = sum(interface.observation[name].shape[0] for name in names)
        self.register_buffer("mean", torch.zeros(self.size))
        self.register_buffer("variance", torch.ones(self.size))
        self.register_buffer("count", torch.zeros(()))

    def forward(self, observation: Tensors) -> Tensor:
        return (self._joined(observation) - self.mean) * (self.variance + self.MIN_VARIANCE).rsqrt()

    @torch.no_grad()
    def update(self, observation: Tensors) -> None:
        samples = self._joined(observation)
        self.count += len(samples)
        share, offsets = len(samples) / self.count, samples - self.mean
        shift = share * offsets.mean(0)
        self.mean += shift
        self.variance.lerp_(offsets.square_().mean(0), share).sub_(shift.square_())

    def _joined(self, observation: Tensors) -> Tensor:
        parts = [observation[name] for name in self.names]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def update_normalizers(network: nn.Module, observation: Tensors) -> None:
    for layer in parts_of(network).layers:
        if isinstance(layer, Normalizer):
            layer.update(observation)


class ImageEmbedding(nn.Module):
    """Filters over an image's patches, and a linear layer over all of their answers."""

    def __init__(self, interface: Interface, part: str, size: int) -> None:
        super().__init__()
        self.part = part
        shape = interface.observation[part].shape
        if len(shape) != 3 or shape[0] < PATCH_PX[0] or shape[1] < PATCH_PX[1]:
            raise UserError(
                f"no network here reads the observation's {part!r}, which is bytes of shape {shape}"
            )
        self.grid = shape[0] // PATCH_PX[0], shape[1] // PATCH_PX[1]
        self.patches = PixelConvolution(shape[2], PATCH_FILTERS, PATCH_PX, PATCH_PX)
        self.features = nn.Linear(PATCH_FILTERS * self.grid[0] * self.grid[1], size)

    def forward(self, observation: Tensors) -> Tensor:
        maps = self.patches(observation[self.part])
        features: Tensor = self.features(maps.permute(0, 2, 3, 1).flatten(1))
        return features


class Encoder(nn.Module):
    """Normalises vectors, convolves matrices of channels by strips, embeds images, and joins them all."""

    def __init__(self, interface: Interface, names: list[str] | None = None) -> None:
        super().__init__()
        vectors, self.size = [], 0
        convolutions, images = {}, {}
        for name in names or interface.observation:
            part = interface.observation[name]
            if part.dtype == "uint8":
                images[name] = ImageEmbedding(interface, name, IMAGE_FEATURES)
                self.size += IMAGE_FEATURES
            elif len(part.shape) == 1:
                vectors.append(name)
                self.size += part.shape[0]
            elif len(part.shape) == 2 and part.shape[1] >= STRIP_KERNEL:
                convolutions[name] = StripConvolution(
                    part.shape[0], STRIP_FILTERS, STRIP_KERNEL, STRIP_KERNEL
                )
                self.size += STRIP_FILTERS * (part.shape[1] // STRIP_KERNEL)
            else:
                raise UserError(
                    f"no network here reads the observation's {name!r}, which is floats of shape {part.shape}"
                )
        self.normalizer = Normalizer(interface, vectors) if vectors else None
        self.convolutions, self.images = nn.ModuleDict(convolutions), nn.ModuleDict(images)

    def forward(self, observation: Tensors) -> Tensor:
        parts = [layer(observation[name]).relu_() for name, layer in self.convolutions.items()]
        parts += [embed(observation).relu() for embed in self.images.values()]
        if self.normalizer is not None:
            vectors = self.normalizer(observation)
            parts.insert(0, vectors.to(parts[0].dtype) if parts else vectors)
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]
