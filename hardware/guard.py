"""The guard, which stands between any policy and the motors. docs/safety.md gives its promise.

guard = Guard(pilot.interface.vehicle, period=pilot.period)
v, w = guard.limit(pilot.act(...), ranges=ranges, angles=angles, velocity=(v, w))
"""

from tiller.policies.guard.guard import Guard
from tiller.policies.guard.odometry import STOPPED, Motion

__all__ = ["STOPPED", "Guard", "Motion"]
