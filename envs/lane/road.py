"""Tiles and the lanes across them. Lengths are in tiles.

Sides count anticlockwise from east. A road tile's code has a bit set for each side that the road crosses.
A grid is indexed [row from the south, column], inside a border of floor one tile wide.
"""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.lane.options import LANE_CENTRE
from tiller.envs.physics.geometry import norm, rotate

MAX_TILES_A_SIDE = 128
FLOOR, ASPHALT, GRASS = 0, 16, 32
CROSSING = 64  # set as well on a tile with three or four exits
EXITS = 15  # the bits of a code that are sides
COMPASS = ("E", "N", "W", "S")  # the sides, as map files name them
EAST_OF = (1, 0, -1, 0)
NORTH_OF = (0, 1, 0, -1)
STRAIGHT_ON, LEFT, RIGHT = 0, 1, -1
TURNS = (STRAIGHT_ON, RIGHT, LEFT)  # in order of preference


@kernel
def exits_at(tiles: Array, column: int, row: int) -> int:
    inside = -1 <= row < tiles.shape[0] - 1 and -1 <= column < tiles.shape[1] - 1
    return int(tiles[row + 1, column + 1] & EXITS) if inside else 0


@kernel
def opens(exits: int, side: int) -> bool:
    return bool(exits >> (side % 4) & 1)


@kernel
def has_lane(exits: int, facing: int, turn: int) -> bool:
    """Whether a lane enters the tile heading for the side `facing`, and makes this turn."""
    return opens(exits, facing + 2) and opens(exits, facing + turn)


@kernel
def joined(tiles: Array, column: int, row: int, side: int) -> bool:
    """Whether the road runs on into the next tile on that side."""
    beyond = exits_at(tiles, column + EAST_OF[side % 4], row + NORTH_OF[side % 4])
    return opens(exits_at(tiles, column, row), side) and opens(beyond, side + 2)


@kernel
def lane_length(turn: int) -> float:
    return (0.5 + turn * LANE_CENTRE) * math.pi / 2 if turn else 1.0


@kernel
def locate(x: float, y: float, facing: int, turn: int) -> tuple[float, float, float]:
    """A point's offset to the left of a lane, the lane's direction there, and the share of it behind.

    The point is measured from the tile's centre, and the lane enters the tile heading for the side `facing`.
    """
    ahead, left = rotate(x, y, float(EAST_OF[facing]), -float(NORTH_OF[facing]))
    if not turn:
        return left + LANE_CENTRE, facing * math.pi / 2, ahead + 0.5
    outward = 0.5 - turn * left
    swept = math.atan2(ahead + 0.5, outward)
    offset = LANE_CENTRE + turn * (0.5 - norm(ahead + 0.5, outward))
    return offset, facing * math.pi / 2 + turn * swept, swept / (math.pi / 2)


@kernel
def place(share: float, offset: float, facing: int, turn: int) -> tuple[float, float, float]:
    """The inverse of `locate`: a point and the lane's direction there."""
    swept = abs(turn) * share * math.pi / 2
    ahead, left = share - 0.5, offset - LANE_CENTRE
    if turn:
        radius = 0.5 - turn * left
        ahead, left = radius * math.sin(swept) - 0.5, turn * (0.5 - radius * math.cos(swept))
    x, y = rotate(ahead, left, float(EAST_OF[facing]), float(NORTH_OF[facing]))
    return x, y, facing * math.pi / 2 + turn * swept


@kernel
def lane_ahead(env: Record, tiles: Array, distance: float, offset: float) -> tuple[float, float, float]:
    """The point this far along the lane and to its left, and how far the lane has turned left by then.

    Crossings ahead are taken as in TURNS, and a dead end is as far as it goes.
    """
    column, row, facing, turn = int(env.column), int(env.row), int(env.facing), int(env.turn)
    share, bend = env.share + distance / lane_length(turn), -env.share * turn * math.pi / 2
    while share > 1 and joined(tiles, column, row, facing + turn):
        bend, distance = bend + turn * math.pi / 2, (share - 1) * lane_length(turn)
        facing = (facing + turn) % 4
        column, row = column + EAST_OF[facing], row + NORTH_OF[facing]
        for turn in TURNS:
            if opens(exits_at(tiles, column, row), facing + turn):
                break
        share = distance / lane_length(turn)
    x, y, _ = place(min(share, 1.0), offset, facing, turn)
    return column + 0.5 + x, row + 0.5 + y, bend + min(share, 1.0) * turn * math.pi / 2
