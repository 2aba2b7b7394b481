import numpy as np
import pytest

from tiller import policies
from tiller.benchmarks.tune_controllers import CONTROLLERS
from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.envs.vehicles import load_vehicle

ANGLES = np.linspace(-np.pi, np.pi, 360, endpoint=False)
each = pytest.mark.parametrize("name", CONTROLLERS)


def controller(name, vehicle=None):
    return CONTROLLERS[name][0]("navigate", vehicle)


def test_the_view_is_the_raw_scan_from_where_a_command_takes_hold():
    policy = controller("apf", vehicle=load_vehicle("jackal"))
    observer = policies.Pilot(policy)._observer
    angles = policy.lidar.ray_angles()
    ranges = np.where(np.arange(720) == 482, 2.0, np.inf)
    readings = observer.observe(ranges=ranges, angles=angles, goal=(3, -1), velocity=(1, 0))
    view = policy.view(readings, np.array([0]))
    (seen,) = view.returns[np.abs(view.returns) < 10]
    # Nothing has been sent, so it brakes through its delay: 0.1 s from 1 m/s at 4 m/s2.
    assert seen == pytest.approx(2 * np.exp(1j * angles[482]) + 0.055 - 0.08, abs=1e-4)
    assert (view.goal.item(), view.velocity[0].item()) == pytest.approx(
        (3 * np.exp(-1j) - 0.08, 0.6), abs=1e-4
    )


@each
@pytest.mark.parametrize("side", [1, -1])
def test_steers_towards_the_goal_and_away_from_a_post(name, side):
    pilot = policies.Pilot(controller(name, load_vehicle("turtlebot3")))
    ranges = np.full(360, 5.0)
    assert side * pilot.act(ranges=ranges, angles=ANGLES, goal=(3, side), velocity=(0.1, 0))[1] > 0
    pilot.reset()
    ranges[np.abs(ANGLES - side * 0.25) < 0.3] = 0.45
    turns = [pilot.act(ranges=ranges, angles=ANGLES, goal=(3, 0), velocity=(0.1, 0))[1] for _ in range(4)]
    assert side * turns[-1] < 0


@each
@pytest.mark.parametrize(
    ("vehicle", "rate"), [("usv", 1), ("turtlebot3", 5), ("jackal", 10), ("racecar", 10)]
)
def test_crosses_the_field(name, vehicle, rate):
    result = summarize(
        evaluate(trial_for(controller(name, vehicle=load_vehicle(vehicle)), rate=rate), 20).metrics
    )
    assert result["success_rate"] >= 0.85
    assert result["collision_rate"] <= 0.05


@each
def test_an_episode_does_not_depend_on_its_batch(name):
    trial = trial_for(controller(name))
    few, many = (evaluate(trial, 12, batch=batch).metrics["mean_distance"] for batch in (5, 12))
    np.testing.assert_allclose(few, many, rtol=1e-4)


@each
def test_allows_for_the_lag_of_a_fast_vehicle(name):
    figures = {"length_m": 1.0, "width_m": 0.7, "max_speed_mps": 3.0, "max_turn_radps": 0.8, "lag_s": 0.5}
    policy = controller(name, vehicle=load_vehicle("jackal").model_copy(update=figures))
    assert summarize(evaluate(trial_for(policy), 20).metrics)["collision_rate"] <= 0.1


@each
def test_a_car_backs_away_from_a_wall_that_it_cannot_steer_round(name):
    pilot = policies.Pilot(controller(name, load_vehicle("racecar")))
    ranges = np.where(np.cos(ANGLES) > 0.1, 0.3 / np.cos(ANGLES), np.inf)
    commands = [pilot.act(ranges=ranges, angles=ANGLES, goal=(3, 1.5), velocity=(0, 0)) for _ in range(8)]
    assert any(v < 0 and w for v, w in commands)
