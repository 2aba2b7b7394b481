"""Where a camera's pixels meet flat ground, and back.

Pixels are (column, row) along the last axis, with whole numbers at pixel centres, as in OpenCV.
Points and rays are in the vehicle's frame: x forward, y left, z up, the origin on the ground under
the footprint's centre. A `size` is (width, height), by default the camera's own. An image of another
size is the camera's whole frame, resized. Whatever has no answer is NaN.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Camera

Size = tuple[int, int]

WIDEST_SLOPE = 20.0  # of a ray from the optical axis: 87 degrees
LENS_SAMPLES = 4096


def pixel_grid(size: Size) -> Array:
    """Every pixel of an image, as height x width x 2."""
    return np.stack(np.meshgrid(np.arange(size[0], dtype=float), np.arange(size[1], dtype=float)), axis=-1)


def pixel_to_ray(camera: Camera, pixels: Array, size: Size | None = None) -> Array:
    """Unit directions from the lens."""
    focal, centre = _intrinsics(camera, size)
    bent = (np.asarray(pixels, float) - centre) / focal
    slopes, bent_slopes = _lens_curve(camera)
    radius = np.maximum(np.linalg.norm(bent, axis=-1, keepdims=True), 1e-12)
    straight = bent * np.interp(radius, bent_slopes, slopes, right=np.nan) / radius
    rays = np.concatenate([straight, np.ones_like(radius)], axis=-1) @ _axes(camera)
    return np.asarray(rays / np.linalg.norm(rays, axis=-1, keepdims=True))


def ray_to_pixel(camera: Camera, rays: Array, size: Size | None = None) -> Array:
    """Rays of any length. The answer may lie outside the image; `in_image` tells."""
    focal, centre = _intrinsics(camera, size)
    seen = np.asarray(rays, float) @ _axes(camera).T
    straight = seen[..., :2] / np.where(seen[..., 2:] > 0, seen[..., 2:], np.nan)
    slope = np.linalg.norm(straight, axis=-1, keepdims=True)
    slope = np.where(slope <= _lens_curve(camera)[0][-1], slope, np.nan)
    return np.asarray(centre + focal * straight * _stretch(camera, slope))


def pixel_to_ground(camera: Camera, pixels: Array, size: Size | None = None) -> Array:
    """(x, y) on the ground. NaN at and above the horizon."""
    rays = pixel_to_ray(camera, pixels, size)
    fall = np.where(rays[..., 2:] < 0, -rays[..., 2:], np.nan)
    return np.asarray((camera.x_m, camera.y_m) + rays[..., :2] * camera.height_m / fall)


def ground_to_pixel(camera: Camera, points: Array, size: Size | None = None) -> Array:
    """From (x, y) on the ground."""
    level = np.asarray(points, float) - (camera.x_m, camera.y_m)
    rays = np.concatenate([level, np.full_like(level[..., :1], -camera.height_m)], axis=-1)
    return ray_to_pixel(camera, rays, size)


def in_image(pixels: Array, size: Size) -> Array:
    return np.asarray(((pixels >= -0.5) & (pixels <= np.subtract(size, 0.5))).all(axis=-1))


def _intrinsics(camera: Camera, size: Size | None) -> tuple[Array, Array]:
    """Focal lengths and the principal point, in pixels."""
    native = np.array([camera.width_px, camera.height_px])
    wanted = native if size is None else np.array(size)
    return camera.focal_px * wanted / native, wanted * (camera.centre_x, camera.centre_y) - 0.5


def _axes(camera: Camera) -> Array:
    """Rows: the image's right, the image's down and the optical axis."""
    cos, sin = math.cos(camera.pitch_rad), math.sin(camera.pitch_rad)
    return np.array([(0.0, -1.0, 0.0), (-sin, 0.0, -cos), (cos, 0.0, -sin)])


def _stretch(camera: Camera, slope: Array) -> Array:
    return np.asarray(1 + camera.k1 * slope**2 + camera.k2 * slope**4)


def _lens_curve(camera: Camera) -> tuple[Array, Array]:
    """Slopes and where the lens puts them, up to where the polynomial folds back into the image."""
    slopes = np.tan(np.linspace(0, math.atan(WIDEST_SLOPE), LENS_SAMPLES))
    bent = slopes * _stretch(camera, slopes)
    rising = np.logical_and.accumulate(np.diff(bent, prepend=-1) > 0)
    return slopes[rising], bent[rising]
