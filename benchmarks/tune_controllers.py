"""Search the gains of a classical Navigate controller, on validation episodes of several vehicles.

Each candidate changes a few gains of the best so far, and drives the same episodes. It starts from the
present gains, and prints new ones for the controller's file in `policies/classical/`.
"""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from tiller.common.errors import reported
from tiller.common.flags import Seed, parse
from tiller.envs.core.simulator import Purpose
from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.envs.navigate.options import time_scale
from tiller.envs.vehicles import load_vehicle
from tiller.policies.classical.dynamic_window import DynamicWindow, WindowGains
from tiller.policies.classical.mppi import Mppi, MppiGains
from tiller.policies.classical.potential_field import FieldGains, PotentialField

CONTROLLERS: dict[str, tuple[Any, Any]] = {
    "apf": (PotentialField, FieldGains),
    "dwa": (DynamicWindow, WindowGains),
    "mppi": (Mppi, MppiGains),
}
COURSES: tuple[tuple[str, dict[str, Any]], ...] = (
    ("jackal", {"world": "field", "obstacles": 24}),
    ("jackal", {"world": "generated"}),
    ("jackal", {"world": "crowd"}),
    ("turtlebot3", {"world": "field", "obstacles": 16}),
    ("racecar", {"world": "field", "obstacles": 16}),
    ("usv", {"world": "field"}),
)
CHANGED_GAINS = 4
SPREAD = 0.5  # of a gain's logarithm
COLLISION_COST, TIME_COST = 0.5, 0.001  # in successes; time is in units of `time_scale`


@dataclass(frozen=True)
class Args:
    """Search a classical Navigate controller's gains, and print the best."""

    controller: Literal["apf", "dwa", "mppi"]
    """Which one."""
    candidates: PositiveInt = 20
    """Sets of gains to try."""
    episodes: PositiveInt = 32
    """On each course, for each set."""
    seed: Seed = 0
    """Seeds the search and the episodes."""


def score(args: Args, gains: Any) -> float:
    scores = []
    for name, settings in COURSES:
        vehicle = load_vehicle(name)
        policy = CONTROLLERS[args.controller][0]("navigate", vehicle, gains)
        trial = replace(trial_for(policy, seed=args.seed, **settings), purpose=Purpose.VALIDATION)
        figures = summarize(evaluate(trial, args.episodes).metrics)
        time_cost = TIME_COST * figures["mean_time"] / time_scale(vehicle)
        scores.append(figures["success_rate"] - COLLISION_COST * figures["collision_rate"] - time_cost)
    return float(np.mean(scores))


def tune(args: Args) -> dict[str, float]:
    random, best = np.random.default_rng(args.seed), CONTROLLERS[args.controller][1]()
    best_score = -math.inf
    for number in range(args.candidates):
        names = random.choice(list(asdict(best)), CHANGED_GAINS * bool(number), replace=False).tolist()
        changes = {name: float(f"{getattr(best, name) * random.lognormal(0, SPREAD):.2g}") for name in names}
        if (tried := score(args, replace(best, **changes))) > best_score:
            best, best_score = replace(best, **changes), tried
        print(f"candidate {number + 1}: {tried:.3f}, and the best is {best_score:.3f}", flush=True)
    return dict(asdict(best))


if __name__ == "__main__":
    with reported():
        print(json.dumps(tune(parse(Args)), indent=4))
