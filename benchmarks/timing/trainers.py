"""Training time to a success rate, beside tuned Stable-Baselines3 on the same simulator.

Both sides get the same options and cores, and the same trials without exploration, which are off the clock.
"""

import contextlib
import io
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from statistics import median

from tiller.algos.toolkit.args import RunArgs, parse_run
from tiller.benchmarks.peers.sb3 import seconds_to_success
from tiller.benchmarks.timing.races import RACES, Race
from tiller.benchmarks.timing.stopwatch import Row

Finish = tuple[float, bool]  # seconds of training, and whether they reached the target


def trainers(tasks: Sequence[str], seeds: int, limit_s: float) -> Iterator[Row]:
    for race in RACES:
        if race.task not in tasks:
            continue
        numbers = range(1, seeds + 1)
        theirs = [
            seconds_to_success(race.peer, _args(race, *race.entrants[0], it), limit_s) for it in numbers
        ]
        for script, tuning in race.entrants:
            ours = [_train(script, _args(race, script, tuning, it)) for it in numbers]
            what = f"{script}{', tuned,' if tuning else ''} on {race.task}, to {race.target:.0%}"
            peer = f"Stable-Baselines3 {race.peer.algorithm} ({_each(theirs)})"
            yield Row(f"{what} ({_each(ours)})", _median_s(ours), "s", peer, _median_s(theirs))


def _args(race: Race, script: str, tuning: str, seed: int) -> RunArgs:
    module = import_module(f"tiller.algos.{script}")
    flags = f"--env {race.task} --seed {seed} --stop-at-success {race.target} {race.rules} {tuning}"
    args: RunArgs = parse_run(module.Args, module.DEFAULTS, flags.split())
    return replace(args, wandb="disabled", eval_episodes=1)


def _train(script: str, args: RunArgs) -> Finish:
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            result = import_module(f"tiller.algos.{script}").train(replace(args, run_dir=Path(folder)))
        last = json.loads(Path(folder, "metrics.jsonl").read_text().splitlines()[-1])
    return result["training_seconds"], last["validation/success_rate"] >= args.stop_at_success


def _median_s(runs: list[Finish]) -> float:
    return median(seconds for seconds, _ in runs)


def _each(runs: list[Finish]) -> str:
    """A plus marks a run that stopped short."""
    return " ".join(f"{seconds:.3g}{'' if reached else '+'}" for seconds, reached in runs)
