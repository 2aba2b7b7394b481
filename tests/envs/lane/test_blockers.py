import numpy as np
import pytest
import yaml

from tiller.envs.core.episode import Outcome
from tiller.envs.tasks import TASKS
from tiller.policies import load, load_driver
from tiller.policies.pilot import Pilot

TILE_M = 0.585


def before(tmp_path, kind, gap_m, south=0.7):
    """At rest in a straight lane, that far from the middle of an object. `south` is across the road."""
    thing = {"kind": kind, "pos": [1 + (0.1 + 0.066 + gap_m) / TILE_M, south]}
    plan = {"tiles": [["straight/E"] * 12], "tile_size": TILE_M, "start_tile": [1, 0], "objects": [thing]}
    path = tmp_path / "map.yaml"
    path.write_text(yaml.safe_dump(plan | {"start_pose": [[0.1, 0, 0.7 * TILE_M], 0]}))
    simulator = TASKS["lane"].make_batch(1, world=str(path), randomization="none")
    simulator.reset(seed=0)
    return simulator


@pytest.mark.parametrize(("gap_m", "south", "nearness"), [(0.6, 0.7, 0), (0.351, 0.7, 0.5), (0.351, 0.3, 0)])
def test_only_a_thing_in_the_lane_is_near(tmp_path, gap_m, south, nearness):
    simulator = before(tmp_path, "duckie", gap_m + 0.033, south)
    assert simulator.state["nearness"][0] == pytest.approx(nearness, abs=0.01)


def test_blockers_come_and_go_in_the_share_of_episodes_asked_for():
    simulator = TASKS["lane"].make_batch(32, world="straight", randomization="none", blocking=0.5)
    simulator.reset(seed=0)
    near = []
    for _ in range(90):
        wanted = np.stack(
            [0.4 * (simulator.state["nearness"] == 0), -3 * simulator.state["heading_error"]], axis=1
        )
        simulator.drive(wanted)
        near.append(simulator.state["nearness"] > 0)
    first, cleared = simulator.state["index"] < 32, (np.diff(np.array(near, int), axis=0) < 0).any(axis=0)
    blocked = simulator.state["blocked"]
    assert 8 < blocked.sum() < 24
    assert cleared[first & blocked].mean() > 0.7
    assert not cleared[first & ~blocked].any()


@pytest.mark.parametrize("kind", ["duckie", "cone"])
def test_the_shipped_policy_stops_short_and_goes_on_when_the_way_clears(tmp_path, kind):
    simulator, policy = before(tmp_path, kind, 1.5), load_driver("lane")
    policy.reset(np.ones(1, bool))

    def drive(steps):
        for _ in range(steps):
            simulator.drive(policy.act(simulator.observation))
            assert simulator.state["outcome"][0] == Outcome.NONE
        return simulator.state["v"][0]

    assert abs(drive(120)) < 0.05
    assert 1.0 < simulator.state["lane_distance_m"][0] < 1.45
    simulator.parts["x"] = -10
    assert drive(12) > 0.4


def test_a_driver_that_only_answers_zeros_is_not_waiting(tmp_path):
    driver = load_driver("pid", "lane")
    driver.act = lambda _: np.zeros((1, 2))
    pilot = Pilot(driver)
    assert pilot.act(image=before(tmp_path, "duckiebot", 1.5).photograph(0, 320, 240)) == (0, 0)
    assert not pilot.waiting and pilot.reason is None


def test_a_pilot_says_what_it_waits_for(tmp_path):
    simulator, pilot = before(tmp_path, "duckiebot", 1.5), load("lane")

    def drive(steps):
        for _ in range(steps):
            command = pilot.act(image=simulator.photograph(0, 320, 240))
            simulator.drive(np.array([command]))
        return command

    assert drive(90) == (0, 0)
    assert pilot.waiting and pilot.reason == "something is in the lane ahead"
    simulator.parts["x"] = -10
    assert drive(12)[0] > 0.1
    assert not pilot.waiting and pilot.reason is None
