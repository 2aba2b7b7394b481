"""Stands in for tf2_ros, which the test environment lacks, with the few calls that the node makes.

Its transforms are those in the JSON file that TILLER_TRANSFORMS names: rows of target, source, x, y, yaw
and whether it is upside down.
"""

import json
import math
import os
from pathlib import Path
from typing import Any

from geometry_msgs.msg import TransformStamped


class TransformException(Exception):
    pass


class Buffer:
    def lookup_transform(self, target_frame: str, source_frame: str, time: Any) -> Any:
        rows = json.loads(Path(os.environ["TILLER_TRANSFORMS"]).read_bytes())
        for target, source, x, y, yaw, upside_down in rows:
            if (target, source) == (target_frame, source_frame) and not time.nanoseconds:
                found = TransformStamped()
                place, turn = found.transform.translation, found.transform.rotation
                place.x, place.y = float(x), float(y)
                cos, sin = math.cos(yaw / 2), math.sin(yaw / 2)
                turn.x, turn.y, turn.z, turn.w = (cos, sin, 0.0, 0.0) if upside_down else (0.0, 0.0, sin, cos)
                return found
        raise TransformException(f"{source_frame} and {target_frame} are not part of the same tree")

    def clear(self) -> None:
        pass


class TransformListener:
    def __init__(self, buffer: Buffer, node: Any) -> None:
        self.buffer, self.node = buffer, node
