"""`make hil`: the deploy loops, on pseudo-terminals, against the firmware under QEMU, in our worlds."""

import shutil
import sys
import tempfile
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.hardware.rig.course import Args, Course, Episode
from tiller.hardware.rig.rig import LOGS

COURSES = {
    "boat": Course("usv", "usv", "navigate", "scene3", 20),
    "car": Course("picar", "car", "car2d", "multiple", 20),
    "line": Course("picar", "picar-line", "line", "simple", 3),
    "lane": Course("duckiebot", "lane", "lane", "small-loop", 3),
    "rover": Course("rover", "turtlebot3", "navigate", "field", 20),
    "racecar": Course("racecar", "racecar", "navigate", "field", 20),
    "ros": Course("turtlebot3", "turtlebot3", "navigate", "field", 20, "ros.course:play", needs_extra=True),
    "ardupilot": Course("blueboat", "blueboat", "navigate", "lake", 20, "ardupilot_course:play", True),
}


def play(course: Course, args: Args, seed: int, folder: Path) -> Episode:
    episode: Episode = resolve_name(f"tiller.hardware.rig.{course.play}")(course, args, seed, folder)
    return episode


def main(args: Args) -> bool:
    if unknown := sorted(set(args.course) - COURSES.keys()):
        raise UserError(f"no course {unknown[0]!r}; there are {', '.join(COURSES)}")
    if (args.robot or args.policy or args.world) and len(args.course) != 1:
        raise UserError("--robot, --policy and --world need one --course")
    passed = True
    for name in args.course or [name for name, it in COURSES.items() if not it.needs_extra]:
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
