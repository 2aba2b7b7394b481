"""Reading a preset or a vehicle file, and naming what is wrong in one."""

import difflib
import typing
from pathlib import Path
from typing import Any

from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.common.toml_file import lower_keys, read_toml
from tiller.envs.core.spec import Spec, spec_in
from tiller.envs.vehicles.vehicle import VEHICLE_FORMAT, Vehicle

PRESETS = Path(__file__).parents[1] / "presets"


def preset_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}


def load_vehicle(name: str) -> Vehicle:
    """A preset by name, or a TOML file."""
    presets = preset_files()
    path = presets.get(name.lower()) or named_file("vehicle", name, presets)
    return vehicle_from_table(read_toml(path), path)


def vehicle_from_table(table: dict[str, Any], path: Path) -> Vehicle:
    """The vehicle that a table describes. `path` names its file in messages, and gives the default name."""
    with located(path):
        table = {"name": path.stem} | lower_keys(table)
        if str(table.get("format", VEHICLE_FORMAT)).removesuffix(".0") != str(VEHICLE_FORMAT):
            raise UserError(f"this Tiller reads vehicle format {VEHICLE_FORMAT}, not {table['format']}")
        table |= {key: str(table[key]).strip().lower() for key in ("drive", "footprint") if key in table}
        _spell_out_circle(table)
        _check_keys(table, Vehicle)
        return Vehicle.model_validate(table)


def _spell_out_circle(table: dict[str, Any]) -> None:
    """Put a circle's one size, under whichever key it was given, in both length_m and width_m."""
    if "diameter_m" in table and table.setdefault("footprint", "circle") != "circle":
        raise UserError("diameter_m is for a circle; a rectangle has length_m and width_m")
    if table.get("footprint") == "circle":
        sizes = [table.pop(key) for key in ("diameter_m", "length_m", "width_m") if key in table]
        if not sizes or any(str(size) != str(sizes[0]) and size != sizes[0] for size in sizes):
            raise UserError("a circle needs one size, its diameter_m")
        table["length_m"] = table["width_m"] = sizes[0]


def _check_keys(table: dict[str, Any], kind: type[Spec], where: str = "") -> None:
    """Say what an unknown key was meant to be, and refuse the true and false that would pass for 1 and 0."""
    for key, value in table.items():
        if key not in kind.model_fields:
            advice = "".join(f"; is it {it}?" for it in difflib.get_close_matches(key, kind.model_fields, 1))
            if key in Vehicle.model_fields:
                advice = "; move it above the first [section]"
            raise UserError(f"{where}{key}: unknown key{advice}")
        if isinstance(value, bool):
            raise UserError(f"{where}{key}: it cannot be {str(value).lower()}")
        hint = kind.model_fields[key].annotation
        if isinstance(value, dict) and (part := spec_in(hint)):
            _check_keys(value, part, f"{where}{key}.")
        elif (
            isinstance(value, list)
            and typing.get_origin(hint) is tuple
            and (part := spec_in(typing.get_args(hint)[0]))
        ):
            for number, entry in enumerate(value):
                _check_keys(entry if isinstance(entry, dict) else {}, part, f"{where}{key}.{number}.")
