import numpy as np
import pytest

from tiller import policies
from tiller.envs.core.episode import IDLE
from tiller.envs.evaluation import evaluate, play, trial_for
from tiller.envs.line.observation import LineObserver
from tiller.envs.line.options import ROWS, LineOptions
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle


def pid(vehicle):
    return policies.load_driver("pid", "line", vehicle)


def stripe(colour=(200, 30, 30), floor=(90, 90, 90)):
    frame = np.full((480, 640, 3), floor, np.uint8)
    frame[240:, 140:180] = colour
    return frame


def observe(frame):
    return LineObserver(LineOptions().interface(), 0.05).observe(image=frame)


def with_camera(name, **changes):
    vehicle = load_vehicle(name)
    return vehicle.model_copy(update={"camera": vehicle.camera.model_copy(update=changes)})


@pytest.mark.parametrize(
    ("vehicle", "size"),
    [
        (with_camera("f1"), (640, 480)),
        (with_camera("picar"), (640, 480)),
        (with_camera("picar", k1=-0.2, k2=0.03), (800, 600)),
    ],
    ids=["f1", "picar", "fisheye"],
)
def test_frames_give_the_kernels_observation(vehicle, size):
    trial = trial_for(pid(vehicle), world="random")
    simulator, observer = trial.simulator(8), LineObserver(trial.policy.interface, vehicle.period_s)
    agreements = []
    for step, _ in zip(range(300), play(trial, simulator), strict=False):
        if step % 3 or simulator.state["phase"][step % 8] == IDLE:
            continue
        seen = observer.observe(image=simulator.photograph(step % 8, *size))
        errors = [
            np.abs(seen[name][0] - simulator.observation[name][step % 8]) for name in ("offsets", "seen")
        ]
        # One pixel of the farthest row covers a long stretch of ground.
        agreements.append(np.maximum(*errors) < [0.05] + [0.02] * 9)
    # They differ where a row grazes a bend, or two lines merge at a crossing.
    assert np.mean(agreements) > 0.98
    assert np.mean(agreements, axis=0).min() > 0.9


@pytest.mark.parametrize("state", ["rows", "binned"])
def test_camera_perception_is_what_a_vehicle_observes(state):
    simulator = TASKS["line"].make_batch(1, perception="camera", state=state)
    readings, _ = simulator.reset(seed=0)
    observer = LineObserver(simulator.interface, 0.05)
    for step in range(12):
        seen = observer.observe(image=simulator.photograph(0, 640, 480))
        for name, part in readings.items():
            np.testing.assert_allclose(seen[name], part, atol=1e-5)
        readings = simulator.drive([observer.command(np.array([2, 0.05 * step]))])[0]


def test_the_pid_laps_as_well_through_the_camera():
    policy = pid(load_vehicle("f1"))
    geometry, camera = (
        evaluate(trial_for(policy, world="many-curves", perception=it), 2).metrics["lap_time"]
        for it in ("geometry", "camera")
    )
    np.testing.assert_allclose(camera, geometry, rtol=0.03, equal_nan=False)


def test_rows_count_down_from_the_middle_of_the_image():
    for number, row in enumerate(ROWS):
        frame = np.zeros((480, 640, 3), np.uint8)
        frame[240 + row] = stripe()[-1]
        assert np.flatnonzero(observe(frame)["seen"][0]).tolist() == [number]


@pytest.mark.parametrize("colour", [(255, 0, 0), (220, 80, 50), (170, 30, 70), (70, 15, 15), (235, 130, 130)])
@pytest.mark.parametrize("floor", [(90, 90, 90), (190, 140, 90), (240, 235, 220)])
def test_real_reds_are_found_on_real_floors_through_noise(colour, floor):
    noisy = stripe(colour, floor) + np.random.default_rng(0).normal(0, 4, (480, 640, 3))
    np.testing.assert_allclose(observe(noisy.clip(0, 255).astype(np.uint8))["offsets"], 0.5, atol=0.02)


def test_red_clutter_further_from_the_centre_is_ignored():
    frame = stripe()
    frame[:, 580:620] = frame[:, 320:321] = (255, 0, 0)
    np.testing.assert_allclose(observe(frame)["offsets"], 0.5, atol=0.002)


@pytest.mark.parametrize("vehicle", ["f1", "picar"])
def test_a_vehicle_that_sees_no_line_stops(vehicle):
    pilot = policies.load("pid", env="line", vehicle=load_vehicle(vehicle))
    blank = np.full((120, 160, 3), 90, np.uint8)
    assert pilot.act(image=blank) == (0, 0)
    assert min(pilot.act(image=stripe())) > 0
    commands = [pilot.act(image=blank) for _ in range(round(1 / pilot.period) + 1)]
    assert commands[0][0] > 0
    assert commands[-1] == (0, 0)
    assert pilot.act(image=stripe())[0] > 0
