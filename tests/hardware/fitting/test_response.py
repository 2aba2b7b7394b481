from dataclasses import replace

import numpy as np
import pytest

from tests.hardware.recordings.drives import Truth, excitation, motion, recorded
from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle
from tiller.hardware.fitting.response import fit_response
from tiller.hardware.recordings.recording import Stream

PLAIN = {"delay_s": 0, "lag_s": 0, "turn_lag_s": None, "speed_gain": 1, "turn_gain": 1, "slip_s": 0}
JACKAL = load_vehicle("jackal").model_copy(update=PLAIN | {"max_accel_mps2": 4, "max_turn_accel_radps2": 20})
COMMANDS = excitation()


def assert_found(fit, truth):
    assert fit.figures["delay_s"] == pytest.approx(truth.delay_s, abs=0.03)
    assert (fit.figures["speed_gain"], fit.figures["turn_gain"]) == pytest.approx(truth.gains, rel=0.05)
    assert (fit.figures["lag_s"], fit.figures["turn_lag_s"]) == pytest.approx(truth.lags_s, abs=0.05)


def test_a_late_slow_vehicle_is_found_and_its_unreached_limits_are_left_alone():
    fit = fit_response(recorded(COMMANDS, truth := Truth(delay_s=0.6)), JACKAL)
    assert_found(fit, truth)
    assert {"max_accel_mps2", "max_turn_accel_radps2"} <= fit.left_alone.keys()
    for trace, noise in zip(fit.traces, (0.01, 0.02), strict=True):
        assert trace.error(trace.after) == pytest.approx(noise, rel=0.2)
        assert trace.held_out.mean() == pytest.approx(1 / 3, abs=0.07)


def test_acceleration_limits_are_told_from_lags():
    fit = fit_response(recorded(COMMANDS, truth := Truth(0.13, (0.1, 0.15), accels=(0.5, 2.0))), JACKAL)
    assert_found(fit, truth)
    assert (fit.figures["max_accel_mps2"], fit.figures["max_turn_accel_radps2"]) == pytest.approx(
        (0.5, 2), rel=0.1
    )


@pytest.mark.parametrize(("name", "gains"), [("picar", (1.1, 0.8)), ("racecar", (0.85, 1.25))])
def test_a_steered_car_is_found_even_if_it_passes_its_stated_lock(name, gains):
    truth = Truth(0.15, (0.3, 0.3), gains, steered=True)
    assert_found(fit := fit_response(recorded(excitation(name), truth), load_vehicle(name)), truth)
    assert any("tighter" in it for it in fit.notes) == (gains[1] > 1)


def test_the_held_out_part_has_no_say():
    recording = recorded(COMMANDS, Truth())
    speed = fit_response(recording, JACKAL).traces[0]
    spoiled = recording.velocities.values.copy()
    spoiled[np.isin(recording.velocities.times_s, speed.times_s[speed.held_out]), 0] *= 1.3
    fit = fit_response(replace(recording, velocities=Stream(recording.velocities.times_s, spoiled)), JACKAL)
    assert fit.figures["speed_gain"] == pytest.approx(0.85, abs=0.01)
    assert fit.traces[0].error(fit.traces[0].after) > 3 * speed.error(speed.after)


def test_a_steady_speed_tells_a_gain_and_no_lag():
    commands = Stream(COMMANDS.times_s, np.column_stack([np.full(len(COMMANDS), 0.3), COMMANDS.values[:, 1]]))
    recording = recorded(commands, Truth())
    fit = fit_response(
        replace(recording, commands=Stream(commands.times_s[50:], commands.values[50:])), JACKAL
    )
    assert fit.figures["speed_gain"] == pytest.approx(0.85, rel=0.02)
    assert fit.left_alone["lag_s"] == "the speed is too steady"


def test_a_drive_with_no_turn_leaves_the_turn_alone():
    fit = fit_response(recorded(Stream(COMMANDS.times_s, COMMANDS.values * (1, 0)), Truth()), JACKAL)
    assert fit.left_alone["turn_gain"] == fit.left_alone["turn_lag_s"] == "no turn rate is ever commanded"


def test_commands_past_the_stated_top_speed_are_not_taken_for_a_gain():
    fit = fit_response(recorded(COMMANDS, Truth()), load_vehicle("turtlebot3"))
    assert_found(fit, Truth())
    assert "past max_speed_mps" in fit.notes[-1]


def test_a_biased_gyro_outvotes_slipping_wheels_and_poses_stand_in_for_an_empty_twist():
    gyro = Stream.of(motion(COMMANDS, Truth(gains=(0.85, 0.6)))[::10, [0, 5]] + (0, 0.04))
    empty = Stream(COMMANDS.times_s, np.zeros((len(COMMANDS), 3)))
    fit = fit_response(recorded(COMMANDS, Truth(), gyro=gyro, velocities=empty), JACKAL)
    assert_found(fit, Truth(gains=(0.85, 0.6)))
    assert [it.name for it in fit.traces] == ["speed from the odometry's poses", "turn rate from the gyro"]


def test_spikes_at_a_heading_of_pi_do_no_harm():
    recording = recorded(COMMANDS, Truth())
    recording.velocities.values[::97, 1] = 150
    recording.velocities.values[::89, 1] -= 2
    assert_found(fit_response(recording, JACKAL), Truth())


@pytest.mark.parametrize("accels", [(np.inf, np.inf), (2.0, 8.0)])
def test_open_loop_odometry_is_never_fitted(accels):
    recording = recorded(COMMANDS, Truth(0, (0, 0), (1, 1), accels), noise=0)
    with pytest.raises(UserError, match="repeats the commands"):
        fit_response(recording, JACKAL)
    fit = fit_response(replace(recording, gyro=Stream.of(motion(COMMANDS, Truth())[::10, [0, 5]])), JACKAL)
    assert fit.figures["turn_gain"] == pytest.approx(1.2, rel=0.05)
    assert "repeats the commands" in fit.left_alone["speed_gain"]


@pytest.mark.parametrize(
    ("commands", "gains", "cause"),
    [
        (Stream(COMMANDS.times_s[:50], COMMANDS.values[:50]), (1, 1), "too short"),
        (Stream(COMMANDS.times_s, 0 * COMMANDS.values), (1, 1), "never ask the vehicle to move"),
        (COMMANDS, (0, -1), "does not follow the commands"),
    ],
)
def test_a_drive_that_tells_nothing_is_refused(commands, gains, cause):
    with pytest.raises(UserError, match=cause):
        fit_response(recorded(commands, Truth(gains=gains)), JACKAL)
