"""Search the line PID's gains for the shortest laps that finish, on training circuits.

The cross-entropy method, with every candidate in one batch on the same starts. It starts from the
present gains, and prints new ones for `policies/classical/line_pid.py`.
"""

import json
from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from tiller.common.errors import reported
from tiller.common.flags import Seed, parse
from tiller.envs.core.arrays import Array
from tiller.envs.line.options import LineOptions
from tiller.envs.line.simulator import LineSimulator
from tiller.envs.vehicles import load_vehicle
from tiller.policies.classical.line_pid import GAINS, LinePid

ELITE_SHARE = 0.2
FIRST_SPREAD = 0.35  # of a gain's logarithm
SPREAD_KEPT = 0.6  # of its variance, from one generation to the next
UNFINISHED_LAPS = 4.0  # what a lap that does not finish costs, in laps at the success speed


@dataclass(frozen=True)
class Args:
    """Search the line PID's gains, and print the best."""

    vehicle: str = "f1"
    """A vehicle preset or TOML file."""
    generations: PositiveInt = 20
    """Rounds of the search."""
    candidates: PositiveInt = 40
    """Sets of gains in each round."""
    laps: PositiveInt = 64
    """Laps for each set."""
    seed: Seed = 0
    """Seeds the search and the laps."""


def seconds_per_metre(args: Args, gains: Array, seed: int) -> Array:
    """The mean cost of each row of gains."""
    options = LineOptions(vehicle=args.vehicle, randomization="none")
    starts, simulator = LineSimulator(args.laps, options), LineSimulator(len(gains) * args.laps, options)
    readings, _ = starts.reset(seed=seed)
    simulator.reset(seed=seed)
    simulator.episode_limit = 0  # each environment falls idle after its lap, and keeps its last state
    state = simulator.state
    state[:] = np.tile(starts.state, len(gains))
    readings = {name: np.tile(part, (len(gains), 1)) for name, part in readings.items()}
    pid = LinePid("line", load_vehicle(args.vehicle))
    pid.gains = dict(zip(GAINS, gains.repeat(args.laps, axis=0).T, strict=True))
    pid.reset(np.ones(len(state), np.bool_))
    running = len(state)
    while running:
        readings, _, terminated, truncated, _ = simulator.drive(pid.act(readings))
        running -= int((terminated | truncated).sum())
    pace = simulator.task_metrics(state)["lap_time"] / (state["count"] * state["spacing_m"])
    unfinished = UNFINISHED_LAPS / options.success_speed_mps(pid.interface.vehicle)
    return np.asarray(np.nan_to_num(pace, nan=unfinished).reshape(len(gains), -1).mean(axis=1))


def tune(args: Args) -> dict[str, float]:
    rng = np.random.default_rng(args.seed)
    present = LinePid("line", load_vehicle(args.vehicle)).gains
    mean, spread = np.log(np.array(list(present.values()))), np.full(len(GAINS), FIRST_SPREAD)
    for generation in range(args.generations):
        tried = mean + spread * rng.standard_normal((args.candidates, len(GAINS)))
        costs = seconds_per_metre(args, np.exp(tried), int(rng.integers(2**32)))
        best = costs.argsort()[: max(round(ELITE_SHARE * args.candidates), 1)]
        # Measured from the old mean, the spread stays wide for as long as the search is moving.
        variance = ((tried[best] - mean) ** 2).mean(axis=0)
        spread = np.sqrt(SPREAD_KEPT * spread**2 + (1 - SPREAD_KEPT) * variance)
        mean = tried[best].mean(axis=0)
        print(
            f"generation {generation + 1}: the best gains average {1 / costs[best].mean():.2f} m/s",
            flush=True,
        )
    return {name: float(f"{gain:.3g}") for name, gain in zip(GAINS, np.exp(mean), strict=True)}


if __name__ == "__main__":
    with reported():
        print(json.dumps(tune(parse(Args)), indent=4))
