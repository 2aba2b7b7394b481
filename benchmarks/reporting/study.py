"""One task's arms and classical controllers, measured on the same episodes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

from tiller.benchmarks.reporting.columns import short_names
from tiller.benchmarks.reporting.intervals import Estimate, estimate
from tiller.benchmarks.reporting.runs import Arm, FinishedRun
from tiller.common.errors import UserError
from tiller.envs.evaluation import MAP_OPTIONS, Trial, judge, summarize, trial_for
from tiller.envs.interface import Policy
from tiller.envs.vehicles import Vehicle
from tiller.policies import load_driver

Summary = dict[str, float]

ARM_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"),
    *("#56b4e9", "#6a3d9a", "#b8b000", "#8c564b", "#17becf"),
)
BASELINE_COLOURS = {
    "random": "#dcdcdc",
    "blind": "#b4b4b4",
    "apf": "#808080",
    "dwa": "#000000",
    "pid": "#000000",
}
FLOORS = ("random", "blind")  # they show what success is worth, and their driving is not drawn


@dataclass(frozen=True)
class Contender:
    """An arm with a policy for each seed, or a classical controller with one policy and no runs."""

    name: str
    colour: str
    policies: list[Policy]
    runs: list[FinishedRun] = field(default_factory=list)

    @property
    def policy(self) -> Policy:
        """The first seed's, which stands for all in a drawing."""
        return self.policies[0]

    @property
    def vehicle(self) -> Vehicle:
        return self.policy.interface.vehicle


@dataclass
class Study:
    task: str
    arms: list[Contender]
    baselines: list[Contender]
    added_worlds: tuple[str, ...]
    scale: float | None  # of those that are files
    episodes: int  # in a world, for tables
    figure_episodes: int  # for each point of a figure
    reuse: bool  # the runs' closing figures

    @property
    def everyone(self) -> list[Contender]:
        return self.arms + self.baselines

    @property
    def skilled(self) -> list[Contender]:
        """Those whose driving is worth drawing."""
        return self.arms + [it for it in self.baselines if it.name not in FLOORS]

    @cached_property
    def runs(self) -> list[FinishedRun]:
        return [run for arm in self.arms for run in arm.runs]

    @cached_property
    def worlds(self) -> dict[str, str]:
        """Each world, and a short name for it."""
        judged = [world for run in self.runs for world in run.worlds]
        return short_names(dict.fromkeys([*judged, *self.added_worlds]))

    @property
    def rate(self) -> float | None:
        """Decisions a second. None is each policy's own."""
        return self.runs[0].eval_rate

    def drivable_worlds(self) -> Iterator[str]:
        """Less any whose file stayed on the machine that trained."""
        for world in self.worlds:
            with suppress(UserError):
                self.trial(self.arms[0].policy, world).simulator(1)
                yield world

    def trial(self, policy: Policy, world: str, **settings: Any) -> Trial:
        shared: dict[str, Any] = {"world": world, "rate": self.rate, **self._placing(world)}
        return trial_for(policy, **shared | settings)

    def measure(self, contender: Contender, world: str, episodes: int, **settings: Any) -> list[Summary]:
        """A summary for each seed."""
        return [
            summarize(judge(self.trial(it, world, **settings), episodes).metrics) for it in contender.policies
        ]

    def results(self, contender: Contender, world: str) -> list[Summary]:
        """The runs' own closing figures, if those are for the same episodes, or else fresh ones."""
        if self.reuse and contender.runs and all(self._judged_alike(run, world) for run in contender.runs):
            return [run.worlds[world] for run in contender.runs]
        return self.measure(contender, world, self.episodes)

    def _judged_alike(self, run: FinishedRun, world: str) -> bool:
        return (
            world in run.worlds
            and world not in self.added_worlds
            and (run.eval_episodes, run.eval_rate) == (self.episodes, self.rate)
            and _closing_placing(run, world) == self._placing(world)
        )

    def _placing(self, world: str) -> dict[str, Any]:
        """Where on a map file the trips are: as for the first run that was trained there."""
        if world in self.added_worlds:
            return {"scale": self.scale} if self.scale else {}
        return next(filter(None, (_closing_placing(run, world) for run in self.runs)), {})


def _closing_placing(run: FinishedRun, world: str) -> dict[str, Any]:
    if run.flags.get("world") != world or not Path(world).is_file():
        return {}
    return {name: run.flags.get(name) for name in MAP_OPTIONS}


def learned(arms: list[Arm], drivable: bool = True) -> list[Contender]:
    return [
        Contender(
            arm.name, colour, [load_driver(run.folder, run.task) for run in arm.runs if drivable], arm.runs
        )
        for arm, colour in zip(arms, cycle(ARM_COLOURS))
    ]


def classical(name: str, arms: list[Contender]) -> Contender:
    """It drives the first arm's vehicle."""
    label = f"{name} (classical)" if any(arm.name == name for arm in arms) else name
    try:
        policy = load_driver(name, arms[0].policy.interface.task, arms[0].vehicle)
    except UserError as error:
        raise UserError(f"baseline {name}: {error}") from None
    return Contender(label, BASELINE_COLOURS.get(name, "#4b4b6e"), [policy])


def colours(contenders: Sequence[Contender]) -> dict[str, str]:
    return {contender.name: contender.colour for contender in contenders}


def over_seeds(summaries: Sequence[Summary], metric: str) -> Estimate:
    return estimate(summary.get(metric, math.nan) for summary in summaries)
