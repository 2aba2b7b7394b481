import gymnasium
import numpy as np
import pytest

import tiller.envs  # noqa: F401
from tiller.common.errors import UserError
from tiller.envs.core.records import as_record
from tiller.envs.core.rng import STREAM
from tiller.envs.physics import hull
from tiller.envs.physics.tracking import tracking_gains
from tiller.envs.physics.vessel import thrust_layout
from tiller.envs.vehicles import Vehicle, load_vehicle

BOAT, TWIN = load_vehicle("usv"), load_vehicle("blueboat")


def twin(**changes):
    return Vehicle.model_validate(TWIN.model_dump() | {"hull": TWIN.hull.model_dump() | changes})


def thrusters(*rows):
    return [dict(zip(("x_m", "y_m", "yaw_deg"), row, strict=True)) for row in rows]


def launched(vehicle, spread=0.0, seed=0):
    water, stream = np.zeros(1, hull.WATER)[0], np.full(1, seed, STREAM)[0]
    record = as_record(vehicle)[0]["hull"]
    hull.draw_boat(water, record, stream, spread)
    return water, record, stream


def settled(water, record, duty):
    """The speeds after a minute under these duties, on a heading that is held along x."""
    layout = thrust_layout(TWIN)
    for _ in range(1200):
        speeds = hull.step_hull(water, record, layout, np.array(duty), 1.0, 0.0, 0.05)
    return speeds


def afloat(size):
    envs = gymnasium.make_vec("tiller/Navigate-v0", size, sensors="lidar", physics="full", rate=5)
    envs.reset(seed=0)
    envs.state["shape_count"], envs.state["x"], envs.state["y"] = 0, 2.5, 2.0
    return envs


def test_the_hull_follows_fossens_equations():
    boat, record, layout = (
        np.zeros(1, hull.WATER),
        as_record(BOAT)[0]["hull"],
        thrust_layout(BOAT),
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
        (drawn["strength"][:, :6], 0.7, 1.3),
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


@pytest.mark.parametrize(("duty", "thrust_n"), [(1.0, 110.4), (-1.0, -55.2)])
def test_full_thrust_balances_the_drag_and_is_less_astern(duty, thrust_n):
    surge, sway, yaw_rate = settled(*launched(TWIN)[:2], [duty, duty])
    assert (5.09 + 10.7 * abs(surge)) * surge == pytest.approx(thrust_n)
    assert (sway, yaw_rate) == pytest.approx((0, 0), abs=1e-9)


def test_a_beam_wind_drives_it_until_the_water_drags_as_hard():
    water, record, _ = launched(TWIN)
    water["wind"], water["current"], water["windage"] = (0, 6), (0, 0.3), (0.1, 0.135, 0)
    leeway = settled(water, record, [0.0, 0.0])[1] - 0.3
    assert (7.58 + 60 * leeway) * leeway == pytest.approx(0.135 * (5.7 - leeway) ** 2)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"thrusters": [], "max_thrust_n": 0},
        {"thrusters": thrusters((-0.5, 0.3, 3), (-0.5, -0.3, -3), (-0.5, 0, 0))},  # hardly any sideways
        {"thrusters": thrusters((-0.5, 0, 0), (0.5, 0, 90))},  # a bow thruster
        {
            "thrusters": thrusters(
                *((x, y, 45 * np.sign(x * y)) for x in (-0.5, -0.1, 0.1, 0.5) for y in (-0.4, 0.4))
            )
        },
        {"sway": {"mass_kg": 45, "drag_ns_per_m": 30, "drag_ns2_per_m2": 60}},  # unstable, left to itself
    ],
)
def test_the_controller_holds_a_turn_on_any_layout(changes):
    vehicle = twin(**changes)
    gains = tracking_gains(vehicle)[0]
    for seed in range(3):
        water, record, stream = launched(vehicle, hull.SPREAD, seed)
        step = water, record, gains, (0.9, 0.3), 1.0, 0.0, 0.05, stream, 1.0
        speeds = np.array([hull.step_boat(*step) for _ in range(800)])
        assert np.abs(speeds[-100:, [0, 2]] - (0.9, 0.3)).max() < 0.03
        assert speeds[9, 0] < 0.7 * 0.5  # within its acceleration limit


def test_thrusters_that_cannot_steer_or_are_too_many_are_refused():
    with pytest.raises(UserError, match="cannot both push it ahead and turn it"):
        tracking_gains(twin(thrusters=thrusters((-0.5, 0, 0), (0.5, 0, 0))))
    for count in (1, 9):
        with pytest.raises(ValueError, match=f"2 to 8 thrusters, not {count}"):
            twin(thrusters=thrusters(*[(0, 0.3, 0)] * count))


def test_a_boat_with_no_dynamics_says_so():
    bare = BOAT.model_copy(update={"hull": None})
    assert "no [hull]" in bare.missing_dynamics()
    assert BOAT.missing_dynamics() is bare.model_copy(update={"lag_s": 0.5}).missing_dynamics() is None
