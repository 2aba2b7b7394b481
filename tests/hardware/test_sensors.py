import math
import random
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from tiller.envs.vehicles import Camera
from tiller.hardware.drivers import cameras, devices, stm32_protocol
from tiller.hardware.drivers.cameras import RibbonSource, ThreadedFeed, UsbSource
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.dwm1001 import Dwm1001, read_fix
from tiller.hardware.drivers.hokuyo import Hokuyo, ScipParser, checksum, read_geometry, read_scan
from tiller.hardware.drivers.parts import Parts
from tiller.hardware.drivers.settings import SerialScannerSettings
from tiller.hardware.estimation.smoothing import denoised
from tiller.hardware.rig.sensors import URG_04LX, Urg, UwbTag, scip_digits, scip_scan
from tiller.hardware.runtime.robot import load_robot

LENS = Camera(fov_deg=90, height_m=0.1, width_px=64, height_px=48)
RANGES = np.linspace(0.5, 4, 682).round(3)


def only_scan(data):
    (reply,) = ScipParser().feed(data)
    return read_scan(reply, URG_04LX)


def joined(driver, device):
    """The driver's port replaced by the device. Returns a function that delivers bytes at a time."""
    answers = []
    driver.send = lambda data: answers.append(device.hear(data))

    def deliver(data, now_s):
        data, answers[:] = b"".join(answers) + data, []
        driver.receive(data, now_s)

    return deliver


def streaming(**wiring):
    lidar, device = Hokuyo(SerialScannerSettings(port="none", **wiring), Parts(load_robot("usv"))), Urg()
    deliver = joined(lidar, device)
    for _ in range(5):
        deliver(b"", 0)
    return lidar, device, deliver


def test_the_specification_s_worked_values():
    assert (checksum(b"00"), checksum(b"99"), checksum(b"DMIN:20")) == (b"P", b"b", b"4")
    assert only_scan(scip_scan(b"MD0384038401000", 0, b"1Dh")).ranges.tolist() == [5.432]
    assert only_scan(scip_scan(b"MS0384038401000", 0, b"CB")).ranges.tolist() == [1.234]
    assert only_scan(scip_scan(b"ME0384038501000", 0, b"1Dh0001Dh999")).ranges.tolist() == [5.432] * 2


def test_a_scan_straddles_lines_and_runs_from_right_to_left():
    scan = only_scan(scip_scan(b"MD0044072501000", 0xFFFFFF, scip_digits((1000 * RANGES).round(), 3)))
    assert (scan.stamp_ms, scan.ranges.tolist()) == (0xFFFFFF, RANGES.tolist())
    assert np.degrees(scan.angles[[0, 340, -1]]) == pytest.approx([-119.53, 0, 119.88], abs=0.01)


def test_error_codes_are_not_distances():
    scan = only_scan(scip_scan(b"MD0100010301000", 0, scip_digits(np.array([0, 19, 20, 65533]), 3)))
    np.testing.assert_array_equal(scan.ranges, [math.nan, math.nan, 0.02, math.inf])


def test_a_utm_s_codes_for_too_near_are_too_near():
    line = b"MODL:UTM-30LX(Hokuyo Automatic Co.,Ltd.)"
    (reply,) = ScipParser().feed(Urg().hear(b"PP").replace(b"DMIN", line + b";U\nDMIN"))
    (scan,) = ScipParser().feed(scip_scan(b"MD0100010501000", 0, scip_digits(np.arange(6), 3)))
    nan, inf = math.nan, math.inf
    np.testing.assert_array_equal(
        read_scan(scan, read_geometry(reply)).ranges, [nan, inf, -inf, nan, -inf, nan]
    )
    assert np.isnan(read_scan(scan, URG_04LX).ranges).all()


def test_denoising_steadies_a_wall_and_keeps_a_wire():
    ranges = np.random.default_rng(0).normal(1, 0.02, 682)
    ranges[[100, 200, 300]] = 0.8, math.nan, -math.inf
    steadied = denoised(ranges, 0.02)
    np.testing.assert_array_equal(steadied[[100, 200, 300]], ranges[[100, 200, 300]])
    assert np.delete(steadied, [100, 200, 300]).std() < 0.011


def test_mounting_turns_the_scan_into_the_vehicle_s_frame():
    lidar, device, deliver = streaming(yaw_deg=90, upside_down=True)
    deliver(device.scan(1, RANGES), 0)
    assert np.degrees(lidar.scan.angles[[0, 340]]) == pytest.approx([209.53, 90], abs=0.01)


def test_a_repeated_scan_is_no_reading():
    lidar, device, deliver = streaming()
    deliver(device.scan(1, RANGES), 0)
    deliver(device.scan(1, RANGES), 0.4)
    with pytest.raises(Stop, match="repeats"):
        lidar.check(0.4)


def test_open_water_is_blindness_only_by_default():
    lidar, device, deliver = streaming(min_returns=0)
    deliver(device.scan(1, RANGES * math.inf), 0)
    lidar.check(0)
    assert np.isposinf(lidar.scan.ranges).all()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b"POS,1.25,-0.50,0.10,87\r", ("", 1.25, -0.5, 87)),
        (b"dwm> DIST,1,AN0,11AA,0.00,0.00,0.00,2.10,POS,3.00,4.00,0.00,50", ("", 3, 4, 50)),
        (b"POS,0,0c2f,1.00,2.00,0.30,64,x0A", ("0C2F", 1, 2, 64)),
        (b"11AA[0.00,0.00,0.00]=2.10 le_us=100 est[1.50,2.50,-0.00,90]", ("", 1.5, 2.5, 90)),
        (b"DIST,1,AN0,11AA,0.00,0.00,0.00,2.10", None),
        (b"POS,1.25,-0.50", None),
        (b"POS,1e9,inf,0.00,50", None),
    ],
)
def test_uwb_lines(line, expected):
    assert read_fix(line) == expected


@pytest.mark.parametrize(
    "line", [b"POS,0,0C2F,nan,nan,nan,0,x08", b"POS,nan,1.00,0.00,50", b"POS,1.00,1.00,0.00,0"]
)
def test_failed_fixes_are_not_positions(line):
    assert not read_fix(line).valid


@pytest.mark.parametrize(("in_shell", "reporting"), [(False, False), (True, False), (True, True)])
def test_a_tag_ends_up_reporting_however_it_was_left(in_shell, reporting):
    uwb, tag = Dwm1001("none", 115200), UwbTag()
    tag.in_shell, tag.reporting = in_shell, reporting
    deliver = joined(uwb, tag)
    for tick in range(250):
        deliver(tag.report(1 + 2j), tick * 0.04)
        assert tag.reporting or (tick < 100 and not reporting)
    assert uwb.fresh[-1][1:3] == (1, 2)


def test_a_listener_s_other_tags_are_never_taken_for_the_boat():
    lines = b"POS,0,AAAA,1.00,1.00,0.00,50,x01\nPOS,1,BBBB,4.00,4.00,0.00,50,x01\n"
    named, unnamed = Dwm1001("none", 115200, "aaaa"), Dwm1001("none", 115200)
    named.receive(lines, 0)
    unnamed.receive(lines, 0)
    assert [fix.x_m for fix in named.fresh] == [1]
    with pytest.raises(Stop, match="AAAA and BBBB"):
        unnamed.check(0)


def mangled(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 3, 20])):
        start = chance.randrange(len(data) + 1)
        pieces = [b"", b"\n", b"\n\n", b"\xc0", b"nan", b"9" * 5000, chance.randbytes(chance.randrange(9))]
        data[start : start + chance.choice([0, 1, 1, 70])] = chance.choice(pieces)
    return bytes(data)


def telemetry(time_ms, state=0, accel=(0, 0, 0), gyro=(0, 0, 0), rangers=(0, 0)):
    payload = stm32_protocol.TELEMETRY.pack(time_ms, 7, state, 0, 3, *accel, *gyro, *rangers, *[1500] * 6)
    return stm32_protocol.encode(stm32_protocol.Kind.TELEMETRY, time_ms, payload)


def test_bad_streams_give_no_crash_and_no_false_reading_and_are_recovered_from():
    chance, (lidar, device, deliver) = random.Random(0), streaming()
    uwb, tag, parser = Dwm1001("none", 115200), UwbTag(), stm32_protocol.TelemetryParser()
    tag.reporting, false_scans = True, 0
    for count in range(1, 3000, 2):
        deliver(mangled(device.scan(count, RANGES), chance), 0)
        false_scans += lidar.stamp_ms == count and lidar.scan.ranges.tolist() != RANGES.tolist()
        deliver(b"\n\n" + device.scan(count + 1, RANGES), 0)
        assert lidar.stamp_ms == count + 1
        for reply in ScipParser().feed(mangled(Urg().hear(b"PP"), chance)):
            read_geometry(reply)
        uwb.receive(mangled(tag.report(1 + 2j), chance) + b"\n" + tag.report(3 + 4j), 0)
        assert uwb.fresh[-1][1:3] == (3, 4)
        reports = parser.feed(mangled(telemetry(count), chance) + telemetry(count + 1))
        assert [it.time_ms for it in reports] in ([count + 1], [count, count + 1])
    assert all(abs(complex(fix.x_m, fix.y_m)) < 1e6 for fix in uwb.fresh)
    assert false_scans < 1500 / 64  # SCIP's checksum has six bits


def test_repeated_telemetry_is_dropped_and_a_reset_is_not():
    stream = telemetry(500) + telemetry(518) + telemetry(518) + telemetry(500) + telemetry(18, state=1)
    assert [it.time_ms for it in stm32_protocol.TelemetryParser().feed(stream)] == [500, 518, 18]


@pytest.mark.parametrize(
    ("accel", "gyro"), [((0, 0, 9), (0, 0, 131)), ((0, 0, -9), (0, 0, -131)), ((9, 0, 0), (131, 0, 0))]
)
def test_the_imu_may_be_mounted_any_way_up(robot, accel, gyro):
    link = Parts(robot("picar")).add("base")
    link.receive(telemetry(18, 1, accel, gyro), 0)
    assert math.degrees(link.yaw_rate(link.latest)) == pytest.approx(1, abs=0.01)


def test_ranger_volts_become_metres(robot):
    link = Parts(robot("picar")).add("base")
    link.receive(telemetry(18, 1, rangers=(1241, 300)), 0)  # 1 V, and 0.24 V
    assert link.infrared(robot("picar").vehicle.rangers) == (pytest.approx(0.3, abs=0.001), math.inf)


def test_opencv_frames_come_as_rgb(tmp_path):
    cv2.imwrite(str(tmp_path / "0.png"), np.full((48, 64, 3), (0, 0, 255), np.uint8))
    source = UsbSource(str(tmp_path / "%d.png"), LENS)
    assert source.read()[0, 0].tolist() == [255, 0, 0]
    with pytest.raises(OSError, match="unplugged"):
        source.read()


PICAMERA2 = """
import numpy as np

class Picamera2:
    sensor_modes = [
        {"size": (640, 480), "fps": 200, "crop_limits": (1000, 752, 1280, 960)},
        {"size": (3280, 2464), "fps": 21, "crop_limits": (0, 0, 3280, 2464)},
        {"size": (1640, 1232), "fps": 41, "crop_limits": (0, 0, 3280, 2464)},
    ]
    frames = 0

    def create_video_configuration(self, main, raw, controls):
        self.frame = np.full((*main["size"][::-1], 3), (raw["size"][0] // 10, controls["FrameRate"], 0), "u1")

    def configure(self, configuration): pass
    def start(self): pass

    def capture_array(self):
        self.frames += 1
        if self.frames > 2:
            raise RuntimeError("the ribbon came loose")
        return self.frame
"""


def test_a_ribbon_camera_is_read_whole_by_the_system_s_python(monkeypatch, tmp_path):
    """Only that Python has picamera2, as on a Pi."""
    python = tmp_path / "python3"
    python.write_text(f'#!/bin/sh\nshift\nPYTHONPATH={tmp_path} exec {sys.executable} -P "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(cameras, "SYSTEM_PYTHON", str(python))
    with pytest.raises(OSError, match="sudo apt install python3-picamera2"):
        RibbonSource(LENS)
    (tmp_path / "picamera2.py").write_text(PICAMERA2)
    with closing(RibbonSource(LENS)) as source:
        frame = source.read()
        assert (frame.shape, frame[-1, -1].tolist()) == ((48, 64, 3), [164, 41, 0])
        with pytest.raises(OSError, match=r"no frames: RuntimeError: the ribbon came loose$"):
            source.read()


def test_serial0_is_the_header_s_uart_on_a_pi_5_too(monkeypatch, tmp_path):
    (tmp_path / "serial0").symlink_to(tmp_path / "ttyAMA10")
    for name, file in (("HEADER", "serial0"), ("PI5_DEBUG", "ttyAMA10"), ("PI5_HEADER", "ttyAMA0")):
        monkeypatch.setattr(devices, f"{name}_UART", str(tmp_path / file))
    with pytest.raises(OSError, match=r"cannot open .*ttyAMA0.*dtoverlay=uart0-pi5"):
        Dwm1001(str(tmp_path / "serial0"), 115200).open()


def test_a_feed_turns_frames_upright_and_goes_stale_when_its_camera_hangs():
    frame, hung, released = np.zeros((48, 64, 3), np.uint8), threading.Event(), threading.Event()
    frame[0, 0], frames = 255, [frame]

    def read():
        if frames:
            return frames.pop()
        hung.set()
        released.wait()
        raise OSError("it is unplugged")

    feed = ThreadedFeed(lambda: SimpleNamespace(read=read, close=lambda: None), LENS, upside_down=True)
    feed.poll(0)
    hung.wait()
    feed.poll(0)
    feed.check(0.1)
    assert feed.frame()[-1, -1, 0] == 255
    feed.poll(0.4)
    with pytest.raises(Stop, match="camera: no reading for"):
        feed.check(0.4)
    released.set()
    feed.close()
