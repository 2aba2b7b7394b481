from dataclasses import replace

import numpy as np
import pytest

from tiller.envs import evaluation
from tiller.envs.core.episode import Outcome
from tiller.envs.evaluation import evaluate, judge, replay, trial_for
from tiller.policies import load_driver


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("navigate", {"world": "pool-moving", "physics": "full"}),
        ("car2d", {"physics": "fast"}),
        ("line", {"world": "random"}),
        ("lane", {"world": "loops"}),
    ],
)
def test_a_replay_ends_exactly_where_the_episode_did(task, settings):
    trial = trial_for(load_driver("random", task), seed=4, **settings)
    simulator = trial.simulator(1)
    for trace in reversed(evaluate(trial, 3, trace=True).traces):
        assert list(replay(simulator, trial.seed, trace)) == [False] * trace.final["steps"] + [True]
        for name in ("index", "x", "y", "time_s", "outcome"):
            assert simulator.state[0][name] == trace.final[name]


def test_episodes_are_the_same_however_they_are_grouped(monkeypatch):
    trial = trial_for(load_driver("apf"), world="pool-moving", physics="full")
    whole = judge(trial, 12, traced=12)
    failed = [trace.episode for trace in whole.traces if trace.outcome != Outcome.SUCCESS]
    assert failed == np.flatnonzero(~whole.metrics["success_rate"]).tolist() and len(failed) > 2
    monkeypatch.setattr(evaluation, "TRACED_AT_ONCE", 5)
    parts = judge(trial, 12, traced=1, traced_failures=2)
    np.testing.assert_equal(parts.metrics, whole.metrics)
    assert [trace.episode for trace in parts.traces] == sorted({0, *failed[:2]})
    later = judge(replace(trial, first_episode=10), 2)
    np.testing.assert_equal(later.metrics, {name: it[10:] for name, it in whole.metrics.items()})


def test_a_trip_that_fails_in_either_physics_has_no_lateral_error():
    trial = trial_for(load_driver("apf"), world="pool-moving", physics="full")
    hard = judge(trial, 12).metrics
    cheap = evaluate(replace(trial, options=replace(trial.options, physics="fast")), 12).metrics
    arrived = hard["success_rate"] & cheap["success_rate"]
    assert 0 < arrived.sum() < 12
    assert (np.isfinite(hard["lateral_error"]) == arrived).all()
