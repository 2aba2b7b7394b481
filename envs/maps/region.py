"""The part of a floor that its maker meant to be driven on."""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.maps.distance_field import STANDING_RADII
from tiller.envs.maps.floor import Floor, box_round
from tiller.envs.vehicles import Vehicle

MAX_CELLS = 1200  # along a side
CELLS_A_WIDTH = 4
WIDEST_DOOR_M = 2.4
MAX_CORNER_CELLS = 30
BUILDING_SHARE = 0.35  # of the ground among the walls; with less indoors, it is a yard with sheds
POCKET_SHARE = 0.2  # of the largest space; a smaller one that is shut off from it is left out
HOME_SHARE = 0.05  # the same, for the space round the map's zero, where robots begin


def places_to_drive(floor: Floor, vehicle: Vehicle, start: complex | None, room_m: float) -> list["Region"]:
    """The likeliest region, then wider ones for a map on which that holds no trip.

    `start` picks the space that it is in. Open ground reaches `room_m` past the walls.
    """
    low, high = floor.bounds()
    regions = []
    if high != low:
        regions += _regions(floor, vehicle, low, high, start)
    if not floor.enclosed:
        if start is not None:
            low, high = box_round(np.array([low, high, start]) if high != low else np.array([start]))
        regions.append(_regions(floor, vehicle, low - room_m * (1 + 1j), high + room_m * (1 + 1j), start)[-1])
    return [region for region in regions if region.cells.any()]


class Region:
    """Cells on a grid where the vehicle may stand."""

    def __init__(self, cells: Mask, corner: complex, cell_m: float) -> None:
        self.cells, self.corner, self.cell_m = cells, corner, cell_m

    def points(self) -> Array:
        rows, columns = np.nonzero(self.cells)
        return np.asarray(self.corner + self.cell_m * (columns + 1j * rows))

    def holds(self, points: Array) -> Mask:
        places = (points - self.corner) / self.cell_m
        rows, columns = places.imag.round().astype(int), places.real.round().astype(int)
        # No cell on the grid's edge is in the region.
        return np.asarray(
            self.cells[rows.clip(0, len(self.cells) - 1), columns.clip(0, self.cells.shape[1] - 1)]
        )


def _regions(
    floor: Floor, vehicle: Vehicle, low: complex, high: complex, start: complex | None
) -> list[Region]:
    side_m = max((high - low).real, (high - low).imag)
    cell_m = max(vehicle.width_m / CELLS_A_WIDTH, side_m / MAX_CELLS)
    standing_m, margin = STANDING_RADII * vehicle.radius_m, (WIDEST_DOOR_M + 3 * cell_m) * (1 + 1j)
    corner, size = low - margin, (high - low + 2 * margin) / cell_m
    shape = int(size.imag) + 1, int(size.real) + 1
    clearance_m = floor.clearance_m(corner, cell_m, shape, max(standing_m, cell_m))
    passable = clearance_m > max(min(vehicle.width_m, vehicle.length_m) / 2 - cell_m / 2, cell_m / 2)
    spaces: Array = cv2.connectedComponents(passable.view(np.uint8), connectivity=4)[1]
    within = np.zeros(shape, bool)
    inset = int(margin.real / cell_m) + 1
    within[inset:-inset, inset:-inset] = True
    standing = within & (clearance_m >= standing_m) & passable

    def cell_of(point: complex) -> tuple[int, int]:
        place = (point - corner) / cell_m
        return min(max(round(place.imag), 0), shape[0] - 1), min(max(round(place.real), 0), shape[1] - 1)

    choices = [standing]
    open_air = not floor.enclosed or floor.walls is not None
    if open_air:
        choices[:0] = [standing & part for part in _built_up(floor, corner, cell_m, standing)]
    if start is not None:
        row, column = cell_of(start)
        near = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        own = spaces == (spaces[row, column] or spaces[near].max())
        choices = [cells & own for cells in choices if cells[near].any() or cells is standing]
        return [Region(cells, corner, cell_m) for cells in choices]
    areas = np.bincount(spaces[choices[0]], minlength=spaces.max() + 1)
    home = spaces[cell_of(0j)] if open_air and choices[0][cell_of(0j)] else 0
    kept = areas >= POCKET_SHARE * areas.max()
    if home and areas[home] >= HOME_SHARE * areas.max():
        kept = np.arange(len(areas)) == home
    return [Region(cells, corner, cell_m) for cells in (choices[0] & kept[spaces], *choices)]


def _built_up(floor: Floor, corner: complex, cell_m: float, standing: Mask) -> list[Mask]:
    """What is indoors, if that is much, and then all that is among the walls."""
    segments = floor.segments if floor.walls is None else floor.walls
    ends = ((segments.reshape(-1, 2, 2) - (corner.real, corner.imag)) / cell_m).round().astype(np.int32)
    unwalled = np.ones(standing.shape, np.uint8)
    cv2.polylines(unwalled, list(ends), False, 0)
    for x, y, radius in ((floor.discs - (corner.real, corner.imag, 0)) / cell_m).round().astype(int).tolist():
        cv2.circle(unwalled, (x, y), radius, 0, -1)
    if unwalled.all():
        return []
    among = np.zeros(standing.shape, np.uint8)
    cv2.fillConvexPoly(among, cv2.convexHull(cv2.findNonZero(1 - unwalled)), 1)
    # Outdoors is wherever a disc too wide for any door can roll from outside.
    radius = WIDEST_DOOR_M / 2 / cell_m
    rolls = cv2.distanceTransform(unwalled, cv2.DIST_L2, 5) > max(radius, 0.5)
    _, spaces = cv2.connectedComponents(rolls.view(np.uint8), connectivity=4)
    away = cv2.distanceTransform((spaces != spaces[0, 0]).view(np.uint8), cv2.DIST_L2, 5)
    outdoors = (away <= radius).view(np.uint8)
    for _ in range(min(round(radius / 2), MAX_CORNER_CELLS)):  # on into the corners that a disc leaves
        outdoors |= cv2.dilate(outdoors, np.ones((3, 3), np.uint8)).astype(bool) & standing
    indoors, yard = outdoors == 0, among > 0
    building = np.count_nonzero(indoors & standing) >= BUILDING_SHARE * np.count_nonzero(yard & standing)
    return [indoors & yard, yard] if building else [yard]
