"""Discs followed from scan to scan, each with a velocity and a belief that it moves.

Each has a Kalman filter of constant velocity, whose two axes share one covariance. That is in radii of a
usual mover, and in the time that it takes to walk one.
"""

import math

import numpy as np

from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each, each_row, lower, scalars, where
from tiller.envs.navigate.perception import discs
from tiller.envs.navigate.perception.odometry import to_body, to_world
from tiller.envs.navigate.perception.scales import NO_RETURN_M, ORDINALS

MAX_TRACKS = 64
X, Y, VX, VY, RADIUS, AGE, UNSEEN_S, BELIEF, PLACE_VARIANCE, COVARIANCE, SPEED_VARIANCE, ROWS = range(12)
FIELDS = (("track_count", np.int64), ("tracks", float, (ROWS, MAX_TRACKS)))
# The further rows of the table of discs: what matching finds, and from NEW on, the next table of tracks.
MATCH, NOISE, NEW = range(discs.ROWS, discs.ROWS + 3)

# In radii and speeds of a usual mover.
GATE = 1.2
COASTING = 8.0  # walked out of sight before a mover is forgotten
FASTEST, SLOWEST = 1.9, 0.3
SMALLEST = 0.4
WHOLE_DEVIATION, PARTIAL_DEVIATION, FIRST_SPEED_DEVIATION = 0.05, 0.14, 0.8
SWERVING = 0.01  # the filter's process noise

UNSURE, BELIEVED, DOUBT = 0.4, 0.55, 0.4  # DOUBT is lost for each scan that speaks against moving


def follow(memory: Record, scales: Record, ranges: Array, found: Array, count: int, period_s: float) -> None:
    """Each disc carries on the track nearest to it, or starts one."""
    _predict(memory, scales, period_s)
    _match(memory, scales, found, count)
    _correct_heading(memory, scales, found, count)
    _update(memory, scales, found, count)
    _judge(memory, scales, found, count)
    count = _coast(memory, scales, ranges, found, count)
    for row in range(ROWS):
        for k in each(count):
            memory.tracks[row, k] = found[NEW + row, k]
    memory.track_count = count


def erase_moving(ranges: Array, scales: Record, found: Array, count: int) -> None:
    """Leave in the scan only what is known to stand still."""
    new = found[NEW:]
    vx, vy, ages, beliefs = scalars(new[VX]), scalars(new[VY]), scalars(new[AGE]), scalars(new[BELIEF])
    for j in range(count):
        if beliefs[j] > 0 and (ages[j] < 3 or vx[j] ** 2 + vy[j] ** 2 > scales.still_mps**2):
            beams = ranges[int(found[discs.FIRST_BEAM, j]) : int(found[discs.LAST_BEAM, j]) + 1]
            for k in each(len(beams)):
                beams[k] = NO_RETURN_M


def _predict(memory: Record, scales: Record, period_s: float) -> None:
    old, step = memory.tracks, period_s * scales.mover_mps / scales.mover_radius_m
    place, both, speed = old[PLACE_VARIANCE], old[COVARIANCE], old[SPEED_VARIANCE]
    for k in each(memory.track_count):
        old[X, k] += old[VX, k] * period_s
        old[Y, k] += old[VY, k] * period_s
        old[UNSEEN_S, k] += period_s
        place[k] += step * (2 * both[k] + step * speed[k]) + SWERVING * step**3 / 3
        both[k] += step * speed[k] + SWERVING * step**2 / 2
        speed[k] += SWERVING * step


def _match(memory: Record, scales: Record, found: Array, count: int) -> None:
    """Write where each disc is in the world, its track or -1, and the variance of that sighting."""
    old, pose = memory.tracks, (memory.x, memory.y, memory.cos, memory.sin)
    old_x, old_y, x, y, match = old[X], old[Y], found[NEW + X], found[NEW + Y], found[MATCH]
    for k in each(count):
        x[k], y[k] = to_world(pose, found[discs.X, k], found[discs.Y, k])
        match[k] = MAX_TRACKS * 1e9
    for j in each_row(memory.track_count):
        for k in each(count):
            # The track's number rides in the low bits of its distance.
            apart = (x[k] - old_x[j]) ** 2 + (y[k] - old_y[j]) ** 2
            lower(match, k, MAX_TRACKS * np.floor(1e4 * apart) + ORDINALS[j])
    for k in each(count):
        j = np.int64(match[k]) % MAX_TRACKS
        walked_m = FASTEST * scales.mover_mps * old[UNSEEN_S, j] * where(old[AGE, j] < 2, 0.6, 0.2)
        known = match[k] < MAX_TRACKS * 1e4 * (GATE * scales.mover_radius_m + walked_m) ** 2
        # A change of size means that two have merged or parted, which moves the centre too.
        growth = known * (found[discs.RADIUS, k] - old[RADIUS, j]) / scales.mover_radius_m
        deviation = where(found[discs.ENDS_SEEN, k] == 2, WHOLE_DEVIATION, PARTIAL_DEVIATION)
        found[NOISE, k], match[k] = deviation**2 + 3 * growth**2, where(known, j, -1)


def _correct_heading(memory: Record, scales: Record, found: Array, count: int) -> None:
    """When all the discs seem to have swung one way, it is the vehicle that has turned."""
    old, x, y, rows = memory.tracks, found[NEW + X], found[NEW + Y], found[NEW + VX :]  # the last is scratch
    for k in each(count):
        j = np.int64(found[MATCH, k])
        surprise_x, surprise_y = x[k] - old[X, j], y[k] - old[Y, j]
        to_x, to_y = x[k] - memory.x, y[k] - memory.y
        variance = (old[PLACE_VARIANCE, j] + found[NOISE, k]) * scales.mover_radius_m**2
        weight = ((j >= 0) & (old[AGE, j] > 2)) / (variance + surprise_x**2 + surprise_y**2)
        rows[0, k] = weight * (to_y * surprise_x - to_x * surprise_y)
        rows[1, k] = weight * (to_x**2 + to_y**2)
    turn_rad = rows[0, :count].sum() / (rows[1, :count].sum() + memory.doubt_rad**-2)
    turn = memory.x, memory.y, math.cos(turn_rad), math.sin(turn_rad)
    for k in each(count):
        x[k], y[k] = to_world(turn, x[k] - memory.x, y[k] - memory.y)
    memory.cos, memory.sin = to_world((0.0, 0.0, turn[2], turn[3]), memory.cos, memory.sin)


def _update(memory: Record, scales: Record, found: Array, count: int) -> None:
    old, new = memory.tracks, found[NEW:]
    for k in each(count):
        j, noise = np.int64(found[MATCH, k]), found[NOISE, k]
        known, place, both = j >= 0, old[PLACE_VARIANCE, j], old[COVARIANCE, j]
        gain, speed_gain = where(known, place / (place + noise), 1.0), both / (place + noise)
        new[PLACE_VARIANCE, k], new[COVARIANCE, k] = gain * noise, known * (1 - gain) * both
        new[SPEED_VARIANCE, k] = where(
            known, old[SPEED_VARIANCE, j] - speed_gain * both, FIRST_SPEED_DEVIATION**2
        )
        surprise_x, surprise_y = new[X, k] - old[X, j], new[Y, k] - old[Y, j]
        per_s = speed_gain * (scales.mover_mps / scales.mover_radius_m)
        vx, vy = old[VX, j] + per_s * surprise_x, old[VY, j] + per_s * surprise_y
        kept = known * np.minimum(FASTEST * scales.mover_mps / (np.sqrt(vx**2 + vy**2) + 1e-9), 1.0)
        new[VX, k], new[VY, k] = kept * vx, kept * vy
        new[X, k] -= (1 - gain) * surprise_x
        new[Y, k] -= (1 - gain) * surprise_y
        new[RADIUS, k] = found[discs.RADIUS, k] + known * (old[RADIUS, j] - found[discs.RADIUS, k]) / 2
        new[AGE, k], new[UNSEEN_S, k] = known * old[AGE, j] + 1, 0.0


def _judge(memory: Record, scales: Record, found: Array, count: int) -> None:
    """A thing moves if it stands where the way was clear. One that walks away must be seen whole."""
    new, verdicts = found[NEW:], found[discs.SAMPLED]
    right, middle, left = (
        verdicts[:: discs.SAMPLES],
        verdicts[1 :: discs.SAMPLES],
        verdicts[2 :: discs.SAMPLES],
    )
    for k in each(count):
        j = np.int64(found[MATCH, k])
        likely = (found[discs.ENDS_SEEN, k] == 2) & (
            found[discs.RADIUS, k] > SMALLEST * scales.mover_radius_m
        )
        belief = where(
            j >= 0, memory.tracks[BELIEF, j], where(likely, 1.0, UNSURE * (found[discs.ENDS_SEEN, k] > 0))
        )
        most = np.maximum(np.maximum(right[k], middle[k]), left[k])
        walks = new[VX, k] ** 2 + new[VY, k] ** 2 > (SLOWEST * scales.mover_mps) ** 2
        signs = most + (likely & walks)
        new[BELIEF, k] = where(signs > 0, 1.0, np.maximum(belief + DOUBT * signs, 0.0))


def _coast(memory: Record, scales: Record, ranges: Array, found: Array, count: int) -> int:
    """A mover that is out of sight is taken to walk on, unless its place is seen to be empty."""
    old, pose = memory.tracks, (memory.x, memory.y, memory.cos, memory.sin)
    for taken in scalars(found[MATCH, :count]):
        if taken >= 0:
            old[AGE, int(taken)] = 0
    ages, longest_s = scalars(old[AGE]), COASTING * scales.mover_radius_m / scales.mover_mps
    for j in range(memory.track_count):
        if ages[j] < 3 or count == MAX_TRACKS or old[UNSEEN_S, j] > longest_s or old[BELIEF, j] < BELIEVED:
            continue
        x, y = to_body(pose, old[X, j], old[Y, j])
        x, y = x - scales.lidar_x_m, y - scales.lidar_y_m
        bearing = wrapped(math.atan2(y, x) - scales.centre_rad)
        beam = int((bearing / scales.fov_rad + 0.5) * len(ranges))
        if 0 < beam < len(ranges) - 1:
            clear_m = min(ranges[beam - 1], ranges[beam], ranges[beam + 1])
            old[BELIEF, j] -= DOUBT * (clear_m > math.sqrt(x * x + y * y) + scales.mover_radius_m)
        for row in each(ROWS):
            found[NEW:][row, count] = old[row, j]
        count += 1
    return count
