"""What a camera policy saw and decided, drawn on its frame."""

import textwrap
from collections.abc import Sequence

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.interface import rgb_image
from tiller.envs.physics.drive import along_arc
from tiller.envs.render.projection import ground_to_pixel, in_image
from tiller.envs.vehicles import camera_of
from tiller.policies.pilot import Pilot

WIDTH_PX = 480
LINE_PX, LINE_CHARACTERS, CAPTION_LINES = 18, 58, 3
OBSTACLE, TAPE, PATH, INK, HELD = (255, 0, 255), (0, 255, 255), (0, 230, 0), (235, 235, 235), (255, 190, 60)
PATH_LENGTHS = 3.0  # of the vehicle
PATH_POINTS = 24


def overlay(pilot: Pilot, image: Array, command: Sequence[float], title: str = "") -> Array:
    """For the frame of the last `act`: obstacles in magenta, tape in cyan and the commanded arc in green."""
    camera = pilot.camera or camera_of(pilot.interface.vehicle)
    size = WIDTH_PX, round(WIDTH_PX * camera.height_px / camera.width_px)
    picture = cv2.resize(rgb_image(image), size, interpolation=cv2.INTER_AREA)
    for points, colour in (
        (_path(pilot, command), PATH),
        (pilot.markings, TAPE),
        (pilot.obstacles, OBSTACLE),
    ):
        pixels = ground_to_pixel(camera, points, size)
        pixels[:, 1] = np.minimum(pixels[:, 1], size[1] - 1 if colour == OBSTACLE else np.inf)
        for pixel in pixels[in_image(pixels, size)].round().astype(int).tolist():
            cv2.circle(picture, pixel, 3, colour, cv2.FILLED, cv2.LINE_AA)
    caption = np.zeros((CAPTION_LINES * LINE_PX + 6, WIDTH_PX, 3), np.uint8)
    lines = [
        f"{title}  {describe(pilot, command)}".strip(),
        *textwrap.wrap(pilot.reason or "", LINE_CHARACTERS),
    ]
    for number, line in enumerate(lines, 1):
        ink = INK if number == 1 else HELD
        cv2.putText(caption, line, (6, number * LINE_PX), cv2.FONT_HERSHEY_SIMPLEX, 0.45, ink, 1, cv2.LINE_AA)
    return np.vstack([picture, caption])


def describe(pilot: Pilot, command: Sequence[float]) -> str:
    if pilot.interface.task == "car2d":
        return "steer {:+.2f}  throttle {:.0f}  brake {:.0f}".format(*command)
    return "v {:+.2f} m/s  w {:+.2f} rad/s".format(*command)


def _path(pilot: Pilot, command: Sequence[float]) -> Array:
    vehicle, (v, w) = pilot.interface.vehicle, command[:2]
    if pilot.interface.task == "car2d":
        steer, _, brake = command
        v = vehicle.max_speed_mps * (1 - brake)
        w = steer * (v / vehicle.turning_radius_m if vehicle.steered else vehicle.max_turn_radps)
    if v <= 0:
        return np.zeros((0, 2))
    times_s = np.linspace(0, PATH_LENGTHS * vehicle.length_m / v, PATH_POINTS)
    return np.stack(along_arc(vehicle, 1.0, 0.0, (v, w, 0.0), times_s)[:2], axis=1)
