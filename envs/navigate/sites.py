"""The site behind a world's name that is not one of the rooms."""

from dataclasses import replace
from pathlib import Path

from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.envs.maps import barn
from tiller.envs.maps.distance_field import site_of
from tiller.envs.maps.floor import Floor
from tiller.envs.maps.generated import SEEDS, generated_site
from tiller.envs.maps.ros_map import read_ros_map
from tiller.envs.maps.sdf_world import read_sdf_world
from tiller.envs.maps.site import Site
from tiller.envs.maps.trips import drawn_trips, given_trip
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.vehicles import Vehicle


def load_site(options: NavigateOptions, vehicle: Vehicle, built_in: list[str]) -> Site:
    if options.world in SEEDS:
        if options.start or options.goal or options.protocol:
            raise UserError(f"--start, --goal and --protocol need a map file, not {options.world}")
        return generated_site(vehicle, SEEDS[options.world])
    path = named_file("world", options.world, [*built_in, *SEEDS])
    if not options.protocol:
        return _site_on(path, vehicle, options.start, options.goal)
    if options.start or options.goal:
        raise UserError("--protocol barn has its own start and goal; leave out --start and --goal")
    barn.check_vehicle(vehicle)
    return replace(
        _site_on(path, vehicle, barn.START, barn.GOAL),
        goal_radius_m=barn.GOAL_RADIUS_M,
        time_limit_s=barn.TIME_LIMIT_S,
        optimal_time_s=barn.optimal_time_s(path),
    )


def _site_on(path: Path, vehicle: Vehicle, start: tuple[float, ...], goal: tuple[float, ...]) -> Site:
    floor = _read_floor(path, vehicle)
    with located(path):
        trips = [given_trip(floor, vehicle, start, goal)] if start or goal else drawn_trips(floor, vehicle)
    return site_of(floor, trips, vehicle)


def _read_floor(path: Path, vehicle: Vehicle) -> Floor:
    if path.suffix.lower() in (".yaml", ".yml"):
        return read_ros_map(path)
    if path.suffix.lower() in (".world", ".sdf"):
        return read_sdf_world(path, vehicle.height_m)
    raise UserError(f"{path}: a map is a ROS map's .yaml file, or a Gazebo .world or .sdf file")
