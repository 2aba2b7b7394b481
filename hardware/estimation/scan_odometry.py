"""Lidar odometry. The drive model predicts each move, and matching the scan to a key scan corrects it.

Matching to a key scan, and not the last one, adds no error while the vehicle stands or creeps. Where the
scans say nothing, as along a bare corridor, the prediction holds. Vectors are complex numbers, x + iy.
"""

import cmath
from collections import deque

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Vehicle
from tiller.hardware.estimation.scan_matching import Outline, match, surfaces_of

KEY_SHIFT_M, KEY_TURN_RAD, KEY_SHARE = 0.5, 0.8, 0.6  # a new key: this far on, or with less than this paired
MIN_SHARE = 0.3
SAMPLES = 120  # of a scan's points are matched
ROUNDS = 8
# How wrong a prediction may be: these shares of the move itself, and of one at the top speed.
MOVE_ERROR, TOP_ERROR = 0.3, 0.3
GAIN_RATE_PER_S, GAIN_LIMITS = 1.0, (0.1, 3.0)
# Of the error that the gains leave, and of the last offset. Under 1 in all, so that an untold one fades.
OFFSET_SHARE, OFFSET_MEMORY = 0.4, 0.45
HISTORY = 16  # ticks, back to the oldest scan


class ScanOdometry:
    def __init__(self, vehicle: Vehicle) -> None:
        self._limits = np.array([vehicle.max_speed_mps, vehicle.max_turn_radps])
        self.place, self.heading = 0j, 0.0
        self.measured: tuple[float, ...] = ()  # the last match: its time, x, y and heading, then v and w
        self._gains, self._offsets = np.ones(2), np.zeros(2)  # from the model's speeds to the real ones
        self._modelled: tuple[float, complex, float] | None = None  # the time and the model's pose
        self._track: deque[tuple[float, ...]] = deque(maxlen=HISTORY)
        self._travelled = np.zeros(2)  # the model's distance and turn, so far
        self._key: tuple[Outline, complex, float] | None = None
        self._last = np.zeros(6)  # the track at the last scan

    def corrected(self, v: float, w: float) -> tuple[float, float]:
        """The real speed and turn rate, for the model's."""
        v, w = (self._gains * (v, w) + self._offsets).tolist()
        return v, w

    def restart(self) -> None:
        """The present pose becomes the origin."""
        self._shift(self.place, 0j, -self.heading)
        self._key = None

    def advance(self, now_s: float, model_place: complex, model_heading: float) -> None:
        if self._modelled:
            then_s, place, heading = self._modelled
            turn = model_heading - heading
            shift = (model_place - place) * cmath.rect(1, -heading - turn / 2)
            self._travelled += shift.real, turn
            ahead, turn = self._gains * (shift.real, turn) + self._offsets * min(now_s - then_s, 1.0)
            aside = shift.imag * self._gains[1]  # the centre swings about the pivot
            self.place += complex(ahead, aside) * cmath.rect(1, self.heading + turn / 2)
            self.heading += turn
        self._modelled = now_s, model_place, model_heading
        self._track.append((now_s, self.place.real, self.place.imag, self.heading, *self._travelled))

    def see(self, points: Array, time_s: float) -> bool:
        """Take a scan, as points in the vehicle's frame at that time. Whether it was matched."""
        track, outline = np.array(self._track), surfaces_of(points)
        then = np.array([np.interp(time_s, track[:, 0], column) for column in track.T])
        place, heading, span_s = complex(then[1], then[2]), float(then[3]), float(then[0] - self._last[0])
        found, self.measured = None, ()
        if self._key and span_s > 0:
            key, key_place, key_heading = self._key
            moved = abs(place - complex(*self._last[1:3])), abs(heading - self._last[3])
            shift_m, turn_rad = MOVE_ERROR * np.array(moved) + TOP_ERROR * self._limits * min(span_s, 0.5)
            stride = len(outline.points) // SAMPLES + 1
            sampled = Outline(outline.points[::stride], outline.normals[::stride])
            guess = np.diag([shift_m, shift_m, turn_rad]) ** 2
            found = match(key, sampled, place - key_place, heading, guess, ROUNDS)
        if found and found.paired_share >= MIN_SHARE:
            shift, turn = complex(*found.correction[:2]), float(found.correction[2])
            self._shift(place, place + shift, turn)
            place, heading = place + shift, heading + turn
            then[1:4] = place.real, place.imag, heading
            self._learn(then, np.array([(shift * cmath.rect(1, -heading)).real, turn]), span_s)
            far = abs(place - key_place) > KEY_SHIFT_M or abs(heading - key_heading) > KEY_TURN_RAD
            if far or found.paired_share < KEY_SHARE:
                self._key = None
        else:
            self._key, self._offsets = None, np.zeros(2)
        if not self._key:
            facing = cmath.rect(1, heading)
            self._key = Outline(outline.points * facing, outline.normals * facing), place, heading
        self._last = then
        return bool(self.measured)

    def _learn(self, then: Array, surprise: Array, span_s: float) -> None:
        change = then - self._last
        ahead = (complex(*change[1:3]) * cmath.rect(1, change[3] / 2 - then[3])).real
        self.measured = (*then[:4].tolist(), ahead / span_s, float(change[3]) / span_s)
        modelled, error = change[4:] / span_s, surprise / span_s + self._offsets
        rate = min(GAIN_RATE_PER_S * span_s, 1.0)
        step = rate * error * modelled / (modelled**2 + (self._limits / 4) ** 2)
        gains = np.clip(self._gains + step, *GAIN_LIMITS)
        left = error - (gains - self._gains) * modelled
        self._gains, self._offsets = gains, OFFSET_SHARE * left + OFFSET_MEMORY * self._offsets

    def _shift(self, old: complex, new: complex, turn: float) -> None:
        """Move the pose and its track together, so that `old` comes to `new`, turned about it."""
        facing = cmath.rect(1, turn)
        self.place, self.heading = new + (self.place - old) * facing, self.heading + turn
        for _ in range(len(self._track)):
            time_s, x, y, heading, *travelled = self._track.popleft()
            place = new + (complex(x, y) - old) * facing
            self._track.append((time_s, place.real, place.imag, heading + turn, *travelled))
