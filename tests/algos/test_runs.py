"""Whole runs: learning, the run folder, export, stopping and going on."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from tiller.algos import ddpg, dqn, dqn_hierarchical, ppo_atari_lane, ppo_consistency, qlearning, sac
from tiller.algos.toolkit.args import parse_run
from tiller.algos.toolkit.run import Run
from tiller.algos.toolkit.runtime.checkpoint import load_checkpoint
from tiller.algos.toolkit.runtime.export import TorchPolicy, export
from tiller.common.errors import UserError
from tiller.envs.evaluation import play, trial_for
from tiller.envs.tasks import TASKS
from tiller.policies import load_driver

FEW = ["--eval-episodes", "2", "--validate-episodes", "2"]
SMALL = [*FEW, "--num-envs", "16", "--wandb", "disabled", "--checkpoint-seconds", "1e-9"]
LIDAR = [*SMALL, "--sensors", "lidar", "--total-steps", "10000", "--lesson-episodes", "16", "--mastery", "0"]


def train(script, *flags):
    return script.train(parse_run(script.Args, script.DEFAULTS, [str(flag) for flag in flags]))


def outcome(folder):
    return load_checkpoint(folder)["learner"]["parts"]["agent"], (folder / "metrics.jsonl").read_text()


def assert_same_outcome(folder, other):
    (weights, log), (other_weights, other_log) = outcome(folder), outcome(other)
    torch.testing.assert_close(weights, other_weights, rtol=0, atol=0)
    assert log == other_log


def interrupting(after, log=Run.log):
    def interrupted(run, **losses):
        if run.progress > after:
            signal.raise_signal(signal.SIGINT)
        log(run, **losses)

    return interrupted


@pytest.fixture
def no_export(monkeypatch):
    monkeypatch.setattr(Run, "finish", lambda run, int8=False: {})


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    train(
        ppo_consistency,
        "--sensors",
        "lidar",
        "--total-steps",
        "6e5",
        "--run-dir",
        folder,
        "--eval-episodes",
        200,
    )
    return folder


def test_a_short_run_learns_and_leaves_a_whole_folder(learned):
    result = json.loads((learned / "result.json").read_text())
    assert result["success_rate"] > 0.85 and result["learned"]
    rows = [json.loads(line) for line in (learned / "metrics.jsonl").read_text().splitlines()]
    assert rows[0]["lesson"] == 1 < rows[-1]["lesson"]
    assert {"reward/termination", "reward/position", "reward/velocity"} <= rows[-1].keys()
    assert (
        Image.open(learned / "rollout.gif").n_frames > 20 and Image.open(learned / "curves.png").width > 500
    )
    assert {"train/approx_kl", "train/explained_variance", "train/entropy"} <= rows[-1].keys()
    assert (learned / "script.py").read_text() == Path(ppo_consistency.__file__).read_text()
    assert list(learned.glob("wandb/offline-run-*/*.wandb"))


def test_a_policy_file_holds_no_local_path(learned):
    content = (learned / "policy.onnx").read_bytes()
    assert not [word for word in (b".py", str(Path.cwd()).encode(), sys.prefix.encode()) if word in content]


def test_torch_and_onnx_agree_over_whole_episodes(tmp_path):
    torch.manual_seed(0)
    interface = TASKS["navigate"].make_options().interface()
    agent = ppo_consistency.Agent(interface, 2, ppo_consistency.Args())
    torch.nn.init.normal_(agent.actor.weight, std=0.5)
    agent.embeddings[0].normalizer.mean += 0.3
    export(agent, interface, tmp_path / "policy.onnx")
    reference, exported, commands = TorchPolicy(agent, interface), load_driver(tmp_path), []

    class Both:
        interface = exported.interface

        def reset(self, mask):
            reference.reset(mask)
            exported.reset(mask)

        def act(self, readings):
            commands.append((reference.act(readings), exported.act(readings)))
            return commands[-1][1]

    trial = trial_for(Both())
    assert sum(ended.sum() for ended in play(trial, trial.simulator(7, batch=3))) == 7
    expected, actual = np.array(commands).swapaxes(0, 1)
    assert expected.std(axis=(0, 1)).min() > 0.003
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (ppo_consistency, ["--total-steps", 3000]),
        (ppo_consistency, ["--env", "line", "--total-steps", 2000]),
        (
            ppo_atari_lane,
            ["--total-steps", 1500, "--validate-every", 1000, "--no-validate-videos"],
        ),
        (dqn, ["--env", "line", "--total-steps", 600, "--buffer-size", 200, "--batch-size", 32]),
        (
            dqn_hierarchical,
            [
                "--total-steps",
                400,
                "--buffer-size",
                200,
                "--batch-size",
                32,
                "--validate-every",
                1000,
                "--no-validate-videos",
            ],
        ),
        (ddpg, ["--variant", "td3", "--total-steps", 600, "--buffer-size", 200, "--batch-size", 32]),
        (sac, ["--env", "Pendulum-v1", "--total-steps", 600, "--batch-size", 32]),
        (qlearning, ["--total-steps", 2000, "--validate-every", 500, "--validate-episodes", 2]),
    ],
)
def test_ctrl_c_saves_and_every_trainer_resumes_exactly_on_one_thread_or_two(
    script, flags, tmp_path, no_export, monkeypatch, capsys
):
    train(script, *SMALL, *flags, "--threads", 2, "--run-dir", tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(Run, "log", interrupting(after=0.5))
        train(script, *SMALL, *flags, "--threads", 1, "--run-dir", tmp_path / "broken")
    assert stop.value.code == 130 and f"--resume {tmp_path / 'broken'}" in capsys.readouterr().err
    assert outcome(tmp_path / "broken")[1] != outcome(tmp_path / "whole")[1]
    train(script, "--resume", tmp_path / "broken")
    assert_same_outcome(tmp_path / "broken", tmp_path / "whole")


@pytest.mark.parametrize("state", ["rows", "binned"])
def test_left_and_right_stay_apart_once_a_run_has_released_them(state, tmp_path, no_export, monkeypatch):
    def lopsidedness(folder):
        left, right = outcome(folder)[0]["trunk.bias"].view(-1, 2).T
        return float((left - right).abs().max())

    flags = [*SMALL, "--env", "line", "--state", state, "--total-steps", 2000]
    train(ppo_consistency, *flags, "--symmetric-until", 1, "--run-dir", tmp_path / "tied")
    train(ppo_consistency, *flags, "--symmetric-until", 0.5, "--run-dir", tmp_path / "first")
    apart = lopsidedness(tmp_path / "first")
    assert lopsidedness(tmp_path / "tied") < 1e-6 < 1e-3 < apart
    still = ["--learning-rate", 1e-9, "--init-from", tmp_path / "first", "--run-dir", tmp_path / "second"]
    train(ppo_consistency, *flags, *still)
    assert lopsidedness(tmp_path / "second") == pytest.approx(apart, rel=1e-3)
    # A longer run is back below the share at which they part. Ctrl-C stops it there.
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Run, "log", interrupting(after=0.25))
        train(ppo_consistency, "--resume", tmp_path / "first", "--total-steps", 10_000)
    assert lopsidedness(tmp_path / "first") > 1e-3


def test_a_killed_run_resumes_exactly(tmp_path, no_export):
    flags, killed = [*LIDAR, "--total-steps", "60000", "--checkpoint-seconds", "0.1"], tmp_path / "killed"
    with subprocess.Popen(
        [sys.executable, "-m", ppo_consistency.__name__, *flags, "--run-dir", killed]
    ) as process:
        log = killed / "metrics.jsonl"
        while process.poll() is None and not (log.exists() and log.read_text().count("\n") > 60):
            time.sleep(0.01)
        os.kill(process.pid, signal.SIGKILL)
    with log.open("a") as torn:
        torn.write('{"step": 12')
    train(ppo_consistency, "--resume", killed)
    train(ppo_consistency, *flags, "--run-dir", tmp_path / "whole")
    assert_same_outcome(killed, tmp_path / "whole")


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(tmp_path, monkeypatch):
    calls, real = iter(range(1000)), ppo_consistency.consistency_loss
    monkeypatch.setattr(
        ppo_consistency, "consistency_loss", lambda *it: real(*it) * (float("nan") if next(calls) > 20 else 1)
    )
    with pytest.raises(UserError, match="not finite at step"):
        train(ppo_consistency, *LIDAR, "--run-dir", tmp_path)
    learner = load_checkpoint(tmp_path)["learner"]
    assert learner["counts"]["steps"] > 0
    assert all(weight.isfinite().all() for weight in learner["parts"]["agent"].values())


def test_a_run_that_has_not_learned_says_so(tmp_path, capsys):
    train(
        ppo_consistency, *LIDAR, "--total-steps", 100, "--watch", "--run-dir", tmp_path, "--eval-episodes", 20
    )
    assert "has not learned" in capsys.readouterr().out


def test_init_from_starts_with_the_other_runs_weights(learned, tmp_path, no_export):
    rates = ["--learning-rate", "1e-9", "--total-steps", 100]
    train(ppo_consistency, *LIDAR, *rates, "--init-from", learned, "--run-dir", tmp_path)
    torch.testing.assert_close(outcome(tmp_path)[0]["actor.weight"], outcome(learned)[0]["actor.weight"])


@pytest.mark.parametrize(
    ("script", "name"),
    [
        (ppo_consistency, "usv"),
        (ppo_consistency, "picar-line"),
        (dqn_hierarchical, "car"),
        (ppo_atari_lane, "lane"),
    ],
)
def test_init_from_a_shipped_policy_drives_as_it_does(script, name, tmp_path, monkeypatch):
    monkeypatch.setattr(Run, "going", False)
    monkeypatch.setattr(Run, "finish", lambda run, int8=False: run)
    run = train(script, *SMALL, "--init-from", name, "--run-dir", tmp_path)
    shipped, envs = load_driver(name), run.envs
    assert run.interface.vehicle == shipped.interface.vehicle
    assert envs.simulator.lesson == envs.simulator.lessons - 1
    commands = []
    for policy in (shipped, TorchPolicy(run._agent, run.interface)):
        policy.reset(np.ones(envs.size, bool))
        commands.append([policy.act(envs.simulator.observation) for _ in range(2)])
    assert np.isclose(*commands, atol=0.1 if name == "car" else 1e-4).mean() > 0.9  # the car's file is int8


def test_init_from_a_policy_file_keeps_its_sensors_and_network_and_closes_on_its_own_world(tmp_path):
    short = [*SMALL, "--total-steps", 600]
    shape = [
        "--sensors",
        "lidar",
        "--hidden-size",
        32,
        "--memory-size",
        0,
        "--learn-noise",
        "--entropy-weight",
        1,
    ]
    train(ppo_consistency, *short, *shape, "--run-dir", tmp_path / "a")
    still = ["--learning-rate", 1e-9, "--seed", 2, "--world", "pool", "--run-dir", tmp_path / "b"]
    result = train(ppo_consistency, *short, *still, "--init-from", tmp_path / "a" / "policy.onnx")
    before, after = outcome(tmp_path / "a")[0], outcome(tmp_path / "b")[0]
    assert list(result["worlds"]) == ["pool"] and before["log_noise"].min() > np.log(0.5)
    for name in ("mixer.weight", "actor.weight", "embeddings.0.normalizer.mean"):
        torch.testing.assert_close(after[name], before[name], atol=1e-4, rtol=0)


def test_resuming_a_finished_run_that_has_no_checkpoint_loses_nothing(learned, tmp_path):
    folder = shutil.copytree(
        learned, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoint.pt", "wandb")
    )
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(UserError, match=r"no checkpoint\.pt.*--init-from"):
        train(ppo_consistency, "--resume", folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named_and_the_run_goes_on_from_its_last_checkpoint(tmp_path, no_export, monkeypatch):
    log = Run.log

    def filling(run, **losses):
        if run.progress > 0.5:
            (run.folder / ".partial-checkpoint.pt").symlink_to("/dev/full")
        log(run, **losses)

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"disk .* is full.*--resume"):
        patch.setattr(Run, "log", filling)
        train(ppo_consistency, *LIDAR, "--run-dir", tmp_path / "full")
    train(ppo_consistency, "--resume", tmp_path / "full")
    train(ppo_consistency, *LIDAR, "--run-dir", tmp_path / "whole")
    assert_same_outcome(tmp_path / "full", tmp_path / "whole")


def test_init_from_takes_the_best_weights_and_the_critics(tmp_path, no_export):
    small = [*SMALL, "--buffer-size", 200, "--batch-size", 32, "--validate-episodes", 2]
    train(ddpg, *small, "--total-steps", 200, "--run-dir", tmp_path / "a")
    earlier = load_checkpoint(tmp_path / "a")
    earlier["learner"]["best"]["weights"]["layers.0.bias"] += 5
    torch.save(earlier, tmp_path / "a" / "checkpoint.pt")
    still = ["--learning-rate", 1e-9, "--critic-learning-rate", 1e-9, "--total-steps", 50, "--seed", 2]
    train(ddpg, *small, *still, "--init-from", tmp_path / "a", "--run-dir", tmp_path / "b")
    parts = load_checkpoint(tmp_path / "b")["learner"]["parts"]
    assert parts["agent"]["layers.0.bias"].min() > 4
    torch.testing.assert_close(
        *(it["critics"]["critics.0.0.weight"] for it in (parts, earlier["learner"]["parts"]))
    )


def test_stopping_at_a_success_rate_brings_its_own_trials(tmp_path, no_export):
    train(ppo_consistency, *LIDAR, "--stop-at-success", 0, "--validate-episodes", 2, "--run-dir", tmp_path)
    assert load_checkpoint(tmp_path)["learner"]["counts"]["steps"] == 512  # 4 rollouts, past 500


def test_a_lengthened_run_is_unfinished_until_it_ends(learned, tmp_path, no_export):
    folder = shutil.copytree(learned, tmp_path / "run", symlinks=True)
    train(ppo_consistency, "--resume", folder, "--total-steps", 61e4, "--wandb", "disabled")
    assert not (folder / "result.json").exists()


def test_mistakes_cost_no_run(learned, tmp_path):
    before = outcome(learned)[1]
    for script, flags, cause in [
        (ppo_consistency, [*LIDAR, "--run-dir", learned], "is not empty"),
        (ppo_consistency, ["--resume", learned, "--seed", 9], "--seed is 1 .* cannot change"),
        (ppo_consistency, ["--resume", learned, "--run-dir", tmp_path], "use --init-from"),
        (ddpg, ["--resume", learned], "trained by ppo_consistency"),
        (ppo_consistency, ["--resume", tmp_path], "not a run folder"),
        (
            ppo_consistency,
            ["--init-from", learned, "--hidden-size", 32, "--run-dir", tmp_path],
            "does not fit",
        ),
        (
            ppo_consistency,
            ["--init-from", "usv", "--sensors", "lidar", "--run-dir", tmp_path],
            "does not fit",
        ),
        (ppo_consistency, ["--init-from", "line", "--env", "navigate"], "is for line"),
        (ppo_consistency, ["--init-from", "dwa"], "classical controller"),
        (ddpg, ["--init-from", "line", "--run-dir", tmp_path], "does not fit this script's network"),
        (ppo_consistency, ["--eval-worlds", "moon", "--run-dir", tmp_path], "moon"),
        (ppo_consistency, ["--device", "abacus"], "--device abacus"),
        (ppo_consistency, ["--env", "lane"], "trains navigate or line or a Gymnasium id"),
        (ddpg, ["--actions", "nine", "--run-dir", tmp_path], "needs continuous actions"),
    ]:
        with pytest.raises(UserError, match=cause):
            train(script, *flags)
    assert outcome(learned)[1] == before and not list(tmp_path.iterdir())


def test_a_damaged_checkpoint_is_named_and_nothing_is_lost(learned, tmp_path):
    folder = shutil.copytree(learned, tmp_path / "run", symlinks=True)
    (folder / "checkpoint.pt").write_bytes((learned / "checkpoint.pt").read_bytes()[:1000])
    with pytest.raises(UserError, match=r"checkpoint\.pt is damaged"):
        train(ppo_consistency, "--resume", folder)
    assert (folder / "metrics.jsonl").read_text() == outcome(learned)[1]
