"""Trips on a user's map: the one that they name, or reachable pairs drawn at random."""

import cmath
import math

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.records import as_record
from tiller.envs.maps.distance_field import STANDING_RADII, DistanceField, Trip, Walks
from tiller.envs.maps.floor import MAX_COORDINATE_M, Floor, box_round
from tiller.envs.maps.region import Region, places_to_drive
from tiller.envs.physics.scenery import gap_to_scenery, index_scenery
from tiller.envs.vehicles import Vehicle

NEAREST_M, FURTHEST_M = 2.0, 8.0
ROAMING_M = 12.0  # a drawn trip's way may stray this far from its goal, along each axis
OPEN_GROUND_M = 5.0  # round a world that has too little in it for a trip
GOALS, STARTS_A_GOAL = 100, 20
LONG_GOALS = 40  # each of these costs a search of the whole map
FEWEST_TRIES, MAX_TRIES_A_GOAL = 20, 4
DRAWN_CELLS_A_WIDTH, GIVEN_CELLS_A_WIDTH = 3, 10
# Along a side of a distance field. Cells grow to keep within these.
MAX_DRAWN_CELLS, MAX_GIVEN_CELLS = 1500, 3000


def drawn_trips(
    floor: Floor,
    vehicle: Vehicle,
    goal_radius_m: float,
    near: tuple[float, ...] = (),
    lengths_m: tuple[float, float] | None = None,
) -> list[Trip]:
    """The same trips on every call, in the space round the point `near` if there is one.

    `lengths_m` bounds the shortest way between their ends. Without it, the ends are 2 to 8 m apart.
    """
    if lengths_m and not lengths_m[0] < lengths_m[1] <= MAX_COORDINATE_M:
        raise UserError(f"--trip-length is a length and then a greater one, up to {MAX_COORDINATE_M:g} m")
    start = _checked_point(floor, vehicle, "start", near) if near else None
    nearest_m = 1.5 * goal_radius_m
    least_m, most_m = lengths_m or (max(NEAREST_M, nearest_m), max(FURTHEST_M, 2 * nearest_m))
    longest_m = 0.0
    for region in places_to_drive(floor, vehicle, start, max(OPEN_GROUND_M, most_m / 2)):
        trips, reached_m = _draw(
            floor, vehicle, region, (least_m, most_m), nearest_m, along_way=bool(lengths_m)
        )
        longest_m = max(longest_m, reached_m)
        if trips:
            return trips
        if lengths_m and reached_m > FURTHEST_M and (len(floor.segments) or floor.enclosed):
            break  # a building that is too small is no reason to drive round the outside of it
    if lengths_m:
        raise UserError(
            f"{vehicle.name} has no trip of {least_m:g} to {most_m:g} m here; "
            f"the longest way found is {longest_m:.1f} m"
        )
    raise UserError(
        f"{vehicle.name} can drive between no two places {least_m:g} to {most_m:g} m apart; "
        "give --trip-length, or --start and --goal"
    )


def _draw(
    floor: Floor,
    vehicle: Vehicle,
    region: Region,
    lengths_m: tuple[float, float],
    nearest_m: float,
    along_way: bool,
) -> tuple[list[Trip], float]:
    """Some trips, and the longest way that was met."""
    rng, (least_m, most_m), points = np.random.default_rng(0), lengths_m, region.points()
    bounds = box_round(np.concatenate([box_round(points), floor.bounds()]))
    reach_m = most_m if along_way else max(ROAMING_M, 1.5 * most_m)
    cell_m = max(vehicle.width_m / DRAWN_CELLS_A_WIDTH, min(2 * reach_m, _side_m(*bounds)) / MAX_DRAWN_CELLS)
    # On a large map each goal has a field of its own, so that the map's size costs nothing.
    shared = _side_m(*bounds) <= 2 * reach_m
    goals = LONG_GOALS if reach_m > 2 * ROAMING_M else GOALS
    trips: list[Trip] = []
    field, longest_m = None, 0.0
    for tries, point in enumerate(rng.choice(points, goals * MAX_TRIES_A_GOAL).tolist()):
        if field is None or not shared:
            field = _field_round(floor, vehicle, bounds, point, math.inf if shared else reach_m, cell_m, True)
            if along_way:  # a metre beside a wall is then no longer than any other
                field.step_m[field.passable] = cell_m
        if field.clearance_m.flat[node := field.node(point)] < STANDING_RADII * vehicle.radius_m:
            continue
        walks = Walks(field, complex(field.points(np.array(node))))
        starts, walk_m = walks.starts()
        apart_m = np.abs(starts - walks.goal)
        length_m, inside = walk_m if along_way else apart_m, region.holds(starts)
        longest_m = max(longest_m, walk_m[inside].max(initial=0))
        fit = inside & (least_m <= length_m) & (length_m <= most_m) & (apart_m > nearest_m)
        if np.count_nonzero(fit) >= STARTS_A_GOAL:
            headings = rng.uniform(-math.pi, math.pi, STARTS_A_GOAL)
            trips += walks.trips(rng.choice(starts[fit], STARTS_A_GOAL, replace=False), headings)
        # No way is longer than from one end to any point, and from there to the other.
        if len(trips) == goals * STARTS_A_GOAL or (tries >= FEWEST_TRIES and 2 * longest_m < least_m):
            break
    return trips, longest_m


def _checked_point(floor: Floor, vehicle: Vehicle, flag: str, given: tuple[float, ...]) -> complex:
    if len(given) not in ((2, 3) if flag == "start" else (2,)):
        raise UserError("give --start X Y [DEGREES], alone or with --goal X Y")
    if not all(abs(number) <= MAX_COORDINATE_M for number in given):
        raise UserError(f"--start and --goal must be numbers within {MAX_COORDINATE_M:g} of 0")
    point = complex(*given[:2])
    gap_m = floor.clearance_m(point, 1.0, (1, 1), vehicle.radius_m)[0, 0]
    where = f"--{flag} {point.real:g} {point.imag:g}"
    if not gap_m:
        raise UserError(f"{where} is in a wall, in unknown space or off the map")
    heading = math.radians(given[2]) if len(given) == 3 else None
    if gap_m < min(vehicle.length_m, vehicle.width_m) / 2 or (
        heading is not None and _touches(floor, vehicle, point, heading)
    ):
        raise UserError(f"{where} is {gap_m:.2f} m from a wall, too near for {vehicle.name}")
    return point


def given_trip(
    floor: Floor,
    vehicle: Vehicle,
    goal_radius_m: float,
    start_at: tuple[float, ...],
    goal_at: tuple[float, ...],
) -> Trip:
    """With no heading, the vehicle starts facing the goal."""
    start = _checked_point(floor, vehicle, "start", start_at)
    goal = _checked_point(floor, vehicle, "goal", goal_at)
    heading = math.radians(start_at[2]) if len(start_at) == 3 else cmath.phase(goal - start)
    _checked_point(floor, vehicle, "start", (*start_at[:2], math.degrees(heading)))
    if abs(goal - start) <= goal_radius_m:
        raise UserError(f"--start is within {goal_radius_m:.2f} m of --goal, which counts as arrived")
    low, high = box_round(np.array([*floor.bounds(), start, goal]))
    reach_m = abs(goal - start) + ROAMING_M
    while True:
        cell_m = max(
            vehicle.width_m / GIVEN_CELLS_A_WIDTH, min(2 * reach_m, _side_m(low, high)) / MAX_GIVEN_CELLS
        )
        walks = Walks(_field_round(floor, vehicle, (low, high), goal, reach_m, cell_m, False), goal)
        if np.isfinite(walks.distance_m.flat[walks.field.node(start)]):
            return walks.trips(np.array([start]), np.array([heading]))[0]
        if reach_m > _side_m(low, high):
            raise UserError(f"no way from --start to --goal is wide enough for {vehicle.name}")
        reach_m *= 4


def _field_round(
    floor: Floor,
    vehicle: Vehicle,
    bounds: tuple[complex, complex],
    goal: complex,
    reach_m: float,
    cell_m: float,
    strict: bool,
) -> DistanceField:
    """Round the goal, which is a node, and past the bounds by only enough to drive round them."""
    margin_m = 3 * (vehicle.radius_m + cell_m)
    below, above = (
        cell_m * complex(*(math.ceil(min(part + margin_m, reach_m) / cell_m) for part in (it.real, it.imag)))
        for it in (goal - bounds[0], bounds[1] - goal)
    )
    return DistanceField(floor, vehicle, goal - below, goal + above, cell_m, strict)


def _touches(floor: Floor, vehicle: Vehicle, centre: complex, heading: float) -> bool:
    scenery = index_scenery(floor.segments, floor.discs, 2 * vehicle.radius_m)
    pose = centre.real, centre.imag, math.cos(heading), math.sin(heading)
    return gap_to_scenery(scenery, as_record(vehicle)[0], *pose) <= 0


def _side_m(low: complex, high: complex) -> float:
    return max((high - low).real, (high - low).imag)
