"""A lidar's raw readings, checked and cleaned, for both a policy's `act` and the guard."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Mask
from tiller.envs.vehicles import Lidar, Vehicle, lidar_of

MAX_BEAMS = 100_000
MAX_GAP_RAD = math.radians(30)  # a narrower arc without beams counts as no return
LONGEST_TYPICAL_RANGE_M = 100.0  # a scan that is mostly longer is in millimetres
OUTLINE_TOLERANCE_M = 1e-6


class Beams(NamedTuple):
    """What depends only on a scan's angles. Scans with equal angles share one, so `is` tells a change."""

    angles: Array  # bearings in the vehicle's frame, from -pi to pi, in the order given
    directions: Array  # the same, as ahead + i left
    outline_m: Array  # how far each runs inside the footprint; infinite where it is masked
    spacing_rad: float


class Scan(NamedTuple):
    """As in REP 117: -inf is too close to measure, +inf is nothing in range, and NaN is no reading."""

    ranges: Array
    beams: Beams


def clean_scan(vehicle: Vehicle, ranges: Any, angles: Any) -> Scan:
    """The scan, beam for beam, with 0, masked arcs and the vehicle's own returns as NaN."""
    try:
        ranges, angles = np.asarray(ranges, np.float64), np.asarray(angles, np.float64)
    except (TypeError, ValueError):
        raise UserError("ranges and angles must be sequences of numbers") from None
    if ranges.ndim != 1 or ranges.shape != angles.shape or not 0 < len(ranges) <= MAX_BEAMS:
        raise UserError(
            f"ranges has shape {ranges.shape} and angles {angles.shape}; "
            f"they must be lists of one length, from 1 to {MAX_BEAMS}"
        )
    limit_m = max(LONGEST_TYPICAL_RANGE_M, 2 * lidar_of(vehicle).range_m)
    over = np.count_nonzero((ranges > limit_m) & (ranges < math.inf))
    if over and over > np.count_nonzero((ranges > 0) & (ranges <= limit_m)):
        raise UserError(f"most ranges are over {limit_m:g}; they must be in metres")
    beams = beams_at(vehicle, angles)
    return Scan(clean_ranges(lidar_of(vehicle), ranges, beams), beams)


def clean_ranges(lidar: Lidar, ranges: Array, beams: Beams) -> Array:
    """The cleaning of `clean_scan` without its checks, for one scan or for rows of them."""
    close = ((ranges > 0) & (ranges < lidar.min_range_m)) | (ranges == -math.inf)
    cleaned = np.where(ranges > lidar.range_m, math.inf, ranges)
    own = np.where(ranges == -math.inf, lidar.min_range_m, cleaned) <= beams.outline_m
    cleaned[close] = -math.inf
    cleaned[own] = math.nan
    return cleaned


def beams_at(vehicle: Vehicle, angles: Array) -> Beams:
    """The beams at these bearings, which must cover the lidar's field of view."""
    return _beams(vehicle, np.asarray(angles, np.float64).tobytes())


def scan_points(lidar: Lidar, ranges: Array, beams: Beams) -> Array:
    """Each cleaned range's return as ahead + i left of the vehicle's centre, or NaN.

    What is too close to measure is put at the minimum range.
    """
    distances = np.where(ranges == math.inf, math.nan, np.maximum(ranges, lidar.min_range_m))
    return np.asarray(complex(lidar.x_m, lidar.y_m) + distances * beams.directions)


def masked(lidar: Lidar, bearings: Array) -> Mask:
    """Which bearings lie in the vehicle file's `masked_deg`."""
    inside = np.zeros(np.shape(bearings), np.bool_)
    for first, last in lidar.masked_deg:
        inside |= (np.degrees(bearings) - first) % 360 <= (last - first) % 360
    return inside


@lru_cache(maxsize=8)
def _beams(vehicle: Vehicle, packed_angles: bytes) -> Beams:
    lidar, angles = lidar_of(vehicle), np.frombuffer(packed_angles)
    if not np.isfinite(angles).all():
        raise UserError("angles must be finite")
    if np.abs(angles).max() > 4 * math.pi:
        raise UserError(f"angles reach {np.abs(angles).max():.0f}; they must be in radians")
    angles = wrapped(angles)
    _check_coverage(lidar, angles)
    directions = np.exp(1j * angles)
    outline_m = np.where(masked(lidar, angles), math.inf, _outline_m(vehicle, directions))
    steps = np.diff(np.unique(angles.round(6)))
    return Beams(angles, directions, outline_m, float(np.median(steps)) if len(steps) else lidar.fov_rad)


def _check_coverage(lidar: Lidar, angles: Array) -> None:
    ray_spacing_rad = lidar.fov_rad / (lidar.sectors * lidar.rays_per_sector)
    widest_rad = max(min(MAX_GAP_RAD, lidar.fov_rad / 4), 1.5 * ray_spacing_rad)
    wanted = lidar.centre_rad + np.linspace(-0.5, 0.5, 721) * lidar.fov_rad
    wanted = wrapped(wanted[~masked(lidar, wanted)])
    ordered = np.sort(angles)
    ordered = np.concatenate([ordered[-1:] - math.tau, ordered, ordered[:1] + math.tau])
    after = np.searchsorted(ordered, wanted).clip(1, len(ordered) - 1)
    gaps = np.minimum(wanted - ordered[after - 1], ordered[after] - wanted)
    if gaps.max(initial=0.0) > widest_rad / 2 + 1e-6:
        middle = f"on {math.degrees(lidar.centre_rad):g} degrees" if lidar.centre_rad else "straight ahead"
        raise UserError(
            f"the scan has no beam near {math.degrees(wanted[gaps.argmax()]):.0f} degrees; it must cover "
            f"{lidar.fov_deg:g} degrees, centred {middle}, but for the vehicle file's lidar.masked_deg"
        )


def _outline_m(vehicle: Vehicle, directions: Array) -> Array:
    """From the lidar to where each beam leaves the footprint, or 0 if the lidar stands outside it."""
    lidar = lidar_of(vehicle)
    origin = complex(lidar.x_m, lidar.y_m)
    if vehicle.gap_m(np.array(origin)) > OUTLINE_TOLERANCE_M:
        return np.zeros(len(directions))
    if vehicle.round:
        centre = -origin * directions.conj()
        return np.asarray(centre.real + np.sqrt(np.maximum(vehicle.radius_m**2 - centre.imag**2, 0)))
    exits = [
        (half - np.sign(along) * start) / np.maximum(np.abs(along), 1e-12)
        for half, start, along in (
            (vehicle.length_m / 2, lidar.x_m, directions.real),
            (vehicle.width_m / 2, lidar.y_m, directions.imag),
        )
    ]
    return np.asarray(np.maximum(np.minimum(*exits), 0))
