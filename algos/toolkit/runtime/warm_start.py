"""--init-from: the weights of an earlier run, or those that a policy file holds."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tiller.algos.toolkit.args import RunArgs
from tiller.algos.toolkit.encoder import Normalizer
from tiller.algos.toolkit.envs import TorchEnvs
from tiller.algos.toolkit.layers import PixelConvolution
from tiller.algos.toolkit.runtime.checkpoint import Saved, load_checkpoint, restore
from tiller.algos.toolkit.runtime.export import TorchPolicy
from tiller.algos.toolkit.runtime.stored import Source
from tiller.common.errors import UserError
from tiller.envs.vehicles import Vehicle
from tiller.policies.file import PolicyFile

PREFIX = "network."  # of the weights' names in a policy file
SETTLED_COUNT = (
    1e6  # samples that a file's statistics count as, so that the first few new ones move them little
)
AGREEMENT = 0.05  # of a command's range. Rounding to int8 can change which of two close actions is best


def vehicle_to_keep(args: RunArgs) -> Vehicle | None:
    """The source's own, unless the command line names another."""
    source = Source.open(args.init_from) if args.init_from else None
    return source.vehicle if source and source.flags["vehicle"] == args.task.vehicle else None


def take_weights(name: str, parts: dict[str, Saved], envs: TorchEnvs) -> None:
    """A run gives the agent that it exported, with its critics. A policy file gives only what decides."""
    path, agent = Source.open(name).path, parts["agent"]
    assert isinstance(agent, nn.Module)
    if path.is_dir():
        learner = load_checkpoint(path)["learner"]
        weights = learner["parts"] | ({"agent": learner["best"]["weights"]} if learner["best"] else {})
        for key, part in parts.items():
            if isinstance(part, nn.Module) and key in weights:
                restore(part, weights[key], name)
    else:
        restore(agent, agent.state_dict() | _read_weights(path, agent), name)
        _check_same_commands(name, PolicyFile(path), TorchPolicy(agent, envs.interface), envs)


def _read_weights(path: Path, agent: nn.Module) -> dict[str, Tensor]:
    graph = _Graph(path)
    found = {key: graph.constant(PREFIX + key) for key in agent.state_dict()}
    # 0.2.0's exporter folded some weights into unnamed constants, and kept one copy of equal statistics.
    statistics: tuple[Any, Any] = None, None
    for name, layer in agent.named_modules():
        if isinstance(layer, Normalizer):
            if (mean := found[f"{name}.mean"]) is not None:
                statistics = mean, found[f"{name}.variance"]
                if statistics[1] is None:
                    scale = graph.operand_after(PREFIX + f"{name}.mean")
                    statistics = mean, None if scale is None else scale**-2 - layer.MIN_VARIANCE
            found[f"{name}.mean"], found[f"{name}.variance"] = statistics
            found[f"{name}.count"] = torch.tensor(SETTLED_COUNT)
        elif isinstance(layer, PixelConvolution) and found[f"{name}.weight"] is None:
            weight, bias = graph.first_convolution()
            if weight is not None and bias is not None:
                found[f"{name}.weight"] = weight * 128
                found[f"{name}.bias"] = bias + 128 * weight.flatten(1).sum(1)
        elif isinstance(layer, nn.Linear) and found[f"{name}.weight"] is None:
            weight = graph.operand_before(PREFIX + f"{name}.bias")
            found[f"{name}.weight"] = None if weight is None else weight.T
    own = agent.state_dict()
    return {key: _fitted(key, value, own[key]) for key, value in found.items() if value is not None}


def _fitted(key: str, saved: Tensor, own: Tensor) -> Tensor:
    """The last rows of a layer of heads predict hints, whose number goes with the task's options."""
    if key.startswith("heads.") and saved.shape[1:] == own.shape[1:]:
        return torch.cat([saved[: len(own)], own[len(saved) :]])
    return saved


class _Graph:
    def __init__(self, path: Path) -> None:
        import onnx

        graph = onnx.load_from_string(path.read_bytes()).graph
        self._nodes = list(graph.node)
        self._makers = {node.output[0]: node for node in graph.node}
        self._constants = {it.name: torch.tensor(onnx.numpy_helper.to_array(it)) for it in graph.initializer}

    def constant(self, name: str) -> Tensor | None:
        if name in self._makers and self._makers[name].op_type == "Identity":
            return self.constant(self._makers[name].input[0])
        for node in self._nodes:
            if node.op_type == "DequantizeLinear" and node.input[0] == f"{name}_quantized":
                levels, scales = (self._constants[it] for it in node.input[:2])
                return levels * scales.view(-1, *[1] * (levels.ndim - 1))
        return self._constants.get(name)

    def operand_after(self, name: str) -> Tensor | None:
        """The constant that is applied next after this one."""
        user = self._user(name)
        following = user and self._user(user.output[0])
        return self.constant(following.input[-1]) if following else None

    def operand_before(self, name: str) -> Tensor | None:
        user = self._user(name)
        preceding = user and self._makers.get(user.input[0])
        return self.constant(preceding.input[-1]) if preceding else None

    def first_convolution(self) -> tuple[Tensor | None, Tensor | None]:
        node = next((node for node in self._nodes if node.op_type == "Conv"), None)
        return (self.constant(node.input[1]), self.constant(node.input[-1])) if node else (None, None)

    def _user(self, name: str) -> Any:
        return next((node for node in self._nodes if name in node.input), None)


def _check_same_commands(name: str, file: PolicyFile, network: TorchPolicy, envs: TorchEnvs) -> None:
    def shapes(policy: PolicyFile | TorchPolicy) -> dict[str, tuple[int, ...]]:
        return {part: it.shape for part, it in policy.interface.observation.items()}

    if shapes(file) != shapes(network):
        raise UserError(f"{name} does not fit this task: it reads {shapes(file)}, not {shapes(network)}")
    shares = []
    for policy in (file, network):
        policy.reset(np.ones(envs.size, np.bool_))
        low, high = policy.interface.limits()
        shares.append((policy.act(envs.simulator.observation) - low) / (high - low))
    if np.median(np.abs(shares[0] - shares[1]).max(1)) > AGREEMENT:
        raise UserError(
            f"{name} does not fit this script's network; use the script and flags that trained it"
        )
