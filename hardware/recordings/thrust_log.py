"""A boat's thrust and velocity, as a CSV file with a heading for each column."""

import csv
import math
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError, located
from tiller.common.files import read_text
from tiller.envs.vehicles import MAX_THRUSTERS
from tiller.hardware.recordings.recording import Recording, Stream

MAX_BYTES = 64 << 20
SECONDS_IN = {"time_s": 1.0, "time": 1.0, "time_ms": 1e-3, "original_timestamp": 1e-3}
VELOCITY = ("surge", "yaw_rate", "sway")  # in the order of a recording's
PAIR = ("left_force", "right_force")


def read_thrust_log(path: Path) -> Recording:
    rows = csv.reader(read_text(path, MAX_BYTES).strip().splitlines(), skipinitialspace=True)
    with located(path):
        try:
            headings = [name.strip().lower() for name in next(rows, [])]
            names = _wanted(headings)
            columns = [headings.index(name) for name in names]
            table = [[_number(row, it, headings) for it in columns] for row in rows if "".join(row).strip()]
        except (csv.Error, UserError) as error:
            raise UserError(f"line {max(rows.line_num, 1)}: {error}") from None
        if not table:
            raise UserError("it has headings, and no rows")
    values = np.array(table)
    values[:, 0] *= SECONDS_IN[names[0]]
    forces = np.delete(values, slice(1, 4), axis=1)
    return Recording(path, forces=Stream.of(forces), velocities=Stream.of(values[:, :4]))


def _wanted(headings: list[str]) -> list[str]:
    """The time, the velocity, and then each thruster's force."""
    time = next((name for name in SECONDS_IN if name in headings), "time_s")
    numbered = [name for number in range(MAX_THRUSTERS) if (name := f"force{number + 1}") in headings]
    names = [time, *VELOCITY, *(numbered or PAIR)]
    if absent := [name for name in names if name not in headings]:
        raise UserError(f"no column is headed {absent[0]}; it needs {', '.join(names)}, with commas between")
    if twice := [name for name in names if headings.count(name) > 1]:
        raise UserError(f"two columns are headed {twice[0]}")
    return names


def _number(row: list[str], column: int, headings: list[str]) -> float:
    """An empty cell is a reading that was not taken."""
    if len(row) != len(headings):
        raise UserError(f"it has {len(row)} cells, under {len(headings)} headings")
    try:
        return float(row[column].strip() or math.nan)
    except ValueError:
        raise UserError(f"{headings[column]} is {row[column][:20]!r}, which is no number") from None
