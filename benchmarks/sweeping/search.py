"""A random or Bayesian search. Each candidate is an arm, trained on every seed.

search.json lists the candidates, and their scores are read from their runs. Optuna is given both afresh
for each proposal, so a search goes on from its folder alone.
"""

import math
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from tiller.benchmarks.sweeping.jobs import finished, run_name
from tiller.benchmarks.sweeping.parameters import Parameter
from tiller.common.errors import UserError, needs
from tiller.common.files import read_json, read_json_lines, write_json

SEARCH_FILE = "search.json"
SEARCH_FORMAT = 1
LEAST_RANDOM_CANDIDATES = 5  # a Bayesian search draws at random until this many have scores
REDRAWS = 200  # of candidates that have been tried, before the settings count as used up


class Metric(BaseModel):
    """wandb's own keys. Those that only its server reads are ignored."""

    model_config = ConfigDict(frozen=True)

    name: str
    goal: Literal["maximize", "minimize"]
    target: float | None = None

    def merit(self, score: float) -> float:
        """Higher is better."""
        return score if self.goal == "maximize" else -score


class Candidate(BaseModel):
    arm: str
    settings: dict[str, Any]
    draws: dict[str, int | float]  # as Optuna has them: a quantile, or the place of a value in its list

    @property
    def flags(self) -> str:
        """The settings, as a trainer takes them."""
        return shlex.join(f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items())


class Search(BaseModel):
    format: Literal[1] = 1
    metric: Metric
    parameters: dict[str, Parameter]  # those that vary
    seeds: list[int]
    candidates: list[Candidate] = []


class Scoreboard:
    """A search, and the scores of its runs so far."""

    def __init__(self, search: Search, root: Path) -> None:
        self.search, self.root = search, root
        self._figures: dict[str, dict[str, Any]] = {}  # of finished runs

    @classmethod
    def read(cls, root: Path) -> "Scoreboard | None":
        """None if `root` is no search's folder."""
        path = root / SEARCH_FILE
        if not path.exists():
            return None
        stored = read_json(path)
        if stored.get("format") != SEARCH_FORMAT:
            raise UserError(f"{path} has format {stored.get('format')}; this Tiller reads {SEARCH_FORMAT}")
        with suppress(ValidationError):
            return cls(Search.model_validate(stored), root)
        raise UserError(f"{path} is damaged")

    def save(self) -> None:
        content = self.search.model_dump(mode="json", exclude_unset=True)
        write_json(self.root / SEARCH_FILE, {"format": SEARCH_FORMAT} | content)

    def scores(self, candidate: Candidate) -> list[float]:
        """One a seed: NaN for a run that is unfinished or lacks the metric."""
        names = [run_name(candidate.arm, seed) for seed in self.search.seeds]
        for name in names:
            if name not in self._figures and finished(self.root / name):
                self._figures[name] = _last_figures(self.root / name)
        found = [self._figures.get(name, {}).get(self.search.metric.name) for name in names]
        return [it if isinstance(it, int | float) and math.isfinite(it) else math.nan for it in found]

    def ranking(self) -> list[tuple[Candidate, float]]:
        """Those with a score on every seed, and their means, from the best."""
        means = [(it, sum(self.scores(it)) / len(self.search.seeds)) for it in self.search.candidates]
        scored = [(candidate, mean) for candidate, mean in means if not math.isnan(mean)]
        return sorted(scored, key=lambda pair: -self.search.metric.merit(pair[1]))

    def check_metric(self, least_runs: int = 1) -> None:
        """Refuse a metric that none of so many finished runs has, as when it is misspelled."""
        self.ranking()
        names = dict.fromkeys(name for figures in self._figures.values() for name in figures)
        if len(self._figures) >= least_runs and self.search.metric.name not in names:
            usual = ", ".join(name for name in names if name.startswith(("test/", "validation/", "train/")))
            raise UserError(
                f"no run in {self.root} has the metric {self.search.metric.name}; they have {usual}"
            )

    def propose(self, method: str) -> Candidate | None:
        """Add a candidate. None if the metric's target is met, or every setting has been tried."""
        self.check_metric(LEAST_RANDOM_CANDIDATES)
        search, metric, ranking = self.search, self.search.metric, self.ranking()
        if (
            ranking
            and metric.target is not None
            and metric.merit(ranking[0][1]) >= metric.merit(metric.target)
        ):
            return None
        guided = method == "bayes" and len(ranking) >= LEAST_RANDOM_CANDIDATES
        tried = [candidate.settings for candidate in search.candidates]
        for _, draws in zip(range(REDRAWS), self._draws(ranking if guided else []), strict=False):
            settings = {
                name: it.choices[int(draws[name])] if _unordered(it) else it.at(draws[name])
                for name, it in search.parameters.items()
            }
            if settings not in tried:
                candidate = Candidate(arm=f"candidate-{len(tried) + 1:03}", settings=settings, draws=draws)
                search.candidates = [*search.candidates, candidate]
                return candidate
        return None

    def _draws(self, ranking: list[tuple[Candidate, float]]) -> Iterator[dict[str, Any]]:
        """One guided by the ranking, if there is one, and then at random. The same folder gives the same."""
        optuna, search = load_optuna(), self.search
        space = {
            name: optuna.distributions.CategoricalDistribution(range(len(it.choices)))
            if _unordered(it)
            else optuna.distributions.FloatDistribution(0, 1)
            for name, it in search.parameters.items()
        }
        seed = len(search.candidates)
        if ranking:
            sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=seed)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            merits = {candidate.arm: search.metric.merit(score) for candidate, score in ranking}
            # One that failed or is still training counts as the worst, so that the next goes elsewhere.
            worst = min(merits.values()) - 1
            study.add_trials(
                optuna.create_trial(params=it.draws, distributions=space, value=merits.get(it.arm, worst))
                for it in search.candidates
            )
            yield study.ask(space).params
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        yield from (study.ask(space).params for _ in count())


def open_scoreboard(search: Search, root: Path) -> Scoreboard:
    """For this search, with any candidates that `root` already has."""
    load_optuna()
    if earlier := Scoreboard.read(root):
        before = earlier.search.parameters
        if changed := [
            it for it in before | search.parameters if before.get(it) != search.parameters.get(it)
        ]:
            raise UserError(
                f"the search in {root} was begun with another range for {changed[0]}; "
                "give the same one, or another --run-dir"
            )
        search.candidates = earlier.search.candidates
    return Scoreboard(search, root)


def load_optuna() -> Any:
    with needs("search"):
        import optuna
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna


def _unordered(parameter: Parameter) -> bool:
    return bool(parameter.choices) and not parameter.probabilities


def _last_figures(folder: Path) -> dict[str, Any]:
    """By their names in wandb's summary: the last of each logged figure, and the closing evaluation's."""
    result = read_json(folder / "result.json")
    logs = [path for name in ("metrics.jsonl", "timings.jsonl") if (path := folder / name).exists()]
    figures = result | {name: it for log in logs for row in read_json_lines(log) for name, it in row.items()}
    for world, summary in ({"test": result} | result.get("worlds", {})).items():
        figures |= {f"{world}/{name}": it for name, it in summary.items() if isinstance(it, int | float)}
    return figures
