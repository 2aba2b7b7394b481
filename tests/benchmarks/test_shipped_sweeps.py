import json
import os
import subprocess
import sys
from importlib import import_module
from itertools import product
from pathlib import Path
from unittest.mock import Mock

import pytest
from wandb import wandb_agent
from wandb.sdk.launch.sweeps.utils import load_sweep_config

from tiller.algos.toolkit.args import flatten, parse_run
from tiller.benchmarks.launch import agents_job
from tiller.benchmarks.sweep_file import SHIPPED, find_sweep, read_sweep

NAMES = sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def agent_commands(path, monkeypatch):
    """What wandb's own agent would start for each point of the grid. The server's part is the grid."""
    config = load_sweep_config(str(path))
    process = Mock()
    monkeypatch.setattr(wandb_agent, "AgentProcess", process)
    monkeypatch.setattr(os, "environ", os.environ | {"WANDB_SWEEP_ID": "abc123"})
    agent = wandb_agent.Agent(None, None, sweep_id="abc123", forward_signals=False)
    agent._sweep_command = config["command"]
    choices = {name: it.get("values") or [it["value"]] for name, it in config["parameters"].items()}
    for values in product(*choices.values()):
        args = {name: {"value": value} for name, value in zip(choices, values, strict=True)}
        agent._command_run({"run_id": "run1", "program": config["program"], "args": args})
    return [call.kwargs for call in process.call_args_list]


def grid(name, **choices):
    plan, _ = read_sweep(find_sweep(name), **choices)
    return plan.grid()


def parsed(job):
    trainer = import_module(job.program[-1])
    flags = flatten(parse_run(trainer.Args, trainer.DEFAULTS, job.command(Path("unused"))[3:]))
    assert flags.pop("arm") == flags.pop("wandb_group") == job.arm
    return flags


@pytest.mark.parametrize("name", NAMES)
def test_every_arm_parses_and_differs_from_the_others(name):
    jobs = grid(name)
    assert {job.seed for job in jobs} == {1, 2, 3}
    arms = [(job.program, parsed(job)) for job in jobs if job.seed == 1]
    assert all(arms.count(arm) == 1 for arm in arms)


@pytest.mark.parametrize("name", ["usv", "usv_paper"])
def test_each_usv_ablation_changes_one_thing(name):
    full, *others = (parsed(job) for job in grid(name, seeds=(1,)))
    changes = [{flag: value for flag, value in arm.items() if value != full[flag]} for arm in others]
    assert changes == [
        {"curriculum": "none"},
        {"consistency": 0},
        {"randomization": "none"},
        {"physics": "full"},
    ]


@pytest.mark.parametrize("name", NAMES)
def test_wandbs_agent_starts_the_same_runs(name, workshop, monkeypatch):
    commands = [it["command"] for it in agent_commands(find_sweep(name), monkeypatch)]
    assert all(command[1:4] == ["python", "-m", "tiller.benchmarks.launch"] for command in commands)
    assert [agents_job(command[4:]) for command in commands] == grid(name)


def test_the_agents_runs_of_one_arm_get_a_folder_for_each_point_of_a_grid(workshop, monkeypatch):
    study = Path("study.yaml")
    study.write_text(study.read_text().replace("  size:", "  rate: {values: [3, 4]}\n  size:"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    commands = agent_commands(study, monkeypatch)
    for last in (commands[3], commands[7]):
        subprocess.run(last["command"], env=last["env"] | {"PATH": path}, check=True)
    for folder, rate in (("wide-seed2", "3"), ("wide-seed2-2", "4")):
        flags = json.loads(Path("runs/abc123", folder, "config.json").read_text())
        assert flags.items() >= {"arm": "wide", "size": "2", "seed": "2", "rate": rate}.items()
