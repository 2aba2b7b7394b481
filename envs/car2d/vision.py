"""A camera frame into ranges to obstacles and a sighting of the road's edges. It uses no colour.

The frame is resampled along rays over the floor. Whatever is much darker or lighter than the floor is
a mark. An upright thing hides the floor far behind its foot, so a long mark along a ray is an
obstacle, and a short one is tape.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.car2d.belief import Sighting
from tiller.envs.car2d.options import SIGHT_M
from tiller.envs.core.arrays import Array
from tiller.envs.render import projection
from tiller.envs.render.views import halve
from tiller.envs.vehicles import Camera

RAYS = 80
WIDEST_BEARING_DEG = 60
NEAREST_M = 0.08
RANGE_STEP = 1.025  # each sample along a ray is this much further than the last
UPRIGHT_SAMPLES = 21  # an obstacle hides the floor out to 1.7 times its range
MAX_WIDTH_PX = 400  # wider frames are halved until they fit
CONTRAST = 0.25  # in log brightness, between the floor and a mark
FLOOR_SPREAD = 0.17  # in log brightness, of the samples that the lighting is fitted to
AHEAD_COSINE, FLOOR_SAMPLES = 0.85, 8 * RAYS  # the patch that sets the floor's brightness
USABLE_LEVELS = (10, 245)  # of the floor; outside them the camera is covered or dazzled
EDGE_SIGHT_M = 1.4
MIN_EDGE_RAYS = 7
MIN_EDGE_LENGTH_M = 0.15
EDGE_SHARE = 0.6  # of the tape on one side, which must lie on the line
EDGE_TOLERANCE_M = 0.03
MAX_EDGE_SURPRISE_RAD = 0.5  # a line further than this from the road's direction is no edge
NO_SIGHTING = (math.nan, math.nan, math.nan)

_LOG = np.log(np.arange(256, dtype=np.float32) + 1)
_UPRIGHT = np.ones((UPRIGHT_SAMPLES, 1), np.uint8)
_FIT_STRIDE = 4


class _Line(NamedTuple):
    centre: complex
    covariance: float
    variance: float  # in x


def fan_of(camera: Camera, length_scale: float) -> Array:
    """Cosines and sines of bearings from the lens, right to left, across the view of the distant floor."""
    bearings = np.radians(np.arange(1, WIDEST_BEARING_DEG + 1))
    fan = np.array([np.cos(bearings), np.sin(bearings)])
    reach_m = np.array([0.25, 1.0]) * SIGHT_M * length_scale
    seen = [
        projection.in_image(
            projection.ground_to_pixel(camera, _floor_points(camera, side, reach_m)), camera.size
        )
        for side in (fan, fan * [[1], [-1]])
    ]
    count = int(np.logical_and.accumulate(np.all(seen, axis=(0, 1))).sum())
    if not count:
        raise UserError(
            f"the camera must see the floor from {reach_m[0]:.2f} to {reach_m[1]:.2f} m ahead; "
            "check its pitch_deg, height_m and fov_deg"
        )
    bearings = np.linspace(-1, 1, RAYS) * bearings[count - 1]
    return np.array([np.cos(bearings), np.sin(bearings)], np.float32)


def _floor_points(camera: Camera, fan: Array, ranges: Array) -> Array:
    return np.asarray((camera.x_m, camera.y_m) + ranges[:, None, None] * fan.T)


class FloorScanner:
    """It keeps nothing from frame to frame."""

    def __init__(self, camera: Camera, length_scale: float) -> None:
        self.fan = fan_of(camera, length_scale)
        self._camera, self._scale = camera, length_scale
        samples = math.ceil(math.log(SIGHT_M / NEAREST_M, RANGE_STEP)) + UPRIGHT_SAMPLES
        ranges = NEAREST_M * length_scale * RANGE_STEP ** np.arange(samples)
        self._begins_m = ranges / math.sqrt(RANGE_STEP)  # of a mark that first shows at each sample
        self._points = _floor_points(camera, self.fan, ranges)
        pixels = projection.ground_to_pixel(camera, self._points)
        self._visible = projection.in_image(pixels, camera.size)
        u, v = np.nan_to_num(2 * pixels / camera.size - 1).clip(-1, 1).astype(np.float32).transpose(2, 0, 1)
        self._lighting = np.stack([np.ones_like(u), u, v, u * u, u * v, v * v], axis=-1).reshape(-1, 6)
        sparse = np.zeros_like(self._visible)
        sparse[::_FIT_STRIDE, ::_FIT_STRIDE] = True
        self._fitted = np.flatnonzero(sparse & self._visible)
        self._fitted_lighting = self._lighting[self._fitted].astype(float)
        # The nearest floor straight ahead is the one place that can be taken to be floor.
        self._nearest = np.flatnonzero(self._visible & (self.fan[0] > AHEAD_COSINE))[:FLOOR_SAMPLES]
        self._size = 0, 0
        self._maps: Array = np.zeros(0)

    def scan(self, grey: Array, heading: float) -> tuple[Array, Sighting] | None:
        """Each ray's range (infinite if clear), and the edges near the believed heading. None if blind."""
        levels = self._resample(grey)
        floor_level = int(np.median(levels.ravel()[self._nearest]))
        if not USABLE_LEVELS[0] <= floor_level <= USABLE_LEVELS[1]:
            return None
        marked = self._marks(cv2.LUT(levels, _LOG), _LOG[floor_level])
        upright = cv2.erode(
            marked.view(np.uint8), _UPRIGHT, anchor=(0, 0), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
        )
        foot, first, rays = upright.argmax(axis=0), marked.argmax(axis=0), np.arange(RAYS)
        ranges = np.where(upright[foot, rays], self._begins_m[foot], np.inf)
        # Tape has floor behind it. So has the fringe of an obstacle, but a neighbouring ray hits that.
        tape_m = self._begins_m[first]
        beside_m = np.minimum(np.append(ranges[1:], np.inf), np.append(np.inf, ranges[:-1]))
        taped = marked[first, rays] & (1.1 * tape_m < np.minimum(ranges, beside_m))
        taped &= self._visible[first - 1, rays] & (tape_m < EDGE_SIGHT_M * self._scale)
        return ranges.astype(np.float32), self._edges(self.fan[:, taped], tape_m[taped], heading)

    def _resample(self, grey: Array) -> Array:
        while grey.shape[1] > MAX_WIDTH_PX:
            grey = halve(grey)
        if (size := (grey.shape[1], grey.shape[0])) != self._size:
            pixels = np.nan_to_num(projection.ground_to_pixel(self._camera, self._points, size))
            self._size, self._maps = size, pixels.transpose(2, 0, 1).astype(np.float32, order="C")
        columns, rows = self._maps
        return cv2.remap(grey, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def _marks(self, brightness: Array, floor: float) -> Array:
        """Fit smooth lighting to the samples that look like floor, which takes in more of them each time."""
        samples, terms = brightness.ravel()[self._fitted] - floor, self._fitted_lighting
        weights = np.zeros(terms.shape[1])
        for _ in range(3):
            like_floor = np.abs(samples - terms @ weights) < FLOOR_SPREAD
            used = terms[like_floor]
            weights = np.linalg.solve(used.T @ used + np.eye(len(weights)), used.T @ samples[like_floor])
        expected = (self._lighting @ weights.astype(np.float32)).reshape(brightness.shape) + floor
        return np.asarray((np.abs(brightness - expected) > CONTRAST) & self._visible)

    def _edges(self, fan: Array, ranges: Array, heading: float) -> Sighting:
        """Fit parallel lines to the tape on each side."""
        lens = complex(self._camera.x_m, self._camera.y_m)
        points = (lens + ranges * (fan[0] + 1j * fan[1])) * complex(math.cos(heading), math.sin(heading))
        lines = [self._line(points[side], ranges[side]) for side in (points.imag > 0, points.imag <= 0)]
        found = [line for line in lines if line]
        if not found:
            return NO_SIGHTING
        slope = sum(line.covariance for line in found) / sum(line.variance for line in found)
        turn = complex(1, -slope) / math.hypot(1, slope)
        left, right = ((line.centre * turn).imag if line else math.nan for line in lines)
        return heading - math.atan(slope), left, right

    def _line(self, points: Array, ranges: Array) -> _Line | None:
        """Through the points that lie on one."""
        half = len(points) // 2
        if len(points) < MIN_EDGE_RAYS:
            return None
        chords = points[-half:] - points[:half]
        angle = np.sort((np.angle(chords) + math.pi / 2) % math.pi)[half // 2] - math.pi / 2
        across = points.imag * math.cos(angle) - points.real * math.sin(angle)
        on_line = np.abs(across - np.sort(across)[half]) < EDGE_TOLERANCE_M * self._scale
        if abs(angle) > MAX_EDGE_SURPRISE_RAD or on_line.sum() < max(MIN_EDGE_RAYS, EDGE_SHARE * len(points)):
            return None
        points, weights = points[on_line], 1 / ranges[on_line]
        if np.ptp(points.real) < MIN_EDGE_LENGTH_M * self._scale:
            return None
        centre = complex(points @ weights / weights.sum())
        x, y = points.real - centre.real, points.imag - centre.imag
        return _Line(centre, float(x * y @ weights), float(x * x @ weights))
