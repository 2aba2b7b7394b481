"""The layout of every task's picture: a view, and beside it a panel of insets over a caption."""

from collections.abc import Sequence

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.render.chart import BACKGROUND

INSET_PX = 220  # the usual width
MARGIN_PX = 10
LINE_PX = 18
INK = (235, 235, 235)


def with_panel(view: Array, insets: Sequence[Array], caption: Sequence[str]) -> Array:
    """Insets are RGB or grey, and the widest sets the panel's width."""
    width = max(inset.shape[1] for inset in insets) + 2 * MARGIN_PX
    panel, top = np.full((len(view), width, 3), BACKGROUND, np.uint8), MARGIN_PX
    for inset in insets:
        panel[top : top + len(inset), MARGIN_PX : MARGIN_PX + inset.shape[1]] = np.atleast_3d(inset)
        top += len(inset) + MARGIN_PX
    for number, line in enumerate(caption):
        baseline = MARGIN_PX, top + MARGIN_PX + number * LINE_PX
        cv2.putText(panel, line, baseline, cv2.FONT_HERSHEY_SIMPLEX, 0.45, INK, 1, cv2.LINE_AA)
    return np.hstack([view, panel])


def bars(shares: Array, height_px: int) -> Array:
    """Which pixels of an inset lie under a bar for each share, from right to left."""
    columns = shares[::-1][np.arange(INSET_PX) * len(shares) // INSET_PX]
    return np.asarray(np.arange(height_px, 0, -1)[:, None] - 0.5 < height_px * columns)
