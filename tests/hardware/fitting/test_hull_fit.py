import struct
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle
from tiller.hardware import fit
from tiller.hardware.drivers.mavlink_link import dialect
from tiller.hardware.fitting.hull import fit_hull
from tiller.hardware.recordings.formats import open_recording

BOAT = load_vehicle("blueboat")
MASS, LINEAR, SQUARE, ASTERN = np.array([40, 55, 9.0]), np.array([12, 30, 14.0]), np.array([18, 60, 4.0]), 0.7
TIMES_S = np.arange(0, 90, 0.1)


@pytest.fixture(scope="module")
def drive():
    """Another boat's levels, forces and velocities, by a solver that is not ours."""
    random = np.random.default_rng(0)
    levels = (random.uniform(-0.5, 0.7, (45, 1)) + random.uniform(-0.3, 0.3, (45, 2))).repeat(20, axis=0)
    forces = 55.2 * np.where(levels > 0, levels, ASTERN * levels)

    def change(time_s, state):
        (u, v, r), (left, right) = state[:3], state[3:]
        pushed = [
            left + right + MASS[1] * v * r,
            -MASS[0] * u * r,
            0.285 * (right - left) + (MASS[0] - MASS[1]) * u * v,
        ]
        speeding = (pushed - (LINEAR + SQUARE * abs(state[:3])) * state[:3]) / MASS
        return [*speeding, *(forces[int(time_s * 10)] - state[3:]) / 0.2]

    speeds = solve_ivp(change, (0, TIMES_S[-1]), np.zeros(5), t_eval=TIMES_S, max_step=0.1).y[:3].T
    return SimpleNamespace(levels=levels, forces=forces, speeds=speeds + random.normal(0, 0.01, speeds.shape))


def write_csv(path, forces, speeds):
    heading = "Time_s, left_force, right_force, surge, sway, yaw_rate"
    np.savetxt(path, np.column_stack([TIMES_S, forces, speeds]), "%.4f", ",", header=heading, comments="")
    return path


def assert_is_the_boat(figure):
    for axis, mass_kg in zip(("surge", "sway", "yaw"), MASS, strict=True):
        assert figure(axis, "mass_kg") == pytest.approx(mass_kg, rel=0.1)
    assert figure("surge", "drag_ns_per_m") + figure("surge", "drag_ns2_per_m2") == pytest.approx(
        30, rel=0.05
    )


@pytest.mark.parametrize("turning", [1, -1])
def test_a_csv_log_gives_the_hull_whichever_way_it_counts_turns(drive, tmp_path, turning):
    log = write_csv(tmp_path / "log.csv", drive.forces, drive.speeds * [1, turning, turning])
    found = fit_hull(open_recording(log), BOAT)
    assert_is_the_boat(lambda axis, key: found.figures[f"hull.{axis}.{key}"])
    assert all(it.error(it.after) < min(0.025, it.error(it.before) / 3) for it in found.traces)
    assert "hull.astern_share" in found.left_alone and bool(found.notes) == (turning < 0)


def test_a_tlog_gives_a_vehicle_file_with_the_thrust_astern(drive, tmp_path):
    mav, packets = dialect().MAVLink(None, 1, 1), []
    messages = [mav.heartbeat_encode(11, 3, 129, 0, 4)]
    servos = {"SERVO1_FUNCTION": 74, "SERVO3_FUNCTION": 73, "SERVO3_REVERSED": 1}
    messages += [mav.param_value_encode(name.encode(), value, 9, 3, 0) for name, value in servos.items()]
    for time_s, (left, right), (u, v, r) in zip(TIMES_S, drive.levels, drive.speeds, strict=True):
        now_ms = round(1000 * time_s)
        messages.append(mav.attitude_encode(now_ms, 0, 0, 0, 0, 0, -r))  # facing north, so its left is west
        messages.append(mav.local_position_ned_encode(now_ms, 0, 0, 0, u, -v, 0))
        messages.append(
            mav.servo_output_raw_encode(
                0, 0, round(1500 + 400 * right), 0, round(1500 - 400 * left), *[0] * 5
            )
        )
    packets = (struct.pack(">Q", 10**15 + number) + it.pack(mav) for number, it in enumerate(messages))
    (tmp_path / "boat.tlog").write_bytes(b"".join(packets))
    fit.main(fit.Args(tmp_path / "boat.tlog", tmp_path / "mine.toml", "blueboat"))
    hull = load_vehicle(str(tmp_path / "mine.toml")).hull
    assert_is_the_boat(lambda axis, key: getattr(getattr(hull, axis), key))
    assert hull.astern_share == pytest.approx(ASTERN, abs=0.03) and hull.thrusters == BOAT.hull.thrusters


def test_a_straight_run_leaves_the_turning_figures_alone(drive, tmp_path):
    surge, forces = np.zeros(len(TIMES_S)), drive.forces[:, [0, 0]]
    for step in range(1, len(surge)):
        surge[step] = surge[step - 1] + 0.1 * (2 * forces[step - 2, 0] - 30 * surge[step - 1]) / 40
    found = fit_hull(
        open_recording(write_csv(tmp_path / "log.csv", forces, np.outer(surge, [1, 0, 0]))), BOAT
    )
    assert found.figures and all(".surge." in key for key in found.figures)


def test_thrust_that_is_not_what_moved_the_boat_gives_no_hull(drive, tmp_path):
    forces = np.where(TIMES_S[:, None] < 45, drive.forces, drive.forces[:, ::-1])  # its wires swap halfway
    log = write_csv(tmp_path / "log.csv", forces, drive.speeds)
    with pytest.raises(UserError, match="yaw rate does not follow the thrust"):
        fit_hull(open_recording(log), BOAT)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time_s;surge\n0;1", "no column is headed time_s"),
        ("time_s,surge,sway,yaw_rate,force1,force2\n0,1,0,0,1,fast", "line 2: force2 is 'fast'"),
        ("time_s,surge,sway,yaw_rate,force1,force2\n0,1,0,0,1,1", "needs 18 s"),
        ("time_s,surge,sway,yaw_rate,force1,force2,force3\n0,1,0,0,1,1,1", "has 3 thrusters"),
    ],
)
def test_a_log_that_cannot_be_fitted_says_why(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        fit_hull(open_recording(tmp_path / "log.csv"), BOAT)
