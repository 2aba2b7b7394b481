"""Tables and figures that compare the runs in a folder."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from tyro.conf import Positional

from tiller.benchmarks.reporting.runs import Arm, FinishedRun, find_runs, group_arms
from tiller.benchmarks.sweeping.search import Scoreboard
from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.envs.tasks import TASKS, GymnasiumTask
from tiller.policies.pilot import CLASSICAL

FIGURE_EPISODES = 100
COMPARED_CANDIDATES = 3  # a search's best, which get the tables and figures of a grid's arms
# Lane's comparison with PID needs only the tables and figures that every task has.
OWN_FIGURES = {task: f"tiller.benchmarks.reporting.{task}" for task in ("navigate", "car2d", "line")}


@dataclass
class Args:
    """Compare a folder's runs with each other and with the classical controllers."""

    folder: Positional[Path]
    """A sweep's folder, a folder of runs, or one run. It comes first."""
    out: Path | None = None
    """Where the report goes. None is report/ in that folder."""
    episodes: PositiveInt | None = None
    """Drive this many in each world. None takes the runs' closing figures, and drives only the rest."""
    figure_episodes: NonNegativeInt | None = None
    """For each point of a figure. None is 100, or the tables' if fewer. 0 leaves out the task's figures."""
    world: tuple[str, ...] = ()
    """Built-in worlds, maps or circuit files, to add to those that the runs were judged on."""
    scale: PositiveFloat | None = None
    """Scales those circuit files."""
    baselines: tuple[str, ...] = ("all",)
    """The classical controllers in the tables: their names, none, or all that drive the task."""
    formats: tuple[Literal["png", "pdf", "svg"], ...] = ("png", "pdf")
    """Of the figures. There is always a PNG file, for the page."""


def report(args: Args) -> list[Path]:
    """Returns a page for each task in the folder."""
    runs, unfinished = find_runs(args.folder)
    tasks = list(dict.fromkeys(run.task for run in runs))
    if args.world and len(tasks) > 1:
        raise UserError(f"--world is for one task, and {args.folder} has runs of {' and '.join(tasks)}")
    if args.scale and not (args.world and tasks == ["line"]):
        raise UserError("--scale applies only to the line task's circuit files, as given by --world")
    if strange := set(args.baselines) - {"all", "none", *CLASSICAL}:
        raise UserError(f"--baselines {min(strange)}: there are all, none, {', '.join(CLASSICAL)}")
    for name in CLASSICAL.keys() & args.baselines:
        if not CLASSICAL[name].keys() & tasks:
            raise UserError(f"--baselines {name} drives {' or '.join(CLASSICAL[name])}, and no run here does")
    out, pages = args.out or args.folder / "report", []
    board = Scoreboard.read(args.folder)
    if board and (best := [candidate.arm for candidate, _ in board.ranking()[:COMPARED_CANDIDATES]]):
        runs = [run for run in runs if run.arm in best]
        tasks = list(dict.fromkeys(run.task for run in runs))
    for task in tasks:
        own = [run for run in runs if run.task == task]
        arms = group_arms(own, args.folder)
        notes = _notes(args.folder, unfinished, own, arms)
        pages.append(_report_task(args, task, arms, out / task if len(tasks) > 1 else out, notes, board))
    return pages


def _notes(root: Path, unfinished: list[Path], runs: list[FinishedRun], arms: list[Arm]) -> list[str]:
    """What a reader should know of how the runs were grouped."""
    counted = {run.folder for arm in arms for run in arm.runs}
    repeats = [run.folder for run in runs if run.folder not in counted]
    notes = [
        f"Left out, {why}: {', '.join(str(folder.relative_to(root)) for folder in folders)}."
        for why, folders in (
            ("unfinished", unfinished),
            ("as repeats of a seed (give each experiment its own --arm)", repeats),
        )
        if folders
    ]
    parted = {arm.runs[0].arm: arm.apart for arm in arms if arm.apart and arm.runs[0].arm}
    notes += [
        f"The runs of {name} are not pooled: they differ in {', '.join(it)}." for name, it in parted.items()
    ]
    return notes + [
        f"The seeds of {arm.name} come from different versions of its trainer"
        + (f": some do not record {', '.join(arm.unrecorded)}." if arm.unrecorded else ".")
        for arm in arms
        if arm.unrecorded or len({run.script for run in arm.runs}) > 1
    ]


def _report_task(
    args: Args, task: str, arms: list[Arm], out: Path, notes: list[str], board: Scoreboard | None
) -> Path:
    # Here, so that --help and a mistaken folder do not wait for Numba and matplotlib.
    from tiller.benchmarks.reporting.comparison import compare, compare_stored
    from tiller.benchmarks.reporting.effects import describe_search
    from tiller.benchmarks.reporting.page import Page
    from tiller.benchmarks.reporting.study import Study, classical, learned
    from tiller.envs.core.jit import announce_compiling

    announce_compiling()
    page = Page(out, f"{args.folder.resolve().name}: {task}", args.formats)
    for note in notes:
        page.warn(note)
    if board:
        describe_search(board, page)
    if task not in TASKS or isinstance(TASKS[task], GymnasiumTask):
        if args.episodes or args.world:
            raise UserError(f"--episodes and --world need a task of Tiller's, and these runs are of {task}")
        compare_stored(learned(arms, drivable=False), page)
        return page.save()
    contenders = learned(arms)
    wanted = CLASSICAL if "all" in args.baselines else dict.fromkeys(args.baselines)
    episodes = args.episodes or min(run.eval_episodes for arm in arms for run in arm.runs)
    study = Study(
        task,
        arms=contenders,
        baselines=[classical(name, contenders) for name in wanted if task in CLASSICAL.get(name, ())],
        added_worlds=args.world,
        scale=args.scale,
        episodes=episodes,
        figure_episodes=min(episodes, FIGURE_EPISODES)
        if args.figure_episodes is None
        else args.figure_episodes,
        reuse=not args.episodes,
    )
    for world in args.world:
        study.trial(contenders[0].policy, world).simulator(1)  # a bad file should not wait for the rest
    if study.reuse and (outdated := sorted({name for run in study.runs for name in run.outdated})):
        page.warn(
            f"Some runs measured {' and '.join(outdated)} an older way. Give --episodes to measure again."
        )
    compare(study, page)
    page.save()  # the tables outlive a stop during the slower figures
    if study.figure_episodes and task in OWN_FIGURES:
        print(f"The tables are in {out}. Drawing the figures", file=sys.stderr)
        import_module(OWN_FIGURES[task]).draw(study, page)
    return page.save()


if __name__ == "__main__":
    with reported():
        for path in report(parse(Args)):
            print(f"Report: {path}")
