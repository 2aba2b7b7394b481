"""Finished runs, read back from their folders and grouped into arms."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import methodcaller
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tiller.algos.toolkit.runtime.stored import read_config
from tiller.benchmarks.sweeping.jobs import finished
from tiller.benchmarks.sweeping.manifest import arm_order, incidental
from tiller.common.errors import UserError
from tiller.common.files import read_json, read_json_lines
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import Vehicle

Item = TypeVar("Item")

RUN_FILES = ("config.json", "metrics.jsonl", "timings.jsonl", "result.json", "policy.onnx")
MAX_DEPTH = 2  # of a run under the report's folder
REDEFINED = ("lateral_error", "path_ratio")  # since release 0.2.0, whose runs have no `arm` flag
UNSET = "unset"


class FinishedRun:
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
            # Through the model, so that a key which a later release added has its default.
            self.vehicle = (
                Vehicle.model_validate(config["vehicle"]).model_dump() if config.get("vehicle") else {}
            )
        except (KeyError, TypeError, ValueError):
            raise UserError(f"{folder}: config.json or result.json is not a Tiller run's") from None
        self.outdated = [] if "arm" in self.flags else [it for it in REDEFINED if it in self.result]
        for figures in self.worlds.values():
            for name in self.outdated:
                figures.pop(name, None)

    @property
    def arm(self) -> str | None:
        """Its --arm, or else its wandb group."""
        return self.flags.get("arm") or self.flags.get("wandb_group")

    @cached_property
    def script(self) -> str:
        """A short digest of the copy that it kept of its trainer."""
        path = self.folder / "script.py"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:6] if path.exists() else UNSET

    @cached_property
    def training(self) -> dict[str, Any]:
        """The algorithm, and the flags that shape what it learns."""
        return {"algorithm": self.algorithm} | {
            name: it
            for name, it in self.flags.items()
            if not (incidental(name) or name.startswith(("eval_", "validate_")))
        }

    def column(self, name: str) -> Array:
        """A figure for each logged row, or NaN."""
        return np.array([row.get(name, np.nan) for row in self._rows], np.float64)

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        metrics, timings = (
            read_json_lines(self.folder / name) for name in ("metrics.jsonl", "timings.jsonl")
        )
        return [row | timing for row, timing in zip(metrics, timings, strict=False)]


@dataclass(frozen=True)
class Arm:
    """Runs that differ only in their seeds."""

    name: str
    runs: list[FinishedRun]
    apart: tuple[str, ...] = ()  # what keeps it from runs that were given the same name

    @property
    def unrecorded(self) -> list[str]:
        """Flags that some of the runs lack, because the trainer gained or lost them in between."""
        names = [run.training.keys() for run in self.runs]
        return sorted({name for own in names for name in own if not all(name in it for it in names)})


def find_runs(root: Path) -> tuple[list[FinishedRun], list[Path]]:
    """The finished runs in or under `root`, and the folders of the unfinished."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    patterns = ("*/" * depth + "config.json" for depth in range(MAX_DEPTH + 1))
    done = {path.parent: finished(path.parent) for it in patterns for path in sorted(root.glob(it))}
    runs = [FinishedRun(folder) for folder in done if done[folder]]
    if not runs:
        raise UserError(f"{root} holds no finished run")
    return runs, [folder for folder in done if not done[folder]]


def group_arms(runs: list[FinishedRun], root: Path) -> list[Arm]:
    """In their sweeps' order. Arms that were given one name get the settings that tell them apart."""
    order = [name for sweep in dict.fromkeys(run.folder.parent for run in runs) for name in arm_order(sweep)]
    arms = [Arm(_name(seeds, root), seeds) for seeds in _seeds_of_arms(runs)]
    arms.sort(key=lambda arm: (order.index(arm.name) if arm.name in order else len(order), arm.name))
    return [arm for group in _split(arms, lambda arm: arm.name) for arm in _told_apart(group, root)]


def _name(seeds: list[FinishedRun], root: Path) -> str:
    """A lone run with no arm goes by the folder that its user chose."""
    first = seeds[0]
    if not first.arm and len(seeds) == 1 and first.flags.get("run_dir"):
        return _under(first.folder, root)
    return first.arm or first.algorithm


def _under(folder: Path, root: Path) -> str:
    return (
        folder.relative_to(root).as_posix()
        if folder.parent.is_relative_to(root) and folder != root
        else folder.resolve().name
    )


def _seeds_of_arms(runs: list[FinishedRun]) -> Iterator[list[FinishedRun]]:
    """Runs of one arm and vehicle whose flags agree. A flag that a run lacks agrees with any one value."""
    for kin in _split(runs, lambda run: [run.arm, run.vehicle]):
        for alike in _split_by_flags(kin):
            # A seed that recurs is a second experiment if anything tells the two apart, and else a repeat.
            recurs = len({run.seed for run in alike}) < len(alike)
            for group in (
                _split(alike, lambda run: [str(run.folder.parent), run.training, run.script])
                if recurs
                else [alike]
            ):
                last_of_seed = {run.seed: run for run in group}
                yield [last_of_seed[seed] for seed in sorted(last_of_seed)]


def _split_by_flags(runs: list[FinishedRun]) -> list[list[FinishedRun]]:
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


def _told_apart(namesakes: list[Arm], root: Path) -> Iterator[Arm]:
    """By as few settings as will do, and failing those by where they lie."""
    settings = [
        {name: it for run in arm.runs for name, it in run.training.items()}
        | _flattened(arm.runs[0].vehicle, "vehicle.")
        | {"script": arm.runs[0].script}
        for arm in namesakes
    ]
    names = dict.fromkeys(name for own in settings for name in own)
    apart = tuple(name for name in names if len(_split(settings, methodcaller("get", name, UNSET))) > 1)
    labels = [arm.name for arm in namesakes]
    for name in apart:
        longer = [
            f"{label} {name}={own.get(name, UNSET)}" for label, own in zip(labels, settings, strict=True)
        ]
        labels = longer if len(set(longer)) > len(set(labels)) else labels
    for arm, label in zip(namesakes, labels, strict=True):
        home = f"{_under(arm.runs[0].folder.parent, root)}/" if labels.count(label) > 1 else ""
        yield Arm(home + label, arm.runs, apart)


def _split(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[json.dumps(key(item), sort_keys=True)].append(item)
    return list(groups.values())


def _flattened(keys: dict[str, Any], prefix: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in keys.items():
        flat |= _flattened(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
