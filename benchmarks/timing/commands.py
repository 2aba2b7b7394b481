"""Whole training commands at their default flags, as a user waits for them."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from tiller.algos.toolkit.runtime.threads import default_threads
from tiller.benchmarks.timing.stopwatch import Row, seconds_for

COMMANDS = {
    "navigate": "ppo_consistency",
    "car2d": "dqn_hierarchical",
    "line": "ppo_consistency --env line",
    "lane": "ppo_atari_lane",
}
WARM_UP = "--total-steps 1 --eval-episodes 1 --validate-episodes 1"  # fills Numba's cache


def commands(tasks: Sequence[str], seeds: int) -> Iterator[Row]:
    for task in tasks:
        command = COMMANDS[task]
        _run(f"{command} {WARM_UP}")
        runs = [_run(f"{command} --seed {seed}") for seed in range(1, seeds + 1)]
        rates = ", ".join(f"{rate:.1%}" for *_, rate in runs)
        yield Row(f"{command}, to {rates}", median(whole_s for whole_s, *_ in runs), "s")
        yield Row(
            "of which not training", median(whole_s - training_s for whole_s, training_s, _ in runs), "s"
        )
        if (threads := default_threads()) > 1:
            alone_s = _run(f"{command} --threads 1")[1]
            yield Row(f"Its training on {threads} threads", runs[0][1], "s", "one thread", alone_s)


def _run(command: str) -> tuple[float, float, float]:
    """Seconds in all, seconds of training, and the success rate."""
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", *f"tiller.algos.{command}".split(), "--run-dir", folder]
        whole_s = seconds_for(partial(subprocess.run, words, check=True, capture_output=True))
        result = json.loads(Path(folder, "result.json").read_text())
    return whole_s, result["training_seconds"], result["success_rate"]
