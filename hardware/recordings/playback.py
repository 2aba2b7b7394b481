"""A recording's readings through a policy and the guard.

It is in open loop: the readings are those of the real drive, whatever this policy would have done.
"""

import cmath
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.hardware.drivers.ros.speedometer import Speedometer
from tiller.hardware.estimation.resampling import WHOLE_SHARE, resampled, turned
from tiller.hardware.estimation.smoothing import denoised
from tiller.hardware.guard import Guard
from tiller.hardware.recordings.recording import Recording
from tiller.hardware.runtime.drive_log import read_ticks
from tiller.policies import Pilot

LEAD_RADII = 15.0  # with no goal, it is this far on along the recorded path
STALE_S = 1.0  # a longer gap in the scans is skipped

# The time, the keywords of `pilot.act`, and what really drove, if that is known.
Moment = tuple[float, dict[str, Any], Sequence[float] | None]


class Decision(NamedTuple):
    time_s: float
    readings: dict[str, Any]
    recorded: Sequence[float] | None
    action: tuple[float, ...]
    allowed: tuple[float, ...]  # by the guard
    reason: str | None  # why it would have held back


def decisions(moments: Iterator[Moment], pilot: Pilot, vehicle: Vehicle) -> Iterator[Decision]:
    guard = Guard(vehicle, period=pilot.period) if pilot.interface.task == "navigate" else None
    for time_s, readings, recorded in moments:
        allowed = action = pilot.act(**readings)
        reason = pilot.reason
        if guard:
            allowed = guard.limit(action, **{key: readings[key] for key in ("ranges", "angles", "velocity")})
            reason = guard.reason or reason
        yield Decision(time_s, readings, recorded, action, allowed, reason)


def logged_moments(folder: Path) -> Iterator[Moment]:
    """A drive log holds each decision's readings, as its policy had them."""
    return ((it["time_s"], it["readings"], it["action"]) for it in read_ticks(folder) if "readings" in it)


def sampled_moments(
    recording: Recording, vehicle: Vehicle, period_s: float, goal: complex | None
) -> Iterator[Moment]:
    """The latest of each stream, once a period, as the deploy loop would have had them."""
    if cause := recording.lacking("scans", "poses"):
        raise UserError(cause)
    spans_rad = np.array([np.abs(wrapped(np.diff(scan.angles))).sum() for scan in recording.scans])
    scans = list(compress(recording.scans, spans_rad >= WHOLE_SHARE * spans_rad.max()))
    lidar, grid = lidar_of(vehicle), recording.scans[int(spans_rad.argmax())].angles
    speedometer = Speedometer()
    offset = recording.mount.offset(vehicle) if recording.mount else 0j
    goal_at, scanned_s = _goals(recording, vehicle, goal), np.array([scan.time_s for scan in scans])
    time_s = max(float(scanned_s[0]), float(recording.poses.times_s[0]))
    while time_s <= scanned_s[-1]:
        latest = int(np.searchsorted(scanned_s, time_s, side="right")) - 1
        if time_s - scanned_s[latest] > STALE_S:
            time_s = float(scanned_s[latest + 1])
            continue
        _, ranges, angles = scans[latest]
        x, y, heading = recording.poses.held(time_s).tolist()
        posed_s = recording.poses.times_s[np.searchsorted(recording.poses.times_s, time_s, side="right") - 1]
        v, w = recording.velocities.held(time_s)[:2].tolist() if recording.velocities else (0, 0)
        centre = complex(x, y) - cmath.rect(vehicle.pivot_m, heading)
        distance, bearing = cmath.polar((goal_at(time_s) - centre) * cmath.rect(1, -heading))
        ranges = denoised(resampled(ranges, angles, grid, offset, lidar.min_range_m), lidar.noise_m)
        v, w = speedometer.read(posed_s, complex(x, y), heading, (v, w))
        readings = {
            "ranges": turned(ranges, grid, w * (time_s - scanned_s[latest])),
            "angles": grid,
            "goal": (distance, bearing),
            "velocity": (v, w),
        }
        yield time_s, readings, recording.commands.held(time_s).tolist() if recording.commands else None
        time_s += period_s


def _goals(recording: Recording, vehicle: Vehicle, goal: complex | None) -> Callable[[float], complex]:
    """The one given; or else the last that the recording holds; or else where the robot went next."""
    poses, goals, lead_m = recording.poses, recording.goals, LEAD_RADII * vehicle.radius_m
    path: Array = poses.values[:, 0] + 1j * poses.values[:, 1]
    path = np.append(path, path[-1] + cmath.rect(lead_m, poses.values[-1, 2]))
    along_m = np.append(0, np.abs(np.diff(path)).cumsum())

    def goal_at(time_s: float) -> complex:
        if goal is not None:
            return goal
        if goals and time_s >= goals.times_s[0]:
            return complex(*goals.held(time_s))
        return complex(np.interp(np.interp(time_s, poses.times_s, along_m[:-1]) + lead_m, along_m, path))

    return goal_at
