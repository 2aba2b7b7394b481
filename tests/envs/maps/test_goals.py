import cmath
import math

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.maps.goals import Route, Waypoints
from tiller.envs.vehicles import load_vehicle

JACKAL = load_vehicle("jackal")


def chase(goals, start, step_m=0.05):
    """Where a point goes that always moves straight at its goal."""
    trail = [complex(*start)]
    for _ in range(5000):
        distance, bearing = goals.goal((trail[-1].real, trail[-1].imag, 0.0))
        if goals.arrived:
            return np.array(trail)
        assert distance >= goals.goal_radius_m
        trail.append(trail[-1] + cmath.rect(step_m, bearing))
    raise AssertionError("it never arrived")


def test_waypoints_come_in_turn_and_arrival_holds():
    goals = Waypoints([(3, 4), (3, 0)], 0.5, arrival_share=0.5)
    assert goals.goal((0, 0, math.pi / 2)) == pytest.approx((5, -math.atan2(3, 4)))
    assert goals.goal((3, 3.7, 0)) == pytest.approx((0.5, math.pi / 2))
    assert goals.goal((3, 3.8, 0)) == pytest.approx((3.8, -math.pi / 2))
    assert (goals.leg, goals.arrived) == (1, False)
    assert goals.goal((3, 0.2, 0)) == goals.goal((9, 9, 0)) == (0, 0)
    goals.reset()
    assert goals.goal((0, 4, 0)) == (3, 0)


def test_on_a_straight_the_goal_runs_nine_radii_ahead():
    route = Route([(0, 0), (20, 0)], JACKAL, 0.5)
    assert route.goal((1, 0, 0.3)) == pytest.approx((9 * JACKAL.radius_m, -0.3), abs=0.1)


def test_a_hairpin_is_driven_round_and_not_through_its_wall():
    # The wall runs along y = 0.3 as far as x = 5.7. The start is within the goal's radius of the end.
    route = Route([(0, 0), (6, 0), (6, 0.6), (0, 0.6)], JACKAL, 0.7)
    trail = chase(route, (0, 0.25))
    (crossing,) = np.flatnonzero(np.diff(trail.imag > 0.3))
    assert trail[crossing].real > 5.7
    assert abs(trail[-1] - 0.6j) < 0.7


@pytest.mark.parametrize("seed", range(10))
def test_a_route_that_crosses_and_retraces_itself_is_driven_whole(seed):
    corners = np.random.default_rng(seed).integers(0, 3, (8, 2)) * 4.0
    trail = chase(Route(corners, JACKAL, 0.3), corners[0])
    for corner in corners @ (1, 1j):
        passing = np.abs(trail - corner) < 0.7
        assert passing.any()
        trail = trail[passing.argmax() :]


@pytest.mark.parametrize("points", [[], [(0, math.nan)], [(1, 2, 3)], "ab"])
def test_bad_points_are_refused(points):
    with pytest.raises(UserError, match="pairs of a finite x and y"):
        Route(points, JACKAL, 0.5)


@pytest.mark.parametrize("radius_m", [0, -0.3, math.nan])
def test_a_goal_radius_that_could_never_be_reached_is_refused(radius_m):
    with pytest.raises(UserError, match="goal_radius_m"):
        Waypoints([(1, 0)], radius_m)
