"""Run a wandb grid or search with no account: on this machine's cores, or on a Dask cluster."""

import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, fields
from itertools import chain, takewhile
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import PositiveFloat, PositiveInt
from tyro.conf import Positional, arg

from tiller.benchmarks.sweep_file import SHIPPED, Sweep, find_sweep, read_sweep
from tiller.benchmarks.sweeping.jobs import (
    Flags,
    Job,
    Trainer,
    finished,
    group_flags,
    log_of,
    train,
    words_of,
)
from tiller.benchmarks.sweeping.manifest import enrol
from tiller.benchmarks.sweeping.search import LEAST_RANDOM_CANDIDATES, Candidate, Scoreboard, open_scoreboard
from tiller.common.errors import INTERRUPTED_STATUS, UserError, needs, reported
from tiller.common.files import read_json
from tiller.common.flags import Seed, parse

MAX_CLUSTER_JOBS = 512
LEAST_ROUNDS = 4  # of a Bayesian search, which learns nothing from runs that start together


@dataclass
class Args:
    """Train every arm and seed of a sweep. Run it again to go on where it stopped.

    Any other flag, such as --total-steps or --device, goes to every run.
    """

    file: Annotated[Positional[str], arg(metavar="FILE")]
    """A wandb sweep file, or a shipped one's name, such as usv. It comes first."""
    run_dir: Path | None = None
    """The folder for the runs. None is runs/ and the file's name."""
    jobs: PositiveInt | None = None
    """Runs at a time. None is this machine's cores, or all that a cluster can take."""
    arms: tuple[str, ...] = ()
    """Only these arms."""
    seeds: tuple[Seed, ...] = ()
    """These seeds, in place of the file's."""
    run_cap: PositiveInt | None = None
    """The most runs in all, in place of the file's. A search with neither tries 30 settings."""
    scheduler: str | None = None
    """The address of a Dask scheduler, such as tcp://127.0.0.1:8786."""
    shift_minutes: PositiveFloat = 30.0
    """On a cluster, how long a run trains before its checkpoint comes back."""
    dry_run: bool = False
    """Print the commands of the unfinished runs, and start none."""


def parse_sweep(argv: Sequence[str]) -> tuple[Args, Flags]:
    """This script's own flags, and those for the runs."""
    words = [word for word in argv if word != "--"]
    leading = list(takewhile(lambda word: not word.startswith("--"), words))
    flags = group_flags(words[len(leading) :])
    own = {"help", *(field.name.replace("_", "-") for field in fields(Args))}
    args = parse(Args, leading + words_of({name: flags.pop(name) for name in list(flags) if name in own}))
    if "seed" in flags:
        raise UserError("--seed would make every run of an arm the same; choose seeds with --seeds")
    return args, flags


def sweep(args: Args, overrides: Flags) -> int:
    """Returns the exit status."""
    path = find_sweep(args.file)
    root = args.run_dir or Path("runs", path.stem)
    plan, search = read_sweep(path, overrides, args.seeds, args.run_cap)
    board = open_scoreboard(search, root) if search else None
    if board and args.arms:
        raise UserError(f"--arms chooses among a grid's arms, and {path} is a search")
    every_job = _jobs_of(plan, board, board.search.candidates) if board else plan.grid()
    jobs = _chosen(every_job, args.arms, path)
    if args.dry_run:
        # What a Bayesian search tries later depends on how the first do.
        most = LEAST_RANDOM_CANDIDATES if plan.method == "bayes" else plan.candidate_cap
        for job in chain(jobs, *(_proposals(plan, board, most) if board else ())):
            if not finished(root / job.name):
                print(shlex.join(job.command(root / job.name)))
        return 0
    files_flags = {name for job in jobs for name in job.flags if name not in overrides}

    def queue() -> Iterator[Job]:
        yield from waiting
        if board:
            for proposed in _proposals(plan, board, plan.candidate_cap):
                board.save()
                jobs.extend(proposed)
                enrol(root, proposed, _arms(jobs), shipped_flags=())
                yield from proposed

    with _locked(root), _trainer(args) as trainer, _stop_on_signal() as stop:
        enrol(root, jobs, _arms(every_job), shipped_flags=files_flags if path.parent == SHIPPED else ())
        waiting = [job for job in jobs if not finished(root / job.name)]
        total = len(jobs)
        if board:
            board.save()
            total = max(total, plan.candidate_cap * len(board.search.seeds))
        to_train = total - len(jobs) + len(waiting)
        print(f"{to_train} of {total} runs to train in {root}; logs are in {root / 'logs'}", flush=True)
        at_once = args.jobs or _default_jobs(args, total // LEAST_ROUNDS if plan.method == "bayes" else total)
        _train_all(queue(), at_once, lambda job: _attend(job, root / job.name, trainer, stop.is_set), stop)
    if board:
        _announce_best(board)
    left = [job.name for job in jobs if not finished(root / job.name)]
    if not left and not stop.is_set():
        print(f"All {len(jobs)} runs are finished. Compare them with:")
        print(f"  python -m tiller.benchmarks.report {shlex.quote(str(root))}")
        return 0
    cause = "Stopped" if stop.is_set() else f"Failed: {', '.join(left)}"
    print(f"{cause}. The same command goes on with the unfinished runs.", file=sys.stderr)
    return INTERRUPTED_STATUS if stop.is_set() else 1


def _arms(jobs: list[Job]) -> list[str]:
    return list(dict.fromkeys(job.arm for job in jobs))


def _chosen(jobs: list[Job], arms: tuple[str, ...], path: Path) -> list[Job]:
    """An arm's own name stands for it at every point of a grid."""

    def names(job: Job) -> set[str]:
        return {job.arm, job.arm.partition(",")[0]}

    if unknown := set(arms).difference(*map(names, jobs)):
        raise UserError(f"{path} has no arm {min(unknown)}; it has {', '.join(_arms(jobs))}")
    return [job for job in jobs if not arms or names(job).intersection(arms)]


def _jobs_of(plan: Sweep, board: Scoreboard, candidates: list[Candidate]) -> list[Job]:
    return [plan.job(it.settings, seed, it.arm) for it in candidates for seed in board.search.seeds]


def _proposals(plan: Sweep, board: Scoreboard, most: int) -> Iterator[list[Job]]:
    """Each new candidate's runs, chosen only when they are asked for."""
    while len(board.search.candidates) < min(most, plan.candidate_cap):
        if not (candidate := board.propose(plan.method)):
            return
        yield _jobs_of(plan, board, [candidate])


def _announce_best(board: Scoreboard) -> None:
    board.check_metric()
    for best, score in board.ranking()[:1]:
        print(f"Best so far: {best.arm}, with {board.search.metric.name} {score:.4g}: {best.flags}")


def _train_all(
    queue: Iterator[Job], at_once: int, attend: Callable[[Job], None], stop: threading.Event
) -> None:
    """A job is taken only when there is room for it, so that a search knows of every run that has ended."""
    room = threading.Semaphore(at_once)
    with ThreadPoolExecutor(at_once) as pool:
        while room.acquire() and not stop.is_set() and (job := next(queue, None)):
            pool.submit(attend, job).add_done_callback(lambda _: room.release())


def _attend(job: Job, folder: Path, trainer: Trainer, should_stop: Callable[[], bool]) -> None:
    """See one run through, and say how it ended."""
    try:
        status = trainer(job, folder, should_stop)
        if finished(folder):
            result = read_json(folder / "result.json")
            scored = "success_rate" in result  # a Gymnasium environment has only a return
            news = (
                f"success {result['success_rate']:.1%}" if scored else f"return {result['mean_return']:.4g}"
            )
        elif should_stop():
            return
        else:
            lines = log_of(folder).read_text(encoding="utf-8", errors="replace").strip().splitlines()
            news = f"failed with status {status}: {''.join(lines[-1:])} (see {log_of(folder)})"
    except Exception as error:  # whatever befalls one run, such as lost workers, must spare the others
        news = f"failed: {error!r}"
    print(f"{job.name}: {news}\n", end="", flush=True)


def _trainer(args: Args) -> AbstractContextManager[Trainer]:
    if not args.scheduler:
        return nullcontext(train)
    with needs("cluster"):
        from tiller.benchmarks.sweeping.cluster import cluster_trainer
    return cluster_trainer(args.scheduler, 60 * args.shift_minutes)


def _default_jobs(args: Args, most: int) -> int:
    from tiller.envs.core.simulator import usable_cores  # here, since it loads Numba

    return max(1, min(most, MAX_CLUSTER_JOBS if args.scheduler else usable_cores()))


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    root.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(root / ".sweep-lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"another sweep is running in {root}") from None
    with held:
        yield


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    stop = threading.Event()
    before = {it: signal.signal(it, lambda *_: stop.set()) for it in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


if __name__ == "__main__":
    with reported():
        sys.exit(sweep(*parse_sweep(sys.argv[1:])))
