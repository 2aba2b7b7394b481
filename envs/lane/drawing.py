"""A Lane environment for people: the camera, the town from above and what the policy reads."""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.lane.options import FRAME_PX, STACKED_FRAMES
from tiller.envs.lane.road import EXITS, TURNS, has_lane, place
from tiller.envs.render.chart import MAP_PX, Chart
from tiller.envs.render.panel import with_panel
from tiller.envs.vehicles import Vehicle

VIEW_SIZE = (640, 480)
CHART_PX = 252
ROAD, LANE, OBJECT = (70, 70, 76), (150, 200, 150), (190, 120, 60)
CHART_TILES = 12  # the chart of a larger town follows the robot


def town_chart(
    tiles: Array, parts: Array, tile_m: float, size_px: int = MAP_PX, about: Array | None = None
) -> Chart:
    """The road tiles, the centre of every lane and the objects. A large town is cut `about` a point."""
    cells = np.argwhere(tiles & EXITS)[:, ::-1] - 1
    bounds = np.concatenate([cells.min(axis=0) - 0.5, cells.max(axis=0) + 1.5]) * tile_m
    if about is not None and (bounds[2:] - bounds[:2]).max() > CHART_TILES * tile_m:
        bounds = np.tile(about, 2) + np.array([-1, -1, 1, 1]) * CHART_TILES / 2 * tile_m
        cells = cells[(np.abs(cells - about // tile_m) <= CHART_TILES / 2 + 1).all(axis=1)]
    chart, lanes = Chart(bounds, size_px), []
    for cell in cells:
        exits = int(tiles[cell[1] + 1, cell[0] + 1])
        chart.box((cell + 0.5) * tile_m, np.full(2, tile_m / 2), 1.0, 0.0, ROAD)
        lanes += [
            cell + 0.5 + [place(share, 0.0, facing, turn)[:2] for share in np.linspace(0, 1, 6)]
            for facing in range(4)
            for turn in TURNS
            if has_lane(exits, facing, turn)
        ]
    chart.lines(np.array(lanes) * tile_m, LANE)
    for part in parts[parts["solid"]]:
        centre, halves = np.array([part["x"], part["y"]]), np.array([part["half_x"], part["half_y"]])
        chart.box(centre, halves, part["cos"], part["sin"], OBJECT)
    return chart


def chart_of(env: Record, tiles: Array, parts: Array, tile_m: float, vehicle: Vehicle) -> Chart:
    chart = town_chart(tiles, parts, tile_m, CHART_PX, np.array([env["x"], env["y"]]))
    pose = {"x": env["x"], "y": env["y"], "cos": np.cos(env["heading"]), "sin": np.sin(env["heading"])}
    chart.vehicle(pose, vehicle)
    return chart


def compose(view: Array, chart: Chart, reading: Array, caption: list[str]) -> Array:
    """`reading` is the observation's one part: a colour frame, or a stack of grey ones."""
    strip = reading if reading.shape[2] == 3 else np.hstack(list(reading.transpose(2, 0, 1)))
    zoom = CHART_PX / (STACKED_FRAMES * FRAME_PX)
    strip = cv2.resize(strip, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return with_panel(view, [chart.image, strip], caption)
