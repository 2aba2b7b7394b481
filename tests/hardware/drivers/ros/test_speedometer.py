import cmath
import math

import numpy as np
import pytest

from tiller.hardware.drivers.ros.speedometer import Speedometer


def round_a_circle(twist, jump_m=0.0):
    """At 0.5 m/s and 1 rad/s."""
    meter = Speedometer()
    for time_s in np.arange(0, 4, 0.04).tolist():
        place = -0.5j * cmath.rect(1, time_s) + jump_m * (time_s > 2)
        motion = meter.read(time_s, place, math.remainder(time_s, math.tau), twist(time_s))
    return meter.trusts_twist, motion


@pytest.mark.parametrize("twist", [lambda _: (0, 0), lambda heading: (0.5 * math.cos(heading), 1)])
def test_poses_stand_in_for_a_twist_that_is_empty_or_in_the_world_s_frame(twist):
    assert round_a_circle(twist) == (False, pytest.approx((0.5, 1), rel=0.01))


def test_a_sound_twist_outlasts_a_jump_of_the_pose():
    assert round_a_circle(lambda _: (0.48, 1.1), jump_m=3) == (True, (0.48, 1.1))
