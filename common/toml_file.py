"""Tables of settings as people type them, in TOML or YAML."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator

from tiller.common.errors import UserError, located
from tiller.common.files import read_typed

MAX_TOML_BYTES = 64 << 10
# Marks a field whose word may be typed in any case.
ANY_CASE = BeforeValidator(lambda word: str(word).strip().lower())


def read_toml(path: Path) -> dict[str, Any]:
    """The file's table, with every key in lower case."""
    text = read_typed(path, MAX_TOML_BYTES)
    with located(path):
        try:
            table: dict[str, Any] = lower_keys(tomllib.loads(text))
        except RecursionError:
            raise UserError("its values nest too deeply") from None
        except ValueError as error:
            bad_value = str(error).startswith(("Invalid value", "Expected newline"))
            hint = "; put words in quotes, and write numbers as 0.5, with no unit" if bad_value else ""
            raise UserError(f"{error}{hint}") from None
    return table


def lower_keys(value: Any) -> Any:
    """A copy with the keys of every table in lower case."""
    if isinstance(value, list):
        return [lower_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    table = {}
    for key, item in value.items():
        name = str(key).strip().lower()
        if name in table:
            raise UserError(f"{name} is given twice")
        table[name] = lower_keys(item)
    return table
