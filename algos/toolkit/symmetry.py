"""Mirror symmetry by shared weights: what a network learns on the left, it knows on the right.

Hidden units come in pairs, and a mirrored observation swaps the two of each pair.
"""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tiller.algos.toolkit.encoder import Encoder, ImageEmbedding
from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array

# Each takes something with a row for each number of a vector, and returns it for the mirrored vector.
Mirror = Callable[[Tensor], Tensor]


def swapped(rows: Tensor) -> Tensor:
    if len(rows) % 2:
        raise UserError(
            f"a symmetric network pairs its units, and a layer has {len(rows)}; use sizes that 16 divides"
        )
    return torch.unflatten(rows, 0, (-1, 2)).flip(1).flatten(0, 1)


def unchanged(rows: Tensor) -> Tensor:
    return rows


def signed_permutation(*mirrored: Array) -> Mirror:
    """For some vectors end to end, from what a mirror makes of each as 1, 2, 3 and so on."""
    starts = accumulate(map(len, mirrored), initial=0)
    parts = [it + np.sign(it) * start for it, start in zip(mirrored, starts, strict=False)]
    numbers = torch.from_numpy(np.concatenate(parts)).long()
    return lambda rows: (rows[numbers.abs() - 1].movedim(0, -1) * numbers.sign()).movedim(-1, 0)


class MirrorSymmetry:
    """Ties each weight to its mirror image's. With no layers, it does nothing."""

    def __init__(self) -> None:
        self._ties: list[tuple[Tensor, Tensor, Tensor]] = []  # a tensor, its twins' places, and their signs

    def tie(self, layer: Any, inputs: Mirror = swapped, outputs: Mirror = swapped) -> None:
        """A linear layer."""
        self._tie(layer.weight, lambda weight: outputs(inputs(weight.T).T))
        self._tie(layer.bias, outputs)

    def tie_image(self, embedding: ImageEmbedding) -> None:
        def mirror_maps(rows: Tensor) -> Tensor:
            return torch.unflatten(swapped(rows), 0, (*embedding.grid, -1)).flip(1).flatten(0, 2)

        assert embedding.patches.bias is not None
        self._tie(embedding.patches.weight, lambda weight: swapped(weight).flip(3))
        self._tie(embedding.patches.bias, swapped)
        self.tie(embedding.features, mirror_maps)

    def tie_statistics(self, encoder: Encoder, mirror: Mirror) -> None:
        assert encoder.normalizer is not None
        self._tie(encoder.normalizer.mean, mirror)
        self._tie(encoder.normalizer.variance, lambda variance: mirror(variance).abs())

    @torch.no_grad()
    def average_weights(self) -> None:
        for tensor, twins, signs in self._ties:
            tensor.lerp_(tensor.take(twins) * signs, 0.5)

    def average_gradients(self) -> None:
        """This gives the gradient of the batch and its mirror image together."""
        for tensor, twins, signs in self._ties:
            if tensor.grad is not None:
                tensor.grad.lerp_(
                    tensor.grad.reshape(-1).index_select(0, twins.view(-1)).view_as(signs) * signs, 0.5
                )

    def release(self) -> None:
        """From now on, left and right learn apart."""
        self._ties = []

    def state_dict(self) -> dict[str, Any]:
        return {"tied": bool(self._ties)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state["tied"]:
            self.release()

    def _tie(self, tensor: Tensor, mirror: Mirror) -> None:
        numbers = (
            mirror(torch.arange(1, tensor.numel() + 1).view(tensor.shape)).contiguous().to(tensor.device)
        )
        twins, signs = numbers.abs() - 1, numbers.sign().float()
        self._ties.append((tensor, twins, signs))
        if isinstance(tensor, nn.Parameter) and tensor.ndim > 1:
            tensor.data.copy_((tensor.data + tensor.data.take(twins) * signs) / math.sqrt(2))
