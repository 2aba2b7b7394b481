"""A ROS 2 robot's base: whatever subscribes to cmd_vel."""

import math
import os
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar

from pydantic import Field

from tiller.hardware.console import Console
from tiller.hardware.drivers.devices import Clock, Stop
from tiller.hardware.drivers.parts import Base, Parts, Speeds
from tiller.hardware.drivers.ros.console import RosConsole
from tiller.hardware.drivers.ros.node import NODE_NAME, RosNode, end_node, needs_ros, start_node
from tiller.hardware.drivers.settings import PartSettings
from tiller.hardware.drivers.watchdog import TIMEOUT_S

TOPIC = "cmd_vel"
STAMPED = {"geometry_msgs/msg/Twist": False, "geometry_msgs/msg/TwistStamped": True}
LOOK_EVERY_S = 0.1  # at the graph
BRAKE_REPEATS, BRAKE_REPEAT_S = 3, 0.02  # a best-effort subscriber may lose one
DELIVERY_S = 1.5
MATCHED, UNMATCHED = b"1", b"0"


class RosSettings(PartSettings):
    stamped: bool | None = None  # TwistStamped or Twist; None is what the subscriber takes
    watchdog_s: Annotated[float, Field(ge=0.1, le=5)] = TIMEOUT_S
    ros_args: tuple[str, ...] = ()


class Commands:
    """A publisher of whichever message the subscriber takes, since ROS says nothing when the two differ.

    It is reliable, which a best-effort subscriber also accepts.
    """

    def __init__(self, node: Any, stamped: bool | None, topic: str = TOPIC) -> None:
        with needs_ros():
            from geometry_msgs.msg import Twist, TwistStamped
        self._node, self._name, self.topic = node, topic, node.resolve_topic_name(topic)
        self._kinds = {
            name: TwistStamped if it else Twist for name, it in STAMPED.items() if stamped in (None, it)
        }
        self.publisher: Any = None
        self.takers: dict[str, str] = {}  # a subscriber's name, by its type
        self._looked_s = -math.inf

    @property
    def heard(self) -> bool:
        return bool(self.publisher and self.publisher.get_subscription_count())

    def follow_subscriber(self) -> None:
        """With subscribers of both kinds there is no telling which is the base, and so no publisher."""
        if time.monotonic() - self._looked_s < LOOK_EVERY_S:
            return
        self._looked_s = time.monotonic()
        self.takers = {
            it.topic_type: it.node_name for it in self._node.get_subscriptions_info_by_topic(self.topic)
        }
        choices = [self._kinds[name] for name in self.takers.keys() & self._kinds]
        if self.publisher and [self.publisher.msg_type] != choices:
            self._node.destroy_publisher(self.publisher)
            self.publisher = None
        if not self.publisher and len(choices) == 1:
            self.publisher = self._node.create_publisher(choices[0], self._name, 1)
            self._message = choices[0]()

    def send(self, v: float, w: float, stamp: Any = None, frame: str = "") -> None:
        """With no stamp, ros2_control takes a command as of its arrival."""
        if self.publisher:
            message = self._message
            twist = getattr(message, "twist", message)
            twist.linear.x, twist.angular.z = float(v), float(w)
            if twist is not message and stamp:
                message.header.stamp, message.header.frame_id = stamp, frame
            self.publisher.publish(message)


class RosBase(Base):
    """Many bases keep their last command for ever, so a watchdog process has a publisher of its own."""

    stops_within_s = 0.25
    companions: ClassVar[dict[str, str]] = dict.fromkeys(("lidar", "localizer", "goals"), "ros")
    settings: RosSettings

    def __init__(self, settings: RosSettings, parts: Parts) -> None:
        super().__init__(settings, parts)
        self._ros = parts.shared(RosNode)
        self._watchdog = parts.watchdog(f"{__name__}:Brake", stamped=settings.stamped)
        self._watchdog.timeout_s = settings.watchdog_s
        self._ros.on_open.append(self._open_topic)
        self._armed, self._sent_s = False, -math.inf

    def poll(self, now_s: float) -> None:
        if not self._armed:
            self._commands.follow_subscriber()

    def check(self, now_s: float) -> None:
        if self._commands.heard:
            # Discovery may take the watchdog seconds longer, and until then it could stop nothing.
            if not self._armed and os.pread(self._flag.fileno(), 1, 0) != MATCHED:
                raise Stop(f"base: its watchdog has yet to reach the subscriber of {self._commands.topic}")
            return
        topic, takers = self._commands.topic, self._commands.takers
        if self._commands.publisher or not takers:
            raise Stop(f"base: nothing subscribes to {topic}{self._ros.remap_hint(TOPIC, *STAMPED)}")
        who = " and ".join(f"{name} takes {kind.rpartition('/')[2]}" for kind, name in sorted(takers.items()))
        known = takers.keys() & STAMPED
        way = "choose with --stamped True or --stamped False" if known else "it must be Twist or TwistStamped"
        raise Stop(f"base: on {topic}, {who}; {way}")

    def arm(self, now_s: float) -> None:
        self._armed, self._sent_s = True, time.monotonic()
        self._watchdog.arm()

    def command(self, v: float, w: float, speeds: Speeds, expires_s: float) -> None:
        # Simulated time stands still within a tick, so the loop cannot see that one took too long.
        if (took_s := time.monotonic() - self._sent_s) > self.settings.watchdog_s:
            raise Stop(f"deadline: the last command was {took_s:.2f} s ago")
        self._send(v, w)
        self._sent_s = time.monotonic()
        self._watchdog.feed()

    def stop(self) -> None:
        """Disarmed, it publishes nothing, which leaves the topic to a joystick."""
        if self._armed:
            self._armed = False
            with suppress(RuntimeError):
                self._send(0, 0)
            self._watchdog.rest()
        for callback in self._ros.on_stop:
            callback()

    def close(self) -> None:
        self._flag.close()

    def clock(self) -> Clock:
        return self._ros

    def console(self, usual: Callable[[], Console]) -> Console:
        return RosConsole(self._ros, usual())

    def _send(self, v: float, w: float) -> None:
        self._commands.send(v, w, self._ros.node.get_clock().now().to_msg(), self._ros.base_frame)

    def _open_topic(self) -> None:
        """Before the watchdog starts, which needs its name as it was remapped."""
        self._commands = Commands(self._ros.node, self.settings.stamped)
        self._flag = tempfile.TemporaryFile()  # noqa: SIM115
        self._watchdog.arguments |= {"topic": self._commands.topic, "flag_fd": self._flag.fileno()}
        self._watchdog.pass_fds = (self._flag.fileno(),)


class Brake:
    """The watchdog's actuator. It follows the subscriber, and says in a shared file if it is matched."""

    def __init__(self, topic: str, stamped: bool | None, flag_fd: int) -> None:
        os.pwrite(flag_fd, UNMATCHED, 0)
        self._node = start_node(f"{NODE_NAME}_watchdog", start_parameter_services=False, enable_rosout=False)
        self._commands, self._flag_fd = Commands(self._node, stamped, topic), flag_fd
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._keep_matched, daemon=True)
        self._thread.start()

    def apply(self, values: Sequence[float]) -> None:
        pass

    def rest(self) -> None:
        for _ in range(BRAKE_REPEATS):
            with self._lock:
                self._commands.send(0, 0)
            time.sleep(BRAKE_REPEAT_S)

    def close(self) -> None:
        from rclpy.duration import Duration

        self._closing.set()
        self._thread.join()
        if self._commands.publisher:
            self._commands.publisher.wait_for_all_acked(Duration(seconds=DELIVERY_S))
        end_node(self._node)

    def _keep_matched(self) -> None:
        while not self._closing.wait(LOOK_EVERY_S):
            with self._lock:
                if not self._commands.heard:
                    self._commands.follow_subscriber()
                os.pwrite(self._flag_fd, MATCHED if self._commands.heard else UNMATCHED, 0)
