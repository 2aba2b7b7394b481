import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.physics.chassis import Chassis
from tiller.envs.vehicles import load_vehicle

pytest.importorskip("mujoco")


def drive(vehicle, commands, periods=25, heading=0.0):
    chassis, rows = Chassis(vehicle, len(commands), 0.1), np.arange(len(commands))
    chassis.place(rows, rows * 0 + 5.0, rows * 0 - 2.0, rows * 0 + heading)
    held = np.repeat(np.array(commands, float)[:, None], chassis.substeps, axis=1)
    return np.concatenate([chassis.drive(rows, held) for _ in range(periods)], axis=1)


def slide_mps(path, pivot_m=0.0):
    """Of the pivot, to the left, over the last 0.4 s."""
    facing = np.exp(1j * path[-100:, 2])
    pivot = path[-100:, 0] + 1j * path[-100:, 1] + pivot_m * facing
    return (np.diff(pivot) / facing[1:]).imag.mean() / 0.004


@pytest.mark.parametrize("name", ["turtlebot3", "jackal", "racecar"])
def test_it_sets_off_straight_at_the_file_s_acceleration(name):
    vehicle = load_vehicle(name).model_copy(update={"lag_s": 0.0})
    v = vehicle.max_speed_mps
    x, y, heading, speed, _ = drive(vehicle, [(v, 0)], heading=7.0)[0, -1]
    ahead = (complex(x, y) - (5 - 2j)) * np.exp(-7j)
    assert ahead == pytest.approx(v * (2.5 - v / vehicle.max_accel_mps2 / 2), abs=0.01 * v)
    assert (heading, speed) == pytest.approx((7, v), abs=0.01)


@pytest.mark.parametrize(
    ("name", "changes", "command", "w"),
    [
        ("turtlebot3", {}, (0.1, 1), 1),
        ("jackal", {"slip_s": 0.0, "axle_x_m": -0.15}, (0.5, -2), -2),
        ("racecar", {}, (-0.5, 0.5), 0.5),
        ("racecar", {}, (0.5, 2), 0.5 * np.tan(np.radians(24)) / 0.33),
    ],
)
def test_wheels_that_grip_follow_the_command_about_the_axle(name, changes, command, w):
    vehicle = load_vehicle(name).model_copy(update=changes)
    (path,) = drive(vehicle, [command])
    assert path[-1, 3:] == pytest.approx((command[0], w), rel=0.03)
    assert path[-1, 2] - path[-251, 2] == pytest.approx(w, rel=0.03)
    assert abs(slide_mps(path, vehicle.pivot_m)) < 0.02


def test_a_jackal_slides_and_oversteers_as_in_gazebo():
    (path,) = drive(load_vehicle("jackal"), [(2, 2)])
    assert 0.6 < -slide_mps(path) < 1.14
    assert 1.2 < path[-100:, 4].mean() / 2 < 1.5


def test_a_vehicle_does_not_depend_on_its_batch():
    jackal = load_vehicle("jackal")
    np.testing.assert_array_equal(drive(jackal, [(1, 4), (2, 1)], 5)[1], drive(jackal, [(2, 1)], 5)[0])


def test_a_boat_is_refused():
    with pytest.raises(UserError, match="wheels"):
        Chassis(load_vehicle("usv"), 1, 1.0)
