"""A camera frame into FollowLine's observation. The simulator compiles the functions that follow the mask."""

from typing import Any

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Observation, Record
from tiller.envs.interface import Interface, Observer, rgb_image
from tiller.envs.line.options import BINS, ROWS, LineOptions
from tiller.envs.line.scales import row_geometry, scales_of
from tiller.envs.render.projection import Size, ground_to_pixel
from tiller.envs.vehicles import Camera, Vehicle, camera_of

UNSEEN = 2.0  # in place of an offset: further from the centre than any line that shows
SAMPLES = 640  # across a row
# In OpenCV's HSV, where hue runs to 180: from crimson through red, stopping short of orange and wood.
REDS = (((0, 90, 45), (8, 255, 255)), ((165, 90, 45), (180, 255, 255)))
# A run of red is measured as offsets are, so a whole row is 2 wide.
SPECK_WIDTH = 0.02
SPECK_LINE_WIDTHS = 0.3
WIDEST_RUN = 1.9  # more is a line that crosses ours, or something over the lens
SHIFT_GAIN = 4.0
BLIND_S = 1.0
BLIND_M = 2.0  # in the original car's metres

# What an observer keeps between steps. The last offsets follow these.
LAST_W, SPEED, SIDE, LAST_OFFSETS = range(4)
HISTORY_SIZE = LAST_OFFSETS + len(ROWS)
ROW_PARTS = ("offsets", "seen", "shifts", "recent")


def central_offset(best: float, left: float, right: float, line_width: float) -> float:
    """The middle of a run of red, if it could be the line and is nearer the centre than `best`."""
    left, right = min(left, 1.0), max(right, -1.0)
    if not min(SPECK_WIDTH, SPECK_LINE_WIDTHS * line_width) <= left - right <= WIDEST_RUN:
        return best
    return (left + right) / 2 if abs(left + right) / 2 < abs(best) else best


def forget(history: Array) -> None:
    for k in range(len(history)):
        history[k] = 0.0 if k < LAST_OFFSETS else UNSEEN


def read_bin(found: Array, history: Array, one_hot: Array) -> None:
    if found[0] != UNSEEN:
        history[SIDE] = 1.0 if found[0] >= 0 else -1.0
        active = 1 + min(int((found[0] + 1) * BINS / 2), BINS - 1)
    else:
        active = BINS + 1 if history[SIDE] > 0 else 0
    for k in range(BINS + 2):
        one_hot[k] = k == active


def read_rows(
    vehicle: Record,
    found: Array,
    command: tuple[float, float],
    period_s: float,
    history: Array,
    parts: tuple[Array, Array, Array, Array],
) -> None:
    """`command` is the last one sent. The parts are offsets, seen, shifts and recent."""
    offsets, seen, shifts, recent = parts
    gain, nearest = SHIFT_GAIN * vehicle.period_s / period_s, history[SIDE]
    for k in range(len(offsets)):
        now, before = found[k], history[LAST_OFFSETS + k]
        shows = now != UNSEEN
        seen[k] = shows
        offsets[k] = now if shows else 0.0
        shifts[k] = min(max(gain * (now - before), -1.0), 1.0) if shows and before != UNSEEN else 0.0
        nearest = now if shows else nearest
        history[LAST_OFFSETS + k] = now
    history[SIDE] = nearest
    # No speed is measured, so this is the speed that the vehicle will have when the next command bites.
    change = (command[0] - history[SPEED]) * period_s / (period_s + vehicle.lag_s)
    most = (vehicle.max_accel_mps2 or np.inf) * period_s
    history[SPEED] += min(max(change, -most), most)
    recent[0] = command[0] / vehicle.max_speed_mps
    recent[1] = command[1] / vehicle.max_turn_radps
    recent[2] = history[LAST_W] / vehicle.max_turn_radps
    recent[3] = history[SPEED] / vehicle.max_speed_mps
    recent[4] = nearest
    history[LAST_W] = command[1]


class RowReader:
    """Finds the line in a frame, looking only at the pixels under the rows."""

    def __init__(self, vehicle: Vehicle, rows: tuple[int, ...], camera: Camera) -> None:
        """The rows lie on the ground where the vehicle's own camera has them; `camera` took the frames."""
        ahead_m, half_m = row_geometry(vehicle, rows)
        left_m = camera_of(vehicle).y_m + half_m[:, None] * (1 - (2 * np.arange(SAMPLES) + 1) / SAMPLES)
        self._ground = np.stack(np.broadcast_arrays(ahead_m[:, None], left_m), axis=-1)
        self._line_widths = (scales_of(vehicle).line_width_m / half_m).tolist()
        self._camera = camera
        self._size, self._pixels = (0, 0), np.zeros(0, np.int16)

    def pixels(self, size: Size) -> Array:
        """The column and row of each sample, in an image of that size."""
        if size != self._size:
            exact = np.nan_to_num(ground_to_pixel(self._camera, self._ground, size), nan=-1)
            self._pixels, self._size = exact.round().clip(-1, size).astype(np.int16), size
        return self._pixels

    def read(self, frame: Array) -> list[float]:
        """The line's offset in each row, or UNSEEN."""
        pixels = self.pixels((frame.shape[1], frame.shape[0]))
        hsv = cv2.cvtColor(cv2.remap(frame, pixels, np.empty(0), cv2.INTER_NEAREST), cv2.COLOR_RGB2HSV)
        mask = cv2.bitwise_or(*(cv2.inRange(hsv, np.array(low), np.array(high)) for low, high in REDS))
        mask = cv2.medianBlur(mask.reshape(1, -1), 3).reshape(mask.shape)  # drops and fills single pixels
        rows, edges = np.nonzero(np.diff(mask > 0, axis=1, prepend=False, append=False))
        found = [UNSEEN] * len(mask)
        runs = (1 - 2 * edges / SAMPLES).reshape(-1, 2).tolist()
        for row, (left, right) in zip(rows[::2].tolist(), runs, strict=True):
            found[row] = central_offset(found[row], left, right, self._line_widths[row])
        return found


class LineObserver(Observer):
    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        super().__init__(interface, period_s, camera)
        vehicle = interface.vehicle
        rows = LineOptions(**interface.options).observed_rows()
        self._reader = RowReader(vehicle, rows, camera or camera_of(vehicle))
        self._max_blind_m = BLIND_M * scales_of(vehicle).length
        self._history = np.zeros(HISTORY_SIZE, np.float32)
        self.reset()

    def reset(self) -> None:
        forget(self._history)
        self._command = (0.0, 0.0)
        self._blind_s, self._blind_m = BLIND_S, 0.0  # so the vehicle waits until it first sees a line

    def observe(self, *, image: Any) -> Observation:
        found = np.array(self._reader.read(rgb_image(image)), np.float32)
        if (found != UNSEEN).any():
            self._blind_s = self._blind_m = 0.0
        else:
            self._blind_s += self.period_s
            self._blind_m += self.period_s * self._command[0]
        observation = self.interface.blank_observation(1)
        if "bin" in observation:
            read_bin(found, self._history, observation["bin"][0])
        else:
            offsets, seen, shifts, recent = (observation[name][0] for name in ROW_PARTS)
            parts = offsets, seen, shifts, recent
            read_rows(self.interface.vehicle, found, self._command, self.period_s, self._history, parts)
        return observation

    def command(self, action: Array) -> tuple[float, ...]:
        lost = self._blind_s >= BLIND_S or self._blind_m >= self._max_blind_m
        self._command = (0.0, 0.0) if lost else (float(action[0]), float(action[1]))
        return self._command
