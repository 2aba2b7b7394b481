"""The pieces of one scan that are of about a person's size, each as a disc in the vehicle's frame."""

import math
from typing import Any

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import scalars
from tiller.envs.navigate.perception.odometry import to_world
from tiller.envs.navigate.perception.scales import NO_RETURN_M, WIDEST_PEOPLE

MAX_DISCS = 48
# The first rows of a table of discs, which has a column for each.
X, Y, RADIUS, ENDS_SEEN, FIRST_BEAM, LAST_BEAM, SAMPLED, ROWS = range(8)
SAMPLES = 3  # beams spread over each piece, which the row SAMPLED lists in turn

# In radii of a usual mover.
JUMP = 0.6  # between neighbouring beams, which parts two things
NOTCH = 0.32  # this deep in an outline, as between two people who walk together
LARGEST = 1.8
PAIR = (2.5, WIDEST_PEOPLE)  # a piece of such a length is taken for a usual disc at each end
END = 1.2  # of that piece, to which each is fitted
SLIVER = 0.8  # the least that counts, of something seen between two nearer things

LOST_BEAMS = 3  # in a row, which do not end a thing


def detect(ranges: Array, scales: Record, found: Array) -> int:
    """Cut the scan at jumps and notches, and list the small pieces. Returns how many there are."""
    distances, beams = scalars(ranges), len(ranges)
    jump_m, notch_m, sight_m = (
        JUMP * scales.mover_radius_m,
        NOTCH * scales.mover_radius_m,
        scales.mover_sight_m,
    )
    count, first, last, peak_at, hidden = 0, -1, -1, -1, True
    previous = nearest = peak = 0.0
    for beam in range(beams):
        distance = distances[beam]
        if distance == NO_RETURN_M:
            continue
        gap = beam - last > LOST_BEAMS + 1
        if first < 0 or gap or distance > previous + jump_m or distance < previous - jump_m:
            if first >= 0 and nearest < sight_m:
                ends = hidden, distance < previous and not gap
                count = _list(distances, first, last, nearest, ends, scales, found, count)
            hidden = distance > previous and not gap
            first, peak_at, nearest, peak = beam, beam, distance, distance
        elif peak > nearest + notch_m and distance < peak - notch_m:
            if nearest < sight_m:
                count = _list(distances, first, peak_at, nearest, (hidden, False), scales, found, count)
            first, peak_at, nearest, peak, hidden = peak_at, beam, distance, distance, False
        elif distance < nearest:
            peak_at, nearest, peak = beam, distance, distance
        elif distance > peak:
            peak_at, peak = beam, distance
        last, previous = beam, distance
    if first >= 0 and nearest < sight_m:
        count = _list(distances, first, last, nearest, (hidden, last >= beams - 2), scales, found, count)
    return count


def _list(
    distances: Any,
    first: int,
    last: int,
    nearest_m: float,
    hidden: tuple[bool, bool],
    scales: Record,
    found: Array,
    count: int,
) -> int:
    """Add a piece of the scan, if it could be a disc. `hidden` marks an end that runs behind something."""
    ends_seen, usual_m = 2 - int(hidden[0]) - int(hidden[1]), scales.mover_radius_m
    spacing_rad = scales.fov_rad / len(distances)
    half_rad = min((last - first + 1) * spacing_rad / 2, 1.2)
    radius_m = nearest_m * math.sin(half_rad) / (1 - math.sin(half_rad))
    right_m, left_m = distances[first], distances[last]
    length_m = math.sqrt((right_m - left_m) ** 2 + 4 * right_m * left_m * math.sin(half_rad) ** 2)
    if count > MAX_DISCS - 2 or length_m > scales.widest_mover * usual_m:
        return count
    if PAIR[0] * usual_m < length_m < PAIR[1] * usual_m:
        for end, distance_m, inward, behind in (
            (first, right_m, 1, hidden[0]),
            (last, left_m, -1, hidden[1]),
        ):
            found[ENDS_SEEN, count] = not behind
            inner = end + inward * min(int(END * usual_m / (distance_m * spacing_rad)), (last - first) // 2)
            count = _add_part(distances, min(end, inner), max(end, inner), scales, found, count)
        return count
    found[ENDS_SEEN, count] = ends_seen
    if ends_seen == 2 or radius_m >= usual_m:
        # A long, flat side passes for a huge disc.
        found[RADIUS, count] = radius_m = min(radius_m, LARGEST * usual_m)
        return _add(first, last, (nearest_m + radius_m, 0.0), spacing_rad, scales, found, count)
    if not ends_seen and length_m < SLIVER * usual_m:
        return count
    return _add_part(distances, first, last, scales, found, count)


def _add_part(distances: Any, first: int, last: int, scales: Record, found: Array, count: int) -> int:
    """A usual disc through two points of an arc. Its centre stays put as more comes into view."""
    inset, spacing_rad = (last - first) // 6, scales.fov_rad / len(distances)
    right, left = distances[first + inset], distances[last - inset]
    if last - first < 2 or max(right, left) == NO_RETURN_M:
        return count
    half_rad = (last - first - 2 * inset) * spacing_rad / 2
    cos, sin = math.cos(half_rad), math.sin(half_rad)
    deeper, across = (left - right) * cos / 2, (left + right) * sin / 2
    behind = math.sqrt(max(scales.mover_radius_m**2 / (deeper**2 + across**2) - 1, 0.0))
    centre = (left + right) * cos / 2 + behind * across, (left - right) * sin / 2 - behind * deeper
    found[RADIUS, count] = scales.mover_radius_m
    return _add(first, last, centre, spacing_rad, scales, found, count)


def _add(
    first: int,
    last: int,
    centre: tuple[float, float],
    spacing_rad: float,
    scales: Record,
    found: Array,
    count: int,
) -> int:
    """`centre` is along the middle of these beams, and to its left."""
    bearing = (first + last + 1) / 2 * spacing_rad - scales.fov_rad / 2 + scales.centre_rad
    middle = scales.lidar_x_m, scales.lidar_y_m, math.cos(bearing), math.sin(bearing)
    found[X, count], found[Y, count] = to_world(middle, centre[0], centre[1])
    found[FIRST_BEAM, count], found[LAST_BEAM, count] = first, last
    for sample in range(SAMPLES):
        found[SAMPLED, SAMPLES * count + sample] = first + int((sample + 0.5) / SAMPLES * (last - first + 1))
    return count + 1
