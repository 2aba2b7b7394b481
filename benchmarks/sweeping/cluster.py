"""A sweep's runs on Dask workers that share no disk with it.

A run travels as the files of its folder. A worker trains it for one shift, stops it at a checkpoint
and sends it home, so a lost worker costs one shift at most.
"""

import tempfile
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import distributed

from tiller.benchmarks.sweeping.jobs import POLL_S, Job, Trainer, finished, log_of, train
from tiller.common.errors import UserError
from tiller.common.files import atomic

Files = dict[str, bytes]
Homecoming = tuple[int | None, Files, bytes]  # the trainer's status, its folder and its output

CONNECT_S = 10
HOMECOMING_S = 60  # how long a stopped sweep waits for a run's checkpoint
# A checkpoint counts on the logs before it, and result.json on everything.
WRITING_ORDER = {"checkpoint.pt": 1, "result.json": 2}
dask: Any = distributed  # it has few annotations


@contextmanager
def cluster_trainer(address: str, shift_s: float) -> Iterator[Trainer]:
    """Yield a stand-in for `jobs.train` that does its work on the cluster."""
    try:
        client = dask.Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"no Dask scheduler at {address}: {error}") from None
    stop_name = f"tiller-stop-{uuid.uuid4().hex}"

    def work_shift(job: Job, folder: Path, length_s: float, should_stop: Callable[[], bool]) -> int | None:
        script = None if job.program[0] == "-m" else Path(job.program[0]).read_bytes()
        files = {name: data for name, data in _pack(folder).items() if not name.startswith("wandb/")}
        key = f"{job.name}-{uuid.uuid4().hex}"
        shift = client.submit(_Shift(job, files, script, length_s, stop_name), key=key)
        done = threading.Event()
        shift.add_done_callback(lambda _: done.set())
        while not done.wait(POLL_S):
            if should_stop():
                dask.Event(stop_name, client).set()
                if not done.wait(HOMECOMING_S if client.nthreads() else 0):
                    shift.cancel()
                    return None
        outcome: Homecoming = shift.result()
        status, files, output = outcome
        _unpack(files, folder)
        log_of(folder).parent.mkdir(parents=True, exist_ok=True)
        with log_of(folder).open("ab") as log:
            log.write(output)
        return status

    def train_on_cluster(job: Job, folder: Path, should_stop: Callable[[], bool]) -> int | None:
        length_s, status = shift_s, None
        while status is None and not should_stop() and not finished(folder):
            logged = _logged_bytes(folder)
            status = work_shift(job, folder, length_s, should_stop)
            # Starting up and the closing evaluation cannot be split, so they may need a longer shift.
            if _logged_bytes(folder) == logged:
                length_s *= 2
        return status

    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a checkpoint has no other way there
        if not client.nthreads():
            print(f"Waiting for workers to join {address}", flush=True)
        yield train_on_cluster


class _Shift:
    """What a worker runs. As an object, so that Dask does not search its contents for task keys."""

    def __init__(self, job: Job, files: Files, script: bytes | None, length_s: float, stop_name: str) -> None:
        self._job, self._files, self._script = job, files, script
        self._length_s, self._stop_name = length_s, stop_name

    def __call__(self) -> Homecoming:
        job, stop, end = self._job, dask.Event(self._stop_name), time.monotonic() + self._length_s
        with tempfile.TemporaryDirectory(dir=dask.get_worker().local_directory) as scratch:
            folder = Path(scratch, job.name)
            _unpack(self._files, folder)
            if self._script is not None:
                copy = Path(scratch, Path(job.program[0]).name)
                copy.write_bytes(self._script)
                job = replace(job, program=(str(copy),))
            status = train(job, folder, lambda: time.monotonic() > end or stop.is_set())
            return status, _pack(folder), log_of(folder).read_bytes() if log_of(folder).exists() else b""


def _logged_bytes(folder: Path) -> int:
    with suppress(FileNotFoundError):
        return (folder / "metrics.jsonl").stat().st_size
    return 0


def _pack(folder: Path) -> Files:
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _unpack(files: Files, folder: Path) -> None:
    for name in sorted(files, key=lambda name: WRITING_ORDER.get(name, 0)):
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise UserError(f"a worker sent {name}, which lies outside {folder}")
        with atomic(folder / name) as scratch:
            scratch.write_bytes(files[name])
