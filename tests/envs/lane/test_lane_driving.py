import math
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium.utils.env_checker import check_env

import tiller.envs  # noqa: F401 (registers the environments)
from tiller.common.errors import UserError
from tiller.envs.core.episode import Outcome
from tiller.envs.evaluation import evaluate, trial_for
from tiller.envs.lane import road
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import PRESETS, vehicle_from_table
from tiller.policies import load_driver

PERIOD_S = 4 / 30
LANE_Y = 0.3 * 0.585  # the eastbound lane of a map's bottom row


def make(count=1, **settings):
    simulator = TASKS["lane"].make_batch(count, threads=1, **settings)
    simulator.reset(seed=0)
    return simulator


def posed(tmp_path, tiles=None, tile=(1, 0), south_m=0.7 * 0.585, heading=0.0, **more):
    plan = {"tiles": tiles or [["straight/E"] * 60], "tile_size": 0.585, "start_tile": list(tile), **more}
    path = tmp_path / "map.yaml"
    path.write_text(yaml.safe_dump(plan | {"start_pose": [[0.1, 0, south_m], heading]}))
    return make(world=str(path), randomization="none")


def run(simulator, policy, steps=450):
    """Each environment's first episode, as it ended or as it stands after these steps."""
    final, live = simulator.state.copy(), np.ones(simulator.num_envs, bool)
    for step in range(steps):
        _, _, terminated, truncated, _ = simulator.drive(np.broadcast_to(policy(step), (len(live), 2)))
        final[live] = simulator.state[live]
        live &= ~(terminated | truncated)
        if not live.any():
            break
    return final, simulator.metrics(final)


def expert(simulator, speed=0.52, cutting=0.0):
    """Steers by the true state, which it reads from the hints."""
    tile_m = simulator.town.tile_m

    def drive(_):
        offset, heading, near, middle, _, _, turn_rate = simulator.hints().T.astype(float)
        near, middle = near * 0.5, middle * math.sqrt(0.5)
        turn_rate = turn_rate * simulator.interface.vehicle.max_turn_radps / 4
        reach = min(speed / 0.52 * 0.585 / tile_m, 1)
        curvature = (1 - reach) * near / 0.25 + reach * (0.55 * (middle - near) + 0.45 * near) / 0.25
        offset = offset * 0.09 - cutting * np.sign(middle)
        wanted = speed / tile_m * (curvature - 4 * offset - 2.2 * heading * 0.5)
        return np.stack([np.full_like(wanted, speed), wanted + 0.55 * (wanted - turn_rate)], axis=1)

    return drive


def test_the_wheels_follow_duckietowns_equations_after_the_delay(tmp_path):
    final, _ = run(posed(tmp_path), lambda _: (0.3, 0.0), steps=3)
    moving_s = 3 * PERIOD_S - 0.15
    assert final["v"][0] == pytest.approx(0.3 * (1 - math.exp(-5 * moving_s)))
    assert final["distance_m"][0] == pytest.approx(
        0.3 * (moving_s - (1 - math.exp(-5 * moving_s)) / 5), rel=0.01
    )
    final, _ = run(posed(tmp_path), lambda _: (0.0, 2.0), steps=3)
    assert final["w"][0] == pytest.approx(2 * (1 - math.exp(-4 * moving_s)))
    assert run(posed(tmp_path), lambda _: (0.6, 2.0), steps=1)[0]["distance_m"][0] == 0


def test_a_saturated_wheel_keeps_the_turn(tmp_path):
    # Duties of 1 and -0.6 settle at 1.5 x 0.4 / 5 m/s and 15 x 1.6 / 4 rad/s.
    final, _ = run(posed(tmp_path), lambda _: (0.6, 6.0), steps=20)
    assert (final["v"][0], final["w"][0]) == pytest.approx((0.12, 6.0), rel=1e-3)


def test_the_targets_are_within_reach_and_the_reward_prefers_them():
    def metrics(**style):
        simulator = make(16)
        return {name: values.mean() for name, values in run(simulator, expert(simulator, **style))[1].items()}

    best = metrics()
    assert best["success_rate"] == 1
    assert best["mean_speed"] > 0.45
    assert best["mean_deviation"] < 0.03
    assert best["mean_survival_time"] == pytest.approx(60)
    assert best["mean_return"] > metrics(speed=0.35)["mean_return"]
    assert best["mean_return"] > metrics(cutting=0.1)["mean_return"]


@pytest.mark.parametrize(
    "policy",
    [
        lambda _: (0, 0),
        lambda _: (0, 5),
        lambda _: (0.1, 4),
        lambda step: (0.5 if step // 5 % 2 == 0 else -0.5, 0),
    ],
    ids=["parking", "spinning", "circling", "rocking"],
)
def test_idling_earns_less_than_slow_driving_and_fails(tmp_path, policy):
    final, idling = run(posed(tmp_path), policy)
    _, driving = run(posed(tmp_path), lambda _: (0.21, 0))
    assert idling["mean_return"][0] < 0.05 * driving["mean_return"][0]
    assert driving["success_rate"][0]
    assert (final["outcome"][0], final["terminated"][0]) == (Outcome.TIMEOUT, False)


def test_the_wrong_lane_earns_nothing_and_is_measured(tmp_path):
    _, metrics = run(posed(tmp_path, south_m=0.3 * 0.585), lambda _: (0.5, 0))
    assert metrics["mean_return"][0] < 0
    assert metrics["mean_deviation"][0] == pytest.approx(0.234)
    assert metrics["mean_wrong_lane_time"][0] == pytest.approx(60)
    assert (metrics["mean_lane_distance"][0], metrics["success_rate"][0]) == (0, False)


def test_turning_round_does_not_make_the_other_lane_right(tmp_path):
    simulator = posed(tmp_path, tile=(30, 0))
    simulator.state["y"], simulator.state["heading"] = 0.585 - LANE_Y, math.pi
    _, metrics = run(simulator, lambda _: (0.4, 0), steps=60)
    assert metrics["mean_lane_distance"][0] == pytest.approx(-metrics["mean_distance"][0], rel=0.01)
    assert metrics["mean_heading_error_deg"][0] == pytest.approx(180)


def test_too_slow_is_no_success(tmp_path):
    assert run(posed(tmp_path), lambda _: (0.19, 0))[0]["outcome"][0] == Outcome.TIMEOUT


def test_a_dead_end_counts_only_in_the_lane(tmp_path):
    tiles = [["straight/E"] * 4]
    assert run(posed(tmp_path, tiles), lambda _: (0.4, 0))[0]["outcome"][0] == Outcome.SUCCESS
    assert run(posed(tmp_path, tiles, south_m=0.2), lambda _: (0.4, 0))[0]["outcome"][0] == Outcome.OFF_COURSE


def test_a_neighbouring_road_is_off_course(tmp_path):
    final, metrics = run(posed(tmp_path, [["straight/E"] * 9] * 2, heading=-0.5), lambda _: (0.4, 0))
    assert (final["outcome"][0], final["terminated"][0]) == (Outcome.OFF_COURSE, True)
    assert final["y"][0] == pytest.approx(0.585, abs=0.02)
    assert metrics["reward/collision"][0] == -4


@pytest.mark.parametrize(("kind", "outcome"), [("duckie", Outcome.COLLISION), ("floor_tag", Outcome.SUCCESS)])
def test_objects_are_solid_and_tags_are_paint(tmp_path, kind, outcome):
    objects = [{"kind": kind, "pos": [3, 0.7], "height": 0.06}]
    final, _ = run(posed(tmp_path, [["straight/E"] * 5], objects=objects), lambda _: (0.6, 0))
    assert final["outcome"][0] == outcome
    if kind == "duckie":
        assert final["x"][0] == pytest.approx(3 * 0.585 - 0.033 - 0.09, abs=0.011)


@pytest.mark.parametrize("turn", road.TURNS)
def test_every_exit_of_a_crossing_is_in_lane(tmp_path, turn):
    arm = ["floor", "floor", "straight/N", "floor"]
    simulator = posed(tmp_path, [arm, ["straight/E", "straight/E", "4way", "straight/E"], arm], tile=(1, 1))
    turn_rate = 0.1 * turn * math.pi / 2 / (0.585 * road.lane_length(turn))

    def policy(step):
        beyond_m = 0.1 * step * PERIOD_S - 0.485
        return 0.1, turn_rate * (0 < beyond_m < 0.585 * road.lane_length(turn))

    final, metrics = run(simulator, policy)
    assert (final["column"][0], final["row"][0]) == (3 - abs(turn), 1 + turn)
    assert (metrics["success_rate"][0], metrics["mean_wrong_lane_time"][0]) == (True, 0)


def test_starts_are_in_the_lane_and_within_30_degrees():
    state = make(300, world="small-loop").state
    assert np.abs(state["offset_m"]).max() < 0.105
    assert 27 < np.degrees(np.abs(state["heading_error"]).max()) <= 30
    assert set(state["turn"]) == set(road.TURNS)


def test_a_larger_steered_vehicle_gets_a_town_that_it_can_drive(tmp_path):
    text = (PRESETS / "duckiebot.toml").read_text().replace('"differential"', '"steered"')
    path = tmp_path / "car.toml"
    path.write_text("wheelbase_m = 0.15\nsteering_lock_deg = 40\n" + text)
    simulator = make(4, vehicle=str(path), world="small-loop")
    assert run(simulator, lambda _: (0, 3), steps=5)[0]["w"].tolist() == [0] * 4
    assert run(simulator, expert(simulator))[1]["success_rate"].all()


def own_vehicle(size_m, pitch_deg=20, **figures):
    camera = {"fov_deg": 90, "height_m": 0.6 * size_m, "pitch_deg": pitch_deg, "x_m": 0.35 * size_m}
    table = {"drive": "differential", "diameter_m": size_m, "period_s": 0.1, "camera": camera}
    return vehicle_from_table(table | figures, Path("own.toml"))


@pytest.mark.parametrize(
    "vehicle",
    [
        own_vehicle(0.05, max_speed_mps=0.15, max_turn_radps=5),
        own_vehicle(0.35, max_speed_mps=0.5, max_turn_radps=0.8),
        own_vehicle(
            4, max_speed_mps=15, max_turn_radps=0.6, drive="steered", wheelbase_m=3, steering_lock_deg=38
        ),
    ],
    ids=["under 0.2 m/s", "slow to turn", "too fast for its steering"],
)
def test_the_pid_succeeds_with_a_users_vehicle(vehicle):
    assert evaluate(trial_for(load_driver("pid", "lane", vehicle)), 1).metrics["success_rate"].all()


@pytest.mark.parametrize(
    ("pitch_deg", "cause"), [(-40, "own sees no road"), (80, "pid needs more of the road")]
)
def test_a_camera_that_misses_the_road_is_refused(pitch_deg, cause):
    with pytest.raises(UserError, match=cause):
        load_driver("pid", "lane", own_vehicle(0.2, pitch_deg, max_speed_mps=0.5, max_turn_radps=3))


def test_episodes_do_not_depend_on_the_batch_and_resume_exactly():
    small, large = make(2), TASKS["lane"].make_batch(40, threads=2)
    large.reset(seed=0)
    for simulator in (small, large):
        run(simulator, lambda _: (0.1, 0.2), steps=4)
    assert np.array_equal(small.observation["frames"], large.observation["frames"][:2])
    resumed = make(40)
    resumed.reset(seed=5)
    resumed.load_state_dict(large.state_dict())
    for _ in range(25):
        one, other = (simulator.drive(np.tile((0.5, 0.5), (40, 1))) for simulator in (large, resumed))
        assert np.array_equal(one[0]["frames"], other[0]["frames"])
        assert np.array_equal(one[1], other[1])
    assert large.state["index"].max() >= 40


def test_gymnasium_accepts_it():
    check_env(gymnasium.make("tiller/Lane-v0", render_mode="rgb_array").unwrapped)
