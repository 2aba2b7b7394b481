"""The operator's line to a ROS node: services that arm and stop it, and a status topic, beside the usual."""

import math
import os
import stat
import sys
import time
from typing import Any

from tiller.hardware.console import Console, Keyboard
from tiller.hardware.drivers.ros.node import RosNode, needs_ros

REPEAT_S = 1.0  # the status is latched, and also repeated for subscribers that do not ask for that


class RosConsole(Console):
    def __init__(self, ros: RosNode, usual: Console) -> None:
        with needs_ros():
            from rclpy.callback_groups import ReentrantCallbackGroup
            from rclpy.qos import DurabilityPolicy, QoSProfile
            from rclpy.task import Future
            from std_msgs.msg import String
            from std_srvs.srv import Trigger
        self._ros, self._future, self._status = ros, Future, String()
        # A launcher gives a node no keyboard, and the end of that input is no order to quit.
        self._usual = None if isinstance(usual, Keyboard) and not _has_input() else usual
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._publisher = ros.node.create_publisher(String, "~/status", latched)
        group = ReentrantCallbackGroup()  # a call that awaits its answer must hold up nothing else
        ros.node.create_service(Trigger, "~/arm", self._arm, callback_group=group)
        ros.node.create_service(Trigger, "~/stop", self._stop, callback_group=group)
        self._called: list[tuple[str, Any]] = []
        self._obeyed: list[tuple[str, Any]] = []
        self._armed = self._armed_by_service = False
        self._published_s = -math.inf

    def lines(self, now_s: float) -> list[str]:
        for _, answer in self._obeyed:  # the loop has had its tick since
            answer.set_result((self._armed, self._status.data))
        self._obeyed, self._called = self._called, []
        while self._ros.notes:
            super().say(f"note: {self._ros.notes.pop(0)}")
        if self._status.data and time.monotonic() - self._published_s > REPEAT_S:
            self._publish()
        typed, called = self._usual.lines(now_s) if self._usual else [], [it for it, _ in self._obeyed]
        if not self._armed:
            self._armed_by_service = "arm" in called
            if any(it != "arm" for it in typed + called):
                for callback in self._ros.on_stop:
                    callback()
        return typed + called

    def say(self, text: str) -> None:
        if self._usual:
            self._usual.say(text)
        else:
            super().say(text)
        if text.startswith(("armed", "dry run", "stopped")):
            self._armed = not text.startswith("stopped")
        self._status.data = text
        self._publish()

    def check(self, now_s: float) -> None:
        """Whoever armed it over ssh must still be there."""
        if self._usual and not self._armed_by_service:
            self._usual.check(now_s)

    def close(self) -> None:
        if self._usual:
            self._usual.close()

    async def _arm(self, _: Any, response: Any) -> Any:
        response.success, response.message = await self._order("arm")
        return response

    async def _stop(self, _: Any, response: Any) -> Any:
        armed, response.message = await self._order("stop")
        response.success = not armed
        return response

    def _order(self, order: str) -> Any:
        """What to await: whether it is armed afterwards, and its status."""
        self._called.append((order, answer := self._future(executor=self._ros.node.executor)))
        return answer

    def _publish(self) -> None:
        self._published_s = time.monotonic()
        self._publisher.publish(self._status)


def _has_input() -> bool:
    return bool(sys.stdin) and (sys.stdin.isatty() or stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode))
