"""A camera frame into Lane's observation. The simulator compiles `tone`; a vehicle calls it plain."""

import math
from typing import Any

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Observation
from tiller.envs.interface import Interface, Observer, rgb_image
from tiller.envs.lane.options import FRAME_PX
from tiller.envs.render.covered_lens import covered_lens
from tiller.envs.render.views import Reframer, shrink
from tiller.envs.vehicles import Camera, camera_of

METERED_FROM_ROW = 36  # below the horizon, so that windows and lamps do not set the road's brightness
METERED_PIXELS = (FRAME_PX - METERED_FROM_ROW) * FRAME_PX
TARGET_MEAN, TARGET_SPREAD = 96.0, 44.0
LEAST_SPREAD = 8.0  # keeps a blank floor's noise from filling the range
LEAST_EDGE = 16  # grey levels. Tape is a step of over 20 in the dimmest rendered town


def tone(total: float, total_squares: float) -> tuple[float, float]:
    """The gain and offset that even out exposure and contrast, from sums over the metered pixels."""
    mean = total / METERED_PIXELS
    gain = TARGET_SPREAD / math.sqrt(total_squares / METERED_PIXELS - mean * mean + LEAST_SPREAD**2)
    return gain, TARGET_MEAN - gain * mean


def grey_frame(image: Array) -> Array:
    """One of the stacked frames, from an RGB image of any size."""
    grey = cv2.cvtColor(shrink(image, FRAME_PX), cv2.COLOR_RGB2GRAY).astype(np.float64)
    metered = grey[METERED_FROM_ROW:]
    gain, offset = tone(metered.sum(), np.square(metered).sum())
    return np.asarray((grey * gain + offset).clip(0, 255).astype(np.uint8))


def is_unmarked(picture: Array) -> bool:
    """Whether the ground shows no edge that could be tape."""
    ground = cv2.cvtColor(picture[METERED_FROM_ROW:], cv2.COLOR_RGB2GRAY)
    return bool(cv2.morphologyEx(ground, cv2.MORPH_GRADIENT, np.ones((3, 3))).max() < LEAST_EDGE)


class LaneObserver(Observer):
    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        super().__init__(interface, period_s, camera)
        self._reframe = Reframer(camera, camera_of(interface.vehicle), FRAME_PX)
        self.reset()

    def reset(self) -> None:
        self._frames: list[Array] = []

    def observe(self, *, image: Any) -> Observation:
        image = rgb_image(image)
        picture = self._reframe(image)
        # Another lens's frame gains a black border, which is no sign of a road.
        own_lens = self.camera == self.interface.vehicle.camera
        unmarked = is_unmarked(picture if own_lens else shrink(image, FRAME_PX))
        self.reason = covered_lens(image) or ("there are no road markings in view" if unmarked else None)
        if "image" in self.interface.observation:
            return {"image": picture[None]}
        frame = grey_frame(picture)
        older = self._frames[1:] or [frame] * (self.interface.observation["frames"].shape[2] - 1)
        self._frames = [*older, frame]
        return {"frames": np.stack(self._frames, axis=2)[None]}

    def command(self, action: Array) -> tuple[float, ...]:
        return (0.0, 0.0) if self.reason else super().command(action)
