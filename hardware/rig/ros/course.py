"""One episode of `make hil ARGS="--course ros"`. Each seed has another message and another mounting."""

import math
from pathlib import Path

from tiller.hardware.rig.course import Args, Course, Episode, robot_for
from tiller.hardware.rig.rig import LOGS
from tiller.hardware.rig.ros import environment
from tiller.hardware.rig.ros.link import RosLink, Setup
from tiller.hardware.rig.rover import RoverWorld
from tiller.hardware.rig.worlds import ALL_ROUND
from tiller.hardware.runtime.drive_log import read_ticks

LONGEST_S = 600


def play(course: Course, args: Args, seed: int, folder: Path) -> Episode:
    environment.build()
    robot = robot_for(course, args)
    rehearsal, world = (RoverWorld(robot.vehicle, args.world or course.world, seed) for _ in range(2))
    # The first step compiles the simulator, which an armed node would take for a clock that has stopped.
    rehearsal.drive(robot.vehicle.max_speed_mps, 0.0)
    rehearsal.ranges(ALL_ROUND)
    all_round = robot.vehicle.lidar is not None and robot.vehicle.lidar.fov_deg == 360
    setup = Setup(stamped=bool(seed % 2), lidar_yaw_rad=all_round * (seed // 2 % 4) * math.pi / 2)
    with RosLink(robot, world, folder, setup, seed=seed) as link:
        link.arm()
        link.send_goal(world.goal)
        link.run(LONGEST_S, until=lambda: world.outcome or link.stop_cause or link.exit_status is not None)
        outcome = world.outcome or f"stopped: {link.stop_cause or link.printed.strip()[-200:]}"
    costs_s = [tick["busy_s"] for drive in (folder / LOGS).iterdir() for tick in read_ticks(drive)]
    return Episode(outcome, world.time_s, costs_s)
