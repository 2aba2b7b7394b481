import numpy as np
import pytest

from tiller import policies
from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.envs.vehicles import load_vehicle
from tiller.policies.pilot import load_driver

ANGLES = np.linspace(-np.pi, np.pi, 360, endpoint=False)
both = pytest.mark.parametrize("name", ["apf", "dwa"])


def test_the_view_undoes_the_observation():
    policy = load_driver("apf", vehicle=load_vehicle("turtlebot3"))
    observer = policies.Pilot(policy, period=0.18)._observer
    ranges = np.where(np.isclose(ANGLES, np.radians(45)), 2.0, np.inf)
    view = policy.view(observer.observe(ranges=ranges, angles=ANGLES, goal=(3, -1), velocity=(0.1, 0.5)))
    (seen,) = view.returns[np.abs(view.returns) < 10]
    assert seen == pytest.approx(2 * np.exp(0.25j * np.pi) - 0.032, abs=1e-4)
    figures = [it.item() for it in (view.goal, view.v, view.w, view.period_s)]
    assert figures == pytest.approx([3 * np.exp(-1j), 0.1, 0.5, 0.18], abs=1e-4)


@both
@pytest.mark.parametrize("side", [1, -1])
def test_steers_towards_the_goal_and_away_from_a_post(name, side):
    pilot = policies.load(name)
    ranges = np.full(360, 5.0)
    assert side * pilot.act(ranges=ranges, angles=ANGLES, goal=(3, side), velocity=(0.1, 0))[1] > 0
    pilot.reset()
    ranges[np.abs(ANGLES - side * 0.25) < 0.3] = 0.45
    assert side * pilot.act(ranges=ranges, angles=ANGLES, goal=(3, 0), velocity=(0.1, 0))[1] < 0


@both
@pytest.mark.parametrize(("vehicle", "rate"), [("usv", 1), ("usv", 5), ("turtlebot3", 5), ("jackal", 10)])
def test_crosses_the_field(name, vehicle, rate):
    result = summarize(
        evaluate(trial_for(load_driver(name, vehicle=load_vehicle(vehicle)), rate=rate), 60).metrics
    )
    assert result["success_rate"] >= 0.9
    assert result["collision_rate"] <= 0.05


@both
def test_an_episode_does_not_depend_on_its_batch(name):
    trial = trial_for(load_driver(name))
    few, many = (evaluate(trial, 12, batch=batch).metrics["mean_distance"] for batch in (5, 12))
    np.testing.assert_allclose(few, many, rtol=1e-4)


@both
def test_allows_for_the_lag_of_a_fast_vehicle(name):
    figures = {"length_m": 1.0, "width_m": 0.7, "max_speed_mps": 3.0, "max_turn_radps": 0.8, "lag_s": 0.5}
    policy = load_driver(name, vehicle=load_vehicle("jackal").model_copy(update=figures))
    assert summarize(evaluate(trial_for(policy), 60).metrics)["collision_rate"] <= 0.1
