"""The sizes and tables that fit perception to one vehicle."""

import math
from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.physics.drive import along_arc, drive_of
from tiller.envs.vehicles import Vehicle, lidar_of

NO_RETURN_M = 1e4
POINT_SPACING_DEG = 3.0  # the nearest return in each such arc stands for the rest
MAX_EXTRA_DELAY_S = 0.6  # that is looked for, beyond the vehicle file's
COMMAND_HISTORY = 32
SIGHT_WIDTHS = 12.0
CELL_WIDTHS = 0.85
PERSON_RADIUS_M = 0.25
PERSON_SIGHT_M = 6.5
PERSON_MPS = 1.3
WIDEST_PEOPLE, WIDEST_BOAT = 5.5, 10.0
PROBES = 16
ORDINALS = np.arange(64)

Pose = tuple[float, float, float, float]  # x, y, and the cosine and sine of the heading


def bearings(count: int) -> Array:
    """All round the vehicle, from right to left, and closest together straight ahead."""
    even = 2 * (np.arange(count) + 0.5) / count - 1
    return np.asarray(math.pi * (0.45 * even + 0.55 * even**3))


@dataclass(frozen=True)
class Scales:
    half_length_m: float  # of the footprint's straight sides, which a circle does not have
    half_width_m: float
    corner_m: float
    width_m: float
    top_speed_mps: float
    top_turn_radps: float
    lidar_x_m: float
    lidar_y_m: float
    min_range_m: float
    range_m: float
    centre_rad: float
    fov_rad: float
    beams_a_point: int
    sight_m: float  # of the ways
    cell_m: float
    cells_per_m: float
    mover_radius_m: float  # of a usual one: a person, or on water a boat like this one
    widest_mover: float  # in those radii
    mover_mps: float
    mover_sight_m: float
    still_mps: float  # anything slower is taken to stand
    horizon_s: float
    patience_s: float  # in one place, before it counts as stalled
    delays: int  # how many whole periods of delay are tried


def scales_of(vehicle: Vehicle, beams: int) -> Scales:
    lidar, afloat = lidar_of(vehicle), vehicle.drive == "thrusters"
    corner_m = vehicle.radius_m if vehicle.round else 0.0
    most_a_point = max(beams * POINT_SPACING_DEG / lidar.fov_deg, 1)
    mover_radius_m = max(PERSON_RADIUS_M, vehicle.length_m if afloat else 0.0)
    mover_mps = vehicle.max_speed_mps if afloat else PERSON_MPS
    return Scales(
        half_length_m=vehicle.length_m / 2 - corner_m,
        half_width_m=vehicle.width_m / 2 - corner_m,
        corner_m=corner_m,
        width_m=vehicle.width_m,
        top_speed_mps=vehicle.max_speed_mps,
        top_turn_radps=vehicle.max_turn_radps,
        lidar_x_m=lidar.x_m,
        lidar_y_m=lidar.y_m,
        min_range_m=max(lidar.min_range_m, 0.01),
        range_m=lidar.range_m,
        centre_rad=lidar.centre_rad,
        fov_rad=lidar.fov_rad,
        beams_a_point=max(count for count in range(1, round(most_a_point) + 1) if beams % count == 0),
        sight_m=min(SIGHT_WIDTHS * vehicle.width_m, lidar.range_m),
        cell_m=CELL_WIDTHS * vehicle.width_m,
        cells_per_m=1 / (CELL_WIDTHS * vehicle.width_m),
        mover_radius_m=mover_radius_m,
        mover_sight_m=min(PERSON_SIGHT_M * mover_radius_m / PERSON_RADIUS_M, 0.95 * lidar.range_m),
        widest_mover=WIDEST_BOAT if afloat else WIDEST_PEOPLE,
        mover_mps=mover_mps,
        still_mps=0.2 * mover_mps,
        horizon_s=max(16 * mover_radius_m / mover_mps, 5 * vehicle.width_m / vehicle.max_speed_mps),
        patience_s=1.0
        + vehicle.delay_s
        + 2 * vehicle.width_m / vehicle.max_speed_mps
        + 2 / vehicle.max_turn_radps,
        delays=min(math.ceil((vehicle.delay_s + MAX_EXTRA_DELAY_S) / vehicle.period_s) + 1, COMMAND_HISTORY),
    )


def probe_poses(vehicle: Vehicle) -> Array:
    """Where short manoeuvres end: rows of x, y, cosine and sine, with a column for each."""
    bend = 1 / max(vehicle.turning_radius_m, vehicle.length_m)
    arcs = [(lengths, side) for lengths in (0.4, -0.4, 1, -1) for side in (-1, 0, 1)]
    distances_m = vehicle.length_m * np.array([lengths for lengths, _ in arcs] + [0.0] * 4)
    turns = distances_m * bend * np.array([side for _, side in arcs] + [0] * 4)
    turns[-4:] = -0.7, -0.25, 0.25, 0.7  # on the spot
    return np.array(along_arc(drive_of(vehicle), 1.0, 0.0, (distances_m, turns, 0.0), 1.0))
