"""ROS messages into our own terms. A live message and one from a bag have the same fields."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.recordings.recording import Mount

Pose = tuple[float, float, float]  # x, y and heading


def stamp_s(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def frame_name(frame: str) -> str:
    """ROS 1 wrote some with a leading slash."""
    return frame.lstrip("/")


def matrix_of(position: Any, orientation: Any) -> Array:
    """A position and a quaternion as a 4 x 4 transform. A quaternion left all zeros is no rotation."""
    x, y, z, w = orientation.x, orientation.y, orientation.z, orientation.w
    cross = np.array([(0, -z, y), (z, 0, -x), (-y, x, 0)])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross) / (x * x + y * y + z * z + w * w or 1)
    matrix[:3, 3] = position.x, position.y, position.z
    return matrix


def mount_of(matrix: Array) -> Mount:
    """From the transform that takes a lidar's frame into the base's."""
    yaw_rad = math.atan2(matrix[1, 0], matrix[0, 0])
    return Mount(float(matrix[0, 3]), float(matrix[1, 3]), yaw_rad, bool(matrix[2, 2] < 0))


def pose_of(odometry: Any) -> Pose:
    place, turn = odometry.pose.pose.position, odometry.pose.pose.orientation
    heading = math.atan2(
        2 * (turn.w * turn.z + turn.x * turn.y),
        turn.w * turn.w + turn.x * turn.x - turn.y * turn.y - turn.z * turn.z,
    )
    return place.x, place.y, heading


def motion_of(twist: Any) -> tuple[float, float]:
    """The v and w of a Twist, or of any message that wraps one."""
    while hasattr(twist, "twist"):
        twist = twist.twist
    return twist.linear.x, twist.angular.z


def ranges_of(scan: Any) -> Array:
    """By REP 117. Drivers also report no return as 0, or as their longest range or more."""
    ranges = np.array(scan.ranges, np.float32)
    if scan.range_max > 0:
        ranges[ranges >= np.float32(scan.range_max)] = math.inf
    ranges[np.isfinite(ranges) & (ranges <= 0)] = math.nan
    return ranges


def bearings_of(scan: Any, mount: Mount) -> Array:
    """Of each beam, from the vehicle's front. The answer is shared between scans, so leave it as it is."""
    return _bearings(scan.angle_min, scan.angle_increment, len(scan.ranges), mount)


@lru_cache(64)
def _bearings(first_rad: float, step_rad: float, count: int, mount: Mount) -> Array:
    return mount.bearings(first_rad + step_rad * np.arange(count))
