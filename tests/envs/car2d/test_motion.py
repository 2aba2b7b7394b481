import math
import sys

import numpy as np
import pytest

from tests.envs.car2d.car_drivers import GapFollower, Stopped, Swerver, score, started
from tiller.common.errors import UserError
from tiller.envs.car2d.state import REWARD_TERMS
from tiller.envs.core.episode import Outcome

BOTH = pytest.mark.parametrize("physics", ["fast", "full"])


def empty_field(count=1, **settings):
    simulator = started(count, world="open", **{"rate": 30} | settings)
    simulator.state["shape_count"], simulator.state["finish_x"], simulator.state["deadline_s"] = 0, 99, 99
    return simulator


def hold(simulator, controls, steps):
    for _ in range(steps):
        simulator.drive_raw(np.tile(controls, (simulator.num_envs, 1)))
    return simulator.state.copy()


def test_choices_are_in_their_documented_order():
    choices = started().interface.choices
    assert len(choices) == 73 * 4
    assert choices[0 * 4 + 1] == (0, 0, 1)
    assert choices[1 * 4 + 2] == pytest.approx((math.radians(2.5), 1, 0))
    assert choices[37 * 4] == pytest.approx((math.radians(-2.5), 0, 0))
    assert choices[72 * 4 + 3] == pytest.approx((-math.pi / 2, 1, 1))


@BOTH
def test_top_speed_and_stopping_distances(physics):
    for controls, expected_m in [((0, 0, 0), 1.2**2 / (2 * 0.5)), ((0, 1, 1), 1.2**2 / (2 * 3.5))]:
        simulator = empty_field(physics=physics, randomization="none")
        cruising = hold(simulator, (0, 1, 0), 120)[0]
        stopped = hold(simulator, controls, 90)[0]
        assert (cruising["speed"], stopped["speed"]) == pytest.approx((1.2, 0), abs=0.005)
        assert stopped["x"] - cruising["x"] == pytest.approx(expected_m + 1.2 * 0.04, abs=0.015)


@BOTH
def test_full_left_lock_turns_on_the_geometric_circle(physics):
    simulator = empty_field(physics=physics, randomization="none")
    before, after = hold(simulator, (1, 0.35, 0), 90)[0], hold(simulator, (1, 0.35, 0), 15)[0]
    radius_m = (after["distance_m"] - before["distance_m"]) / (after["heading"] - before["heading"])
    assert radius_m == pytest.approx(math.hypot(0.17 / math.tan(math.radians(30)), 0.085), rel=0.04)


@BOTH
def test_a_halted_car_stays_where_it_is(physics):
    simulator = empty_field(physics=physics)
    simulator.halt()
    assert hold(simulator, (0, 0, 0), 5)["distance_m"] == pytest.approx(0, abs=1e-6)


def test_the_fast_physics_cover_the_box2d_car():
    def responses(physics, count):
        simulator = empty_field(count, physics=physics)
        cruising = hold(simulator, (0, 1, 0), 60)
        turned = hold(simulator, (0.5, 1, 0), 10)
        stopped = hold(simulator, (0, 0, 1), 20)
        turn, shift = turned["heading"] - cruising["heading"], turned["y"] - cruising["y"]
        return np.array([cruising["speed"], turn, shift, stopped["distance_m"] - turned["distance_m"]])

    fast, full = responses("fast", 1000), responses("full", 30)
    assert (fast.min(axis=1) < full.min(axis=1)).all() and (full.max(axis=1) < fast.max(axis=1)).all()


@pytest.mark.parametrize("rate", [20, 90])
def test_a_heading_is_tracked_and_reckoned_with_no_edges(rate):
    simulator = empty_field(8, physics="full", rate=rate)
    for heading in (0.5, 0.0):
        for _ in range(rate):
            simulator.drive(np.tile((heading, 1, 0), (8, 1)))
        assert simulator.state["heading"] == pytest.approx(heading, abs=0.07)
    assert simulator.state["belief"]["y"] == pytest.approx(simulator.state["y"], abs=0.08)


def test_rates_span_20_to_90_and_favour_the_low_end():
    rates = 1 / started(2000).state["period_s"]
    assert (rates.min(), rates.max()) == pytest.approx((20, 90), abs=0.5) and np.median(rates) < 35


def test_the_return_does_not_depend_on_the_rate():
    slow, quick = (score(GapFollower(), 10, world="gap", physics="fast", rate=rate) for rate in (20, 90))
    for term in REWARD_TERMS:
        assert slow[f"reward/{term}"] == pytest.approx(quick[f"reward/{term}"], abs=0.05)


def test_passing_earns_more_than_stopping_or_crashing():
    passed, stopped, crashed = (
        score(policy, 10, world="single", physics="fast") for policy in (GapFollower(), Stopped(), Swerver(0))
    )
    assert passed["reward/avoidance"] == 2 and crashed["reward/collision"] == -3
    assert passed["mean_return"] > 2 and max(stopped["mean_return"], crashed["mean_return"]) < 0


def test_in_the_first_lesson_contact_is_charged_once_and_the_drive_goes_on():
    simulator = started(lesson=0)
    while not (env := simulator.state[0])["terminated"]:
        simulator.step(np.array([2]))
    totals = dict(zip(REWARD_TERMS, env["term_totals"], strict=True))
    assert env["x"] >= env["finish_x"] and env["outcome"] == Outcome.COLLISION
    assert (totals["collision"], totals["time"], totals["clearance"]) == (-3, 0, 0)


@pytest.mark.parametrize(
    ("world", "y", "outcome"),
    [
        ("single", 0.49, "SUCCESS"),
        ("single", 0.51, "OFF_COURSE"),
        ("open", 0.59, "SUCCESS"),
        ("open", 0.61, "OFF_COURSE"),
    ],
)
def test_where_a_drive_may_end(world, y, outcome):
    simulator = started(world=world, randomization="none")
    simulator.state["x"], simulator.state["y"] = simulator.state["finish_x"], y
    assert hold(simulator, (0, 1, 0), 1)["outcome"] == Outcome[outcome]


@pytest.mark.parametrize("settings", [{"physics": "fast"}, {"physics": "full"}, {"perception": "camera"}])
def test_a_resume_is_exact_whatever_is_drawn_meanwhile(settings):
    actions = np.random.default_rng(0).integers(0, 73, (60, 2)) * 4 + 2
    first, second = started(2, rate=20, **settings), started(2, seed=9, rate=20, **settings)
    for action in actions[:15]:
        first.step(action)
    second.load_state_dict(first.state_dict())
    assert first.draw(0).shape == (400, 640, 3) and len(first.infrared(1)) == 2
    for action in actions[15:]:
        np.testing.assert_equal(first.step(action), second.step(action))
    assert first.state["index"].max() > 1


def test_an_episode_does_not_depend_on_the_batch():
    small, large = started(2), started(600)
    for _ in range(10):
        few, many = small.step(np.full(2, 10))[0], large.step(np.full(600, 10))[0]
    np.testing.assert_equal(few, {name: part[:2] for name, part in many.items()})


def test_only_the_full_physics_need_box2d(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    assert started().step(np.array([2]))[1][0] > 0
    with pytest.raises(UserError, match="needs Box2D"):
        started(physics="full")
