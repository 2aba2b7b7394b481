from tiller.envs.tasks import TASKS


def test_masking_blacks_out_one_side_of_that_share_of_episodes():
    envs = TASKS["lane"].make_batch(200, masking=0.5, view="colour")
    dark = envs.reset(seed=0)[0]["image"].max(axis=3) < 10
    left, right = dark[:, 50:, 0].all(axis=1), dark[:, 50:, -1].all(axis=1)
    assert 70 < (left | right).sum() < 115 and min(left.sum(), right.sum()) > 25
    assert not (left & right).any() and not dark[:, 20:60, 42].all(axis=1).any()
