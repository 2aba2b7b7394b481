"""The policy file: one ONNX graph from observations to commands, which describes itself."""

import hashlib
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from tiller.common.errors import UserError, describe
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.core.inference import session_of
from tiller.envs.interface import Interface
from tiller.envs.tasks import TASKS
from tiller.policies.lookout import has_lookout, is_stopping
from tiller.policies.network import NetworkPolicy

POLICY_FORMAT = 2  # adds only keys that have defaults, so format 1 reads as it is
FORMAT_KEY = "tiller.format"
INTERFACE_KEY = "tiller.interface"
CHECKSUM_KEY = "tiller.sha256"
BLANK_CHECKSUM = "0" * 64
COMMAND, MEMORY, NEXT_MEMORY = "command", "memory", "next_memory"


class PolicyFile(NetworkPolicy):
    """A policy file as a batched policy."""

    def __init__(self, path: Path) -> None:
        graph = path.read_bytes()
        try:
            self._session = session_of(graph)
        except Exception:  # its errors share no narrower base class
            raise UserError(f"{path} is damaged, or is not an ONNX file") from None
        self.path = path
        interface = _read_interface(path, graph, self._session.get_modelmeta().custom_metadata_map)
        shapes = {node.name: node.shape for node in self._session.get_inputs()}
        memory_size = shapes.pop(MEMORY)[1] if MEMORY in shapes else 0
        super().__init__(interface, list(shapes), memory_size)
        self._has_lookout = has_lookout(graph)

    @property
    def blocked(self) -> Mask:
        """Which vehicles a lookout stopped, in the last `act`."""
        return is_stopping(self._memory) if self._has_lookout else np.zeros(len(self._memory), np.bool_)

    def _run(self, inputs: Observation, memory: Array) -> tuple[Array, Array]:
        if memory.shape[1]:
            commands, memory = self._session.run([COMMAND, NEXT_MEMORY], inputs | {MEMORY: memory})
        else:
            (commands,) = self._session.run([COMMAND], inputs)
        return commands, memory


def checksum(graph: bytes, stored: str = BLANK_CHECKSUM) -> str:
    """Of a file's bytes with its stored checksum blanked. ONNX itself would run a damaged weight."""
    return hashlib.sha256(graph.replace(stored.encode(), BLANK_CHECKSUM.encode())).hexdigest()


def _read_interface(path: Path, graph: bytes, metadata: dict[str, str]) -> Interface:
    if FORMAT_KEY not in metadata or INTERFACE_KEY not in metadata:
        raise UserError(f"{path} is an ONNX file, but not a Tiller policy")
    if metadata[FORMAT_KEY] not in map(str, range(1, POLICY_FORMAT + 1)):
        raise UserError(
            f"{path} has policy format {metadata[FORMAT_KEY]}; upgrade Tiller, which reads {POLICY_FORMAT}"
        )
    stored = metadata.get(CHECKSUM_KEY, BLANK_CHECKSUM)
    if checksum(graph, stored) != stored:
        raise UserError(f"{path} is damaged: it has changed since it was exported")
    try:
        interface = Interface.model_validate_json(metadata[INTERFACE_KEY])
    except ValidationError as error:
        raise UserError(f"{path} has damaged metadata: {describe(error)}") from None
    if interface.task not in TASKS:
        raise UserError(f"{path} is for the task {interface.task!r}, which this Tiller does not have")
    return interface
