"""Runs the manual's examples, as written there. algos/test_extending.py runs the plugins."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tiller.algos import ppo_consistency
from tiller.algos.toolkit.args import parse_run
from tiller.algos.toolkit.runtime import run_folder, shipping
from tiller.benchmarks.sweep_file import read_sweep
from tiller.envs.core.episode import Outcome
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle
from tiller.hardware.runtime.robot import load_robot

DOCS = Path(__file__).parents[1] / "docs"


def block(page, language, containing=""):
    blocks = re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return next(it for it in blocks if containing in it)


def run(code, **names):
    exec(code, names)
    return names


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Robot:
    """The guides' robot, played by the simulator with a 250-beam lidar."""

    angles = np.linspace(0, 2 * np.pi, 250, endpoint=False)

    def __init__(self, vehicle, most_steps=1000, **options):
        self.period, self.most_steps = load_vehicle(vehicle).period_s, most_steps
        self.envs = TASKS["navigate"].make_batch(vehicle=vehicle, rate=1 / self.period, **options)
        self.envs.reset(seed=0)
        self.env, self.command = self.envs.state[0], None

    def scan(self):
        return self.envs.true_ranges(0, self.angles), self.angles

    def pose(self):
        return self.env["x"], self.env["y"], self.env["heading"]

    def goal(self):
        offset = complex(self.env["goal_x"] - self.env["x"], self.env["goal_y"] - self.env["y"])
        return abs(offset), np.angle(offset) - self.env["heading"]

    def velocity(self):
        return self.env["v"], self.env["w"]

    def send(self, v, w):
        self.command = v, w

    def wait(self, period):
        assert period == self.period and self.env["outcome"] in (0, Outcome.SUCCESS)
        if self.running():
            self.envs.drive([self.command])

    def running(self):
        return not self.env["outcome"] and self.env["steps"] < self.most_steps


def test_from_a_data_sheet_to_a_control_loop(monkeypatch):
    monkeypatch.setattr(run_folder, "draw_curves", lambda *_: None)
    monkeypatch.setattr(shipping, "save_rollout", lambda *_: None)
    Path("my-vehicle.toml").write_text(block("own-robot.md", "toml"))
    _, _, *flags = shlex.split(block("own-robot.md", "sh", "ppo_consistency.py"))
    flags += shlex.split(
        "--total-steps 1000 --num-envs 16 --eval-worlds field --eval-episodes 1 --wandb disabled"
    )
    ppo_consistency.train(parse_run(ppo_consistency.Args, ppo_consistency.DEFAULTS, flags))
    robot = Robot("my-vehicle.toml", most_steps=30)
    run(block("own-robot.md", "python"), robot=robot)
    assert robot.command == (0, 0) and robot.env["distance_m"] > 0 and not robot.env["outcome"]


def test_that_loop_takes_a_trained_policy_to_its_goal():
    robot = Robot("turtlebot3")
    run(block("own-robot.md", "python").replace("runs/rover", "turtlebot3"), robot=robot)
    assert robot.env["outcome"] == Outcome.SUCCESS


def test_a_route_leads_round_a_wall():
    floor = np.full((80, 140), 254, np.uint8)
    floor[25:, 68:72] = 0
    Image.fromarray(floor).save("office.pgm")
    keys = "resolution: 0.1\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.2"
    Path("office.yaml").write_text(f"image: office.pgm\n{keys}\n")
    robot = Robot("jackal", world="office.yaml", start=(2, 2), goal=(12, 3.5), goal_radius=0.1)
    names = run(block("maps.md", "python"), robot=robot)
    assert robot.goal()[0] < 1 and names["route"].arrived


def test_the_quickstart_s_jackal_turns_towards_its_goal():
    names = run(block("quickstart.md", "python"))
    assert names["v"] > 0 and names["w"] > 0


def test_a_classical_controller_drives_through_load():
    angles = Robot.angles
    readings = {"ranges": np.full(len(angles), 9.0), "angles": angles, "goal": (4, 0), "velocity": (0, 0)}
    assert run(block("controllers.md", "python"), **readings)["v"] > 0


def test_a_controller_is_scored(capsys):
    run(block("extending.md", "python", "trial_for").replace("episodes=100", "episodes=1"))
    assert "success_rate" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("page", "containing", "task", "options", "answer"),
    [
        ("cameras.md", "infrared", "car2d", {}, "steer"),
        ("cameras.md", "overlay", "line", {"vehicle": "picar", "tape": "black"}, "picture"),
        ("lane.md", "duties", "lane", {}, "duties"),
    ],
)
def test_a_camera_policy_reads_a_frame(page, containing, task, options, answer):
    envs = TASKS[task].make_batch(randomization="none", **options)
    envs.reset(seed=0)
    names = run(block(page, "python", containing), rgb=envs.photograph(0, 320, 240))
    assert np.isfinite(names[answer]).all() and names["pilot"].reason is None


def test_from_gymnasium():
    assert run(block("environments.md", "python", "envs.step"))["reward"].shape == (4096,)


def test_from_stable_baselines3():
    pytest.importorskip("stable_baselines3")
    model = run(block("environments.md", "python", "SB3VecEnv").replace("1_000_000", "40_000"))["model"]
    episodes = model.ep_info_buffer
    assert len(episodes) == 100 and all(1 <= it["l"] <= 600 and -50 < it["r"] < 5 for it in episodes)


def test_the_example_boat_can_sail_the_lake():
    Path("launch.toml").write_text(block("boat.md", "toml"))
    args = parse_run(ppo_consistency.Args, ppo_consistency.DEFAULTS, ["--vehicle", "launch.toml"])
    assert args.task.world == "lake"


def test_the_example_robot_files_open():
    Path("rover.toml").write_text(block("robot-file.md", "toml"))
    assert load_robot("rover.toml").base.left.pwm == 12
    Path("steered.toml").write_text('vehicle = "racecar"\npolicy = "racecar"\n' + block("pi-car.md", "toml"))
    assert load_robot("steered.toml").base.steering == 18


@pytest.mark.parametrize("method", ["grid", "bayes"])
def test_the_example_sweeps_open(method):
    Path("mine.yaml").write_text(block("sweeps.md", "yaml", f"method: {method}"))
    Path("algos").mkdir()
    for script in ("my_ppo.py", "algos/ppo_consistency.py"):
        Path(script).touch()
    sweep, search = read_sweep(Path("mine.yaml"))
    assert sweep.method == method and (search is None) == (method == "grid")
