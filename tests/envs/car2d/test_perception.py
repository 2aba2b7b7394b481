import subprocess
import sys

import numpy as np
import pytest

from tests.envs.car2d.car_drivers import OFFSETS_M, GapFollower, started
from tiller import policies
from tiller.common.errors import UserError
from tiller.envs.car2d.belief import plain_belief, sight_edges
from tiller.envs.car2d.observation import Car2DObserver
from tiller.envs.car2d.options import scale_of
from tiller.envs.car2d.simulator import Car2DSimulator
from tiller.envs.physics.shapes import CUBE

NO_RETURNS = (np.inf, np.inf)


def one_box(x, y):
    """A 0.2 m cube before a car on the centre line, which has not looked yet."""
    simulator = started(world="single", randomization="none")
    simulator.state["y"] = simulator.state["start_y"] = 0
    box = {"kind": CUBE, "x": x, "y": y, "half_x": 0.1, "half_y": 0.1, "cos": 1, "sin": 0, "height_m": 0.2}
    for name, value in box.items():
        simulator.shapes[name][0, 0] = value
    return simulator


def observer_for(simulator, camera=None):
    return Car2DObserver(simulator.interface, 1 / 30, camera)


def look(observer, image, infrared=NO_RETURNS, speed=0.5):
    return observer.observe(image=image, infrared=infrared, speed=speed)["matrix"][0]


def assert_shows_the_box(matrix):
    ahead, beside, off_road = matrix
    blocked = OFFSETS_M[ahead > 0.65]  # within a metre: in a coarse frame, far tape blurs into posts
    assert (blocked.min(), blocked.max()) == pytest.approx((0.1, 0.3), abs=0.04)
    assert ahead[np.abs(OFFSETS_M - 0.2) < 0.05] == pytest.approx(1 - 0.75 * (0.9 - 0.13) / 2, abs=0.03)
    assert np.abs(OFFSETS_M[off_road < 0.5]).max() == pytest.approx(0.6, abs=0.06)
    assert not beside.any()


@pytest.mark.parametrize("size", [(160, 120), (640, 480), (1280, 721)])
def test_a_box_is_placed_from_a_frame_of_any_size(size):
    simulator = one_box(1.0, 0.2)
    assert_shows_the_box(look(observer_for(simulator), simulator.photograph(0, *size)))


def test_exposure_and_tint_do_not_matter():
    simulator = one_box(1.0, 0.2)
    frame = simulator.photograph(0, 320, 240)
    for image in (
        frame[..., 0],
        frame // 3,
        frame * (1.5, 0.6, 1.2),
        frame * np.linspace(0.6, 1.4, 320)[:, None],
    ):
        assert_shows_the_box(look(observer_for(simulator), image.clip(0, 255).astype(np.uint8)))


def test_a_calibration_replaces_the_trained_camera():
    simulator = one_box(1.0, 0.2)
    vehicle = simulator.interface.vehicle
    camera = vehicle.camera.model_copy(
        update={"pitch_deg": 15, "height_m": 0.15, "k1": -0.1, "centre_x": 0.46}
    )
    other = Car2DSimulator(1, simulator.options, vehicle.model_copy(update={"camera": camera}))
    other.load_state_dict(simulator.state_dict())
    assert_shows_the_box(look(observer_for(simulator, camera), other.photograph(0, 320, 240)))
    with pytest.raises(UserError, match="must see the floor"):
        observer_for(simulator, camera.model_copy(update={"pitch_deg": 80}))


def test_infrared_finds_what_the_camera_cannot():
    simulator = one_box(0.6, 0.2)
    frame, infrared = one_box(-1, 0).photograph(0, 320, 240), simulator.infrared(0)
    assert infrared == pytest.approx((0.38 / np.cos(np.radians(10)), np.inf), abs=1e-4)
    assert not look(observer_for(simulator), frame, (np.nan, 0))[0].any()
    assert OFFSETS_M[look(observer_for(simulator), frame, infrared)[0] > 0.5] == pytest.approx([0.1375])


def test_an_obstacle_is_remembered_alongside_and_then_forgotten():
    simulator, sides = one_box(1.0, 0.3), {}
    simulator.state["finish_x"] = simulator.state["deadline_s"] = 99
    while (x := simulator.state["x"][0]) < 1.8:
        sides[round(x, 1)] = simulator.step(np.array([2]))[0]["matrix"][
            0, :2, np.abs(OFFSETS_M - 0.3).argmin()
        ]
    assert sides[0.6][0] > 0.9 and sides[0.6][1] == 0
    assert sides[1.0][0] == 0 and sides[1.0][1] > 0.5
    assert not sides[1.7].any()


@pytest.mark.parametrize("world", ["irregular", "open", "gap"])
def test_the_short_cut_agrees_with_the_vehicles_own_path(world):
    """The Observer watches, through noisy frames, a drive that the short cut steers."""
    policy, differences, slips = GapFollower(), [], []
    for seed in range(2):
        simulator = started(seed=seed, world=world, rate=30)
        observer, readings = observer_for(simulator), simulator.observation
        while not simulator.state["terminated"][0]:
            image, infrared = simulator.photograph(0, 160, 120), simulator.infrared(0)
            seen = observer.observe(image=image, infrared=infrared, speed=simulator.wheel_speed(0))
            slips.append(np.abs(seen["state"] - readings["state"])[0, :7])
            differences.append(np.abs(seen["matrix"] - readings["matrix"])[0, :, 12:-12].mean(axis=1))
            action = policy.act(readings)
            observer.command(action[0])
            readings = simulator.drive(action)[0]
    assert np.mean(differences, axis=0).max() < 0.1
    assert np.mean(slips, axis=0).max() < 0.06


def test_the_observer_drives_the_box2d_car_through_raw_controls():
    simulator, policy = started(world="gap", physics="full", rate=30), GapFollower()
    observer, ended = observer_for(simulator), False
    while not ended:
        image, speed = simulator.photograph(0, 320, 240), simulator.wheel_speed(0)
        action = policy.act(observer.observe(image=image, infrared=simulator.infrared(0), speed=speed))
        _, _, (ended,), _, info = simulator.drive_raw(np.array([observer.command(action[0])]))
    assert info["is_success"][0]


@pytest.mark.parametrize("level", [0, 255])
def test_a_blind_car_brakes(level):
    simulator = one_box(1.0, 0.2)
    observer = observer_for(simulator)
    look(observer, np.full((48, 64, 3), level, np.uint8))
    assert observer.command(np.array([0.5, 1, 0])) == (0, 0, 1)
    assert "camera" in observer.reason
    look(observer, simulator.photograph(0, 64, 48))
    assert observer.reason is None
    steer, throttle, brake = observer.command(np.array([0.5, 1, 0]))
    assert steer > 0 and (throttle, brake) == (1, 0)


def test_the_obstacles_are_the_feet_in_view_and_the_rangers_returns():
    simulator = one_box(0.8, -0.2)
    observer = observer_for(simulator)
    look(observer, simulator.photograph(0, 320, 240), (0.5, np.inf))
    *feet, echo = observer.obstacles
    assert echo == pytest.approx((0.12 + 0.5 * np.cos(np.radians(10)), 0.07 + 0.5 * np.sin(np.radians(10))))
    assert np.median(feet, axis=0) == pytest.approx((0.7, -0.19), abs=0.04)
    assert np.median(np.abs(observer.markings[:, 1])) == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize(("gap_m", "held"), [(0.02, True), (0.06, True), (0.2, False)])
def test_the_camera_holds_the_car_while_something_is_in_the_rangers_blind_span(gap_m, held):
    simulator = one_box(0.12 + gap_m + 0.1, 0.03)
    observer = observer_for(simulator)
    look(observer, simulator.photograph(0, 320, 240), simulator.infrared(0), speed=0)
    assert min(simulator.infrared(0)) > 0.15
    assert observer.command(np.array([0, 1, 0]))[1:] == ((0, 1) if held else (1, 0))
    assert bool(observer.reason) == held


def test_a_reading_under_the_rangers_span_holds_the_car():
    simulator = one_box(-1, 0)
    observer = observer_for(simulator)
    look(observer, simulator.photograph(0, 320, 240), (np.inf, 0.02))
    assert observer.reason == "an obstacle is within 0.1 m of a ranger"


def test_a_car_with_no_rangers_or_another_lock_is_refused():
    car = started().interface.vehicle
    for change, cause in (
        ({"rangers": None}, r"needs \[rangers\]"),
        ({"steering_lock_deg": 15}, "steering_lock_deg"),
    ):
        with pytest.raises(UserError, match=cause):
            policies.load("car", vehicle=car.model_copy(update=change))


def test_a_policy_believes_in_its_own_car_and_drives_the_actual_one():
    trained = started(randomization="none", world="open")
    sluggish = trained.interface.vehicle.model_copy(update={"lag_s": 0.3})
    actual = Car2DSimulator(1, trained.options, sluggish)
    actual.observe_for(trained.interface)
    actual.reset(seed=0)
    for _ in range(8):
        believed = [it.drive([[0.4, 1, 0]])[0]["state"] for it in (trained, actual)]
    assert believed[0] == pytest.approx(believed[1])
    assert actual.state["heading"][0] < 0.6 * trained.state["heading"][0]


@pytest.mark.parametrize("bad", [{"image": None}, {"infrared": 0.3}, {"speed": np.nan}, {"speed": 70}])
def test_bad_readings_are_refused_by_name(bad):
    good = {"image": np.full((1, 1), 90, np.uint8), "infrared": NO_RETURNS, "speed": 0}
    observer = observer_for(started())
    assert observer.observe(**good)["matrix"].shape == (1, 3, 64)
    with pytest.raises(UserError, match=next(iter(bad))):
        observer.observe(**good | bad)


def test_the_observer_loads_no_simulator():
    code = "import sys, tiller.envs.car2d.observation; sys.exit(bool({'numba', 'Box2D'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_two_marks_are_no_edge_and_neither_is_a_lone_streak_on_open_floor():
    scanner = observer_for(started())._scanner
    marks = np.append(np.linspace(0.3, 0.35, 5), np.linspace(1.0, 1.05, 5)) + 0.4j
    tape = np.linspace(0.3, 1.05, 10) + 0.4j
    assert np.isnan(scanner._edges(marks, np.abs(marks), 0.0)).all()
    assert scanner._edges(tape, np.abs(tape), 0.0)[:2] == pytest.approx((0, 0.38))
    belief, scale = plain_belief(), scale_of(started().interface.vehicle)
    belief.x = 3.0
    sight_edges(belief, scale, (0.2, 0.5, np.nan), 0.03)
    assert belief.heading == 0
    sight_edges(belief, scale, (0.2, 0.5, -0.5), 0.03)
    assert belief.heading == 0.2
