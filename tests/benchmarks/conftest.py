import os
import subprocess
import sys
import time

import pytest

# It keeps to the trainers' contract: its folder flags, a checkpoint on SIGTERM, and result.json last.
STAND_IN = """
import json, os, signal, sys, time
from pathlib import Path

words = [part for word in sys.argv[1:] for part in (word.split("=", 1) if word[:2] == "--" else [word])]
flags = {name[2:].replace("_", "-"): value for name, value in zip(words[::2], words[1::2])}
folder = Path(flags.get("resume") or flags["run-dir"])
folder.mkdir(parents=True, exist_ok=True)
assert "resume" in flags or not list(folder.iterdir())
(folder / "config.json").write_text(json.dumps(flags))
if flags.get("fail") and not Path(flags["fail"]).exists():
    sys.exit("error: out of luck")
checkpoint = folder / "checkpoint.pt"
starts = (json.loads(checkpoint.read_text()) if checkpoint.exists() else []) + [str(folder)]
stopped = []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(1))
with (folder / "metrics.jsonl").open("a") as log:
    log.write("{}\\n")
if gate := flags.get("gate"):
    parent = os.getppid()
    Path(gate).with_name(f"started-{folder.name}-{len(starts)}-{parent}").touch()
    while not Path(gate).exists():
        if stopped or os.getppid() != parent:
            checkpoint.write_text(json.dumps(starts))
            sys.exit(130)
        time.sleep(0.02)
checkpoint.write_text(json.dumps(starts))
miss = abs(float(flags.get("x", 0)) - 3)
(folder / "result.json").write_text(json.dumps({"success_rate": 0.5, "miss": miss, "starts": starts}))
"""
SWEEP = """
program: tiller.benchmarks.launch
command: ["${env}", "${interpreter}", "-m", "${program}", "${args}"]
method: grid
parameters:
  trainer: {value: stand_in.py}
  size: {value: 1}
  seed: {values: [1, 2]}
  arm:
    values:
      - plain
      - wide --size 2
"""


@pytest.fixture
def workshop(tmp_path, monkeypatch):
    """A working folder with a stand-in trainer and study.yaml, which has two arms and two seeds."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    (tmp_path / "study.yaml").write_text(SWEEP)
    return tmp_path


@pytest.fixture
def spawn():
    """Starts `python -m ...`, and ends what is still running after the test."""
    processes = []

    def start(*words, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": os.environ}
        processes.append(subprocess.Popen([sys.executable, "-m", *map(str, words)], **quiet | options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)
        return found

    return wait
