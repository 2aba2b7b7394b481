"""Random streams for kernels. A stream is a record, so an episode's draws depend on nothing else."""

from statistics import NormalDist

import numpy as np

from tiller.envs.core.arrays import Record
from tiller.envs.core.jit import kernel

STREAM = np.dtype([("counter", np.uint64)], align=True)

_QUANTILE_BITS = 12
_QUANTILES = np.array(
    [NormalDist().inv_cdf((rank + 0.5) / 2**_QUANTILE_BITS) for rank in range(2**_QUANTILE_BITS)], np.float32
)


@kernel
def bits(stream: Record) -> np.uint64:
    """64 random bits, by SplitMix64."""
    stream.counter += np.uint64(0x9E3779B97F4A7C15)
    mixed: np.uint64 = stream.counter
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@kernel
def seed_stream(stream: Record, key: int, index: int, channel: int) -> None:
    stream.counter = np.uint64(key)
    stream.counter = bits(stream) ^ np.uint64(index)
    stream.counter = bits(stream) ^ np.uint64(channel)
    stream.counter = bits(stream)


@kernel
def uniform(stream: Record, low: float, high: float) -> float:
    return low + (high - low) * (float(np.int64(bits(stream) >> np.uint64(11))) * 2.0**-53)


@kernel
def integer(stream: Record, count: int) -> int:
    """One of 0 to count - 1."""
    return int(uniform(stream, 0.0, float(count)))


@kernel
def normal(stream: Record) -> float:
    """A standard normal draw from a table of quantiles, which ends at 3.7 deviations."""
    return float(_QUANTILES[bits(stream) >> np.uint64(64 - _QUANTILE_BITS)])
