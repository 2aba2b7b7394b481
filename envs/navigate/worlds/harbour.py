"""Close quarters for a boat that trains on the lake: pontoons, piles, a breakwater and quays by the goal.

Lengths are in the boat's widths.
"""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, uniform
from tiller.envs.navigate.worlds import open_ground

EXPOSURE = 0.3  # the share of the lake's wind and current that reaches it
TRIPS = (3.0, 22.0)
MOST_STREWN, MOST_QUAYS = 6, 2
MOST_SOLIDS = MOST_STREWN + MOST_QUAYS + 1
BREAKWATER_SHARE, ENTRANCES, ENTRANCE_OFFSET = 0.45, (1.9, 5.0), 8.0


@kernel
def place(env: Record, shapes: Array, vehicle: Record, rules: Record) -> None:
    stream, width_m = env.layout, vehicle.width_m
    distance_m = max(uniform(stream, TRIPS[0], TRIPS[1]) * width_m, 1.2 * rules.goal_radius_m)
    open_ground.set_out(env, vehicle, rules, distance_m)
    if uniform(stream, 0, 1) < BREAKWATER_SHARE and distance_m > 7 * width_m:
        yaw = math.pi / 2 + uniform(stream, -0.5, 0.5)
        middle_m, gap_m = (
            uniform(stream, -1, 1) * ENTRANCE_OFFSET * width_m,
            uniform(stream, ENTRANCES[0], ENTRANCES[1]) * width_m,
        )
        x = uniform(stream, 0.4, 0.6) * distance_m
        for side in (-1.0, 1.0):
            half_m = uniform(stream, 6, 16) * width_m
            along_m = middle_m + side * (gap_m / 2 + half_m)
            _wall(
                env,
                shapes,
                vehicle,
                x + along_m * math.cos(yaw),
                env.y + along_m * math.sin(yaw),
                half_m,
                yaw,
            )
    else:
        open_ground.strew(env, shapes, vehicle, integer(stream, MOST_STREWN + 1))
    bearing = uniform(stream, -1.8, 0.0)
    for _ in range(integer(stream, MOST_QUAYS + 1)):
        off_m, half_m = uniform(stream, 1.7, 3) * vehicle.radius_m, uniform(stream, 2, 12) * width_m
        x, y = env.goal_x + off_m * math.cos(bearing), env.goal_y + off_m * math.sin(bearing)
        _wall(env, shapes, vehicle, x, y, half_m, bearing + math.pi / 2)
        bearing += uniform(stream, 1.0, 1.8)
    if not integer(stream, 3):  # casting off from a quay, on a heading that clears it
        side = 2.0 * integer(stream, 2) - 1
        yaw, off_m = (
            env.heading - side * uniform(stream, -0.2, 1.5),
            uniform(stream, 1.5, 2.5) * vehicle.radius_m,
        )
        x, y = env.x + side * off_m * math.sin(yaw), env.y - side * off_m * math.cos(yaw)
        _wall(env, shapes, vehicle, x, y, uniform(stream, 2, 6) * width_m, yaw)


@kernel
def _wall(env: Record, shapes: Array, vehicle: Record, x: float, y: float, half_m: float, yaw: float) -> None:
    """It is left out if it would crowd either end of the trip."""
    open_ground.add_block(env, shapes, x, y, half_m, uniform(env.layout, 0.1, 0.3) * vehicle.width_m, yaw)
    open_ground.drop_if_crowding(env, shapes, vehicle)
