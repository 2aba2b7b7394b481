"""The LD19 and the RPLIDAR, from their bytes to a scan."""

import math
import random
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Parts, Speeds
from tiller.hardware.drivers.rplidar import MOTOR_ON, RESET, SCAN, STOP
from tiller.hardware.rig.spinning import ld19_packets, rplidar_nodes
from tiller.hardware.runtime.robot import Robot, load_robot

ENCODE = {"ld19": ld19_packets, "rplidar": rplidar_nodes}
DEGREES = np.arange(480) * 0.75 + 0.1  # of one turn
both = pytest.mark.parametrize("kind", ENCODE)


def lidar_of_kind(kind, speeds=(0, 0, 0), **mounting):
    table = load_robot("racecar").model_dump() | {"lidar": {"kind": kind, "port": "none", **mounting}}
    parts = Parts(Robot.model_validate(table))
    parts.localizer = SimpleNamespace(speeds=Speeds(*speeds))
    return parts.add("lidar")


def at(lidar, degrees):
    return lidar.scan.ranges[np.abs(np.degrees(lidar.scan.angles) - degrees).argmin()]


def deliver(lidar, data, began_s, pieces=8):
    """Evenly, over a tenth of a second."""
    for piece, (start, end) in enumerate(pairwise(np.linspace(0, len(data), pieces + 1).astype(int))):
        lidar.receive(data[start:end], began_s + 0.1 * (piece + 1) / pieces)


def test_an_ld19_packet_worked_by_hand():
    # From 359 to 10 degrees, with ranges of 256 mm and up. Its CRC is worked bit by bit.
    body = bytes.fromhex("542c 100e 3c8c") + b"".join(bytes([n, 1, 200]) for n in range(12))
    body += bytes.fromhex("e803 0000")
    remainder = int.from_bytes(body) << 8
    while remainder > 0xFF:
        remainder ^= 0x14D << remainder.bit_length() - 9
    angles, ranges = lidar_of_kind("ld19").decode(b"\x54" + body + bytes([remainder]))
    assert np.degrees(angles) == pytest.approx(np.arange(359, 371))
    assert ranges == pytest.approx(0.256 + np.arange(12) / 1000)
    assert not len(lidar_of_kind("ld19").decode(body + bytes([remainder ^ 1]))[0])


def test_an_rplidar_node_worked_by_hand():
    first = bytes.fromhex("3e 012d a00f")  # quality 15; 90 x 64, shifted over a set bit; 1000 mm x 4
    stream = bytes.fromhex("a55a0500004081") + first + rplidar_nodes(91.0 + np.arange(16), np.ones(16))
    angles, ranges = lidar_of_kind("rplidar").decode(stream)
    assert (np.degrees(angles).tolist(), ranges.tolist()) == ([90], [1])


@both
@pytest.mark.parametrize(
    ("mounting", "bearing"), [({}, -60), ({"upside_down": True}, 60), ({"yaw_deg": 180}, 120)]
)
def test_it_turns_clockwise_and_a_zero_is_no_reading(kind, mounting, bearing):
    lidar, ranges = lidar_of_kind(kind, **mounting), np.where(abs(DEGREES - 60) < 5, 1.0, 2.0)
    ranges[abs(DEGREES - 240) < 5] = 0
    for turn in range(3):
        deliver(lidar, ENCODE[kind](DEGREES, ranges), turn / 10)
    lidar.check(0.3)
    assert (at(lidar, bearing), at(lidar, -bearing)) == (1, 2)
    assert math.isnan(at(lidar, bearing - math.copysign(180, bearing)))
    assert len(lidar.scan.ranges) == 360


@both
def test_a_turning_vehicle_sees_a_straight_wall_as_straight(kind):
    lidar = lidar_of_kind(kind, speeds=(0, 0, 3.0))
    for turn in range(4):
        facing = 0.3 * (turn + (np.arange(480) + 1) / 480) - np.radians(DEGREES)
        deliver(
            lidar, ENCODE[kind](DEGREES, np.where(np.cos(facing) > 0.4, 2 / np.cos(facing), 0)), turn / 10
        )
    wall = lidar.points[np.isfinite(lidar.points)] * np.exp(3j * lidar.scan.time_s)
    assert len(wall) > 100
    assert np.abs(wall.real - 2).mean() < (0.02 if kind == "ld19" else 0.04)  # skewed, it is 0.2 m out


def test_a_silent_rplidar_is_started_and_then_reset():
    lidar, sent = lidar_of_kind("rplidar"), []
    lidar.send = sent.append
    for tick in range(140):
        lidar.receive(b"", tick * 0.04)
    assert sent == [STOP, MOTOR_ON + SCAN, RESET, STOP, MOTOR_ON + SCAN]
    assert np.bitwise_xor.reduce(list(MOTOR_ON)) == 0


@both
def test_a_wrong_baud_rate_is_named(kind):
    lidar = lidar_of_kind(kind)
    lidar.receive(random.Random(0).randbytes(900), 0)
    with pytest.raises(Stop, match=rf"not an {kind.upper()}'s data at \d+ baud"):
        lidar.check(0)


def bad_streams(kind, chance):
    good = ENCODE[kind](DEGREES, np.full(480, 2.0))
    other = ENCODE["ld19" if kind == "rplidar" else "rplidar"](DEGREES, np.full(480, 2.0))
    yield from (bytes(5000), b"\xff" * 5000, b"\x54\x2c" * 40_000, b"\x01" * 5000, other, good[::-1])
    yield good[: len(good) // 8] * 8  # one arc, over and over
    yield ENCODE[kind](DEGREES[::-1], np.full(480, 2.0))
    for _ in range(30):
        yield chance.randbytes(chance.randrange(1, 6000))


@both
def test_a_bad_stream_is_never_a_scan(kind):
    lidar = lidar_of_kind(kind)
    for number, stream in enumerate(bad_streams(kind, random.Random(0))):
        for turn in range(2):
            deliver(lidar, stream, (2 * number + turn) / 10, pieces=2)
        assert lidar.heard_s == -math.inf, number


@both
def test_lost_and_added_bytes_give_no_false_range_and_are_recovered_from(kind):
    lidar, chance, scans, false_beams = lidar_of_kind(kind), random.Random(0), 0, 0
    for turn in range(200):
        data = bytearray(ENCODE[kind](DEGREES, np.full(480, 2.0)))
        start = chance.randrange(len(data))
        data[start : start + chance.choice([0, 1, 2, 3, 70])] = chance.randbytes(
            chance.choice([0, 0, 1, 4, 9])
        )
        deliver(lidar, bytes(data), turn / 10, pieces=3)
        scans += lidar.heard_s > turn / 10
        false_beams += (np.abs(lidar.scan.ranges - 2) > 0.001).sum()
    assert scans > 140
    # An RPLIDAR's ranges have no checksum, so a changed byte that keeps the stream in step gets through.
    assert false_beams <= (0 if kind == "ld19" else 20)


@pytest.mark.parametrize("name", ["rover", "hat-rover"])
def test_a_bad_stream_moves_nothing(rig_for, name):
    def script(rig):
        for stream in bad_streams(rig.robot.lidar.kind, random.Random(1)):
            rig.wires["lidar"].write(stream)
            rig.type("arm")
            yield from rig.stay_still(0.08)
        assert rig.said[-2].startswith("not armed: lidar")

    rig = rig_for(name)
    rig.silent.add("lidar")
    rig.play(script)
