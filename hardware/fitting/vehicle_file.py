"""Writing a vehicle file, with a remark beside any of its lines."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def vehicle_text(heading: Sequence[str], table: Mapping[str, Any], remarks: Mapping[str, str]) -> str:
    """Remarks go by dotted key."""
    lines = [*(_comment(line) for line in heading), *_lines(table, remarks, "")]
    return "\n".join(lines) + "\n"


def _lines(table: Mapping[str, Any], remarks: Mapping[str, str], section: str) -> Iterator[str]:
    for key, value in table.items():
        if not isinstance(value, Mapping):
            line = f"{key} = {_spelled(value)}"
            yield f"{line}  {_comment(remarks[section + key])}" if section + key in remarks else line
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from ("", f"[{section}{key}]", *_lines(value, remarks, f"{section}{key}."))


def _spelled(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_spelled(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_spelled, value)) + "]"
    return json.dumps(value, ensure_ascii=False)


def _comment(text: str) -> str:
    """A name in it may hold a line break, which must not start a line of settings."""
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text)
