"""The shipped boat policies in a user's own loop."""

import math

import gymnasium
import numpy as np
import pytest

from tiller import policies
from tiller.common.errors import UserError
from tiller.envs.navigate.observation import NavigateObserver

ANGLES = np.linspace(-math.pi, math.pi, 360, endpoint=False)
READINGS = {"ranges": np.full(360, 2.0), "angles": ANGLES, "goal": (3.0, 0.2), "velocity": (0.05, 0.0)}


def sector_ranges(**changes):
    observer = NavigateObserver(policies.load("usv-lidar").interface, 1.0)
    return 0.405 / observer.observe(**READINGS | changes)["lidar"][0] - 0.405


@pytest.mark.parametrize("name", ["usv", "usv-lidar"])
def test_act_gives_the_commands_of_batched_evaluation(name):
    pilot, policy = policies.load(name), policies.load_driver(name)
    envs = gymnasium.make_vec("tiller/Navigate-v0", randomization="none", **pilot.interface.options)
    observation, _ = envs.reset(seed=1)
    policy.reset(np.ones(1, bool))
    env = envs.state[0]
    while not env["outcome"]:
        to_x, to_y = env["goal_x"] - env["x"], env["goal_y"] - env["y"]
        command = pilot.act(
            ranges=envs.true_ranges(0, envs.angles),
            angles=envs.angles,
            goal=(math.hypot(to_x, to_y), math.atan2(to_y, to_x) - env["heading"]),
            velocity=(env["v"], env["w"]),
            image=observation["image"][0].repeat(4, 0).repeat(5, 1) if name == "usv" else None,
        )
        assert command == pytest.approx(policy.act(observation)[0], abs=1e-5)
        observation = envs.drive([command])[0]
    assert env["steps"] > 30


def test_beams_are_read_by_angle_in_any_order_and_convention():
    ranges = np.random.default_rng(0).uniform(0.5, 5, 360)
    angles = ANGLES + 0.002
    order = np.random.default_rng(1).permutation(360)
    expected = ranges[90:270].reshape(20, 9).min(axis=1)
    np.testing.assert_allclose(sector_ranges(ranges=ranges, angles=angles), expected, rtol=1e-5)
    shuffled = sector_ranges(ranges=ranges[order].tolist(), angles=angles[order] % (2 * math.pi))
    np.testing.assert_allclose(shuffled, expected, rtol=1e-5)


def test_one_beam_of_a_thin_post_on_the_left_is_not_lost():
    ranges = np.full(360, 2.0)
    ranges[180 + 50] = 0.4
    assert sector_ranges(ranges=ranges) == pytest.approx([2] * 15 + [0.4] + [2] * 4, rel=1e-5)


@pytest.mark.parametrize(
    ("value", "read"),
    [(0, 5.6), (math.nan, 5.6), (math.inf, 5.6), (81.9, 5.6), (0.007, 5.6), (-math.inf, 5.6)],
)
def test_special_ranges_follow_rep_117(value, read):
    # What is nearer than this lidar's 2 cm is the boat itself.
    assert sector_ranges(ranges=np.full(360, value)) == pytest.approx([read] * 20, rel=1e-4)


def test_a_sparse_lidar_lends_beams_to_empty_sectors():
    read = sector_ranges(ranges=np.arange(1, 11) / 2, angles=np.radians(np.arange(-81, 82, 18) + 0.1))
    assert read == pytest.approx(np.arange(1, 11).repeat(2) / 2, rel=1e-5)


@pytest.mark.parametrize(
    "changes", [{"goal": (0.29, 1.0)}, {"ranges": np.zeros(360)}, {"ranges": np.full(360, math.nan)}]
)
def test_it_stops_at_the_goal_and_when_blind(changes):
    pilot = policies.load("usv-lidar")
    assert pilot.act(**READINGS)[0] > 0
    assert pilot.act(**READINGS | changes) == (0, 0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"angles": np.linspace(0, math.pi, 360)}, "no beam near -?90 degrees"),
        ({"angles": np.degrees(ANGLES)}, "radians"),
        ({"angles": np.radians(np.r_[-90:-20:180j, 20:90:180j])}, "no beam near 0 degrees"),
        ({"angles": np.radians(np.linspace(-74, 74, 360))}, "no beam near -?90 degrees"),
        ({"ranges": np.full(360, 220)}, "must be in metres"),
        ({"goal": (3, 30)}, "bearing is 30; it must be in radians"),
        ({"ranges": np.ones(10)}, "one length"),
        ({"goal": (math.nan, 0)}, "goal must be finite"),
        ({"velocity": 0.1}, "velocity must be 2"),
        ({"speed": 0.1}, "takes ranges, angles, goal, velocity"),
        ({"image": None}, "needs image="),
        ({"image": np.zeros((30, 30, 3))}, "uint8"),
    ],
)
def test_bad_readings_name_their_cause(changes, cause):
    with pytest.raises(UserError, match=cause):
        policies.load("usv").act(**READINGS | {"image": np.zeros((48, 64, 3), np.uint8)} | changes)


def test_the_period_must_be_one_that_it_trained_on():
    assert policies.load("usv").period == 1 and policies.load("usv", period=0.2).period == 0.2
    with pytest.raises(UserError, match=r"0\.2 to 1\.2 s"):
        policies.load("usv", period=0.05)
