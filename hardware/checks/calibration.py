"""A camera's lens, height and pitch, from pictures of a chessboard."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from pydantic import ValidationError

from tiller.common.errors import UserError, describe
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Camera
from tiller.hardware.checks.dialogue import Bench

CORNERS = 9, 6  # inner corners, so a board of 10 x 7 squares
HELD_VIEWS = 8
MAX_ERROR_PX = 1.0  # in a picture up to 640 wide
MIN_TILT_SPREAD_DEG = 15
MAX_ROLL_DEG = 4
LENS_MODEL = cv2.CALIB_FIX_ASPECT_RATIO | cv2.CALIB_ZERO_TANGENT_DIST | cv2.CALIB_FIX_K3


def find_corners(frame: Array) -> Array | None:
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    found, corners = cv2.findChessboardCornersSB(grey, CORNERS, flags=cv2.CALIB_CB_ACCURACY)
    return corners.reshape(-1, 2) if found else None


def fit_camera(views: Sequence[Array], size: tuple[int, int], square_m: float, mounted: Camera) -> Camera:
    """From each view's corners. In the last, the board lies on the floor. `mounted` gives x_m and y_m."""
    board = np.zeros((math.prod(CORNERS), 3), np.float32)
    board[:, :2] = square_m * np.mgrid[: CORNERS[0], : CORNERS[1]].T.reshape(-1, 2)
    error_px, matrix, distortion, turns, shifts = cv2.calibrateCamera(
        [board] * len(views), views, size, np.eye(3), np.zeros(5), flags=LENS_MODEL
    )
    if error_px > MAX_ERROR_PX * max(size[0] / 640, 1):
        raise UserError(
            f"the views fit no lens to within {error_px:.1f} pixels; keep the board flat and still"
        )
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    if np.abs(normals[:-1] @ normals[:-1].T).min() > math.cos(math.radians(MIN_TILT_SPREAD_DEG)):
        raise UserError("the views are too alike; tilt the board a different way in each")
    # The floor's normal, pointing away from the lens, is straight down. Its axes are right, down and ahead.
    height_m = float(normals[-1] @ np.ravel(shifts[-1]))
    right, down, ahead = normals[-1] * math.copysign(1, height_m)
    if abs(roll_deg := math.degrees(math.atan2(right, down))) > MAX_ROLL_DEG:
        raise UserError(f"the camera leans {roll_deg:.0f} degrees to one side; level it, or set upside_down")
    measured = {
        "fov_deg": math.degrees(2 * math.atan(size[0] / 2 / matrix[0, 0])),
        "height_m": abs(height_m),
        "pitch_deg": math.degrees(math.asin(ahead)),
        "width_px": size[0],
        "height_px": size[1],
        "centre_x": (matrix[0, 2] + 0.5) / size[0],
        "centre_y": (matrix[1, 2] + 0.5) / size[1],
        "k1": np.ravel(distortion)[0],
        "k2": np.ravel(distortion)[1],
    }
    try:
        return Camera.model_validate(mounted.model_dump() | measured)
    except ValidationError as error:
        raise UserError(f"the views give an impossible camera: {describe(error)}") from None


def calibrate(bench: Bench, square_m: float) -> None:
    feed, mounted = bench.mission.feed, bench.mission.robot.lens
    assert feed and mounted
    bench.console.say(f"You need a flat chessboard of 10 x 7 squares, each {1000 * square_m:g} mm wide.")
    views: list[Array] = []
    while len(views) <= HELD_VIEWS:
        held = f"View {len(views) + 1} of {HELD_VIEWS}: hold it still, at a new tilt and place."
        laid = "Last: with the vehicle on the floor, lay the board on the floor in front of it."
        bench.ask(f"{held if len(views) < HELD_VIEWS else laid} Press Enter.")
        bench.require(feed.check)
        if (corners := find_corners(feed.frame())) is None:
            bench.console.say("The whole board is not in view.")
        else:
            views.append(corners)
    height, width = feed.frame().shape[:2]
    camera = fit_camera(views, (width, height), square_m, mounted)
    bench.console.say(
        "Put this last, in place of any earlier calibration, in the robot file:\n\n[camera.calibration]"
    )
    for key, value in camera:
        bench.console.say(f"{key} = {value:.5g}")
