"""A FollowLine environment for people: the camera with the rows that are read, and the circuit."""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.render.chart import HULL, MAP_PX, WALL, Chart
from tiller.envs.render.panel import INSET_PX

VIEW_SIZE = (480, 360)
SEEN, ROW = (90, 230, 120), (150, 150, 150)
DOT_SHARE = 0.02  # the car's radius on the chart, of the circuit's extent


def mark_rows(view: Array, row_pixels: Array, line_pixels: Array) -> None:
    cv2.polylines(view, list(row_pixels), False, ROW)
    for pixel in np.nan_to_num(line_pixels).round().astype(int).tolist():
        cv2.circle(view, pixel, 4, SEEN, -1, cv2.LINE_AA)


def circuit_chart(line: Array, size_px: int = MAP_PX) -> Chart:
    margin_m = DOT_SHARE * np.ptp(line, axis=0).max()
    chart = Chart(np.concatenate([line.min(axis=0) - margin_m, line.max(axis=0) + margin_m]), size_px)
    chart.lines(np.vstack([line, line[0]])[None], WALL, 2)
    return chart


def chart_of(env: Record, line: Array) -> Chart:
    chart = circuit_chart(line, INSET_PX)
    chart.disc(np.array([env["x"], env["y"]]), DOT_SHARE * np.ptp(line, axis=0).max(), HULL)
    return chart
