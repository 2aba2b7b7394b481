"""A footprint swept along paths. Points are complex, ahead + i left."""

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.vehicles import Vehicle

TINY = np.float32(1e-12)


def swept_gaps(vehicle: Vehicle, places: Array, facings: Array, points: Array) -> Array:
    """The least gap to each point along each path, as paths x points. `places` is poses x paths.

    Between two poses a point moves straight past the footprint, so no corner steps over it. A rectangle's
    gap is to the line of a side, which is a little short off its corners.
    """
    few = len(points) < places.shape[1]  # NumPy is fastest with the longer axis last
    spread = np.s_[:, None] if few else np.s_[..., None]
    local = (points[:, None] if few else points) - places[spread]
    if not vehicle.round:  # a circle's turn changes nothing, and its chords would seem to close a gap
        local = local * facings.conj()[spread]
    gaps_m = least_gaps(vehicle, local)
    return gaps_m.T if few else gaps_m


def least_gaps(vehicle: Vehicle, local: Array) -> Array:
    """Along the first axis of points in the footprint's frame."""
    if vehicle.round:
        start, step = local[:-1], local[1:] - local[:-1]
        share = (start * step.conj()).real / (-TINY - np.abs(step) ** 2)
        nearest = start + step * np.minimum(np.maximum(share, 0), 1)
        return np.asarray(np.abs(nearest).min(axis=0) - np.float32(vehicle.radius_m))
    ahead = np.abs(local.real) - np.float32(vehicle.length_m / 2)
    aside = np.abs(local.imag) - np.float32(vehicle.width_m / 2)
    # The gap is least at a pose, or where a point crosses the line through a corner.
    lead = ahead - aside
    share = np.minimum(np.maximum(lead[:-1] / (lead[:-1] - lead[1:] + TINY), 0), 1)
    crossing = np.maximum(
        ahead[:-1] + share * (ahead[1:] - ahead[:-1]), aside[:-1] + share * (aside[1:] - aside[:-1])
    )
    return np.asarray(np.minimum(np.maximum(ahead, aside).min(axis=0), crossing.min(axis=0)))


class Outline:
    """The footprint, drawn in on every side."""

    def __init__(self, vehicle: Vehicle, inset_m: float) -> None:
        self._round = vehicle.round
        self._half_length_m = vehicle.length_m / 2 - inset_m
        self._half_width_m = max(vehicle.width_m / 2 - inset_m, vehicle.width_m / 8)
        around = np.exp(0.25j * np.pi * np.arange(8))
        if not vehicle.round:
            around = around.round()
        self.points = around.real * self._half_length_m + 1j * around.imag * self._half_width_m

    def holds(self, points: Array, slack_m: float = 1e-5) -> Mask:
        if self._round:
            return np.asarray(np.abs(points) <= self._half_length_m + slack_m)
        lengthwise = np.abs(points.real) <= self._half_length_m + slack_m
        return np.asarray(lengthwise & (np.abs(points.imag) <= self._half_width_m + slack_m))
