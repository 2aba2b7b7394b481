import numpy as np
import pytest

from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.policies.classical.blind import BlindSeeker


def test_it_slows_and_turns_towards_the_goal():
    goals = np.array([(2, 0), (2, 0.1), (2, -np.pi / 3), (2, 3)])
    commands = BlindSeeker("navigate").act({"goal": goals})  # the boat: 0.1 m/s, 0.1 rad/s, once a second
    np.testing.assert_allclose(commands, [(0.1, 0), (0.0995, 0.05), (0.05, -0.1), (0, 0.1)], atol=1e-4)


@pytest.mark.parametrize(("world", "least", "most"), [("channel1", 0, 0), ("scene1", 0.4, 0.7)])
def test_it_arrives_unless_something_is_in_the_way(world, least, most):
    figures = summarize(evaluate(trial_for(BlindSeeker("navigate"), world=world), 100).metrics)
    assert least <= figures["success_rate"] <= most
    assert figures["timeout_rate"] == 0
