"""Uniformly random commands: the floor for every comparison."""

import zlib

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle


class RandomPolicy:
    """Seeds itself from an episode's first readings, so that an episode does not depend on its batch."""

    def __init__(self, task: str, vehicle: Vehicle | None = None) -> None:
        self.interface = TASKS[task].make_options().interface(vehicle)
        self._low, self._high = self.interface.limits()
        self._generators: dict[int, np.random.Generator] = {}

    def reset(self, mask: Mask) -> None:
        self._generators = {
            row: it for row, it in self._generators.items() if row < len(mask) and not mask[row]
        }

    def act(self, readings: Observation) -> Array:
        rows = range(len(next(iter(readings.values()))))
        for row in set(rows) - self._generators.keys():
            seeds = [zlib.crc32(part[row].tobytes()) for part in readings.values()]
            self._generators[row] = np.random.default_rng(seeds)
        shares = np.array([self._generators[row].random(len(self._low)) for row in rows])
        if self.interface.choices:
            choices = np.array(self.interface.choices)
            return np.asarray(choices[(shares[:, 0] * len(choices)).astype(int)])
        return np.asarray(self._low + shares * (self._high - self._low))
