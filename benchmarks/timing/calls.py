"""How long users wait for `act`, evaluation, video, export and start-up. These have no peer."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tiller import policies
from tiller.algos import ppo_consistency
from tiller.algos.toolkit.runtime.export import export
from tiller.benchmarks import evaluate
from tiller.benchmarks.timing.stopwatch import Row, calls_per_second, seconds_for
from tiller.envs.tasks import TASKS

SHIPPED = {"navigate": "usv", "car2d": "car", "line": "line", "lane": "lane"}
# The usual size, and ten times as many beams and pixels.
SENSORS = ((682, 640, 480), (6820, 2024, 1518))
EPISODES = {"navigate": 500, "car2d": 50, "line": 100, "lane": 20}
FILMED_EPISODES = 3


def calls(tasks: Sequence[str], seconds: float) -> Iterator[Row]:
    for task in tasks:
        name, simulator = SHIPPED[task], TASKS[task].make_batch()
        simulator.reset(seed=0)
        for beams, width, height in SENSORS:
            readings = _readings(simulator, beams, width, height)
            rate = calls_per_second(partial(policies.load(name).act, **readings), seconds)
            lidar = f", {beams:,} beams" if "ranges" in readings else ""
            yield Row(f"{name}: act, {width} x {height} image{lidar}", 1000 / rate, "ms")
        evaluate.measure(evaluate.Args(name, episodes=1))
        for count in (EPISODES[task], 10 * EPISODES[task]):
            took_s = seconds_for(partial(evaluate.measure, evaluate.Args(name, episodes=count)))
            yield Row(f"{name}: evaluate {count:,} episodes", took_s, "s")
        with tempfile.TemporaryDirectory() as folder:
            for suffix in ("gif", "mp4"):
                filmed = evaluate.Args(name, episodes=FILMED_EPISODES, video=Path(folder, f"video.{suffix}"))
                yield Row(
                    f"{name}: {FILMED_EPISODES} episodes as {suffix}",
                    seconds_for(partial(evaluate.measure, filmed)),
                    "s",
                )
    interface = TASKS["navigate"].make_options().interface()
    with tempfile.TemporaryDirectory() as folder:
        for width in (128, 512):
            agent = ppo_consistency.Agent(interface, 2, ppo_consistency.Args(hidden_size=width))
            took_s = seconds_for(partial(export, agent, interface, Path(folder, "policy.onnx")))
            yield Row(f"Export {sum(it.numel() for it in agent.parameters()):,} weights", took_s, "s")


def startup() -> Iterator[Row]:
    for script in ("algos.ppo_consistency", "benchmarks.evaluate"):
        command = [sys.executable, "-m", f"tiller.{script}", "--help"]
        yield Row(f"{script} --help", seconds_for(partial(subprocess.check_output, command)), "s")
    _first_update_s()  # fills the cache
    yield Row("First update of the default run, warm cache", _first_update_s(), "s")


def _first_update_s() -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", ppo_consistency.__name__, "--run-dir", folder]
        log, start = Path(folder, "metrics.jsonl"), time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as trainer:
            while not (log.exists() and log.stat().st_size):
                if trainer.poll() is not None:
                    raise subprocess.CalledProcessError(trainer.returncode, command)
                time.sleep(0.02)
            took_s = time.perf_counter() - start
            trainer.terminate()
    return took_s


def _readings(simulator: Any, beams: int, width_px: int, height_px: int) -> dict[str, Any]:
    readings = {"image": simulator.photograph(0, width_px, height_px)}
    if simulator.interface.task == "navigate":
        angles = np.linspace(-2.09, 2.09, beams)
        ranges = simulator.true_ranges(0, angles)
        readings |= {"ranges": ranges, "angles": angles, "goal": (3.0, 0.1), "velocity": (0.05, 0.0)}
    if simulator.interface.task == "car2d":
        readings |= {"infrared": simulator.infrared(0), "speed": 0.8}
    return readings
