"""Where the line crosses each row, from geometry, and the observation that follows."""

from collections.abc import Sequence

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import IDLE
from tiller.envs.core.jit import kernel, share
from tiller.envs.core.rng import uniform
from tiller.envs.line.circuits import BLOCK
from tiller.envs.line.observation import read_bin, read_rows
from tiller.envs.line.reader import UNSEEN, central_offset
from tiller.envs.line.scales import row_geometry
from tiller.envs.line.worlds import Circuits
from tiller.envs.physics.geometry import MISS, norm, rotate
from tiller.envs.vehicles import Vehicle

ROW = np.dtype([(name, np.float32) for name in ("ahead_m", "half_m", "per_half_m")], align=True)
LONGEST_RUN = 6.0  # in line widths: a line that runs along a row soon bends out of it
# A misread row shows no line, or else a false one. The far rows, which may lie on furniture, are worse.
MISSED_SHARE, FAR_ROWS, FAR_MISREADING = 0.7, 2, 4.0
_LOWEST_BIT = np.array([max((bits & -bits).bit_length() - 1, 0) for bits in range(1 << BLOCK)], np.uint8)

Pose = tuple[np.float32, np.float32, np.float32, np.float32]  # x, y, cos and sin, in line with the camera

share(central_offset, read_bin, read_rows)


def row_table(vehicle: Vehicle, rows: Sequence[int]) -> Array:
    table = np.zeros(len(rows), ROW)
    table["ahead_m"], table["half_m"] = row_geometry(vehicle, rows)
    table["per_half_m"] = 1 / table["half_m"]
    return table


@kernel
def find_line(env: Record, camera: Record, circuits: Circuits, rows: Array, marks: Array) -> None:
    """Fill `env.found`. The rows run from far to near, and `marks` has room for a lap's blocks.

    The camera sees other parts of the circuit too, so every block of the lap is considered.
    """
    for k in range(len(rows)):
        env.found[k] = UNSEEN
    x, y = rotate(0.0, camera.y_m, env.cos, env.sin)
    pose = np.float32(env.x + x), np.float32(env.y + y), np.float32(env.cos), np.float32(env.sin)
    _, points, middles = circuits
    for n in range(_blocks_in_view(env, pose, middles, rows, marks)):
        _cross_rows(env, pose, points[env.first + BLOCK * marks[n] :], rows)


@kernel
def _seen_from(pose: Pose, x: float, y: float) -> tuple[float, float]:
    return rotate(x - pose[0], y - pose[1], pose[2], -pose[3])  # type: ignore[arg-type]


@kernel
def _blocks_in_view(env: Record, pose: Pose, middles: Array, rows: Array, marks: Array) -> int:
    """List in `marks` the blocks that may cross a row, and count them. Single precision fills the vectors."""
    first, count, reach_m = env.first // BLOCK, env.count // BLOCK, 0.51 * BLOCK * env.spacing_m
    far, second, near = rows[0], rows[min(1, len(rows) - 1)], rows[len(rows) - 1]
    slope = np.float32((far.half_m - near.half_m) / max(far.ahead_m - near.ahead_m, 1e-9))
    margin_m = reach_m * norm(1.0, float(slope)) + LONGEST_RUN * env.line_width_m / 2
    side_m = np.float32(near.half_m - slope * near.ahead_m + margin_m)
    # Most of the ground in view lies between the two farthest rows, and is never read.
    far_m, far_reach_m = np.float32(far.ahead_m), np.float32(reach_m)
    rest_m = np.float32((second.ahead_m + near.ahead_m) / 2)
    rest_reach_m = np.float32((second.ahead_m - near.ahead_m) / 2 + reach_m)
    xs, ys = middles[0][first:], middles[1][first:]
    for block in range(count):
        ahead, left = _seen_from(pose, xs[block], ys[block])
        level = (abs(ahead - far_m) <= far_reach_m) | (abs(ahead - rest_m) <= rest_reach_m)
        marks[block] = level & (abs(left) <= side_m + slope * ahead)
    listed = np.uint64(0)
    for block in range(count):
        marked = np.uint64(marks[block])
        marks[listed] = block
        listed += marked
    return int(listed)


@kernel
def _cross_rows(env: Record, pose: Pose, points: Array, rows: Array) -> None:
    """Offer each row the places where the block that begins `points` crosses it."""
    aheads, lefts = env.block[0], env.block[1]
    nearest, farthest = MISS, -MISS
    for j in range(BLOCK + 1):
        aheads[j], lefts[j] = _seen_from(pose, points[j, 0], points[j, 1])
        nearest, farthest = min(nearest, aheads[j]), max(farthest, aheads[j])
    first = last = 0
    for k in range(len(rows)):
        first += rows[k].ahead_m > farthest
        last += rows[k].ahead_m >= nearest
    for k in range(np.uint64(first), np.uint64(last)):
        row_m, beyond = rows[k].ahead_m, 0
        for j in range(BLOCK + 1):
            beyond |= int(aheads[j] > row_m) << j
        crossings = (beyond ^ beyond >> 1) & (1 << BLOCK) - 1  # a bit for each segment
        while crossings:
            j = _LOWEST_BIT[np.uint64(crossings)]
            crossings &= crossings - 1
            slant = (lefts[j + 1] - lefts[j]) / (aheads[j + 1] - aheads[j])
            middle = (lefts[j] + slant * (row_m - aheads[j])) * rows[k].per_half_m
            width = env.line_width_m * rows[k].per_half_m
            half_run = min(norm(1.0, slant), LONGEST_RUN) * width / 2
            env.found[k] = central_offset(env.found[k], middle + half_run, middle - half_run, width)


@kernel
def sense_bin(state: Array, observed: Array, one_hot: Array) -> None:
    for i in range(len(state)):
        if state[i].phase != IDLE:
            read_bin(state[i].found[observed[0] :], state[i].history, one_hot[i])


@kernel
def sense_rows(
    state: Array, vehicles: Array, period_s: float, observed: Array, scratch: Array, parts: tuple[Array, ...]
) -> None:
    offsets, seen, shifts, recent = parts
    for i in range(len(state)):
        env = state[i]
        if env.phase == IDLE:
            continue
        for k in range(len(observed)):
            scratch[k] = env.found[observed[k]]
            if env.misreading and uniform(env.noise, 0, 1) < env.misreading * (
                FAR_MISREADING if k < FAR_ROWS else 1
            ):
                scratch[k] = UNSEEN if uniform(env.noise, 0, 1) < MISSED_SHARE else uniform(env.noise, -1, 1)
        command = env.command[0], env.command[1]
        read_rows(
            vehicles[0], scratch, command, period_s, env.history, (offsets[i], seen[i], shifts[i], recent[i])
        )
