"""What docs/architecture.md says can be changed."""

import importlib
from pathlib import Path

from tiller import policies
from tiller.algos import ppo_consistency
from tiller.algos.toolkit.args import parse_run, read_config
from tiller.envs.tasks import TASKS, Task


def test_a_copied_script_with_its_own_loss_trains_a_new_task(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(TASKS, "toy", Task("tiller/Toy-v0", "toy", "Toy"))
    source = Path(ppo_consistency.__file__).read_text()
    (tmp_path / "mine.py").write_text(source.replace("diff(dim=0).square()", "diff(dim=0).abs()"))
    monkeypatch.syspath_prepend(tmp_path)
    script = importlib.import_module("mine")
    defaults = {
        "toy": {
            "total_steps": 20_000,
            "num_envs": 32,
            "first_mean": 0,
            "eval_episodes": 50,
            "wandb": "disabled",
        }
    }
    result = script.train(parse_run(script.Args, defaults, ["--run-dir", str(tmp_path / "run")]))
    assert result["success_rate"] > 0.9 and read_config(tmp_path / "run")["algorithm"] == "mine"
    pilot = policies.load(tmp_path / "run")
    assert pilot.act(gap=0.8)[0] > 0.05
    pilot.reset()
    assert pilot.act(gap=-0.8)[0] < -0.05
