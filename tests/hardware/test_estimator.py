import cmath
import math

import numpy as np
import pytest

from tiller.envs.vehicles import load_vehicle
from tiller.hardware.estimation.estimator import Estimator

ANGLES = np.linspace(-2.1, 2.1, 682)
STEP_S = 0.02
BIAS_RADPS = 0.03
TAG = 0.1 - 0.05j


def room_scan(place, heading, random):
    """Of a square room, 8 m wide and centred on the origin."""
    rays = np.exp(1j * (ANGLES + heading))
    to_x, to_y = (
        (np.copysign(4, rays.real) - place.real) / rays.real,
        (np.copysign(4, rays.imag) - place.imag) / rays.imag,
    )
    return (np.minimum(to_x, to_y) + random.normal(0, 0.02, len(rays))) * np.exp(1j * ANGLES)


def voyage(heading, walls, speed, current=0j):
    """Three seconds at rest, then thirty under a thrust that would give the nominal hull 0.08 m/s."""
    random, place = np.random.default_rng(0), 0j
    estimator = Estimator(load_vehicle("usv"), TAG, 0.1, 0.1)
    for step in range(1650):
        under_way = step >= 150
        assert under_way or not estimator.knows_heading
        turn = 0.05 * math.sin(step / 200) * under_way
        velocity = (cmath.rect(speed, heading) + current) * under_way * -math.expm1((150 - step) * STEP_S / 2)
        place, heading = place + velocity * STEP_S, heading + turn * STEP_S
        duties = np.array([0, 0, 0.152, 0.152, 0, 0]) * under_way
        estimator.odometry.advance(turn + random.normal(BIAS_RADPS, 0.003), duties, STEP_S)
        if step % 5 == 0:
            estimator.odometry.see(room_scan(place, heading, random) * (1 if walls else math.nan))
            outlier = 3 * (step % 200 == 100)
            estimator.fix(place + TAG * cmath.rect(1, heading) + complex(*random.normal(0, 0.1, 2)) + outlier)
    assert estimator.knows_heading
    assert abs(estimator.position - place) < 0.07
    body = velocity * cmath.rect(1, -heading)
    return math.remainder(estimator.heading - heading, math.tau), np.subtract(
        estimator.speeds, (body.real, body.imag, turn)
    )


@pytest.mark.parametrize("heading", [0, 2, math.pi, -1])
def test_any_heading_is_found_despite_a_current_a_wrong_hull_and_gyro_bias(heading):
    heading_error, speed_errors = voyage(heading, walls=True, speed=0.06, current=0.03j)
    assert abs(heading_error) < math.radians(10)
    assert np.abs(speed_errors).max() < 0.01


def test_in_open_water_uwb_alone_gives_heading_and_speed():
    heading_error, speed_errors = voyage(2.5, walls=False, speed=0.11)
    assert abs(heading_error) < math.radians(15)
    assert np.abs(speed_errors).max() < 0.02
