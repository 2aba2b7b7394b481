"""Finished runs, read back from their folders and grouped into arms."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tiller.algos.toolkit.args import read_config
from tiller.benchmarks.sweeping.jobs import finished
from tiller.benchmarks.sweeping.manifest import arm_order, incidental, parse_json, read_json
from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array

Item = TypeVar("Item")

RUN_FILES = ("config.json", "metrics.jsonl", "timings.jsonl", "result.json", "policy.onnx")
MAX_DEPTH = 2  # of a run under the report's folder
SEED_SUFFIX = re.compile(r"[-_/]?seed\d+(-\d{8}-\d{6}(-\d+)?)?$")  # with any date and time
UNSET = "unset"


class Run:
    def __init__(self, folder: Path) -> None:
        if missing := [name for name in RUN_FILES if not (folder / name).is_file()]:
            raise UserError(f"{folder} has no {missing[0]}")
        self.folder = folder
        config, self.result = read_config(folder), read_json(folder / "result.json")
        try:
            self.flags: dict[str, Any] = config["args"]
            self.algorithm: str = config["algorithm"]
            self.task: str = self.flags["env"]
            self.seed: int = self.flags["seed"]
            self.eval_episodes: int = self.flags["eval_episodes"]
            self.eval_rate: float | None = self.flags["eval_rate"]
            self.worlds: dict[str, dict[str, float]] = dict(self.result["worlds"])
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{folder}: config.json or result.json is not a Tiller run's") from None

    @cached_property
    def training(self) -> dict[str, Any]:
        """The algorithm, and the flags that shape what it learns."""
        return {"algorithm": self.algorithm} | {
            name: it for name, it in self.flags.items() if not (incidental(name) or name.startswith("eval_"))
        }

    def column(self, name: str) -> Array:
        """A figure for each logged row, or NaN."""
        return np.array([row.get(name, np.nan) for row in self._rows], np.float64)

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        metrics, timings = (_read_lines(self.folder / name) for name in ("metrics.jsonl", "timings.jsonl"))
        return [row | timing for row, timing in zip(metrics, timings, strict=False)]


@dataclass(frozen=True)
class Arm:
    """Runs that differ only in their seeds."""

    name: str
    runs: list[Run]

    @property
    def unrecorded(self) -> list[str]:
        """Flags that some of the runs lack, because the trainer gained or lost them in between."""
        names = [run.training.keys() for run in self.runs]
        return sorted({name for own in names for name in own if not all(name in it for it in names)})


def find_runs(root: Path) -> tuple[list[Run], list[Path]]:
    """The finished runs in or under `root`, and the folders of the unfinished."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    patterns = ("*/" * depth + "config.json" for depth in range(MAX_DEPTH + 1))
    done = {path.parent: finished(path.parent) for it in patterns for path in sorted(root.glob(it))}
    runs = [Run(folder) for folder in done if done[folder]]
    if not runs:
        raise UserError(f"{root} holds no finished run")
    return runs, [folder for folder in done if not done[folder]]


def group_arms(runs: list[Run], root: Path) -> list[Arm]:
    """In their sweeps' order. Each is named after its folders, and the flags in which namesakes differ."""
    stems = {run: _stem(run, root) for run in runs}
    order = [name for sweep in dict.fromkeys(run.folder.parent for run in runs) for name in arm_order(sweep)]
    arms = []
    for runs_of_arm in _seeds_of_arms(runs, stems):
        parent = os.path.commonpath([stems[run].parent for run in runs_of_arm])
        arms.append(Arm(Path(parent, stems[runs_of_arm[0]].name).as_posix(), runs_of_arm))

    def place(arm: Arm) -> tuple[int, str]:
        name = Path(arm.name).name
        return order.index(name) if name in order else len(order), arm.name

    namesakes = _split(sorted(arms, key=place), lambda arm: arm.name)
    return [arm for group in namesakes for arm in _told_apart(group)]


def _seeds_of_arms(runs: list[Run], stems: dict[Run, Path]) -> Iterator[list[Run]]:
    """Runs whose flags agree, from any folders. A flag that a run lacks agrees with any one value."""
    # Folders called NAME-seedN name their arms, which stay apart even if a default has made them equal.
    named = {stems[run].name for run in runs if SEED_SUFFIX.search(run.folder.name)}
    homes = {run: stem if stem.name in named else Path() for run, stem in stems.items()}
    for kin in _split(runs, lambda run: homes[run].name):
        for alike in _split_by_flags(kin):
            # A seed that recurs is a second experiment if the folders or flags allow, and else a repeat.
            recurs = len({run.seed for run in alike}) < len(alike)
            for group in _split(alike, lambda run: [str(homes[run]), run.training]) if recurs else [alike]:
                last_of_seed = {run.seed: run for run in group}
                yield [last_of_seed[seed] for seed in sorted(last_of_seed)]


def _split_by_flags(runs: list[Run]) -> list[list[Run]]:
    """By the most widely recorded flag first, so that a rarer one parts only runs that dispute it."""
    values = defaultdict(list)
    for run in runs:
        for name, value in run.training.items():
            values[name].append(json.dumps(value))
    disputed = [name for name, given in values.items() if len(set(given)) > 1]
    if not disputed:
        return [runs]
    flag = max(disputed, key=lambda name: len(values[name]))
    parts = _split(runs, lambda run: run.training.get(flag, UNSET))
    return [group for part in parts for group in _split_by_flags(part)]


def _told_apart(namesakes: list[Arm]) -> Iterator[Arm]:
    flags = [{name: it for run in arm.runs for name, it in run.training.items()} for arm in namesakes]
    names = dict.fromkeys(name for own in flags for name in own)
    telling = [
        name for name in names if any(it.get(name, UNSET) != flags[0].get(name, UNSET) for it in flags)
    ]
    for arm, own in zip(namesakes, flags, strict=True):
        yield Arm(" ".join([arm.name, *(f"{name}={own.get(name, UNSET)}" for name in telling)]), arm.runs)


def _split(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[json.dumps(key(item), sort_keys=True)].append(item)
    return list(groups.values())


def _stem(run: Run, root: Path) -> Path:
    """The folder's path under `root`, less its seed and date."""
    path = run.folder.relative_to(root).as_posix() if run.folder != root else root.resolve().name
    return Path(SEED_SUFFIX.sub("", path) or run.algorithm)


def _read_lines(path: Path) -> list[dict[str, Any]]:
    lines = enumerate(path.read_bytes().splitlines(), start=1)
    return [parse_json(line, f"{path}: line {number}") for number, line in lines if line.strip()]
