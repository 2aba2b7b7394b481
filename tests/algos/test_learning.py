"""Each trainer learns in a short run, and its exported file drives."""

import gymnasium
import numpy as np
import pytest

from tiller import policies
from tiller.algos import ddpg, dqn, dqn_hierarchical, ppo_atari_lane, qlearning, sac
from tiller.algos.toolkit.args import parse_run

pytestmark = pytest.mark.usefixtures("no_pictures")
OFF_POLICY = {"total_steps": 5000, "num_envs": 32, "batch_size": 64, "hidden_size": 16, "gamma": 0.8}
DDPG = {"total_steps": 10_000, "noise": 1.0, "final_noise": 0.5, "saturation_weight": 1.0}


def train(script, folder, flags="", defaults=None):
    words = [*flags.split(), "--run-dir", str(folder), "--wandb", "disabled"]
    return script.train(parse_run(script.Args, defaults or script.DEFAULTS, words))


@pytest.mark.parametrize(
    ("script", "row"),
    [
        (dqn, OFF_POLICY | {"discrete": True, "exploration_share": 0.3}),
        (ddpg, OFF_POLICY | DDPG),
        (ddpg, OFF_POLICY | DDPG | {"variant": "td3", "learning_rate": 6e-3}),
        (sac, OFF_POLICY | {"learning_rate": 0.01}),
        (
            ppo_atari_lane,
            {
                "total_steps": 20_000,
                "num_envs": 64,
                "pixels": True,
                "first_mean": 0,
                "noise": 0.6,
                "final_noise": 0.4,
            },
        ),
    ],
)
def test_a_trainer_learns_which_way_the_mark_is(script, row, toy, tmp_path):
    result = train(script, tmp_path, "--eval-episodes 50", {"toy": row})
    pilot = policies.load(tmp_path)
    assert result["success_rate"] > 0.9  # always driving one way scores a half
    assert pilot.act(gap=0.8)[0] > 0.05 and pilot.act(gap=-0.8)[0] < -0.05


def test_a_table_learns_to_follow_the_line(tmp_path):
    flags = "--total-steps 3e5 --validate-every 1e5 --validate-episodes 10 --eval-episodes 4"
    assert train(qlearning, tmp_path, flags)["success_rate"] == 1


def test_the_hierarchy_learns_to_drive_and_so_does_its_int8_file(tmp_path):
    flags = (
        "--world single --curriculum none --total-steps 1.5e5 --num-envs 256 --batch-size 256 "
        "--hidden-size 48 --learning-rate 8e-3 --exploration-share 0.3 --no-keep-best --validate-every 0 "
        "--eval-worlds single --eval-episodes 20"
    )
    result = train(dqn_hierarchical, tmp_path, flags)
    assert min(result["success_rate"], result["int8"]["success_rate"]) >= 0.5
    assert (tmp_path / "policy-int8.onnx").stat().st_size < 0.7 * (tmp_path / "policy.onnx").stat().st_size


def test_a_gymnasium_run_exports_a_policy_for_that_environment(tmp_path):
    flags = (
        "--env CartPole-v1 --total-steps 20000 --exploration-share 0.6 --no-anneal "
        "--validate-every 4000 --validate-episodes 4 --eval-episodes 10"
    )
    result = train(dqn, tmp_path, flags)
    assert result["mean_return"] > 60 and "success_rate" not in result  # random actions return 22
    pilot, env, returns = policies.load(tmp_path), gymnasium.make("CartPole-v1"), np.zeros(5)
    for seed in range(5):
        observation, ended = env.reset(seed=seed)[0], []
        while not any(ended):
            observation, reward, *ended, _ = env.step(int(pilot.act(observation=observation)[0]))
            returns[seed] += reward
    assert returns.mean() > 60
