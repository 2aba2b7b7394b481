import math

import numpy as np
import pytest

from tiller.envs.maps.floor import loop
from tiller.envs.maps.hidden import HiddenSolids
from tiller.envs.maps.site import Site
from tiller.envs.vehicles import Lidar

LIDAR = Lidar(fov_deg=360, range_m=10)
ROOM = loop(np.array([-2 - 2j, 2 - 2j, 2 + 2j, -2 + 2j]))


def ranges_among(segments, discs, angles, heading):
    hidden = HiddenSolids(Site(segments, discs, seen=(segments[:0], discs[:0])))
    return hidden.added_to(np.full(len(angles), math.inf), angles, (0, 0, heading), LIDAR)


@pytest.mark.parametrize("heading", [0, math.pi, -7.3])
def test_every_beam_meets_a_room_in_whatever_order_they_come(heading):
    angles = np.random.default_rng(0).permutation(np.radians(np.arange(-180, 180) + 0.5))
    expected = 2 / np.maximum(np.abs(np.cos(angles + heading)), np.abs(np.sin(angles + heading)))
    np.testing.assert_allclose(ranges_among(ROOM, np.zeros((0, 3)), angles, heading), expected)


def test_a_post_is_met_on_both_sides_of_the_seam():
    ranges = ranges_among(ROOM[:0], np.array([(2.0, 0, 1)]), np.radians([-31, -29, 0, 29, 31, 180]), 0)
    np.testing.assert_allclose(ranges, [math.inf, 1.5046, 1, 1.5046, math.inf, math.inf], atol=1e-4)
