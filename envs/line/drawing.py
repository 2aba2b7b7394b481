"""A FollowLine environment for people: the camera with the rows that are read, and the circuit."""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.line.camera import RED
from tiller.envs.line.observation import SAMPLES, UNSEEN
from tiller.envs.render.chart import HULL, Chart
from tiller.envs.render.panel import INSET_PX

VIEW_SIZE = (480, 360)
SEEN, LOST = (90, 230, 120), (150, 150, 150)
DOT_SHARE = 0.02  # the car's radius on the chart, of the circuit's extent


def mark_rows(view: Array, row_pixels: Array, found: Array) -> None:
    for pixels, offset in zip(row_pixels.astype(np.int32), found, strict=True):
        cv2.polylines(view, [pixels[(pixels >= 0).all(axis=1)]], False, LOST if offset == UNSEEN else SEEN)
        if offset != UNSEEN:
            cv2.circle(view, pixels[int((1 - offset) / 2 * (SAMPLES - 1))].tolist(), 4, SEEN, -1, cv2.LINE_AA)


def chart_of(env: Record, line: Array) -> Chart:
    dot_m = DOT_SHARE * np.ptp(line, axis=0).max()
    chart = Chart(np.concatenate([line.min(axis=0) - dot_m, line.max(axis=0) + dot_m]), INSET_PX)
    chart.lines(np.vstack([line, line[0]])[None], RED, 2)
    chart.disc(np.array([env["x"], env["y"]]), dot_m, HULL)
    return chart
