"""What earlier runs left: a folder's configuration, and what --init-from learns of its source."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tiller.common.errors import UserError
from tiller.common.files import read_json
from tiller.envs.vehicles import Vehicle
from tiller.policies import load_driver
from tiller.policies.file import PolicyFile

RUN_FORMAT = 1
NETWORK_KEY = "tiller.network"  # in a policy file's metadata: the flags that shaped its network


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / "config.json"
    if not path.is_file():
        raise UserError(f"{folder} is not a run folder: it has no config.json")
    config = read_json(path)
    try:
        version, _ = config["format"], config["args"]["env"]
    except (KeyError, TypeError):
        raise UserError(f"{path} is damaged") from None
    if version != RUN_FORMAT:
        raise UserError(f"{path} has run format {version}; upgrade Tiller, which reads {RUN_FORMAT}")
    return config


@dataclass(frozen=True)
class Source:
    """A run folder with a checkpoint, or else a policy file."""

    path: Path
    vehicle: Vehicle
    flags: dict[str, Any]

    @classmethod
    def open(cls, name: str) -> Self:
        if Path(name, "checkpoint.pt").is_file():
            config = read_config(Path(name))
            return cls(Path(name), Vehicle.model_validate(config["vehicle"]), config["args"])
        policy = load_driver(name)
        if not isinstance(policy, PolicyFile):
            raise UserError(f"--init-from {name}: that is a classical controller, which has no weights")
        import onnx

        metadata = {
            entry.key: entry.value for entry in onnx.load_from_string(policy.path.read_bytes()).metadata_props
        }
        interface = policy.interface
        flags = {"env": interface.task, "vehicle": interface.vehicle.name} | interface.options
        return cls(policy.path, interface.vehicle, flags | json.loads(metadata.get(NETWORK_KEY, "{}")))
