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
from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle

VERSION_1 = Path(__file__).parent / "fixtures" / "v1"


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


def test_files_from_a_newer_release_are_refused(run):
    torch.save(load_checkpoint(run) | {"format": 2}, run / "checkpoint.pt")
    with pytest.raises(UserError, match="checkpoint format 2; upgrade"):
        resume(run)
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"format": 2}))
    with pytest.raises(UserError, match="run format 2; upgrade"):
        resume(run)
