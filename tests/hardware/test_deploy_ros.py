"""The node over real rclpy, with each fault of the safety table caused. One node serves many tests."""

import math
import os
import signal
import sys

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.hardware.deploy_ros import Args, parse_with_ros_args
from tiller.hardware.rig import hil
from tiller.hardware.rig.rig import LOGS, World
from tiller.hardware.rig.ros import environment
from tiller.hardware.rig.ros.link import RosLink, Setup
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.drive_log import read_ticks
from tiller.hardware.runtime.robot import load_robot

ROBOT = load_robot("turtlebot3").changed(policy="apf")
POST_RAD = 2.0


@pytest.fixture(scope="module")
def ros():
    if not (environment.is_built() and environment.can_isolate()):
        give_up = pytest.fail if os.environ.get("TILLER_REQUIRE_ROS") else pytest.skip
        give_up("needs rclpy and a network namespace; run: python hardware/rig/ros/environment.py")


class Room(World):
    def ranges(self, angles):
        return np.where(np.abs(np.angle(np.exp(1j * (angles - POST_RAD)))) < 0.05, 1.0, 3.0)


def get_under_way(link):
    link.arm()
    link.send_goal(2, frame="odom")
    link.wait(lambda: link.command[0] > 0)


def stays_still(link):
    link.wait(lambda: link.command == (0, 0))
    link.run(0.4, until=lambda: link.command != (0, 0))
    return link.command == (0, 0)


def stops(link, cause):
    link.wait(lambda: link.stop_cause)
    assert cause in link.stop_cause
    assert stays_still(link)


def stops_when(fault, cause):
    def check(link):
        get_under_way(link)
        fault(link)
        stops(link, cause)

    return check


def never_moves_until_armed_and_given_a_goal(link):
    link.wait(lambda: link.status.startswith("ready"))
    link.send_goal(2)
    link.run(0.4)
    assert link.commanded_s == -math.inf
    assert link.call("stop")[0]
    link.arm()
    assert stays_still(link)
    link.wait(lambda: "goals: waiting for one" in link.printed)


def a_stop_forgets_the_goal(link):
    get_under_way(link)
    assert link.call("stop") == [True, "stopped: the operator stopped it"]
    link.arm()
    assert stays_still(link)


def follows_goals_and_paths_in_the_map(link):
    link.arm()
    link.send_goal(1 + 2j)
    link.wait(lambda: link.command[1] > 0)
    link.send_goal(0, -1.5j, 2 + 4j)
    link.wait(lambda: link.command[1] < 0)
    link.send_goal()
    assert stays_still(link)
    link.send_goal(0.01)
    link.wait(lambda: "goals: arrived" in link.status)
    assert link.call("stop")[0]
    ticks = read_ticks(max((link.folder / LOGS).iterdir(), key=os.path.getmtime))
    tick = next(it for it in ticks if "readings" in it)
    assert tick["readings"]["goal"] == pytest.approx((math.sqrt(5), math.atan(2)), abs=1e-3)
    ranges, angles = (np.array(tick["readings"][key]) for key in ("ranges", "angles"))
    assert angles[ranges < 2].mean() == pytest.approx(POST_RAD, abs=0.03)


def bad_goals_move_nothing(link):
    link.arm()
    for frame, point, cause in (("moon", 2, "no transform joins moon"), ("odom", math.nan, "finite")):
        link.send_goal(point, frame=frame)
        link.wait(lambda cause=cause: cause in link.status)
        assert link.command == (0, 0)


def bad_streams_move_nothing(link):
    get_under_way(link)
    link.silent.add("scan")
    stops(link, "lidar: no reading on /robot/laser")
    random, odd = np.random.default_rng(0), [math.nan, math.inf, -math.inf, 0.0, -1.0, 1e30, 1e-30, 0.02]
    link.send_goal(2)
    for number in range(60):
        if number % 6 == 0:
            link.ask("call", "arm")
        odometry = [0] * 5 if number % 3 else [*random.choice(odd, 2), 0, *random.choice(odd, 2)]
        scan = {
            key: float(random.choice(odd))
            for key in ("angle_min", "angle_increment", "range_min", "range_max")
        }
        scan["ranges"] = random.choice(odd, random.choice([0, 1, 2, 50])).tolist()
        link.time_s += 0.04
        news = link.ask("step", link.time_s, odometry, scan, 0.01)
        assert news["status"] is None, link.printed
        assert not any(v or w for _, v, w in news["commands"])


def follows_its_subscriber_from_one_message_to_the_other(link):
    get_under_way(link)
    link.ask("subscribe", None)
    link.wait(lambda: "nothing subscribes to /robot/cmd_vel" in link.stop_cause)
    link.command = 0, 0
    link.ask("subscribe", True)
    get_under_way(link)


def blind(link):
    link.world.ranges = lambda angles: angles * math.nan


def rewind(link):
    link.time_s -= 50


CHECKS = [
    never_moves_until_armed_and_given_a_goal,
    a_stop_forgets_the_goal,
    follows_goals_and_paths_in_the_map,
    bad_goals_move_nothing,
    stops_when(lambda link: link.silent.add("odom"), "odometry: no reading on /robot/odom"),
    stops_when(lambda link: vars(link.world).update(yaw_radps=math.nan), "odometry: it holds values"),
    stops_when(lambda link: vars(link).update(scan_age_s=2), "lidar: /robot/laser comes"),
    stops_when(blind, "lidar: it is blind"),
    stops_when(lambda link: link.silent.add("clock"), "simulated time stands still"),
    stops_when(rewind, "simulated time went back"),
    bad_streams_move_nothing,
    follows_its_subscriber_from_one_message_to_the_other,
    stops_when(lambda link: link.ask("signal", signal.SIGKILL, True), "its watchdog died"),
]


def test_each_fault_stops_it_and_it_drives_again_once_that_is_mended(ros, tmp_path):
    """A namespace, a remapped topic, Twist, a turned and inverted lidar, and a coarse simulated clock."""
    setup = Setup(
        False, namespace="/robot", scan_topic="laser", lidar_yaw_rad=1.5, upside_down=True, clock_steps=2
    )
    flags = ["--ros-args", "-r", "__ns:=/robot", "-r", "scan:=laser"]
    with RosLink(ROBOT, Room(), tmp_path, setup, flags) as link:
        for check in CHECKS:
            check(link)
            link.world, link.silent, link.scan_age_s = Room(), set(), 0
            link.call("stop")
        get_under_way(link)
        assert link.ask("peak_memory_mb") < 150
        link.ask("signal", signal.SIGINT, False)
        link.wait(lambda: link.exit_status is not None)
        assert (link.exit_status, stays_still(link)) == (130, True)
        assert "Traceback" not in link.printed


def test_the_watchdog_stops_it_under_a_frozen_loop_and_a_killed_one(ros, tmp_path):
    """On the wall's clock, and with no tf2."""
    with RosLink(ROBOT, Room(), tmp_path, Setup(simulated=False, tf=False, watchdog_s=1)) as link:

        def moving():
            if link.status.startswith("ready"):  # a busy computer may have stopped it
                link.call("arm")
                link.send_goal(2, frame="odom")
            return link.command[0] > 0

        def strike(number):
            link.wait(moving)
            link.said.clear()
            link.ask("signal", number, False)
            link.wait(lambda: link.command == (0, 0))

        def stopped_by_the_freeze():
            """A busy computer may stop it for another cause just before."""
            strike(signal.SIGSTOP)
            link.ask("signal", signal.SIGCONT, False)
            link.wait(lambda: link.status.startswith("ready"))
            return "deadline" in link.stop_cause

        assert any(stopped_by_the_freeze() for _ in range(10))
        assert stays_still(link)
        strike(signal.SIGKILL)
        assert "no transform places base_scan" in link.printed


def test_a_missing_topic_is_named_with_the_way_to_mend_it_and_a_dry_run_sends_nothing(ros, tmp_path):
    flags = ["--dry-run", "--ros-args", "-p", "use_sim_time:=true"]
    with RosLink(ROBOT, Room(), tmp_path, Setup(scan_topic="laser"), flags) as link:
        link.wait(
            lambda: "nothing publishes /scan; for /laser, add --ros-args -r scan:=/laser" in link.printed
        )
        assert not link.call("arm")[0]
        link.ask("rename_scan", "scan")
        link.arm()
        link.wait(lambda: "goals: waiting" in link.printed)
        link.send_goal(2)
        link.wait(lambda: "driving on" in link.printed)
        link.call("stop")
        assert any(it["command"][0] for log in (tmp_path / LOGS).iterdir() for it in read_ticks(log))
        assert link.commanded_s == -math.inf


def test_the_shipped_policy_reaches_its_goal(ros, capsys):
    assert hil.main(hil.Args(course=("ros",), episodes=1, seed=3))
    assert "1 of 1 succeeded" in capsys.readouterr().out


def test_flags_make_a_robot_with_no_file():
    words = ["--policy", "jackal", "--ros-args", "-r", "scan:=front/scan", "--", "--stamped", "False"]
    robot = parse_with_ros_args(words).load_robot()
    assert (robot.vehicle.name, robot.base.stamped, robot.base.ros_args) == (
        "jackal",
        False,
        tuple(words[2:6]),
    )
    assert {robot.lidar.kind, robot.localizer.kind, robot.goals.kind} == {"ros"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (Args(), "give a --policy"),
        (Args(policy="dwa"), "--vehicle"),
        (Args(robot="usv"), 'needs kind = "ros"'),
        (Args(policy="dwa", vehicle="turtlebot3"), "this needs ROS 2's rclpy; source"),
    ],
)
def test_a_wrong_start_gets_one_line(args, cause, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(UserError, match=cause):
        startup.run(args)
