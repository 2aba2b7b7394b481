"""The colours that a line can have, and how much like one each pixel is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array

Colour = Literal["red", "black", "white", "orange", "yellow", "green", "blue", "purple", "pink"]
LEARNED = "auto"

# Likeness is scaled so that tape stands at least 1 above its floor.
DARKER_BY, LIGHTER_BY = 0.45, 0.25  # in log brightness
BLACK_LEVEL = 20  # keeps a dark pixel's logarithm and saturation from being all noise
HUE_EDGE_DEG = 14  # over which a hue fades from like the tape's to unlike it
_LOG = np.log(np.arange(256, dtype=np.float32) + BLACK_LEVEL)


@dataclass(frozen=True)
class Tape:
    rgb: tuple[int, int, int]  # as the simulator paints it
    hue_deg: float | None = None  # None is black or white
    spread_deg: float = 0.0  # to each side
    saturation: float = 0.2  # the least, which can be less for a hue that floors seldom have

    @cached_property
    def _hue_weights(self) -> Array:
        assert self.hue_deg is not None
        apart_deg = np.abs((np.arange(256) * 360 / 256 - self.hue_deg + 180) % 360 - 180)
        shares = ((self.spread_deg - apart_deg) / HUE_EDGE_DEG).clip(0, 1)
        return np.asarray(shares / self.saturation, np.float32)

    def likeness(self, pixels: Array) -> Array:
        """Of RGB pixels. Only a difference between neighbours means anything, and light hardly changes it."""
        red, green, blue = cv2.split(pixels)
        most, least = cv2.max(red, cv2.max(green, blue)), cv2.min(red, cv2.min(green, blue))
        if self.hue_deg is not None:
            hues = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)[..., 0]
            return np.asarray(
                cv2.LUT(hues, self._hue_weights) * (most - least) / (most + np.float32(BLACK_LEVEL))
            )
        if min(self.rgb) > 128:
            return cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), _LOG / LIGHTER_BY)
        return cv2.LUT(most, -_LOG / DARKER_BY)


# Red and yellow stop short of the hues of wood.
TAPES: dict[str, Tape] = {
    "red": Tape((205, 28, 34), -7, 25),
    "black": Tape((24, 24, 27)),
    "white": Tape((240, 240, 235)),
    "orange": Tape((245, 115, 20), 24, 22),
    "yellow": Tape((240, 215, 30), 60, 26),
    "green": Tape((30, 150, 70), 130, 50, 0.15),
    "blue": Tape((45, 105, 200), 215, 55, 0.1),
    "purple": Tape((125, 55, 170), 275, 35, 0.15),
    "pink": Tape((240, 80, 165), 325, 30),
}


def tape_named(name: str) -> Tape | None:
    """None is a tape that is still to be learned."""
    key = str(name).strip().lower()
    if key not in (*TAPES, LEARNED):
        raise UserError(f"tape is {name!r}; it must be one of {', '.join(TAPES)} or {LEARNED}")
    return TAPES.get(key)
