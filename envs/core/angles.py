"""Angles, for kernels and for a robot that has only NumPy."""

import math
from typing import Any

import numpy as np


def wrapped(angles: Any) -> Any:
    """From -pi up to pi. A remainder would not fill a kernel's vectors."""
    return angles - math.tau * np.floor(angles / math.tau + 0.5)
