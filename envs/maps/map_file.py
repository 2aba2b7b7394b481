"""Opens a user's map, whichever kind it is."""

from pathlib import Path

from tiller.common.errors import UserError
from tiller.envs.maps.floor import Floor
from tiller.envs.maps.site import Site
from tiller.envs.vehicles import Vehicle

BEFORE_XML = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"  # byte order marks and white space


def read_map(path: Path, vehicle: Vehicle, skip_missing: bool = False) -> tuple[Floor, Site]:
    """What the vehicle can touch, and the site, which has no trips yet."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    # Each reader needs libraries that the other's users can do without.
    if path.suffix.lower() in (".yaml", ".yml"):
        from tiller.envs.maps.ros_map import read_ros_map

        floor = read_ros_map(path)
        return floor, Site(floor.segments)
    with path.open("rb") as file:
        if not file.read(4096).lstrip(BEFORE_XML).startswith(b"<"):
            raise UserError(f"{path}: a map is a ROS map's .yaml file, or a Gazebo world or model in SDF")
    from tiller.envs.maps.gazebo.world import read_world

    return read_world(path, vehicle, skip_missing)
