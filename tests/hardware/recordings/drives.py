"""Drives with known figures, from a model that shares no code with ours, and bags that hold them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

from tiller.envs.vehicles import load_vehicle
from tiller.hardware.fitting.excitation import Excitation
from tiller.hardware.recordings.recording import Recording, Stream, pose_stream

STEP_S = 0.002
ROOM_M = 2.0  # from the origin to each wall


@dataclass(frozen=True)
class Truth:
    delay_s: float = 0.25
    lags_s: tuple = (0.2, 0.12)
    gains: tuple = (0.85, 1.2)
    accels: tuple = (math.inf, math.inf)
    steered: bool = False


def excitation(vehicle="jackal", speed_cap_mps=0.5, period_s=0.1):
    drive = Excitation(load_vehicle(vehicle), speed_cap_mps)
    return Stream.of([(t, *drive.command(t)) for t in np.arange(0, drive.duration_s, period_s)])


def motion(commands, truth):
    """Rows of time, x, y, heading, v and w."""
    times_s = np.arange(0, commands.times_s[-1], STEP_S)
    rows, x, y, heading, state = [], 0.0, 0.0, 0.0, [0.0, 0.0]
    for time_s, (v, w) in zip(times_s.tolist(), commands.held(times_s - truth.delay_s).tolist(), strict=True):
        rows.append((time_s, x, y, heading, *state))
        for axis, target in enumerate((v, (state[0] * w / v if v else 0.0) if truth.steered else w)):
            rate = (truth.gains[axis] * target - state[axis]) / max(truth.lags_s[axis], STEP_S)
            state[axis] += max(-truth.accels[axis], min(rate, truth.accels[axis])) * STEP_S
        x, y = x + state[0] * math.cos(heading) * STEP_S, y + state[0] * math.sin(heading) * STEP_S
        heading += state[1] * STEP_S
    return np.array(rows)


def recorded(commands, truth, noise=0.01, rate_hz=25, seed=0, **streams):
    rows = motion(commands, truth)[:: round(1 / rate_hz / STEP_S)]
    rows[:, 4:] += np.random.default_rng(seed).normal(0, noise, (len(rows), 2)) * (1, 2)
    measured = {
        "poses": pose_stream(rows[:, :4]),
        "velocities": Stream.of(rows[:, [0, 4, 5, 5]] * (1, 1, 1, 0)),
    }
    return Recording("drive", commands=commands, **(measured | streams))


def room_ranges(x, y, bearings):
    ahead, left = np.cos(bearings), np.sin(bearings)
    with np.errstate(divide="ignore"):
        return np.minimum(
            (ROOM_M - np.sign(ahead) * x) / abs(ahead), (ROOM_M - np.sign(left) * y) / abs(left)
        )


@cache
def _store(ros1):
    typesys = pytest.importorskip("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if ros1 else typesys.Stores.LATEST)
    if ros1:
        store.register(
            typesys.get_types_from_msg(
                "geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"
            )
        )
    return store


class Bag:
    """Collects messages, and writes them as a .bag, or as a folder of .db3 or .mcap."""

    def __init__(self, kind="mcap", stamps=lambda time_s: 1000 + time_s):
        self.kind, self.stamps, self.messages, self.store = kind, stamps, [], _store(kind == "bag")

    def new(self, name, *fields):
        package, name = name.split("/") if "/" in name else ("geometry_msgs", name)
        return self.store.types[f"{package}/msg/{name}"](*fields)

    def header(self, time_s, frame):
        stamp = self.new("builtin_interfaces/Time", *divmod(round(1e9 * self.stamps(time_s)), 10**9))
        return self.new("std_msgs/Header", *([0] if self.kind == "bag" else []), stamp, frame)

    def twist(self, v, w):
        return self.new("Twist", self.new("Vector3", v, 0, 0), self.new("Vector3", 0, 0, w))

    def rotation(self, yaw, upside_down=False):
        cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
        return self.new("Quaternion", *((cos, sin, 0, 0) if upside_down else (0, 0, sin, cos)))

    def pose(self, x, y, heading=0.0):
        return self.new("Pose", self.new("Point", x, y, 0), self.rotation(heading))

    def command(self, time_s, v, w, topic="/cmd_vel", stamped=False):
        twist = self.twist(v, w)
        self.add(
            topic, time_s, self.new("TwistStamped", self.header(time_s, ""), twist) if stamped else twist
        )

    def odometry(self, time_s, x, y, heading, v, w):
        pose = self.new("PoseWithCovariance", self.pose(x, y, heading), np.zeros(36))
        twist = self.new("TwistWithCovariance", self.twist(v, w), np.zeros(36))
        self.add(
            "/odom", time_s, self.new("nav_msgs/Odometry", self.header(time_s, "odom"), "base", pose, twist)
        )

    def scan(self, time_s, ranges, topic="/scan"):
        step = math.tau / len(ranges)
        fields = 0, math.tau - step, step, 0, 0.2, 0.12, 3.5, np.float32(ranges), np.float32([])
        self.add(topic, time_s, self.new("sensor_msgs/LaserScan", self.header(time_s, "laser"), *fields))

    def gyro(self, time_s, w):
        rates, none = self.new("Vector3", 0, 0, w), np.zeros(9)
        fields = self.rotation(0), none, rates, none, rates, none
        self.add("/imu/data", time_s, self.new("sensor_msgs/Imu", self.header(time_s, "imu"), *fields))

    def link(self, parent, child, x=0.0, y=0.0, yaw=0.0, upside_down=False):
        transform = self.new("Transform", self.new("Vector3", x, y, 0), self.rotation(yaw, upside_down))
        link = self.new("TransformStamped", self.header(0, parent), child, transform)
        self.add("/tf_static", 0, self.new("tf2_msgs/TFMessage", [link]))

    def goal(self, time_s, x, y, frame):
        self.add("/goal_pose", time_s, self.new("PoseStamped", self.header(time_s, frame), self.pose(x, y)))

    def add(self, topic, time_s, message):
        self.messages.append((time_s, topic, message))

    def drive(self, commands, truth, lidar_noise_m=0.015):
        """In a square room."""
        rows, random = motion(commands, truth), np.random.default_rng(0)
        for time_s, command in zip(commands.times_s, commands.values, strict=True):
            self.command(time_s, *command)
        for row in rows[::25]:
            self.odometry(*row[:4], *random.normal(row[4:], 0.005))
        for time_s, x, y, heading, *_ in rows[::100]:
            ranges = room_ranges(x, y, heading + np.radians(np.arange(360)))
            self.scan(time_s, random.normal(ranges, lidar_noise_m) * (random.random(360) > 0.04))
        return self

    def write(self, folder):
        from rosbags import rosbag1, rosbag2

        if self.kind == "bag":
            writer, pack = rosbag1.Writer(path := folder / "drive.bag"), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin.MCAP if self.kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
            writer = rosbag2.Writer(path := folder / "drive", version=9, storage_plugin=plugin)
            pack = self.store.serialize_cdr
        with writer:
            connections = {}
            for time_s, topic, message in sorted(self.messages, key=lambda it: it[0]):
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        topic, message.__msgtype__, typestore=self.store
                    )
                time_ns = 1_700_000_000 * 10**9 + round(1e9 * time_s)
                writer.write(connections[topic], time_ns, pack(message, message.__msgtype__))
        return path
