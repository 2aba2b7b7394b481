"""The BARN challenge's protocol: its trip, its limits, and the robot that it allows."""

import math
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.vehicles import Vehicle, lidar_of

START = (-2.25, 3.0, 90.0)  # x, y and a heading in degrees
GOAL = (-2.25, 13.0)
GOAL_RADIUS_M = 1.0
TIME_LIMIT_S = 100.0
TOP_SPEED_MPS = 2.0
PATH_CELL_M = 0.15
PATH_ORIGIN_M = (-4.575, 5.075)


def check_vehicle(vehicle: Vehicle) -> None:
    """A vehicle may make the task harder than the challenge's Jackal does, and never easier."""
    length_m, width_m = (
        (vehicle.length_m / math.sqrt(2),) * 2 if vehicle.round else (vehicle.length_m, vehicle.width_m)
    )
    rules = {
        "a footprint that covers 0.458 x 0.416 m": length_m >= 0.458 and width_m >= 0.416,
        "delay_s of 0.02 or more": vehicle.delay_s >= 0.02,
        "max_accel_mps2 of 4 or less": 0 < vehicle.max_accel_mps2 <= 4,
        "max_speed_mps of 2 or less": vehicle.max_speed_mps <= TOP_SPEED_MPS,
        "max_turn_radps of 4 or less": vehicle.max_turn_radps <= 4,
        "a lidar of 270 degrees or less": lidar_of(vehicle).fov_deg <= 270,
    }
    if broken := [rule for rule, kept in rules.items() if not kept]:
        raise UserError(
            f"--protocol barn needs {', '.join(broken)}, unlike {vehicle.name}; try --vehicle jackal"
        )


def optimal_time_s(world: Path) -> float:
    """The reference path of world_N.world, which is path_files/path_N.npy, at top speed."""
    path = world.parent / "path_files" / f"path_{world.stem.rpartition('_')[2]}.npy"
    if not path.is_file():
        raise UserError(f"{world}: the BARN score needs its reference path, {path}")
    try:
        cells = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    if cells.shape[1:] != (2,) or cells.dtype.kind not in "iuf" or not np.isfinite(cells).all():
        raise UserError(f"{path}: a reference path is rows of two numbers")
    points = np.vstack([START[:2], PATH_CELL_M * cells + PATH_ORIGIN_M, GOAL])
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum()) / TOP_SPEED_MPS
