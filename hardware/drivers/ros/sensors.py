"""A ROS 2 robot's lidar and odometry."""

import cmath
import math
import time
from typing import Any

import numpy as np

from tiller.envs.vehicles import lidar_of
from tiller.hardware.drivers.parts import Localizer, Parts, Pose, Scanner, Speeds
from tiller.hardware.drivers.ros import messages
from tiller.hardware.drivers.ros.node import RosNode, needs_ros
from tiller.hardware.drivers.ros.speedometer import Speedometer
from tiller.hardware.drivers.settings import PartSettings, ScannerSettings
from tiller.hardware.estimation.resampling import WHOLE_SHARE, resampled
from tiller.hardware.recordings.recording import Mount

STALE_S, STALE_PERIODS, LONGEST_PERIOD_S = 0.35, 2.5, 0.25  # one lost message is forgiven
CLOCK_DRIFT = 0.01  # between the robot's clock and ours
CLOCK_STEP_S = 5.0  # a message that seems later than this shows that a clock was set
LOOK_EVERY_S = 1.0  # at the graph, for why a topic is silent
TF_WAIT_S = 2.0
WIDER = 1.05  # than the last scan, or than a whole turn
WILDEST_TURN = 3.0  # times the vehicle's top turn rate; a TurtleBot3 reports far more as its heading wraps


class Topic:
    """The latest message of a sensor. Its stamps may be on another computer's clock."""

    def __init__(self, ros: RosNode, name: str, kind: str) -> None:
        self._ros, self._name, self._kind = ros, name, kind
        self._latest: Any = None
        self._stamp_s, self._heard_s, self._least_lag_s = 0.0, -math.inf, math.inf
        self._period_s, self._looked_s = LONGEST_PERIOD_S, -math.inf
        self.age_s, self.trouble = 0.0, ""

    def subscribe(self, message: type) -> None:
        from rclpy.qos import QoSProfile, ReliabilityPolicy

        # Best effort hears both kinds of publisher, and a depth of 1 leaves no backlog.
        quality = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._ros.node.create_subscription(message, self._name, self._hear, quality)

    @property
    def stale_s(self) -> float:
        return max(STALE_S, STALE_PERIODS * self._period_s)

    def take(self, now_s: float) -> Any:
        """A new message that is not too old, or None. `age_s` is how much later it is than the promptest."""
        message, self._latest = self._latest, None
        stamp_s = messages.stamp_s(message) if message else 0.0
        if not message or (stamp_s and stamp_s == self._stamp_s):
            if now_s - self._heard_s > self.stale_s:
                self._explain_silence()
            return None
        gap_s, self._heard_s, self._stamp_s = now_s - self._heard_s, now_s, stamp_s
        self._period_s += 0.2 * (min(gap_s, LONGEST_PERIOD_S) - self._period_s)
        lag_s = now_s - stamp_s if stamp_s else 0.0
        self._least_lag_s = min(lag_s, self._least_lag_s + CLOCK_DRIFT * min(gap_s, CLOCK_STEP_S))
        self.age_s, self.trouble = lag_s - self._least_lag_s, ""
        if self.age_s > CLOCK_STEP_S:
            self._least_lag_s = lag_s
        if self.age_s > self.stale_s:
            self.trouble = f"{self._resolved} comes {self.age_s:.1f} s late; a simulator must publish /clock"
            return None
        return message

    @property
    def _resolved(self) -> str:
        return str(self._ros.node.resolve_topic_name(self._name))

    def _hear(self, message: Any) -> None:
        self._latest = message

    def _explain_silence(self) -> None:
        if time.monotonic() - self._looked_s > LOOK_EVERY_S:
            self._looked_s = time.monotonic()
            kinds = {it.topic_type for it in self._ros.node.get_publishers_info_by_topic(self._resolved)}
            if self._kind in kinds:
                self.trouble = f"no reading on {self._resolved}"
            elif kinds:
                self.trouble = f"{self._resolved} is a {min(kinds)}, not a {self._kind}"
            else:
                self.trouble = (
                    f"nothing publishes {self._resolved}{self._ros.remap_hint(self._name, self._kind)}"
                )


class RosLidar(Scanner):
    """Its mounting is the robot file's if that gives a yaw_deg, or else tf's, or else the vehicle file's."""

    def __init__(self, settings: ScannerSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self._ros, self._lidar = parts.shared(RosNode), lidar_of(self.robot.vehicle)
        self._topic = Topic(self._ros, "scan", "sensor_msgs/msg/LaserScan")
        yaw_deg = self._lidar.yaw_deg if settings.yaw_deg is None else settings.yaw_deg
        self._mount = Mount(0, 0, math.radians(yaw_deg), settings.upside_down)
        self._placed, self._offset, self._grid = ("", ""), 0j, np.zeros(0)
        self._span_rad = 0.0
        self._waited_for_tf_s, self._warned, self._fresh = math.inf, False, False

    def open(self) -> None:
        with needs_ros():
            from sensor_msgs.msg import LaserScan
        self._topic.subscribe(LaserScan)

    def poll(self, now_s: float) -> None:
        scan, self._fresh = self._topic.take(now_s), False
        self.stale_s, self.trouble = self._topic.stale_s, self._topic.trouble or self.trouble
        if not scan or not self._find_mount(scan.header.frame_id):
            return
        span_rad = abs(scan.angle_increment) * len(scan.ranges)
        if len(scan.ranges) < 2 or not math.isfinite(scan.angle_min) or not 0 < span_rad < WIDER * math.tau:
            self.trouble = "its scans have no beams, or angles that are not radians"
            return
        if span_rad < WHOLE_SHARE * self._span_rad:
            self.trouble = f"its scans cover only {math.degrees(span_rad):.0f} degrees"
            return
        angles = messages.bearings_of(scan, self._mount)
        # A lidar's first scan is often only part of a turn.
        if span_rad > WIDER * self._span_rad or len(angles) > 2 * len(self._grid):
            self._grid, self._span_rad = angles, span_rad
        ranges = messages.ranges_of(scan).astype(np.float64)
        ranges = resampled(ranges, angles, self._grid, self._offset, self._lidar.min_range_m)
        self.take_in_vehicle_frame(ranges, self._grid, now_s, self._topic.age_s)
        self._returns, self._fresh = float((ranges > 0).mean()), True  # by REP 117, +inf is open space

    def raw(self, now_s: float) -> dict[str, Any]:
        return super().raw(now_s) if self._fresh else {}

    def _find_mount(self, frame: str) -> bool:
        """False while tf may yet say."""
        frames = self._ros.base_frame, messages.frame_name(frame)
        if self.settings.yaw_deg is not None or frames == self._placed:
            return True
        if (matrix := self._ros.transform(*frames)) is not None:
            self._mount, self._placed, self._grid = messages.mount_of(matrix), frames, np.zeros(0)
            # A scan in the base's own frame says nothing of where the lidar is.
            self._offset = self._mount.offset(self.robot.vehicle) if frames[0] != frames[1] else 0j
            return True
        self._waited_for_tf_s = min(self._waited_for_tf_s, time.monotonic() + TF_WAIT_S * self._ros.has_tf)
        if time.monotonic() < self._waited_for_tf_s:
            self.trouble = f"waiting for a transform from {frame} to {self._ros.base_frame}"
            return False
        if not self._warned:
            self._warned = True
            self._ros.notes.append(
                f"no transform places {frame}, so the lidar is taken to be as the vehicle's file says, "
                f"at a yaw of {self._lidar.yaw_deg:g} degrees; --check tests that"
            )
        return True


class RosOdometry(Localizer):
    """Odometry follows the axle, and a pose is of the footprint's centre."""

    name = "odometry"

    def __init__(self, settings: PartSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self._ros = parts.shared(RosNode)
        self._topic = Topic(self._ros, "odom", "nav_msgs/msg/Odometry")
        self._rows: list[tuple[float, ...]] = []
        self._speedometer = Speedometer()

    def open(self) -> None:
        with needs_ros():
            from nav_msgs.msg import Odometry
        self._topic.subscribe(Odometry)

    def poll(self, now_s: float) -> None:
        odometry, self._rows = self._topic.take(now_s), []
        self.stale_s, self.trouble = self._topic.stale_s, self._topic.trouble or self.trouble
        if not odometry:
            return
        self._ros.notice_stamp(messages.stamp_s(odometry))
        self._ros.odom_frame = messages.frame_name(odometry.header.frame_id) or "odom"
        self._ros.base_frame = messages.frame_name(odometry.child_frame_id) or "base_link"
        (x, y, heading), (v, w) = messages.pose_of(odometry), messages.motion_of(odometry)
        if not math.isfinite(x + y + heading + v + w + (left_mps := odometry.twist.twist.linear.y)):
            self.trouble = "it holds values that are not numbers"
            return
        vehicle, trusted = self.robot.vehicle, self._speedometer.trusts_twist
        v, w = self._speedometer.read(messages.stamp_s(odometry) or now_s, complex(x, y), heading, (v, w))
        if not self._speedometer.trusts_twist:
            left_mps = 0.0
            if trusted:
                self._ros.notes.append(
                    "the odometry's twist does not match its poses, so speeds come from those"
                )
        if abs(w) > WILDEST_TURN * vehicle.max_turn_radps:
            w = self.speeds.yaw_radps
        centre = complex(x, y) - cmath.rect(vehicle.pivot_m, heading)
        self.pose, self.speeds = Pose(centre.real, centre.imag, heading), Speeds(v, left_mps, w)
        self.heard_s, self.trouble = now_s, ""
        self._rows = [(now_s - self._topic.age_s, *self.pose, v, w)]

    def raw(self, now_s: float) -> dict[str, Any]:
        return {"odometry": self._rows} if self._rows else {}
