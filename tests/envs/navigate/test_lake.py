import math

import gymnasium
import numpy as np
import pytest

import tiller.envs  # noqa: F401
from tiller.common.errors import UserError
from tiller.envs.core.episode import Outcome
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.navigate.worlds import lake
from tiller.envs.physics.shapes import CYLINDER, point_to_shape
from tiller.envs.vehicles import load_vehicle

BOAT = load_vehicle("blueboat")


def afloat(size, **options):
    envs = gymnasium.make_vec("tiller/Navigate-v0", size, world="lake", vehicle="blueboat", **options)
    envs.reset(seed=0)
    return envs


def emptied(envs):
    envs.state["obstacle_count"] = envs.state["shape_count"] = 0
    return envs


def test_each_leg_has_what_the_manual_says():
    envs = afloat(300)
    water = envs.state["water"]
    goals = np.column_stack([envs.state["goal_x"], envs.state["goal_y"]]) + water["weather"]["gps_error"]
    assert (goals[:, 0].min(), goals[:, 0].max(), np.abs(goals[:, 1]).max()) == pytest.approx(
        (50, 150, 0), abs=2
    )
    assert np.hypot(*water["wind"].T).max() == pytest.approx(6, abs=0.1)
    assert np.hypot(*water["current"].T).max() == pytest.approx(0.3, abs=0.01)
    under_way = set()
    for env, shapes, goal in zip(envs.state, envs.shapes, goals, strict=True):
        shapes = shapes[: env["shape_count"]]
        speeds = np.hypot(shapes["vx"], shapes["vy"])
        under_way.add(np.count_nonzero(speeds))
        assert speeds.max() <= 1.5 and env["shape_count"] < envs.shapes.shape[1]
        assert min(point_to_shape(it, *end) for it in shapes for end in ((0.0, 0.0), goal)) > 5.99
    assert under_way == {2, 3, 4}


def test_gusts_and_the_gps_s_error_keep_their_size_and_the_error_never_jumps():
    envs, errors = emptied(afloat(300, trip_length=(900, 1000))), []
    water = envs.state["water"]
    for _ in range(400):
        envs.drive(np.zeros((300, 2)))
        errors.append(water["weather"]["gps_error"].copy())
    assert np.sqrt(np.square(errors[-1]).sum(axis=1).mean()) == pytest.approx(1.5, rel=0.1)
    assert np.abs(np.diff(errors, axis=0)).max() < 0.1 < 0.5 < np.abs(errors[-1] - errors[0]).mean()
    mean = water["weather"]["mean_wind"]
    assert ((water["wind"] - mean) / np.hypot(*mean.T)[:, None]).std() == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize("physics", ["fast", "full"])
def test_a_current_sets_it_sideways_and_it_cannot_turn_on_the_spot(physics):
    envs = emptied(afloat(8, physics=physics, wind=0))
    envs.state["heading"], envs.state["cos"], envs.state["sin"] = 0, 1, 0
    envs.state["water"]["current"] = 0, 0.3
    for _ in range(50):
        envs.drive(np.tile([0.0, 0.5], (8, 1)))
    assert envs.state["y"] / envs.state["time_s"] == pytest.approx(0.3, abs=0.04)
    assert np.abs(envs.state["heading"]).max() < 0.1


def test_a_tilted_lidar_misses_a_buoy_and_now_and_then_sees_the_water():
    envs = emptied(afloat(1))
    envs.state["heading"], envs.state["cos"], envs.state["sin"], envs.state["obstacle_count"] = 0, 1, 0, 2
    for shape, height_m, x in zip(envs.shapes[0], (0.5, 1.0), (5.15, 6.15), strict=False):
        shape["kind"], shape["x"], shape["y"], shape["half_x"], shape["height_m"] = (
            CYLINDER,
            x,
            0,
            0.15,
            height_m,
        )
    envs.state["water"]["weather"]["slope"] = 0.05, 0  # the bow is up, so 0.35 m of mast reach 7 m astern
    fan = np.array([[1, 1, -1] + [-1] * 2000, [0] * 2003], np.float32)
    scans = np.array([[5, 6, 6] + [math.inf] * 2000], np.float32)
    lake.tilt(envs.state, envs.shapes, envs.vehicle, fan, scans)
    astern = scans[0, 3:][np.isfinite(scans[0, 3:])]
    assert scans[0, :3].tolist() == [math.inf, 6, 6]
    assert astern == pytest.approx(7) and 35 < len(astern) < 85


def test_a_boat_that_only_steers_for_the_goal_often_hits_something():
    envs, outcomes = afloat(60), np.zeros(60, int)
    while not outcomes.all():
        state = envs.state
        bearing = np.angle(
            (state["goal_x"] - state["x"] + 1j * (state["goal_y"] - state["y"]))
            / np.exp(1j * state["heading"])
        )
        envs.drive(np.column_stack([np.ones(60), bearing.clip(-0.5, 0.5)]))
        outcomes = np.where(outcomes, outcomes, envs.state["outcome"])
    assert (
        set(outcomes) == {Outcome.SUCCESS, Outcome.COLLISION} and np.mean(outcomes == Outcome.SUCCESS) < 0.6
    )


@pytest.mark.parametrize(
    ("vehicle", "cause"),
    [
        (load_vehicle("jackal"), "is for a boat"),
        (load_vehicle("usv").model_copy(update={"hull": None}), "stops dead"),
    ],
)
def test_it_takes_only_a_boat_with_some_dynamics(vehicle, cause):
    with pytest.raises(UserError, match=cause):
        NavigateSimulator(1, NavigateOptions(world="lake"), vehicle)


def test_a_harbour_is_sheltered_and_leaves_room_at_both_ends():
    envs = afloat(200, open_ground=1.0)
    state, radius_m = envs.state, envs.interface.vehicle.radius_m
    assert np.hypot(*state["water"]["current"].T).max() <= 0.3 * 0.3
    assert (state["goal_y"] == state["y"]).all() and 2 < state["obstacle_count"].mean() < 8
    for env, shapes in zip(state, envs.shapes, strict=True):
        for shape in shapes[: env["obstacle_count"]]:
            ends = (env["x"], env["y"]), (env["goal_x"], env["goal_y"])
            assert min(point_to_shape(shape, *end) for end in ends) > radius_m
