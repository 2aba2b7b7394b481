"""A batched policy with a guard on every vehicle, as `evaluate.py --guard` runs it."""

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.interface import Policy
from tiller.envs.navigate.scan import Scan, beams_at, clean_ranges
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.policies.guard.guard import Guard


class Guarded:
    """The guard goes by `vehicle`, which is the policy's own unless given."""

    def __init__(self, policy: Policy, vehicle: Vehicle | None = None) -> None:
        if policy.interface.task != "navigate":
            raise UserError(
                f"the guard needs Navigate's lidar, and this policy is for {policy.interface.task}"
            )
        options = policy.interface.options | {"raw_readings": True, "observe_period": True}
        self.interface = policy.interface.model_copy(update={"options": options})
        self._policy, self._vehicle = policy, vehicle or policy.interface.vehicle
        self.guards: list[Guard | None] = []

    def reset(self, mask: Mask) -> None:
        self._policy.reset(mask)
        kept = self.guards if len(self.guards) == len(mask) else [None] * len(mask)
        self.guards = [None if fresh else guard for guard, fresh in zip(kept, mask.tolist(), strict=True)]

    def act(self, readings: Observation) -> Array:
        own = {name: readings[name] for name in self._policy.interface.observation}
        commands = np.clip(self._policy.act(own), *self.interface.limits())
        lidar, ranges = lidar_of(self._vehicle), readings["ranges"]
        beams = beams_at(self._vehicle, lidar.ray_angles(ranges.shape[1] // lidar.sectors))
        # Idle rows are all zeros.
        for row in np.flatnonzero(ranges.any(axis=1)).tolist():
            guard = self.guards[row] or Guard(self._vehicle, round(float(readings["period"][row, 0]), 6))
            self.guards[row] = guard
            scan = Scan(clean_ranges(lidar, ranges[row].astype(np.float64), beams), beams)
            wanted, velocity = commands[row].tolist(), readings["velocity"][row].tolist()
            commands[row] = guard.limit_clean((wanted[0], wanted[1]), scan, (velocity[0], velocity[1]))
        return np.asarray(commands)
