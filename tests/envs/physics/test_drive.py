import math
from dataclasses import replace

import numpy as np
import pytest

from tiller.envs.physics.drive import along_arc, drive_of, feasible, respond
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle

BURGER, PICAR, JACKAL = (drive_of(load_vehicle(name)) for name in ("turtlebot3", "picar", "jackal"))


def held(drive, v, w, seconds, step_s=0.01):
    velocity = 0.0, 0.0, 0.0
    for _ in range(round(seconds / step_s)):
        _, velocity = respond(drive, velocity, v, w, step_s)
    return velocity


def test_a_quarter_circle():
    assert along_arc(BURGER, 1.0, 0.0, (math.pi, math.pi / 2, 0), 1) == pytest.approx((2, 2, 0, 1))
    assert along_arc(BURGER, 0.0, 1.0, (3, 0, 0), 2) == pytest.approx((0, 6, 0, 1))
    # The axle goes from (-0.5, 0) to (1.5, 2), and the centre stays ahead of it.
    car = replace(PICAR, pivot_m=-0.5)
    assert along_arc(car, 1.0, 0.0, (math.pi, math.pi / 2, 0), 1) == pytest.approx((1.5, 2.5, 0, 1))


def test_a_saturated_wheel_gives_up_speed_and_keeps_the_turn():
    assert feasible(BURGER, 0.22, 1.0) == pytest.approx((0.14, 1.0))  # 0.22 - 1.0 x 0.16 / 2
    assert feasible(BURGER, -0.22, -2.84) == pytest.approx((0, -2.75), abs=1e-6)
    assert feasible(BURGER, 0.1, 1.0) == (0.1, 1.0)


def test_navigate_applies_wheel_saturation():
    robots = TASKS["navigate"].make_batch(1, vehicle="turtlebot3", world="field", randomization="none")
    robots.reset(seed=0)
    for _ in range(5):
        robots.drive([[0.22, 1.0]])
    assert (robots.state["v"][0], robots.state["w"][0]) == pytest.approx((0.14, 1.0))


@pytest.mark.parametrize("v", [0.5, -0.5])
def test_a_steered_car_turns_no_sharper_than_its_lock(v):
    sharpest = 0.5 * math.tan(math.radians(30)) / 0.17
    assert held(PICAR, v, 4.0, 2)[:2] == pytest.approx((v, sharpest))
    assert held(PICAR, 0.0, 4.0, 2) == (0, 0, 0)


def test_lag_and_acceleration_limit_the_response():
    assert held(replace(BURGER, lag_s=0.5), 0.2, 0, 0.5)[0] == pytest.approx(0.2 * (1 - 1 / math.e))
    assert held(JACKAL, 2.0, 0, 0.25)[0] == pytest.approx(1.0)


def test_a_slipping_base_slides_outward_and_oversteers():
    v, w, slide = held(replace(JACKAL, slip_s=0.1), 2.0, 2.0, 3)
    assert (v, w, slide) == pytest.approx((2.0, 2.4, -0.48))


def test_arrays_of_commands_answer_as_single_ones_do():
    commands = np.random.default_rng(0).uniform(-2, 2, (2, 20))
    for drive in (BURGER, PICAR, JACKAL):
        singly = [held(drive, v, w, 0.1) for v, w in commands.T]
        np.testing.assert_allclose(np.transpose(held(drive, *commands, 0.1)), singly)
