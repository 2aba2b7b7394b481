"""checkpoint.pt: tensors and primitives only, so that opening one runs no code."""

from pathlib import Path
from typing import Any, Protocol

import torch

from tiller.common.errors import UserError
from tiller.common.files import atomic

CHECKPOINT_FORMAT = 1


class Saved(Protocol):
    def state_dict(self) -> Any: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


def save_checkpoint(folder: Path, learner: dict[str, Any], simulator: dict[str, Any]) -> None:
    with atomic(folder / "checkpoint.pt") as scratch, scratch.open("wb") as file:
        try:
            torch.save({"format": CHECKPOINT_FORMAT, "learner": learner, "simulator": simulator}, file)
        except RuntimeError as error:  # torch hides a failed write behind its own complaint
            if isinstance(error.__context__, OSError):
                raise error.__context__ from None
            raise


def load_checkpoint(folder: Path) -> dict[str, Any]:
    path = folder / "checkpoint.pt"
    if not path.is_file():
        raise UserError(f"{folder} holds no checkpoint.pt")
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["format"]
    except Exception:  # a cut or foreign file fails in many ways
        raise UserError(f"{path} is damaged, or is not a Tiller checkpoint") from None
    if version != CHECKPOINT_FORMAT:
        raise UserError(
            f"{path} has checkpoint format {version}; upgrade Tiller, which reads {CHECKPOINT_FORMAT}"
        )
    return checkpoint


def restore(part: Saved, state: Any, source: object) -> None:
    try:
        part.load_state_dict(state)
    except (RuntimeError, ValueError, KeyError) as error:
        cause = str(error).strip().splitlines()[-1].strip()
        raise UserError(f"{source} does not fit this task and network: {cause}") from None
