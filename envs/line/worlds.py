"""A world's circuits, packed for the kernels."""

import sys
from functools import cache

import numpy as np

from tiller.common.errors import UserError
from tiller.common.files import named_file
from tiller.envs.core.arrays import Array
from tiller.envs.line.circuit_file import read_circuit
from tiller.envs.line.circuits import (
    BLOCK,
    BUILT_IN,
    SPACING_M,
    built_in,
    evenly_spaced,
    random_circuits,
    smoothed,
    too_tight,
)
from tiller.envs.line.options import LineOptions
from tiller.envs.line.scales import TIGHTEST_BEND_M, scales_of
from tiller.envs.vehicles import Vehicle

TURNING_RESERVE = 1.1  # the tightest random bend, in the vehicle's tightest circles
FILE_LAP_M = (10.0, 50_000.0)  # in the original car's metres
CIRCUIT = np.dtype([("first", np.int64), ("count", np.int64), ("spacing_m", float)], align=True)

# A CIRCUIT for each; the (x, y) of all their points; and rows of x and y for the middle of each block.
Circuits = tuple[Array, Array, Array]


def build_circuits(
    options: LineOptions, length_scale: float, purpose: int, tightest_m: float = TIGHTEST_BEND_M
) -> Circuits:
    """`tightest_m` is for random circuits."""
    if options.world == "random":
        lines = random_circuits(purpose, tightest_m)
    else:
        line = built_in(options.world) if options.world in BUILT_IN else _from_file(options, length_scale)
        lines = line, line[::-1]
    table = np.zeros(len(lines), CIRCUIT)
    table["count"] = [len(line) for line in lines]
    table["first"] = (table["count"] + BLOCK).cumsum() - (table["count"] + BLOCK)
    table["spacing_m"] = [length_scale * _lap_m(line) / len(line) for line in lines]
    # Each lap runs on for a block, so that its last segment needs no wrapping.
    joined = length_scale * np.concatenate([np.append(line, line[:BLOCK]) for line in lines])
    points = joined.astype(np.complex64).view(np.float32).reshape(-1, 2)
    return table, points, np.ascontiguousarray(points[BLOCK // 2 :: BLOCK].T)


def tightest_bend_m(options: LineOptions, vehicle: Vehicle) -> float:
    """To train on, in the original car's metres. The write-up's few actions keep to gentler ones."""
    if options.actions != "continuous":
        return TIGHTEST_BEND_M
    return min(
        TURNING_RESERVE * options.tightest_turn_m(vehicle) / scales_of(vehicle).length, TIGHTEST_BEND_M
    )


def report_tight_bend(options: LineOptions, vehicle: Vehicle, circuits: Circuits) -> None:
    """Say so if the first circuit has one that the vehicle cannot take."""
    (table, points, _), turn_m = circuits, options.tightest_turn_m(vehicle)
    line = points[: table["count"][0]] @ (1, 1j)
    if bend := too_tight(line, turn_m, scales_of(vehicle).max_deviation_m):
        _announce(
            f"{options.world} has a bend of {bend[1]:.2g} m radius, {bend[0] / len(line):.0%} of the way "
            f"round, that {vehicle.name} cannot take: it turns no tighter than {turn_m:.2g} m"
        )


@cache  # once, however many simulators drive it
def _announce(sentence: str) -> None:
    print(sentence, file=sys.stderr)


def _from_file(options: LineOptions, length_scale: float) -> Array:
    path = named_file("world", options.world, ["random", *BUILT_IN])
    points = read_circuit(path)
    # Centred, since survey coordinates are too large for single precision.
    points = (points - points.mean()) * options.scale / length_scale
    if not FILE_LAP_M[0] <= _lap_m(points) <= FILE_LAP_M[1]:
        shortest, longest = np.multiply(FILE_LAP_M, length_scale)
        raise UserError(
            f"{path}: a lap is {_lap_m(points) * length_scale:.4g} m, and must be from "
            f"{shortest:.3g} to {longest:.0f} m for this vehicle; change --scale"
        )
    return evenly_spaced(smoothed(points, SPACING_M / 2), SPACING_M)


def _lap_m(points: Array) -> float:
    return float(np.abs(np.roll(points, -1) - points).sum())
