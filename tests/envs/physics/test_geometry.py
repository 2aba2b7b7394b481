"""Our geometry against shapely's."""

import math

import numpy as np
import pytest
from shapely import LineString, Point, affinity, box

from tiller.envs.core.angles import wrapped
from tiller.envs.core.paths import lateral_error
from tiller.envs.physics import geometry


def test_distances_to_a_box():
    rng = np.random.default_rng(0)
    for _ in range(300):
        half_x, half_y, other_x, other_y = rng.uniform(0.05, 1, 4)
        x1, y1, x2, y2 = rng.uniform(-2, 2, 4)
        yaw = rng.uniform(-4, 4)
        ours = box(-half_x, -half_y, half_x, half_y)
        other = affinity.translate(
            affinity.rotate(box(-other_x, -other_y, other_x, other_y), yaw, use_radians=True), x1, y1
        )
        assert geometry.point_to_box(x1, y1, half_x, half_y) == pytest.approx(ours.distance(Point(x1, y1)))
        segment = LineString([(x1, y1), (x2, y2)])
        assert geometry.segment_to_box(x1, y1, x2, y2, half_x, half_y) == pytest.approx(
            ours.distance(segment)
        )
        gap = geometry.box_to_box(x1, y1, math.cos(yaw), math.sin(yaw), other_x, other_y, half_x, half_y)
        assert gap == pytest.approx(ours.distance(other))


def test_angles_wrap_at_the_seam():
    assert wrapped(math.pi + 0.1) == pytest.approx(-math.pi + 0.1)
    assert wrapped(-7 * math.pi - 0.1) == pytest.approx(math.pi - 0.1)


def test_lateral_error_is_across_the_track_at_equal_progress():
    track = np.array([(0, 0), (0, 1), (0, 4)])
    slower_and_shorter = np.array([(0, 0), (0, 0.1), (0, 0.2), (0, 2)])
    assert lateral_error(track, slower_and_shorter) == pytest.approx(0)
    assert lateral_error(track, slower_and_shorter + np.array([0.3, 0.2])) == pytest.approx(0.3)
    # Three across for every five along, over four metres.
    assert lateral_error(track, np.array([(0, 0), (3, 4)])) == pytest.approx(0.6 * 4 / 2)
