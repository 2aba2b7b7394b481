"""Raw readings into Navigate's observation. The simulator compiles these functions; a vehicle calls them."""

import math
from typing import Any, cast

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.angles import wrapped
from tiller.envs.core.arrays import Array, Observation, Record
from tiller.envs.core.elementwise import each, lower_at, where
from tiller.envs.interface import Interface, Observer, finite_numbers, rgb_image
from tiller.envs.navigate.blindness import Blindness
from tiller.envs.navigate.options import IMAGE_PX, NavigateOptions, goal_radius_m
from tiller.envs.navigate.perception.scales import scales_of
from tiller.envs.navigate.perception.surroundings import blank_memory, perceive, workspace_for
from tiller.envs.navigate.scan import Beams, clean_scan, scan_points
from tiller.envs.physics.drive import drive_of
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Camera, Lidar, lidar_of

HALF_NEARNESS_RADII = 3.0  # a return this far away has a nearness of one half
FAR_GOAL_RADII = 30.0  # goals beyond this look alike, so a large map holds no surprise
WALL_GAP_M = 0.02  # a return this near to the straight way shows that the goal is behind something
EDGE_TOLERANCE_RAD = 1e-3


def read_lidar(vehicle: Record, ranges: Array, beams: Array, sectors: Array, nearness: Array) -> None:
    """Write the nearness of each sector's nearest valid return. Beam `beams[k]` serves `sectors[k]`.

    As in REP 117, -inf is too close to measure. NaN and +inf are no return.
    """
    shortest, longest = np.float32(vehicle.lidar.min_range_m), np.float32(vehicle.lidar.range_m)
    for sector in each(len(nearness)):
        nearness[sector] = longest
    for k in each(len(beams)):
        distance = ranges[beams[k]]
        lower_at(nearness, sectors[k], where(distance < longest, np.maximum(distance, shortest), longest))
    half = np.float32(HALF_NEARNESS_RADII * vehicle.radius_m)
    for sector in each(len(nearness)):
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


def assign_beams(angles: Array, spacing_rad: float, lidar: Lidar, sectors: int) -> tuple[Array, Array]:
    """Pairs of a beam and a sector it serves. A sector between a sparse lidar's beams borrows the closest."""
    width, turned = lidar.fov_rad / sectors, wrapped(angles - lidar.centre_rad)
    beams = np.flatnonzero(np.abs(turned) <= lidar.fov_rad / 2 + EDGE_TOLERANCE_RAD)
    served = ((turned[beams] + lidar.fov_rad / 2) // width).astype(np.int64).clip(0, sectors - 1)
    empty = np.flatnonzero(np.bincount(served, minlength=sectors) == 0)
    gaps = np.abs(wrapped((empty[:, None] + 0.5) * width - lidar.fov_rad / 2 - turned))
    lent = gaps.min(axis=1) <= max(0.51 * width, 0.75 * spacing_rad)
    pairs = np.concatenate([beams, gaps.argmin(axis=1)[lent]]), np.concatenate([served, empty[lent]])
    return pairs[0].astype(np.uint32), pairs[1].astype(np.uint32)


class NavigateObserver(Observer):
    def __init__(self, interface: Interface, period_s: float, camera: Camera | None = None) -> None:
        super().__init__(interface, period_s, camera)
        trained = interface.vehicle
        self.goal_radius_m: float = goal_radius_m(trained)
        if "image" in interface.observation:
            # A robot with no camera has no OpenCV.
            from tiller.envs.render.covered_lens import covered_lens
            from tiller.envs.render.views import Reframer

            self._reframe, self._covered = Reframer(camera, trained.camera, IMAGE_PX), covered_lens
        options = cast(NavigateOptions, TASKS[interface.task].options(**interface.options))
        self._rays = options.ray_angles(trained)
        self._scales, self._drive = scales_of(trained, len(self._rays)), drive_of(trained)
        self._workspace = workspace_for(trained, self._rays)
        self._beams: Beams | None = None
        self.reset()

    def reset(self) -> None:
        self._command = (0.0, 0.0)
        self._memory = blank_memory()
        self._blindness = Blindness(self.vehicle, self.period_s)

    def observe(
        self, *, ranges: Any, angles: Any, goal: Any, velocity: Any, image: Any = None
    ) -> Observation:
        trained, scan = self.interface.vehicle, clean_scan(self.vehicle, ranges, angles)
        distance, bearing = finite_numbers("goal", goal, 2).tolist()
        if distance < 0:
            raise UserError(f"goal is (distance, bearing), and a distance cannot be {distance}")
        if abs(bearing) > 4 * math.pi:
            raise UserError(f"the goal's bearing is {bearing:g}; it must be in radians")
        v, w = finite_numbers("velocity", velocity, 2).tolist()
        observation = self.interface.blank_observation(1)
        covered = None
        if "image" in observation:
            frame = rgb_image(image)
            observation["image"][0], covered = self._reframe(frame), self._covered(frame)
        if scan.beams is not self._beams:
            self._assign(scan.beams)
        distances = scan.ranges.astype(np.float32)
        read_lidar(trained, distances, *self._to_sectors, observation["lidar"][0])
        readings = (distance * math.cos(bearing), distance * math.sin(bearing)), (v, w), self._command
        read_state(trained, *readings, observation["state"][0])
        if "period" in observation:
            observation["period"][0] = self.period_s
        if "ranges" in observation:
            observation["ranges"][0] = self._on_rays(distances)
            observation["goal"][0], observation["velocity"][0] = (distance, bearing), (v, w)
        if "ways" in observation:
            parts = observation["ways"][0], observation["movers"][0], observation["outlook"][0]
            known = self._memory, self._scales, self._drive, self._workspace
            perceive(*known, self._on_rays(distances), readings, self.period_s, parts)
        points = scan_points(lidar_of(self.vehicle), *scan)
        points = points[~np.isnan(points)]
        self.obstacles = points.view(float).reshape(-1, 2)
        self.reason = (
            self._blindness.check(scan, (v, w)) or covered or self._arrival(points, distance, bearing)
        )
        return observation

    def command(self, action: Array) -> tuple[float, ...]:
        self._command = (0.0, 0.0) if self.reason else (float(action[0]), float(action[1]))
        return self._command

    def _assign(self, beams: Beams) -> None:
        lidar, self._beams = lidar_of(self.interface.vehicle), beams
        self._to_sectors = assign_beams(beams.angles, beams.spacing_rad, lidar, lidar.sectors)
        self._to_rays = assign_beams(beams.angles, beams.spacing_rad, lidar, len(self._rays))

    def _on_rays(self, ranges: Array) -> Array:
        """The scan as the simulator's rays would have it."""
        nearest = np.full(len(self._rays), math.nan, np.float32)
        np.fmin.at(nearest, self._to_rays[1], ranges[self._to_rays[0]])
        return nearest

    def _arrival(self, points: Array, distance_m: float, bearing: float) -> str | None:
        if distance_m >= self.goal_radius_m:
            return None
        turned = points * complex(math.cos(bearing), -math.sin(bearing))
        between = (turned.real > 0) & (turned.real < distance_m) & (np.abs(turned.imag) < WALL_GAP_M)
        return None if between.any() else f"it has arrived: the goal is {distance_m:.2f} m away"
