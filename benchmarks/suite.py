"""Score Navigate policies on a fixed set of hard tests, which the standard one is too easy to rank."""

import json
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from tiller.benchmarks.reporting.columns import as_text
from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.envs.interface import Policy
from tiller.envs.vehicles import Vehicle, load_vehicle
from tiller.policies import load_driver
from tiller.policies.pilot import CLASSICAL

if TYPE_CHECKING:
    from tiller.envs.evaluation import Trial

# Each is a setting of evaluate.py, at seed 0. To change one is to change what every published score means.
TESTS: dict[str, dict[str, Any]] = {
    "clutter": {"world": "field", "obstacles": 24},
    "mazes": {"world": "generated-test"},
    "crowd": {"world": "crowd"},
    "delay": {"world": "field", "obstacles": 16},
    "physics": {"world": "field", "obstacles": 16, "physics": "full"},
}
AFLOAT = {"crowd": {"world": "pool-moving"}}  # a boat meets drifting things, and could not dodge a walker


@dataclass
class Args:
    """Score policies in dense clutter, mazes and crowds, with late commands, and in the hard physics."""

    policy: tuple[str, ...]
    """Shipped names, classical controllers, run folders or files."""
    vehicle: str | None = None
    """A preset or TOML file. None is each policy's own, and the first policy's for a classical controller."""
    tests: tuple[str, ...] = tuple(TESTS)
    """Only these tests."""
    episodes: PositiveInt = 200
    """In each test."""
    json: bool = False
    """Print every metric as one JSON object, in place of the table."""


def score(args: Args) -> dict[str, Any]:
    """For each policy: its vehicle, its mean success over the tests, and each test's figures."""
    # Here, so that --help and a mistaken flag do not wait for Numba.
    from tiller.envs.core.jit import announce_compiling
    from tiller.envs.evaluation import judge, summarize

    announce_compiling()
    if not args.tests or not TESTS.keys() >= set(args.tests):
        raise UserError(f"--tests takes some of {', '.join(TESTS)}")
    vehicle = load_vehicle(args.vehicle) if args.vehicle else None
    trials = {
        name: {test: _trial(policy, vehicle or policy.interface.vehicle, test) for test in args.tests}
        for name, policy in _policies(args.policy, vehicle).items()
    }
    for trial in (it for own in trials.values() for it in own.values()):
        trial.simulator(1)  # a test that cannot run should not wait for the others
    scores = {}
    for name, own in trials.items():
        print(f"Scoring {name}", file=sys.stderr)
        tests = {test: summarize(judge(trial, args.episodes).metrics) for test, trial in own.items()}
        mean = sum(it["success_rate"] for it in tests.values()) / len(tests)
        driven = vehicle or own[args.tests[0]].policy.interface.vehicle
        scores[name] = {"vehicle": driven.name, "success_rate": mean, "tests": tests}
    return scores


def _trial(policy: Policy, vehicle: Vehicle, test: str) -> "Trial":
    from tiller.envs.evaluation import trial_for

    settings = (TESTS | AFLOAT if vehicle.drive == "thrusters" else TESTS)[test]
    return trial_for(policy, delayed(vehicle) if test == "delay" else vehicle, **settings)


def delayed(vehicle: Vehicle) -> Vehicle:
    """Its commands come later by the time that it takes to cover its radius. No driver is told."""
    return vehicle.model_copy(update={"delay_s": vehicle.delay_s + vehicle.radius_m / vehicle.max_speed_mps})


def table(scores: dict[str, Any]) -> str:
    tests = list(next(iter(scores.values()))["tests"])
    rows = [["", "vehicle", *tests, "mean"]]
    for name, it in scores.items():
        cells = [
            f"{100 * test['success_rate']:.1f} ({100 * test['collision_rate']:.1f})"
            for test in it["tests"].values()
        ]
        rows.append([name, it["vehicle"], *cells, f"{100 * it['success_rate']:.1f}"])
    return f"Success, and in brackets collisions, in percent\n{as_text(rows)}"


def _policies(names: tuple[str, ...], vehicle: Vehicle | None) -> dict[str, Policy]:
    if not names:
        raise UserError("--policy needs a value")
    if vehicle:
        vehicle.check_units()
    learned = {name: load_driver(name, "navigate") for name in names if name not in CLASSICAL}
    vehicle = vehicle or next((it.interface.vehicle for it in learned.values()), None)
    return {name: learned.get(name) or load_driver(name, "navigate", vehicle) for name in names}


if __name__ == "__main__":
    with reported():
        flags = parse(Args)
        figures = score(flags)
        print(json.dumps(figures) if flags.json else table(figures))
