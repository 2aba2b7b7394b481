"""Raw readings into Navigate's observation. The simulator compiles these functions; a vehicle calls them."""

import math
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Observation, Record
from tiller.envs.interface import Interface, Observer, finite_numbers, rgb_image
from tiller.envs.navigate.options import IMAGE_PX, goal_radius_m
from tiller.envs.render.views import Reframer
from tiller.envs.vehicles import Camera, Lidar, lidar_of

HALF_NEARNESS_RADII = 3.0  # a return this far away has a nearness of one half
FAR_GOAL_RADII = 30.0  # goals beyond this look alike, so a large map holds no surprise
MAX_BEAMS = 100_000
MAX_SPACING_RAD = math.radians(24)  # between the beams of the sparsest lidar
LONGEST_TYPICAL_RANGE_M = 100.0  # a scan that is mostly longer is in millimetres
EDGE_TOLERANCE_RAD = 1e-3


def read_lidar(vehicle: Record, ranges: Array, beams: Array, sectors: Array, nearness: Array) -> None:
    """Write the nearness of each sector's nearest valid return. Beam `beams[k]` serves `sectors[k]`.

    As in REP 117, -inf is too close to measure. NaN, +inf and values under the minimum are no return.
    """
    shortest, longest = vehicle.lidar.min_range_m, vehicle.lidar.range_m
    for sector in range(len(nearness)):
        nearness[sector] = longest
    for k in range(len(beams)):
        distance = ranges[beams[k]]
        if distance == -math.inf:
            nearness[sectors[k]] = shortest
        elif distance > 0 and distance >= shortest:
            nearness[sectors[k]] = min(nearness[sectors[k]], distance)
    half = np.float32(HALF_NEARNESS_RADII * vehicle.radius_m)
    for sector in range(len(nearness)):
        nearness[sector] = half / (half + nearness[sector])


def read_state(
    vehicle: Record,
    goal: tuple[float, float],
    velocity: tuple[float, float],
    command: tuple[float, float],
    state: Array,
) -> None:
    """`goal` is its position in the vehicle's frame, and `command` is the last one sent."""
    distance = math.sqrt(goal[0] * goal[0] + goal[1] * goal[1])
    state[0] = min(distance / (FAR_GOAL_RADII * vehicle.radius_m), 1.0)
    state[1] = math.atan2(goal[1], goal[0]) / math.pi
    state[2] = goal[1] / max(distance, 1e-9)
    state[3] = goal[0] / max(distance, 1e-9)
    # A vehicle that trains without dynamics never sees a lag, so it is never shown one.
    sluggish = vehicle.lag_s + vehicle.delay_s + vehicle.max_accel_mps2 + vehicle.max_turn_accel_radps2 > 0
    limits = (vehicle.max_speed_mps, vehicle.max_turn_radps)
    for axis in range(2):
        state[4 + axis] = min(max(velocity[axis] / limits[axis], -2.0), 2.0)
        lag = (command[axis] - velocity[axis]) / limits[axis]
        state[6 + axis] = min(max(lag, -2.0), 2.0) if sluggish else 0.0


def assign_beams(angles: Array, lidar: Lidar) -> tuple[Array, Array]:
    """Pairs of a beam and a sector it serves, by angle. A sector with no beam borrows the closest."""
    if not np.isfinite(angles).all():
        raise UserError("angles must be finite")
    if np.abs(angles).max() > 4 * math.pi:
        raise UserError(f"angles reach {np.abs(angles).max():.0f}; they must be in radians")
    width = lidar.fov_rad / lidar.sectors
    wrapped = _wrapped(angles)
    beams = np.flatnonzero(np.abs(wrapped) <= lidar.fov_rad / 2 + EDGE_TOLERANCE_RAD)
    sectors = ((wrapped[beams] + lidar.fov_rad / 2) // width).astype(np.int64).clip(0, lidar.sectors - 1)
    empty = np.flatnonzero(np.bincount(sectors, minlength=lidar.sectors) == 0)
    centres = (empty + 0.5) * width - lidar.fov_rad / 2
    gaps = np.abs(_wrapped(centres[:, None] - wrapped))
    # A hole is wider than a sector, and than the scan's own spacing accounts for.
    spacings = np.diff(np.unique(wrapped.round(6)))
    spacing = min(float(np.median(spacings)), MAX_SPACING_RAD) if len(spacings) else 0.0
    if (unseen := gaps.min(axis=1) > max(0.51 * width, 0.75 * spacing)).any():
        raise UserError(
            f"the scan has no beam near {math.degrees(centres[unseen][0]):.0f} degrees; "
            f"the policy needs {lidar.fov_deg:g} degrees, centred straight ahead"
        )
    pairs = np.concatenate([beams, gaps.argmin(axis=1)]), np.concatenate([sectors, empty])
    return pairs[0].astype(np.uint32), pairs[1].astype(np.uint32)


def _wrapped(angles: Array) -> Array:
    return (angles + math.pi) % (2 * math.pi) - math.pi


class NavigateObserver(Observer):
    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        super().__init__(interface, period_s, camera)
        self._reframe = Reframer(camera, interface.vehicle.camera, IMAGE_PX)
        self._angles = np.zeros(0)
        self._pairs = self._angles, self._angles
        self.reset()

    def reset(self) -> None:
        self._command = (0.0, 0.0)
        self._must_stop = False

    def observe(
        self, *, ranges: Any, angles: Any, goal: Any, velocity: Any, image: Any = None
    ) -> Observation:
        vehicle = self.interface.vehicle
        ranges = self._read_scan(ranges, angles)
        distance, bearing = finite_numbers("goal", goal, 2).tolist()
        if distance < 0:
            raise UserError(f"goal is (distance, bearing), and a distance cannot be {distance}")
        if abs(bearing) > 4 * math.pi:
            raise UserError(f"the goal's bearing is {bearing:g}; it must be in radians")
        v, w = finite_numbers("velocity", velocity, 2).tolist()
        observation = self.interface.blank_observation(1)
        read_lidar(vehicle, ranges, *self._pairs, observation["lidar"][0])
        ahead_and_left = distance * math.cos(bearing), distance * math.sin(bearing)
        read_state(vehicle, ahead_and_left, (v, w), self._command, observation["state"][0])
        if "ranges" in observation:
            observation["ranges"][0] = self._on_own_rays(ranges)
            observation["goal"][0], observation["velocity"][0] = (distance, bearing), (v, w)
        if "period" in observation:
            observation["period"][0] = self.period_s
        if "image" in observation:
            observation["image"][0] = self._reframe(rgb_image(image))
        seen = ranges[self._pairs[0]]
        blind = not ((seen > 0) & (seen >= lidar_of(vehicle).min_range_m)).any()
        self._must_stop = blind or distance < goal_radius_m(vehicle)
        return observation

    def command(self, action: Array) -> tuple[float, ...]:
        self._command = (0.0, 0.0) if self._must_stop else (float(action[0]), float(action[1]))
        return self._command

    def _on_own_rays(self, ranges: Array) -> Array:
        """The nearest return by each of the lidar's simulated rays."""
        lidar = lidar_of(self.interface.vehicle)
        rays = lidar.model_copy(update={"sectors": self.interface.observation["ranges"].shape[0]})
        beams, slots = assign_beams(self._angles, rays)
        nearest, valid = np.full(rays.sectors, math.inf), (ranges >= lidar.min_range_m) | np.isneginf(ranges)
        np.minimum.at(nearest, slots, np.where(valid, ranges, math.inf)[beams])
        return nearest

    def _read_scan(self, ranges: Any, angles: Any) -> Array:
        try:
            ranges, angles = np.asarray(ranges, np.float64), np.array(angles, np.float64)
        except (TypeError, ValueError):
            raise UserError("ranges and angles must be sequences of numbers") from None
        if ranges.ndim != 1 or ranges.shape != angles.shape or not 0 < len(ranges) <= MAX_BEAMS:
            raise UserError(
                f"ranges has shape {ranges.shape} and angles {angles.shape}; "
                f"they must be lists of one length, from 1 to {MAX_BEAMS}"
            )
        measured = ranges[(ranges > 0) & (ranges < math.inf)]
        limit_m = max(LONGEST_TYPICAL_RANGE_M, 2 * lidar_of(self.interface.vehicle).range_m)
        if (measured > limit_m).sum() > len(measured) / 2:
            raise UserError(
                f"most ranges are over {limit_m:g}; they must be in metres, with inf for no return"
            )
        if not np.array_equal(angles, self._angles):
            self._pairs, self._angles = assign_beams(angles, lidar_of(self.interface.vehicle)), angles
        return np.asarray(ranges)
