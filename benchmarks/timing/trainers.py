"""Training time to within a point of a run's final success rate, beside Stable-Baselines3 and SBX.

Both sides get the same simulator, reward and cores, and the same trials without exploration, which are
off the clock. Our run goes to its end first, since its result sets the target.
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
from tiller.algos.toolkit.runtime.run_folder import METRICS, TIMINGS
from tiller.benchmarks.peers.sb3 import seconds_to_success
from tiller.benchmarks.timing.races import RACES, Race
from tiller.benchmarks.timing.stopwatch import Row

MARGIN = 0.01

Curve = list[tuple[float, float]]  # seconds of training, and the success rate then
Finish = tuple[float, bool]  # seconds of training, and whether they reached the target


def trainers(
    tasks: Sequence[str], scripts: Sequence[str], seeds: int, limit_s: float, limit_ratio: float
) -> Iterator[Row]:
    """A peer stops at `limit_s`, or `limit_ratio` times our own time. The ratio is then a lower bound."""
    for race in RACES:
        runs = [_args(race, seed) for seed in range(1, seeds + 1)]
        if runs[0].env not in tasks or (scripts and race.script not in scripts):
            continue
        curves = [_train(race.script, args) for args in runs]
        target = median(_final(curve, runs[0]) for curve in curves) - MARGIN
        ours = [
            next(((it, True) for it, rate in curve if rate >= target), (curve[-1][0], False))
            for curve in curves
        ]
        most_s = min(limit_s, limit_ratio * _median_s(ours))
        best_s, said = most_s, []
        for name, (library, threads) in race.peer.entries(runs[0]).items():
            # A run that passes the best time so far can no longer change the result.
            entered = (replace(args, stop_at_success=target, threads=threads) for args in runs)
            theirs = [seconds_to_success(race.peer, library, args, best_s) for args in entered]
            best_s = min(best_s, _median_s(theirs))
            said.append(f"{name} ({_each(theirs)})")
        what = f"{race.script} on {runs[0].env}, to {target:.1%} ({_each(ours)})"
        yield Row(
            what,
            _median_s(ours),
            "s",
            f"{race.peer.algorithm} by {'; '.join(said)}",
            best_s,
            best_s == most_s,
        )


def _args(race: Race, seed: int) -> RunArgs:
    module = import_module(f"tiller.algos.{race.script}")
    args: RunArgs = parse_run(module.Args, module.DEFAULTS, f"{race.flags} --seed {seed}".split())
    return replace(args, wandb="disabled", eval_episodes=1)


def _train(script: str, args: RunArgs) -> Curve:
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            import_module(f"tiller.algos.{script}").train(replace(args, run_dir=Path(folder)))
        logs = (map(json.loads, Path(folder, name).read_text().splitlines()) for name in (TIMINGS, METRICS))
        return [
            (timing["seconds"], row["validation/success_rate"])
            for timing, row in zip(*logs, strict=True)
            if "validation/success_rate" in row
        ]


def _final(curve: Curve, args: RunArgs) -> float:
    """Of the weights that the run exports."""
    return max(rate for _, rate in curve) if args.keep_best else curve[-1][1]


def _median_s(runs: list[Finish]) -> float:
    return median(seconds for seconds, _ in runs)


def _each(runs: list[Finish]) -> str:
    """A plus marks a run that stopped short."""
    return " ".join(f"{seconds:.3g}{'' if reached else '+'}" for seconds, reached in runs)
