"""Loops that are written once, and run fast both in a kernel and on a robot that has only NumPy.

    for k in each(count):
        nearest[k] = where(ranges[k] < nearest[k], ranges[k], nearest[k])

In a kernel that is an ordinary loop. Here it runs once, with `k` a slice. So a body must not branch on a
value or read what another turn writes, and it reaches a neighbour through a shifted view.
`jit.py` holds the kernels' side.
"""

from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array


def each(count: int) -> tuple[Any, ...]:
    return (slice(count),)


def each_row(count: int) -> tuple[Any, ...]:
    """A loop round an `each`, for every pair of the two. Its results are gathered by `lower`."""
    return ((slice(count), None),) if count else ()


def lower(least: Array, index: Any, value: Any) -> None:
    """Within `each_row` and `each`: bring `least[index]` down to the value."""
    np.minimum(least[index], value.min(axis=0), out=least[index])


def lower_at(least: Array, index: Any, value: Any) -> None:
    """Within `each`: the same for an index that is looked up, and so may come more than once."""
    np.minimum.at(least, index, value)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    return np.where(condition, chosen, other)


def scalars(values: Array) -> Any:
    """For a loop that does take one number at a time, which Python reads far faster from a list."""
    return values.tolist()
