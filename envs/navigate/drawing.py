"""A Navigate environment for people: the chart, the camera and the lidar."""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.render.chart import BACKGROUND, BEAM, Chart
from tiller.envs.render.panel import INSET_PX, bars, with_panel

BAR_PX = 55


def compose(chart: Chart, nearness: Array, image: Array | None, caption: list[str]) -> Array:
    """The chart beside what the policy reads: its camera, and a bar for each lidar sector."""
    insets = [np.where(bars(nearness, BAR_PX)[..., None], BEAM, BACKGROUND)]
    if image is not None:
        insets.insert(0, cv2.resize(image, (INSET_PX, INSET_PX), interpolation=cv2.INTER_NEAREST))
    return with_panel(chart.image, insets, caption)
