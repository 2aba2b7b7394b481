"""What the Pi's bases put on their lines, and their watchdog's own faults."""

import math
import signal
import time
import tomllib
from contextlib import ExitStack

import pytest

from tiller.common.errors import UserError
from tiller.hardware.drivers.devices import Stop
from tiller.hardware.drivers.parts import Host, Speeds
from tiller.hardware.drivers.watchdog import Watchdog
from tiller.hardware.runtime.mission import Mission
from tiller.hardware.runtime.robot import Robot

SERVO_CAR = {"kind": "gpio", "motor": {"forward": 5, "backward": 6}, "steering": 18}


def with_base(robot, base, **changes):
    return Robot.model_validate(robot.model_dump() | {"base": base} | changes)


@pytest.fixture
def armed():
    """Gives a rig's base, opened and armed with no loop."""
    with ExitStack() as stack:

        def armed(rig, host=None):
            mission = Mission(rig.robot, host or rig)
            for device in mission.devices:
                stack.callback(device.close)
                device.open()
            mission.base.arm(rig.now())
            return mission

        yield armed


def tell(rig, mission, v, w):
    mission.base.command(v, w, Speeds(), math.inf)
    rig.step()


def test_an_h_bridge_s_pins(rig_for, armed):
    mission = armed(rig := rig_for("rover"))
    # The wheels are 0.08 m to each side, so they run at -0.055 and 0.11 m/s, of 0.22.
    tell(rig, mission, 0.0275, 1.03125)
    duties = [rig.base.duty(pin) for pin in (5, 6, 12, 20, 21, 13, 26)]
    assert duties == pytest.approx([0, 1, 0.15 + 0.25 * 0.45, 1, 0, 0.15 + 0.5 * 0.45, 1], abs=0.01)
    tell(rig, mission, 0.22, 1.0)  # too much for the right wheel, so it gives up speed and keeps the turn
    assert list(rig.base.levels().values()) == pytest.approx([0.06 / 0.22, 1], abs=0.025)
    tell(rig, mission, 0, 0)
    assert not rig.base.pins[:, 0].any()


def test_a_servo_on_a_pin_is_set_finer_than_its_duty_s_steps(rig_for, robot, armed):
    rig = rig_for("racecar", base=with_base(robot("racecar"), SERVO_CAR).base, outputs={})
    tell(rig, armed(rig), -0.75, -0.75 * math.tan(math.radians(24 / 8)) / 0.33)
    assert rig.base.duty(18) * rig.base.period_us(18) == pytest.approx(1550)
    assert (rig.base.duty(5), rig.base.duty(6)) == pytest.approx((0, 0.3), abs=0.011)


def test_a_pca9685_s_registers_and_a_car_that_brakes_straight_as_the_guard_expects(rig_for, armed):
    mission = armed(rig := rig_for("racecar"))
    tell(rig, mission, 0.75, 9.0)
    # A step is 122 / 25 us: 1575 us is 323 of them, 1900 is 389 and 1500 is 307.
    assert rig.base.registers[0xFE] == 121
    assert rig.base.registers[6:14].view("<u2").tolist() == [0, 323, 0, 389]
    tell(rig, mission, 0, 0)
    assert rig.base.registers[6:14].view("<u2").tolist() == [0, 307, 0, 307]


def test_a_pca9685_that_stops_answering_is_named_and_is_stopped_when_it_comes_back(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        rig.silent.add("base")
        yield from rig.wait(0.2)
        assert rig.stop_cause == "base: no PCA9685 answers at 0x40 on I2C bus 1"
        rig.silent.clear()
        yield from rig.wait(0.05)
        yield from rig.stay_still(1)

    rig_for("hat-rover").play(script)


def test_a_pca9685_that_lost_its_supply_needs_arming_again(rig_for):
    def script(rig):
        yield from rig.get_under_way()
        rig.base.reset()
        yield from rig.stay_still(1)
        assert rig.stop_cause.startswith("base: the PCA9685 was reset")
        yield from rig.get_under_way()

    rig_for("hat-rover").play(script)


class RealProcess(Host):
    def __init__(self, rig):
        self.rig = rig

    def watchdog(self, actuator, **arguments):
        self.dog = Watchdog(*self.rig.base.actuator(actuator, arguments))
        self.dog.timeout_s = 60  # however busy the machine is
        return self.dog


def eventually(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    raise AssertionError


@pytest.mark.parametrize("name", ["rover", "hat-rover"])
def test_the_loop_stops_the_motors_itself_when_its_watchdog_is_killed(rig_for, armed, name):
    mission = armed(rig := rig_for(name), host := RealProcess(rig))
    tell(rig, mission, 0.1, 0)
    eventually(lambda: rig.moving)
    host.dog.process.send_signal(signal.SIGTERM)  # as systemd sends to all, and it must outlive the loop
    tell(rig, mission, 0.2, 0)
    eventually(lambda: min(rig.base.levels().values()) > 0.8)
    host.dog.process.kill()
    host.dog.process.wait()
    mission.sense(0)
    with pytest.raises(Stop, match="its watchdog died"):
        mission.check(0)
    assert rig.moving
    mission.stop(0)
    assert not rig.moving


def test_a_real_watchdog_stops_the_motors_when_the_feeds_lapse(rig_for, armed):
    mission = armed(rig := rig_for("rover"), host := RealProcess(rig))
    tell(rig, mission, 0.1, 0)
    eventually(lambda: rig.moving)
    host.dog.timeout_s = 0.05
    tell(rig, mission, 0.1, 0)
    host.dog.timeout_s = 60
    eventually(lambda: not rig.moving)
    eventually(lambda: mission.sense(0) or host.dog.fault)
    with pytest.raises(Stop, match="commands stopped reaching it"):
        mission.check(0)


def test_the_wheels_up_check_swaps_a_bridge_s_lines(rig_for):
    def script(rig):
        ran = set()
        while rig.now() < 60:
            ran |= {name for name, level in rig.base.levels().items() if level}
            question = rig.said.pop(0) if rig.said else ""
            if question.startswith("y: it did"):
                rig.type("r" if ran == {"left"} else "y")
                ran.clear()
            elif question:
                yield from rig.wait(0.4)
                rig.type("y" if "stand still" in question else "arm" if "Type arm" in question else "")
            yield

    rig = rig_for("hat-rover")
    with pytest.raises(UserError, match="do not agree"):
        rig.play(script, wheels_up=True)
    left = tomllib.loads("\n".join(rig.said[-2:]))["base"]["left"]
    assert (left["forward"], left["backward"], left["pwm"]) == (9, 10, 8)


@pytest.mark.parametrize(
    ("name", "base", "cause"),
    [
        ("rover", SERVO_CAR, "must have left and right"),
        ("racecar", SERVO_CAR | {"steering": 5}, "two wires are on GPIO number 5"),
        ("racecar", SERVO_CAR | {"steering": 33}, "no GPIO number 33"),
        ("racecar", {"kind": "pca9685", "motor": 16, "steering": 0}, "no channel 16"),
        ("racecar", SERVO_CAR | {"motor": {"forward": 5}}, "backward: field required"),
        ("usv", SERVO_CAR, "is a boat"),
    ],
)
def test_a_wiring_that_cannot_be_is_named(robot, name, base, cause):
    with pytest.raises(ValueError, match=cause):
        Mission(with_base(robot(name), base, outputs={}), None)
