import numpy as np
import pytest
import yaml

from tiller.envs.lane.motion import HINTS
from tiller.envs.tasks import TASKS

TILE_M = 0.585


def before(tmp_path, kind, gap_m, south=0.7, **settings):
    """At rest in a straight lane, that far from the middle of an object. `south` is across the road."""
    thing = {"kind": kind, "pos": [1 + (0.1 + 0.066 + gap_m) / TILE_M, south]}
    plan = {"tiles": [["straight/E"] * 12], "tile_size": TILE_M, "start_tile": [1, 0], "objects": [thing]}
    path = tmp_path / "map.yaml"
    path.write_text(yaml.safe_dump(plan | {"start_pose": [[0.1, 0, 0.7 * TILE_M], 0]}))
    simulator = TASKS["lane"].make_batch(1, world=str(path), randomization="none", **settings)
    simulator.reset(seed=0)
    return simulator


@pytest.mark.parametrize(("gap_m", "south", "nearness"), [(0.6, 0.7, 0), (0.351, 0.7, 0.5), (0.351, 0.3, 0)])
def test_only_a_thing_in_the_lane_is_near(tmp_path, gap_m, south, nearness):
    simulator = before(tmp_path, "duckie", gap_m + 0.033, south, blocking=0.01)
    assert simulator.hints()[0, HINTS.index("nearness")] == pytest.approx(2.5 * nearness, abs=0.01)


def test_creeping_up_to_it_earns_less_than_waiting(tmp_path):
    def earned(speed):
        simulator = before(tmp_path, "cone", 0.25)
        return sum(simulator.drive([[speed, 0]])[1][0] for _ in range(8))

    assert earned(0.1) < -0.5
    assert earned(0) == pytest.approx(0, abs=1e-4)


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
