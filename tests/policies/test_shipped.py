"""Each shipped policy drives near the rate that docs/results.md states, less the luck of a few episodes."""

import pytest

from tiller.envs.evaluation import evaluate, trial_for
from tiller.policies import load_driver
from tiller.policies.pilot import shipped_files

TESTS = [
    ("usv", {"world": "field"}, 200, 0.97),
    ("usv", {"world": "plain"}, 64, 0.98),
    ("usv-lidar", {"world": "scene4"}, 200, 0.97),
    ("turtlebot3", {"world": "generated-test"}, 100, 0.93),
    ("turtlebot3", {"world": "plain"}, 64, 0.98),
    ("jackal", {"world": "crowd"}, 100, 0.95),
    ("jackal", {"world": "plain", "physics": "full"}, 16, 0.93),
    ("racecar", {"world": "generated-test", "route": True}, 30, 0.86),
    ("blueboat", {"world": "lake"}, 60, 0.9),
    ("car", {"world": "multiple"}, 30, 0.93),
    ("car", {"world": "irregular", "perception": "camera"}, 6, 0.8),
    ("line", {"world": "many-curves"}, 20, 0.95),
    ("picar-line", {"world": "many-curves"}, 20, 0.95),
    ("lane", {"world": "small-loop"}, 8, 0.87),
]


def test_none_is_left_out():
    assert {name for name, *_ in TESTS} == set(shipped_files())


@pytest.mark.parametrize(("name", "settings", "episodes", "least"), TESTS)
def test_a_shipped_policy_drives(name, settings, episodes, least):
    results = evaluate(trial_for(load_driver(name), **settings), episodes)
    assert results.metrics["success_rate"].mean() >= least
