import json
import signal
from pathlib import Path

import pytest

pytest.importorskip("distributed")

LOCAL = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")


def test_a_sweep_outlives_a_stop_and_a_killed_worker(workshop, spawn, wait_for):
    """Each worker has a folder of its own, without the trainer's script or the runs."""
    record, gate, runs = workshop / "scheduler.json", workshop / "open", Path("runs/study")
    spawn("distributed.cli.dask_scheduler", *LOCAL, "--port", 0, "--scheduler-file", record)
    workers = {}
    for home in (workshop / "first", workshop / "second"):
        home.mkdir()
        flags = "--scheduler-file", record, "--nthreads", 1, "--no-nanny", "--local-directory", home
        worker = spawn("distributed.cli.dask_worker", *LOCAL, *flags, cwd=home)
        workers[str(worker.pid)] = worker, home
    address = json.loads(
        wait_for(lambda: record.exists() and record.read_text().endswith("}") and record.read_text())
    )["address"]
    command = "tiller.benchmarks.sweep", "study.yaml", "--seeds", 1, "--scheduler", address, "--gate", gate

    def hosts(start):
        return {path.name.rpartition("-")[2] for path in workshop.glob(f"started-*-{start}-*")}

    def starts(arm):
        return json.loads((runs / f"{arm}-seed1" / "checkpoint.pt").read_text())

    # A stop brings the checkpoints home.
    sweep = spawn(*command, "--arms", "plain")
    wait_for(lambda: hosts(1))
    sweep.send_signal(signal.SIGTERM)
    assert sweep.wait(100) == 130
    assert len(starts("plain")) == 1

    # So does the end of each shift. Then a worker dies in the middle of one.
    sweep = spawn(*command, "--shift-minutes", 0.02)
    wait_for(lambda: (runs / "wide-seed1" / "checkpoint.pt").exists())
    before = set(workshop.glob("started-*"))
    newest = wait_for(lambda: set(workshop.glob("started-*")) - before).pop()
    doomed, _ = workers.pop(newest.name.rpartition("-")[2])
    doomed.kill()
    doomed.wait()
    gate.touch()
    assert sweep.wait(100) == 0
    for arm in ("plain", "wide"):
        result = json.loads((runs / f"{arm}-seed1" / "result.json").read_text())
        assert len(result["starts"]) >= 2
        assert all(
            Path(it).is_relative_to(workshop / "first") or Path(it).is_relative_to(workshop / "second")
            for it in result["starts"]
        )
    ((_, survivor),) = workers.values()
    interrupted = newest.name.split("-")[1]
    assert Path(starts(interrupted)[-1]).is_relative_to(survivor)
