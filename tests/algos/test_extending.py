"""Runs the recipes of docs/extending.md, as written there."""

import importlib
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tiller import policies
from tiller.algos import ppo_consistency
from tiller.algos.toolkit.args import parse_run, read_config
from tiller.common.errors import UserError
from tiller.envs import TASKS, register_reward
from tiller.envs.evaluation import evaluate, trial_for

GUIDE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text()
SHORT = "--total-steps 600 --num-envs 16 --eval-episodes 4 --wandb disabled --sensors lidar"


@pytest.fixture
def plugin(tmp_path, monkeypatch, forget_plugins):
    def write(containing):
        blocks = re.findall("```python\n(.*?)```", GUIDE, re.DOTALL)
        (tmp_path / "my_plugin.py").write_text(next(it for it in blocks if containing in it))
        monkeypatch.setenv("TILLER_PLUGINS", str(tmp_path / "my_plugin.py"))

    monkeypatch.setattr(sys, "path", list(sys.path))
    yield write
    sys.modules.pop("my_plugin", None)


def train(flags):
    return ppo_consistency.train(parse_run(ppo_consistency.Args, ppo_consistency.DEFAULTS, flags.split()))


def test_a_copied_script_with_its_own_loss_trains_a_new_task(toy, tmp_path, monkeypatch):
    source = Path(ppo_consistency.__file__).read_text()
    (tmp_path / "mine.py").write_text(source.replace("diff(dim=0).square()", "diff(dim=0).abs()"))
    monkeypatch.syspath_prepend(tmp_path)
    script = importlib.import_module("mine")
    row = {"total_steps": 30_000, "num_envs": 64, "first_mean": 0, "critic_hints": True, "eval_episodes": 50}
    flags = ["--run-dir", str(tmp_path / "run"), "--wandb", "disabled"]
    result = script.train(parse_run(script.Args, {"toy": row}, flags))
    assert result["success_rate"] > 0.9 and read_config(tmp_path / "run")["algorithm"] == "mine"
    assert "diff(dim=0).abs()" in (tmp_path / "run" / "script.py").read_text()
    pilot = policies.load(tmp_path / "run")
    assert pilot.act(gap=0.8)[0] > 0.05
    pilot.reset()
    assert pilot.act(gap=-0.8)[0] < -0.05


def test_a_world(plugin, tmp_path, no_pictures):
    plugin("register_world")
    assert list(train(f"{SHORT} --world thicket --run-dir {tmp_path}/run")["worlds"]) == ["field", "thicket"]
    simulator = trial_for(policies.load_driver("usv"), world="thicket").simulator(4)
    simulator.reset(seed=0)
    assert simulator.state["shape_count"].min() >= 16


def test_a_reward_term(plugin, toy, tmp_path, no_pictures):
    plugin("register_reward")
    # On the toy task, which has no kernels to compile again.
    recipe = tmp_path / "my_plugin.py"
    recipe.write_text(recipe.read_text().replace('"navigate"', '"toy"').replace('["w"]', '["command"][:, 0]'))
    assert "w" in TASKS["navigate"].simulator.dtype.names
    envs = TASKS["toy"].make_batch(2)
    envs.reset(seed=0)
    _, rewards, *_, info = envs.drive([[0.05], [-0.1]])
    assert info["reward_terms"][:, 1] == pytest.approx([-0.01, -0.02])
    assert rewards == pytest.approx(info["reward_terms"].sum(1))
    assert "reward/spinning" in train(
        f"--env toy --total-steps 100 --wandb disabled --run-dir {tmp_path}/run"
    )
    register_reward("toy", "another", np.zeros_like)
    with pytest.raises(UserError, match=r"trained with TILLER_PLUGINS=.*my_plugin\.py"):
        train(f"--resume {tmp_path}/run")


def test_an_observation(plugin, tmp_path, no_pictures):
    plugin("register_task")
    train(f"{SHORT} --env timed --clock-s 60 --run-dir {tmp_path}/run")
    assert json.loads((tmp_path / "run" / "config.json").read_text())["args"]["progress_reward"] > 0
    trial = trial_for(policies.load_driver(tmp_path / "run"))
    assert trial.options.clock_s == 60 and len(evaluate(trial, 2).metrics["mean_steps"]) == 2
    scan = {
        "ranges": np.full(50, 3.0),
        "angles": np.linspace(-1.6, 1.6, 50),
        "goal": (3, 0),
        "velocity": (0, 0),
    }
    early, late = (policies.load(tmp_path / "run").act(time_s=it, **scan) for it in (0, 50))
    assert early != late


def test_a_plugin_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setenv("TILLER_PLUGINS", "no_such_plugin")
    with pytest.raises(UserError, match="TILLER_PLUGINS names no_such_plugin"):
        TASKS["navigate"].make_batch()
