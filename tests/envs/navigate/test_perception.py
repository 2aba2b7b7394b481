"""What successive scans show together, in the simulator and on a robot."""

import math

import numpy as np
import pytest

from tests.envs.navigate.staging import started
from tiller.envs.navigate.observation import NavigateObserver
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.perception import movers, tracks, ways
from tiller.envs.physics.drive import drive_of, respond
from tiller.envs.vehicles import load_vehicle

OPTIONS = NavigateOptions(vehicle="turtlebot3", observe_surroundings=True)
ANGLES = np.radians(np.arange(360) - 179.5)
RAYS = np.exp(1j * ANGLES)


def observer(name="jackal", **lidar):
    vehicle = load_vehicle(name)
    lidar = {"fov_deg": 360, "sectors": 36, "x_m": 0.0, "range_m": 30.0} | lidar
    vehicle = vehicle.model_copy(update={"lidar": vehicle.lidar.model_copy(update=lidar), "slip_s": 0.0})
    return NavigateObserver(OPTIONS.interface(vehicle), vehicle.period_s)


def discs(*centres, radius=0.25):
    ranges = np.full(360, math.inf)
    for centre in centres:
        seen = centre / RAYS
        hit = (np.abs(seen.imag) < radius) & (seen.real > 0)
        ranges[hit] = np.minimum(ranges[hit], seen.real[hit] - np.sqrt(radius**2 - seen.imag[hit] ** 2))
    return ranges


def walls(*segments):
    ranges = np.full(360, math.inf)
    for first, last in segments:
        one, other = first / RAYS, last / RAYS
        along = one.real - one.imag * (other - one).real / (other - one).imag
        ranges = np.where((one.imag * other.imag <= 0) & (along > 0), np.minimum(ranges, along), ranges)
    return ranges


def look(watcher, ranges, goal=(8, 0), velocity=(0, 0)):
    observation = watcher.observe(ranges=ranges, angles=ANGLES, goal=goal, velocity=velocity)
    return {name: part[0] for name, part in observation.items()}


def tracked(watcher):
    return watcher._memory.tracks[:, : watcher._memory.track_count]


def test_a_robot_computes_what_the_simulator_does():
    options = {"vehicle": "racecar", "world": "crowd", "observe_surroundings": True, "raw_readings": True}
    envs = started(rate=10, **options)
    watcher, rng, differences = NavigateObserver(envs.interface, 0.1), np.random.default_rng(0), []
    while len(differences) < 40 and not envs.state["outcome"][0]:
        ours = {name: part[0] for name, part in envs.observation.items()}
        theirs = watcher.observe(
            angles=envs.angles, **{it: ours[it] for it in ("ranges", "goal", "velocity")}
        )
        differences.append(
            [np.abs(theirs[name][0] - ours[name]).max() for name in ("ways", "movers", "outlook")]
        )
        envs.drive([watcher.command(rng.uniform((-0.3, -1), (0.8, 1)).astype(np.float32))])
    assert len(differences) > 15 and ours["movers"].max() > 0.1
    # Rounding can tip a return into the next cell.
    assert np.quantile(differences, 0.9, axis=0).max() < 1e-3


def test_a_mirrored_drive_gives_the_mirrored_observation():
    left, right = observer(), observer()
    for step in range(6):
        ranges = np.minimum(discs(3 + 1j - 0.1j * step, -1 + 2j), walls((5 - 0.7j, 4 + 6j)))
        one, other = (
            look(left, ranges, (7, 0.4), (0.3, 0.1)),
            look(right, ranges[::-1], (7, -0.4), (0.3, -0.1)),
        )
        left.command(np.array([0.3, 0.2])), right.command(np.array([0.3, -0.2]))
    for name in one:
        assert np.quantile(np.abs(OPTIONS.mirrored(name, one[name]) - other[name]), 0.95) < 0.02, name
    assert one["movers"].max() > 0.3


@pytest.mark.parametrize("own_mps", [0.0, 1.5])
def test_a_walker_is_tracked_and_a_post_stands_still(own_mps):
    watcher, walking = observer(), -0.6 + 1.1j
    for step in range(10):
        driven = own_mps * step / 10
        look(watcher, discs(4 - 2j + walking * step / 10 - driven, 3 + 2j - driven), velocity=(own_mps, 0))
    table = tracked(watcher)
    np.testing.assert_allclose(table[tracks.VX] + 1j * table[tracks.VY], [walking, 0], atol=0.12)
    np.testing.assert_allclose(table[tracks.RADIUS], 0.25, atol=0.04)


def test_two_people_shoulder_to_shoulder_are_two_tracks():
    watcher = observer()
    look(watcher, discs(2.5 - 0.25j, 2.5 + 0.25j))
    assert tracked(watcher)[tracks.Y] == pytest.approx([-0.25, 0.25], abs=0.05)


@pytest.mark.parametrize("apart", [0.3j, 0.4j, 0.2 + 0.3j, -0.3 + 0.3j])
def test_two_people_with_no_notch_between_them_are_still_two_tracks(apart):
    watcher = observer()
    look(watcher, discs(1.5, 1.5 + apart))
    table = tracked(watcher)
    assert table[tracks.X] + 1j * table[tracks.Y] == pytest.approx(
        [1.5, 1.5 + apart], abs=0.06 + abs(apart.real) / 2
    )


@pytest.mark.parametrize("shown_m", [0.2, 0.3, 0.4])
def test_somebody_partly_behind_a_wall_is_placed_where_they_are(shown_m):
    watcher = observer()
    look(watcher, np.minimum(discs(2 + (shown_m - 0.25) * 1j), walls((1 - 3j, 1 + 1e-3j))))
    table = tracked(watcher)
    assert table[tracks.X] + 1j * table[tracks.Y] == pytest.approx([2 + (shown_m - 0.25) * 1j], abs=0.04)


def test_a_wall_that_slides_past_behind_a_door_is_no_walker():
    watcher, risks = observer(), []
    for step in range(14):
        x = 0.8 - step / 10
        jambs = (x - 5 + 1j, x - 0.15 + 1j), (x + 0.15 + 1j, x + 5 + 1j)
        risks.append(look(watcher, walls(*jambs, (-9 + 2.01j, 9 + 2j)), velocity=(1, 0))["movers"].max())
        table = tracked(watcher)
        assert np.hypot(table[tracks.VX], table[tracks.VY]).max() > 0.5 or step < 3
    assert max(risks[6:]) == 0


def test_a_walker_who_steps_out_of_that_door_is_believed():
    watcher, jambs = observer(), ((-5 + 1.5j, -0.5 + 1.5j), (0.5 + 1.5j, 5 + 1.5j))
    for step in range(12):
        look(watcher, np.minimum(walls(*jambs), discs(1.6 - step / 10 + 2j)))
    table = tracked(watcher)
    assert table[tracks.BELIEF] == [1] and table[tracks.VX] == pytest.approx([-1], abs=0.15)


def test_the_things_round_it_take_back_part_of_a_turn_that_never_happened():
    def heading_rad(ranges):
        watcher = observer()
        for step in range(12):
            look(watcher, ranges, velocity=(0, 0.3 * (step == 8)))
        return math.atan2(watcher._memory.sin, watcher._memory.cos)

    # A trapezoid on the way up. The drive would then stop at once, which by Simpson's rule is a sixth.
    assert heading_rad(discs()) == pytest.approx(0.03 / 2 + 0.03 / 6)
    assert abs(heading_rad(discs(*3 * np.exp(1j * np.arange(6))))) < 0.013


def test_only_the_velocities_that_meet_a_walker_are_risky():
    watcher = observer()
    for step in range(8):
        risks = look(watcher, discs(4 + 3j - 0.15j * step))["movers"][: movers.RISKS]
    tried = 2 * (movers.TRIED_X + 1j * movers.TRIED_Y)
    times = np.linspace(0, 3, 100)[:, None]
    misses_m = np.abs(4 + 1.95j - 1.5j * 0.25 - (1.5j + tried) * times).min(axis=0)
    assert risks[misses_m < 0.3].min() > 0.4 and risks[misses_m > 1.3].max() == 0


def test_a_way_is_open_only_where_the_vehicle_fits():
    def ahead_m(gap_m):
        nearness = look(observer(), walls((1 - 9j, 1 - 0.5j * gap_m), (1 + 0.5j * gap_m, 1 + 9j)))["ways"]
        return 2 * 0.416 * (1 / nearness[ways.WAYS // 2] - 1)

    assert ahead_m(0.6) == pytest.approx(12 * 0.416, rel=1e-3) and 0.75 < ahead_m(0.38) < 1


def test_remembered_walls_lead_out_of_a_dead_end():
    watcher = observer()
    for _ in range(12):
        seen = look(
            watcher, walls((-2 + 1.5j, 1.5 + 1.51j), (1.5 + 1.51j, 1.51 - 1.5j), (1.51 - 1.5j, -2 - 1.51j))
        )
    direct, recalled = seen["ways"][-2 * ways.CHOICE_SIZE :: ways.CHOICE_SIZE] * 180
    assert abs(direct) < 10 and abs(recalled) > 120


@pytest.mark.parametrize("periods", [0, 1, 4])
def test_the_delay_is_found_from_commands_and_odometry(periods):
    watcher, rng = observer(), np.random.default_rng(0)
    drive, velocity, sent = drive_of(watcher.vehicle), (0.0, 0.0, 0.0), [(0.0, 0.0)] * periods
    for _ in range(12):
        lead_s = look(watcher, discs(), velocity=velocity[:2])["outlook"][5]
        sent.append(watcher.command(rng.uniform((0, -1), (1, 1))))
        _, velocity = respond(drive, velocity, *sent[-1 - periods], 0.1)
    assert lead_s == pytest.approx(0.1 * periods)


def test_a_gap_that_the_vehicle_will_not_take_loses_its_place():
    watcher, ranges = observer(), walls((0.5 - 1.5j, 0.5 - 0.26j), (0.5 + 0.26j, 0.5 + 1.5j))
    bearings = [look(watcher, ranges)["ways"][-ways.CHOICE_SIZE] * 180 for _ in range(45)]
    assert np.abs(bearings[:15]).max() < 10 and abs(bearings[-1]) > 45
