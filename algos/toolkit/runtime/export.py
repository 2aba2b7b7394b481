"""From a trained network to a policy file.

A network offers `decide(observation)`, which returns actions in the task's action space. A recurrent
one has a `memory_size`, and `decide(observation, memory)` returns the next memory too.
"""

import contextlib
import copy
import io
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from tiller.algos.toolkit.runtime.stored import NETWORK_KEY
from tiller.common.files import atomic
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.interface import Interface
from tiller.policies import file
from tiller.policies.file import COMMAND, MEMORY, NEXT_MEMORY
from tiller.policies.network import NetworkPolicy

OPSET = 18


class Commander(nn.Module):
    """What a policy file computes: a network's actions, as commands in physical units."""

    low: Tensor
    high: Tensor
    choices: Tensor

    def __init__(self, network: nn.Module, interface: Interface) -> None:
        super().__init__()
        self.network: Any = copy.deepcopy(network).cpu()
        self.names = list(interface.observation)
        self.memory_size: int = getattr(network, "memory_size", 0)
        low, high = interface.limits()
        self.register_buffer("low", torch.tensor(low).float())
        self.register_buffer("high", torch.tensor(high).float())
        self.register_buffer("choices", torch.tensor(interface.choices or []).float())
        self.eval()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The observation's parts in order, then any memory. Returns the command, then any memory."""
        observation = dict(zip(self.names, inputs, strict=False))
        if self.memory_size:
            action, *memory = self.network.decide(observation, inputs[-1])
        else:
            action, memory = self.network.decide(observation), []
        if len(self.choices):
            return self.choices[action], *memory
        return self.low + (action.clamp(-1, 1) + 1) / 2 * (self.high - self.low), *memory


class TorchPolicy(NetworkPolicy):
    """A snapshot of a network as a policy, for trials during training."""

    def __init__(self, network: nn.Module, interface: Interface) -> None:
        self._commander = Commander(network, interface)
        super().__init__(interface, self._commander.names, self._commander.memory_size)

    @torch.no_grad()
    def _run(self, inputs: Observation, memory: Array) -> tuple[Array, Array]:
        command, *next_memory = self._commander(*map(torch.from_numpy, [*inputs.values(), memory]))
        return command.numpy(), next_memory[0].numpy() if next_memory else memory


def export(network: nn.Module, interface: Interface, path: Path, flags: dict[str, Any] | None = None) -> None:
    """`flags` are those that shaped the network, for --init-from."""
    import onnx

    commander = Commander(network, interface)
    inputs = {name: torch.from_numpy(part) for name, part in interface.blank_observation(2).items()}
    outputs = [COMMAND]
    if commander.memory_size:
        inputs[MEMORY] = torch.zeros(2, commander.memory_size)
        outputs.append(NEXT_MEMORY)
    graph = io.BytesIO()
    with _quiet():
        torch.onnx.export(
            commander,
            tuple(inputs.values()),
            graph,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            opset_version=OPSET,
            dynamo=False,  # tracing takes a tenth of a second, and torch.export several seconds
            do_constant_folding=False,  # so that weights keep their names; onnxruntime folds as it loads
        )
    model = onnx.load_from_string(graph.getvalue())
    model.metadata_props.add(key=NETWORK_KEY, value=json.dumps(flags or {}))
    save_policy(model, interface, path)


def quantize(source: Path, interface: Interface, feeds: list[Observation], path: Path) -> None:
    """Write an int8 copy of a policy file, with ranges measured on `feeds`, which are its inputs."""
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(feeds)

        def get_next(self) -> Observation | None:
            return next(self.remaining, None)

    model = onnx.load(source)
    layers = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
    # Action values differ by less than one int8 step, so a layer that no ReLU follows stays in float.
    rectified = {node.input[0] for node in model.graph.node if node.op_type == "Relu"}
    with tempfile.TemporaryDirectory() as folder, _quiet():
        quantization.quantize_static(
            model,
            Path(folder, "int8.onnx"),
            Reader(),
            per_channel=True,
            reduce_range=True,  # full-range weights saturate on x86 without VNNI
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Gemm", "MatMul", "Relu"],
            nodes_to_exclude=[node.name for node in layers if node.output[0] not in rectified],
        )
        save_policy(onnx.load(Path(folder, "int8.onnx")), interface, path)


def save_policy(model: Any, interface: Interface, path: Path) -> None:
    """Write an ONNX model as a policy file."""
    graph = model.graph
    network = {entry.key: entry.value for entry in model.metadata_props}.get(NETWORK_KEY, "{}")
    # An exporter may note stack traces here, with the paths of the machine that trained.
    for part in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.metadata_props.add(key=NETWORK_KEY, value=network)
    model.metadata_props.add(key=file.FORMAT_KEY, value=str(file.POLICY_FORMAT))
    model.metadata_props.add(key=file.INTERFACE_KEY, value=interface.model_dump_json())
    seal = model.metadata_props.add(key=file.CHECKSUM_KEY, value=file.BLANK_CHECKSUM)
    seal.value = file.checksum(model.SerializeToString())
    with atomic(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporters' advice is for those who wrote them, not for someone training a policy."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
