"""One episode of a course, with the loop and its world in lockstep."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tiller.hardware.rig.course import Args, Course, Episode, robot_for
from tiller.hardware.rig.rig import Rig
from tiller.hardware.rig.rover import RoverWorld
from tiller.hardware.rig.worlds import BoatWorld, CarWorld
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.robot import Robot

LONGEST_S = 600
FENCE_MARGIN_M = 0.2  # outside the walls, so that contact is what fails a boat there


def with_trip(robot: Robot, pond: BoatWorld) -> Robot:
    """The boat with the pond's goal as its waypoint, and a fence round the pond."""
    corners = pond.simulator.world.site.segments[:, :2]
    (left, bottom), (right, top) = corners.min(axis=0) - FENCE_MARGIN_M, corners.max(axis=0) + FENCE_MARGIN_M
    fence = np.array([(left, bottom), (right, bottom), (right, top), (left, top)]).tolist()
    trip = {"fence": fence, "waypoints": [(pond.goal.real, pond.goal.imag)]}
    return Robot.model_validate(robot.model_dump() | trip)


def play(course: Course, args: Args, seed: int, folder: Path) -> Episode:
    robot, name = robot_for(course, args), args.world or course.world
    vehicle = robot.vehicle.model_copy(update={"camera": robot.lens})  # as it was calibrated
    world: BoatWorld | CarWorld | RoverWorld
    if course.task != "navigate":
        tape = {"tape": robot.tape} if course.task == "line" and robot.tape != "auto" else {}
        world = CarWorld(vehicle, course.task, name, seed, **tape)
    elif vehicle.drive == "thrusters":
        world = BoatWorld(vehicle, name, seed)
        robot = with_trip(robot, world)
    else:
        world = RoverWorld(vehicle, name, seed, robot.speed_cap_mps)
        robot = robot.changed(waypoints=((world.goal.real, world.goal.imag),), fence=())
    costs_s: list[float] = []

    def operator(rig: Rig) -> Iterator[None]:
        yield from rig.arm()
        rig.tick_costs_s = costs_s
        yield from rig.wait(LONGEST_S, until=lambda: world.outcome or rig.stop_cause)

    with Rig(robot, world, args.chip, folder, seed) as rig:
        rig.run(startup.Args(), operator)
    return Episode(world.outcome or f"stopped: {rig.stop_cause}", world.time_s, costs_s)
