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
    lookout.dense[-1].bias.data.fill_(-0.5)
    lane_lookout.attach(lookout, policy, tmp_path / "b.onnx")
    shares = lookout(torch.from_numpy(readings["frames"])).detach().numpy()
    assert ((shares > 0) & (shares < 1)).all()
    np.testing.assert_allclose(
        PolicyFile(tmp_path / "b.onnx").act(readings), shares * policy.act(readings), atol=1e-4
    )


@pytest.mark.parametrize(
    ("policy", "cause"), [("lane", "has a lookout already"), ("pid", "not a trained policy")]
)
def test_what_cannot_take_a_lookout_is_refused(policy, cause):
    with pytest.raises(UserError, match=cause):
        lane_lookout.train(lane_lookout.Args(policy, updates=1))
