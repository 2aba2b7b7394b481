"""Simulator steps a second, beside ir-sim and EnvPool's CarRacing."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import envpool
import gymnasium
import numpy as np

from tiller import policies
from tiller.benchmarks.peers import ir_sim
from tiller.benchmarks.timing.stopwatch import Row, calls_per_second, seconds_for
from tiller.envs.core.simulator import usable_cores
from tiller.envs.evaluation import evaluate, trial_for
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.tasks import TASKS

BATCHES = (1, 64, 4096)
CASES: list[tuple[str, str, dict[str, Any], str]] = [
    ("Navigate, lidar", "navigate", {"sensors": "lidar", "rate": 1}, "ir-sim"),
    ("Navigate, lidar and camera", "navigate", {"rate": 1}, "ir-sim"),
    ("Navigate, lidar, water", "navigate", {"sensors": "lidar", "rate": 1, "physics": "full"}, "ir-sim"),
    ("FollowLine", "line", {}, "ir-sim"),
    ("Car2D", "car2d", {}, "EnvPool"),
    ("Lane", "lane", {}, "EnvPool"),
]


def simulators(tasks: Sequence[str], seconds: float) -> Iterator[Row]:
    peers = {"ir-sim": _irsim_rate(seconds, rate=1), "EnvPool": _car_racing_rate(seconds)}
    for name, task, options, peer in CASES:
        if task in tasks:
            yield Row(
                f"{name}, gym.make", _single_rate(task, seconds, **options), "steps/s", peer, peers[peer]
            )
            for size in BATCHES:
                rate = _batch_rate(task, size, seconds, **options)
                yield Row(f"{name}, make_vec({size})", rate, "steps/s", peer, peers[peer])


def maps(barn: Path | None, seconds: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        worlds = {f"{side:,} x {side:,} map": _warehouse(Path(folder), side) for side in (200, 2000, 6000)}
        TASKS["navigate"].make_batch(vehicle="jackal", world=str(_warehouse(Path(folder), 150)))
        for name, path in (worlds | ({"BARN world": barn} if barn else {})).items():
            options: dict[str, Any] = {"vehicle": "jackal", "world": str(path), "rate": 10}
            options |= {"protocol": "barn"} if path == barn else {}
            yield Row(f"Load a {name}", seconds_for(lambda: TASKS["navigate"].make_batch(**options)), "s")  # noqa: B023
            rate = _batch_rate("navigate", 1024, seconds, **options)
            theirs = (
                None if name.startswith("6,000") else _irsim_rate(seconds, **options)
            )  # it takes minutes to load
            yield Row(f"Jackal's 720 beams on a {name}", rate, "steps/s", "ir-sim", theirs)


def transfer(episodes: int) -> Iterator[Row]:
    trial = trial_for(policies.load_driver("usv-lidar"))
    ours = evaluate(trial, episodes).metrics["success_rate"].mean()
    simulator, pilot, arrivals = trial.simulator(episodes, batch=1), policies.load("usv-lidar"), 0
    assert isinstance(simulator, NavigateSimulator)
    for episode in range(episodes):
        simulator.reset(seed=None if episode else trial.seed)
        arrivals += ir_sim.arrives(pilot, ir_sim.rebuild(simulator, 0))
    yield Row(f"usv-lidar on {episodes} fields", 100 * ours, "% success", "ir-sim", 100 * arrivals / episodes)


def _random_actions(space: gymnasium.Space[Any]) -> Iterator[Any]:
    space.seed(0)
    return cycle([space.sample() for _ in range(61)])


def _batch_rate(task: str, size: int, seconds: float, **options: Any) -> float:
    envs = gymnasium.make_vec(TASKS[task].gym_id, size, **options)
    envs.reset(seed=0)
    actions = _random_actions(envs.action_space)
    return size * calls_per_second(lambda: envs.step(next(actions)), seconds)


def _single_rate(task: str, seconds: float, **options: Any) -> float:
    env = gymnasium.make(TASKS[task].gym_id, **options)
    env.reset(seed=0)
    actions = _random_actions(env.action_space)
    return calls_per_second(lambda: any(env.step(next(actions))[2:4]) and env.reset(), seconds)


def _irsim_rate(seconds: float, **options: Any) -> float:
    """One of its steps to a decision, and its cheapest reset, which keeps the layout."""
    simulator = NavigateSimulator(1, NavigateOptions(**options))
    simulator.reset(seed=0)
    world = ir_sim.rebuild(simulator, 0, simulator.interface.period_s)
    commands = cycle(np.random.default_rng(0).uniform(*simulator.interface.limits(), (61, 2)).tolist())

    def step() -> None:
        world.step(next(commands))
        world.get_lidar_scan()
        if world.done():
            world.reset()

    return calls_per_second(step, 2 * seconds)


def _car_racing_rate(seconds: float) -> float:
    count = 8 * usable_cores()
    envs = envpool.make_gymnasium("CarRacing-v3", num_envs=count, num_threads=usable_cores())
    envs.reset()
    actions = cycle(np.random.default_rng(0).uniform((-1, 0, 0), 1, (61, count, 3)).astype(np.float32))
    return count * calls_per_second(lambda: envs.step(next(actions)), 2 * seconds)


def _warehouse(folder: Path, side_px: int) -> Path:
    """A ROS map of 5 cm cells, with a crate in every 9 square metres or so."""
    image, rng = np.full((side_px, side_px), 254, np.uint8), np.random.default_rng(side_px)
    for (row, column), (height, width) in zip(
        rng.integers(side_px, size=(side_px**2 // 3600, 2)), cycle(rng.integers(4, 24, (97, 2)))
    ):
        image[row : row + height, column : column + width] = 0
    cv2.imwrite(str(folder / f"{side_px}.png"), image)
    path = folder / f"{side_px}.yaml"
    thresholds = "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196"
    path.write_text(f"image: {side_px}.png\nresolution: 0.05\norigin: [0, 0, 0]\n{thresholds}\n")
    return path
