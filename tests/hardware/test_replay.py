import json

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.hardware.deploy_usv import Boat
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.rig import replay
from tiller.hardware.runtime import drive_log


def drive(rig):
    def script(rig):
        yield from rig.arm()
        yield from rig.wait(2)

    rig.play(script)
    return next(rig.folder.glob("drives/*"))


def test_a_boat_s_log_gives_back_its_commands_and_another_policy_others(rig_for):
    log = drive(rig_for("usv"))
    robot = drive_log.read_robot(log)
    same, other = (
        replay.replay(log, Boat.load_pilot(robot.model_copy(update={"policy": it}))) for it in ("apf", "dwa")
    )
    assert np.diff(same.times_s) == pytest.approx(0.2)
    assert np.diff([tick["time_s"] for tick in drive_log.read_ticks(log)]).max() < 1 / 20
    np.testing.assert_array_equal(same.replayed, same.logged)
    assert not np.allclose(other.replayed, other.logged)


def test_a_car_senses_at_55_hz_decides_at_30_and_its_log_survives_a_power_cut(rig_for, capsys):
    log = drive(rig_for("picar"))
    ticks = list(drive_log.read_ticks(log))
    decisions = [tick for tick in ticks if "action" in tick]
    assert np.diff([tick["time_s"] for tick in ticks]).max() <= 1 / 55 + 1e-6
    assert np.diff([tick["time_s"] for tick in decisions]) == pytest.approx(1 / 30, abs=1e-5)
    assert decisions[0]["readings"]["image"][[0, -1], 0, 0] == pytest.approx([120, 200], abs=2)
    lines = (log / drive_log.TICKS).read_text().splitlines()
    assert json.loads(lines[-1]) == {"stopped": "the operator quit"}
    (log / drive_log.TICKS).write_text("\n".join(lines[:-1])[:-20])
    assert len(list(drive_log.read_ticks(log))) == len(ticks) - 1
    replay.main(replay.Args(log))
    assert "lateral error" in capsys.readouterr().out
    assert (log / "replay.png").read_bytes().startswith(b"\x89PNG")


def test_the_simulated_path_of_a_steady_turn_is_a_circle(robot):
    track = [replay.Moment(time_s, 1, 2, 0, 0.5, np.arctan(0.17 / 0.8)) for time_s in np.linspace(0, 5, 200)]
    path = replay.kinematic_path(robot("picar").vehicle, track)
    assert np.hypot(*(path - (1, 2.8)).T) == pytest.approx(0.8, abs=1e-3)


def test_a_log_tells_a_classical_controller_its_task(rig_for, capsys):
    replay.main(replay.Args(drive(rig_for("duckiebot", policy="lane", task=None)), policy="pid"))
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
