"""The files that an evaluation can leave: videos, pictures and a row for each episode."""

import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np

from tiller.benchmarks.reporting.columns import write_csv
from tiller.common.errors import UserError
from tiller.common.plots import FIGURE_SUFFIXES, check_figure_path
from tiller.common.video import VIDEO_SUFFIXES, check_video_path, save_video
from tiller.envs.core.episode import Outcome
from tiller.envs.evaluation import Results, Trace, Trial, film_traces

VIDEO_EPISODES = 3
VIDEO_FRAMES = 400
VIDEO_FPS = 20
FILMED_FAILURES = 8
SHEET_FAILURES = 24
SHEET_EPISODES = 12
MAP_TRIPS = 100
MOST_MAPS = 64
OUTCOMES = ("success", "collision", "timeout", "off_course")


class Exhibits:
    """It refuses a bad name when it is made, before any episode is driven."""

    def __init__(
        self, title: str, video: Path | None, failures: Path | None, picture: Path | None, csv: Path | None
    ) -> None:
        self._title, self._video, self._picture, self._csv = title, video, picture, csv
        self._failures = _sheet_and_video(failures) if failures else None
        if video:
            check_video_path(video)
        if picture:
            check_figure_path(picture)
        paths = [path.resolve() for path in (video, picture, csv, *(self._failures or ())) if path]
        for path in paths:
            if path.is_dir():
                raise UserError(f"{path} is a folder; name a file")
            if paths.count(path) > 1:
                raise UserError(f"two of these flags would write {path}; give them different names")

    @property
    def traces_wanted(self) -> tuple[int, int]:
        """In each world: of the first episodes, and of the first failures."""
        first = MAP_TRIPS if self._picture else VIDEO_EPISODES if self._video else 0
        return first, SHEET_FAILURES if self._failures else 0

    def save(self, trials: dict[str, Trial], results: dict[str, Results]) -> None:
        worlds = [(trials[world], it.traces) for world, it in results.items()]
        if self._csv:
            write_csv(self._csv, _rows(trials, results))
        if self._video:
            _save_film(_in_turn(worlds[:1], VIDEO_EPISODES), self._video)
        if self._picture:
            self._save_picture(worlds, self._picture)
        if self._failures:
            count = sum(int((~it.metrics["success_rate"]).sum()) for it in results.values())
            self._save_failures(worlds, count, *self._failures)

    def _save_picture(self, worlds: list[tuple[Trial, list[Trace]]], path: Path) -> None:
        from tiller.benchmarks.reporting import overhead  # matplotlib is slow to load

        if all(Path(trial.options.world).is_file() for trial, _ in worlds):
            # The later traces are failures alone, and would spoil the tally.
            maps = [(trial, traces[:MAP_TRIPS]) for trial, traces in worlds[:MOST_MAPS]]
            some = f", on {len(maps)} of {len(worlds)} maps" * (len(maps) < len(worlds))
            overhead.save_maps(maps, self._title + some, path)
        else:  # a built-in world is laid out afresh for each episode
            overhead.save_sheet(_in_turn(worlds, max(SHEET_EPISODES, len(worlds))), self._title, path)

    def _save_failures(
        self, worlds: list[tuple[Trial, list[Trace]]], count: int, sheet: Path, video: Path
    ) -> None:
        if not count:
            print(f"No episode failed, so {sheet} was not written", file=sys.stderr)
            return
        from tiller.benchmarks.reporting import overhead

        failed = [(trial, [it for it in traces if it.outcome != Outcome.SUCCESS]) for trial, traces in worlds]
        drawn, filmed = _in_turn(failed, SHEET_FAILURES), _in_turn(failed, FILMED_FAILURES)
        overhead.save_sheet(drawn, f"{self._title}: {len(drawn)} of {count:,} failures", sheet)
        _save_film(filmed, video)
        print(f"Of {count:,} failures, {sheet} shows {len(drawn)} and {video} {len(filmed)}", file=sys.stderr)


def _sheet_and_video(name: Path) -> tuple[Path, Path]:
    """From the name of either, or of their folder."""
    if name.suffix.lower() in VIDEO_SUFFIXES:
        return name.with_suffix(FIGURE_SUFFIXES[0]), name
    if name.is_dir() or not name.suffix:
        name /= "failures.png"
    check_figure_path(name)
    return name, name.with_suffix(VIDEO_SUFFIXES[0])


def _in_turn(worlds: Sequence[tuple[Trial, list[Trace]]], most: int) -> list[tuple[Trial, Trace]]:
    """Each world's first, then each one's second, and so on up to `most`; then put back in their order."""
    rounds = zip_longest(*(traces for _, traces in worlds))
    chosen = {id(trace) for trace in [it for turn in rounds for it in turn if it is not None][:most]}
    return [(trial, trace) for trial, traces in worlds for trace in traces if id(trace) in chosen]


def _save_film(traces: list[tuple[Trial, Trace]], path: Path) -> None:
    save_video(film_traces(traces, VIDEO_FRAMES), path, VIDEO_FPS)


def _rows(trials: dict[str, Trial], results: dict[str, Results]) -> Iterator[list[str | float]]:
    names = list(dict.fromkeys(name for it in results.values() for name in it.metrics))
    yield ["world", "episode", "outcome", *names]
    for world, it in results.items():
        blank = np.full(len(it.metrics["mean_return"]), np.nan)
        outcomes = np.select([it.metrics.get(f"{name}_rate", blank) == 1 for name in OUTCOMES], OUTCOMES, "")
        columns = np.transpose([it.metrics.get(name, blank) for name in names])
        for place, (outcome, row) in enumerate(zip(outcomes.tolist(), columns.tolist(), strict=True)):
            yield [world, trials[world].first_episode + place, outcome, *row]
