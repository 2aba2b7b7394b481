"""Missions from a ground station: QGroundControl's .plan, and the .waypoints of Mission Planner and MAVProxy.

Places are east + i north, in metres from the mission's first waypoint.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat
from pydantic.alias_generators import to_camel

from tiller.common.errors import UserError, located
from tiller.common.files import read_text
from tiller.envs.core.arrays import Array
from tiller.hardware.runtime.fence import Fence

MAX_BYTES = 8 << 20
MAX_LEG_M, MAX_LENGTH_M = 10_000.0, 100_000.0
MAX_WAYPOINTS, MAX_FENCE_CORNERS = 10_000, 5000
METRES_PER_DEGREE = 111_318.845  # as ArduPilot has it
CIRCLE_CORNERS = 64
WAYPOINT, RETURN_TO_LAUNCH, CHANGE_SPEED = 16, 20, 178
GLOBAL_FRAMES = {0, 3, 5, 6, 10, 11}
# For a camera or its mount. They do not steer, and surveys are full of them.
CAMERA_COMMANDS = {*range(195, 198), *range(200, 207), 214, *range(530, 533), 1000, 2000, 2001, 2500, 2501}
UNDRIVABLE = {17: "a loiter", 18: "a loiter", 19: "a loiter", 21: "a landing", 22: "a takeoff", 177: "a jump"}
COLUMNS = 12

Degrees = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]


class Item(NamedTuple):
    number: int  # as the ground station shows it
    command: int
    frame: int
    params: list[float]  # four, then the latitude and the longitude; NaN is not given


@dataclass(frozen=True)
class Plan:
    origin: tuple[float, float]  # its latitude and longitude
    points: Array
    speeds_mps: Array  # the limit on the way to each point, and then on the way back
    returns: bool  # to where the drive began
    fence: Fence
    skipped: list[int]  # the numbers of the items for a camera


def place_of(latitude: float, longitude: float, origin: tuple[float, float]) -> complex:
    east = math.remainder(longitude - origin[1], 360) * math.cos(math.radians(latitude + origin[0]) / 2)
    return METRES_PER_DEGREE * complex(east, latitude - origin[0])


def degrees_of(place: complex, origin: tuple[float, float]) -> tuple[float, float]:
    latitude = origin[0] + place.imag / METRES_PER_DEGREE
    return latitude, origin[1] + place.real / METRES_PER_DEGREE / math.cos(
        math.radians(latitude + origin[0]) / 2
    )


class _Json(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


class _Item(_Json):
    command: int | None = None
    do_jump_id: int | None = None
    frame: int = 0
    params: list[float | None] = []
    coordinate: list[float | None] = []  # older files keep the last three parameters here
    complex_item_type: str = "item"
    transects: dict[str, Any] = Field({}, alias="TransectStyleComplexItem")


class _Polygon(_Json):
    polygon: Annotated[list[Degrees], Field(min_length=3)]
    inclusion: bool = True


class _Disc(_Json):
    center: Degrees
    radius: PositiveFloat


class _Circle(_Json):
    circle: _Disc
    inclusion: bool = True


class _Fence(_Json):
    polygons: list[_Polygon] = []
    circles: list[_Circle] = []
    polygon: list[Degrees] = []  # the one zone of older files


class _Items(_Json):
    items: list[_Item]


class _PlanFile(_Json):
    file_type: Literal["Plan"]
    mission: _Items
    geo_fence: _Fence = _Fence()


def read_plan(path: Path) -> Plan:
    text = read_text(path, MAX_BYTES).strip()
    with located(path):
        if text.upper().startswith("QGC WPL"):
            return _plan_of(list(_rows(text)), _Fence())
        try:
            table = json.loads(text)
        except (ValueError, RecursionError) as error:
            cause = (
                f"its JSON is damaged: {error}"
                if text.startswith("{")
                else "it is no .plan or .waypoints file"
            )
            raise UserError(cause) from None
        file = _PlanFile.model_validate(table)
        items: list[Item] = []
        _gather(file.mission.items, items)
        return _plan_of(items, file.geo_fence)


def _rows(text: str) -> Iterator[Item]:
    """Item 0 is home, which is not driven to."""
    for line, row in enumerate(text.splitlines()[1:], start=2):
        if not (cells := row.partition("#")[0].split()):
            continue
        try:
            number, _, frame, command = map(int, cells[:4])
            params = [float(cell) for cell in cells[4:]]
        except ValueError:
            params = []
        if len(params) != COLUMNS - 4:
            raise UserError(f"line {line}: an item is {COLUMNS} numbers, with tabs or spaces between")
        if number:
            yield Item(number, command, frame, params)


def _gather(entries: list[_Item], items: list[Item]) -> None:
    """A survey or a corridor scan holds the simple items that it stands for."""
    for entry in entries:
        number = entry.do_jump_id or (items[-1].number + 1 if items else 1)
        if entry.command is not None:
            given = [*entry.params, *entry.coordinate, *[None] * 6]
            items.append(
                Item(number, entry.command, entry.frame, [math.nan if it is None else it for it in given])
            )
        elif inner := entry.transects.get("Items"):
            _gather(_Items.model_validate({"items": inner}).items, items)
        else:
            raise UserError(
                f"item {number} cannot be driven: this {entry.complex_item_type} lists no waypoints"
            )


def _plan_of(items: list[Item], fence: _Fence) -> Plan:
    waypoints, speeds_mps, skipped, speed_mps, returns = [], [], [], math.inf, False
    for item in items:
        if item.command in CAMERA_COMMANDS:
            skipped.append(item.number)
        elif fault := "it comes after the return to launch" if returns else _fault_of(item):
            raise UserError(f"item {item.number} cannot be driven: {fault}")
        elif item.command == CHANGE_SPEED:
            asked = item.params[1]  # -1 is no change, and -2 the default
            speed_mps = asked if asked > 0 else math.inf if asked == -2 else speed_mps
        elif item.command == RETURN_TO_LAUNCH:
            returns = True
        else:
            waypoints.append(item)
            speeds_mps.append(speed_mps)
    if not waypoints:
        raise UserError("it has no waypoints")
    if len(waypoints) > MAX_WAYPOINTS:
        raise UserError(f"a mission may have {MAX_WAYPOINTS:,} waypoints at most")
    origin = waypoints[0].params[4], waypoints[0].params[5]
    points = np.array([place_of(it.params[4], it.params[5], origin) for it in waypoints])
    plan = Plan(origin, points, np.array([*speeds_mps, speed_mps]), returns, _zones(fence, origin), skipped)
    length_m = 0.0
    for item, start, end in zip(waypoints, [points[0], *points], points, strict=False):
        length_m += abs(end - start)
        if abs(end - start) > MAX_LEG_M or length_m > MAX_LENGTH_M:
            limits = f"{MAX_LEG_M / 1000:g} km a leg, or {MAX_LENGTH_M / 1000:g} km in all"
            raise UserError(f"item {item.number} cannot be driven: it is further than {limits}")
        if not plan.fence.allows_leg(start, end):
            fault = "the way to it crosses the fence" if plan.fence.allows(end) else "it is outside the fence"
            raise UserError(f"item {item.number} cannot be driven: {fault}")
    return plan


def _fault_of(item: Item) -> str | None:
    if item.command not in (WAYPOINT, RETURN_TO_LAUNCH, CHANGE_SPEED):
        what = UNDRIVABLE.get(item.command, "no waypoint, change of speed or return to launch")
        return f"it is {what} (command {item.command})"
    if item.command != WAYPOINT:
        return None
    latitude, longitude = item.params[4:6]
    if item.frame not in GLOBAL_FRAMES or not (
        abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    ):
        return "it has no latitude and longitude"
    return f"it asks for a wait of {item.params[0]:g} s" if item.params[0] > 0 else None


def _zones(fence: _Fence, origin: tuple[float, float]) -> Fence:
    polygons = [*fence.polygons, *([_Polygon(polygon=fence.polygon)] if fence.polygon else [])]
    if sum(len(it.polygon) for it in polygons) + CIRCLE_CORNERS * len(fence.circles) > MAX_FENCE_CORNERS:
        raise UserError(f"a fence may have {MAX_FENCE_CORNERS:,} corners, at {CIRCLE_CORNERS} a circle")
    ring = np.exp(2j * np.pi * np.arange(CIRCLE_CORNERS) / CIRCLE_CORNERS)
    outlines = [
        (np.array([place_of(*corner, origin) for corner in it.polygon]), it.inclusion) for it in polygons
    ]
    outlines += [
        (place_of(*it.circle.center, origin) + it.circle.radius * ring, it.inclusion) for it in fence.circles
    ]
    return Fence(outlines)
