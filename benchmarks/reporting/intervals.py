"""Means over seeds, with Student's 95% confidence interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

CONFIDENCE = 0.95
QUADRATURE_POINTS = 100_001


@dataclass(frozen=True)
class Estimate:
    mean: float  # NaN with no samples
    margin: float  # half the interval; NaN with fewer than two
    count: int


def estimate(samples: Iterable[float]) -> Estimate:
    """NaN samples are left out."""
    known = [sample for sample in samples if not math.isnan(sample)]
    if len(known) < 2:
        return Estimate(known[0] if known else math.nan, math.nan, len(known))
    error = float(np.std(known, ddof=1)) / math.sqrt(len(known))
    return Estimate(float(np.mean(known)), critical_t(len(known) - 1) * error, len(known))


@cache
def critical_t(freedom: int) -> float:
    """The two-sided critical value. With t = sqrt(n) tan(a), the density of a is cos(a) ** (n - 1)."""
    edges = np.linspace(0, math.pi / 2, QUADRATURE_POINTS)
    mass = np.append(0, (np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1)).cumsum())
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges))
