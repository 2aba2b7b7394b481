"""The lookout that algos/lane_lookout.py puts in a lane policy's file, and what it says."""

from tiller.envs.core.arrays import Array, Mask

PREFIX = "lookout."  # of its names in the policy's graph
STOPPING_NEARNESS = 0.8  # from here on, it lets none of the command through
BLOCKED = "something is in the lane ahead"


def has_lookout(graph: bytes) -> bool:
    """By the name that it gives the unbraked command, since a robot has no library that parses a graph."""
    return f"{PREFIX}command".encode() in graph


def is_stopping(memory: Array) -> Mask:
    """A lookout's memory is the nearness that it has just seen."""
    return memory[:, 0] >= STOPPING_NEARNESS
