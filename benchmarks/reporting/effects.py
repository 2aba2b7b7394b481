"""A search's best settings, and what each parameter did to the score."""

from typing import Any

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter

from tiller.benchmarks.reporting.intervals import Estimate, estimate
from tiller.benchmarks.reporting.page import SEED_DOT, Page, shown
from tiller.benchmarks.reporting.study import ARM_COLOURS
from tiller.benchmarks.sweeping.parameters import Parameter
from tiller.benchmarks.sweeping.search import Candidate, Scoreboard

LISTED_CANDIDATES = 10
BANDS = 3  # into which a range of numbers is cut
LABEL_LETTERS = 20

Ranking = list[tuple[Candidate, float]]


def describe_search(board: Scoreboard, page: Page) -> None:
    board.check_metric()
    search, ranking = board.search, board.ranking()
    if not ranking:
        page.warn("No candidate of this search has a score on every seed yet.")
        return
    page.heading("The best settings")
    page.say(
        f"{len(ranking)} of {len(search.candidates)} candidates have a score: {search.metric.name}, to "
        f"{search.metric.goal}. The best is {ranking[0][0].arm}, with {ranking[0][0].flags}. "
        "The best of many is partly lucky, so train it on new seeds before you quote it. "
        "The sections on worlds and learning hold only the best few."
    )
    rows = [["", search.metric.name, *search.parameters]]
    for candidate, _ in ranking[:LISTED_CANDIDATES]:
        score = shown(estimate(board.scores(candidate)))
        rows.append([candidate.arm, score, *(str(candidate.settings[name]) for name in search.parameters)])
    page.table(rows)
    each: list[list[str | float]] = [["arm", "seed", search.metric.name, *search.parameters]]
    for candidate in search.candidates:
        values = (candidate.settings[name] for name in search.parameters)
        settings = [it if type(it) in (int, float) else str(it) for it in values]
        scores = zip(search.seeds, board.scores(candidate), strict=True)
        each += [[candidate.arm, seed, score, *settings] for seed, score in scores]
    page.write_csv("candidates.csv", each)
    _effects(board, ranking, page)


def bands(name: str, parameter: Parameter, ranking: Ranking) -> dict[str, Estimate]:
    """The candidates' scores at each of a parameter's values, or in each third of its range."""
    ordered = sorted(ranking, key=lambda pair: pair[0].draws[name])
    groups: dict[int, Ranking] = {}
    for candidate, score in ordered:
        band = min(int(BANDS * candidate.draws[name]), BANDS - 1)
        place = parameter.choices.index(candidate.settings[name]) if parameter.choices else band
        groups.setdefault(place, []).append((candidate, score))
    return {
        " to ".join(dict.fromkeys(str(group[end][0].settings[name]) for end in (0, -1))): estimate(
            score for _, score in group
        )
        for group in groups.values()
    }


def _effects(board: Scoreboard, ranking: Ranking, page: Page) -> None:
    search = board.search
    effects = []
    for name, parameter in search.parameters.items():
        banded = sorted(
            bands(name, parameter, ranking).items(), key=lambda it: search.metric.merit(it[1].mean)
        )
        effects.append((abs(banded[-1][1].mean - banded[0][1].mean), name, banded[-1], banded[0]))
    rows = [["", "effect", "best at", "mean there", "worst at", "mean there"]]
    for effect, name, *ends in sorted(effects, key=lambda it: -it[0]):
        cells = [cell for label, it in ends for cell in (label, f"{it.mean:.3g}, of {it.count}")]
        rows.append([name, f"{effect:.3g}", *cells])
    page.heading("Each setting's effect")
    page.say(
        "Candidates are grouped by a parameter's value, or by the third of its range. Its effect is the best "
        "group's mean score less the worst's. The others vary too, so a small effect may be chance, and a "
        "Bayesian search tries good values together."
    )
    page.table(rows)
    with page.picture("effects", "A dot is a run. Stars are the best candidate's.", len(effects)) as panels:
        for panel, name in zip(panels, search.parameters, strict=True):
            _draw_effect(panel, board, name, ranking)


def _draw_effect(panel: Any, board: Scoreboard, name: str, ranking: Ranking) -> None:
    parameter = board.search.parameters[name]
    values = [candidate.settings[name] for candidate, _ in ranking]
    scores = np.array([board.scores(candidate) for candidate, _ in ranking])
    if choices := parameter.choices:
        values = [choices.index(value) for value in values]
        panel.set_xticks(range(len(choices)), [str(it)[:LABEL_LETTERS] for it in choices])
        panel.set_xlim(-0.5, len(choices) - 0.5)
    elif parameter.logarithmic and min(values) > 0:
        panel.set_xscale("log")
        # The log axes' own labels are mathematics, which these figures do not parse.
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
        if max(values) < 1000 * min(values):
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.plot(values, scores, color=ARM_COLOURS[0], clip_on=False, **SEED_DOT)
    star = SEED_DOT | {"marker": "*", "markersize": 11, "clip_on": False}
    panel.plot(values[:1], scores[:1], color=ARM_COLOURS[1], **star)
    panel.set(xlabel=name, ylabel=board.search.metric.name)
    if board.search.metric.name.endswith("_rate"):
        panel.set_ylim(np.clip(panel.get_ylim(), 0, 1))
