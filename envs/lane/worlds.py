"""The built-in towns, and Duckietown's map files in each dialect."""

import difflib
import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.common.toml_file import ANY_CASE, lower_keys
from tiller.common.yaml_file import read_yaml
from tiller.envs.core.arrays import Array
from tiller.envs.lane.layered_map import is_layered, read_layers
from tiller.envs.lane.objects import KINDS, PART, build_object
from tiller.envs.lane.options import TILE_M
from tiller.envs.lane.road import (
    ASPHALT,
    COMPASS,
    CROSSING,
    EXITS,
    FLOOR,
    GRASS,
    LEFT,
    MAX_TILES_A_SIDE,
    RIGHT,
    STRAIGHT_ON,
)

MAX_OBJECTS = 1000
MAX_LENGTH = 1e4  # in metres or tiles
LOOPS_TILES_A_SIDE = 9
MISSPELLING_LIKENESS = 0.7

GROUNDS = {"asphalt": ASPHALT, "grass": GRASS, "floor": FLOOR, "empty": FLOOR}
ROADS = {
    "straight": (STRAIGHT_ON,),
    "curve_left": (LEFT,),
    "curve_right": (RIGHT,),
    "3way_left": (STRAIGHT_ON, LEFT),
    "3way_right": (STRAIGHT_ON, RIGHT),
    "4way": (STRAIGHT_ON, LEFT, RIGHT),
}
# duckietown-world's slots for signs, in tiles from a tile's south-west corner.
_FAR, _NEAR = 0.09, 0.035
SLOTS = [complex(*pair) * 1j**turns for turns in range(4) for pair in ((_FAR, _NEAR), (_NEAR, _FAR))]

BUILT_IN: dict[str, dict[str, Any]] = {
    "straight": {"tiles": [["straight/E"] * 36], "start_tile": (0, 0)},
    "small-loop": {
        "tiles": [
            ["curve_left/W", "straight/W", "curve_left/N"],
            ["straight/S", "asphalt", "straight/N"],
            ["curve_left/S", "straight/E", "curve_left/E"],
        ]
    },
}

Number = Annotated[float, Field(ge=-MAX_LENGTH, le=MAX_LENGTH)]
Size = Annotated[float, Field(gt=0, le=MAX_LENGTH)]
Point = Annotated[list[Number], Field(min_length=2, max_length=3)]


@dataclass(frozen=True)
class Town:
    """Metres are measured from the map's south-west corner, with x east and y north."""

    tiles: Array  # a grid, as road.py describes
    tile_m: float
    generated: bool = False  # each episode lays out the tiles afresh
    parts: Array = field(default_factory=lambda: np.zeros(0, PART))
    start_column: int = -1  # -1 is any
    start_row: int = -1
    posed: bool = False  # the start is exactly this pose of the axle
    start_x: float = 0.0
    start_y: float = 0.0
    start_heading: float = 0.0


class _Entry(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspellings(cls, table: Any) -> Any:
        """Maps carry keys for other programs, so only one that is nearly a missing key of ours is refused."""
        if isinstance(table, dict):
            ours = {it.alias or name for name, it in cls.model_fields.items()}
            for key in sorted(table.keys() - ours):
                if near := difflib.get_close_matches(key, ours - table.keys(), 1, MISSPELLING_LIKENESS):
                    raise ValueError(f"{key}: unknown key; is it {near[0]}?")
        return table


class _Transform(_Entry):
    p: Point = [0.0, 0.0]
    theta: Number = 0.0
    theta_deg: Number = 0.0


class _Pose(_Entry):
    transform: _Transform = Field(alias="~se2transform")


class _Place(_Entry):
    tile: tuple[Number, Number]
    relative: _Pose


class _Attach(_Entry):
    tile: tuple[Number, Number]
    slot: Annotated[int, Field(ge=0, lt=len(SLOTS))]


class _TagSize(_Entry):
    size: Size


class _Tag(_Entry):
    instance: _TagSize = Field(alias="~taginstance")


class _Object(_Entry):
    kind: Annotated[str, ANY_CASE]
    pos: Point | None = None
    rotate: Number = 0.0
    pose: _Pose | None = None
    place: _Place | None = None
    attach: _Attach | None = None
    height: Size | None = None
    scale: Size | None = None
    tag: _Tag | None = None


class _Map(_Entry):
    tiles: Annotated[list[list[Any]], Field(min_length=1)]
    tile_size: Annotated[float, Field(ge=0.1, le=100)] = TILE_M
    objects: list[Any] | dict[Any, Any] | None = None
    start_tile: tuple[int, int] | None = None
    start_pose: tuple[tuple[Number, Number, Number], Number] | None = None


def load_town(world: str, tile_m: float) -> Town:
    """`tile_m` is for the built-in worlds; a map file gives its own."""
    if world == "loops":
        return Town(np.zeros((LOOPS_TILES_A_SIDE + 2,) * 2, np.uint8), tile_m, generated=True)
    if world in BUILT_IN:
        return _town(_Map.model_construct(tile_size=tile_m, **BUILT_IN[world]))
    path = named_file("world", world, ["loops", *BUILT_IN])
    layered = is_layered(path)
    content = None if layered else read_yaml(path)
    with located(world):
        if layered:
            content = read_layers(path.parent)
        if not isinstance(content, dict):
            raise UserError("a Duckietown map has the keys tiles and tile_size")
        return _town(_Map.model_validate(lower_keys(content)))


def _town(plan: _Map) -> Town:
    codes, tile_m = _codes(plan.tiles), plan.tile_size
    rows, columns = codes.shape
    entries = plan.objects if isinstance(plan.objects, dict) else dict(enumerate(plan.objects or (), start=1))
    if len(entries) > MAX_OBJECTS:
        raise UserError(f"it has {len(entries)} objects; the most is {MAX_OBJECTS}")
    parts = [np.zeros(0, PART)]
    for name, entry in entries.items():
        with located(f"object {name}"):
            parts.append(_parts(_Object.model_validate(entry), rows, tile_m))
    start: dict[str, Any] = {}
    if plan.start_tile:
        column, row = plan.start_tile
        if not (0 <= column < columns and 0 <= row < rows and codes[row, column] & EXITS):
            raise UserError(f"start_tile {list(plan.start_tile)} is not a road tile")
        start = {"start_column": column, "start_row": rows - 1 - row}
        if plan.start_pose:
            (east_m, _, south_m), heading = plan.start_pose
            x, y = column * tile_m + east_m, (rows - row) * tile_m - south_m
            start |= {"posed": True, "start_x": x, "start_y": y, "start_heading": heading}
    elif plan.start_pose:
        raise UserError("start_pose is measured within a tile, so it needs start_tile")
    return Town(np.pad(codes[::-1], 1), tile_m, parts=np.concatenate(parts, dtype=PART), **start)


def _codes(cells: list[list[Any]]) -> Array:
    width = len(cells[0])
    if max(len(cells), width) > MAX_TILES_A_SIDE:
        raise UserError(f"it is {width} x {len(cells)} tiles; the most is {MAX_TILES_A_SIDE} a side")
    codes = np.zeros((len(cells), width), np.uint8)
    for row, line in enumerate(cells):
        if len(line) != width:
            fault = "extra" if len(line) > width else "missing"
            raise UserError(
                f"row {row + 1}, column {min(len(line), width) + 1} is {fault}: "
                f"this row has {len(line)} tiles, and the first has {width}"
            )
        for column, cell in enumerate(line):
            kind, slash, letter = (word.strip() for word in str(cell).lower().partition("/"))
            letter = letter.upper() if slash else "E"
            if kind not in GROUNDS | ROADS or letter not in COMPASS:
                raise UserError(
                    f"row {row + 1}, column {column + 1}: unknown tile {cell!r}; a tile is one of "
                    f"{', '.join(ROADS | GROUNDS)}, perhaps followed by /N, /E, /S or /W"
                )
            if kind in GROUNDS:
                codes[row, column] = GROUNDS[kind]
            else:
                exits = sum(1 << (COMPASS.index(letter) + turn) % 4 for turn in (2, *ROADS[kind]))
                codes[row, column] = exits | CROSSING * (len(ROADS[kind]) > 1)
    if not (codes & EXITS).any():
        raise UserError("it has no road tile")
    return codes


def _parts(thing: _Object, rows: int, tile_m: float) -> Array:
    kind = "sign" if thing.kind.startswith("sign") else thing.kind
    if kind not in KINDS:
        raise UserError(f"unknown kind {thing.kind!r}; the kinds are {', '.join(KINDS)}")
    if thing.height and thing.scale:
        raise UserError("give height or scale, not both")
    height_m = thing.height or KINDS[kind][0] * (thing.scale or 1.0)
    if kind == "floor_tag" and thing.tag:
        height_m = thing.tag.instance.size
    spot, heading, pose = 0j, math.radians(thing.rotate), thing.pose
    if thing.pos:
        spot, pose = complex(thing.pos[0], rows - thing.pos[1]) * tile_m, None
    elif thing.attach:
        spot = (complex(*thing.attach.tile) + SLOTS[thing.attach.slot]) * tile_m
    elif thing.place:
        spot, heading, pose = (complex(*thing.place.tile) + 0.5 + 0.5j) * tile_m, 0.0, thing.place.relative
    elif pose:
        heading = 0.0
    else:
        raise UserError("it needs pos, pose, place or attach")
    if pose:
        spot += complex(*pose.transform.p[:2]) * complex(math.cos(heading), math.sin(heading))
        heading += pose.transform.theta + math.radians(pose.transform.theta_deg)
    return build_object(kind, spot.real, spot.imag, heading, height_m)
