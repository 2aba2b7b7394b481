import gymnasium
import numpy as np
import pytest
import shapely
from gymnasium.utils.env_checker import check_env

from tiller.common.errors import UserError
from tiller.envs.evaluation import evaluate, play, trial_for
from tiller.envs.line.options import LineOptions
from tiller.envs.line.reward import reward_surface
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle
from tiller.policies import load_driver

make = TASKS["line"].make_batch


def pid(vehicle="f1"):
    return load_driver("pid", "line", load_vehicle(vehicle))


@pytest.fixture
def straight(tmp_path):
    """A car on the line, 100 m along a straight of 400 m that runs along x."""
    path = tmp_path / "square.csv"
    path.write_text("0,0\n400,0\n400,400\n0,400\n")

    def place(aside_m=0.0, **options):
        simulator = make(1, world=str(path), randomization="none", **options)
        simulator.reset(seed=0)
        env = simulator.state[0]
        env["first"] = 0
        line = simulator.centre_line(0)
        env["station"] = np.linalg.norm(line - (-100, 200), axis=1).argmin()
        env["x"], env["y"] = line[env["station"]] + (0, aside_m)
        env["heading"], env["cos"], env["sin"], env["past_station_m"] = 0, 1, 0, 0
        assert line[env["station"] + 1, 0] > env["x"]
        return simulator, env

    return place


def hold(simulator, v, w, steps=1):
    return [simulator.drive([[v, w]]) for _ in range(steps)][-1]


@pytest.mark.parametrize("options", [{}, {"state": "binned", "actions": "three", "reward": "stepped"}])
def test_gymnasium_accepts_it(options):
    check_env(gymnasium.make("tiller/FollowLine-v0", **options).unwrapped, skip_render_check=True)


@pytest.mark.parametrize("rate", [20, 10, 4, 50])
def test_the_car_waits_50_ms_then_accelerates_at_its_limit(straight, rate):
    simulator, env = straight(rate=rate)
    hold(simulator, 10, 0, rate)
    assert env["v"] == pytest.approx(8 * 0.95)
    assert env["progress_m"] == pytest.approx(4 * 0.95**2, abs=1e-3)


def test_grip_limits_the_turn_rate(straight):
    simulator, env = straight()
    hold(simulator, 10, 0, 30)
    hold(simulator, 10, 2, 2)
    assert env["heading"] == pytest.approx(1.2 * 0.05)


def test_a_steered_car_keeps_to_its_lock(straight):
    simulator, env = straight(vehicle="picar")
    hold(simulator, 0.12, 4, 25)
    assert env["v"] / env["w"] == pytest.approx(0.17 / np.tan(np.radians(30)), rel=0.01)


def test_leaving_the_line_terminates_with_a_penalty(straight):
    simulator, env = straight(aside_m=0.49)
    assert not hold(simulator, 2, 0, 20)[2][0]
    while not (step := hold(simulator, 2, 1))[2][0]:
        pass
    assert 0.5 < env["deviation_m"] < 0.53
    assert step[1][0] == pytest.approx(-10, abs=0.1)


def test_offsets_follow_the_original_camera(straight):
    readings = hold(straight(aside_m=-0.14)[0], 1, 0)[0]
    rows = np.array([3, 15, 30, 45, 50, 70, 100, 120, 150, 190])
    np.testing.assert_allclose(readings["offsets"][0], 0.1 / (32 / (rows + 0.5)), atol=1e-3)


def test_a_lost_row_reads_as_unseen_and_not_as_far_left(straight):
    readings = hold(straight(aside_m=0.4)[0], 1, 0)[0]
    assert readings["seen"][0].tolist() == [1] * 6 + [0] * 4
    assert not readings["offsets"][0, 6:].any()


@pytest.mark.parametrize(("aside_m", "seen_bin", "lost_bin"), [(0.1, 3, 0), (-0.18, 14, 17)])
def test_a_lost_line_has_a_bin_for_each_side(straight, aside_m, seen_bin, lost_bin):
    simulator, env = straight(aside_m, state="binned", row=150)
    assert np.flatnonzero(hold(simulator, 1, 0)[0]["bin"][0]).tolist() == [seen_bin]
    env["y"] += 0.25 * np.sign(aside_m)
    assert np.flatnonzero(hold(simulator, 1, 0)[0]["bin"][0]).tolist() == [lost_bin]


def test_the_rewards_give_worked_numbers():
    stepped = reward_surface(LineOptions(reward="stepped"), [0.2, -0.3, 0.9, 0.95], 6, 0)
    assert stepped.tolist() == [100, 50, 10, 0]
    proximity = reward_surface(LineOptions(reward="proximity", turn_limit=1.5), 0.2, 5.5, -0.75)
    assert proximity == pytest.approx((0.7 * 0.8 + 0.3 * 0.5 * 0.8) * 0.5)
    assert reward_surface(LineOptions(), 0.25, 8, 1) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("progress", 0.4 * (1 - 0.14 / 0.5)),
        ("stepped", 100),
        ("proximity", (0.7 + 0.3 / 3) * (1 - 0.1 * (70.5 + 100.5 + 150.5) / 3 / 32)),
    ],
)
def test_the_simulator_pays_them(straight, reward, expected):
    assert hold(straight(-0.14, reward=reward)[0], 4, 0, 20)[1][0] == pytest.approx(expected, abs=1e-3)


def test_deviation_is_the_distance_to_the_centre_line():
    trial = trial_for(pid(), world="many-curves")
    simulator = trial.simulator(1)
    for _ in play(trial, simulator):
        env, line = simulator.state[0], shapely.LinearRing(simulator.centre_line(0))
        assert env["deviation_m"] == pytest.approx(line.distance(shapely.Point(env["x"], env["y"])), abs=1e-4)


@pytest.mark.parametrize(
    ("actions", "speed", "succeeds"), [("continuous", 3.2, True), ("nine", 2.8, False), ("three", 2.2, True)]
)
def test_a_finished_lap_truncates_and_succeeds_if_fast_enough(actions, speed, succeeds):
    simulator, policy = make(1, world="many-curves", randomization="none", actions=actions), pid()
    readings, _ = simulator.reset(seed=0)
    policy.reset(np.ones(1, bool))
    terminated = truncated = [False]
    while not (terminated[0] or truncated[0]):
        readings, _, terminated, truncated, info = simulator.drive([[speed, policy.act(readings)[0, 1]]])
    metrics = simulator.metrics(simulator.state)
    assert (terminated[0], info["is_success"][0], metrics["completion"][0]) == (False, succeeds, 1)
    assert metrics["lap_time"][0] == pytest.approx(287 / speed, rel=0.04)


def test_an_unfinished_lap_has_no_time():
    metrics = evaluate(trial_for(load_driver("random", "line")), 8).metrics
    assert np.isnan(metrics["lap_time"]).all()
    assert (metrics["completion"] < 0.2).all()


@pytest.mark.parametrize("vehicle", ["f1", "picar"])
@pytest.mark.parametrize(("world", "share"), [("simple", 1), ("many-curves", 1), ("random", 0.65)])
def test_the_pid_laps_quickly(vehicle, world, share):
    metrics = evaluate(trial_for(pid(vehicle), world=world), 64).metrics
    assert metrics["success_rate"].mean() >= share
    assert metrics["mean_speed"].mean() > 0.55 * load_vehicle(vehicle).max_speed_mps


def test_an_episode_does_not_depend_on_its_batch():
    trial = trial_for(pid(), world="random", randomization="full")
    np.testing.assert_equal(evaluate(trial, 6, batch=2).metrics, evaluate(trial, 6).metrics)


def test_a_resume_is_exact():
    first, second = make(16), make(16)
    first.reset(seed=1)
    actions = np.random.default_rng(0).uniform(-1, 1, (120, 16, 2))
    for action in actions[:60]:
        first.step(action)
    second.load_state_dict(first.state_dict())
    for action in actions[60:]:
        np.testing.assert_equal(first.step(action), second.step(action))


def test_drawing_shows_the_line_and_changes_nothing():
    simulator = make(1, randomization="none")
    simulator.reset(seed=0)
    before = simulator.state.tobytes()
    assert (simulator.draw(0)[:, :480] == (205, 28, 34)).all(axis=2).sum() > 1000
    assert simulator.state.tobytes() == before


@pytest.mark.parametrize(
    ("radius_m", "vehicle", "said"), [(0.3, "f1", True), (0.7, "f1", False), (0.2, "picar", True)]
)
def test_a_bend_that_the_car_cannot_take_is_named_once(tmp_path, capsys, radius_m, vehicle, said):
    bend = 10 + radius_m * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 20))
    half = np.append(np.arange(-9.9, 9.95, 0.1) - 1j * radius_m, bend)
    np.savetxt(tmp_path / "clip.csv", np.append(half, -half).view(float).reshape(-1, 2), delimiter=",")
    for _ in range(2):
        make(1, world=str(tmp_path / "clip.csv"), vehicle=vehicle)
    assert capsys.readouterr().err.count(f"that {vehicle} cannot take") == said


def test_the_rows_lie_where_the_policy_trained_with_them():
    trained, actual = LineOptions().interface(), load_vehicle("f1")
    actual = actual.model_copy(update={"camera": actual.camera.model_copy(update={"height_m": 0.13})})
    simulators = (
        make(1, world="many-curves"),
        TASKS["line"].simulator(1, LineOptions(world="many-curves"), actual),
    )
    simulators[1].observe_for(trained)
    np.testing.assert_equal(*(it.reset(seed=0)[0] for it in simulators))


def test_a_missing_world_or_camera_is_refused():
    with pytest.raises(UserError, match="no world 'simpel'"):
        make(1, world="simpel")
    with pytest.raises(UserError, match=r"needs a \[camera\]"):
        LineOptions().interface(load_vehicle("f1").model_copy(update={"camera": None}))
