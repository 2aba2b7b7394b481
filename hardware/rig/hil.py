"""`make hil`: the deploy loops, on pseudo-terminals, against the firmware under QEMU, in our worlds."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import PositiveInt

from tiller.common.errors import UserError, reported
from tiller.common.flags import Fraction, Seed, parse
from tiller.hardware.rig.board import Chip
from tiller.hardware.rig.rig import LOGS, Rig
from tiller.hardware.rig.worlds import BoatWorld, CarWorld
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.choice import mission_for
from tiller.hardware.runtime.robot import Robot, load_robot

LONGEST_S = 600
FENCE_MARGIN_M = 0.2  # outside the walls, so that contact is what fails a boat there


class Course(NamedTuple):
    robot: str
    policy: str
    task: str
    world: str
    episodes: int


COURSES = {
    "boat": Course("usv", "usv", "navigate", "scene3", 20),
    "car": Course("picar", "car", "car2d", "multiple", 20),
    "line": Course("picar", "picar-line", "line", "simple", 3),
    "lane": Course("duckiebot", "lane", "lane", "small-loop", 3),
}


@dataclass(frozen=True)
class Args:
    course: tuple[str, ...] = tuple(COURSES)
    """Any of boat, car, line and lane."""
    episodes: PositiveInt | None = None
    """On each course. None is 20 for the boat and the car, and 3 of the longer drives of the other two."""
    seed: Seed = 0
    """Of the first episode. Each further one takes the next."""
    robot: str | None = None
    """A robot file, in place of the course's example."""
    policy: str | None = None
    """In place of the course's shipped policy, or the robot file's."""
    world: str | None = None
    """In place of the course's."""
    chip: Chip = "qemu"
    """native runs the same core as a host program, which needs no ARM tools."""
    min_success: Fraction = 0.95
    """The exit status is 1 if a course falls short of this."""
    keep: Path | None = None
    """A folder to keep each drive's log in."""


class Episode(NamedTuple):
    outcome: str
    time_s: float
    tick_costs_s: list[float]


def robot_for(course: Course, args: Args) -> Robot:
    """An example runs uncapped, since a task's success includes its speed. A user's file runs as it is."""
    robot = load_robot(args.robot or course.robot)
    if not args.robot:
        robot = robot.changed(policy=course.policy, speed_cap_mps=robot.vehicle.max_speed_mps)
    return robot.changed(task=course.task, policy=args.policy)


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
    world = (
        BoatWorld(vehicle, name, seed)
        if course.task == "navigate"
        else CarWorld(vehicle, course.task, name, seed)
    )
    if isinstance(world, BoatWorld):
        robot = with_trip(robot, world)
    costs_s: list[float] = []

    def operator(rig: Rig) -> Iterator[None]:
        yield from rig.arm()
        rig.tick_costs_s = costs_s
        yield from rig.wait(LONGEST_S, until=lambda: world.outcome or rig.stop_cause)

    with Rig(robot, world, args.chip, folder, seed) as rig:
        rig.run(mission_for(robot), startup.Args(), operator)
    return Episode(world.outcome or f"stopped: {rig.stop_cause}", world.time_s, costs_s)


def main(args: Args) -> bool:
    if unknown := sorted(set(args.course) - COURSES.keys()):
        raise UserError(f"no course {unknown[0]!r}; there are {', '.join(COURSES)}")
    if (args.robot or args.policy or args.world) and len(args.course) > 1:
        raise UserError("--robot, --policy and --world need one --course")
    passed = True
    for name in args.course:
        episodes, count = [], args.episodes or COURSES[name].episodes
        for seed in range(args.seed, args.seed + count):
            with tempfile.TemporaryDirectory() as folder:
                episodes.append(play(COURSES[name], args, seed, Path(folder)))
                if args.keep and (logs := Path(folder, LOGS)).exists():  # a loop that never armed has none
                    shutil.copytree(logs, args.keep, dirs_exist_ok=True)
            print(f"{name} {seed}: {episodes[-1].outcome} after {episodes[-1].time_s:.1f} s", flush=True)
        successes = sum(episode.outcome == "success" for episode in episodes)
        costs_s = [cost_s for episode in episodes for cost_s in episode.tick_costs_s] or [np.nan]
        median_ms, worst_ms = 1000 * np.percentile(costs_s, (50, 99))
        print(
            f"{name}: {successes} of {count} succeeded; readings to command "
            f"{median_ms:.2f} ms at the median, {worst_ms:.2f} ms at the 99th percentile"
        )
        passed &= successes >= args.min_success * count
    return passed


if __name__ == "__main__":
    with reported():
        sys.exit(0 if main(parse(Args)) else 1)
