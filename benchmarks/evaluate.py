"""Measure a policy or a classical controller on episodes that it never trained on."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields, make_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from tiller.benchmarks.reporting.columns import as_text, short_names, transposed
from tiller.common.errors import UserError, reported
from tiller.common.flags import Seed, parse, peek
from tiller.envs.interface import Interface, Policy
from tiller.envs.tasks import TASKS, GymnasiumTask
from tiller.envs.vehicles import load_vehicle
from tiller.policies import load_driver

if TYPE_CHECKING:
    from tiller.envs.evaluation import Trial

MAX_EPISODES = 10_000_000
MOST_COLUMNS = 6
NOTES = {"beyond_training": "Beyond the policy's training", "missing": "Missing from the world"}


@dataclass(frozen=True)
class Args:
    """Measure a policy on its task's standard test, or as the flags change that.

    The task's own options come last: give --policy or --env with --help to see another task's.
    """

    policy: str = ""
    """A shipped name, a classical controller (such as random, apf, dwa or pid), a run folder or a file."""
    env: str | None = None
    """The task, for a classical controller. A policy file knows its own."""
    world: tuple[str, ...] = ()
    """Built-in worlds or map files. None given is the task's standard test."""
    vehicle: str | None = None
    """A preset or TOML file, in place of the policy's own vehicle."""
    episodes: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 500
    """In each world."""
    episode: Annotated[int, Field(ge=0, lt=MAX_EPISODES)] | None = None
    """Drive only this one, counting from 0."""
    seed: Seed = 0
    """Episode i depends only on this and i."""
    guard: bool = False
    """Put the guard between a Navigate policy and the motors, as on a robot."""
    video: Path | None = None
    """A .gif or .mp4 of the first episodes in the first world."""
    failures: Path | None = None
    """Draw the failed paths in this picture, with their video beside it. Alone, it is failures.png."""
    picture: Path | None = None
    """A .png, .pdf or .svg of the world as it was read, with the trips and their outcomes."""
    csv: Path | None = None
    """A file with a row for each episode."""
    json: bool = False
    """Print one JSON object in place of the table."""


def parse_evaluation(argv: Sequence[str]) -> tuple[Args, dict[str, Any]]:
    """This script's own flags, and those of the task's options that differ from its standard test."""
    words = list(argv)
    for place, word in reversed(list(enumerate(words, start=1))):
        if word == "--failures" and (place == len(words) or words[place].startswith("--")):
            words.insert(place, "failures.png")
    name, task = peek("policy", words), peek("env", words) or "navigate"
    interface = _load(name, peek("env", words), peek("vehicle", words)).interface if name else None
    if not (interface or {"-h", "--help"} & set(words)):
        raise UserError("give --policy: a shipped name, a classical controller, a run folder or a file")
    if task not in TASKS:
        raise UserError(f"no env {task!r}; there are {', '.join(TASKS)}")
    options = TASKS[interface.task if interface else task].options
    own = {it.name for it in fields(Args)}
    standard = (
        options.standard_test(interface.vehicle) | interface.options if interface else options.judged_on
    )
    both: Any = make_dataclass(
        "Flags",
        [],
        bases=(Args, options),
        namespace={"__doc__": Args.__doc__, "__post_init__": lambda _: None},  # trial_for checks them
        frozen=True,
    )
    both.__dataclass_fields__ = Args.__dataclass_fields__ | both.__dataclass_fields__  # the order in --help
    default = both(policy=name or "", **{key: it for key, it in standard.items() if key not in own})
    _refuse_foreign(words, {it.name for it in fields(both)}, options.task)
    flags = vars(parse(both, words, default))
    settings = {key: it for key, it in flags.items() if key not in own and it != getattr(default, key)}
    return Args(**{key: flags[key] for key in own}), settings


def measure(args: Args, **settings: Any) -> dict[str, Any]:
    """Figures pooled over the worlds, with each world's own under `worlds`. `settings` are task options."""
    # Here, so that --help and a mistaken flag do not wait for Numba.
    from tiller.benchmarks.reporting.exhibits import Exhibits
    from tiller.envs.core.jit import announce_compiling
    from tiller.envs.evaluation import judge, pooled

    announce_compiling()
    exhibits = Exhibits(args.policy, args.video, args.failures, args.picture, args.csv)
    trials = _trials(args, settings)
    episodes = args.episodes if args.episode is None else 1
    results = {world: judge(trial, episodes, *exhibits.traces_wanted) for world, trial in trials.items()}
    exhibits.save(trials, results)
    return pooled(results)


def table(result: dict[str, Any]) -> str:
    """A row for each world and a column for each metric; turned on its side when there are few worlds."""
    names = short_names(result["worlds"])
    summaries = [(names[world], summary) for world, summary in result["worlds"].items()]
    if len(summaries) > 1:
        summaries.append(("all", result))
    metrics = [name for name in result if name not in ("worlds", *NOTES) and not name.startswith("reward/")]
    rows = [["", *metrics]]
    rows += [[name, *(_cell(it, summary.get(it)) for it in metrics)] for name, summary in summaries]
    notes = [f"{heading}: {note}" for key, heading in NOTES.items() for note in result.get(key, ())]
    return "\n".join([as_text(transposed(rows) if len(summaries) <= MOST_COLUMNS else rows), *notes])


def _load(name: str, env: str | None, vehicle: str | None) -> Policy:
    return load_driver(name, env, load_vehicle(vehicle) if vehicle else None)


def _trials(args: Args, settings: dict[str, Any]) -> dict[str, Trial]:
    from tiller.envs.evaluation import trial_for
    from tiller.policies.guard.guarded import Guarded

    vehicle = load_vehicle(args.vehicle) if args.vehicle else None
    if vehicle:
        vehicle.check_units()
    policy = load_driver(args.policy, args.env, vehicle)
    _refuse_changed_meaning(policy.interface, settings)
    if caveat := (vehicle or policy.interface.vehicle).missing_dynamics():
        print(f"warning: {caveat}", file=sys.stderr)
    if isinstance(TASKS[policy.interface.task], GymnasiumTask) and (
        args.video or args.failures or args.picture
    ):
        raise UserError(f"Tiller draws only its own tasks, and this policy is for {policy.interface.task}")
    if args.world and settings.get("pedestrians"):
        raise UserError("--pedestrians takes the world's place; leave out --world")
    if args.guard:
        policy = Guarded(policy, vehicle)
    every = (
        trial_for(policy, vehicle, args.seed, world=world, **settings) for world in args.world or (None,)
    )
    trials = {it.world: replace(it, first_episode=args.episode or 0) for it in every}
    for trial in list(trials.values())[1:]:
        trial.simulator(1)  # a mistake in the last world should not wait for the others
    return trials


def _refuse_foreign(words: list[str], known: set[str], task: str) -> None:
    given = {word[2:].partition("=")[0].replace("-", "_") for word in words if word.startswith("--")}
    if strange := given - known:
        elsewhere = {it.name for other in TASKS.values() for it in fields(other.options)}
        if foreign := strange & elsewhere:
            raise UserError(f"{_flag(min(foreign))} does not apply to {task}, which this policy drives")


def _refuse_changed_meaning(interface: Interface, settings: dict[str, Any]) -> None:
    for name, trained in interface.options.items():
        if trained and settings.get(name, trained) != trained:
            raise UserError(
                f"this policy's inputs and outputs are for {_flag(name)} {trained}, which cannot change"
            )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _cell(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric == "episodes":
        return f"{value:,}"
    return f"{value:.1%}" if metric.partition("/")[0].endswith("_rate") else f"{value:.3f}"


if __name__ == "__main__":
    with reported():
        flags, task_settings = parse_evaluation(sys.argv[1:])
        figures = measure(flags, **task_settings)
        print(json.dumps(figures) if flags.json else table(figures))
