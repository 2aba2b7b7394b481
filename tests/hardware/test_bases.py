"""The rows of the safety table that every base must hold, each by causing its fault under the real loop."""

import json
import math
import signal
import subprocess
import sys

import numpy as np
import pytest

from tiller.hardware.drivers.kinds import KINDS, driver
from tiller.hardware.runtime import drive_log
from tiller.policies import Pilot

# For each kind of base, a robot of conftest.py that has it.
BASES = {
    "stm32": "usv",
    "gpio": "rover",
    "pca9685": "hat-rover",
    "mavlink": "pool-blueboat",
}
WITHIN_S = 0.25

# Keeps a base driving, in a process that can be killed. Its time is the rig's, one step for each line read.
DRIVER = """
import json, sys
from tiller.hardware.drivers.parts import Speeds
from tiller.hardware.rig.stop_time import MockedHost
from tiller.hardware.runtime.mission import Mission
from tiller.hardware.runtime.robot import load_robot

class Patient(MockedHost):
    def watchdog(self, actuator, **arguments):
        watchdog = super().watchdog(actuator, **arguments)
        watchdog.timeout_s = 60  # so that only the kill can be what stops it
        return watchdog

mission, armed = Mission(load_robot(sys.argv[1]), Patient(*json.loads(sys.argv[2]))), False
for device in mission.devices:
    device.open()
for line in sys.stdin:
    mission.sense(now_s := float(line))
    if armed:
        mission.base.command(0.1, 0.0, Speeds(), now_s + 1)
    else:
        try:
            mission.check(now_s)
            mission.base.arm(now_s)
            armed = True
        except Exception:
            pass
    print(flush=True)
"""


@pytest.fixture(params=BASES)
def rig(request, rig_for):
    rig = rig_for(BASES[request.param])
    assert rig.robot.base.kind == request.param
    return rig


def test_every_base_is_tried_and_promises_to_stop_in_time():
    assert KINDS["base"].keys() == {*BASES, "ros"}  # test_deploy_ros.py has the last
    assert max(driver("base", kind).stops_within_s for kind in KINDS["base"]) <= WITHIN_S


def test_it_waits_to_be_armed_and_forgets_an_order_that_came_too_soon(rig):
    def script(rig):
        yield from rig.stay_still(5)
        assert rig.said[0].startswith("not armed")
        assert rig.said[-1].startswith("ready")

    rig.type("arm")
    rig.play(script)


def test_enter_stops_it_until_it_is_armed_again(rig):
    def script(rig):
        yield from rig.get_under_way()
        rig.type("")
        yield from rig.wait(0.1)
        assert rig.stop_cause == "the operator stopped it"
        yield from rig.stay_still(1)

    rig.play(script)


def test_it_stops_under_a_frozen_loop_which_does_not_resume(rig):
    def script(rig):
        yield from rig.get_under_way()
        assert rig.step_to_rest_s() <= WITHIN_S
        yield from rig.stay_still(1)
        assert rig.stop_cause.startswith("deadline")

    rig.play(script)


def test_it_stops_under_a_hung_policy_whose_answer_is_dropped(rig, monkeypatch):
    took_s = []

    def script(rig):
        yield from rig.get_under_way()
        monkeypatch.setattr(Pilot, "act", lambda *_, **__: took_s.append(rig.step_to_rest_s()) or (0.1, 0))
        yield from rig.wait(1.5, until=lambda: took_s)
        yield from rig.stay_still(1)
        assert rig.stop_cause.startswith("deadline")

    rig.play(script)
    assert 0 < took_s[0] <= WITHIN_S


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda rig: rig.silent.add("lidar"), "lidar: no reading"),
        (lambda rig: vars(rig.world).update(ranges=lambda angles: angles * math.nan), "lidar: it is blind"),
    ],
)
def test_a_lost_lidar_stops_it(rig, fault, cause):
    def script(rig):
        yield from rig.get_under_way()
        fault(rig)
        yield from rig.wait(0.6)
        assert rig.stop_cause.startswith(cause)
        yield from rig.stay_still(0.5)

    rig.play(script)


def test_an_action_that_is_no_number_stops_it(rig, monkeypatch):
    def script(rig):
        yield from rig.get_under_way()
        monkeypatch.setattr("tiller.policies.classical.potential_field.PotentialField.act", nonsense)
        yield from rig.wait(1.1)
        assert "not a number" in rig.stop_cause
        yield from rig.stay_still(0.5)

    def nonsense(*_):
        return np.full((1, 2), math.nan)

    rig.play(script)


@pytest.mark.parametrize(
    ("end", "raised"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: signal.raise_signal(signal.SIGTERM), SystemExit),
        (lambda: signal.raise_signal(signal.SIGHUP), SystemExit),
        (lambda: 1 / 0, ZeroDivisionError),
    ],
)
def test_stop_is_sent_before_any_exit(rig, end, raised):
    def script(rig):
        yield from rig.get_under_way()
        end()

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(raised):
        rig.play(script)
    signal.signal(signal.SIGINT, usual)
    assert rig.step_to_rest_s() <= rig.world.step_ms / 1000


def test_a_dry_run_decides_and_logs_and_moves_nothing(rig):
    def script(rig):
        yield from rig.arm()
        yield from rig.stay_still(1)

    rig.play(script, dry_run=True)
    assert list(drive_log.read_ticks(next(rig.folder.glob("drives/*"))))[-1]["command"][0] > 0.05


def test_it_stops_when_its_process_is_killed(rig):
    command = [sys.executable, "-c", DRIVER, rig.save_robot(), json.dumps(rig.base.actuator("", {}))]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **streams) as loop:
        while not rig.moving and rig.now() < 600:
            print(rig.now(), file=loop.stdin)
            assert loop.stdout.readline(), loop.stderr.read()
            rig.step()
        assert rig.moving
        loop.kill()
        assert not loop.stderr.read()  # which ends when any watchdog has, too
    assert loop.returncode == -signal.SIGKILL
    assert rig.step_to_rest_s() <= WITHIN_S
