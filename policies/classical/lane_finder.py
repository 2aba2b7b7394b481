"""Finding the lane's centre line in colour frames, for the PID.

OpenCV marks the yellow and the white tape. Seen from above, they vote among a few thousand lanes that
Duckietown's tiles can form, and the last answer, moved on by odometry, is the prior.
Points are complex: metres ahead of the axle, plus j times metres to its left.
"""

import itertools
from functools import lru_cache

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Mask
from tiller.envs.lane.options import FRAME_PX, HALF_LANE, LANE_CENTRE, TAPE_WIDTH, axle_m, tile_for
from tiller.envs.render import projection
from tiller.envs.vehicles import Vehicle, camera_of
from tiller.policies.classical.memory import restarted

# Lengths are in tiles.
ARC_STEP = 0.05
ARCS = np.arange(-4, 25) * ARC_STEP  # where a centre line is sampled, from abreast of the axle
COMPARED = [4, 8, 12, 16]  # the samples that the prior holds together
COMPARED_SPREADS = np.array([0.04, 0.05, 0.08, 0.16])
FIRST_PRIOR = 0.03  # the prior's weight before there is any odometry
CURVATURES = (0.0, 1 / (0.5 + LANE_CENTRE), -1 / (0.5 - LANE_CENTRE))
CHANGES_AT = (0.08, 0.2, 0.32, 0.44, 0.58)
OFFSETS = np.linspace(-0.18, 0.18, 9)
HEADINGS_RAD = np.radians(np.linspace(-48, 48, 13))
CELL = 0.036
NEAREST, FARTHEST = 0.2, 0.85
ASIDE = np.arange(-0.63, 0.64, CELL)
LEAST_SEEN = 0.15  # the share of those cells that the camera must show
WHITE_CENTRE = HALF_LANE + TAPE_WIDTH / 2 + 0.025  # most towns lay it further out than the rules say
YELLOW_BULGE, WHITE_BULGE = 0.05, 0.02

# The mounting is never exact, so each robot finds which of these errors fits its own frames best.
PITCH_ERRORS_DEG = (0.0, -2.5, 2.5, -5.0, 5.0)
CALIBRATION_FRAMES, CALIBRATION_EVERY = 8, 5

YELLOW_HUES, LEAST_YELLOW_SATURATION, MOST_WHITE_SATURATION = (17, 42), 75, 70
YELLOW_VALUE = 0.6  # the least, as a share of the least for white
SURROUNDINGS = np.ones((7, 17), np.uint8)
TOP_ROW, ROAD_ROW = 24, 48  # the ground begins below the first; mostly road lies below the second


class LaneFinder:
    def __init__(self, vehicle: Vehicle) -> None:
        self.tile_m = tile_for(vehicle)
        camera, size = camera_of(vehicle), (FRAME_PX, FRAME_PX)
        cells = (np.arange(NEAREST, FARTHEST, CELL)[:, None] + 1j * ASIDE).ravel()
        cells = cells[np.abs(cells) < FARTHEST]
        points = np.stack([cells.real * self.tile_m + axle_m(vehicle), cells.imag * self.tile_m], axis=1)
        cameras = [camera.model_copy(update={"pitch_deg": camera.pitch_deg + it}) for it in PITCH_ERRORS_DEG]
        pixels = np.stack([projection.ground_to_pixel(it, points, size) for it in cameras])
        seen = projection.in_image(pixels, size).all(axis=0)
        if seen.mean() < LEAST_SEEN:
            raise UserError(
                f"pid needs more of the road within {FARTHEST * self.tile_m:.2f} m than the camera of "
                f"{vehicle.name} sees; check its pitch_deg, height_m and fov_deg"
            )
        nearest = pixels[:, seen].round().astype(int).clip(0, FRAME_PX - 1)
        self._columns, self._rows = np.moveaxis(nearest, -1, 0)
        self._lines, self._votes = _lanes(tuple(cells[seen]))
        self._compared = _weighed(self._lines)
        self._frames, self._fits = np.zeros(0, int), np.zeros((0, len(PITCH_ERRORS_DEG)))

    def reset(self, mask: Mask) -> None:
        self._frames, self._fits = restarted(self._frames, mask), restarted(self._fits, mask)

    def find(self, images: Array, expected: Array, trust: float) -> Array:
        """Each robot's centre line at ARCS, given where odometry expects it. `trust` weighs the votes."""
        tape = _tape(images) * np.float32(trust / 255)
        weight = np.where(self._frames, 1.0, FIRST_PRIOR).astype(np.float32)[:, None]
        misses = (
            np.square(self._compared).sum(axis=1) / 2 - _weighed(expected / self.tile_m) @ self._compared.T
        )
        prior = -weight * (misses - misses.min(axis=1, keepdims=True))
        due = np.flatnonzero((self._frames < CALIBRATION_FRAMES) | (self._frames % CALIBRATION_EVERY == 0))
        for pitch in range(len(PITCH_ERRORS_DEG)) if len(due) else ():
            scores = self._score(tape, due, np.full(len(due), pitch)) + prior[due]
            self._fits[due, pitch] += scores.max(axis=1)
        scores = self._score(tape, np.arange(len(tape)), self._fits.argmax(axis=1)) + prior
        belief = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
        self._frames += 1
        lines = (belief @ self._lines.view(np.float32)).view(np.complex64)
        return np.asarray(self.tile_m * lines / belief.sum(axis=1, keepdims=True))

    def _score(self, tape: Array, robots: Array, pitches: Array) -> Array:
        from_above = tape[robots[:, None], self._rows[pitches], self._columns[pitches]]
        return np.asarray(from_above.reshape(len(robots), -1) @ self._votes)


def _tape(images: Array) -> Array:
    """How yellow and how white each pixel is, once the road is made a grey of known brightness."""
    near = images[:, ROAD_ROW::3, ::3].reshape(len(images), -1, 3).astype(np.float32)
    ranked = np.take_along_axis(near, near.sum(axis=2).argsort(axis=1, kind="stable")[..., None], axis=1)
    road = ranked[:, near.shape[1] // 5 : near.shape[1] // 2].mean(axis=1) + 1
    level = road.mean(axis=1)
    brightest = ranked[:, -near.shape[1] // 50].mean(axis=1)
    thresholds = np.maximum(0.35 * (brightest - level), 0.35 * level + 4)
    tape = np.zeros((*images.shape[:3], 2), np.uint8)
    for image, gains, threshold, marks in zip(
        images, level[:, None] / road, thresholds.tolist(), tape, strict=True
    ):
        hsv = cv2.cvtColor(cv2.transform(image[TOP_ROW:], np.diag(gains)), cv2.COLOR_RGB2HSV)
        # Glare is bright too, but has no dark road beside it.
        hsv[..., 2] = cv2.subtract(hsv[..., 2], cv2.erode(hsv[..., 2], SURROUNDINGS))
        yellow = (
            (YELLOW_HUES[0], LEAST_YELLOW_SATURATION, YELLOW_VALUE * threshold),
            (YELLOW_HUES[1], 255, 255),
        )
        white = (0, 0, threshold), (180, MOST_WHITE_SATURATION, 255)
        limits = np.array([yellow, white])
        marks[TOP_ROW:] = cv2.blur(cv2.merge([cv2.inRange(hsv, low, high) for low, high in limits]), (3, 3))
    return tape


@lru_cache(maxsize=1)
def _lanes(spots: tuple[complex, ...]) -> tuple[Array, Array]:
    """Every candidate's centre line, and the vote that yellow and white in each cell cast for it."""
    cells = np.array(spots)
    profiles = [np.full(len(ARCS), curvature) for curvature in CURVATURES]
    profiles += [
        np.where(at > ARCS, *pair) for pair in itertools.permutations(CURVATURES, 2) for at in CHANGES_AT
    ]
    turns = np.exp(-1j * HEADINGS_RAD)[:, None, None]
    shifts = 1j * OFFSETS[:, None]
    in_lane_frame = (cells / turns + shifts).reshape(-1, len(cells)).astype(np.complex64)
    lines, votes = [], []
    for curvatures in profiles:
        directions = np.exp(
            1j * ARC_STEP * (np.cumsum(curvatures) - curvatures / 2 - curvatures[ARCS < 0].sum())
        )
        line = ARC_STEP * (np.cumsum(directions) - directions - directions[ARCS < 0].sum())
        nearest = np.abs(in_lane_frame[..., None] - line[::2].astype(np.complex64)).argmin(axis=-1) * 2
        tangents = directions * np.exp(-0.5j * ARC_STEP * curvatures)
        left = ((in_lane_frame - line[nearest]) / tangents[nearest]).imag
        lines.append(((line - shifts) * turns).reshape(-1, len(ARCS)))
        votes.append(_vote(left, np.sign(curvatures)[nearest], np.abs(cells)).astype(np.float32))
    by_cell = np.concatenate(votes).reshape(-1, 2 * len(cells)).T.copy()
    return np.concatenate(lines).astype(np.complex64), by_cell


def _vote(left: Array, turn: Array, distance: Array) -> Array:
    """For tape this far left of a lane's centre, where the lane turns that way. Distant cells count less."""

    def near(centre: float, spread: float, bulge: float = 0.0) -> Array:
        # Tape laid by hand is squarer than an arc, so it lies anywhere up to the bulge outside one.
        miss = np.maximum(np.abs(left - centre + turn * bulge / 2) - np.abs(turn) * bulge / 2, 0)
        return np.asarray(np.exp(-0.5 * np.square(miss / spread)))

    yellow = 2.5 * near(LANE_CENTRE, 0.045, YELLOW_BULGE) - near(-0.05, 0.1)
    white = near(-WHITE_CENTRE, 0.045, WHITE_BULGE) - near(0.0, 0.09) - 0.6 * near(0.35, 0.12)
    white += 0.4 * near(2 * LANE_CENTRE + WHITE_CENTRE, 0.05, WHITE_BULGE)
    return np.asarray(np.stack([yellow, white], axis=-1) / (1 + (distance[:, None] / 0.55) ** 4))


def _weighed(lines: Array) -> Array:
    return np.ascontiguousarray(lines[:, COMPARED] / COMPARED_SPREADS, np.complex64).view(np.float32)
