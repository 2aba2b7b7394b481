"""Runs the code in docs/own-robot.md, as written there."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tiller.envs.core.episode import Outcome
from tiller.envs.tasks import TASKS

GUIDE = (Path(__file__).parents[1] / "docs" / "own-robot.md").read_text()


def block(language, containing):
    return next(it for it in re.findall(f"```{language}\n(.*?)```", GUIDE, re.DOTALL) if containing in it)


class Robot:
    """The guide's robot, played by the simulator with a 250-beam lidar."""

    angles = np.linspace(0, 2 * np.pi, 250, endpoint=False)

    def __init__(self, seed):
        self.envs = TASKS["navigate"].make_batch(vehicle="rover.toml", rate=10)
        self.envs.reset(seed=seed)
        self.env, self.command = self.envs.state[0], None

    def scan(self):
        return self.envs.true_ranges(0, self.angles), self.angles

    def goal(self):
        offset = complex(self.env["goal_x"] - self.env["x"], self.env["goal_y"] - self.env["y"])
        return abs(offset), np.angle(offset) - self.env["heading"]

    def velocity(self):
        return self.env["v"], self.env["w"]

    def send(self, v, w):
        self.command = v, w

    def wait(self, period):
        assert period == 0.1
        self.envs.drive([self.command])

    def running(self):
        return not self.env["outcome"]


def test_from_a_data_sheet_to_a_control_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rover.toml").write_text(block("toml", "[lidar]"))
    _, script, *flags = shlex.split(block("sh", "--vehicle rover.toml").splitlines()[0])
    module = "tiller." + script.removesuffix(".py").replace("/", ".")
    shorter = ["--total-steps", "6e5", "--eval-episodes", "10", "--wandb", "disabled"]
    subprocess.run([sys.executable, "-m", module, *flags, *shorter], check=True)
    robots = [Robot(seed) for seed in range(8)]
    for robot in robots:
        exec(block("python", "Guard"), {"robot": robot})
        assert robot.command == (0, 0)
    outcomes = [robot.env["outcome"] for robot in robots]
    assert outcomes.count(Outcome.SUCCESS) >= 4 and Outcome.COLLISION not in outcomes


def test_from_stable_baselines3():
    pytest.importorskip("stable_baselines3")
    names = {}
    exec(block("python", "SB3VecEnv").replace("1_000_000", "40_000"), names)
    episodes = names["model"].ep_info_buffer
    assert len(episodes) == 100 and all(1 <= it["l"] <= 600 and -50 < it["r"] < 5 for it in episodes)
