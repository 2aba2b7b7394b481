"""Reading a wandb grid sweep as a list of runs."""

import math
import re
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from tiller.benchmarks.sweeping.jobs import Flags, Job, Program, expand_arm, group_flags, make_job, script
from tiller.common.errors import UserError
from tiller.common.yaml_file import read_yaml

SHIPPED = Path(__file__).parent / "sweeps"
LAUNCHER = ("-m", "tiller.benchmarks.launch")
MAX_RUNS = 10_000
DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
INTERPRETERS = ("${interpreter}", "python", "python3")
ARGS_MACROS = ("${args}", "${args_no_equals}")
# wandb's own. Those that steer only its server change nothing here.
KEYS = ("program", "method", "parameters", "command", "run_cap")
SERVER_KEYS = ("name", "description", "metric", "project", "entity", "early_terminate")


def find_sweep(name: str) -> Path:
    """A shipped sweep by its bare name, or a file."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    if name in shipped:
        return shipped[name]
    if not Path(name).is_file():
        raise UserError(f"no sweep {name!r}: it is no file, nor one of {', '.join(shipped)}")
    return Path(name)


def read_sweep(path: Path, overrides: Flags | None = None, seeds: tuple[int, ...] = ()) -> list[Job]:
    """Every run, with all arms of one seed before the next. `seeds` take the place of the file's."""
    config = read_yaml(path)
    try:
        _check_keys(config)
        jobs = _jobs(config, _grid(config["parameters"], seeds), overrides or {})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return jobs[: config.get("run_cap")]


def _check_keys(config: Any) -> None:
    if not isinstance(config, dict) or not isinstance(config.get("parameters"), dict):
        raise UserError("a sweep needs a program, a method and parameters")
    if unknown := [key for key in config if key not in KEYS + SERVER_KEYS]:
        raise UserError(f"unknown key {unknown[0]}")
    if config.get("method") != "grid":
        given = config.get("method") or "missing"
        raise UserError(f"method is {given}; write `method: grid`, since the others need wandb's server")
    cap = config.get("run_cap", MAX_RUNS)
    if not isinstance(cap, int) or cap < 1:
        raise UserError(f"run_cap is {cap}; it must be a whole number above 0")


def _grid(parameters: dict[Any, Any], seeds: tuple[int, ...]) -> dict[str, list[Any]]:
    """Each parameter's values. The seed comes first, so that it changes last."""
    grid = {str(name): _values(name, spec) for name, spec in parameters.items()}
    listed_seeds = grid.pop("seed", [])
    if chosen := list(dict.fromkeys(seeds)) or listed_seeds:
        grid = {"seed": chosen} | grid
    if math.prod(map(len, grid.values())) > MAX_RUNS:
        raise UserError(f"the grid has more than {MAX_RUNS:,} runs")
    return grid


def _jobs(config: dict[str, Any], grid: dict[str, list[Any]], overrides: Flags) -> list[Job]:
    program, before, after = _command(config)
    varied = [name for name, values in grid.items() if len(values) > 1 and name not in ("seed", "arm")]
    if clash := [name for name in varied if name.replace("_", "-") in overrides | after]:
        raise UserError(f"the sweep varies {clash[0]}, so it cannot be set for every run")
    if program == LAUNCHER and varied:
        raise UserError(f"{varied[0]} has several values; a sweep with arms varies only arm and seed")
    jobs = []
    for values in product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        flags = before | group_flags(f"--{name}={value}" for name, value in point.items()) | after
        if program == LAUNCHER:
            jobs.append(expand_arm(flags, overrides))
        else:
            arm = ",".join(f"{name}={point[name]}" for name in varied) or "default"
            jobs.append(make_job(re.sub(r"[^\w.,=+-]+", "_", arm), program, flags | overrides))
    name, count = Counter(job.name.casefold() for job in jobs).most_common(1)[0]
    if count > 1:
        raise UserError(f"{count} runs would share the folder {name}")
    return jobs


def _values(name: object, spec: Any) -> list[Any]:
    match spec:
        case {"value": value} if "values" not in spec:
            return [value]
        case {"values": list(values)} if values and "value" not in spec:
            return values
    raise UserError(f"parameter {name} needs either `value:` or a list of `values:`")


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
