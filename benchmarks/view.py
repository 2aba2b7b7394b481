"""Draw what a camera policy sees and decides: python benchmarks/view.py --policy car --frames photos/

Each photo is met afresh, and a video is played to the policy at its own rate.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from tiller.benchmarks.photos import SUFFIXES, photo_paths, read_photo, video_frames
from tiller.common.errors import UserError, reported
from tiller.common.files import atomic
from tiller.common.flags import parse
from tiller.common.video import save_video
from tiller.envs.core.arrays import Array
from tiller.envs.vehicles import camera_of, load_vehicle
from tiller.policies.overlay import describe, overlay
from tiller.policies.pilot import Pilot, load

CRUISING_SHARE = 0.5  # of its top speed, which the car is told that it has
GOAL_M = 3.0  # a Navigate policy's goal lies this far straight ahead
OPEN_SCAN = np.linspace(-math.pi, math.pi, 360, endpoint=False)


@dataclass(frozen=True)
class Args:
    """Draw what a camera policy sees and decides. Obstacles are magenta, tape cyan, and its path green."""

    policy: str
    """A shipped policy, pid, a run folder or a policy file."""
    frames: Path
    """A folder of photos, one photo or a video."""
    out: Path | None = None
    """A folder for the photos' pictures, or an .mp4 or .gif for a video's. None is views or views.mp4."""
    vehicle: str | None = None
    """A vehicle file whose [camera] took the frames. None is the policy's own."""
    tape: str | None = None
    """For a line follower: the line's colour, or auto."""
    env: str | None = None
    """For pid: line or lane."""


def decide(pilot: Pilot, image: Array) -> tuple[float, ...]:
    """Every other sensor shows a clear way."""
    vehicle, others = pilot.interface.vehicle, {}
    if pilot.interface.task == "car2d":
        others = {"infrared": (math.inf, math.inf), "speed": CRUISING_SHARE * vehicle.max_speed_mps}
    elif pilot.interface.task == "navigate":
        others = {
            "ranges": np.full(len(OPEN_SCAN), np.inf),
            "angles": OPEN_SCAN,
            "goal": (GOAL_M, 0),
            "velocity": (0, 0),
        }
    return pilot.act(image=image, **others)


def view_photos(pilot: Pilot, paths: list[Path], out: Path) -> None:
    if out.resolve() == paths[0].parent.resolve():
        raise UserError(f"--out {out} is the photos' own folder; choose another")
    out.mkdir(parents=True, exist_ok=True)
    for path in paths:
        image = read_photo(path, (pilot.camera or camera_of(pilot.interface.vehicle)).size)
        pilot.reset()
        command = decide(pilot, image)
        with atomic(out / f"{path.name}.png") as scratch:
            Image.fromarray(overlay(pilot, image, command)).save(scratch, "PNG", compress_level=1)
        print(f"{path.name}  {describe(pilot, command)}  {pilot.reason or ''}".strip())


def view_video(pilot: Pilot, path: Path) -> Iterator[Array]:
    for tick, image in enumerate(video_frames(path, pilot.period)):
        yield overlay(pilot, image, decide(pilot, image), f"{tick * pilot.period:.2f} s")


def main(args: Args) -> None:
    camera = camera_of(load_vehicle(args.vehicle)) if args.vehicle else None
    pilot = load(args.policy, camera=camera, env=args.env, tape=args.tape)
    if pilot.interface.task == "navigate" and "image" not in pilot.interface.observation:
        raise UserError(f"{args.policy} reads no camera")
    if args.frames.is_dir() or args.frames.suffix.lower() in SUFFIXES:
        out = args.out or Path("views")
        view_photos(pilot, photo_paths(args.frames) if args.frames.is_dir() else [args.frames], out)
    else:
        out = args.out or Path("views.mp4")
        if out.resolve() == args.frames.resolve():
            raise UserError(f"--out {out} is the video itself; choose another")
        save_video(view_video(pilot, args.frames), out, 1 / pilot.period)
    print(f"Saved {out}")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
