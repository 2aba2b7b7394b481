"""A vehicle file under way, in which some lines are left to fill in."""

from dataclasses import dataclass, field
from typing import Any

FILL_IN = "FILL IN"  # no number, so the file is refused by this key's name until it is replaced


@dataclass
class Draft:
    """Keys have a dot after a section's name."""

    table: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)

    def put(self, key: str, value: float | str, remark: str = "") -> None:
        section, _, name = key.rpartition(".")
        if isinstance(value, float):
            value = round(value, 1 if name.endswith("_deg") else 4) + 0.0
        (self.table.setdefault(section, {}) if section else self.table)[name] = value
        if remark:
            self.remarks[key] = remark

    def ask(self, key: str, remark: str) -> None:
        self.put(key, FILL_IN, remark)

    def put_or_ask(self, key: str, value: float | None, remark: str) -> None:
        """The remark says what to fill in, if there is no value."""
        if value is None:
            self.ask(key, remark)
        else:
            self.put(key, value)
