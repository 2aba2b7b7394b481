"""The loop against the stand-in for ArduPilot. test_bases.py has the faults that every base shares."""

import cmath
import json
import math
import socket
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.hardware import deploy_usv, report
from tiller.hardware.drivers.mavlink_link import GUIDED, HOLD, Link, dialect
from tiller.hardware.rig.ardupilot import ESTIMATOR_ORIGIN, ORIGIN, OpenWater
from tiller.hardware.rig.rig import LOGS, Rig
from tiller.hardware.runtime.drive_log import read_ticks
from tiller.hardware.runtime.mission_file import degrees_of
from tiller.hardware.runtime.robot import Robot, load_robot

MANUAL = 0


class River(OpenWater):
    """Empty water, in which the boat does at once what it is told."""

    def __init__(self, current=0j, heading=math.pi / 2):
        super().__init__()
        self.current, self.heading = current, heading

    def drive(self, v, w):
        facing = cmath.rect(1, self.heading)
        self.place += (v + 1j * (self.current / facing).imag) * facing * self.step_ms / 1000
        self.heading, self.yaw_radps = self.heading + w * self.step_ms / 1000, w

    def ranges(self, angles):
        return np.full_like(angles, math.inf)


@pytest.fixture
def boat(tmp_path):
    with ExitStack() as stack:

        def boat(world=None, vehicle=(), **base):
            table = load_robot("blueboat").model_dump() | {"policy": "apf"}
            table["base"] |= base
            table["vehicle"] |= dict(vehicle)
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            rig = stack.enter_context(Rig(Robot.model_validate(table), world or River(), "native", folder))
            rig.play = lambda script, **flags: rig.run(deploy_usv.Args(**flags), script)
            return rig

        yield boat


def modes_set(rig):
    return [it.param2 for it in rig.base.heard if it.get_type() == "COMMAND_LONG" and it.command == 176]


def rig_log(rig):
    return max((rig.folder / LOGS).iterdir(), key=lambda it: next(read_ticks(it), {}).get("time_s", 0))


def targets(rig):
    return [it for it in rig.base.heard if it.get_type() == "SET_POSITION_TARGET_LOCAL_NED"]


@pytest.mark.parametrize("port", ["udpout:127.0.0.1:14551", "/dev/ttyACM0"])
def test_it_drives_to_a_goal_east_and_north_and_then_holds(boat, port):
    def script(rig):
        yield from rig.get_under_way()
        yield from rig.wait(30, until=lambda: rig.stop_cause)
        yield from rig.wait(0.1)

    (rig := boat(port=port)).play(script, goal=(-5.0, 6.0))
    assert rig.stop_cause == "arrived" and abs(rig.world.place - ESTIMATOR_ORIGIN - (-5 + 6j)) < 1.7
    assert rig.base.mode == HOLD and set(modes_set(rig)) == {HOLD}
    assert targets(rig)[5].yaw_rate < 0 and (targets(rig)[-1].vx, targets(rig)[-1].yaw_rate) == (0, 0)
    assert all(it.vx >= 0 and abs(it.yaw_rate) <= it.vx + 1e-6 for it in targets(rig))  # never on the spot
    assert {(it.get_srcSystem(), it.get_srcComponent()) for it in targets(rig)} == {(1, 191)}


@pytest.mark.parametrize(
    ("state", "value", "cause"), [("mode", MANUAL, "in MANUAL"), ("armed", False, "disarmed")]
)
def test_it_sends_nothing_unless_the_operator_has_it_armed_and_in_guided(boat, state, value, cause):
    def script(rig):
        yield from rig.arm()
        yield from rig.wait(0.5)

    setattr((rig := boat()).base, state, value)
    rig.play(script)
    assert f"it is {cause}" in rig.stop_cause and not targets(rig) and not modes_set(rig)


@pytest.mark.parametrize("modes", [[MANUAL], [MANUAL, GUIDED]])
def test_a_change_of_mode_takes_it_back_for_good(boat, modes):
    def script(rig):
        yield from rig.get_under_way()
        for mode in modes:
            rig.base.select(mode)
        yield from rig.wait(0.06)
        rig.base.heard.clear()
        yield from rig.wait(1)
        rig.base.select(GUIDED)
        yield from rig.wait(1)

    (rig := boat()).play(script)
    assert "taken back" in rig.stop_cause and not targets(rig) and not modes_set(rig)


@pytest.mark.parametrize("port", ["udpout:127.0.0.1:14551", "/dev/ttyACM0"])
@pytest.mark.parametrize("taken_back", [False, True])
def test_the_watchdog_holds_it_for_a_frozen_loop_unless_the_operator_was_first(boat, port, taken_back):
    def script(rig):
        yield from rig.get_under_way()
        if taken_back:
            rig.base.select(MANUAL)
        for _ in range(13):  # while the loop is not running
            rig.step()
        assert not rig.moving
        yield from rig.wait(1)

    (rig := boat(port=port)).play(script)
    assert rig.stop_cause and rig.base.mode == (MANUAL if taken_back else HOLD)


@pytest.mark.parametrize(
    ("state", "value", "within_s", "cause"),
    [
        ("fix_type", 1, 0.3, "no fix"),
        ("ekf_flags", 167, 0.3, "does not trust its position"),  # as it reports before its first fix
        ("ekf_flags", 831 | 1 << 15, 0.3, "does not trust its position"),
        ("variances", (0.9, 0.9, 0.0), 0.3, "variance"),
        ("variances", (0.0, 0.0, math.nan), 1.3, "variance"),
        ("breached", True, 0.6, "fence"),
        ("intervals_ms", {"HEARTBEAT": 200, "ATTITUDE": 100}, 0.6, "no LOCAL_POSITION_NED"),
    ],
)
def test_a_fault_of_the_autopilot_ends_in_hold(boat, state, value, within_s, cause):
    def script(rig):
        yield from rig.get_under_way()
        setattr(rig.base, state, value)
        yield from rig.wait(within_s)
        assert rig.base.mode == HOLD

    (rig := boat()).play(script)
    assert cause in rig.stop_cause


def test_bad_streams_move_nothing_and_leave_the_lidar_as_it_was(boat):
    random, odd = np.random.default_rng(0), [math.nan, math.inf, -math.inf, 3e38, -1e9]

    def script(rig):
        yield from rig.get_under_way()
        mav = rig.base.mav
        for count in range(100):
            (mav.attitude_send, mav.local_position_ned_send)[count % 2](0, *random.choice(odd, 6))
            rig.base.write(b"\xfd" * (count % 3) + random.bytes(random.integers(300)))
            yield from rig.wait(0.04)
            if count > 5:
                rig.base.select(GUIDED)
                rig.type("arm")
                assert not rig.moving
        assert "no possible number" in rig.stop_cause
        yield from rig.wait(3)
        rig.base.select(GUIDED)
        yield from rig.get_under_way()

    (rig := boat(OpenWater())).play(script)
    scans = (it["scan"] for it in read_ticks(rig_log(rig)) if "scan" in it)
    assert np.median(next(scans)["ranges"]) == pytest.approx(3, abs=0.02)


def test_a_hold_that_was_lost_is_sent_again(boat):
    def script(rig):
        yield from rig.get_under_way()
        rig.base.deaf = True
        rig.type("")
        yield from rig.wait(0.3)
        rig.base.deaf = False
        assert rig.moving
        yield from rig.wait(0.5)
        assert rig.base.mode == HOLD

    boat().play(script)


def test_a_copter_is_not_heard_and_a_second_boat_stops_the_drive(boat):
    def script(rig):
        yield from rig.get_under_way()
        other = dialect().MAVLink(rig.base, 2, 1)
        other.heartbeat_send(2, 3, 129, 4, 4)
        yield from rig.wait(0.2)
        assert not rig.stop_cause
        other.heartbeat_send(11, 3, 129, 15, 4)
        yield from rig.wait(0.2)

    (rig := boat()).play(script)
    assert "two vehicles" in rig.stop_cause


@pytest.mark.parametrize(
    ("vehicle", "key"), [({"min_turn_radius_m": 0}, "turn_on_spot"), ({"max_reverse_mps": 0.5}, "reverse")]
)
def test_turning_on_the_spot_and_reversing_must_be_asked_for(boat, vehicle, key):
    with pytest.raises(UserError, match=f"{key} = true"):
        boat(vehicle=vehicle).play(Rig.get_under_way)
    boat(vehicle=vehicle, **{key: True}).play(Rig.get_under_way)


def test_listening_it_answers_the_vehicle_and_nobody_else():
    vehicle, stranger, spare = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
    with spare:
        spare.bind(("127.0.0.1", 0))
        where = spare.getsockname()
    robot, mav = load_robot("blueboat"), dialect().MAVLink(None, 7, 1)
    link = Link(robot.changed(base=robot.base.model_copy(update={"port": "udpin:{}:{}".format(*where)})))
    with vehicle, stranger, closing(link):
        link.open()
        vehicle.sendto(mav.heartbeat_encode(10, 3, 1, 0, 4).pack(mav), where)
        stranger.sendto(b"noise", where)
        link.poll(0.0)
        vehicle.settimeout(5)
        answers = [mav.parse_buffer(vehicle.recv(300))[0] for _ in range(2)]
    assert [it.get_type() for it in answers] == ["HEARTBEAT", "COMMAND_LONG"]
    assert (answers[1].target_system, answers[1].command, answers[1].param1, answers[1].param2) == (
        7,
        511,
        32,
        1e5,
    )


def mission(folder, places, **fence):
    items = [
        {"command": 16, "frame": 3, "params": [0, 0, 0, None, *degrees_of(it, ORIGIN), 0]} for it in places
    ]
    items.insert(1, {"command": 178, "params": [1, 0.9, -1, 0, 0, 0, 0]})
    (folder / "a.plan").write_text(
        json.dumps({"fileType": "Plan", "mission": {"items": items}, "geoFence": fence})
    )
    return folder / "a.plan"


def test_it_holds_a_line_across_a_current_and_the_report_says_so(boat, tmp_path, capsys):
    def script(rig):
        yield from rig.get_under_way()
        yield from rig.wait(60, until=lambda: rig.stop_cause)

    (rig := boat(River(current=0.3))).play(script, mission=mission(tmp_path, [2.5 + 6j, 2.5 + 32j]))
    assert (
        rig.stop_cause == "arrived" and abs(rig.world.place.real - 2.5) < 0.1
    )  # 2 m, were it to aim straight
    folder = rig_log(rig)
    assert max(tick["command"][0] for tick in list(read_ticks(folder))[-400:]) == pytest.approx(0.9)
    track = report.read_track(folder)
    on_line = np.isfinite(off_m := track.off_line_m()) & (track.places.imag > 0)
    assert off_m[on_line] == pytest.approx(np.abs(track.places.real[on_line]), abs=1e-3)
    report.main(report.Args(folder))
    assert "off its lines by 0." in capsys.readouterr().out and (folder / "report.png").exists()


@pytest.mark.parametrize(("leg_m", "goal_m"), [(100, 40.5), (25, 25)])
def test_with_something_ahead_the_goal_is_far_along_the_line_and_never_round_a_corner(boat, leg_m, goal_m):
    world = River()
    world.ranges = lambda angles: np.where(np.cos(angles - 0.5) > 0.99, 8.0, math.inf)
    places = world.place + np.array([0, 1j * leg_m, 50 + 1j * leg_m])
    (rig := boat(world)).play(Rig.get_under_way, mission=mission(rig.folder, places))
    distance_m, bearing = next(read_ticks(rig_log(rig)))["readings"]["goal"]
    assert (distance_m, bearing) == (pytest.approx(goal_m, abs=0.6), pytest.approx(0, abs=0.02))


def test_a_mission_s_fence_stops_it_and_a_far_mission_never_starts(boat, tmp_path):
    def script(rig):
        yield from rig.get_under_way()
        rig.world.place += 30
        yield from rig.wait(0.3)

    circles = [{"inclusion": True, "circle": {"center": ORIGIN, "radius": 25}}]
    (rig := boat()).play(script, mission=mission(tmp_path, [10j, 20j], circles=circles))
    assert rig.stop_cause.startswith("fence") and rig.base.mode == HOLD
    for places, cause in (([5000j, 5010j], "5.0 km away"), ([10j, 600j], "2 is outside the robot file's")):
        (rig := boat()).play(Rig.arm, mission=mission(tmp_path, places))
        assert cause in rig.stop_cause and not targets(rig)
