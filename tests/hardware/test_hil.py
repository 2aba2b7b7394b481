"""One short episode of each vehicle: shipped policy, real loop, ARM image, simulated world."""

import pytest

from tiller.hardware import report
from tiller.hardware.rig import ardupilot_course, hil
from tiller.hardware.rig.course import Args


@pytest.mark.parametrize(("course", "world"), [("boat", "channel1"), ("car", "single")])
def test_an_episode_succeeds(needs, tmp_path, course, world):
    needs("make", "arm-none-eabi-gcc", "qemu-system-arm")
    assert hil.play(hil.COURSES[course], Args(world=world), 0, tmp_path).outcome == "success"


def test_a_boat_keeps_to_its_line_in_wind_and_current_under_ardupilot(tmp_path, monkeypatch):
    monkeypatch.setattr(ardupilot_course, "SURVEY", (5, 40))
    assert hil.play(hil.COURSES["ardupilot"], Args(world="survey"), 0, tmp_path).outcome == "success"
    off_line_m = report.read_track(next(tmp_path.glob("drives/*"))).off_line_m()
    assert off_line_m[-400:-100].mean() < 0.5


def test_a_pi_car_reaches_its_waypoint_by_lidar_odometry(tmp_path):
    assert hil.play(hil.COURSES["rover"], Args(), 0, tmp_path).outcome == "success"
