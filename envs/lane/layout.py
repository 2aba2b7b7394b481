"""The start of an episode: a town's roads, the clutter beside them and the robot's pose."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, normal, uniform
from tiller.envs.lane.blockers import BLOCKER_PARTS, bury, nearness
from tiller.envs.lane.looks import choose_look, next_frame, paint, vary
from tiller.envs.lane.motion import off_road, touches, track_lane
from tiller.envs.lane.options import DELAYS, GAINS, LAGS
from tiller.envs.lane.road import (
    ASPHALT,
    CROSSING,
    EAST_OF,
    EXITS,
    FLOOR,
    GRASS,
    NORTH_OF,
    exits_at,
    has_lane,
    joined,
    opens,
    place,
)
from tiller.envs.physics.geometry import rotate

# The road tiles in Duckietown's small loops, in loop_empty and TTIC_loop, and in zigzag_dists.
# No generated town has exactly as many, so none is one of those maps.
HELD_OUT_SIZES = (8, 18, 26)
CROSSING_SHARE = 0.25  # of generated towns
RECTANGLE_BENDS = 4
MOST_CLUTTER = 48
START_TRIES = 1000
START_OFFSET = 0.1  # in tiles
START_CLEARANCE = 0.2  # from any object, in the vehicle's widths
START_HEADING_RAD = math.radians(30)
TRIM_SD = 0.02


@kernel
def begin(
    state: Array,
    grids: Array,
    parts: Array,
    fixed: Array,
    vehicles: Array,
    drives: Array,
    towns: Array,
    randomized: bool,
    blocking: float,
    scratch: Array,
) -> bool:
    """Returns whether every episode found a place to start."""
    vehicle, town = vehicles[0], towns[0]
    for i in range(len(state)):
        env, tiles = state[i], grids[i % len(grids)]
        if env.phase != FRESH:
            continue
        if town.generated:
            _generate(env.layout, tiles, scratch)
        roads = scratch[: _list_roads(tiles, scratch)]
        for k in range(len(fixed)):
            parts[i, k] = fixed[k]
        env.blocked = blocking > 0 and uniform(env.layout, 0.0, 1.0) < blocking
        env.part_count = env.clutter_from = len(fixed) + BLOCKER_PARTS * env.blocked
        bury(parts[i, len(fixed) : env.clutter_from])
        _vary_drive(env, drives[0], randomized)
        if not _start(env, tiles, roads, parts[i], vehicle, town):
            return False
        if randomized:
            _scatter(env, tiles, roads, parts[i], town.tile_m)
        choose_look(env, vehicle.camera, town.tile_m, randomized)
        env.nearness = nearness(env, tiles, parts[i], vehicle, town.tile_m)
        next_frame(env)
    return True


@kernel
def _generate(dice: Record, tiles: Array, districts: Array) -> None:
    """Roads are the borders between districts, which lie on the tiles' corners, so none has a dead end."""
    side = len(tiles) - 2
    wants_crossings = uniform(dice, 0.0, 1.0) < CROSSING_SHARE
    while True:
        _draw_districts(dice, districts, side, wants_crossings)
        roads, bends, crossings, crowded = _lay_borders(tiles, districts)
        varied = crossings > 0 if wants_crossings else not crossings and bends > RECTANGLE_BENDS
        if varied and not crowded and roads not in HELD_OUT_SIZES and _connected(tiles, districts):
            break
    usual = (FLOOR, ASPHALT, ASPHALT, GRASS)[integer(dice, 4)]
    for row in range(1, side + 1):
        for column in range(1, side + 1):
            if not tiles[row, column]:
                tiles[row, column] = (FLOOR, ASPHALT, GRASS, usual)[min(integer(dice, 12), 3)]


@kernel
def _lay_borders(tiles: Array, districts: Array) -> tuple[int, int, int, bool]:
    """Returns the counts of road tiles, bends and crossings, and whether two crossings are neighbours."""
    side, roads, bends, crossings, crowded = len(tiles) - 2, 0, 0, 0, False
    for row in range(side):
        for column in range(side):
            at = row * (side + 1) + column
            south_west, south_east = districts[at], districts[at + 1]
            north_west, north_east = districts[at + side + 1], districts[at + side + 2]
            east, north = int(south_east != north_east), int(north_east != north_west)
            west, south = int(north_west != south_west), int(south_west != south_east)
            code = east | north << 1 | west << 2 | south << 3
            roads += code != 0
            bends += east != west or north != south
            if east + north + west + south > 2:
                code |= CROSSING
                crossings += 1
                crowded |= (tiles[row, column + 1] | tiles[row + 1, column]) & CROSSING != 0
            tiles[row + 1, column + 1] = code
    return roads, bends, crossings, crowded


@kernel
def _draw_districts(dice: Record, districts: Array, side: int, several: bool) -> None:
    """Rectangles laid over one another, inside a ring that stays district 0."""
    for at in range((side + 1) ** 2):
        districts[at] = 0
    span = 3 + integer(dice, side - 3)
    for rectangle in range(2 + integer(dice, span)):
        width, height = 1 + integer(dice, min(span, 5)), 1 + integer(dice, min(span, 4))
        left, bottom = 1 + integer(dice, span - width + 1), 1 + integer(dice, span - height + 1)
        district = 0 if rectangle % 3 == 2 else 1 + (integer(dice, 2) if several else 0)
        for row in range(bottom, bottom + height):
            for column in range(left, left + width):
                districts[row * (side + 1) + column] = district


@kernel
def _connected(tiles: Array, queue: Array) -> bool:
    """Whether every road tile can be reached from the first."""
    roads, reached, width = _list_roads(tiles, queue), 1, tiles.shape[1]
    for at in range(roads):
        if at == reached:
            return False
        for side in range(4):
            beyond = queue[at] + EAST_OF[side] + NORTH_OF[side] * width
            if opens(tiles.flat[queue[at]], side):
                for waiting in range(reached, roads):
                    if queue[waiting] == beyond:
                        queue[waiting], queue[reached] = queue[reached], beyond
                        reached += 1
                        break
    return True


@kernel
def _list_roads(tiles: Array, scratch: Array) -> int:
    count = 0
    for row in range(tiles.shape[0]):
        for column in range(tiles.shape[1]):
            if tiles[row, column] & EXITS:
                scratch[count] = row * tiles.shape[1] + column
                count += 1
    return count


@kernel
def _any_road(dice: Record, tiles: Array, roads: Array) -> tuple[int, int]:
    row, column = divmod(roads[integer(dice, len(roads))], tiles.shape[1])
    return column - 1, row - 1


@kernel
def _start(env: Record, tiles: Array, roads: Array, parts: Array, vehicle: Record, town: Record) -> bool:
    """At rest in a lane that leads somewhere, clear of every object."""
    dice = env.layout
    for _ in range(START_TRIES):
        column, row = (
            (town.start_column, town.start_row) if town.start_column >= 0 else _any_road(dice, tiles, roads)
        )
        facing, turn, exits = integer(dice, 4), integer(dice, 3) - 1, exits_at(tiles, column, row)
        while not has_lane(exits, facing, turn):
            facing, turn = integer(dice, 4), integer(dice, 3) - 1
        share, offset = uniform(dice, 0.0, 1.0), uniform(dice, -START_OFFSET, START_OFFSET)
        x, y, direction = place(share, offset, facing, turn)
        x, y = (column + 0.5 + x) * town.tile_m, (row + 0.5 + y) * town.tile_m
        env.heading = direction + uniform(dice, -START_HEADING_RAD, START_HEADING_RAD)
        if town.posed:
            x, y, env.heading = town.start_x, town.start_y, town.start_heading
        cos, sin = env.cos, env.sin = math.cos(env.heading), math.sin(env.heading)
        env.x, env.y = x - env.drive.pivot_m * cos, y - env.drive.pivot_m * sin
        env.column, env.row, env.door, env.backed_in = column, row, (facing + 2) % 4, False
        if (
            (math.floor(x / town.tile_m), math.floor(y / town.tile_m)) == (column, row)
            and not off_road(env, tiles, vehicle, town.tile_m)
            and not touches(env, parts, vehicle, START_CLEARANCE * vehicle.width_m)
            and joined(tiles, column, row, facing + turn)
            and track_lane(env, tiles, vehicle, town.tile_m)
            and math.cos(env.heading_error) > 0
        ):
            return True
    return False


@kernel
def _scatter(env: Record, tiles: Array, roads: Array, parts: Array, tile_m: float) -> None:
    """Toys, boxes and buildings on the tiles beside the road, some right at its edge."""
    dice = env.noise
    for _ in range(integer(dice, min(MOST_CLUTTER, 3 * len(roads)) + 1)):
        column, row = _any_road(dice, tiles, roads)
        side = integer(dice, 4)
        for _ in range(3):
            side = (side + int(exits_at(tiles, column + EAST_OF[side], row + NORTH_OF[side]) != 0)) % 4
        column, row = column + EAST_OF[side], row + NORTH_OF[side]
        if exits_at(tiles, column, row):
            continue
        part = parts[env.part_count]
        env.part_count += 1
        size = 0.04 + 0.26 * uniform(dice, 0.0, 1.0) ** 3
        half_x, half_y = size * uniform(dice, 0.5, 1.0), size * uniform(dice, 0.5, 1.0)
        room = 0.49 - math.hypot(half_x, half_y)
        away, along = room * (2 * uniform(dice, 0.0, 1.0) ** 2 - 1), uniform(dice, -room, room)
        x, y = rotate(away, along, float(EAST_OF[side]), float(NORTH_OF[side]))
        part.x, part.y = (column + 0.5 + x) * tile_m, (row + 0.5 + y) * tile_m
        part.half_x, part.half_y = half_x * tile_m, half_y * tile_m
        part.z = part.half_z = size * uniform(dice, 0.3, 1.8) * tile_m
        angle = uniform(dice, 0.0, math.pi)
        part.cos, part.sin = math.cos(angle), math.sin(angle)
        part.round, part.solid = uniform(dice, 0.0, 1.0) < 0.4, True
        part.stripes = max(uniform(dice, -0.6, 0.6), 0.0)
        if size < 0.07 and uniform(dice, 0.0, 1.0) < 0.5:
            paint(part.colour, dice, (1.0, 0.87, 0.2), uniform(dice, 170.0, 240.0), 0.06)  # a duckie's yellow
        else:
            paint(part.colour, dice, (1.0, 1.0, 1.0), uniform(dice, 20.0, 235.0), uniform(dice, 0.0, 0.3))


@kernel
def _vary_drive(env: Record, nominal: Record, randomized: bool) -> None:
    env.drive = nominal
    drive = env.drive
    drive.trim = TRIM_SD * normal(env.physics) if randomized else 0.0
    gain = vary(env.physics, randomized, 1.0, GAINS[0], GAINS[1])
    drive.speed_gain, drive.turn_gain = gain * drive.speed_gain, gain * drive.turn_gain
    drive.delay_s *= vary(env.physics, randomized, 1.0, DELAYS[0], DELAYS[1])
    slowness = vary(env.physics, randomized, 1.0, LAGS[0], LAGS[1])
    drive.lag_s, drive.turn_lag_s = slowness * drive.lag_s, slowness * drive.turn_lag_s
