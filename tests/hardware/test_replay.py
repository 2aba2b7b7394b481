import json

import cv2
import numpy as np
import pytest

from tests.hardware.recordings.drives import Bag, room_ranges
from tests.hardware.test_faults import Taped
from tiller.common.errors import UserError
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.recordings.playback import decisions
from tiller.hardware.recordings.recording import Stream
from tiller.hardware.rig import replay
from tiller.hardware.runtime import drive_log


def drive(rig):
    def script(rig):
        yield from rig.arm()
        yield from rig.wait(2)

    rig.play(script)
    return next(rig.folder.glob("drives/*"))


def replayed(log, policy):
    source = replay.from_drive_log(log, replay.Args(log, policy))
    return list(decisions(source.moments, source.pilot, source.vehicle))


def test_a_boat_s_log_gives_back_its_commands_and_another_policy_others(rig_for):
    log = drive(rig_for("usv"))
    same, other = (replayed(log, it) for it in ("apf", "dwa"))
    assert np.diff([it.time_s for it in same]) == pytest.approx(0.2)
    assert np.diff([tick["time_s"] for tick in drive_log.read_ticks(log)]).max() < 1 / 20
    np.testing.assert_array_equal([it.action for it in same], [it.recorded for it in same])
    assert not np.allclose([it.action for it in other], [it.recorded for it in other])


def towards_a_wall(folder, lidar_x_m=-0.032):
    """Its lidar faces backwards, and it drives straight at the wall 2 m ahead of its start.

    Its first scan is only part of a turn, and its odometry has no twist.
    """
    bag = Bag()
    bag.link("base", "laser", x=lidar_x_m, yaw=np.pi)
    bag.scan(-0.1, np.ones(360))
    bag.messages[-1][2].ranges = np.ones(90, np.float32)
    for time_s in np.arange(0, 9.5, 0.2):
        bag.command(time_s, 0.2, 0)
        bag.odometry(time_s, 0.2 * time_s, 0, 0, 0, 0)
        bag.scan(time_s, room_ranges(0.2 * time_s + lidar_x_m, 0, np.pi + np.radians(np.arange(360))))
    return bag.write(folder)


@pytest.mark.parametrize("lidar_x_m", [-0.032, -0.1])
def test_a_bag_shows_the_policy_the_wall_where_it_is_and_the_guard_stops_for_it(lidar_x_m, tmp_path):
    source = replay.from_bag(
        replay.Args(towards_a_wall(tmp_path, lidar_x_m), "apf", "turtlebot3", goal=(5, 0))
    )
    source.pilot.act = lambda **_: (0.2, 0.0)
    made = list(decisions(source.moments, source.pilot, source.vehicle))
    first = made[0].readings
    assert first["goal"] == pytest.approx((5, 0))
    assert first["ranges"][np.abs(first["angles"]).argmin()] == pytest.approx(2.032, abs=0.005)
    assert made[0].allowed == (0.2, 0)
    assert made[9].readings["velocity"] == pytest.approx((0.2, 0))
    assert made[-1].allowed[0] < 0.1
    assert made[-1].reason


def test_a_bag_becomes_a_video_and_a_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    replay.main(replay.Args(bag := towards_a_wall(tmp_path), "apf", "turtlebot3"))
    assert "lateral error 0.000 m" in capsys.readouterr().out
    assert cv2.VideoCapture("runs/replays/drive.mp4").get(cv2.CAP_PROP_FRAME_COUNT) in (47, 48)
    assert cv2.imread("runs/replays/drive.png").std() > 10
    with pytest.raises(UserError, match="--policy turtlebot3"):
        replay.main(replay.Args(bag))


def test_a_car_senses_at_55_hz_decides_at_30_and_its_log_survives_a_power_cut(rig_for, capsys):
    log = drive(rig_for("picar"))
    ticks = list(drive_log.read_ticks(log))
    decided = [tick for tick in ticks if "action" in tick]
    assert np.diff([tick["time_s"] for tick in ticks]).max() <= 1 / 55 + 1e-6
    assert np.diff([tick["time_s"] for tick in decided]) == pytest.approx(1 / 30, abs=1e-5)
    assert decided[0]["readings"]["image"][[0, -1], 0, 0] == pytest.approx([120, 200], abs=2)
    lines = (log / drive_log.TICKS).read_text().splitlines()
    assert json.loads(lines[-1]) == {"stopped": "the operator quit"}
    (log / drive_log.TICKS).write_text("\n".join(lines[:-1])[:-20])
    assert len(list(drive_log.read_ticks(log))) == len(ticks) - 1
    replay.main(replay.Args(log))
    assert "lateral error" in capsys.readouterr().out
    assert (log / "replay.png").read_bytes().startswith(b"\x89PNG")


def test_the_simulated_path_of_a_steady_turn_is_a_circle(robot):
    times_s = np.linspace(0, 5, 200)
    poses = Stream.of([(it, 1, 2, 0) for it in times_s])
    car = robot("picar").vehicle.model_copy(update={"axle_x_m": 0})
    path = replay.modelled_path(car, poses, Stream.of([(it, 0.5, 0.5 / 0.8) for it in times_s - 3]))
    assert np.hypot(*(path - (1, 2.8)).T) == pytest.approx(0.8, abs=1e-3)


def test_a_log_tells_a_classical_controller_its_task(rig_for, capsys):
    replay.main(replay.Args(drive(rig_for("duckiebot", Taped(), policy="lane", task=None)), policy="pid"))
    assert "w, rad/s: a mean of" in capsys.readouterr().out


def test_a_tick_that_cannot_be_written_is_a_stop_and_no_hang(robot, tmp_path):
    log = drive_log.DriveLog(tmp_path, robot("picar"), dry_run=False)
    with pytest.raises(Stop, match="log: "):
        for _ in range(3 * drive_log.BACKLOG_TICKS):
            log.write({"order": object()})
    log.close("the test is over")


def test_a_log_that_cannot_be_written_is_a_stop(robot, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Stop, match="log: "):
        drive_log.DriveLog(tmp_path / "file", robot("picar"), dry_run=False)


def test_a_damaged_log_is_named(tmp_path):
    (tmp_path / drive_log.TICKS).write_text("{oops\n")
    with pytest.raises(UserError, match="line 1 is damaged"):
        drive_log.read_robot(tmp_path)
