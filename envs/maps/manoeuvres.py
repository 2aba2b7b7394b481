"""Hybrid A*: a route made of moves that the whole footprint can drive, for a steered or a long vehicle."""

import math

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.roadmap import CELL_PX, Roadmap
from tiller.envs.vehicles import Vehicle

STEP_WIDTHS = 0.8
LOCK_SHARE = 0.9  # of full lock, which leaves some for corrections
SPIN_RAD = math.radians(10)
HEADINGS = 36
BATCH = 40  # of the most promising poses, which move on together
MAX_OPEN = 2000
GREED = 1.4  # the weight of the cost still to come
REVERSE_COST, STEERING_COST = 3.0, 0.15  # of a metre
GEAR_CHANGE_WIDTHS = 4.0
MAX_IDLE_ROUNDS = 60  # with no pose nearer to the goal


def manoeuvre(
    roadmap: Roadmap, costs: Array, start: complex, heading: float, goal: complex
) -> tuple[Array, bool]:
    """The path of the footprint's centre, and whether it arrives or only gets as near as it could.

    `costs` are those of the roadmap's nodes.
    """
    vehicle = roadmap.vehicle
    step_m = STEP_WIDTHS * vehicle.width_m
    shifts, turns, prices, gears = _moves(vehicle, step_m)
    spine, corners = _footprint(vehicle)
    to_go = roadmap.costs_by_cell(costs)

    def room_m(places: Array, facings: Array) -> Array:
        """As if the vehicle were round. A corner's own clearance counts from the vehicle's side."""
        clearance_m = roadmap.clearance_at(places + facings * np.concatenate([spine, corners])[:, None])
        clearance_m[len(spine) :] += vehicle.width_m / 2 - roadmap.pixel_m
        return np.asarray(clearance_m.min(axis=0))

    facing = complex(math.cos(heading), math.sin(heading))
    needed_m = min(
        vehicle.width_m / 2, room_m(np.array([start]), np.array([facing]))[0] - roadmap.pixel_m / 2
    )
    pose = np.dtype(
        [
            ("place", complex),
            ("facing", complex),
            ("spent", float),
            ("rank", float),
            ("gear", int),
            ("parent", int),
        ]
    )
    frontier = np.array([(start, facing, 0, 0, 0, -1)], pose)
    places: list[complex] = []
    parents: list[int] = []
    visited: set[int] = set()
    nearest, least_to_go, idle_rounds = 0, math.inf, 0
    while len(frontier) and idle_rounds < MAX_IDLE_ROUNDS:
        frontier = frontier[np.argsort(frontier["rank"], kind="stable")[:MAX_OPEN]]
        batch, frontier = frontier[:BATCH], frontier[BATCH:]
        numbers = len(places) + np.arange(len(batch))
        places += batch["place"].tolist()
        parents += batch["parent"].tolist()
        offsets = (goal - batch["place"]) * batch["facing"].conj()
        for arrived in numbers[(np.abs(offsets) < 1.5 * step_m) & (np.abs(offsets.imag) < step_m / 3)][:1]:
            return np.append(_trace(places, parents, int(arrived)), goal), True
        left = batch["rank"] - batch["spent"]
        idle_rounds += 1
        if len(places) > 1 and left.min() < least_to_go:
            nearest, least_to_go, idle_rounds = int(numbers[left.argmin()]), left.min(), 0

        moved: Array = np.zeros((len(batch), len(shifts)), pose)
        moved["place"] = batch["place"][:, None] + batch["facing"][:, None] * shifts
        moved["facing"], moved["gear"], moved["parent"] = (
            batch["facing"][:, None] * turns,
            gears,
            numbers[:, None],
        )
        changing = batch["gear"][:, None] * gears < 0
        moved["spent"] = batch["spent"][:, None] + changing * GEAR_CHANGE_WIDTHS * vehicle.width_m
        moved = moved.ravel()
        clearance_m = room_m(moved["place"], moved["facing"])
        rows, columns = roadmap.pixels(moved["place"])
        centre_cost = roadmap.cost(roadmap.clearance_m[rows, columns])
        # The roadmap knows only the centre's cost. A guess much too low would have every pose tried.
        moved["spent"] += np.tile(prices, len(batch)) * (3 * centre_cost + roadmap.cost(clearance_m)) / 4
        moved["rank"] = moved["spent"] + GREED * to_go[rows // CELL_PX, columns // CELL_PX]
        headings = (np.angle(moved["facing"]) / math.tau * HEADINGS).round().astype(int) % HEADINGS
        keys = ((rows // CELL_PX * to_go.shape[1] + columns // CELL_PX) * HEADINGS + headings).tolist()
        order = np.argsort(moved["rank"], kind="stable")
        fresh = []
        for index in order[((clearance_m >= needed_m) & np.isfinite(moved["rank"]))[order]].tolist():
            if keys[index] not in visited:
                visited.add(keys[index])
                fresh.append(index)
        frontier = np.concatenate([frontier, moved[fresh]])
    return _trace(places, parents, nearest), False


def _moves(vehicle: Vehicle, step_m: float) -> tuple[Array, Array, Array, Array]:
    """Each move's shift of the centre and its turn, in the vehicle's frame, and its price and gear."""
    sharpest_rad = step_m * LOCK_SHARE / (vehicle.turning_radius_m or vehicle.length_m)
    moves = [
        (step_m, share * sharpest_rad, 1 + STEERING_COST * abs(share)) for share in (0, -0.5, 0.5, -1, 1)
    ]
    if not vehicle.steered:
        moves += [(0.0, way * SPIN_RAD, 0.5) for way in (-1, 1)]
    elif vehicle.max_reverse_mps:
        moves += [(-step_m, share * sharpest_rad, REVERSE_COST) for share in (0, -1, 1)]
    along_m, angles, prices = np.array(moves).T
    turns, chords = np.exp(1j * angles), along_m * np.sinc(angles / math.tau) * np.exp(0.5j * angles)
    return chords + vehicle.pivot_m * (1 - turns), turns, prices * step_m, np.sign(along_m).astype(int)


def _footprint(vehicle: Vehicle) -> tuple[Array, Array]:
    """The centres of discs as wide as the vehicle, along it, and the corners that they leave out."""
    if vehicle.round:
        return np.zeros(1), np.zeros(0)
    half_m = max(vehicle.length_m - vehicle.width_m, 0) / 2
    spine = np.linspace(-half_m, half_m, math.ceil(4 * half_m / vehicle.width_m) + 1)
    corner = complex(vehicle.length_m, vehicle.width_m) / 2
    return spine, np.array([corner, -corner, corner.conjugate(), -corner.conjugate()])


def _trace(places: list[complex], parents: list[int], index: int) -> Array:
    path = []
    while index >= 0:
        path.append(places[index])
        index = parents[index]
    return np.array(path[::-1])
