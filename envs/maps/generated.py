"""The generated world: many walled tiles side by side, with trips across each, graded from easy to hard."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator

from tiller.envs.core.arrays import Array
from tiller.envs.maps import tiles
from tiller.envs.maps.distance_field import DistanceField, Trip, Walks, site_of
from tiller.envs.maps.floor import SUBPIXEL_BITS, Floor, boxes, outline
from tiller.envs.maps.site import Site
from tiller.envs.maps.tiles import Area, Tile
from tiller.envs.navigate.options import goal_radius_m
from tiller.envs.vehicles import Vehicle

SEEDS = {"generated": 0, "generated-test": 1, "mix": 2}
TILES = 1200
TRIPS_A_TILE = 4
CELLS_A_WIDTH = 4
MAX_TILE_CELLS = 150  # along a side, unless cells would then be coarse beside the vehicle
BUILDING_UNIT_M = 0.5  # small robots meet rooms and doors that were built for people
MAX_ROOMINESS = 2.6
CROSSING_SHARE = 0.8  # of the tiles that have a crossing; the others' trips go anywhere
FACING_SHARE = 0.6  # of crossings, which start pointed at the goal


@dataclass(frozen=True)
class Kind:
    furnish: Callable[[Generator], Tile]
    share: float
    ragged: float = 0.0  # the share that is drawn as a mapping robot would see it
    roomy: bool = True  # it may be built larger than the vehicle needs


@dataclass(frozen=True)
class Recipe:
    kinds: tuple[Kind, ...]
    max_detour: float  # the walk over the straight distance
    max_walk_units: float
    tucked_share: float = 0.0  # of goals lie close to something


GENERATED = Recipe(
    (
        Kind(tiles.cave, 0.30, roomy=False),
        Kind(tiles.thin_posts, 0.07, roomy=False),
        Kind(tiles.open_clutter, 0.10, ragged=0.3),
        Kind(tiles.pillars, 0.03, ragged=0.5),
        Kind(tiles.corridors, 0.08, ragged=0.4),
        Kind(tiles.rooms, 0.22, ragged=0.6),
        Kind(tiles.shelves, 0.10, ragged=0.5),
        Kind(tiles.dead_ends, 0.10, ragged=0.3),
    ),
    max_detour=2.6,
    max_walk_units=36,
)
MIX = Recipe(
    (
        Kind(tiles.cave, 0.26, roomy=False),
        Kind(tiles.thin_posts, 0.06, roomy=False),
        Kind(tiles.wires, 0.04, roomy=False),
        Kind(tiles.open_clutter, 0.06, ragged=0.2),
        Kind(tiles.corridors, 0.07, ragged=0.3),
        Kind(tiles.passages, 0.07, roomy=False),
        Kind(tiles.rooms, 0.20, ragged=0.35),
        Kind(tiles.rooms, 0.04, roomy=False),
        Kind(tiles.halls, 0.08, roomy=False),
        Kind(tiles.shelves, 0.06, ragged=0.3),
        Kind(tiles.dead_ends, 0.06, ragged=0.2),
    ),
    max_detour=4.5,
    max_walk_units=48,
    tucked_share=0.25,
)


@lru_cache(maxsize=2)
def generated_site(vehicle: Vehicle, seed: int, count: int = TILES) -> Site:
    rng, recipe = np.random.default_rng(seed), MIX if seed == SEEDS["mix"] else GENERATED
    width_m = max(vehicle.width_m, 1.4 * vehicle.radius_m)  # a long vehicle needs room to turn
    roomiest = min(max(BUILDING_UNIT_M / width_m, 1.4), MAX_ROOMINESS)
    floors: list[Floor] = []
    trips: list[tuple[Trip, int]] = []  # each with its tile
    corner, top_m = 0j, 0.0
    for index in rng.choice(len(recipe.kinds), count, p=[kind.share for kind in recipe.kinds]):
        kind, found = recipe.kinds[index], list[Trip]()
        while not found:
            unit_m = width_m * (rng.triangular(1, roomiest, roomiest) if kind.roomy else 1)
            tile = kind.furnish(rng)
            size = tile.size * unit_m
            cell_m = min(max(width_m / CELLS_A_WIDTH, size.real / MAX_TILE_CELLS), width_m / 3)
            floor = _exact(tile, corner, unit_m)
            if rng.random() < kind.ragged:
                floor = _ragged(floor, corner, size, cell_m, rng)
            half_cell = cell_m * (0.5 + 0.5j)
            field = DistanceField(floor, vehicle, corner - half_cell, corner + size + half_cell, cell_m)
            found = _draw_trips(field, tile, corner, unit_m, recipe, rng)
        trips += [(trip, len(floors)) for trip in found]
        floors.append(floor)
        # Furniture may stick out through a tile's wall.
        spacing_m = 4 * width_m * roomiest
        corner, top_m = corner + size.real + spacing_m, max(top_m, corner.imag + size.imag)
        if len(floors) % math.isqrt(count) == 0:
            corner = complex(0, top_m + spacing_m)
    trips.sort(key=lambda it: _difficulty(it[0], width_m))
    whole = Floor(np.concatenate([it.segments for it in floors]), np.concatenate([it.discs for it in floors]))
    edges = np.cumsum([(0, 0)] + [(len(it.segments), len(it.discs)) for it in floors], axis=0)
    spans = np.stack([edges[:-1], edges[1:]], axis=2).reshape(-1, 4)
    site = site_of(whole, [trip for trip, _ in trips], vehicle)
    return replace(site, graded=True, tiles=spans[[tile for _, tile in trips]])


def _exact(tile: Tile, corner: complex, unit_m: float) -> Floor:
    """The first four segments are the tile's wall, and each four after are a block."""
    centres, halves, yaws = np.array([(tile.size / 2, tile.size / 2, 0), *tile.blocks], complex).T
    segments = boxes(corner + unit_m * centres, unit_m * halves, yaws.real)
    segments[:4] = segments[:4, [2, 3, 0, 1]]
    centres, radii = unit_m * np.array(tile.posts, complex).reshape(-1, 2).T
    return Floor(segments, np.stack([(corner + centres).real, (corner + centres).imag, radii.real], axis=1))


def _ragged(floor: Floor, corner: complex, size: complex, cell_m: float, rng: Generator) -> Floor:
    """The floor in square cells, with burrs on its edges and a few stray specks."""
    solid = np.ones((round(size.imag / cell_m), round(size.real / cell_m)), np.uint8)
    solid[1:-1, 1:-1] = 0

    def pixels(points: Array) -> Array:
        cells = (points - (corner.real, corner.imag)) / cell_m - 0.5
        return np.asarray(cells * 2**SUBPIXEL_BITS).round().astype(np.int32)

    for block in pixels(floor.segments[4:, :2]).reshape(-1, 4, 2):
        cv2.fillConvexPoly(solid, block, 1, cv2.LINE_4, SUBPIXEL_BITS)
    for centre, radius_m in zip(pixels(floor.discs[:, :2]).tolist(), floor.discs[:, 2], strict=True):
        cv2.circle(solid, centre, int(radius_m / cell_m * 2**SUBPIXEL_BITS), 1, -1, cv2.LINE_8, SUBPIXEL_BITS)
    edges = cv2.dilate(solid, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
    chance = np.where(edges, rng.uniform(0.02, 0.25), rng.uniform(0, 4e-4))
    return Floor(outline((solid == 0) & (rng.random(solid.shape) >= chance), corner, cell_m))


def _draw_trips(
    field: DistanceField, tile: Tile, corner: complex, unit_m: float, recipe: Recipe, rng: Generator
) -> list[Trip]:
    """Trips to one goal, or none if the tile is too crowded for them."""
    crossing = tile.crossing if rng.random() < CROSSING_SHARE else None
    standing = field.standing()
    if recipe.tucked_share and rng.random() < recipe.tucked_share:
        standing = field.passable & (field.clearance_m < 1.6 * field.vehicle.radius_m)
    goals = field.points(np.flatnonzero(standing))
    if tile.crossing:
        # Nothing is to be learnt on the open ground beside the side walls.
        low, high = tile.crossing[0][0], complex(tile.crossing[0][1].real, tile.crossing[1][0].imag)
        goals = goals[_within((goals - corner) / unit_m, crossing[1] if crossing else (low, high))]
    if not len(goals):
        return []
    walks = Walks(field, complex(rng.choice(goals)))
    starts, walk_m = walks.starts()
    straight_m = np.maximum(np.abs(starts - walks.goal), field.cell_m)
    detour = walk_m / straight_m
    fit = (straight_m > 3 * goal_radius_m(field.vehicle)) & (detour < recipe.max_detour)
    if tile.crossing:
        fit &= _within((starts - corner) / unit_m, crossing[0] if crossing else (low, high))
    fit &= walk_m < recipe.max_walk_units * unit_m
    if np.count_nonzero(fit) < 10 * TRIPS_A_TILE:
        return []
    # Left to chance, most trips would be short, straight lines.
    weights = np.cumsum(np.clip(detour[fit] - 0.98, 0.04, 0.5) * straight_m[fit] ** 2)
    starts = starts[fit][np.searchsorted(weights, rng.uniform(0, weights[-1], TRIPS_A_TILE))]
    facing = rng.random(TRIPS_A_TILE) < (FACING_SHARE if crossing else 0)
    headings = np.angle(walks.goal - starts) + rng.uniform(-1, 1, TRIPS_A_TILE) * np.where(
        facing, 0.3, math.pi
    )
    return walks.trips(starts, headings)


def _within(points: Array, area: Area) -> Array:
    low, high = area
    x, y = points.real, points.imag
    return np.asarray((x > low.real) & (x < high.real) & (y > low.imag) & (y < high.imag))


def _difficulty(trip: Trip, width_m: float) -> float:
    detour = trip.walk_m / abs(trip.goal - trip.start) - 1
    return 2 * detour + width_m / trip.tightest_m + trip.walk_m / (60 * width_m)
