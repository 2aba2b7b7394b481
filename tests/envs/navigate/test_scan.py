import math

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.navigate.scan import clean_scan, scan_points
from tiller.envs.vehicles import Lidar, Vehicle

DEGREES = np.arange(360)
ANGLES = np.radians(DEGREES)


def cart(footprint="rectangle", **lidar):
    return Vehicle(
        name="cart",
        drive="differential",
        footprint=footprint,
        length_m=0.4,
        width_m=0.2 if footprint == "rectangle" else 0.4,
        period_s=0.1,
        max_speed_mps=1,
        max_turn_radps=2,
        lidar=Lidar(**{"fov_deg": 360, "range_m": 8, "min_range_m": 0.15, "sectors": 36} | lidar),
    )


@pytest.mark.parametrize(
    ("degrees", "given", "cleaned"),
    [
        (0, 1.5, 1.5),
        (0, 0.0, math.nan),
        (0, -1.0, math.nan),
        (0, 65.533, math.inf),
        (0, 0.19, math.nan),  # inside the footprint
        (90, 0.19, 0.19),
        (0, -math.inf, math.nan),  # the minimum range ends inside the footprint
        (90, -math.inf, -math.inf),
        (90, 0.12, -math.inf),
        (90, 0.05, math.nan),
        (175, 3.0, math.nan),
        (185, math.inf, math.nan),
        (195, 3.0, 3.0),
    ],
)
def test_each_kind_of_reading(degrees, given, cleaned):
    scan = clean_scan(cart(masked_deg=((170, -170),)), np.where(degrees == DEGREES, given, 2.0), ANGLES)
    np.testing.assert_equal(scan.ranges[degrees], cleaned)


@pytest.mark.parametrize("footprint", ["circle", "rectangle"])
def test_exactly_the_returns_inside_the_footprint_are_dropped(footprint):
    vehicle = cart(footprint, x_m=0.12, y_m=-0.05, min_range_m=0)
    ranges = np.random.default_rng(0).uniform(0.01, 0.4, 360)
    scan = clean_scan(vehicle, ranges, ANGLES)
    points = 0.12 - 0.05j + ranges * np.exp(1j * ANGLES)
    inside = vehicle.gap_m(points) < 0
    np.testing.assert_allclose(scan_points(vehicle.lidar, *scan), np.where(inside, math.nan, points))


@pytest.mark.parametrize(
    ("ranges", "angles", "message"),
    [
        (np.full(360, 2000.0), ANGLES, "metres"),
        (np.ones(360), DEGREES, "radians"),
        (np.ones(359), ANGLES, "one length"),
        (["near"], [0], "numbers"),
        (np.ones(180), ANGLES[90:270], "no beam near -?0 degrees"),
    ],
)
def test_a_bad_scan_is_refused(ranges, angles, message):
    with pytest.raises(UserError, match=message):
        clean_scan(cart(), ranges, angles)


def test_small_gaps_masked_arcs_and_a_turned_lidar_need_no_beams():
    for vehicle, kept in (
        (cart(), np.abs(DEGREES - 60) > 10),
        (cart(masked_deg=((120, 240),)), np.abs(DEGREES - 180) > 60),
        (cart(fov_deg=180, yaw_deg=90), DEGREES <= 180),
    ):
        assert (clean_scan(vehicle, np.ones(kept.sum()), ANGLES[kept]).ranges == 1).any()
