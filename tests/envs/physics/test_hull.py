import gymnasium
import numpy as np
import pytest

import tiller.envs  # noqa: F401
from tiller.envs.core.rng import STREAM
from tiller.envs.physics import hull
from tiller.envs.physics.tracking import tracking_gains
from tiller.envs.vehicles import as_record, load_vehicle

BOAT = load_vehicle("usv")


def afloat(size):
    envs = gymnasium.make_vec("tiller/Navigate-v0", size, sensors="lidar", physics="full", rate=5)
    envs.reset(seed=0)
    envs.state["shape_count"], envs.state["x"], envs.state["y"] = 0, 2.5, 2.0
    return envs


def test_the_hull_follows_fossens_equations():
    boat, record, layout = (
        np.zeros(1, hull.WATER),
        as_record(BOAT)[0]["hull"],
        tracking_gains(BOAT)[0]["layout"],
    )
    hull.draw_boat(boat[0], record, np.zeros(1, STREAM)[0], 0.0)
    boat["mass"] = mass = np.array([4.5, 6.0, 0.026])
    duty = np.array([0.5, 0.1, 0.2, 0.3, -0.2, 0.1])
    speeds, force, step_s = np.zeros(3), np.zeros(3), 1e-3
    for _ in range(3000):
        ours = hull.step_hull(boat[0], record, layout, duty, 1.0, 0.0, step_s)
        u, v, r = speeds
        force += (layout @ duty - force) * step_s / 0.2
        coriolis = np.array([mass[1] * v * r, -mass[0] * u * r, (mass[0] - mass[1]) * u * v])
        drag = (np.array([0.8, 0.8, 0.008]) + np.array([9, 9, 0.004]) * np.abs(speeds)) * speeds
        speeds = speeds + (force + coriolis - drag) / mass * step_s
    assert np.abs(speeds).min() > 0.01
    np.testing.assert_allclose(ours, speeds, rtol=0.01)


def test_boats_are_drawn_within_the_stated_ranges():
    drawn = afloat(2000).state["water"]
    for values, low, high in [
        ((drawn["mass"][:, 0] - 3.274) / (4.9 - 3.274), 0.7, 1.3),
        (drawn["quadratic_drag"][:, 1] / 9, 0.7, 1.3),
        (drawn["strength"], 0.7, 1.3),
        (drawn["delay_s"], 0.1, 0.3),
        (np.hypot(*drawn["current"].T), 0, 0.03),
    ]:
        assert (values.min(), values.max()) == pytest.approx((low, high), abs=0.01 * (high - low))


def test_the_controller_tracks_on_every_drawn_boat_after_a_real_lag():
    envs, command = afloat(200), np.tile([0.08, 0.05], (200, 1))
    envs.drive(command)
    assert np.abs(envs.state["water"]["through_water"][:, 0]).max() < 0.02
    speeds = []
    for _ in range(75):
        envs.drive(command)
        speeds.append(envs.state["water"]["over_ground"].mean(axis=1))
    error = np.mean(speeds[-25:], axis=0) - [0.08, 0, 0.05]
    assert np.abs(error).mean() < 0.003 and np.abs(error).max() < 0.02
