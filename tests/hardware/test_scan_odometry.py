import cmath
import math

import numpy as np
import pytest

from tiller.envs.vehicles import load_vehicle
from tiller.hardware.estimation.dead_reckoning import DeadReckoning
from tiller.hardware.estimation.scan_odometry import ScanOdometry
from tiller.hardware.runtime import drive_log, startup

RAYS = np.exp(1j * np.linspace(-math.pi, math.pi, 360, endpoint=False) + 0.001j)
ROBOT = load_vehicle("turtlebot3")
STEP_S = 0.05


def scan_of(half_size, place, heading, random):
    """Of a rectangular room about the origin, with a fifth of the returns lost."""
    rays = RAYS * cmath.rect(1, heading)
    to_x = (np.copysign(half_size.real, rays.real) - place.real) / rays.real
    to_y = (np.copysign(half_size.imag, rays.imag) - place.imag) / rays.imag
    ranges = np.minimum(to_x, to_y) + random.normal(0, 0.015, 360)
    return np.where((ranges < 12) & (random.random(360) > 0.2), ranges, math.nan) * RAYS


def drive(half_size, commands, gains):
    """Returns the odometry, and the true place and heading."""
    random, odometry = np.random.default_rng(0), ScanOdometry(ROBOT)
    place, heading, model_place, model_heading = 0j, 0.0, 0j, 0.0
    for step, (v, w) in enumerate(commands):
        model_place += cmath.rect(v * STEP_S, model_heading + w * STEP_S / 2)
        place += cmath.rect(gains[0] * v * STEP_S, heading + gains[1] * w * STEP_S / 2)
        model_heading, heading = model_heading + w * STEP_S, heading + gains[1] * w * STEP_S
        odometry.advance(step * STEP_S, model_place, model_heading)
        if step % 2 == 0:
            assert odometry.see(scan_of(half_size, place, heading, random), step * STEP_S) or not step
    return odometry, place, heading


@pytest.mark.parametrize("gains", [(1, 1), (1.4, 0.6), (0.6, 1.4), (0, 0)])
def test_it_tracks_a_vehicle_that_does_not_do_what_it_is_told(gains):
    commands = [(0, 0)] + ([(0.22, 0)] * 80 + [(0, 2.5)] * 20) * 4 + [(0.2, -0.5)] * 60
    odometry, place, heading = drive(4 + 3j, commands, gains)
    assert abs(odometry.place - place) < 0.03
    assert abs(odometry.heading - heading) < 0.01
    assert odometry.corrected(0.2, -0.5) == pytest.approx((0.2 * gains[0], -0.5 * gains[1]), abs=0.03)


def test_along_a_bare_corridor_the_drive_model_holds():
    odometry, place, _ = drive(100 + 1j, [(0, 0)] + [(0.2, 0)] * 300, (1, 1))
    assert abs(odometry.place - place) < 0.1


def test_the_drive_model_s_delay_and_pivot():
    car = load_vehicle("racecar").model_copy(update={"delay_s": 0.3, "lag_s": 0.0, "max_accel_mps2": 0.0})
    reckoning = DeadReckoning(car)
    reckoning.advance(0)
    reckoning.tell((1.0, 1.0), 0)
    reckoning.advance(0.29)
    assert reckoning.place == 0
    for time_s in np.linspace(0.3, 0.3 + math.pi, 50):
        reckoning.advance(time_s)
    # Half a circle of 1 m about the rear axle, which is 0.165 m behind the centre.
    assert (reckoning.place, reckoning.heading) == pytest.approx((-0.33 + 2j, math.pi), abs=1e-3)


def test_scans_that_show_too_little_stop_it(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        rig.world.ranges = lambda angles: rig.random.uniform(1, 11, len(angles))
        yield from rig.wait(1.3)
        assert rig.stop_cause.startswith("localizer: the scans show too little")
        yield from rig.stay_still(0.2)

    rig_for("rover").play(script)


def test_the_drive_for_a_fit_needs_no_fitting_policy_and_logs_what_it_measured(rig_for):
    def script(rig):
        yield from rig.arm()
        yield from rig.wait(3)

    rig = rig_for("rover", policy="no such policy", waypoints=())
    rig.run(startup.Args(excite=True), script)
    ticks = list(drive_log.read_ticks(next(rig.folder.glob("drives/*"))))
    assert {tick["command"][0] for tick in ticks} == {0, 0.22}
    assert [len(tick["scan"]["angles"]) for tick in ticks if "scan" in tick][:25] == [360] * 25
    # This world stands still, whatever the motors are told.
    assert np.abs([tick["odometry"][0][1:3] for tick in ticks if "odometry" in tick]).max() < 0.02
