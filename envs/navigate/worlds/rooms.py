"""The paper's sites. Its figures are not available, so they are rebuilt from its text."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.site import Site
from tiller.envs.physics.shapes import CONE, CUBE, CYLINDER, SHAPE, SPHERE

LEG_TIME_S = 100.0
FIXED_COLOURS = ((214, 69, 65), (240, 176, 48), (62, 160, 92), (150, 92, 190))


@dataclass(frozen=True)
class Room:
    """A walled rectangle, in the boat's metres and seconds. Trips run along y."""

    width_m: float
    length_m: float
    obstacles: int = 0  # drawn afresh for each episode
    irregular: bool = False
    moving: bool = False
    water: bool = False
    leg_time_s: float = LEG_TIME_S
    fixed: tuple[tuple[int, float, float, float], ...] = ()  # kind, x, y, half-width
    start: tuple[float, float, float] | None = None
    goals: tuple[tuple[float, float], ...] = ()


_CHANNEL = Room(1.4, 3, start=(0.7, 0.5, math.pi / 2), goals=((0.7, 2.5),))
ROOMS = {
    "field": Room(5, 5, 8),
    "scene1": Room(4, 4, 5),
    "scene2": Room(4, 4, 5, irregular=True),
    "scene3": Room(4, 4, 5, water=True),
    "scene4": Room(4, 4, 5, irregular=True, water=True),
    # The paper's waypoints, with the origin moved from the centre to a corner.
    "tour": Room(
        5,
        5,
        start=(0.5, 0.5, 0.0),
        goals=((4.5, 0.5), (4.5, 4.5), (0.5, 4.5), (1.5, 2.5)),
        fixed=(
            (CONE, 1.7, 0.45, 0.22),
            (CUBE, 3.2, 1.3, 0.25),
            (CONE, 4.4, 2.3, 0.28),
            (SPHERE, 3.3, 3.2, 0.3),
            (CYLINDER, 2.6, 4.5, 0.22),
            (CUBE, 0.9, 3.4, 0.16),
            (SPHERE, 2.3, 2.0, 0.2),
            (CYLINDER, 0.8, 1.6, 0.25),
        ),
    ),
    # Each gap is 0.35 m wider than the boat's 0.19 m beam.
    "channel1": replace(_CHANNEL, fixed=((SPHERE, 0.7, 1.5, 0.16),)),
    # Each obstacle stands 0.4 m from an edge.
    "channel2": replace(_CHANNEL, fixed=((SPHERE, 0.55, 1.15, 0.15), (SPHERE, 0.85, 1.9, 0.15))),
    "pool": Room(5, 10, 12, leg_time_s=200),
    "pool-moving": Room(5, 10, 12, moving=True, leg_time_s=200),
}


def room_site(room: Room, scale: float) -> Site:
    corners = scale * np.array([(0, 0), (room.width_m, 0), (room.width_m, room.length_m), (0, room.length_m)])
    site = Site(np.hstack([corners, np.roll(corners, -1, axis=0)]))
    if room.start is None:
        return site
    return replace(
        site, starts=np.array([room.start]) * [scale, scale, 1], goals=scale * np.array([room.goals])
    )


def fixed_shapes(room: Room, scale: float) -> Array:
    shapes = np.zeros(len(room.fixed), SHAPE)
    for shape, (kind, x, y, half) in zip(shapes, room.fixed, strict=True):
        shape["kind"], shape["colour"], shape["cos"] = kind, FIXED_COLOURS[kind], 1
        shape["x"], shape["y"], shape["height_m"] = scale * x, scale * y, 2 * scale * half
        shape["half_x"] = shape["half_y"] = scale * half
    return shapes
