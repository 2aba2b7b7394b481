"""A place to drive in: what stands still there, and the trips to make. Metres and radians."""

from dataclasses import dataclass, field

import numpy as np

from tiller.envs.core.arrays import Array

# Walking distance to a trip's goal, sampled on a square of cells round the trip. The centre of cell
# [row, column] is at (x + column * cell_m, y + row * cell_m). Every value is finite, inside walls too.
GUIDE_CELLS = 64
GUIDE = np.dtype(
    [
        ("x", np.float32),
        ("y", np.float32),
        ("cell_m", np.float32),
        ("distance_m", np.float32, (GUIDE_CELLS,) * 2),
    ]
)


# A walker is at these points at these times, and goes straight between them. Rows run by walker, then time.
WAYPOINT = np.dtype([("walker", np.int32), *((name, np.float64) for name in ("time_s", "x", "y"))])


@dataclass(frozen=True)
class Site:
    segments: Array  # a row of x1, y1, x2, y2 for each wall
    discs: Array = field(default_factory=lambda: np.zeros((0, 3)))  # x, y, radius
    # A trip is a start and its goals in turn. With none, each episode draws its own across the site.
    starts: Array = field(default_factory=lambda: np.zeros((0, 3)))  # x, y, heading
    goals: Array = field(default_factory=lambda: np.zeros((0, 1, 2)))  # trip, leg, (x, y)
    guides: Array = field(default_factory=lambda: np.zeros(0, GUIDE))  # one a trip, or none
    # Where each trip stays in a walled tile: that tile's first and last segment and disc, as slices.
    tiles: Array = field(default_factory=lambda: np.zeros((0, 4), np.int64))
    # The segments and discs that the lidar meets, where they are not those that the vehicle can touch.
    seen: tuple[Array, Array] | None = None
    actors: Array = field(default_factory=lambda: np.zeros(0, WAYPOINT))  # each repeats its walk
    missing: tuple[str, ...] = ()  # what a world names, and was left out for want of its file
    graded: bool = False  # the trips run from easy to hard, so early lessons take the first ones
    # These three are None to scale with the vehicle, or to go without.
    goal_radius_m: float | None = None
    time_limit_s: float | None = None
    optimal_time_s: float | None = None  # of the BARN score
