import numpy as np
import pytest
import torch

from tiller.algos import lane_lookout, ppo_atari_lane
from tiller.algos.toolkit.runtime.export import export
from tiller.common.errors import UserError
from tiller.envs.tasks import TASKS
from tiller.policies.file import PolicyFile


def test_the_file_gives_the_policys_command_scaled_by_the_lookout(tmp_path):
    envs = TASKS["lane"].make_batch(3)
    readings, _ = envs.reset(seed=0)
    export(
        ppo_atari_lane.Agent(envs.interface, 2, 7, ppo_atari_lane.Args()), envs.interface, tmp_path / "a.onnx"
    )
    policy, lookout = PolicyFile(tmp_path / "a.onnx"), lane_lookout.Lookout()
    lane_lookout.fit(lookout, policy, lane_lookout.Args("", updates=2, batch_size=2))
    lookout.dense[-1].bias.data.fill_(-1.1)
    lane_lookout.attach(lookout, policy, tmp_path / "b.onnx")
    shares = lookout(torch.from_numpy(readings["frames"]), torch.zeros(3, 1))[0].detach().numpy()
    assert ((shares > 0) & (shares < 1)).all()
    braking = PolicyFile(tmp_path / "b.onnx")
    braking.reset(np.ones(3, bool))
    np.testing.assert_allclose(braking.act(readings), shares * policy.act(readings), atol=1e-4)
    assert not braking.blocked.any()
    for nearness, stopped in ((0.79, False), (0.81, True)):
        lookout.dense[-1].weight.data.zero_()
        lookout.dense[-1].bias.data.fill_(torch.logit(torch.tensor(nearness)))
        lane_lookout.attach(lookout, policy, tmp_path / "b.onnx")
        braking = PolicyFile(tmp_path / "b.onnx")
        braking.reset(np.ones(3, bool))
        assert (~braking.act(readings).any(axis=1)).tolist() == braking.blocked.tolist() == [stopped] * 3


def test_posing_things_shows_them_and_leaves_the_drive_as_it_was():
    envs = TASKS["lane"].make_batch(64)
    before = envs.reset(seed=0)[0]["frames"].copy()
    parts = envs.parts.tobytes()
    frames, nearness = envs.posed_frames()
    changed = (frames != before[..., -1]).any(axis=(1, 2))
    assert 10 < (nearness > 0).sum() < changed.sum() < 64 and changed[nearness > 0].mean() > 0.8
    assert envs.parts.tobytes() == parts and (envs.observation["frames"] == before).all()


@pytest.mark.parametrize(
    ("policy", "cause"), [("lane", "has a lookout already"), ("pid", "not a trained policy")]
)
def test_what_cannot_take_a_lookout_is_refused(policy, cause):
    with pytest.raises(UserError, match=cause):
        lane_lookout.train(lane_lookout.Args(policy, updates=1))
