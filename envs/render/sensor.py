"""What a cheap camera makes of the light that reaches it."""

from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import Self

import cv2
import numpy as np

from tiller.envs.core.arrays import Array

NOISE_STARTS = 1 << 12
METERING_STRIDE = 7
METERED_WHITE = 1.5  # a lamp counts for no more than this


@dataclass(frozen=True)
class Sensor:
    exposure: float = 0.25  # the mean light that it aims for
    balance: tuple[float, float, float] = (1.0, 1.0, 1.0)
    saturation: float = 1.0
    contrast: float = 1.0
    vignette: float = 0.0  # the share of light that is lost in the corners
    noise: float = 0.0  # in grey levels

    @classmethod
    def random(cls, dice: Random) -> Self:
        warmth = dice.gauss(0.05, 0.2)
        return cls(
            exposure=0.07 * 7 ** dice.random(),
            balance=(2**warmth, 2 ** dice.gauss(0, 0.1), 2 ** (-1.5 * warmth)),
            saturation=dice.uniform(0.7, 1.4),
            contrast=dice.uniform(0.85, 1.3),
            vignette=dice.uniform(0, 0.6),
            noise=dice.uniform(0, 4),
        )

    def develop(self, light: Array, frame_number: int) -> Array:
        """RGB bytes. The frame's number chooses its noise."""
        metered = np.minimum(light[::METERING_STRIDE, ::METERING_STRIDE], METERED_WHITE).mean()
        light = light * (1 - self.vignette * _off_centre(light.shape))
        gains = np.sqrt(np.multiply(self.balance, self.exposure / (metered + 1e-3)))
        mix = (self.saturation * np.eye(3) + (1 - self.saturation) / 3) * gains * 255 * self.contrast
        black = np.full((3, 1), 255 * (1 - self.contrast) * self.exposure**0.5 / 2)
        levels = cv2.transform(cv2.sqrt(cv2.max(light, (0.0,) * 4)), np.hstack([mix, black]))
        noise = _noise(light.size)[frame_number * 613 % NOISE_STARTS :][: light.size].reshape(light.shape)
        return cv2.addWeighted(levels, 1, noise, self.noise, 0, dtype=cv2.CV_8U)


@lru_cache(maxsize=4)
def _off_centre(shape: tuple[int, ...]) -> Array:
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) ** 2 / 2 for side in shape[:2])
    return np.asarray((down[:, None] + across)[..., None].repeat(3, axis=2))


@lru_cache(maxsize=4)
def _noise(count: int) -> Array:
    return np.random.default_rng(0).standard_normal(count + NOISE_STARTS, np.float32)
