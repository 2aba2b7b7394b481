"""One frame of a replay: the scan from above, and where each command would take the vehicle."""

import cmath
import math
import textwrap
from collections.abc import Sequence

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.navigate.scan import clean_scan, scan_points
from tiller.envs.render.chart import BACKGROUND, GOAL, WALL, Chart
from tiller.envs.render.panel import INSET_PX, with_panel
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.hardware.recordings.playback import Decision

VIEW_PX, VIEW_RADII = 480, 20.0
ARC_RADII = 6.0  # how far an arc runs at top speed
RECORDED, POLICY, GUARDED = (150, 150, 150), (30, 110, 230), (220, 50, 50)
CAPTION_LETTERS = 28
UP = 1j  # the vehicle faces up the picture


def draw(decision: Decision, vehicle: Vehicle, began_s: float) -> Array:
    rows = [("policy", decision.action, POLICY)]
    if decision.recorded is not None:
        rows.insert(0, ("recorded", tuple(decision.recorded), RECORDED))
    if decision.allowed != decision.action:
        rows.append(("guard", decision.allowed, GUARDED))
    key = np.full((20 * 3, INSET_PX, 3), BACKGROUND, np.uint8)
    for number, (name, command, colour) in enumerate(rows):
        for text, left in ((name, 0), ("  ".join(f"{it:+.2f}" for it in command), 80)):
            cv2.putText(
                key, text, (left, 14 + 20 * number), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA
            )
    if "ranges" in decision.readings:
        view = _from_above(decision, vehicle, rows)
    else:
        height, width = decision.readings["image"].shape[:2]
        view = cv2.resize(decision.readings["image"], (2 * round(VIEW_PX * width / height / 2), VIEW_PX))
    caption = [f"{decision.time_s - began_s:.1f} s", *textwrap.wrap(decision.reason or "", CAPTION_LETTERS)]
    return with_panel(view, [key], caption)


def _from_above(
    decision: Decision, vehicle: Vehicle, rows: Sequence[tuple[str, tuple[float, ...], tuple[int, ...]]]
) -> Array:
    lidar, readings = lidar_of(vehicle), decision.readings
    reach_m = min(VIEW_RADII * vehicle.radius_m, lidar.range_m)
    chart = Chart(np.array([-reach_m, -reach_m, reach_m, reach_m]), VIEW_PX)
    points = scan_points(lidar, *clean_scan(vehicle, readings["ranges"], readings["angles"]))
    chart.lines(_upright(points[np.abs(points) < 2 * reach_m, None].repeat(2, axis=1)), WALL, 3)
    distance, bearing = readings["goal"]
    goal = cmath.rect(min(distance, 0.97 * reach_m), bearing)  # a far one shows at the edge
    chart.disc(_upright(np.array(goal)), reach_m / 30, GOAL, 2)
    chart.vehicle({"x": 0, "y": 0, "cos": UP.real, "sin": UP.imag}, vehicle)
    times_s = np.linspace(0, ARC_RADII * vehicle.radius_m / vehicle.max_speed_mps, 24)
    for _, (v, w), colour in rows:
        turned = np.clip(w * times_s, -math.pi, math.pi)
        arc = v * (turned / w if w else times_s) * np.sinc(turned / math.tau) * np.exp(0.5j * turned)
        chart.lines(_upright(vehicle.pivot_m + arc[None]), colour, 2)
    return chart.image


def _upright(points: Array) -> Array:
    return np.stack([(points * UP).real, (points * UP).imag], axis=-1)
