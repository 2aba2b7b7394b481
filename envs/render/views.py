"""One camera's frame, as another camera in the same place would have taken it."""

import math

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.render import projection
from tiller.envs.vehicles import Camera

OVERSAMPLING = 4
HALVING_RATIO = 5  # halving a smaller frame would blur the result


def halve(image: Array) -> Array:
    """Means of 2 x 2 pixels. Unlike an area resize, this is fast at odd sizes too."""
    return cv2.resize(image, (max(image.shape[1] // 2, 1), max(len(image) // 2, 1)))


def shrink(image: Array, size_px: int) -> Array:
    """Area means, to within a grey level or two. A large frame is halved first, which is far faster."""
    while min(image.shape[:2]) >= HALVING_RATIO * size_px:
        image = halve(image)
    return cv2.resize(image, (size_px, size_px), interpolation=cv2.INTER_AREA)


def view_map(source: Camera, target: Camera, size: projection.Size, yaw_rad: float = 0.0) -> Array:
    """For `resample`: where each pixel of `target`, turned left by the yaw, lies in `source`'s frame."""
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    rays = projection.pixel_to_ray(target, projection.pixel_grid(size), size)
    turned = rays @ np.array([(cos, sin, 0), (-sin, cos, 0), (0, 0, 1)])
    return np.nan_to_num(projection.ray_to_pixel(source, turned, size), nan=-1).astype(np.float32)


def resample(image: Array, pixels: Array) -> Array:
    """What lies outside the image is black."""
    return cv2.remap(image, pixels[..., 0], pixels[..., 1], cv2.INTER_LINEAR)


class Reframer:
    """Shrinks a vehicle's frames to a policy's square, through the lens and pitch that it trained with."""

    def __init__(self, actual: Camera | None, trained: Camera | None, size_px: int) -> None:
        self._size_px, self._pixels = size_px, None
        if actual and trained and actual != trained:
            self._pixels = view_map(actual, trained, (OVERSAMPLING * size_px,) * 2)

    def __call__(self, image: Array) -> Array:
        if self._pixels is not None:
            image = resample(shrink(image, len(self._pixels)), self._pixels)
        return shrink(image, self._size_px)
