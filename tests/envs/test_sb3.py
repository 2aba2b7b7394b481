import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import vector

import tiller.envs  # noqa: F401

sb3 = pytest.importorskip("stable_baselines3")


def bridge(wrap=lambda envs: envs, **options):
    from tiller.envs.sb3 import SB3VecEnv

    return SB3VecEnv(wrap(gymnasium.make_vec("tiller/Navigate-v0", 3, max_episode_steps=4, **options)))


@pytest.mark.parametrize(
    "wrap",
    [vector.RecordEpisodeStatistics, vector.FlattenObservation, vector.NormalizeReward, vector.ClipAction],
)
def test_a_wrapped_simulator_reports_the_bare_ones_episodes(wrap):
    reports = []
    for envs in (bridge(sensors="lidar"), bridge(wrap, sensors="lidar")):
        envs.seed(0)
        envs.reset()
        infos = [info for _ in range(9) for info in envs.step(np.ones((3, 2), np.float32))[3] if info]
        reports.append([(info["episode"]["r"], info["episode"]["l"]) for info in infos])
    assert reports[0] == reports[1] and [length for _, length in reports[0]] == [4] * 6


def test_the_default_policy_takes_the_small_camera_and_the_bridge_draws():
    envs = bridge(render_mode="rgb_array")
    model = sb3.PPO("MultiInputPolicy", envs, n_steps=8, batch_size=24, n_epochs=1).learn(24)
    assert len(model.ep_info_buffer) == 6
    image = envs.reset()["image"]
    assert np.array_equal(image[:, 3:-3, 3:-3], envs.simulator.observation["image"])
    assert envs.render().shape[0] == 2 * envs.simulator.draw(0).shape[0]
