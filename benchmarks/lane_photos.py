"""What a lane policy commands on real camera frames, as taken and as if the robot had turned either way.

Each frame should show the robot roughly aligned with a straight lane. The policy meets it at rest.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tiller.benchmarks.photos import photo_paths, read_photo
from tiller.benchmarks.reporting.columns import as_text
from tiller.common.errors import reported
from tiller.common.flags import parse
from tiller.envs.core.arrays import Array
from tiller.envs.render.views import resample, view_map
from tiller.envs.vehicles import Camera, camera_of
from tiller.policies.pilot import Pilot, load

RECTIFIED = re.compile(r"(?<![a-z])rect(ified)?(?![a-z])", re.IGNORECASE)  # and not "correct" or "direction"


@dataclass(frozen=True)
class Args:
    """Print a lane policy's commands for real camera frames."""

    photos: Path
    """A folder of JPEG or PNG frames. The word rect or rectified in a name marks a rectified one."""
    policy: str = "lane"
    """A shipped policy, pid, a run folder or a policy file."""
    heading_error: Annotated[float, Field(gt=0, le=45)] = 20.0
    """Degrees by which each frame is turned, left and then right."""
    near_straight: Annotated[float, Field(gt=0)] = 1.0
    """The greatest turn rate that counts as driving on, in rad/s."""


def turned(image: Array, camera: Camera, yaw_deg: float) -> Array:
    """The view after the camera turns left about the vertical. What it never saw is black."""
    return resample(image, view_map(camera, camera, (image.shape[1], image.shape[0]), math.radians(yaw_deg)))


def commands_for(pilot: Pilot, path: Path, heading_error_deg: float) -> list[tuple[float, ...]]:
    """For the frame as taken, facing left and facing right."""
    camera = camera_of(pilot.interface.vehicle)
    if RECTIFIED.search(path.stem):
        camera = camera.model_copy(update={"k1": 0.0, "k2": 0.0})
    image, commands = read_photo(path, camera.size), []
    for frame in (image, turned(image, camera, heading_error_deg), turned(image, camera, -heading_error_deg)):
        pilot.reset()
        commands.append(pilot.act(image=frame))
    return commands


def main(args: Args) -> None:
    paths = photo_paths(args.photos)
    pilot = load(args.policy, env="lane")
    rows = [
        ["v (m/s), w (rad/s)", "as taken", *(f"{args.heading_error:g} deg {it}" for it in ("left", "right"))]
    ]
    drives_on = steers_back = 0
    for path in paths:
        commands = commands_for(pilot, path, args.heading_error)
        rows.append([path.name, *(f"{v:+7.2f} {w:+6.2f}" for v, w in commands)])
        (v, w), (_, facing_left), (_, facing_right) = commands
        drives_on += v > 0 and abs(w) <= args.near_straight
        steers_back += (facing_left < min(w, 0)) + (facing_right > max(w, 0))
    print(as_text(rows))
    print(f"drives on in {drives_on} of {len(paths)}; steers back in {steers_back} of {2 * len(paths)}")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
