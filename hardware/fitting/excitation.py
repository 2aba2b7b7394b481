"""The short drive that shows a fit what it needs: large and small steps, in speed and in turn."""

from bisect import bisect_right
from itertools import accumulate

from tiller.envs.physics.drive import drive_of, feasible
from tiller.envs.vehicles import Vehicle

FASTEST_TURN_RADPS = 1.5
# Seconds, and shares of the speed and of the turn rate. Large and small steps tell an acceleration limit
# from a lag, and uneven lengths put the steps at every phase of the odometry's own period. None reverses,
# since a lidar may not see behind.
ON_THE_SPOT = (
    (0.7, 0, 0),
    (1.3, 1, 0),
    (1.1, 0, 0),
    (2.1, 0, 1),
    (0.9, 0, 0),
    (1.3, 0.4, 0),
    (0.9, 0.9, 0),
    (1.1, 0, -0.3),
    (1.3, 0, -1),
    (1.1, 0.5, -0.6),
    (1.3, 0.3, 0.3),
    (0.9, 0, 0),
)
STEERED = (
    (0.7, 0, 0),
    (1.9, 1, 1),
    (1.1, 1, 0.3),
    (1.7, 0.5, 1),
    (1.1, 0, 0),
    (1.3, 0.4, 0),
    (2.1, 1, 1),
    (0.9, 0.7, -1),
    (1.9, 0.7, 1),
    (1.3, 0, 0),
)
ROUNDS = 3  # each mirrors the last, which keeps the vehicle near its start
HULL_SLOWNESS = 3.0  # a boat takes this much longer to answer


class Excitation:
    """Commands for `duration_s` seconds, within the vehicle's limits and the speed cap."""

    def __init__(self, vehicle: Vehicle, speed_cap_mps: float) -> None:
        drive, top_mps = drive_of(vehicle), min(vehicle.max_speed_mps, speed_cap_mps)
        slowness = HULL_SLOWNESS if vehicle.drive == "thrusters" else 1.0
        self._commands, lengths_s = [], []
        for number in range(ROUNDS):
            for length_s, speed, turn in STEERED if vehicle.steered else ON_THE_SPOT:
                v = speed * top_mps
                top_radps = float(feasible(drive, v, min(vehicle.max_turn_radps, FASTEST_TURN_RADPS))[1])
                v, w = feasible(drive, v, (-1) ** number * turn * top_radps)
                self._commands.append((float(v), float(w) + 0.0))
                lengths_s.append(length_s * slowness)
        self._ends_s = list(accumulate(lengths_s))
        self.duration_s = self._ends_s[-1]

    def command(self, elapsed_s: float) -> tuple[float, float]:
        """The speed and turn rate, this long after the start. Zero once it is over."""
        step = bisect_right(self._ends_s, elapsed_s)
        return self._commands[step] if step < len(self._commands) else (0.0, 0.0)
