"""Files that released versions wrote. Never remake a fixture: add a migration."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from tiller import policies
from tiller.algos import ppo_consistency
from tiller.algos.toolkit.args import parse_run
from tiller.algos.toolkit.runtime.checkpoint import load_checkpoint
from tiller.benchmarks.sweeping.jobs import group_flags, make_job
from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle

VERSION_1 = Path(__file__).parent / "fixtures" / "v1"
VERSION_2 = VERSION_1.with_name("v2")


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(VERSION_1 / "run", tmp_path / "run")


def resume(folder, *flags):
    flags = ["--resume", str(folder), *flags]
    return ppo_consistency.train(parse_run(ppo_consistency.Args, ppo_consistency.DEFAULTS, flags))


def test_a_version_1_vehicle_file():
    vehicle = load_vehicle(str(VERSION_1 / "rover.toml"))
    assert (vehicle.length_m, vehicle.width_m, vehicle.lag_s, vehicle.lidar.sectors) == (0.4, 0.3, 0.05, 12)
    assert vehicle.lidar.fov_rad == pytest.approx(4 * math.pi / 3)


def test_a_version_1_policy_gives_the_commands_that_it_did():
    pilot, angles = policies.load(VERSION_1 / "run" / "policy.onnx"), np.linspace(-2.1, 2.1, 50)
    readings = {"ranges": 2 + np.sin(3 * angles), "angles": angles, "goal": (4, 0.3), "velocity": (0.2, 0.1)}
    expected = json.loads((VERSION_1 / "commands.json").read_text())
    np.testing.assert_allclose([pilot.act(**readings) for _ in expected], expected, atol=1e-5)


def test_a_version_1_run_goes_on_with_its_weights_and_its_log(run):
    before, log = load_checkpoint(run)["learner"], (run / "metrics.jsonl").read_text()
    result = resume(run, "--total-steps", str(before["counts"]["steps"] + 1), "--eval-episodes", "100")
    after = load_checkpoint(run)["learner"]
    assert after["counts"]["rows"] == before["counts"]["rows"] + 1
    assert (run / "metrics.jsonl").read_text().startswith(log)
    torch.testing.assert_close(after["parts"]["agent"], before["parts"]["agent"], atol=0.05, rtol=0.05)
    assert result["success_rate"] > 0.5


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--gamma=0.5", "gamma is 0.99"),
        ("--saturation-weight=0", "weight is 1.0"),
        ("--people=5", "people is None"),
    ],
)
def test_a_version_1_run_keeps_its_flags_and_those_that_it_lacks(run, flag, cause):
    with pytest.raises(UserError, match=f"{cause} .* cannot change"):
        resume(run, flag)


def test_a_sweep_resumes_a_version_1_run_with_the_loss_that_it_had(run):
    job = make_job("paper", ("trainer",), group_flags(["--saturation-weight=0", "--no-symmetric"]))
    args = parse_run(ppo_consistency.Args, ppo_consistency.DEFAULTS, job.command(run)[2:])
    assert args.saturation_weight == 1 and not args.symmetric


def test_a_vehicle_file_with_a_fitted_response():
    vehicle = load_vehicle(str(VERSION_2 / "skid.toml"))
    assert (vehicle.turn_lag_s, vehicle.turn_gain, vehicle.slip_s) == (0.08, 0.9, 0.05)
    assert (vehicle.pivot_m, vehicle.lidar.height_m) == (-0.05, 0.2)


def commands_along_a_corridor(pilot):
    """It is 2 m wide, and a post stands 3 m ahead of the start."""
    angles, commands = np.linspace(-2.1, 2.1, 240), []
    for step in range(10):
        ahead = 3 - 0.1 * step
        post = np.abs(angles - 0.2 / ahead) < 0.15 / ahead
        ranges = np.where(post, ahead, 1 / np.abs(np.sin(angles)))
        commands.append(pilot.act(ranges=ranges, angles=angles, goal=(ahead + 2, 0.1), velocity=(0.5, 0)))
    return commands


def test_a_version_2_policy_gives_the_commands_that_it_did():
    expected = json.loads((VERSION_2 / "commands.json").read_text())
    commands = commands_along_a_corridor(policies.load(VERSION_2 / "policy.onnx"))
    np.testing.assert_allclose(commands, expected, atol=1e-4)


def test_a_version_2_policy_drives_within_the_ranges_that_it_stored():
    trained = load_vehicle(str(VERSION_2 / "skid.toml"))
    pilot = policies.load(VERSION_2 / "policy.onnx", vehicle=trained.model_copy(update={"delay_s": 0.5}))
    assert pilot.interface.ranges["speed_gain"] == (0.75, 1.2)
    with pytest.raises(UserError, match=r"delay_s is 0\.6, and the policy trained on 0 to 0\.5"):
        policies.load(VERSION_2 / "policy.onnx", vehicle=trained.model_copy(update={"delay_s": 0.6}))


def test_files_from_a_newer_release_are_refused(run):
    torch.save(load_checkpoint(run) | {"format": 2}, run / "checkpoint.pt")
    with pytest.raises(UserError, match="checkpoint format 2; upgrade"):
        resume(run)
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"format": 2}))
    with pytest.raises(UserError, match="run format 2; upgrade"):
        resume(run)
