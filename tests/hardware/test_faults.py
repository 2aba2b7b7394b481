"""The safety table's rows for particular devices, each by causing its fault under the real loop."""

import math
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.vehicles import load_vehicle
from tiller.hardware import console as consoles
from tiller.hardware.console import SOCKET, Remote
from tiller.hardware.rig.board import ranger_counts
from tiller.hardware.rig.rig import World
from tiller.hardware.runtime import drive_log, startup
from tiller.hardware.runtime.choice import open_mission
from tiller.policies import Pilot


class Taped(World):
    def photograph(self, width_px, height_px):
        image = super().photograph(width_px, height_px) // 3
        image[:, -width_px // 5 :] = 255
        return image


def silence(device):
    return lambda rig: rig.silent.add(device)


def unplug(device):
    return lambda rig: rig.wires[device].unplug()


def in_world(**changes):
    return lambda rig: vars(rig.world).update(changes)


def rangers(*counts):
    def fault(rig):
        rig.silent.add("infrared")
        rig.base.board.rangers = counts

    return fault


@pytest.mark.parametrize(
    ("name", "fault", "within_s", "cause"),
    [
        ("usv", silence("lidar"), 0.5, "lidar: no reading"),
        ("usv", unplug("lidar"), 0.1, "lidar: /"),
        ("usv", in_world(ranges=lambda angles: angles * math.nan), 0.3, "lidar: it is blind"),
        ("usv", silence("uwb"), 0.7, "uwb: no reading"),
        ("usv", unplug("uwb"), 0.1, "uwb: /"),
        ("usv", in_world(place=complex(math.nan, math.nan)), 0.8, "uwb: its fixes are nan"),
        ("usv", in_world(place=4.5 + 8j), 0.8, "uwb: the position has jumped"),
        ("usv", silence("imu"), 0.1, "imu: it does not answer"),
        ("usv", silence("base"), 0.25, "board: no reading"),
        ("usv", unplug("base"), 0.25, "board: /"),
        ("picar", unplug("base"), 0.25, "board: /"),
        ("picar", lambda rig: rig.base.board.reset(), 0.1, "board: it was reset"),
        ("picar", silence("camera"), 0.4, "camera: no reading"),
        (
            "picar",
            in_world(photograph=lambda w, h: np.full((h, w, 3), 9, np.uint8)),
            0.6,
            "pilot: the camera sees only darkness",
        ),
        ("picar", rangers(300, 4095), 0.1, "infrared: the right ranger is unplugged"),
        ("picar", rangers(ranger_counts(0.11), 300), 0.1, "guard: an obstacle is 0.11 m"),
        ("picar", lambda rig: rig.type(""), 0.05, "the operator stopped it"),
    ],
)
def test_a_fault_stops_it_and_is_named(rig_for, name, fault, within_s, cause):
    def script(rig):
        yield from rig.get_under_way()
        fault(rig)
        yield from rig.wait(within_s)
        assert rig.stop_cause.startswith(cause)
        yield from rig.stay_still(1)

    rig_for(name).play(script)


def test_an_order_to_arm_that_waited_on_a_frozen_host_is_refused(rig_for):
    def script(rig):
        yield from rig.wait(1)
        assert rig.said[-1].startswith("ready")
        rig.type("arm")
        while rig.now() < 3:
            rig.step()
        yield from rig.stay_still(1)
        assert rig.stop_cause.startswith("deadline")

    rig_for("picar").play(script)


@pytest.mark.parametrize("device", ["base", "lidar"])
def test_a_link_that_comes_back_needs_arming_again(rig_for, device):
    def script(rig):
        yield from rig.get_under_way()
        rig.wires[device].unplug()
        yield from rig.wait(0.3)
        rig.wires[device].plug_in()
        yield from rig.stay_still(3)
        yield from rig.get_under_way()

    rig_for("usv").play(script)


def test_a_policy_that_is_always_a_little_too_slow_is_stopped(rig_for, monkeypatch):
    def slowly(*_, **__):
        for _ in range(4):
            rig.step()
        return 0, 1, 0

    def script(rig):
        yield from rig.get_under_way()
        monkeypatch.setattr(Pilot, "act", slowly)
        while not rig.stop_cause and rig.now() < 3:
            yield

    rig = rig_for("picar")
    rig.play(script)
    assert rig.stop_cause.startswith("deadline")


def test_a_lane_follower_holds_still_on_a_blank_floor_and_is_then_disarmed(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        rig.world.photograph = World().photograph
        yield from rig.wait(0.2)
        assert rig.said[-1] == "pilot: there are no road markings in view"
        assert not rig.stop_cause
        yield from rig.stay_still(0.7)
        assert rig.stop_cause == "pilot: there are no road markings in view"

    rig_for("duckiebot", Taped()).play(script)


class AtTheBumper(World):
    """A dark box 2 cm from the rangers, which read it as 0.3 m off."""

    def infrared(self):
        return 0.02, 0.02

    def photograph(self, width_px, height_px):
        image = super().photograph(width_px, height_px)
        image[height_px // 4 :, width_px // 4 : -width_px // 4] = 30, 60, 140
        return image


class BelowTheLens(AtTheBumper):
    photograph = World.photograph


@pytest.mark.parametrize(
    ("world", "changes", "cause"),
    [
        (AtTheBumper, {}, "an obstacle at the bumper"),
        (BelowTheLens, {}, "an obstacle at the bumper"),
        (World, {"policy": "pid", "task": "line", "tape": "blue"}, "no blue line in view"),
    ],
)
def test_a_car_does_not_arm_while_its_pilot_would_hold_it(rig_for, world, changes, cause):
    def script(rig):
        yield from rig.arm()
        assert rig.said[0].startswith("not armed: pilot: ") and rig.said[0].endswith(cause)
        yield from rig.stay_still(1)

    rig_for("picar", world(), **changes).play(script)


@pytest.mark.parametrize(("drop", "within_s"), [(socket.socket.close, 0.1), (lambda _: None, 1.1)])
def test_it_stops_when_the_operator_hangs_up_or_falls_silent(
    rig_for, tmp_path_factory, monkeypatch, capsys, drop, within_s
):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))

    def script(rig):
        operator.connect(str(Path(SOCKET).expanduser()))
        yield from rig.wait(0.3)
        operator.send(b"ARM\r\n")
        for _ in rig.wait(2):
            operator.send(b".\n")
            yield
        assert rig.moving
        drop(operator)
        yield from rig.wait(within_s)
        yield from rig.stay_still(1)
        raise KeyboardInterrupt

    console = Remote()
    with socket.socket(socket.AF_UNIX) as operator, pytest.raises(KeyboardInterrupt):
        rig_for("picar").play(script, console)
    console.close()
    assert "stopped: operator: the connection dropped" in capsys.readouterr().out


def test_the_console_sends_any_line_but_arm_as_a_stop(tmp_path):
    (tmp_path / "ssh").write_text("#!/bin/sh\necho ready\nexec grep --line-buffered '[a-z]'\n")
    (tmp_path / "ssh").chmod(0o755)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SSH_", "SUDO_"))}
    with subprocess.Popen(
        [sys.executable, "-m", "tiller.hardware.console", "pi"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"},
    ) as console:
        assert console.stdout.readline() == b"ready\n"
        console.stdin.write(b"Arm\n.\n\n")
        assert [console.stdout.readline() for _ in range(3)] == [b"arm\n", b"stop\n", b"stop\n"]


@pytest.mark.parametrize(
    ("parent", "other", "variables", "remote"),
    [
        ("-bash", "sshd: /usr/sbin/sshd -D [listener]", {"TMUX": "1"}, False),
        ("-bash", "sshd: pi@pts/0", {}, False),
        ("tmux", "sshd-session: pi@pts/0", {"TMUX": "1"}, True),
        ("sshd: pi@pts/0", "cron", {}, True),  # as after su -
    ],
)
def test_a_remote_terminal_is_known_without_ssh_s_variable(
    tmp_path, monkeypatch, parent, other, variables, remote
):
    for number, parent_number, command in ((os.getpid(), 2, "python"), (2, 1, parent), (3, 1, other)):
        (tmp_path / str(number)).mkdir()
        (tmp_path / f"{number}/stat").write_text(f"{number} (a) b) S {parent_number} 0")
        (tmp_path / f"{number}/cmdline").write_text(command)
    monkeypatch.setattr(consoles, "PROCESSES", tmp_path)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(isatty=lambda: True))
    for name in ("SSH_CONNECTION", "SUDO_USER", "TMUX", "STY"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert consoles.keyboard_may_drop() == remote


def test_it_will_not_drive_under_sudo_which_hides_an_ssh_session(rig_for, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "pi")
    rig = rig_for("usv")
    with pytest.raises(UserError, match="without sudo"):
        startup.run(startup.Args(robot=str(rig.save_robot())))


def test_leaving_the_fence_stops_the_boat(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        for _ in rig.wait(15, until=lambda: rig.stop_cause):
            rig.world.place += 0.001
            yield
        assert rig.stop_cause.startswith("fence")
        assert rig.world.place.real == pytest.approx(3, abs=0.15)
        yield from rig.wait(0.1)
        yield from rig.stay_still(1)

    rig_for("usv", fence=((0, 0), (3, 0), (3, 10), (0, 10))).play(script)


def test_the_boat_takes_its_waypoints_in_turn_and_stops_at_the_last(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        for heading in (1, 1j):
            assert not rig.stop_cause
            for _ in rig.wait(10):
                rig.world.place += 0.002 * heading
                yield
        assert rig.stop_cause == "arrived"
        assert not rig.moving

    rig = rig_for("usv")
    rig.run(startup.Args(goal=(3.4, 2.5, 3.5, 3.4)), script)


@pytest.mark.parametrize(
    ("name", "action", "obstacle"),
    [
        ("usv", (0.1, 0), in_world(ranges=lambda angles: np.where(abs(angles) < 0.3, 0.2, 3))),
        ("picar", (0.2, 1, 0), in_world(infrared=lambda: (0.13, math.inf))),
    ],
)
def test_the_guard_overrules_a_policy_that_drives_at_an_obstacle(
    rig_for, monkeypatch, name, action, obstacle
):
    monkeypatch.setattr(Pilot, "act", lambda *_, **__: action)

    def script(rig):
        yield from rig.get_under_way()
        yield from rig.wait(1.5)
        obstacle(rig)
        yield from rig.wait(0.25 if name == "usv" else 0.1)

    rig = rig_for(name, speed_cap_mps=1)
    rig.play(script)
    ticks = list(drive_log.read_ticks(next(rig.folder.glob("drives/*"))))
    assert any(line.startswith("guard: an obstacle is") for line in rig.said)
    assert ticks[-20]["command"][0] >= 0.1
    assert (ticks[-1]["command"][0], ticks[-1]["guarding"]) == (0, True)


@pytest.mark.parametrize("min_returns", [0.02, 0])
def test_a_lidar_that_is_half_covered_holds_it_still_and_says_so(rig_for, robot, min_returns):
    def script(rig):
        yield from rig.get_under_way()
        rig.world.ranges = lambda angles: np.where(np.cos(angles) > 0, math.nan, 3.0)
        yield from rig.wait(0.4)
        assert "blind" in rig.said[-1]
        yield from rig.stay_still(0.5)

    rig_for("rover", lidar=robot("rover").lidar.model_copy(update={"min_returns": min_returns})).play(script)


def test_the_default_cap_holds_a_car_to_half_a_metre_a_second(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        motor = []
        for _ in rig.wait(1):
            motor.append(rig.base.board.pulses_us[0])
            yield
        assert max(motor) == round(1525 + 100 * 0.5 / 1.2)

    rig_for("picar").play(script)


@pytest.mark.parametrize(("most_mps", "allowed"), [(0.0, (0, 0)), (0.2, (-0.2, 0.1))])
def test_a_car_reverses_no_faster_than_its_file_allows(robot, most_mps, allowed):
    car = robot("racecar")
    car = car.changed(vehicle=car.vehicle.model_copy(update={"max_reverse_mps": most_mps}))
    assert open_mission(car).capped(-0.4, 0.2) == pytest.approx(allowed)


def test_the_cap_holds_the_wheels_of_a_differential_car_that_spins(robot):
    picar = robot("picar", speed_cap_mps=0.1)
    vehicle = picar.vehicle.model_copy(update={"drive": "differential"})
    car = open_mission(picar.changed(vehicle=vehicle))
    car.adopt((1.0, 0.0, 0.0))
    assert car.command(0) == pytest.approx((0, 0.1 / (0.17 / 2)))


def test_a_board_with_another_vehicle_s_firmware_is_not_armed(rig_for):
    def script(rig):
        yield from rig.arm()
        yield from rig.stay_still(1)

    rig = rig_for("picar")
    rig.robot = rig.robot.model_copy(
        update={"vehicle": rig.robot.vehicle.model_copy(update={"max_speed_mps": 2.0})}
    )
    rig.play(script)
    assert "run make flash" in rig.stop_cause


def test_a_lidar_that_does_not_cover_the_policy_s_view_is_refused_before_arming(rig_for):
    rig = rig_for("usv")
    rig.robot = rig.robot.model_copy(update={"lidar": rig.robot.lidar.model_copy(update={"yaw_deg": 180.0})})
    rig.play(lambda rig: rig.arm())
    assert rig.said[0].startswith("not armed: the scan has no beam near")


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("usv", {"policy": "usv", "camera": None}, "reads a camera"),
        ("usv", {"policy": "car", "rate_hz": None}, "drive is steered, not thrusters"),
        ("usv", {"policy": "usv-lidar", "rate_hz": 50}, "outside this policy's range"),
        ("picar", {"policy": "lane"}, "drive is differential, not steered"),
        (
            "usv",
            {"policy": "usv", "vehicle": load_vehicle("usv").model_copy(update={"lidar": None})},
            r"needs \[lidar\]",
        ),
        (
            "picar",
            {"policy": "car", "vehicle": load_vehicle("picar").model_copy(update={"delay_s": 0.6})},
            "delay_s is 0.6, and the policy trained on",
        ),
        ("usv", {"waypoints": ((9, 9),)}, "outside the fence"),
        ("usv", {"fence": ()}, "needs a fence"),
    ],
)
def test_a_policy_or_trip_that_does_not_fit_is_refused_before_anything_is_sent(rig_for, name, changes, cause):
    rig = rig_for(name, **changes)
    with pytest.raises(UserError, match=cause):
        rig.play(lambda rig: rig.arm())
    assert not rig.wires["base"].read()
