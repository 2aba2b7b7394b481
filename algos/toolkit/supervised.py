"""What the scripts that train perception from the simulator's truth have in common."""

from torch import Tensor, nn

from tiller.algos.toolkit.optimizer import Optimizer

WARM_UP_SHARE, COOLING_SHARE = 0.02, 0.6
MAX_GRAD_NORM = 1.0


def convolution_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def descend(optimizer: Optimizer, loss: Tensor, progress: float) -> None:
    """One step, at a rate that rises, holds, and falls to nothing as progress goes from 0 to 1."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.clip_gradients(MAX_GRAD_NORM)
    optimizer.step(min(progress / WARM_UP_SHARE, 1.0, (1 - progress) / COOLING_SHARE))
