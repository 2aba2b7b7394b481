"""One short episode of each vehicle: shipped policy, real loop, ARM image, simulated world."""

import pytest

from tiller.hardware.rig import hil
from tiller.hardware.rig.course import Args


@pytest.mark.parametrize(("course", "world"), [("boat", "channel1"), ("car", "single")])
def test_an_episode_succeeds(needs, tmp_path, course, world):
    needs("make", "arm-none-eabi-gcc", "qemu-system-arm")
    assert hil.play(hil.COURSES[course], Args(world=world), 0, tmp_path).outcome == "success"


def test_a_pi_car_reaches_its_waypoint_by_lidar_odometry(tmp_path):
    assert hil.play(hil.COURSES["rover"], Args(), 0, tmp_path).outcome == "success"
