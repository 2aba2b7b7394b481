"""Means over seeds, with their range and Student's 95% confidence interval."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    samples: tuple[float, ...]

    @property
    def count(self) -> int:
        return len(self.samples)

    @property
    def mean(self) -> float:
        """NaN with no samples."""
        return float(np.mean(self.samples)) if self.samples else math.nan

    @property
    def margin(self) -> float:
        """Half the interval; NaN with fewer than two samples."""
        if self.count < 2:
            return math.nan
        critical_t = stdtrit(self.count - 1, (1 + CONFIDENCE) / 2)
        return float(critical_t * np.std(self.samples, ddof=1) / math.sqrt(self.count))


def estimate(samples: Iterable[float]) -> Estimate:
    """NaN samples are left out."""
    return Estimate(tuple(sample for sample in samples if not math.isnan(sample)))
