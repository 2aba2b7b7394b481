"""A world's circuits, packed for the kernels."""

import numpy as np

from tiller.common.errors import UserError
from tiller.common.files import named_file
from tiller.envs.core.arrays import Array
from tiller.envs.line.circuit_file import read_circuit, smoothed
from tiller.envs.line.circuits import BLOCK, BUILT_IN, SPACING_M, built_in, evenly_spaced, random_circuits
from tiller.envs.line.options import LineOptions

FILE_LAP_M = (10.0, 50_000.0)  # in the original car's metres
CIRCUIT = np.dtype([("first", np.int64), ("count", np.int64), ("spacing_m", float)], align=True)

# A CIRCUIT for each; the (x, y) of all their points; and rows of x and y for the middle of each block.
Circuits = tuple[Array, Array, Array]


def build_circuits(options: LineOptions, length_scale: float, purpose: int) -> Circuits:
    if options.world == "random":
        lines = random_circuits(purpose)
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
