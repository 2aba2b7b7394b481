"""Where a vehicle may be, by a robot file's fence or a mission's. Places are x + iy."""

from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array, Mask

FAR_M = 1e8  # outside any zone


class Fence:
    """As in ArduPilot, the vehicle must be inside every zone that keeps it in, and outside the others."""

    def __init__(self, zones: list[tuple[Array, bool]]) -> None:
        self.zones = zones  # each one's corners, and whether it keeps the vehicle in
        self._starts = np.concatenate([np.zeros(0, complex), *(corners for corners, _ in zones)])
        self._ends = np.concatenate([np.zeros(0, complex), *(np.roll(corners, -1) for corners, _ in zones)])
        self._zone = np.repeat(np.arange(len(zones)), [len(corners) for corners, _ in zones] or 0)
        self._keeps_in = np.array([keep_in for _, keep_in in zones], bool)

    def allows(self, place: complex) -> bool:
        """A place on a zone's edge is allowed."""
        if not self.zones:
            return True
        crossings = np.bincount(self._zone, self._crossed(place, place + FAR_M), len(self.zones))
        if not (broken := crossings % 2 != self._keeps_in).any():
            return True
        between = (self._starts - place) * (self._ends - place).conj()
        broken[self._zone[(between.imag == 0) & (between.real <= 0)]] = False
        return not broken.any()

    def allows_leg(self, start: complex, end: complex) -> bool:
        return self.allows(start) and not self._crossed(start, end).any()

    def _crossed(self, start: complex, end: complex) -> Mask:
        """Which edges the straight way between these places crosses."""
        starts, ends = self._starts, self._ends
        parted = _left_of(start, end, starts) != _left_of(start, end, ends)
        return np.asarray(parted & (_left_of(starts, ends, start) != _left_of(starts, ends, end)))


def _left_of(start: Any, end: Any, place: Any) -> Any:
    return (np.conj(end - start) * (place - start)).imag > 0
