"""What `make hil` and each of its courses agree on."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pydantic import PositiveInt

from tiller.common.flags import Fraction, Seed
from tiller.hardware.rig.board import Chip
from tiller.hardware.runtime.robot import Robot, load_robot


class Course(NamedTuple):
    robot: str
    policy: str
    task: str
    world: str
    episodes: int
    play: str = "lockstep:play"  # in this folder; it takes (course, args, seed, folder), and gives an Episode
    needs_extra: bool = False  # so it runs only when it is named


class Episode(NamedTuple):
    outcome: str
    time_s: float
    tick_costs_s: list[float]


@dataclass(frozen=True)
class Args:
    course: tuple[str, ...] = ()
    """Any of the courses in hardware/rig/hil.py. None is all that need nothing more installed."""
    episodes: PositiveInt | None = None
    """On each course. None is 20, or 3 of the longer drives along a line or a lane."""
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


def robot_for(course: Course, args: Args) -> Robot:
    """An example runs uncapped, since a task's success includes its speed. A user's file runs as it is."""
    robot = load_robot(args.robot or course.robot)
    if not args.robot:
        robot = robot.changed(policy=course.policy, speed_cap_mps=robot.vehicle.max_speed_mps)
    return robot.changed(task=course.task, policy=args.policy)
