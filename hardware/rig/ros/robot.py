"""A ROS 2 robot's side of the topics, in the test environment. link.py starts it and works it.

Each line of its input is the JSON of one call, and it prints the answer. The node is its child, so that
the two share a network namespace.
"""

import json
import math
import os
import signal
import subprocess
import sys
import time
from array import array
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import rclpy
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs import msg as navigation
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String
from std_srvs.srv import Trigger

PATIENCE_S, BUSY_S = 60.0, 0.002


def _stamp(time_s: float) -> Any:
    return Time(nanoseconds=round(time_s * 1e9)).to_msg()


def _place(pose: Any, x: float, y: float, heading: float = 0.0) -> None:
    pose.position.x, pose.position.y = float(x), float(y)
    pose.orientation.z, pose.orientation.w = math.sin(heading / 2), math.cos(heading / 2)


class RosRobot:
    """Like a TurtleBot3, it keeps its last command for ever."""

    def __init__(self, namespace: str, stamped: bool, simulated: bool, scan_topic: str) -> None:
        self._node = node = rclpy.create_node("robot", namespace=namespace, start_parameter_services=False)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._clock = node.create_publisher(Clock, "/clock", 1) if simulated else None
        self._scan: Any = None
        self.rename_scan(scan_topic)
        self._odom = node.create_publisher(navigation.Odometry, "odom", 10)
        self._goal = node.create_publisher(PoseStamped, "goal_pose", 10)
        self._plan = node.create_publisher(navigation.Path, "plan", 1)
        self._services = {name: node.create_client(Trigger, f"tiller/{name}") for name in ("arm", "stop")}
        node.create_subscription(String, "tiller/status", lambda it: self._said.append(it.data), 100)
        self._base: Any = None
        self.subscribe(stamped)
        self._commands: list[tuple[float, float, float]] = []
        self._said: list[str] = []
        self._answer: Any = None
        self._loop: subprocess.Popen[bytes] | None = None

    def launch(self, words: list[str], output: str) -> None:
        with Path(output).open("ab") as file:
            self._loop = subprocess.Popen(
                [sys.executable, *words], stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )

    def rename_scan(self, topic: str) -> None:
        self._scan = self._node.create_publisher(LaserScan, topic, qos_profile_sensor_data)

    def subscribe(self, stamped: bool | None) -> None:
        if self._base:
            self._node.destroy_subscription(self._base)
        kind = TwistStamped if stamped else Twist
        self._base = stamped is not None and self._node.create_subscription(kind, "cmd_vel", self._obey, 10)

    def step(self, time_s: float, odometry: Any, scan: Any, wait_s: float) -> dict[str, Any]:
        """Publish the readings and the time, and wait `wait_s`: in simulated time, only for the answer."""
        self._drain()
        earlier = len(self._commands)
        if odometry:
            message = navigation.Odometry(child_frame_id="base_footprint")
            message.header.stamp, message.header.frame_id = _stamp(time_s), "odom"
            _place(message.pose.pose, *odometry[:3])
            message.twist.twist.linear.x, message.twist.twist.angular.z = map(float, odometry[3:])
            self._odom.publish(message)
        if scan:
            stamp = _stamp(time_s - scan.pop("age_s", 0))
            message = LaserScan(**scan | {"ranges": array("f", scan["ranges"])})
            message.header.stamp, message.header.frame_id = stamp, "base_scan"
            self._scan.publish(message)
        if self._clock:
            self._clock.publish(Clock(clock=_stamp(time_s)))
            self._spin(wait_s, lambda: len(self._commands) > earlier or self._stopped() or self._answered())
            while self._busy():  # it may have more ticks to run
                self._executor.spin_once(BUSY_S)
        else:
            self._spin(wait_s, lambda: False)
        news = {"commands": self._commands, "said": self._said, "status": self._loop and self._loop.poll()}
        self._commands, self._said = [], []
        if self._answered():
            news["answer"], self._answer = (
                (self._answer.result().success, self._answer.result().message),
                None,
            )
        return news

    def call(self, service: str) -> None:
        """A later step brings the answer."""
        self._services[service].wait_for_service(PATIENCE_S)
        self._answer = self._services[service].call_async(Trigger.Request())

    def send_goal(self, frame: str, points: list[list[float]]) -> None:
        """One point goes as RViz sends it, and any other number as a planner does."""
        path = navigation.Path(poses=[PoseStamped() for _ in points])
        path.header.frame_id = frame
        for pose, point in zip(path.poses, points, strict=True):
            pose.header.frame_id = frame
            _place(pose.pose, *point)
        publisher = self._goal if len(points) == 1 else self._plan
        self._spin(PATIENCE_S, until=publisher.get_subscription_count)
        publisher.publish(path.poses[0] if len(points) == 1 else path)

    def signal(self, number: int, watchdog: bool) -> float:
        """To the node, or to its watchdog. Returns the time, on the clock that stamps the commands."""
        assert self._loop
        children = Path(f"/proc/{self._loop.pid}/task/{self._loop.pid}/children")
        os.kill(int(children.read_text().split()[0]) if watchdog else self._loop.pid, signal.Signals(number))
        return time.monotonic()

    def peak_memory_mb(self) -> float:
        assert self._loop
        return int(Path(f"/proc/{self._loop.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024

    def _busy(self) -> bool:
        if not self._loop or self._loop.poll() is not None:
            return False
        return Path(f"/proc/{self._loop.pid}/stat").read_text().rpartition(")")[2].split()[0] == "R"

    def _stopped(self) -> bool:
        return any(it.startswith("stopped") for it in self._said)

    def _answered(self) -> bool:
        return bool(self._answer and self._answer.done())

    def _obey(self, message: Any) -> None:
        twist = getattr(message, "twist", message)
        self._commands.append((time.monotonic(), twist.linear.x, twist.angular.z))

    def _drain(self) -> None:
        while True:
            heard = len(self._commands) + len(self._said)
            self._executor.spin_once(0)
            if heard == len(self._commands) + len(self._said):
                return

    def _spin(self, wait_s: float, until: Callable[[], object]) -> None:
        deadline_s = time.monotonic() + wait_s
        while not until() and (left_s := deadline_s - time.monotonic()) > 0:
            self._executor.spin_once(min(left_s, 0.1))


if __name__ == "__main__":
    rclpy.init(args=[])
    robot = RosRobot(**json.loads(sys.argv[1]))
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        for line in sys.stdin:
            name, arguments = json.loads(line)
            print(json.dumps(getattr(robot, name)(*arguments)), flush=True)
