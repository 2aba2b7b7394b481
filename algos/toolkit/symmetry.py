"""Mirror symmetry by shared weights: what a network learns on the left, it knows on the right.

Hidden units come in pairs, and a mirrored observation swaps the two of each pair.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tiller.algos.toolkit.args import RunArgs
from tiller.algos.toolkit.encoder import Encoder, ImageEmbedding
from tiller.common.errors import UserError
from tiller.common.flags import Fraction
from tiller.envs.core.arrays import Array
from tiller.envs.interface import Interface

# Each takes something with a row for each number of a vector, and returns it for the mirrored vector.
Mirror = Callable[[Tensor], Tensor]


@dataclass
class SymmetryArgs(RunArgs):
    symmetric: bool = False
    """Share weights between left and right, so that a mirrored scene gets the mirrored command."""
    symmetric_until: Fraction = 1.0
    """The share of the run for which they are shared. A sensor that is off centre needs some time without."""


def swapped(rows: Tensor) -> Tensor:
    if len(rows) % 2:
        raise UserError(
            f"a symmetric network pairs its units, and a layer has {len(rows)}; use sizes that 16 divides, "
            "or --no-symmetric"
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
    """Ties each weight to its mirror image's. With no layers, it does nothing.

    A tied weight's gradient is that of the batch and its mirror image together.
    """

    def __init__(self, args: SymmetryArgs, interface: Interface) -> None:
        self._args, self._interface = args, interface
        # A tensor, the one that holds its twins, their places there, and their signs.
        self._ties: list[tuple[Tensor, Tensor, Tensor, Tensor]] = []
        self._partners: dict[Tensor, Tensor] = {}
        self._hooks: list[Any] = []
        # The run that --init-from names has released its weights already, if it was to.
        self._until = 0.0 if args.init_from and args.symmetric_until < 1 else args.symmetric_until

    def mirrored_action(self) -> Array:
        """What the mirror makes of the channels 1, 2, 3 and so on, or of the choices."""
        if not self._interface.choices:
            return self._mirrored("action", np.arange(1, 1 + len(self._interface.actions)))
        choices = np.array(self._interface.choices)
        gaps = [np.abs(choices - self._mirrored("action", choice)).sum(1) for choice in choices]
        return np.asarray(1 + np.argmin(gaps, 1))

    def tie(self, layer: Any, inputs: Mirror = swapped, outputs: Mirror = swapped) -> None:
        """A linear layer."""
        self._tie(layer.weight, lambda weight: outputs(inputs(weight.T).T))
        self._tie(layer.bias, outputs)

    def tie_layers(self, layers: nn.Module, inputs: Mirror, outputs: Mirror = swapped) -> None:
        """An `mlp`."""
        linear = [it for it in layers.children() if isinstance(it, nn.Linear)]
        for it in linear:
            self.tie(it, inputs if it is linear[0] else swapped, outputs if it is linear[-1] else swapped)

    def tie_encoder(self, encoder: Encoder) -> Array:
        """Returns what the mirror makes of its features 1, 2, 3 and so on."""
        parts, features = self._interface.observation, []
        if normalizer := encoder.normalizer:
            features += [self._mirrored(it, np.arange(1, 1 + parts[it].shape[0])) for it in normalizer.names]
            mirror = signed_permutation(*features)
            self._tie(normalizer.mean, mirror)
            self._tie(normalizer.variance, lambda variance: mirror(variance).abs())
        strips: Any
        for name, strips in encoder.convolutions.items():
            self._tie(strips.weight, lambda weight: swapped(weight).flip(2))
            self._tie(strips.bias, swapped)
            maps = _numbers(strips.out_channels, parts[name].shape[1] // strips.kernel_size[0])
            features.append(swapped(maps).flip(1).flatten().numpy())
        image: Any
        for image in encoder.images.values():
            self.tie_image(image)
            features.append(swapped(_numbers(image.features.out_features)).numpy())
        return signed_permutation(*features)(_numbers(encoder.size)).numpy()

    def tie_image(self, embedding: ImageEmbedding) -> None:
        def mirror_maps(rows: Tensor) -> Tensor:
            return torch.unflatten(swapped(rows), 0, (*embedding.grid, -1)).flip(1).flatten(0, 2)

        assert embedding.patches.bias is not None
        self._tie(embedding.patches.weight, lambda weight: swapped(weight).flip(3))
        self._tie(embedding.patches.bias, swapped)
        self.tie(embedding.features, mirror_maps)

    def pair(self, left: nn.Module, right: nn.Module) -> None:
        """From now on, tying a layer of `left` makes it the mirror image of `right`'s, and not its own."""
        ours, theirs = (it.state_dict(keep_vars=True).values() for it in (left, right))
        self._partners |= zip(ours, theirs, strict=True)

    @torch.no_grad()
    def enforce(self, progress: float) -> None:
        """Average each weight with its twin. Past --symmetric-until, left and right learn apart."""
        if progress >= self._until:
            self._release()
        for tensor, other, twins, signs in self._ties:
            tensor.lerp_(_taken(other, twins) * signs, 0.5)
            if other is not tensor:
                other.copy_(_taken(tensor, twins) * signs)

    def state_dict(self) -> dict[str, Any]:
        return {"tied": bool(self._ties)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not state["tied"]:
            self._release()

    def _release(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._ties, self._hooks = [], []

    def _mirrored(self, name: str, values: Array) -> Array:
        try:
            return self._args.task.mirrored(name, values)
        except KeyError:
            raise UserError(f"this {self._args.env} task has no mirror image; use --no-symmetric") from None

    def _tie(self, tensor: Tensor, mirror: Mirror) -> None:
        numbers = mirror(_numbers(*tensor.shape)).contiguous().to(tensor.device)
        twins, signs = numbers.abs() - 1, numbers.sign().float()
        other = self._partners.get(tensor, tensor)
        self._ties.append((tensor, other, twins, signs))
        if isinstance(tensor, nn.Parameter) and other is tensor:
            self._hooks.append(tensor.register_hook(lambda it: it.lerp(_taken(it, twins) * signs, 0.5)))
        if isinstance(tensor, nn.Parameter) and tensor.ndim > 1:  # a plain mean would shrink first weights
            tensor.data.copy_((tensor.data + other.data.take(twins) * signs) / math.sqrt(2))
            other.data.copy_(tensor.data.take(twins) * signs)


def _numbers(*shape: int) -> Tensor:
    return torch.arange(1, math.prod(shape) + 1).view(shape)


def _taken(tensor: Tensor, places: Tensor) -> Tensor:
    """As `take`, which is several times slower."""
    return tensor.reshape(-1).index_select(0, places.view(-1)).view_as(places)
