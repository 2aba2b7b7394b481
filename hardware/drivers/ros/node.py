"""The one ROS 2 node that a robot's parts share, and the time that it keeps.

It has no thread of its own: messages are taken in while the loop sleeps.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.hardware.drivers.devices import Clock, Device, Stop
from tiller.hardware.drivers.ros.messages import frame_name, matrix_of
from tiller.hardware.runtime.robot import Robot

NODE_NAME = "tiller"
DRAIN_S = 0.01  # the most that messages which are already waiting may delay a tick
LONGEST_WAIT_S = 0.05  # on the wall's clock, so that a slow simulator leaves the loop awake
COARSEST_CLOCK_S = 0.2  # Gazebo Classic's /clock comes in steps of 0.1 s
STALLED_S = 1.0
LONGEST_STEP_S = 60.0  # a longer one is a simulator's first tick, and no time has passed
EPOCH_S = 1e9  # a stamp from before 2001 is a simulator's


@contextmanager
def needs_ros() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UserError(
            f"this needs ROS 2's {error.name}; source /opt/ros/jazzy/setup.bash, "
            "in an environment made as docs/ros2.md says"
        ) from None


def start_node(name: str, ros_args: tuple[str, ...] = (), **options: Any) -> Any:
    with needs_ros():
        import rclpy
        from rclpy.signals import SignalHandlerOptions
    try:
        # rclpy's own handlers would shut it down before the last stop could be sent.
        rclpy.init(args=[name, *ros_args], signal_handler_options=SignalHandlerOptions.NO)
        return rclpy.create_node(name, **options)
    except RuntimeError as error:
        raise UserError(f"ROS did not start: {type(error).__name__}: {error}") from None


def end_node(node: Any) -> None:
    node.destroy_node()
    node.context.try_shutdown()


class RosNode(Device, Clock):
    """Its time never jumps or goes back, whether it follows the wall's clock or a simulator's."""

    name = "ros"
    stale_s = math.inf

    def __init__(self, robot: Robot) -> None:
        self._ros_args: tuple[str, ...] = getattr(robot.base, "ros_args", ())
        self._stalled_s = max(STALLED_S, getattr(robot.base, "watchdog_s", 0))
        self.node: Any = None
        self.on_open: list[Callable[[], None]] = []
        self.on_stop: list[Callable[[], None]] = []
        self.notes: list[str] = []  # for the operator
        self.odom_frame, self.base_frame = "odom", "base_link"  # until the odometry names its own
        self._buffer: Any = None
        self._simulated = self._reset = False
        self._now_s = self._reached_s = self._simulator_s = 0.0
        self._wall_s = self._advanced_s = time.monotonic()

    def open(self) -> None:
        self.node = start_node(NODE_NAME, self._ros_args)
        from rclpy.executors import SingleThreadedExecutor, TimeoutException

        self._executor, self._timeout = SingleThreadedExecutor(), TimeoutException
        self._executor.add_node(self.node)
        try:
            import tf2_ros
        except ModuleNotFoundError:
            self.notes.append("tf2_ros is not installed, so goals must be in the odometry's frame")
        else:
            self._buffer, self._no_transform = tf2_ros.Buffer(), tf2_ros.TransformException
            self._listener = tf2_ros.TransformListener(self._buffer, self.node)
        for callback in self.on_open:
            callback()

    def poll(self, now_s: float) -> None:
        pass

    def check(self, now_s: float) -> None:
        if self._reset:
            self._reset = False
            raise Stop("clock: simulated time went back")
        if self._simulated and time.monotonic() - self._advanced_s > self._stalled_s:
            raise Stop("clock: simulated time stands still; is the simulator paused, or /clock not bridged?")

    def close(self) -> None:
        if self.node:
            self._listener = self._buffer = None
            end_node(self.node)
            self.node = None

    @property
    def has_tf(self) -> bool:
        return self._buffer is not None

    def remap_hint(self, name: str, *kinds: str) -> str:
        """The end of a message about a missing topic, if another has the right type."""
        own = self.node.resolve_topic_name(name)
        others = [
            it for it, types in self.node.get_topic_names_and_types() if it != own and {*types} & {*kinds}
        ]
        return f"; for {' or '.join(others)}, add --ros-args -r {name}:={others[0]}" if others else ""

    def transform(self, target: str, source: str) -> Array | None:
        """The latest that takes points in `source` into `target`, or None if tf has none."""
        from rclpy.time import Time

        if (target := frame_name(target)) == (source := frame_name(source)):
            return np.eye(4)
        if self._buffer is None:
            return None
        try:
            found = self._buffer.lookup_transform(target, source, Time()).transform
        except self._no_transform:
            return None
        return matrix_of(found.translation, found.rotation)

    def notice_stamp(self, stamp_s: float) -> None:
        """A robot that stamps its odometry with a simulator's time needs no use_sim_time to say so."""
        if not self._simulated and stamp_s < EPOCH_S and self.node.count_publishers("/clock"):
            from rclpy.parameter import Parameter

            self.node.set_parameters([Parameter("use_sim_time", value=True)])

    def now(self) -> float:
        return self._now_s if self._simulated else self._now_s + time.monotonic() - self._wall_s

    def sleep_until(self, time_s: float) -> None:
        """In simulated time it may return early."""
        if self.node.get_clock().ros_time_is_active != self._simulated:
            self._now_s = self._reached_s = self.now()
            self._wall_s = self._advanced_s = time.monotonic()
            self._simulated, self._simulator_s = not self._simulated, 0.0
        if self._simulated:
            awake_s = time.monotonic() + LONGEST_WAIT_S
            while self._read_simulator() < time_s and (left_s := awake_s - time.monotonic()) > 0:
                self._serve(left_s)
        else:
            while (left_s := time_s - self.now()) > 0:
                self._serve(left_s)
        drained_s = time.monotonic() + DRAIN_S
        while self._serve(0) and time.monotonic() < drained_s:
            pass
        if self._simulated:
            # Under a coarse clock, the ticks that fell due are run one after another, each at its own time.
            reached_s = self._read_simulator()
            on_time = 0 <= reached_s - time_s <= COARSEST_CLOCK_S
            self._now_s = max(self._now_s, time_s if on_time else reached_s)
        self.woke_s = time.thread_time()

    def _read_simulator(self) -> float:
        simulator_s = self.node.get_clock().now().nanoseconds * 1e-9
        step_s = simulator_s - self._simulator_s
        if step_s:
            self._advanced_s = time.monotonic()
        if step_s < 0:
            self._reset = True
            if self._buffer:
                self._buffer.clear()  # it would ignore every new transform, as older than its own
        elif self._simulator_s and step_s < LONGEST_STEP_S:
            self._reached_s += step_s
        self._simulator_s = simulator_s
        return self._reached_s + 1e-9

    def _serve(self, timeout_s: float) -> bool:
        """Run one callback, as `spin_once` does. False if none was ready in time."""
        try:
            handler, _, _ = self._executor.wait_for_ready_callbacks(timeout_sec=timeout_s)
        except self._timeout:
            return False
        handler()
        handler.result()
        return True
