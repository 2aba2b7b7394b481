"""What a batched policy remembers: arrays with a row for each vehicle."""

import numpy as np

from tiller.envs.core.arrays import Array, Mask


def restarted(rows: Array, mask: Mask) -> Array:
    """With the masked rows zeroed. A mask of another length is a new batch, which starts all at zero."""
    if len(rows) != len(mask):
        rows = np.zeros((len(mask), *rows.shape[1:]), rows.dtype)
    rows[mask] = 0
    return rows
