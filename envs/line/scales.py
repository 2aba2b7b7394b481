"""The task's sizes and speeds, and where its image rows lie, fitted to a vehicle and its camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.render.projection import pixel_to_ground
from tiller.envs.vehicles import Camera, Vehicle, camera_of

# The original car, for which sizes and speeds are given.
F1_LENGTH_M = 0.9
F1_SPEED_MPS = 10.0
F1_TURN_RADPS = 2.0
F1_LATERAL_MPS2 = 12.0
F1_ROW_M = 32.025  # its camera's height times its focal length: row r looks this over r + 0.5 ahead
LAST_ROW = 239

LINE_WIDTH_M = 0.1
MAX_DEVIATION_M = 0.5
TIGHTEST_BEND_M = 1.6
STEERING_RESERVE = 1.3  # the tightest bend, in turning circles


@dataclass(frozen=True)
class Scales:
    length: float  # metres for this vehicle, for each metre of the original's
    speed: float
    line_width_m: float
    max_deviation_m: float


def scales_of(vehicle: Vehicle) -> Scales:
    """Circuits are large enough for the body, for the steering lock, and to keep a bend in view."""
    camera, (nearest_m, _) = camera_of(vehicle), _ground_in_view(vehicle)
    in_view_m = nearest_m**2 / (2 * float(_half_width_m(camera, np.array(nearest_m))))
    bend_m = max(STEERING_RESERVE * vehicle.turning_radius_m, in_view_m)
    length = max(vehicle.length_m / F1_LENGTH_M, bend_m / TIGHTEST_BEND_M)
    speed = min(
        vehicle.max_speed_mps / F1_SPEED_MPS,
        length * vehicle.max_turn_radps / F1_TURN_RADPS,
        math.sqrt(length * (vehicle.max_lateral_accel_mps2 or math.inf) / F1_LATERAL_MPS2),
    )
    return Scales(length, speed, LINE_WIDTH_M * length, MAX_DEVIATION_M * length)


def row_geometry(vehicle: Vehicle, rows: Sequence[int]) -> tuple[Array, Array]:
    """How far ahead of the vehicle's centre each row lies, and half of its width, in metres.

    A row is a straight strip of ground. The last is at the image's lower edge, and the others lie
    beyond it as the original's do, to scale.
    """
    nearest_m, farthest_m = _ground_in_view(vehicle)
    beyond_m = F1_ROW_M / (np.array(rows) + 0.5) - F1_ROW_M / (LAST_ROW + 0.5)
    ahead_m = np.minimum(nearest_m + scales_of(vehicle).length * beyond_m, farthest_m)
    return ahead_m, _half_width_m(camera_of(vehicle), ahead_m)


def _ground_in_view(vehicle: Vehicle) -> tuple[float, float]:
    camera = camera_of(vehicle)
    column = camera.width_px * camera.centre_x - 0.5
    ends = np.array([(column, camera.height_px - 1), (column, 0)])
    nearest_m, farthest_m = np.nan_to_num(pixel_to_ground(camera, ends)[:, 0], nan=math.inf).tolist()
    if math.isinf(nearest_m) or farthest_m <= 0:
        raise UserError(f"the camera of {vehicle.name} sees no ground ahead; check its pitch_deg and x_m")
    return max(nearest_m, 0.0), farthest_m


def _half_width_m(camera: Camera, ahead_m: Array) -> Array:
    cos, sin = math.cos(camera.pitch_rad), math.sin(camera.pitch_rad)
    depth_m = (ahead_m - camera.x_m) * cos + camera.height_m * sin
    return np.asarray(depth_m * math.tan(camera.fov_rad / 2))
