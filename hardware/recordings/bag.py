"""ROS 2 bags (.db3, .mcap) and ROS 1 bags, read with no ROS."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from tiller.common.errors import UserError, needs
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Vehicle
from tiller.hardware.drivers.parts import Scan
from tiller.hardware.drivers.ros import messages as ros
from tiller.hardware.recordings.recording import Mount, Recording, Stream, Topics, pose_stream

BAG_SUFFIXES = (".db3", ".mcap", ".bag")
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
BASE_FRAMES = ("base_link", "base_footprint")  # by REP 105, for a bag with no odometry to name one
STAMPED = ("odom", "imu", "scan")  # whose stamps give the robot's clock, best first
CLOCK_SMOOTHING = 21  # messages, over which the recorder's own jitter is taken out


class Role(NamedTuple):
    """What a topic is for."""

    streams: tuple[str, ...]
    types: tuple[str, ...]
    usual: tuple[str, ...]  # how its name usually ends, likeliest first
    word: str = ""  # which its name must hold, where the type alone does not tell its use


ROLES = {
    "cmd_vel": Role(
        ("commands",), ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"), ("cmd_vel",), "cmd"
    ),
    "odom": Role(("poses", "velocities"), ("nav_msgs/msg/Odometry",), ("odom", "odometry/filtered")),
    "scan": Role(("scans",), ("sensor_msgs/msg/LaserScan",), ("scan", "base_scan")),
    "imu": Role(("gyro",), ("sensor_msgs/msg/Imu",), ("imu", "imu/data", "imu/data_raw")),
    "goal": Role(("goals",), ("geometry_msgs/msg/PoseStamped",), ("goal_pose", "goal"), "goal"),
}


class Frames:
    """The latest transform of each frame from its parent."""

    def __init__(self) -> None:
        self._links: dict[str, Any] = {}

    def hear(self, message: Any) -> None:
        self._links |= {ros.frame_name(link.child_frame_id): link for link in message.transforms}

    def transform(self, target: str, source: str) -> Array | None:
        """What takes points in `source` into `target`, or None if nothing joins them."""
        (root, to_target), (other_root, to_source) = self._from_root(target), self._from_root(source)
        return np.linalg.inv(to_target) @ to_source if root == other_root else None

    def _from_root(self, frame: str) -> tuple[str, Array]:
        frame, matrix, unused = ros.frame_name(frame), np.eye(4), dict(self._links)
        while link := unused.pop(frame, None):
            matrix = ros.matrix_of(link.transform.translation, link.transform.rotation) @ matrix
            frame = ros.frame_name(link.header.frame_id)
        return frame, matrix


class _Contents:
    """The little that is kept of each message, by the time at which it was recorded."""

    def __init__(self) -> None:
        self.frames = Frames()
        self.frame_of: dict[str, str] = {}
        self.rows: dict[str, list[Any]] = defaultdict(list)
        self.stamps: dict[str, list[tuple[float, float]]] = defaultdict(list)

    def hear(self, role: str, time_s: float, message: Any) -> None:
        if role in STAMPED:
            self.frame_of[role] = message.header.frame_id
            self.stamps[role].append((time_s, ros.stamp_s(message)))
        if role == "tf":
            self.frames.hear(message)
        elif role == "cmd_vel":
            self.rows[role].append((time_s, *ros.motion_of(message)))
        elif role == "odom":
            self.frame_of["base"], left_mps = message.child_frame_id, message.twist.twist.linear.y
            self.rows[role].append((time_s, *ros.pose_of(message), *ros.motion_of(message), left_mps))
        elif role == "imu":
            rate = message.angular_velocity
            self.rows[role].append((time_s, rate.x, rate.y, rate.z))
        elif role == "scan":
            angles = {"angle_min": message.angle_min, "angle_increment": message.angle_increment}
            self.rows[role].append((time_s, SimpleNamespace(ranges=ros.ranges_of(message), **angles)))
        else:
            place = message.pose.position
            to_odom = self.frames.transform(self.frame_of.get("odom", "odom"), message.header.frame_id)
            if to_odom is not None:
                self.rows[role].append((time_s, *(to_odom @ (place.x, place.y, place.z, 1))[:2]))

    def mounting(self, role: str) -> Array | None:
        """The transform from a sensor's frame into the base's."""
        bases = [self.frame_of["base"]] if self.frame_of.get("base") else BASE_FRAMES
        found = (self.frames.transform(base, self.frame_of[role]) for base in bases if role in self.frame_of)
        return next((matrix for matrix in found if matrix is not None), None)

    def times_s(self, role: str) -> Array:
        """Of a role's rows, on the robot's clock, which may be another computer's or a simulator's.

        A message gets the stamp of the odometry that arrived with it. So a delay includes the time that
        odometry takes to arrive, as it does for a policy.
        """
        times_s = np.array([row[0] for row in self.rows[role]])
        for reference in STAMPED:
            heard_s, stamps_s = np.reshape(self.stamps[reference], (-1, 2)).T
            if len(heard_s) > 1 and stamps_s[-1] > stamps_s[0] and (np.diff(stamps_s) >= 0).all():
                offsets_s = median_filter(stamps_s - heard_s, CLOCK_SMOOTHING, mode="nearest")
                times_s += np.interp(times_s, heard_s, offsets_s)
                return np.asarray(stamps_s if role == reference else times_s)
        return times_s


def bag_files(path: Path) -> list[Path]:
    """A file, a folder with its metadata.yaml, or the files in one whose recorder was killed."""
    folder = path.parent if path.name == "metadata.yaml" else path
    if not folder.is_dir():
        return [path] if path.suffix in BAG_SUFFIXES else []
    if (folder / "metadata.yaml").is_file():
        return [folder]
    return sorted(file for file in folder.iterdir() if file.suffix in BAG_SUFFIXES)


def read_bag(path: Path, topics: Topics, vehicle: Vehicle | None = None) -> Recording:
    """The vehicle's lidar gives the mounting, if the bag holds no transform for it."""
    contents = _Contents()
    missing: dict[str, str] = {}
    with _opened(path) as reader:
        began_ns = reader.start_time if reader.connections else 0
        types = {it.topic: it.msgtype for it in reader.connections if it.msgcount}
        roles = {topic: "tf" for topic, kind in types.items() if kind in TRANSFORMS}
        for name, role in ROLES.items():
            given = asdict(topics).get(f"{name}_topic")
            try:
                roles[_choose(name, types, given)] = name
            except LookupError as cause:
                if given:
                    raise UserError(f"{path}: {cause}") from None
                missing |= dict.fromkeys(role.streams, str(cause))
        wanted = [it for it in reader.connections if it.topic in roles and it.msgtype == types[it.topic]]
        for connection, time_ns, data in reader.messages(wanted) if wanted else ():
            message = reader.deserialize(data, connection.msgtype)
            contents.hear(roles[connection.topic], (time_ns - began_ns) * 1e-9, message)
    return _recording(path, contents, missing, vehicle)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with needs("ros"):
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore
    try:
        # Bags from before Iron do not describe their own messages.
        with AnyReader(bag_files(path), default_typestore=get_typestore(Stores.LATEST)) as reader:
            yield reader
    except UserError:
        raise
    except Exception as error:  # its storage engines' errors share no narrower base class
        raise UserError(f"{path} is damaged, or is not a ROS bag: {error}") from None


def _choose(name: str, types: Mapping[str, str], given: str | None) -> str:
    """The topic for a role. Raises LookupError with the reason if there is none, or no telling which."""
    role = ROLES[name]
    kind = " or ".join(it.rpartition("/")[2] for it in role.types)
    fitting = {"/" + topic.lstrip("/"): topic for topic in sorted(types) if types[topic] in role.types}
    if not fitting:
        raise LookupError(f"no topic has {kind} messages; record /{role.usual[0]}")
    if given:
        if (wanted := "/" + given.lstrip("/")) not in fitting:
            raise LookupError(f"{wanted} is none of its {kind} topics, which are {', '.join(fitting)}")
        return fitting[wanted]
    guesses = [[topic for topic in fitting if topic == f"/{ending}"] for ending in role.usual]
    guesses += [[topic for topic in fitting if topic.endswith(f"/{ending}")] for ending in role.usual]
    guesses.append([topic for topic in fitting if role.word in topic])
    if len(likeliest := next(filter(None, guesses), [])) != 1:
        raise LookupError(f"choose one of {', '.join(fitting)} with --{name.replace('_', '-')}-topic")
    return fitting[likeliest[0]]


def _recording(
    path: Path, contents: _Contents, missing: dict[str, str], vehicle: Vehicle | None
) -> Recording:
    tables = {}
    for role, width in (("cmd_vel", 3), ("odom", 7), ("imu", 4), ("goal", 3)):
        table = tables[role] = np.reshape(contents.rows[role], (-1, width))
        table[:, 0] = contents.times_s(role)
    to_base = contents.mounting("imu")
    up = np.array([0, 0, 1]) if to_base is None else to_base[2, :3]
    mount = None if (to_base := contents.mounting("scan")) is None else ros.mount_of(to_base)
    facing = mount or Mount(0, 0, vehicle.lidar.yaw_rad if vehicle and vehicle.lidar else 0)
    return Recording(
        path,
        commands=Stream.of(tables["cmd_vel"]),
        poses=pose_stream(tables["odom"][:, :4]),
        velocities=Stream.of(tables["odom"][:, [0, 4, 5, 6]]),
        gyro=Stream.of(np.column_stack([tables["imu"][:, 0], tables["imu"][:, 1:] @ up])),
        goals=Stream.of(tables["goal"]),
        scans=[
            Scan(time_s, scan.ranges, ros.bearings_of(scan, facing))
            for time_s, (_, scan) in zip(
                contents.times_s("scan").tolist(), contents.rows["scan"], strict=True
            )
            if len(scan.ranges)
        ],
        mount=mount,
        missing=missing,
    )
