"""Takes the noise out of a scan, and leaves thin things in."""

import numpy as np

from tiller.envs.core.arrays import Array

NEIGHBOURS, NOISE_DEVIATIONS = 3, 4


def denoised(ranges: Array, noise_m: float) -> Array:
    """Each range as its neighbours' median, unless it stands out from them as a thin obstacle does.

    The nearest of hundreds of noisy beams is several deviations short. That would widen the guard's margin,
    and narrow every gap that the policy sees.
    """
    windows = ranges.take(
        np.arange(len(ranges))[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1), mode="clip"
    )
    medians = np.sort(windows)[:, NEIGHBOURS]
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(ranges - medians) < NOISE_DEVIATIONS * noise_m, medians, ranges)
