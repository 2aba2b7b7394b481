"""The very images that `make flash` writes, under QEMU, on their own clock."""

import struct
import subprocess

import pytest

from tiller.hardware.drivers import stm32_protocol
from tiller.hardware.drivers.stm32_protocol import Kind, State, fingerprint
from tiller.hardware.install import firmware_build
from tiller.hardware.rig.board import QEMU
from tiller.hardware.runtime.robot import load_robot

NEUTRAL = (1500,) * 6


@pytest.mark.parametrize("name", ["usv", "picar"])
def test_it_boots_disarmed_drives_and_stops_when_the_host_falls_silent(needs, name, tmp_path):
    needs("make", "arm-none-eabi-gcc", QEMU[0])
    vehicle = load_robot(name).vehicle
    image = firmware_build.build(vehicle)
    stack, entry = struct.unpack_from("<II", image.read_bytes())
    assert (stack, entry >> 20, entry & 1) == (0x20020000, 0x080, 1)

    def reports():
        parser = stm32_protocol.TelemetryParser()
        while data := qemu.stdout.read(4096):
            for report in parser.feed(data):
                assert report.time_ms < 120_000
                yield report

    command = [*QEMU, "-serial", "stdio", "-kernel", image, "-d", "unimp", "-D", tmp_path / "log"]
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        try:
            stream = reports()
            first = next(stream)
            assert (first.state, first.pulses_us, first.fingerprint) == (
                State.POWERED_UP,
                NEUTRAL,
                fingerprint(vehicle),
            )
            assert first.gyro is first.rangers is None  # QEMU has neither, and the waits for them ended
            # A busy machine may make a frame too late to count, so it tries until one does.
            for count, report in enumerate(stream):
                if report.pulses_us != NEUTRAL:
                    break
                stamp_ms = report.time_ms
                arm = stm32_protocol.ARM.pack(stamp_ms, fingerprint(vehicle), *(1500, 400, 25) * 6)
                order = stm32_protocol.COMMAND.pack(stamp_ms, 200, 0.1, 0.1, 0, 0, 0)
                arming = stm32_protocol.encode(Kind.ARM, 2 * count, arm) * (report.state != State.ARMED)
                qemu.stdin.write(arming + stm32_protocol.encode(Kind.COMMAND, 2 * count + 1, order))
            assert report.pulses_us[0] > 1525
            report = next(it for it in stream if it.time_ms >= stamp_ms + 200)
            assert (report.state, report.pulses_us) == (State.EXPIRED, NEUTRAL)
        finally:
            qemu.kill()
    # QEMU has no DBGMCU_CR, and logs the write that keeps the debug port awake.
    assert "Write of unassigned area of PPB: offset 0x42004" in (tmp_path / "log").read_text()


def test_flash_connects_under_reset_to_a_chip_that_does_not_answer(needs, tmp_path, monkeypatch):
    needs("make", "arm-none-eabi-gcc")
    (tmp_path / "st-flash").write_text('#!/bin/sh\necho "$@" >> "$0.words"\n[ "$1" != --reset ]\n')
    (tmp_path / "st-flash").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    firmware_build.main(firmware_build.Args(robot=("picar",), flash=True))
    image = firmware_build.build(load_robot("picar").vehicle)
    plain = f"--reset write {image} 0x08000000\n"
    assert (tmp_path / "st-flash.words").read_text() == f"{plain}--connect-under-reset {plain}"
