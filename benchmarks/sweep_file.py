"""Reading a wandb sweep file: a grid of runs, or a search."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from tiller.benchmarks.sweeping.jobs import (
    DEFAULT_SEED,
    Flags,
    Job,
    Program,
    group_flags,
    launched_job,
    make_job,
    script,
    split_arm,
)
from tiller.benchmarks.sweeping.parameters import Parameter
from tiller.benchmarks.sweeping.search import Metric, Search
from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.common.flags import checked
from tiller.common.yaml_file import read_yaml

SHIPPED = Path(__file__).parent / "sweeps"
LAUNCHER = ("-m", "tiller.benchmarks.launch")
MAX_RUNS = 10_000
DEFAULT_CANDIDATES = 30
DEFAULT_METRIC = {"name": "test/success_rate", "goal": "maximize"}
METHODS = ("grid", "random", "bayes")
DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
INTERPRETERS = ("${interpreter}", "python", "python3")
ARGS_MACROS = ("${args}", "${args_no_equals}")
# wandb's own. Those that steer only its server change nothing here.
KEYS = ("program", "method", "parameters", "command", "run_cap", "metric")
SERVER_KEYS = ("name", "description", "project", "entity", "early_terminate")


@dataclass(frozen=True)
class Sweep:
    method: str
    parameters: dict[str, Parameter]  # all but the seed
    seeds: list[Any]
    run_cap: int | None
    program: Program
    before: Flags  # the command's own, on either side of the parameters
    after: Flags
    overrides: Flags

    @property
    def varied(self) -> dict[str, Parameter]:
        return {name: it for name, it in self.parameters.items() if len(it.choices) != 1}

    @property
    def candidate_cap(self) -> int:
        return max(self.run_cap // len(self.seeds), 1) if self.run_cap else DEFAULT_CANDIDATES

    def grid(self) -> list[Job]:
        """Every run, with all arms of one seed before the next."""
        varied = self.varied
        if ranges := [name for name, it in varied.items() if not it.choices]:
            raise UserError(
                f"parameter {ranges[0]} needs a list of `values:`, or `method: random` or `bayes`"
            )
        if len(self.seeds) * math.prod(len(it.choices) for it in varied.values()) > MAX_RUNS:
            raise UserError(f"the grid has more than {MAX_RUNS:,} runs")
        points = [
            dict(zip(varied, it, strict=True)) for it in product(*(it.choices for it in varied.values()))
        ]
        jobs = [self.job(point, seed) for seed in self.seeds for point in points]
        name, count = Counter(job.name.casefold() for job in jobs).most_common(1)[0]
        if count > 1:
            raise UserError(f"{count} runs would share the folder {name}")
        return jobs[: self.run_cap]

    def job(self, settings: dict[str, Any], seed: Any, arm: str | None = None) -> Job:
        """The run with these values of the varied parameters. Without `arm`, it is named after them."""
        point = {
            name: settings[name] if name in settings else it.choices[0]
            for name, it in self.parameters.items()
        }
        words = (f"--{name}={value}" for name, value in ({"seed": seed} | point).items())
        flags = self.before | group_flags(words) | self.after
        names, own = split_arm(flags)
        others = {name: value for name, value in settings.items() if name != "arm"}
        if clash := [name for name in others if name.replace("_", "-") in own | self.overrides | self.after]:
            raise UserError(
                f"the sweep varies {clash[0]}, so it cannot also be set for an arm or for every run"
            )
        names += [re.sub(r"[^\w.,=+-]+", "_", f"{name}={value}") for name, value in others.items()]
        arm, flags = arm or ",".join(names) or "default", flags | own | self.overrides
        return launched_job(arm, flags) if self.program == LAUNCHER else make_job(arm, self.program, flags)


def find_sweep(name: str) -> Path:
    """A shipped sweep by its bare name, or a file."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    return shipped.get(name) or named_file("sweep", name, shipped)


def read_sweep(
    path: Path, overrides: Flags | None = None, seeds: tuple[int, ...] = (), run_cap: int | None = None
) -> tuple[Sweep, Search | None]:
    """The sweep, and its search unless it is a grid. `seeds` and `run_cap` take the place of the file's."""
    config = read_yaml(path)
    with located(path):
        _check_keys(config)
        parameters = {str(name): _parameter(name, spec) for name, spec in config["parameters"].items()}
        listed = parameters.pop("seed").choices if "seed" in parameters else [DEFAULT_SEED]
        if not (chosen := list(dict.fromkeys(seeds)) or listed):
            raise UserError("seed needs a list of `values:`, on each of which every setting is trained")
        cap = run_cap or checked("run_cap", PositiveInt | None, config.get("run_cap"))
        sweep = Sweep(config["method"].lower(), parameters, chosen, cap, *_command(config), overrides or {})
        if sweep.method == "grid":
            sweep.grid()  # for its mistakes
            return sweep, None
        return sweep, _search(sweep, config.get("metric") or DEFAULT_METRIC)


def _search(sweep: Sweep, metric: Any) -> Search:
    if not sweep.varied:
        raise UserError(f"method is {sweep.method}, and no parameter has several values or a range")
    if sweep.candidate_cap * len(sweep.seeds) > MAX_RUNS:
        raise UserError(f"the search has more than {MAX_RUNS:,} runs")
    middle = {name: it.at(0.5) for name, it in sweep.varied.items()}
    for name in sweep.varied.keys() & {"arm", "trainer"}:  # a mistake in one should not wait for its draw
        for value in sweep.varied[name].choices:
            sweep.job(middle | {name: value}, sweep.seeds[0], "candidate")
    seeds = [sweep.job(middle, seed, "candidate").seed for seed in sweep.seeds]
    with located("metric"):
        goal = Metric.model_validate(metric)
    return Search(metric=goal, parameters=sweep.varied, seeds=list(dict.fromkeys(seeds)))


def _parameter(name: object, spec: Any) -> Parameter:
    if not isinstance(spec, dict):
        raise UserError(f"parameter {name} needs `value:` or `values:` before what it is set to")
    with located(f"parameter {name}"):
        return Parameter.model_validate(spec)


def _check_keys(config: Any) -> None:
    if not isinstance(config, dict) or not isinstance(config.get("parameters"), dict):
        raise UserError("a sweep needs a program, a method and parameters")
    if unknown := [key for key in config if key not in KEYS + SERVER_KEYS]:
        raise UserError(f"unknown key {unknown[0]}")
    if str(config.get("method")).lower() not in METHODS:
        raise UserError(f"method is {config.get('method') or 'missing'}; write one of {', '.join(METHODS)}")


def _command(config: dict[str, Any]) -> tuple[Program, Flags, Flags]:
    """The program, and the flags that come before and after the parameters."""
    command = config.get("command") or DEFAULT_COMMAND
    if not isinstance(command, list):
        raise UserError("command must be a list")
    if "${program}" in command and not isinstance(config.get("program"), str):
        raise UserError("a sweep needs a program")
    words = [str(config["program"] if word == "${program}" else word) for word in command if word != "${env}"]
    length = 3 if words[1:2] == ["-m"] else 2
    macros = [word for word in words[1:] if "${" in word]
    if len(macros) != 1 or macros[0] not in ARGS_MACROS or words[0] not in INTERPRETERS:
        raise UserError("command must be python, a script or -m and a module, then ${args} and any flags")
    middle = words.index(macros[0])
    if middle < length:
        raise UserError("command names no program before ${args}")
    program = tuple(words[1:3]) if length == 3 else script(words[1])
    return program, group_flags(words[length:middle]), group_flags(words[middle + 1 :])
