"""Simulated people, and recorded ones."""

import numpy as np
import pytest
from shapely import MultiLineString, Point

from tests.envs.navigate.staging import boxes_world, started
from tiller.common.errors import UserError
from tiller.envs.core.episode import Outcome
from tiller.envs.maps.pedestrians import read_pedestrians


def watched(envs, steps):
    """Each person's position and velocity, time first, while the vehicles stand far off."""
    envs.state["x"] += 500
    frames = []
    for _ in range(steps):
        envs.drive(np.zeros((envs.num_envs, 2)))
        frames.append(envs.shapes.copy())
    frames = np.array(frames)[:, :, : envs.state["people_count"].min()]
    return frames["x"] + 1j * frames["y"], frames["vx"] + 1j * frames["vy"]


@pytest.mark.parametrize("vehicle", ["turtlebot3", "jackal"])
def test_people_walk_at_their_own_pace_and_stop_and_turn(vehicle):
    envs = started(8, vehicle=vehicle, world="crowd")
    assert (envs.state["people_count"] == 20).all()
    distances = np.hypot(
        envs.shapes["x"] - envs.state["x"][:, None], envs.shapes["y"] - envs.state["y"][:, None]
    )
    assert distances.min() > 2
    _, velocities = watched(envs, 100)
    speeds = np.abs(velocities)
    assert (
        0.8 < np.median(speeds) < 1.3 and 1.7 < speeds.max() <= 1.801 and 0.02 < (speeds < 0.1).mean() < 0.25
    )
    assert (np.abs(np.angle(velocities[-1] * velocities[0].conj())) > 1).mean() > 0.3


def test_people_keep_to_the_floor(tmp_path):
    room = (
        (0, 5, 10, 0.1),
        (0, -5, 10, 0.1),
        (5, 0, 0.1, 10),
        (-5, 0, 0.1, 10),
        (0, 1, 0.05, 8),
        (2, -2, 2, 2),
    )
    envs = started(
        6, vehicle="jackal", world=boxes_world(tmp_path, *room), people=10, start=(-3, -3), goal=(3, 3)
    )
    places, _ = watched(envs, 200)
    walls = MultiLineString(envs.world.site.segments.reshape(-1, 2, 2).tolist())
    assert min(walls.distance(Point(it.real, it.imag)) for it in places[::5].ravel()) > 0.25
    assert np.abs(places.real).max() < 5 and np.abs(places.imag).max() < 5
    assert not ((np.abs(places.real - 2) < 1) & (np.abs(places.imag + 2) < 1)).any()
    assert np.median(np.abs(np.diff(places, axis=0)).sum(axis=0)) > 8


def test_only_some_people_give_way():
    envs, struck_by = started(300, vehicle="jackal", world="crowd"), []
    for _ in range(150):
        envs.drive(np.zeros((300, 2)))
        for i in np.flatnonzero(envs.state["outcome"] == Outcome.COLLISION):
            apart = np.hypot(
                envs.shapes["x"][i] - envs.state["x"][i], envs.shapes["y"][i] - envs.state["y"][i]
            )
            struck_by.append(envs._people["yields"][i, apart.argmin()])
    assert len(struck_by) > 20 and not any(struck_by) and 0.4 < envs._people["yields"].mean() < 0.6


def recording(tmp_path, rows, form="{}\t{}\t{}\t{}\n", header=""):
    path = tmp_path / "people.txt"
    path.write_text(header + "".join(form.format(*row) for row in rows))
    return path


WALKER = [(frame, 7, 0.04 * frame, 3.0) for frame in range(0, 1010, 10)]  # 1 m/s along x


def test_a_crossing_meets_somebody_three_seconds_in(tmp_path):
    envs = started(50, vehicle="jackal", pedestrians=str(recording(tmp_path, WALKER)), rate=10)
    state = envs.state
    starts, goals = state["x"] + 1j * state["y"], state["goal_x"] + 1j * state["goal_y"]
    assert np.abs(goals - starts) == pytest.approx(10) and (state["deadline_s"] == 40).all()
    assert np.abs(envs.shapes["x"][:, 0] + 3j - starts).min() > 2 and np.ptp(np.angle(goals - starts)) > 5
    for _ in range(30):
        envs.drive(np.zeros((50, 2)))
    np.testing.assert_allclose(envs.shapes["x"][:, 0] + 3j, (starts + goals) / 2, atol=1e-3)


@pytest.mark.parametrize(("distance_m", "outcome"), [(1.9, Outcome.TIMEOUT), (2.1, Outcome.COLLISION)])
def test_somebody_who_enters_a_recording_too_near_is_left_out(tmp_path, distance_m, outcome):
    rows = [*WALKER, (2000, 8, 50 + distance_m, 50), (2100, 8, 48, 50)]
    envs = started(vehicle="jackal", pedestrians=str(recording(tmp_path, rows)), rate=10)
    envs.state["x"], envs.state["y"], envs.state["clock_s"] = 50, 50, 79
    while not envs.state["outcome"][0]:
        envs.drive([[0, 0]])
    assert envs.state["outcome"][0] == outcome


@pytest.mark.parametrize(
    ("form", "header"), [("{},{},{},{}\r\n", "frame,id,x,y\r\n"), ('"{}"; {}.0 ;{};{}\n\n', "ETH\n")]
)
def test_a_recording_reads_alike_however_it_is_saved(tmp_path, form, header):
    plain = read_pedestrians(recording(tmp_path, WALKER))
    assert plain[25].tolist() == (0, 10.0, 10.0, 3.0)
    assert (read_pedestrians(recording(tmp_path, WALKER[::-1], form, header)) == plain).all()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([(frame, who, 100 * x, y) for frame, who, x, y in WALKER], "must be metres"),
        ([(who, frame, x, y) for frame, who, x, y in WALKER], "several rows"),
        ([*WALKER, (1, 2, "x", 3)], "line 102"),
        ([*WALKER, (1, 2, "nan", 3)], "line 102 is not four numbers"),
        ([], "no rows"),
    ],
)
def test_a_bad_recording_is_refused_with_its_cause(tmp_path, rows, cause):
    with pytest.raises(UserError, match=cause):
        read_pedestrians(recording(tmp_path, rows))
