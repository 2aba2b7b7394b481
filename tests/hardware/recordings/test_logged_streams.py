from pathlib import Path

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.hardware.fitting.response import fit_response
from tiller.hardware.recordings.formats import open_recording
from tiller.hardware.runtime.drive_log import TICKS, DriveLog

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "v1"


def logged(robot, folder, dry_run=False, **raw):
    log = DriveLog(folder, robot, dry_run)
    for tick in range(3):
        log.write({"time_s": tick, "command": (0.5, 1), "pose": (9, 9, 9), "speeds": (9, 9, 9)} | raw)
    log.close("done")
    return log.folder


def test_only_raw_readings_are_taken(robot, tmp_path):
    scan = {"time_s": 0.5, "ranges": np.array([1.0, np.inf]), "angles": np.array([0.0, 1.0])}
    raw = {"odometry": [(0.9, 1, 2, 3, 0.4, 0.8)], "gyro": [(0.8, 0.7)], "fixes": [(0.7, 5, 6)], "scan": scan}
    recording = open_recording(logged(robot("usv"), tmp_path, **raw) / TICKS)
    assert recording.commands.values.tolist() == [[0.5, 1]] * 3
    assert (recording.poses.values.tolist(), recording.velocities.values.tolist()) == (
        [[1, 2, 3]],
        [[0.4, 0.8, 0]],
    )
    assert (recording.gyro.values.tolist(), recording.fixes.values.tolist()) == ([[0.7]], [[5, 6]])
    assert [it.angles.tolist() for it in recording.scans] == [[0, 1]] * 3


@pytest.mark.parametrize(
    ("dry_run", "cause"), [(False, "worked out from the commands"), (True, "a dry run sends none")]
)
def test_estimates_and_dry_runs_are_never_fitted(dry_run, cause, robot, tmp_path):
    recording = open_recording(logged(robot("picar"), tmp_path, dry_run))
    with pytest.raises(UserError, match=cause):
        fit_response(recording, recording.vehicle)


@pytest.mark.parametrize("name", ["boat-drive", "car-drive"])
def test_a_log_of_format_1_opens_and_offers_no_speed(name):
    recording = open_recording(FORMAT_1 / name)
    assert recording.commands.values[0, 0] == pytest.approx(
        0.08 if name == "boat-drive" else 0.0667, abs=1e-4
    )
    assert "worked out from the commands" in recording.lacking("velocities")
