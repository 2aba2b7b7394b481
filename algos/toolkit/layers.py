"""Small pieces that several networks use."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.patch_convolution import PatchConvolution


class PixelConvolution(nn.Conv2d):
    """A first convolution and its ReLU: it takes bytes with channels last, and sees them as -1 to 1.

    Scaling the weights in place of the pixels saves two passes over every image.
    """

    def forward(self, images: Tensor) -> Tensor:
        assert self.bias is not None
        weight, bias = self.weight / 128, self.bias - self.weight.sum((1, 2, 3))
        if self.stride == self.kernel_size and images.is_cpu and not torch.onnx.is_in_onnx_export():
            dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
            maps: Tensor = PatchConvolution.apply(images, weight, bias, dtype)
            return maps.permute(0, 3, 1, 2)
        return nn.functional.conv2d(images.float().permute(0, 3, 1, 2), weight, bias, self.stride).relu()


class TileConvolution(nn.Conv2d):
    """Where the stride equals the kernel, one matrix product has quicker gradients than torch's own."""

    def forward(self, maps: Tensor) -> Tensor:
        count, channels, height, width = maps.shape
        side = self.kernel_size[0]
        if self.stride != self.kernel_size or torch.onnx.is_in_onnx_export() or height % side or width % side:
            return super().forward(maps)
        lines = maps.permute(0, 2, 3, 1).reshape(count, height // side, side, width // side, side * channels)
        tiles = lines.transpose(2, 3).flatten(3)
        weight = self.weight.permute(0, 2, 3, 1).flatten(1)
        return nn.functional.linear(tiles, weight, self.bias).permute(0, 3, 1, 2)


class StripConvolution(nn.Conv1d):
    """For a stride equal to the kernel. Its answer is flat, filter by filter."""

    def forward(self, strips: Tensor) -> Tensor:
        assert self.bias is not None
        places, left_over = divmod(int(strips.shape[2]), self.kernel_size[0])
        if left_over or not torch.is_autocast_enabled(strips.device.type):
            return super().forward(strips).flatten(1)
        # In bfloat16, one product with a matrix that is mostly zeros takes a third of the convolution's time.
        spread = self.weight[:, None, :, None] * torch.eye(places, device=strips.device)[:, None, :, None]
        matrix = spread.view(places * self.out_channels, -1)
        return nn.functional.linear(strips.flatten(1), matrix, self.bias.repeat_interleave(places))


def mlp(inputs: int, *widths: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two."""
    layers: list[nn.Module] = []
    for width in widths:
        layers += [nn.Linear(inputs, width), nn.ReLU(inplace=True)]
        inputs = width
    return nn.Sequential(*layers[:-1])


class Parts(NamedTuple):
    layers: list[nn.Module]
    parameters: list[Tensor]
    buffers: list[Tensor]


@lru_cache(maxsize=16)
def parts_of(network: nn.Module) -> Parts:
    """Of a network that is already on its device. Walking its tree takes longer than a small update."""
    return Parts(list(network.modules()), list(network.parameters()), list(network.buffers()))


@torch.no_grad()
def polyak_update(target: nn.Module, online: nn.Module, tau: float) -> None:
    """Move a target network's weights this share of the way to the online one's."""
    ours, theirs = parts_of(target), parts_of(online)
    torch._foreach_lerp_(ours.parameters, theirs.parameters, tau)
    if ours.buffers:
        torch._foreach_copy_(ours.buffers, theirs.buffers)


def copy_weights(target: nn.Module, online: nn.Module) -> None:
    polyak_update(target, online, 1.0)
