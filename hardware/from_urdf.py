"""Print a vehicle file from a URDF or xacro: python hardware/from_urdf.py FILE > my-robot.toml"""

from dataclasses import dataclass
from pathlib import Path

from tyro.conf import Positional

from tiller.common.errors import UserError, located, reported
from tiller.common.flags import parse
from tiller.hardware.fitting.vehicle_file import vehicle_text
from tiller.hardware.urdf.chassis import describe_chassis
from tiller.hardware.urdf.description import read_description
from tiller.hardware.urdf.draft import FILL_IN, Draft
from tiller.hardware.urdf.sensors import describe_camera, describe_lidar


@dataclass(frozen=True)
class Args:
    file: Positional[Path]
    """A URDF or xacro file."""
    xacro_args: tuple[str, ...] = ()
    """Values for its xacro:arg elements, each as name:=value."""
    packages: tuple[Path, ...] = ()
    """Folders to search for the packages that it names, such as a workspace's src."""
    lidar: str | None = None
    """The lidar's link. None finds it by its Gazebo sensor, or by its name."""


def vehicle_file(args: Args) -> str:
    if bad := [it for it in args.xacro_args if ":=" not in it]:
        raise UserError(f"--xacro-args {bad[0]}: write it as name:=value")
    arguments = dict(it.split(":=", 1) for it in args.xacro_args)
    description, draft, spare = read_description(args.file, arguments, args.packages), Draft(), Draft()
    with located(args.file):
        origin = describe_chassis(description, draft)
        draft.ask("max_speed_mps", "from its data sheet, or the most that you will allow")
        draft.ask("max_turn_radps", "likewise")
        describe_lidar(description, draft, origin, args.lidar)
        # A vehicle with a camera trains on its pictures, so beside a lidar it is only offered.
        describe_camera(description, spare if "lidar" in draft.table else draft, origin)
    heading = [
        f"{description.name}, from {args.file.name}. Replace each {FILL_IN}, quotes and all, with a number.",
        "A URDF does not know delay, lag or acceleration: record a drive, and run hardware/fit.py.",
    ]
    text = vehicle_text(heading, draft.table, draft.remarks)
    if spare.table:
        offer = vehicle_text([], spare.table, spare.remarks).strip().splitlines()
        text += "\n" + vehicle_text(
            ["For a policy that also reads the camera, uncomment these.", *offer], {}, {}
        )
    return text


if __name__ == "__main__":
    with reported():
        print(vehicle_file(parse(Args)), end="")
