"""A Car2D environment for people: the road from above, the camera's frame and the matrix."""

import numpy as np

from tiller.envs.car2d.options import AHEAD, BESIDE, OFF_ROAD, SIGHT_M
from tiller.envs.car2d.state import HALF_ROAD_M
from tiller.envs.core.arrays import Array, Record
from tiller.envs.render.chart import BACKGROUND, BEAM, GOAL, WAKE, WALL, Chart
from tiller.envs.render.panel import INSET_PX, bars, with_panel
from tiller.envs.vehicles import Vehicle, camera_of

FRAME_PX = (INSET_PX, 165)
VIEW_M = np.array([-0.8, -1.6, 2.4, 1.6])  # about the car's place along the road
BAR_PX = 60
VERGE = (110, 115, 125)


def road_chart(env: Record, shapes: Array, scale: float, bounds: Array | None = None) -> Chart:
    """By default, from the start to the finish."""
    if bounds is None:
        bounds = VIEW_M * scale * (1, 1, 0.3, 1) + (0, 0, env["finish_x"], 0)
    chart = Chart(bounds)
    ends, half_m = (bounds[0] - scale, bounds[2] + scale), HALF_ROAD_M * scale
    chart.lines(np.array([[(x, env["start_y"]) for x in ends]]), WAKE)
    if not env["open"]:
        chart.lines(np.array([[(x, y) for x in ends] for y in (-half_m, half_m)]), WALL, 2)
    chart.lines(np.array([[(env["finish_x"], -half_m), (env["finish_x"], half_m)]]), GOAL, 2)
    chart.shapes(shapes[: env["shape_count"]], WALL)
    return chart


def chart_of(env: Record, shapes: Array, vehicle: Vehicle, scale: float, fan: Array) -> Chart:
    chart = road_chart(env, shapes, scale, VIEW_M * scale + (env["x"], 0, env["x"], 0))
    camera = camera_of(vehicle)
    outline = np.concatenate([[0], SIGHT_M * scale * (fan[0] + 1j * fan[1]), [0]])
    outline += complex(camera.x_m, camera.y_m)
    outline = complex(env["x"], env["y"]) + complex(env["cos"], env["sin"]) * outline
    chart.lines(np.stack([outline.real, outline.imag], axis=1)[None], BEAM)
    chart.vehicle(env, vehicle)
    return chart


def compose(chart: Chart, photograph: Array, matrix: Array, caption: list[str]) -> Array:
    """Under the frame, a bar for each strip: obstacles ahead rise, and those alongside hang down."""
    inset = np.full((BAR_PX + BAR_PX // 2, INSET_PX, 3), BACKGROUND, np.uint8)
    inset[bars(matrix[OFF_ROAD].round(), len(inset))] = VERGE
    inset[:BAR_PX][bars(matrix[AHEAD], BAR_PX)] = BEAM
    inset[BAR_PX:][bars(matrix[BESIDE], BAR_PX // 2)[::-1]] = WAKE
    return with_panel(chart.image, [photograph, inset], caption)
