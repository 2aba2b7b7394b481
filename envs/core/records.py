"""Settings as structured arrays, which is how kernels take them."""

import typing
from functools import cache
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.core.spec import Spec, spec_in


def as_record(part: Any) -> Array:
    """A model's or dataclass's numbers and numeric properties, as a structured array of one.

    Kernels take the array and read `[0]`, which has the attributes of the original, so one
    function serves both. A missing part is all zeros, which keeps the compiled type the same.
    """
    record = np.zeros(1, record_dtype(typing.cast(type, type(part))))
    _fill(record, part)
    return record


@cache  # Numba compares an equal dtype field by field on every call, and knows an identical one at once
def record_dtype(kind: type) -> np.dtype[np.void]:
    hints = {name: hint for name, hint in typing.get_type_hints(kind).items() if not name.startswith("_")}
    for name, member in vars(kind).items():
        if isinstance(member, property):
            hints[name] = typing.get_type_hints(member.fget)["return"]
    fields: list[tuple[str, Any]] = []
    for name, hint in hints.items():
        if part := spec_in(hint):
            fields.append((name, record_dtype(part)))
        elif hint in (bool, int, float):
            fields.append((name, hint))
    return np.dtype(fields, align=True)


def _fill(record: Array, part: Any) -> None:
    for name in record.dtype.names or ():
        value = getattr(part, name)
        if isinstance(value, Spec):
            _fill(record[name], value)
        elif value is not None:
            record[name] = value
