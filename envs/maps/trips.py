"""Trips on a user's map: the one that they name, or reachable pairs drawn at random."""

import cmath
import math

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.maps.distance_field import STANDING_RADII, DistanceField, Trip, Walks
from tiller.envs.maps.floor import MAX_COORDINATE_M, Floor
from tiller.envs.navigate.options import goal_radius_m
from tiller.envs.physics.scenery import gap_to_scenery, index_scenery
from tiller.envs.vehicles import Vehicle, as_record

NEAREST_M, FURTHEST_M = 2.0, 8.0
ROAMING_M = 12.0  # a drawn trip's way stays this near its goal, along each axis
GOALS, STARTS_A_GOAL = 100, 20
MAX_TRIES = 400
DRAWN_CELLS_A_WIDTH, GIVEN_CELLS_A_WIDTH = 3, 10
# Along a side of a survey. Cells grow to keep within these.
MAX_OVERVIEW_CELLS, MAX_DRAWN_CELLS, MAX_GIVEN_CELLS = 700, 800, 3000


def drawn_trips(floor: Floor, vehicle: Vehicle) -> list[Trip]:
    """The same trips on every call. Each goal has a survey of its own, so a large map costs no more."""
    rng = np.random.default_rng(0)
    cell_m = max(vehicle.width_m / DRAWN_CELLS_A_WIDTH, 2 * ROAMING_M / MAX_DRAWN_CELLS)
    low, high = floor.bounds()
    coarse_m = max(cell_m, _side_m(low, high) / MAX_OVERVIEW_CELLS)
    shape = int((high - low).imag / coarse_m) + 1, int((high - low).real / coarse_m) + 1
    standing_m = STANDING_RADII * vehicle.radius_m
    rows, columns = np.nonzero(floor.clearance_m(low, coarse_m, shape, 2 * standing_m) >= standing_m)
    nearest_m = max(NEAREST_M, 1.5 * goal_radius_m(vehicle))
    trips: list[Trip] = []
    for goal in rng.permutation(low + coarse_m * (columns + 1j * rows))[:MAX_TRIES].tolist():
        walks = Walks(_survey(floor, vehicle, (low, high), goal, ROAMING_M, cell_m, True), goal)
        starts, _ = walks.starts()
        apart_m, inside = np.abs(starts - goal), np.stack([starts - low, high - starts])
        fit = (
            (apart_m >= nearest_m)
            & (apart_m <= FURTHEST_M)
            & ((inside.real >= 0) & (inside.imag >= 0)).all(axis=0)
        )
        if np.count_nonzero(fit) >= STARTS_A_GOAL:
            headings = rng.uniform(-math.pi, math.pi, STARTS_A_GOAL)
            trips += walks.trips(rng.choice(starts[fit], STARTS_A_GOAL, replace=False), headings)
        if len(trips) == GOALS * STARTS_A_GOAL:
            break
    if not trips:
        raise UserError(
            f"{vehicle.name} can drive between no two places {nearest_m:g} to {FURTHEST_M:g} m apart; "
            "give --start and --goal"
        )
    return trips


def given_trip(
    floor: Floor, vehicle: Vehicle, start_at: tuple[float, ...], goal_at: tuple[float, ...]
) -> Trip:
    """With no heading, the vehicle starts facing the goal."""
    if len(start_at) not in (2, 3) or len(goal_at) != 2:
        raise UserError("give both --start X Y [DEGREES] and --goal X Y, or neither")
    if not all(abs(number) <= MAX_COORDINATE_M for number in (*start_at, *goal_at)):
        raise UserError(f"--start and --goal must be numbers within {MAX_COORDINATE_M:g} of 0")
    start, goal = complex(*start_at[:2]), complex(*goal_at)
    heading = math.radians(start_at[2]) if len(start_at) == 3 else cmath.phase(goal - start)
    for flag, point in (("start", start), ("goal", goal)):
        gap_m = floor.clearance_m(point, 1.0, (1, 1), vehicle.radius_m)[0, 0]
        where = f"--{flag} {point.real:g} {point.imag:g}"
        if not gap_m:
            raise UserError(f"{where} is in a wall, in unknown space or off the map")
        if gap_m < min(vehicle.length_m, vehicle.width_m) / 2 or (
            flag == "start" and _touches(floor, vehicle, start, heading)
        ):
            raise UserError(f"{where} is {gap_m:.2f} m from a wall, too near for {vehicle.name}")
    if abs(goal - start) <= goal_radius_m(vehicle):
        raise UserError(
            f"--start is within {goal_radius_m(vehicle):.2f} m of --goal, which counts as arrived"
        )
    low, high = floor.bounds()
    xs, ys = zip(*((it.real, it.imag) for it in (low, high, start, goal)), strict=True)
    low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
    reach_m = abs(goal - start) + ROAMING_M
    while True:
        cell_m = max(
            vehicle.width_m / GIVEN_CELLS_A_WIDTH, min(2 * reach_m, _side_m(low, high)) / MAX_GIVEN_CELLS
        )
        walks = Walks(_survey(floor, vehicle, (low, high), goal, reach_m, cell_m, False), goal)
        if np.isfinite(walks.distance_m.flat[walks.survey.node(start)]):
            return walks.trips(np.array([start]), np.array([heading]))[0]
        if reach_m > _side_m(low, high):
            raise UserError(f"no way from --start to --goal is wide enough for {vehicle.name}")
        reach_m *= 4


def _survey(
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
