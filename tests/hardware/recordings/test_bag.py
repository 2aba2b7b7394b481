import math

import numpy as np
import pytest

from tests.hardware.recordings.drives import Bag
from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle
from tiller.hardware.recordings.formats import open_recording
from tiller.hardware.recordings.recording import Topics


def short_drive(bag):
    for step in range(40):
        bag.odometry(step / 10, step / 20, 0, math.remainder(step / 4, math.tau), 0.5, 2.5)
    bag.scan(1.0, [1.0, 0.0, 3.5, 0.05, -math.inf, 2.0, math.nan, 9.0])
    return bag


@pytest.mark.parametrize("kind", ["db3", "mcap", "bag"])
def test_every_kind_of_bag_gives_the_same_streams(kind, tmp_path):
    bag = short_drive(Bag(kind))
    bag.command(1.05, 0.2, -0.3, stamped=kind == "mcap")
    bag.link("base", "mast", x=0.1, yaw=math.pi / 2)
    bag.link("mast", "laser", x=0.2, upside_down=True)
    bag.link("base", "imu", upside_down=True)
    bag.link("map", "odom", x=10, yaw=math.pi / 2)
    bag.gyro(2, -2.4)
    bag.goal(3, 10, 4, "map")
    recording = open_recording(bag.write(tmp_path))
    assert (*recording.commands.times_s, *recording.commands.values[0]) == pytest.approx((1001.05, 0.2, -0.3))
    assert recording.poses.values[-1] == pytest.approx((1.95, 0, 9.75))
    assert recording.velocities.values[0] == pytest.approx((0.5, 2.5, 0))
    assert recording.gyro.values[0] == pytest.approx([2.4])
    assert recording.goals.values[0] == pytest.approx((4, 0))
    assert recording.mount == pytest.approx((0.1, 0.2, math.pi / 2, True))
    (scan,) = recording.scans
    np.testing.assert_array_equal(
        scan.ranges, np.float32([1, np.nan, np.inf, 0.05, -np.inf, 2, np.nan, np.inf])
    )
    assert np.degrees(scan.angles[:4]) == pytest.approx([90, 45, 0, -45], abs=1e-4)


def test_commands_are_put_on_the_clock_of_a_slow_simulator(tmp_path):
    bag = short_drive(Bag(stamps=lambda time_s: 7 + time_s / 4))
    bag.command(2.0, 1, 0)
    assert open_recording(bag.write(tmp_path)).commands.times_s == pytest.approx([7.5])


def test_with_no_transform_the_vehicle_says_which_way_its_lidar_faces(tmp_path):
    vehicle = load_vehicle("turtlebot3")
    vehicle = vehicle.model_copy(update={"lidar": vehicle.lidar.model_copy(update={"yaw_deg": 90})})
    recording = open_recording(short_drive(Bag()).write(tmp_path), vehicle=vehicle)
    assert (recording.mount, recording.scans[0].angles[0]) == (None, pytest.approx(math.pi / 2))


@pytest.mark.parametrize("kind", ["db3", "mcap"])
def test_a_bag_opens_by_any_of_its_files_and_without_its_metadata(kind, tmp_path):
    folder = short_drive(Bag(kind)).write(tmp_path)
    assert [len(open_recording(path).poses) for path in folder.iterdir()] == [40, 40]
    (folder / "metadata.yaml").unlink()
    assert len(open_recording(folder).poses) == 40


def test_topics_are_found_by_name_and_never_guessed_between(tmp_path):
    bag = short_drive(Bag())
    bag.scan(1, [1.0], "/stable_scan")
    for topic, v in (("/left/cmd_vel", 1), ("/right/cmd_vel", 2), ("/wheel_velocity", 3)):
        bag.command(1, v, 0, topic)
    recording = open_recording(path := bag.write(tmp_path))
    assert len(recording.scans[0].ranges) == 8
    assert "no commands: choose one of /left/cmd_vel, /right/cmd_vel" in recording.lacking("commands")
    assert open_recording(path, Topics(cmd_vel_topic="right/cmd_vel")).commands.values[0, 0] == 2
    with pytest.raises(
        UserError, match="/laser is none of its LaserScan topics, which are /scan, /stable_scan"
    ):
        open_recording(path, Topics(scan_topic="/laser"))


@pytest.mark.parametrize("kind", ["db3", "mcap", "bag"])
def test_a_damaged_bag_opens_or_is_refused_in_one_line(kind, tmp_path):
    path = short_drive(Bag(kind)).write(tmp_path)
    path = path if path.is_file() else next(path.glob(f"*.{kind}"))
    whole, random, refusals = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(6):
        data = np.frombuffer(whole, np.uint8).copy()
        data[random.integers(len(data), size=30)] = random.integers(256, size=30)
        path.write_bytes(data[: None if trial % 2 else random.integers(len(data))].tobytes())
        try:
            open_recording(path)
        except UserError as error:
            refusals += "is damaged" in str(error)
    assert refusals >= 3


def test_what_is_no_recording_is_named(tmp_path):
    with pytest.raises(UserError, match="is no recording"):
        open_recording(tmp_path)
    with pytest.raises(UserError, match="no such file"):
        open_recording(tmp_path / "typo")
