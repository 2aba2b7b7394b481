"""The base of every table that Tiller reads from a file and checks."""

import typing
from typing import Any

from pydantic import BaseModel, ConfigDict


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def spec_in(hint: Any) -> type[Spec] | None:
    """The part that a field holds, if it holds just one."""
    options = () if typing.get_origin(hint) is tuple else (hint, *typing.get_args(hint))
    return next((it for it in options if isinstance(it, type) and issubclass(it, Spec)), None)
