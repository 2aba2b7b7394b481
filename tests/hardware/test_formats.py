"""Robot files and drive logs of released versions. Never remake a fixture: add a migration."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.hardware.drivers.stm32_protocol import fingerprint
from tiller.hardware.rig import replay
from tiller.hardware.runtime.drive_log import FRAMES, TICKS, read_robot, read_ticks
from tiller.hardware.runtime.robot import load_robot

VERSION_1 = Path(__file__).parent / "fixtures" / "v1"


def from_file(name):
    return load_robot(str(VERSION_1 / f"{name}.toml"))


def from_log(name):
    return read_robot(VERSION_1 / f"{name}-drive")


@pytest.mark.parametrize("read", [from_file, from_log])
def test_a_version_1_boat(read):
    boat = read("boat")
    assert (boat.policy, boat.rate_hz, boat.speed_cap_mps) == ("usv-lidar", 5, 0.08)
    assert (boat.fence[2], boat.waypoints) == ((5, 10), ((2.5, 6), (1, 9.5)))
    assert (boat.lidar.baud, boat.lidar.min_returns) == (750000, 0.1)
    assert np.degrees(boat.lidar.in_vehicle_frame(np.radians([0, 30]))) == pytest.approx([10, -20])
    uwb = boat.localizer
    assert (boat.base.kind, boat.lidar.kind, uwb.kind) == ("stm32", "hokuyo", "uwb")
    assert (uwb.tag, uwb.x_m, uwb.y_m, uwb.noise_m) == ("0C2F", 0.05, -0.02, 0.15)
    assert [it.level(1880) for it in boat.channels().values()][:2] == pytest.approx([355 / 375, -1])
    assert fingerprint(boat.vehicle) == 0x351BCB91  # or every board would need flashing again


@pytest.mark.parametrize("read", [from_file, from_log])
def test_a_version_1_car(read):
    car = read("car")
    assert (car.policy, car.task, car.cruise_mps, car.speed_cap_mps) == ("car", "car2d", 0.4, 0.5)
    assert (car.camera.ribbon, car.camera.upside_down, car.camera.width_px) == (True, True, 160)
    assert (car.lens.fov_deg, car.lens.pitch_deg, car.lens.k1) == (80, 30, -0.1)
    motor, steering = car.channels().values()
    assert (motor.level(1355), steering.level(1850)) == (1, 1)
    assert (car.vehicle.wheel_track_m, fingerprint(car.vehicle)) == (0.18, 0x337B668E)


def test_a_version_1_log_of_a_boat():
    ticks = list(read_ticks(VERSION_1 / "boat-drive"))
    first, second = (tick["readings"] for tick in ticks if "readings" in tick)
    assert (len(ticks), ticks[1]["pulses_us"]) == (7, [1680, 1324, 1745, 1745, 1681, 1680])
    assert (first["ranges"][0], second["ranges"][0]) == (2.128, 2.147)
    assert math.isnan(second["ranges"][-1])  # nothing in range
    assert np.degrees(second["angles"])[[0, -1]] == pytest.approx([129.53, -109.88], abs=0.01)


def test_a_version_1_log_of_a_car():
    ticks = list(read_ticks(VERSION_1 / "car-drive"))
    last = ticks[-1]["readings"]
    assert (len(ticks), ticks[-1]["command"]) == (9, pytest.approx([0.245256, 0]))
    assert (last["infrared"], last["image"].shape) == (pytest.approx([0.6, math.inf], 1e-4), (120, 160, 3))
    assert last["image"][4, 4].tolist() == pytest.approx([200, 20, 20], abs=3)


def test_a_version_1_log_s_steering_angle_becomes_a_turn_rate(tmp_path):
    log = shutil.copytree(VERSION_1 / "car-drive", tmp_path / "log")
    header = (log / TICKS).read_text().splitlines()[0]
    (log / TICKS).write_text(header + '\n{"time_s": 0, "order": [0.34, 0.7853981634]}\n')
    assert next(read_ticks(log))["command"] == pytest.approx([0.34, 2])  # its wheelbase is 0.17 m


def test_a_version_2_log_of_a_rover():
    log = VERSION_1.with_name("v2") / "rover-drive"
    rover, ticks = read_robot(log), list(read_ticks(log))
    assert (rover.base.left.pwm, rover.lidar.baud, rover.localizer.kind) == (12, 230400, "lidar")
    first, last = (tick for tick in ticks if "scan" in tick)
    assert first["scan"]["angles"] == last["scan"]["angles"]
    assert np.degrees(last["scan"]["angles"])[[0, -1]] == pytest.approx([-179.5, 179.5])
    assert np.nanmedian(last["scan"]["ranges"]) == pytest.approx(3, abs=0.01)
    assert last["odometry"][0][0] == last["scan"]["time_s"] == last["levels"][0][0] == last["time_s"]
    assert last["command"][0] > 0.1


@pytest.mark.parametrize(("name", "decisions"), [("boat", 2), ("car", 4)])
def test_a_version_1_log_replays(tmp_path, capsys, name, decisions):
    replay.main(replay.Args(VERSION_1 / f"{name}-drive", plot=tmp_path / "replay.png"))
    assert f"over {decisions} decisions" in capsys.readouterr().out


def test_a_robot_file_may_state_its_format_and_a_newer_one_is_refused(tmp_path):
    path, text = tmp_path / "car.toml", (VERSION_1 / "car.toml").read_text()
    path.write_text("format = 1\n" + text)
    assert load_robot(str(path)) == from_file("car")
    path.write_text("format = 2\nnew_key = 1\n" + text)
    with pytest.raises(UserError, match="robot format 2; upgrade"):
        load_robot(str(path))


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        (TICKS, b'{"format": 1, "robot"', b'{"format": 3, "robot"', "log format 3; upgrade"),
        (FRAMES, b"\xff", b"\0", "the frame at byte 0 is damaged"),
    ],
)
def test_a_newer_or_damaged_log_is_refused(tmp_path, file, old, new, cause):
    log = shutil.copytree(VERSION_1 / "car-drive", tmp_path / "log")
    (log / file).write_bytes((log / file).read_bytes().replace(old, new))
    with pytest.raises(UserError, match=cause):
        replay.main(replay.Args(log))
