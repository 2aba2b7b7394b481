"""A world's name and options into its site, its rules and the kernel that places its episodes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.maps.site import Site
from tiller.envs.navigate.options import NavigateOptions, goal_radius_m, length_scale, time_scale
from tiller.envs.navigate.state import Rules
from tiller.envs.navigate.worlds import lake, layout, mix, obstacles, open_ground, plain
from tiller.envs.navigate.worlds.rooms import LEG_TIME_S, ROOMS, Room, fixed_shapes, room_site
from tiller.envs.physics.shapes import SHAPE
from tiller.envs.vehicles import Vehicle

MAP_DRIFTERS = 4
NOWHERE = Site(np.zeros((0, 4)))


@dataclass(frozen=True)
class World:
    site: Site
    rules: Rules
    place: Callable[..., None] | None = layout.place_on_site  # None crosses the site's recorded walkers
    fixed: Array = field(default_factory=lambda: np.zeros(0, SHAPE))
    kinds: tuple[str, ...] = ()  # of place, each reported apart
    own_obstacles: int = 0  # the most that `place` adds
    own_people: int = 0

    @property
    def most_obstacles(self) -> int:
        rules = self.rules
        scattered = (rules.obstacles + rules.drifters) * (obstacles.PARTS if rules.irregular else 1)
        loose = open_ground.MOST_SOLIDS if rules.open_ground else 0
        return max(len(self.fixed) + scattered, self.own_obstacles, loose)

    @property
    def most_people(self) -> int:
        return self.rules.people or self.own_people


def build_world(options: NavigateOptions, vehicle: Vehicle) -> World:
    room = None if options.pedestrians else ROOMS.get(options.world)
    if options.obstacles is not None and not room:
        raise UserError(f"--obstacles is for the rooms ({', '.join(ROOMS)}), not {options.world}")
    on_lake = options.world == "lake" and not options.pedestrians
    if not on_lake and (options.wind, options.current) != (None, None):
        raise UserError(f"--wind and --current are for the lake, not {options.world}")
    rules = _rules(options, vehicle, room)
    if not (room or options.pedestrians or options.world in OPEN_WORLDS):
        return _mapped(options, vehicle, rules)
    if options.start or options.goal or options.protocol or (options.trip_length and not on_lake):
        name = "a recording" if options.pedestrians else options.world
        raise UserError(f"--start, --goal, --trip-length and --protocol are for map files, not {name}")
    if options.pedestrians:
        from tiller.envs.maps.pedestrians import read_pedestrians

        return World(replace(NOWHERE, actors=read_pedestrians(Path(options.pedestrians))), rules, None)
    return _walled(options, rules, room) if room else OPEN_WORLDS[options.world](options, vehicle, rules)


def _rules(options: NavigateOptions, vehicle: Vehicle, room: Room | None) -> Rules:
    shortest_s, longest_s = options.interface(vehicle).period_range_s
    randomized = options.randomization == "full"
    hard = options.physics == "full" if options.physics else bool(room and room.water)
    afloat = vehicle.drive == "thrusters"
    if hard and not afloat:
        shortest_s = longest_s = options.interface(vehicle).period_s  # MuJoCo's step is fixed
    return Rules(
        length_scale=length_scale(vehicle),
        time_scale=time_scale(vehicle),
        goal_radius_m=options.goal_radius or goal_radius_m(vehicle),
        leg_time_s=LEG_TIME_S * time_scale(vehicle),
        water=hard and afloat,
        mujoco=hard and not afloat,
        randomized=randomized,
        shortest_period_s=shortest_s,
        longest_period_s=longest_s,
        spread=options.spread * randomized,
        drifting=options.drifting * randomized,
        people=options.people or 0,
        open_ground=options.open_ground * randomized,
    )


def _walled(options: NavigateOptions, rules: Rules, room: Room) -> World:
    scale = rules.length_scale
    rules = replace(
        rules,
        width_m=room.width_m * scale,
        length_m=room.length_m * scale,
        leg_time_s=room.leg_time_s * rules.time_scale,
        obstacles=room.obstacles if options.obstacles is None else options.obstacles,
        irregular=room.irregular,
        drifting=1.0 if room.moving else rules.drifting,
    )
    return World(room_site(room, scale), rules, fixed=fixed_shapes(room, scale))


def _mapped(options: NavigateOptions, vehicle: Vehicle, rules: Rules) -> World:
    from tiller.envs.navigate.worlds.sites import load_site  # its readers are slow to import

    site = load_site(options, vehicle, built_in=[*ROOMS, *OPEN_WORLDS])
    if options.goal_radius and site.goal_radius_m:
        raise UserError(f"--protocol {options.protocol} has its own goal radius; leave out --goal-radius")
    rules = replace(
        rules,
        goal_radius_m=site.goal_radius_m or rules.goal_radius_m,
        leg_time_s=site.time_limit_s or rules.leg_time_s,
        drifters=MAP_DRIFTERS,
        graded=site.graded,
        looped=True,
    )
    if options.world != "mix":
        return World(site, rules)
    people = mix.MOST_PEOPLE if options.people is None else 0
    rules = replace(rules, own_people=options.people is None)
    return World(
        site, rules, mix.place, kinds=mix.KINDS, own_obstacles=open_ground.MOST_SOLIDS, own_people=people
    )


def _plain(options: NavigateOptions, vehicle: Vehicle, rules: Rules) -> World:
    return World(NOWHERE, rules, plain.place, kinds=plain.KINDS, own_obstacles=plain.MOST_SOLIDS)


def _crowd(options: NavigateOptions, vehicle: Vehicle, rules: Rules) -> World:
    people = mix.CROWD_PEOPLE if options.people is None else options.people
    return World(NOWHERE, replace(rules, people=people), mix.place_in_crowd)


def _lake(options: NavigateOptions, vehicle: Vehicle, rules: Rules) -> World:
    if vehicle.drive != "thrusters":
        raise UserError(f"the lake is for a boat, such as --vehicle blueboat, and {vehicle.name} has wheels")
    if caveat := vehicle.missing_dynamics():
        raise UserError(caveat)
    shortest_m, longest_m = options.trip_length or lake.LEGS_M
    if not lake.SHORTEST_LEG_M <= shortest_m <= longest_m <= lake.LONGEST_LEG_M:
        limits = f"{lake.SHORTEST_LEG_M:g} to {lake.LONGEST_LEG_M:g} m"
        raise UserError(f"--trip-length on the lake is the shortest and then the longest, within {limits}")
    rules = replace(
        rules,
        water=rules.water if options.physics else bool(vehicle.hull),
        weather=True,
        wind_mps=lake.WIND_MPS if options.wind is None else options.wind,
        current_mps=lake.CURRENT_MPS if options.current is None else options.current,
        shortest_leg_m=shortest_m,
        longest_leg_m=longest_m,
    )
    return World(NOWHERE, rules, lake.place, own_obstacles=lake.most_obstacles(longest_m))


# The worlds that have no site.
OPEN_WORLDS = {"plain": _plain, "crowd": _crowd, "lake": _lake}
