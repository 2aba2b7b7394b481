"""Speed and turn rate from odometry whose twist may be empty, or in the world's frame."""

import cmath
import math
from collections import deque

SPAN_S = 0.15  # poses are compared across at least this long
DOUBT_S = 0.5  # a filtered twist, or a jump of the pose, disagrees for less
LEAST_ERRORS = (0.05, 0.2)  # in m/s and rad/s
ERROR_SHARE = 0.5

Motion = tuple[float, float]


class Speedometer:
    """It gives the twist, until that has understated the motion for a while. Then it reads the poses."""

    def __init__(self) -> None:
        self.trusts_twist = True
        self._poses: deque[tuple[float, complex, float]] = deque(maxlen=64)
        self._doubted_since_s = math.inf

    def read(self, time_s: float, place: complex, heading: float, twist: Motion) -> Motion:
        poses = self._poses
        if poses and time_s < poses[-1][0]:
            poses.clear()
        poses.append((time_s, place, heading))
        while len(poses) > 1 and time_s - poses[1][0] >= SPAN_S:
            poses.popleft()
        then_s, then_place, then_heading = poses[0]
        if time_s - then_s < SPAN_S:
            return twist
        turned = math.remainder(heading - then_heading, math.tau)
        ahead_m = ((place - then_place) * cmath.rect(1, turned / 2 - heading)).real
        moved = ahead_m / (time_s - then_s), turned / (time_s - then_s)
        missed = any(
            abs(real) - math.copysign(1, real) * told > max(least, ERROR_SHARE * abs(real))
            for real, told, least in zip(moved, twist, LEAST_ERRORS, strict=True)
        )
        self._doubted_since_s = min(self._doubted_since_s, time_s) if missed else math.inf
        self.trusts_twist &= time_s - self._doubted_since_s < DOUBT_S
        return twist if self.trusts_twist else moved
