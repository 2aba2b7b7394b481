"""Things of about a person's size: found in a scan, tracked from one scan to the next, and foreseen."""

import math
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each, each_row, lower, scalars, where
from tiller.envs.navigate.perception.odometry import to_body, to_world
from tiller.envs.navigate.perception.scales import NO_RETURN_M, ORDINALS, Pose, bearings

MAX_DETECTIONS, MAX_TRACKS = 36, 48
# The rows of a table of tracks. A detection has its beams too.
X, Y, VX, VY, RADIUS, AGE, UNSEEN_S = range(7)
FIRST_BEAM, LAST_BEAM, MATCH = range(7, 10)
FIELDS = (("track_count", np.int64), ("tracks", float, (UNSEEN_S + 1, MAX_TRACKS)))

# In radii of a usual mover.
JUMP = 1.0  # between neighbouring beams, which parts two things
NOTCH = 0.36  # this deep in an outline, as between two people who walk together
LARGEST = 1.8
GATE = 1.2
COMFORT = 2.0
COASTING = 4.0  # walked out of sight before a mover is forgotten

LOST_BEAMS = 3  # in a row, which do not end a thing
FASTEST = 1.9  # times a usual mover's speed
RESPONSE_S = 0.15  # for which the vehicle keeps its velocity, whatever it is told

SPEEDS, COURSES = (1.0, 0.6, 0.25), 24
# As shares of the top speed: standing still, and then each speed on each course.
_TRIED = np.append(0, np.outer(SPEEDS, np.exp(1j * bearings(COURSES))))
TRIED_X, TRIED_Y = _TRIED.real.astype(np.float32), _TRIED.imag.astype(np.float32)
RISKS, LISTED, LISTED_SIZE = len(_TRIED), 3, 5
SIZE = RISKS + LISTED * LISTED_SIZE


def detect(ranges: Array, scales: Record, found: Array) -> int:
    """Cut the scan at jumps and notches, and list the small pieces in the vehicle's frame."""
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
    nearest: float,
    hidden: tuple[bool, bool],
    scales: Record,
    found: Array,
    count: int,
) -> int:
    """Add a piece of the scan as a disc, if it could be one. `hidden` marks an end that runs behind more."""
    if (
        count == MAX_DETECTIONS
        or (hidden[0] and hidden[1])
        or (last - first < 2 and (hidden[0] or hidden[1]))
    ):
        return count
    spacing_rad = scales.fov_rad / len(distances)
    half_rad = min((last - first + 1) * spacing_rad / 2, 1.2)
    radius_m = nearest * math.sin(half_rad) / (1 - math.sin(half_rad))
    depth_m = max(distances[first], distances[last]) - nearest
    if 2 * max(radius_m, depth_m) > scales.widest_mover * scales.mover_radius_m:
        return count
    radius_m = min(radius_m, LARGEST * scales.mover_radius_m)  # a long, flat side passes for a huge disc
    bearing = (first + last + 1) / 2 * spacing_rad - scales.fov_rad / 2 + scales.centre_rad
    if (hidden[0] or hidden[1]) and radius_m < scales.mover_radius_m:
        # Measure from the end that shows, so that the centre stays put as more comes into view.
        radius_m = scales.mover_radius_m
        bearing += (math.asin(radius_m / (nearest + radius_m)) - half_rad) * (1 if hidden[1] else -1)
    found[X, count] = scales.lidar_x_m + (nearest + radius_m) * math.cos(bearing)
    found[Y, count] = scales.lidar_y_m + (nearest + radius_m) * math.sin(bearing)
    found[RADIUS, count], found[FIRST_BEAM, count], found[LAST_BEAM, count] = radius_m, first, last
    return count + 1


def track(memory: Record, scales: Record, found: Array, count: int, period_s: float) -> None:
    """Each detection carries on the track nearest to it, through an alpha-beta filter, or starts one."""
    old, pose = memory.tracks, (memory.x, memory.y, memory.cos, memory.sin)
    x, y, vx, vy, radius, age, unseen_s = (
        old[X],
        old[Y],
        old[VX],
        old[VY],
        old[RADIUS],
        old[AGE],
        old[UNSEEN_S],
    )
    new_x, new_y, match = found[X], found[Y], found[MATCH]
    for k in each(memory.track_count):
        x[k], y[k], unseen_s[k] = x[k] + vx[k] * period_s, y[k] + vy[k] * period_s, unseen_s[k] + period_s
    for k in each(count):
        new_x[k], new_y[k] = to_world(pose, new_x[k], new_y[k])
        match[k] = 64 * 1e9
    for j in each_row(memory.track_count):
        for k in each(count):
            # The track's number rides in the low bits of its distance.
            apart = (new_x[k] - x[j]) ** 2 + (new_y[k] - y[j]) ** 2
            lower(match, k, 64 * np.floor(1e4 * apart) + ORDINALS[j])
    fastest_mps, radii_per_s = FASTEST * scales.mover_mps, scales.mover_mps / scales.mover_radius_m
    least_beta = min(max(0.5 * period_s * radii_per_s, 0.03), 0.4)
    least_alpha = math.sqrt(2 * least_beta) - least_beta / 2
    for k in each(count):
        j = np.int64(match[k]) % 64
        gate_m = GATE * scales.mover_radius_m + fastest_mps * unseen_s[j] * where(age[j] < 2, 0.6, 0.2)
        known = match[k] < 64 * 1e4 * gate_m**2
        sightings = where(known, age[j] + 1, 1.0)
        gain = np.maximum(2 * (2 * sightings - 1) / (sightings * (sightings + 1)), least_alpha)
        rate = np.maximum(6 / (sightings * (sightings + 1)), least_beta) / (unseen_s[j] + 1e-9)
        surprise_x, surprise_y = new_x[k] - x[j], new_y[k] - y[j]
        new_vx, new_vy = vx[j] + rate * surprise_x, vy[j] + rate * surprise_y
        kept = known * np.minimum(fastest_mps / (np.sqrt(new_vx**2 + new_vy**2) + 1e-9), 1.0)
        found[VX, k], found[VY, k] = kept * new_vx, kept * new_vy
        new_x[k], new_y[k] = x[j] + gain * surprise_x, y[j] + gain * surprise_y
        found[RADIUS, k] = where(known, (found[RADIUS, k] + radius[j]) / 2, found[RADIUS, k])
        found[AGE, k], found[UNSEEN_S, k], match[k] = sightings, 0.0, where(known, j, -1)
    for taken in scalars(match[:count]):
        if taken >= 0:
            age[int(taken)] = 0
    ages = scalars(age)
    for j in range(memory.track_count):
        # A mover that is out of sight is taken to walk on for a moment.
        if ages[j] > 2 and count < MAX_TRACKS and unseen_s[j] * radii_per_s < COASTING:  # noqa: SIM102
            if vx[j] ** 2 + vy[j] ** 2 > scales.still_mps**2:
                for row in each(UNSEEN_S + 1):
                    found[row, count] = old[row, j]
                count += 1
    for row in range(UNSEEN_S + 1):
        for k in each(count):
            old[row, k] = found[row, k]
    memory.track_count = count


def erase_moving(ranges: Array, scales: Record, found: Array, count: int) -> None:
    """Leave in the scan only what is known to stand still."""
    vx, vy, ages = scalars(found[VX]), scalars(found[VY]), scalars(found[AGE])
    for j in range(count):
        if ages[j] < 3 or vx[j] ** 2 + vy[j] ** 2 > scales.still_mps**2:
            beams = ranges[int(found[FIRST_BEAM, j]) : int(found[LAST_BEAM, j]) + 1]
            for k in each(len(beams)):
                beams[k] = NO_RETURN_M


def foresee(
    memory: Record, scales: Record, pose: Pose, lead_s: float, speed_mps: float, near: Array, out: Array
) -> None:
    """Write how near each of a fan of velocities would bring a mover, and then the most pressing ones.

    The vehicle will be at `pose`, at this speed, in `lead_s`. `near` is scratch, of single precision.
    """
    old, count, single = memory.tracks, memory.track_count, np.float32
    x, y, vx, vy, reach, weight, urgency = near[0], near[1], near[2], near[3], near[4], near[5], near[6]
    ahead_s, comfort_m = lead_s + RESPONSE_S, COMFORT * scales.mover_radius_m
    soon_s = scales.horizon_s / 6
    for k in each(count):
        x[k], y[k] = to_body(pose, old[X, k] + old[VX, k] * ahead_s, old[Y, k] + old[VY, k] * ahead_s)
        x[k] -= speed_mps * RESPONSE_S
        vx[k], vy[k] = to_body((0.0, 0.0, pose[2], pose[3]), old[VX, k], old[VY, k])
        reach[k] = old[RADIUS, k] + 0.6 * scales.width_m + comfort_m
        moving = np.minimum(np.maximum(np.sqrt(vx[k] ** 2 + vy[k] ** 2) / scales.still_mps - 0.6, 0.0), 1.0)
        weight[k] = moving * np.minimum((old[AGE, k] - 1) / 2, 1.0)
        soon = np.sqrt((x[k] + (vx[k] - speed_mps) * soon_s) ** 2 + (y[k] + vy[k] * soon_s) ** 2)
        urgency[k] = -weight[k] / (1 + (soon + np.sqrt(x[k] ** 2 + y[k] ** 2)) / (8 * scales.mover_radius_m))
    for k in each(SIZE):
        out[k] = 0.0
    top, horizon, zero = single(scales.top_speed_mps), single(scales.horizon_s), single(0)
    fading, per_comfort = single(0.8 / scales.horizon_s), single(1 / comfort_m)
    for j in each_row(count):
        for k in each(RISKS):
            ux, uy = top * TRIED_X[k] - vx[j], top * TRIED_Y[k] - vy[j]
            when = (x[j] * ux + y[j] * uy) / (ux * ux + uy * uy + single(1e-9))
            when = np.minimum(np.maximum(when, zero), horizon)
            miss_x, miss_y = x[j] - ux * when, y[j] - uy * when
            clearance = np.sqrt(miss_x * miss_x + miss_y * miss_y) - reach[j]
            lower(out, k, weight[j] * clearance * per_comfort * (single(1) - fading * when))
    for k in each(RISKS):
        out[k] = np.minimum(-out[k], 2.0)
    for rank in range(min(LISTED, count)):
        j, slot = int(np.argmin(urgency[:count])), RISKS + rank * LISTED_SIZE
        share = -urgency[j] / (math.sqrt(x[j] ** 2 + y[j] ** 2) + scales.mover_radius_m)
        pace = -urgency[j] / scales.mover_mps
        out[slot], out[slot + 1], out[slot + 2] = -urgency[j], share * x[j], share * y[j]
        out[slot + 3], out[slot + 4] = pace * vx[j], pace * vy[j]
        urgency[j] = 0.0
