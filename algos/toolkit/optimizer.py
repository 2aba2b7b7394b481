"""Adam, with Muon's orthogonalised momentum for the hidden layers, and a rate that follows the run."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.precision import has_bfloat16

ADAM: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-5,
    "weight_decay": 0.0,
    "amsgrad": False,
    "maximize": False,
}
MOMENTUM = 0.9
MIN_HIDDEN_SIDE = 16  # a thinner matrix is a head, whose few rows should not be made orthogonal
# A quintic that takes every singular value near one in a few rounds (Jordan et al., 2024).
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ROUNDS = 4
MIN_BFLOAT16_SIDE = 96  # a smaller product takes longer to set up in bfloat16 than to do in float32


class Optimizer:
    """torch's own Muon takes no convolutions, and needs bfloat16, which most laptops only emulate. Its Adam
    class takes longer to call than these small networks take to step.
    """

    def __init__(self, *groups: tuple[Iterable[nn.Parameter], float], muon: bool) -> None:
        """Each group is some parameters and their learning rate."""
        listed = [(list(parameters), rate) for parameters, rate in groups]
        self.parameters = [it for parameters, _ in listed for it in parameters]

        def hidden(weight: Tensor) -> bool:
            return muon and weight.ndim > 1 and min(len(weight), weight[0].numel()) >= MIN_HIDDEN_SIDE

        self._hidden = [
            (it, rate, torch.zeros_like(it)) for group, rate in listed for it in group if hidden(it)
        ]
        self._rest = [
            ([(it, _adam_state(it)) for it in group if not hidden(it)], rate) for group, rate in listed
        ]

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def clip_gradients(self, max_norm: float) -> None:
        """As `clip_grad_norm_`, without its sorting of tensors by device and type at each call."""
        gradients = [it.grad for it in self.parameters if it.grad is not None]
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_(max=1))

    @torch.no_grad()
    def step(self, rate_share: float = 1.0) -> None:
        """One gradient step, at this share of the learning rates."""
        for group, rate in self._rest:
            if rows := [(it, it.grad, *state.values()) for it, state in group if it.grad is not None]:
                weights, gradients, steps, means, squares = zip(*rows, strict=True)
                torch._foreach_add_(steps, 1)
                torch._fused_adam_(
                    weights, gradients, means, squares, (), steps, lr=rate * rate_share, **ADAM
                )
        for weight, rate, momentum in self._hidden:
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                direction = orthogonalize(weight.grad.lerp(momentum, MOMENTUM).flatten(1))
                # This makes a step as large as Adam's, so that one rate serves both.
                size = rate * rate_share * 0.2 * max(direction.shape) ** 0.5
                weight.sub_(direction.view(weight.shape), alpha=size)

    def state_dict(self) -> dict[str, Any]:
        states = dict(enumerate(state for group, _ in self._rest for _, state in group))
        return {"adam": {"state": states}, "momenta": [momentum for *_, momentum in self._hidden]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        own = self.state_dict()
        for place, saved in state["adam"]["state"].items():
            for name, tensor in own["adam"]["state"][place].items():
                tensor.copy_(saved[name])
        for momentum, saved in zip(own["momenta"], state["momenta"], strict=True):
            momentum.copy_(saved)


def _adam_state(weight: Tensor) -> dict[str, Tensor]:
    return {
        "step": weight.new_zeros(()),
        "exp_avg": torch.zeros_like(weight),
        "exp_avg_sq": torch.zeros_like(weight),
    }


def orthogonalize(matrix: Tensor) -> Tensor:
    tall = matrix.shape[0] > matrix.shape[1]
    wide: Tensor = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    if len(wide) >= MIN_BFLOAT16_SIDE and has_bfloat16(wide.device):
        wide = wide.bfloat16()
    if wide.dtype == torch.float32 and wide.shape[1] > 2 * len(wide):
        wide = _all_rounds(wide @ wide.T) @ wide
    else:
        for _ in range(ROUNDS):
            wide = _one_round(wide @ wide.T)(wide)
    return (wide.T if tall else wide).float().contiguous()


def _one_round(gram: Tensor) -> Callable[[Tensor], Tensor]:
    """Multiplication by a round's factor, which is a polynomial of the matrix times its transpose."""
    first, third, fifth = NEWTON_SCHULZ
    higher = torch.addmm(gram, gram, gram, beta=third, alpha=fifth)
    return lambda matrix: torch.addmm(matrix, higher, matrix, beta=first)


def _all_rounds(gram: Tensor) -> Tensor:
    """The rounds' factors together. They are square, so this is quick for a matrix that is very wide."""
    apply = _one_round(gram)
    product = apply(torch.eye(len(gram), device=gram.device))
    for _ in range(ROUNDS - 1):
        gram = apply(apply(gram).T)
        apply = _one_round(gram)
        product = apply(product)
    return product
