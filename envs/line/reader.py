"""Finding tape in a frame, looking only at the pixels under the rows.

Tape is a stripe with two sharp edges, which soft shadows and glare lack. A line is stripes that join up
from row to row, which specks, seams and furniture do not.
"""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.line.options import ROWS
from tiller.envs.line.scales import row_geometry, scales_of
from tiller.envs.line.tape import TAPES, Tape
from tiller.envs.render.projection import Size, ground_to_pixel, in_image
from tiller.envs.vehicles import Camera, Vehicle, camera_of

UNSEEN = 2.0  # in place of an offset: further from the centre than any line that shows
SAMPLES = 640  # across a row
# A stripe is measured as offsets are, so a whole row is 2 wide.
SPECK_WIDTH, SEAM_WIDTH = 0.02, 0.06  # a floor has far more dark and light seams than coloured specks
SPECK_LINE_WIDTHS = 0.3
WIDEST_RUN = 1.9  # more is a line that crosses ours
WIDEST_LINE_WIDTHS = 7.0
FAR_WIDTH = 0.2  # passes in any row: a small error in pitch brings a far one much nearer
EDGE_LINE_WIDTHS, WIDEST_EDGE_SAMPLES = 0.3, 12  # an edge is the step between means over this, to each side
FLOOR_RANK = 0.35  # among a row's samples, from the least like tape
RIVAL_SHARE = 0.7  # of the strongest stripe's contrast in its row, for another to count
FADED_SHARE = 0.45  # of the line's contrast, for a stripe to count
STEEPEST_LINK = 1.5  # metres across for each metre ahead, between rows
# To set off, a vehicle needs this many rows joined, over this many line widths. To go on, it needs two.
STARTING_ROWS, STARTING_LINE_WIDTHS = 5, 4.0
ENTERING_ROWS, ENTERING_OFFSET = 2, 0.5  # and the line comes into view in the nearest rows or at the side
EVEN_WIDTHS = 2.0  # and they are as wide as each other, to within this factor
CONTRAST_MEMORY = 0.8  # a frame


class Stripe(NamedTuple):
    row: int  # from near to far
    left: float
    right: float
    contrast: float

    @property
    def offset(self) -> float:
        return (self.left + self.right) / 2


class Reading(NamedTuple):
    offsets: list[float]  # the line's in each row that was asked for, or UNSEEN
    contrast: float  # the line's, to give to the next reading
    joined: list[Stripe]  # the best chain of stripes, from near to far
    certain: bool  # whether that is surely a line


def central_offset(best: float, left: float, right: float, line_width: float) -> float:
    """The middle of a stripe, if it could be the line and is nearer the centre than `best`."""
    left, right = min(left, 1.0), max(right, -1.0)
    if not min(SPECK_WIDTH, SPECK_LINE_WIDTHS * line_width) <= left - right <= WIDEST_RUN:
        return best
    return (left + right) / 2 if abs(left + right) / 2 < abs(best) else best


def _paired_edges(steps: Array) -> Iterator[tuple[int, int, int, float]]:
    """The row, the two places and the lesser size of each rise and the like fall that follows it."""
    signed = np.vstack([steps, -steps])
    peaks = (signed >= cv2.dilate(signed, np.ones((1, 7), np.uint8))) & (signed >= 1)
    rows, places = np.nonzero(peaks[: len(steps)] | peaks[len(steps) :])
    last_row, first, rise = -1, 0, 0.0
    for row, place, step in zip(rows.tolist(), places.tolist(), steps[rows, places].tolist(), strict=True):
        rise, last_row = rise if row == last_row else 0.0, row
        if step > rise / 2:
            first, rise = place, step
        elif -step > rise / 2 > 0:
            yield row, first, place, min(rise, -step)
            rise = 0.0


class RowReader:
    def __init__(self, vehicle: Vehicle, rows: Sequence[int], camera: Camera) -> None:
        """The rows lie on the ground where the vehicle's own camera has them; `camera` took the frames."""
        every_row = sorted({*ROWS, *rows}, reverse=True)
        self._asked = [every_row.index(row) for row in rows]
        ahead_m, half_m = row_geometry(vehicle, every_row)
        self._aside_m, self._width_m = camera_of(vehicle).y_m, scales_of(vehicle).line_width_m
        left_m = self._aside_m + half_m[:, None] * (1 - (2 * np.arange(SAMPLES) + 1) / SAMPLES)
        self._ground = np.stack(np.broadcast_arrays(ahead_m[:, None], left_m), axis=-1)
        self._ahead_m, self._half_m = ahead_m.tolist(), half_m.tolist()
        self._line_widths = (self._width_m / half_m).tolist()
        spans = (EDGE_LINE_WIDTHS * self._width_m / half_m * SAMPLES / 2).round().clip(2, WIDEST_EDGE_SAMPLES)
        self._spans = spans.astype(np.float32)[:, None]
        starts = np.arange(len(spans))[:, None] * (SAMPLES + 2 * WIDEST_EDGE_SAMPLES + 1)
        self._boundaries = starts + WIDEST_EDGE_SAMPLES + np.arange(SAMPLES + 1)
        self._before, self._after = (self._boundaries + sign * spans.astype(int)[:, None] for sign in (-1, 1))
        self._camera, self._size = camera, (0, 0)

    def pixels(self, size: Size) -> Array:
        """The column and row of each sample in an image of that size, for each row from near to far."""
        if size != self._size:
            exact = np.nan_to_num(ground_to_pixel(self._camera, self._ground, size), nan=-1)
            self._outside = ~in_image(exact, size)
            self._pixels, self._size = exact.round().clip(0, np.subtract(size, 1)).astype(np.int32), size
            self._flat = self._pixels[..., 1] * size[0] + self._pixels[..., 0]
        return self._pixels

    def points(self, offsets: Sequence[float]) -> Array:
        """Rows of (ahead, left), in metres, for the offsets that are seen."""
        seen = [(row, offset) for row, offset in zip(self._asked, offsets, strict=True) if offset != UNSEEN]
        return np.reshape(
            [(self._ahead_m[row], self._aside_m + it * self._half_m[row]) for row, it in seen], (-1, 2)
        )

    def read(self, frame: Array, tape: Tape, contrast: float = 0.0) -> Reading:
        """`contrast` is the last reading's, or 0 for the first."""
        stripes = self._stripes(self._sample(frame), tape)
        joined, certain = self._line(stripes, FADED_SHARE * contrast)
        if contrast and not certain:
            # On a rug or a paler tile the line loses its contrast all at once, and is still surely a line.
            faint, certain = self._line(stripes, FADED_SHARE**2 * contrast)
            joined, contrast = (faint, 0.0) if certain else (joined, contrast)
        if certain:
            now = sorted(it.contrast for it in joined)[len(joined) // 2]
            contrast = CONTRAST_MEMORY * contrast + (1 - CONTRAST_MEMORY) * now if contrast else now
        least = [FADED_SHARE * contrast] * len(self._half_m)
        for stripe in stripes:
            least[stripe.row] = max(least[stripe.row], RIVAL_SHARE * stripe.contrast)
        found = [UNSEEN] * len(least)
        for row, left, right, strength in stripes:
            if strength >= least[row]:
                found[row] = central_offset(found[row], left, right, self._line_widths[row])
        return Reading([found[row] for row in self._asked], contrast, joined, certain)

    def learn(self, frame: Array) -> Tape | None:
        """The tape of the line that the vehicle stands on, if one shows."""
        scores = {}
        for tape in TAPES.values():
            reading = self.read(frame, tape)
            if reading.certain and abs(reading.joined[0].offset) < ENTERING_OFFSET:
                scores[tape] = reading.contrast * len(reading.joined)
        return max(scores, key=scores.__getitem__, default=None)

    def _sample(self, frame: Array) -> Array:
        self.pixels((frame.shape[1], frame.shape[0]))
        return np.asarray(frame.reshape(-1, 3).take(self._flat, axis=0))

    def _stripes(self, samples: Array, tape: Tape) -> list[Stripe]:
        likeness = tape.likeness(samples)
        # Most of a row is floor, and so is all beyond the frame: a stripe that runs off it has two edges.
        likeness -= np.sort(likeness[:, ::16], axis=1)[:, round(FLOOR_RANK * SAMPLES / 16), None]
        likeness[self._outside] = 0
        margins = 0, 0, WIDEST_EDGE_SAMPLES + 1, WIDEST_EDGE_SAMPLES
        sums = np.cumsum(cv2.copyMakeBorder(likeness, *margins, cv2.BORDER_CONSTANT), axis=1)
        here = sums.take(self._boundaries)
        steps = (sums.take(self._after) - 2 * here + sums.take(self._before)) / self._spans
        narrowest = SPECK_WIDTH if tape.hue_deg is not None else SEAM_WIDTH
        stripes = []
        for row, first, last, contrast in _paired_edges(steps):
            width, line_width = 2 * (last - first) / SAMPLES, self._line_widths[row]
            # Floor between two marks of the opposite kind has the edges of tape, and not its colour.
            raised = here[row, last] - here[row, first] > contrast * (last - first) / 2
            if raised and min(narrowest, SPECK_LINE_WIDTHS * line_width) <= width <= max(
                WIDEST_LINE_WIDTHS * line_width, FAR_WIDTH
            ):
                stripes.append(Stripe(row, 1 - 2 * first / SAMPLES, 1 - 2 * last / SAMPLES, contrast))
        return stripes

    def _line(self, stripes: list[Stripe], least_contrast: float) -> tuple[list[Stripe], bool]:
        joined = self._best_chain([it for it in stripes if it.contrast >= least_contrast])
        return joined, self._is_line([it for it in joined if it.left < 1 and it.right > -1], joined)

    def _best_chain(self, stripes: list[Stripe]) -> list[Stripe]:
        """Stripes in rows at most two apart, each in reach of the last, with the most contrast in all."""
        chains: list[tuple[float, list[Stripe]]] = []
        for stripe in stripes:
            earlier = (it for it in chains if self._linked(it[1][-1], stripe))
            total, chain = max(earlier, default=(0.0, []))
            chains.append((total + stripe.contrast, [*chain, stripe]))
        return max(chains, default=(0.0, []))[1]

    def _linked(self, near: Stripe, far: Stripe) -> bool:
        if not 0 < far.row - near.row <= 2:
            return False
        across_m = far.offset * self._half_m[far.row] - near.offset * self._half_m[near.row]
        return bool(
            abs(across_m)
            < self._width_m / 2 + STEEPEST_LINK * (self._ahead_m[far.row] - self._ahead_m[near.row])
        )

    def _is_line(self, whole: list[Stripe], joined: list[Stripe]) -> bool:
        """`whole` are the joined stripes with both edges in the frame. The farthest row proves nothing."""
        whole = [it for it in whole if it.row < len(self._ahead_m) - 1]
        widths_m = [(it.left - it.right) * self._half_m[it.row] for it in whole]
        usual_m = statistics.median(widths_m or [0.0])
        whole = [
            it
            for it, width_m in zip(whole, widths_m, strict=True)
            if 1 / EVEN_WIDTHS < width_m / usual_m < EVEN_WIDTHS
        ]
        return (
            len(whole) >= STARTING_ROWS
            and self._ahead_m[whole[-1].row] - self._ahead_m[whole[0].row]
            >= STARTING_LINE_WIDTHS * self._width_m
            and (joined[0].row < ENTERING_ROWS or abs(joined[0].offset) > ENTERING_OFFSET)
        )
