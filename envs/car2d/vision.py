"""A camera frame into ranges to obstacles and a sighting of the road's edges.

The frame is resampled by bearing and by angle below the horizon, so that upright things are columns
whatever the camera. A small network, which algos/floor_network.py trains, says where the free floor
ends along each bearing and where tape lies on it.
"""

import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.car2d.belief import Sighting
from tiller.envs.car2d.options import SIGHT_M
from tiller.envs.core.arrays import Array
from tiller.envs.render import projection
from tiller.envs.render.views import halve, resample
from tiller.envs.vehicles import Camera

NETWORK = Path(__file__).parent / "floor.onnx"
RAYS, STEPS = 80, 64  # the network answers for this many bearings, and steps along each from near to far
VIEW_SHAPE = (96, 120)  # what it reads
BLOCKED, TAPED = range(2)  # its logits: at or behind an obstacle's foot, and tape
FRAME_WIDTH_PX = 160  # wider frames are shrunk to this
WIDEST_BEARING_DEG = 60
# A ray's fall for each metre ahead. Steps are even near the horizon, and even in log range well below it.
STEEPEST_FALL, HIGHEST_RISE, EVEN_FALL = 1.9, 0.2, 0.25
BLOCKED_LOGIT = 0.5  # training weighs obstacles above floor, which this takes back
TAPED_LOGIT = -0.3  # with less, the edges of tiles pass for tape
SUREST_LOGIT = 4.0  # no one step outweighs several
EDGE_SIGHT_M = 1.4
HALF_TAPE_M = 0.02  # the road ends at the tape's inner side
MIN_EDGE_RAYS = 7
MIN_EDGE_LENGTH_M = 0.24
EDGE_SHARE = 0.6  # of the tape on one side, which must lie on the line
EDGE_TOLERANCE_M = 0.02
MAX_EDGE_SURPRISE_RAD = 0.5  # a line further than this from the road's direction is no edge
NO_SIGHTING = (math.nan, math.nan, math.nan)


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


def fall_at(share: Array) -> Array:
    """Of the ray that is this share of the way from the view's near end to its far one."""
    near, far = math.asinh(STEEPEST_FALL / EVEN_FALL), -math.asinh(HIGHEST_RISE / EVEN_FALL)
    return np.asarray(EVEN_FALL * np.sinh(near + share * (far - near)))


def view_pixels(camera: Camera, fan: Array, size: projection.Size, shape: tuple[int, int]) -> Array:
    """Where each cell of a view of that shape lies in a frame of that size. Far outside it, if unseen."""
    along, across = ((np.arange(count) + 0.5) / count for count in shape)
    bearings = (2 * across - 1) * math.atan2(fan[1, -1], fan[0, -1]) * RAYS / (RAYS - 1)
    rays = np.stack(
        np.broadcast_arrays(np.cos(bearings), np.sin(bearings), -fall_at(along)[:, None]), axis=-1
    )
    pixels = projection.ray_to_pixel(camera, rays, size)
    inside = projection.in_image(pixels, size)[..., None]
    return np.where(inside, pixels.clip(0, np.subtract(size, 1)), -9).astype(np.float32)


def _middle_of_run(logits: Array, taped: Array) -> Array:
    """The step of the middle of each ray's first tape. Its near edge would seem nearer the more it blurs."""
    ended = np.logical_or.accumulate(np.logical_or.accumulate(taped) & ~taped)
    run = cv2.dilate((taped & ~ended).view(np.uint8), np.ones((3, 1), np.uint8))
    shares = run / (1 + np.exp(-logits))
    return np.asarray((np.arange(STEPS) + 0.5) @ shares / (shares.sum(axis=0) + 1e-9))


@cache
def _network() -> Any:
    from tiller.envs.core.inference import session_of  # here, since training reads no frames

    return session_of(NETWORK.read_bytes())


class FloorScan(NamedTuple):
    ranges: Array  # from the lens along each ray of the fan; infinite if clear
    sighting: Sighting
    tape: Array  # its nearest point on each ray that has one, as ahead + i left of the vehicle's centre


NOTHING_SEEN = FloorScan(np.full(RAYS, np.inf, np.float32), NO_SIGHTING, np.zeros(0, complex))


class FloorScanner:
    """It keeps nothing from frame to frame."""

    def __init__(self, camera: Camera, length_scale: float) -> None:
        self.fan = fan_of(camera, length_scale)
        self._camera, self._scale = camera, length_scale
        self._directions = (self.fan[0] + 1j * self.fan[1]).astype(complex)
        self.size = FRAME_WIDTH_PX, round(FRAME_WIDTH_PX * camera.height_px / camera.width_px)
        self._pixels = view_pixels(camera, self.fan, self.size, VIEW_SHAPE)
        self._visible = view_pixels(camera, self.fan, self.size, (STEPS, RAYS))[..., 0] >= 0

    def scan(self, image: Array, heading: float) -> FloorScan:
        """From an RGB frame of any size. Edges are sought near the believed heading."""
        while image.shape[1] >= 4 * FRAME_WIDTH_PX:
            image = halve(image)
        frame = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        view = resample(frame, self._pixels)
        logits = _network().run(None, {"views": view[None]})[0][0].clip(-SUREST_LOGIT, SUREST_LOGIT)
        # The foot is the split that agrees best with the whole ray. What is too near to see counts as free.
        blocked = np.where(self._visible, logits[BLOCKED] - BLOCKED_LOGIT, np.float32(-1e-3))
        feet = np.vstack([np.zeros(RAYS), blocked.cumsum(axis=0)]).argmin(axis=0)
        ranges = self._range_at(self._refined(blocked, feet))
        ranges[
            (ranges > SIGHT_M * self._scale) | ~self._visible[np.minimum(feet, STEPS - 1), range(RAYS)]
        ] = np.inf
        taped = (logits[TAPED] > TAPED_LOGIT) & self._visible
        first = taped.argmax(axis=0)
        tape_m = self._range_at(_middle_of_run(logits[TAPED], taped))
        # Tape that runs off the frame's edge does not begin there.
        found = (first > 0) & self._visible[first - 1, range(RAYS)]
        found &= tape_m < np.minimum(ranges, EDGE_SIGHT_M * self._scale)
        tape = self.points(tape_m)[found]
        return FloorScan(ranges.astype(np.float32), self._edges(tape, tape_m[found], heading), tape)

    def points(self, ranges: Array) -> Array:
        """Along each ray, as ahead + i left of the vehicle's centre. NaN for an infinite range."""
        lens = complex(self._camera.x_m, self._camera.y_m)
        return np.asarray(lens + np.where(np.isinf(ranges), np.nan, ranges) * self._directions)

    def _refined(self, logits: Array, steps: Array) -> Array:
        """Where each ray's logits turn positive, to a fraction of a step."""
        around = logits[(steps + np.arange(-1, 1)[:, None]).clip(0, STEPS - 1), range(RAYS)]
        return np.asarray(steps - 1 + (1 / (1 + np.exp(around))).sum(axis=0))

    def _range_at(self, steps: Array) -> Array:
        return np.asarray(self._camera.height_m / np.maximum(fall_at(steps / STEPS), 1e-6))

    def _edges(self, tape: Array, ranges: Array, heading: float) -> Sighting:
        """Fit parallel lines to the tape on each side."""
        points = tape * complex(math.cos(heading), math.sin(heading))
        lines = [self._line(points[side], ranges[side]) for side in (points.imag > 0, points.imag <= 0)]
        found = [line for line in lines if line]
        if not found:
            return NO_SIGHTING
        slope = sum(line.covariance for line in found) / sum(line.variance for line in found)
        turn = complex(1, -slope) / math.hypot(1, slope)
        left, right = ((line.centre * turn).imag if line else math.nan for line in lines)
        inset_m = HALF_TAPE_M * self._scale
        return heading - math.atan(slope), left - inset_m, right + inset_m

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
        steps_m = np.diff(np.sort(points.real))
        if steps_m.sum() - steps_m.max() < MIN_EDGE_LENGTH_M * self._scale:  # any two marks lie on a line
            return None
        centre = complex(points @ weights / weights.sum())
        x, y = points.real - centre.real, points.imag - centre.imag
        return _Line(centre, float(x * y @ weights), float(x * x @ weights))
