"""The site behind a world's name that is not one of the rooms."""

from dataclasses import replace
from pathlib import Path

from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.envs.maps import barn
from tiller.envs.maps.distance_field import site_of
from tiller.envs.maps.generated import SEEDS, generated_site
from tiller.envs.maps.map_file import read_map
from tiller.envs.maps.site import Site
from tiller.envs.maps.trips import drawn_trips, given_trip
from tiller.envs.navigate.options import NavigateOptions, goal_radius_m
from tiller.envs.vehicles import Vehicle


def load_site(options: NavigateOptions, vehicle: Vehicle, built_in: list[str]) -> Site:
    if options.world in SEEDS:
        if options.start or options.goal or options.protocol or options.trip_length:
            raise UserError(
                f"--start, --goal, --trip-length and --protocol need a map file, not {options.world}"
            )
        return generated_site(vehicle, SEEDS[options.world])
    path = named_file("world", options.world, [*built_in, *SEEDS])
    if options.trip_length and (options.goal or options.protocol):
        raise UserError("--trip-length draws its own trips; leave out --goal and --protocol")
    if not options.protocol:
        return _site_on(path, vehicle, options)
    if options.start or options.goal:
        raise UserError("--protocol barn has its own start and goal; leave out --start and --goal")
    barn.check_vehicle(vehicle)
    return replace(
        _site_on(path, vehicle, replace(options, start=barn.START, goal=barn.GOAL)),
        goal_radius_m=barn.GOAL_RADIUS_M,
        time_limit_s=barn.TIME_LIMIT_S,
        optimal_time_s=barn.optimal_time_s(path),
    )


def _site_on(path: Path, vehicle: Vehicle, options: NavigateOptions) -> Site:
    floor, bare = read_map(path, vehicle, options.skip_missing)
    radius_m = options.goal_radius or goal_radius_m(vehicle)
    with located(path):
        if options.goal:
            trips = [given_trip(floor, vehicle, radius_m, options.start, options.goal)]
        else:
            trips = drawn_trips(floor, vehicle, radius_m, options.start, options.trip_length)
    return replace(site_of(floor, trips, vehicle), seen=bare.seen, actors=bare.actors, missing=bare.missing)
