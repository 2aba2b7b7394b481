"""Recordings of pedestrians, as the ETH and UCY sets are shared: rows of frame, person, x and y."""

import math
from array import array
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError, located
from tiller.common.files import read_text
from tiller.envs.core.arrays import Array
from tiller.envs.maps.site import WAYPOINT

FRAME_S = 0.04
MAX_BYTES = 32 << 20
MAX_WALKERS = 20_000
FASTEST_MPS = 5.0  # for the median step; more is another unit or another frame rate
COLUMNS = ("frame", "person", "x", "y")
SEPARATORS = str.maketrans(',;"', "   ")


def read_pedestrians(path: Path) -> Array:
    """As rows of WAYPOINT. The first frame is at time 0."""
    text = read_text(path, MAX_BYTES)
    with located(path):
        frames, names, x, y = _rows(text).T
        order = np.lexsort((frames, names))
        waypoints = np.zeros(len(order), WAYPOINT)
        waypoints["walker"] = np.unique(names, return_inverse=True)[1][order]
        waypoints["time_s"], waypoints["x"], waypoints["y"] = (
            (frames - frames.min())[order] * FRAME_S,
            x[order],
            y[order],
        )
        _check(waypoints)
    return waypoints


def _rows(text: str) -> Array:
    numbers = array("d")
    for number, line in enumerate(text.translate(SEPARATORS).splitlines(), 1):
        try:
            values = [float(cell) for cell in line.partition("#")[0].split()]
        except ValueError:
            if not numbers:
                continue  # a title or a header
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise UserError(f"line {number} is not four numbers")
        if len(values) not in (0, len(COLUMNS)):
            raise UserError(f"line {number} has {len(values)} numbers; a row is {', '.join(COLUMNS)}")
        numbers.extend(values)
    if not numbers:
        raise UserError(f"it has no rows of {', '.join(COLUMNS)}")
    return np.reshape(numbers, (-1, len(COLUMNS)))


def _check(waypoints: Array) -> None:
    if waypoints["walker"][-1] >= MAX_WALKERS:
        raise UserError(f"it has more than {MAX_WALKERS:,} people")
    same = np.diff(waypoints["walker"]) == 0
    steps_s = np.diff(waypoints["time_s"])[same]
    if not len(steps_s) or not steps_s.all():
        raise UserError(f"each person needs several rows, one a frame; are the columns {', '.join(COLUMNS)}?")
    speed_mps = np.median(np.hypot(np.diff(waypoints["x"]), np.diff(waypoints["y"]))[same] / steps_s)
    if speed_mps > FASTEST_MPS:
        raise UserError(
            f"its people move at {speed_mps:.0f} m/s; x and y must be metres, and ten frames 0.4 s"
        )
