"""The plain world, the mix, arrival, and drifting obstacles."""

import copy
import pickle

import numpy as np
import pytest

from tests.envs.navigate.staging import boxes_world, started
from tiller import policies
from tiller.envs.core.episode import Outcome
from tiller.envs.evaluation import evaluate, trial_for
from tiller.envs.navigate.worlds import plain


@pytest.fixture(scope="module")
def mix():
    return started(1500, vehicle="jackal", world="mix", spread=1.0, raw_readings=True)


def test_plain_places_come_in_mirrored_pairs_of_the_stated_sizes():
    envs = started(1600, vehicle="turtlebot3", world="plain")
    state, shapes = envs.state, envs.shapes
    left, right = state[::2], state[1::2]
    np.testing.assert_allclose(left["goal_y"] - left["y"], right["y"] - right["goal_y"], atol=1e-9)
    np.testing.assert_allclose(left["heading"], -right["heading"])
    nearness = envs.observation["lidar"]
    assert np.quantile(np.abs(nearness[::2] - nearness[1::2, ::-1]), 0.999) < 0.05
    widths = np.hypot(state["goal_x"] - state["x"], state["goal_y"] - state["y"]) / 0.25
    assert 115 < widths[state["kind"] == plain.EMPTY].max() <= 120
    assert np.quantile(widths[state["kind"] == plain.NEAR], [0, 1]) == pytest.approx([2.5, 5], abs=0.1)
    doors = shapes[state["kind"] == plain.DOOR]
    gaps = (np.abs(doors["y"][:, 1] - doors["y"][:, 0]) - doors["half_y"][:, :2].sum(axis=1)) / 0.25
    assert np.quantile(gaps, [0, 1]) == pytest.approx([2, 4], abs=0.15)
    assert (
        started(16, seed=1, vehicle="turtlebot3", world="plain").state["goal_x"] != state["goal_x"][:16]
    ).all()


def test_the_swept_scan_agrees_with_casting_each_ray(mix):
    mix.state["range_noise_m"] = mix.state["dropout"] = 0
    mix.sense(slice(None), mix.observation)
    swept = np.minimum(mix.ranges[:200], 30)
    cast = np.array([mix.true_ranges(index, mix.angles) for index in range(200)])
    assert (np.abs(swept - cast) > 0.01).mean() < 2e-4  # rays that graze a corner


def test_the_mix_varies_the_drive_within_the_ranges_that_a_policy_records(mix):
    assert mix.interface.ranges["delay_s"] == (0, 0.6)
    for name, (low, high) in mix.interface.ranges.items():
        drawn = mix.state["drive"][name]
        assert low <= drawn.min() and drawn.max() <= high and np.ptp(drawn) > 0.8 * (high - low), name
    assert np.bincount(mix.state["kind"]) / 1500 == pytest.approx([0.43, 0.12, 0.45], abs=0.04)


def test_no_episode_of_the_mix_starts_in_contact(mix):
    assert not mix.drive(np.zeros((1500, 2)))[2].any()


@pytest.mark.parametrize(("goal_x", "outcome"), [(0.3, Outcome.COLLISION), (-0.3, Outcome.SUCCESS)])
def test_a_goal_behind_a_wall_is_not_reached(tmp_path, goal_x, outcome):
    envs = started(
        vehicle="jackal", world=boxes_world(tmp_path, (0, 0, 0.1, 8)), start=(-2, 0), goal=(goal_x, 0)
    )
    while not envs.state["outcome"][0]:
        envs.drive([[0.3, 0]])
    assert envs.state["outcome"][0] == outcome


def test_a_pilot_arrives_only_in_sight_of_its_goal_and_within_its_radius():
    angles = np.radians(np.linspace(-135, 135, 720))
    wall = np.where(np.abs(angles) < 1, 0.3 / np.cos(angles), np.inf)

    def reason(ranges, distance_m, **settings):
        pilot = policies.load("jackal", **settings)
        pilot.act(ranges=ranges, angles=angles, goal=(distance_m, 0), velocity=(0, 0))
        return pilot.reason

    assert "arrived" in reason(wall + 1, 0.6) and reason(wall, 0.6) is None
    assert reason(wall + 1, 0.6, goal_radius=0.25) is None and "arrived" in reason(
        wall + 1, 0.2, goal_radius=0.25
    )


@pytest.mark.parametrize("world", ["field", "scene2", "scene4", "tour", "channel1"])
def test_every_obstacle_drifts_and_keeps_its_shape(world):
    envs = started(20, world=world, drifting=1.0, rate=1)
    envs.state["x"] += 50
    before = envs.shapes[:, : envs.state["shape_count"][0]].copy()
    for _ in range(60):
        envs.drive(np.zeros((20, 2)))
    after = envs.shapes[:, : before.shape[1]]
    moved = after["x"] - before["x"] + 1j * (after["y"] - before["y"])
    assert np.median(np.abs(moved), axis=0).min() > 0.2
    assert np.abs(moved - np.roll(moved, 1, axis=1))[before["attached"]].max(initial=0) < 1e-3


@pytest.mark.parametrize("world", ["field", "tour"])
def test_no_path_is_shorter_than_a_straight_line(world):
    ratios = evaluate(trial_for(policies.load_driver("usv-lidar"), world=world), 50).metrics["path_ratio"]
    assert 1 <= np.nanmin(ratios) < 1.25


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_a_copied_simulator_goes_on_as_the_original(copier):
    envs = started(8, vehicle="jackal", world="crowd", observe_surroundings=True)
    twin = copier(envs)
    for _ in range(120):
        ours, theirs = (it.drive(np.tile([2.0, 0.0], (8, 1)))[0] for it in (envs, twin))
    assert (twin.state == envs.state).all() and envs.state["index"].max() >= 8
    np.testing.assert_array_equal(ours["ways"], theirs["ways"])
