"""Goals from ROS 2: a pose from RViz, or a path from a planner. The latest replaces the last."""

import math
from typing import Any

from tiller.common.errors import UserError
from tiller.envs.maps import goals
from tiller.hardware.drivers.parts import Goals, Parts, Pose
from tiller.hardware.drivers.ros.messages import frame_name
from tiller.hardware.drivers.ros.node import RosNode, needs_ros
from tiller.hardware.drivers.settings import PartSettings
from tiller.hardware.drivers.waypoints import ARRIVAL_SHARE

GOAL_TOPIC, PATH_TOPIC = "goal_pose", "plan"
MAP_FRAMES = ("map", "odom", "world", "earth")  # which stay where they are as the robot moves


class RosGoals(Goals):
    """A goal stays in its own frame, so it follows each correction of the map. A stop forgets it."""

    def __init__(self, settings: PartSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self._ros, self._frame = parts.shared(RosNode), ""
        self._ros.on_stop.append(self._forget)
        self._follower: goals.Goals | None = None
        self._forget()
        if self.robot.waypoints:
            radius_m = self.robot.arrival_radius_m
            self._follower = goals.Waypoints(self.robot.waypoints, radius_m, arrival_share=ARRIVAL_SHARE)

    def open(self) -> None:
        with needs_ros():
            from geometry_msgs.msg import PoseStamped
            from nav_msgs.msg import Path
        node = self._ros.node
        node.create_subscription(PoseStamped, GOAL_TOPIC, lambda it: self._hear(it.header, [it]), 1)
        node.create_subscription(Path, PATH_TOPIC, lambda it: self._hear(it.header, it.poses), 1)

    def goal(self, pose: Pose, now_s: float) -> tuple[float, float] | None:
        if not self._follower:
            return None
        odom_frame = self._ros.odom_frame
        if (matrix := self._ros.transform(self._frame or odom_frame, odom_frame)) is None:
            self.trouble = f"no transform joins {self._frame} to {odom_frame}; give the goal in {odom_frame}"
            return None
        x, y = matrix[:2] @ (pose.x_m, pose.y_m, 0, 1)
        goal = self._follower.goal((x, y, pose.heading_rad + math.atan2(matrix[1, 0], matrix[0, 0])))
        if self._follower.arrived:
            self._follower, self.trouble = None, "arrived; waiting for the next"
            return None
        return goal

    def _forget(self) -> None:
        self._follower, self.trouble = None, f"waiting for one, on {GOAL_TOPIC} or {PATH_TOPIC}"

    def _hear(self, header: Any, poses: list[Any]) -> None:
        """An empty path cancels."""
        self._forget()
        if not poses:
            return
        self._frame = frame_name(header.frame_id or poses[0].header.frame_id)
        points = [(it.pose.position.x, it.pose.position.y) for it in poses]
        if self._frame and not self._frame.endswith(MAP_FRAMES):  # it may move with the robot, so pin it
            matrix = self._ros.transform(self._ros.odom_frame, self._frame)
            if matrix is None:
                self.trouble = f"no transform joins {self._frame} to {self._ros.odom_frame}"
                return
            self._frame, points = "", [tuple(matrix[:2] @ (x, y, 0, 1)) for x, y in points]
        vehicle, radius_m = self.robot.vehicle, self.robot.arrival_radius_m
        try:
            if len(points) == 1:
                self._follower = goals.Waypoints(points, radius_m, arrival_share=ARRIVAL_SHARE)
            else:
                self._follower = goals.Route(points, vehicle, radius_m, arrival_share=ARRIVAL_SHARE)
        except UserError as error:
            self.trouble = str(error)
