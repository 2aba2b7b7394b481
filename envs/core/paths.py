"""Comparing one path with another."""

import numpy as np

from tiller.envs.core.arrays import Array

SAMPLES = 100


def lateral_error(reference: Array, path: Array) -> float:
    """The mean distance across the reference's track, between points equally far along two paths of (x, y).

    Only the length that both cover counts. NaN if either stood still.
    """
    travelled = [np.append(0, np.hypot(*np.diff(it, axis=0).T).cumsum()) for it in (reference, path)]
    shared_m = min(travelled[0][-1], travelled[1][-1])
    if not shared_m:
        return float("nan")
    marks = np.linspace(0, shared_m, SAMPLES)
    track, other = (
        np.interp(marks, along, points[:, 0] + 1j * points[:, 1])
        for along, points in zip(travelled, (reference, path), strict=True)
    )
    ahead = np.exp(1j * np.angle(np.gradient(track)))
    return float(np.abs(((other - track) / ahead).imag).mean())
