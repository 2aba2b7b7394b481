import math

import numpy as np
import pytest

from tiller.envs.navigate.blindness import Blindness
from tiller.envs.navigate.scan import clean_scan
from tiller.envs.navigate.scan_history import PeopleAbout
from tiller.envs.vehicles import load_vehicle

ROBOT = load_vehicle("turtlebot3")
DEGREES = np.arange(-180, 180)
ANGLES = np.radians(DEGREES)
ROOM = 2 / np.maximum(np.abs(np.cos(ANGLES)), np.abs(np.sin(ANGLES)))


def reasons(*scans, velocity=(0, 0)):
    blindness = Blindness(ROBOT, ROBOT.period_s)
    return [blindness.check(clean_scan(ROBOT, ranges, ANGLES), velocity) for ranges in scans]


def person(place, background=math.inf):
    local = place / np.exp(1j * ANGLES)
    hit = (np.abs(local.imag) < 0.25) & (local.real > 0)
    return np.where(hit, local.real - np.sqrt(np.abs(0.25**2 - local.imag**2)), background)


@pytest.mark.parametrize("silence", [math.nan, 0, math.inf, 0.05])
@pytest.mark.parametrize("middle", [0, 180])
def test_an_arc_that_falls_silent_is_blind_until_it_returns(silence, middle):
    broken = np.where((DEGREES - middle + 30) % 360 < 60, silence if silence != 0.05 else 0.08, ROOM)
    said = reasons(ROOM, ROOM, *[broken] * 20, ROOM)
    assert said[1] is None and said[-1] is None
    assert all("60 degrees" in it and f"{middle}, fell silent" in it for it in said[2:-1])


def test_a_wave_that_hides_a_far_shore_is_no_blindness():
    boat = load_vehicle("blueboat")
    for scale, blind in ((4, False), (1, True)):
        blindness = Blindness(boat, boat.period_s)
        for ranges in (scale * ROOM, scale * ROOM, np.where(DEGREES > 0, math.inf, scale * ROOM)):
            reason = blindness.check(clean_scan(boat, ranges, ANGLES), (0, 0))
        assert (reason is not None) == blind


def test_a_cover_that_slides_on_is_noticed():
    assert reasons(*(np.where((DEGREES >= 0) & (14 * k > DEGREES), 0, ROOM) for k in range(5)))[-1]


def test_no_reading_at_all_is_a_covered_lidar_and_nothing_in_range_is_not():
    assert reasons(np.full(360, math.inf)) == [None]
    assert "covered" in reasons(np.zeros(360))[0]
    assert "covered" in reasons(np.full(360, math.inf), np.full(360, math.nan))[1]
    assert reasons(person(3, 0), np.zeros(360), np.zeros(360)) == [None] * 3


@pytest.mark.parametrize("silence", [0, math.inf])
def test_a_scan_that_is_half_silent_is_healthy(silence):
    random = np.random.default_rng(0)
    assert not any(reasons(*(np.where(random.random(360) < 0.5, silence, ROOM) for _ in range(50))))
    half = np.where(DEGREES > 0, silence, ROOM)
    assert not any(reasons(*(np.roll(half, -20 * k) for k in range(20)), velocity=(0, math.radians(100))))


def test_someone_who_walks_off_or_is_lost_while_walking_is_no_blindness():
    assert not any(reasons(*(person(0.6 + 0.36j * max(k - 5, 0)) for k in range(20))))
    assert not any(reasons(*(person(0.6 + 0.2j * k) for k in range(-6, 0)), np.full(360, math.inf)))
    # A still thing that vanishes where nobody has moved may be a dead lidar.
    assert "blind" in reasons(*[person(0.6)] * 6, np.full(360, math.inf))[-1]
    assert reasons(*[person(0.6)] * 6, np.where(abs(DEGREES) < 40, math.nan, math.inf))[-1]


def test_people_are_about_while_enough_sightings_lie_within_twenty_seconds():
    people = PeopleAbout(3)
    for time_s in (1, 5):
        people.note_motion(time_s)
    assert not people.at(5)
    people.note_motion(6)
    assert [people.at(it) for it in (6, 20.9, 21)] == [True, True, False]
