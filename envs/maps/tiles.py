"""The kinds of place in the generated world. Each function furnishes one tile.

Points are x + iy. Lengths are in the tile's own unit, which is the vehicle's width or a few times that.
"""

import cmath
import math
from dataclasses import dataclass, field
from itertools import pairwise, product

import cv2
import numpy as np
from numpy.random import Generator

from tiller.envs.maps.floor import box_corners

Area = tuple[complex, complex]  # the lower left and upper right corners
NEIGHBOURS = np.array([(1, 1, 1), (1, 0, 1), (1, 1, 1)], np.float32)


@dataclass
class Tile:
    size: complex
    blocks: list[tuple[complex, complex, float]] = field(default_factory=list)  # centre, half-sides, yaw
    posts: list[tuple[complex, float]] = field(default_factory=list)  # centre, radius
    crossing: tuple[Area, Area] | None = None  # where trips start and end, if not anywhere

    def wall(self, first: complex, last: complex, thickness: float) -> None:
        run = last - first
        self.blocks.append(((first + last) / 2, complex(abs(run), thickness) / 2, cmath.phase(run)))

    def legs(self, centre: complex, halves: complex, yaw: float, radius: float) -> None:
        self.posts += [(centre + corner * cmath.exp(1j * yaw), radius) for corner in box_corners(halves)]


def open_clutter(rng: Generator) -> Tile:
    tile = Tile(_point(rng, 16 + 16j, 24 + 24j))
    _strew(tile, rng, (0j, tile.size), int(rng.integers(6, 36)), rng.uniform(0.7, 1.8))
    return tile


def pillars(rng: Generator) -> Tile:
    tile, pitch = Tile(_point(rng, 15 + 15j, 22 + 22j)), rng.uniform(2.6, 5)
    radius, turn = rng.uniform(0.15, (pitch - 1.6) / 2.5), cmath.exp(1j * rng.uniform(0, math.pi))
    for across, up in product(range(-6, 7), repeat=2):
        centre = tile.size / 2 + turn * pitch * complex(across, up)
        if 0 < centre.real < tile.size.real and 0 < centre.imag < tile.size.imag:
            tile.posts.append((centre, radius))
    return tile


def thin_posts(rng: Generator) -> Tile:
    tile = Tile(_point(rng, 13 + 13j, 20 + 20j))
    count, radius = int(rng.uniform(0.08, 0.3) * tile.size.real * tile.size.imag), rng.uniform(0.07, 0.25)
    tile.posts = [(_point(rng, 0j, tile.size), radius * rng.uniform(0.7, 1.3)) for _ in range(count)]
    return tile


def wires(rng: Generator) -> Tile:
    """Posts so thin that they fall between a lidar's beams until they are near."""
    tile = Tile(_point(rng, 14 + 14j, 22 + 22j))
    tile.posts = [(_point(rng, 0j, tile.size), rng.uniform(0.02, 0.06)) for _ in range(rng.integers(10, 60))]
    return tile


def cave(rng: Generator) -> Tile:
    """Clumps of cylinders grown by a cellular automaton, between side walls, with open ground beyond."""
    pitch = rng.uniform(0.3, 0.42)
    columns, rows = int(rng.uniform(8, 13) / pitch), int(rng.uniform(8, 14) / pitch)
    cells = rng.random((rows, columns)) < rng.uniform(0.16, 0.37)
    for _ in range(rng.integers(2, 5)):
        near = cv2.filter2D(cells.astype(np.uint8), -1, NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
        cells = (near >= 5) | (cells & (near > 1))
    cells = np.pad(cells, ((int(rng.uniform(7, 13) / pitch), 0), (0, 0)))
    length, width, aside = len(cells) * pitch, columns * pitch, rng.uniform(3, 10)
    tile, corner = Tile(complex(width + 2 * aside, length + rng.uniform(12, 20))), complex(aside, 0.2)
    if rng.random() < 0.7:
        cells[0] = cells[:, [0, -1]] = True
    else:
        for x in (aside, aside + width):
            tile.wall(complex(x, 0), complex(x, length), pitch)
    # Nothing can see or touch a cylinder that has another on every side.
    cells &= cv2.filter2D(cells.astype(np.uint8), -1, NEIGHBOURS, borderType=cv2.BORDER_CONSTANT) < 8
    tile.posts = [(corner + pitch * complex(x + 0.5, y), pitch / 2) for y, x in np.argwhere(cells).tolist()]
    mouth, middle = length - rows * pitch, aside + width / 2
    tile.crossing = (
        (complex(aside + width / 5, mouth - 6), complex(aside + 4 * width / 5, mouth - 1)),
        (complex(middle - 3, length + 3), complex(middle + 3, length + 10)),
    )
    return tile


def passages(rng: Generator) -> Tile:
    return corridors(rng, (1.45, 2.4))


def corridors(rng: Generator, gaps: tuple[float, float] = (1.7, 4)) -> Tile:
    """A maze with loops. Its walls are anything from partitions to blocks as wide as the passages."""
    gap = rng.uniform(*gaps)
    thickness = rng.uniform(0.2, 3)
    pitch = gap + thickness
    cells = max(3, round(20 / pitch))
    tile = Tile((cells * pitch - thickness) * (1 + 1j))
    for across, up in product(range(1, cells), repeat=2):
        joint = complex(across, up) * pitch - thickness * (0.5 + 0.5j)
        tile.blocks.append((joint, thickness * (0.5 + 0.5j), 0.0))
        for quarter in rng.permutation(4)[: rng.choice(3, p=(0.15, 0.7, 0.15))]:
            tile.wall(joint, joint + pitch * 1j ** int(quarter), thickness)
    _strew(tile, rng, (0j, tile.size), int(rng.integers(0, 8)), 0.4)
    return tile


def rooms(rng: Generator) -> Tile:
    tile = Tile(_point(rng, 18 + 14j, 25 + 22j))
    _divide(tile, rng, (0j, tile.size), rng.uniform(10, 17), rng.uniform(0.2, 0.5))
    return tile


def halls(rng: Generator) -> Tile:
    """Large, nearly bare rooms, whose doors are small beside them."""
    tile = Tile(_point(rng, 26 + 20j, 46 + 42j))
    _divide(tile, rng, (0j, tile.size), rng.uniform(20, 34), rng.uniform(0.15, 0.6), furnished=False)
    _strew(tile, rng, (0j, tile.size), int(rng.integers(0, 6)), 1.5)
    return tile


def shelves(rng: Generator) -> Tile:
    """Rows of racks or pallets, with cross aisles and things left about."""
    tile, depth, aisle = Tile(_point(rng, 20 + 16j, 25 + 24j)), rng.uniform(0.8, 3), rng.uniform(1.7, 4.5)
    longest, on_legs = rng.uniform(3, 15), rng.random() < 0.25
    for y in np.arange(aisle + depth / 2, tile.size.imag - depth / 2, aisle + depth).tolist():
        x = rng.uniform(0, 4)
        while x < tile.size.real - 4:
            length = min(longest * rng.uniform(0.6, 1), tile.size.real - 2 - x)
            if on_legs:
                bays = max(round(length / 2), 1)
                for bay, side in product(range(bays + 1), (-0.5, 0.5)):
                    tile.posts.append((complex(x + length * bay / bays, y + side * depth), 0.13))
            else:
                tile.wall(complex(x, y), complex(x + length, y), depth)
            x += length + rng.uniform(1, 4)
    _strew(tile, rng, (0j, tile.size), int(rng.integers(0, 12)), 0.7)
    return tile


def dead_ends(rng: Generator) -> Tile:
    """Cups, corners and lone walls, at any angle."""
    tile = Tile(_point(rng, 19 + 19j, 25 + 25j))
    for _ in range(rng.integers(4, 9)):
        centre, turn = _point(rng, 2 + 2j, tile.size - 2 - 2j), cmath.exp(1j * rng.uniform(0, math.tau))
        depth, width, thickness = rng.uniform(0.8, 3), rng.uniform(1, 3.5), rng.uniform(0.15, 0.6)
        corners = centre + turn * box_corners(complex(depth, width))
        for first, last in pairwise(corners[: rng.choice((2, 3, 4), p=(0.15, 0.25, 0.6))]):
            tile.wall(first, last, thickness)
    _strew(tile, rng, (0j, tile.size), int(rng.integers(0, 8)), 0.8)
    return tile


def _divide(
    tile: Tile, rng: Generator, area: Area, largest: float, thickness: float, furnished: bool = True
) -> None:
    """Split an area with a wall that has doors, until each room is small enough to furnish."""
    low, size = area[0], area[1] - area[0]
    if max(size.real, size.imag) < largest:
        if furnished:
            _furnish(tile, rng, area)
        return
    across, along = (size.real, 1j * size.imag) if size.real > size.imag else (1j * size.imag, size.real)
    foot, length, built = low + across * rng.uniform(0.35, 0.65), abs(along), 0.0
    doors = 2 if length > 11 and rng.random() < 0.7 else 1
    for door in range(doors):
        width = min(rng.uniform(1.5, 3) if rng.random() < 0.7 else rng.uniform(3, 6), length / doors - 1)
        jamb = door * length / doors + rng.uniform(0.1, length / doors - width - 0.1)
        tile.wall(foot + along * built / length, foot + along * jamb / length, thickness)
        built = jamb + width
    tile.wall(foot + along * built / length, foot + along, thickness)
    _divide(tile, rng, (low, foot + along), largest, thickness, furnished)
    _divide(tile, rng, (foot, area[1]), largest, thickness, furnished)


def _furnish(tile: Tile, rng: Generator, area: Area) -> None:
    low, high = area
    size = high - low
    for _ in range(rng.poisson(size.real * size.imag / 30)):
        centre, yaw, kind = _point(rng, low + 1 + 1j, high - 1 - 1j), rng.uniform(0, math.pi), rng.random()
        halves = _point(rng, 0.5 + 0.4j, 2 + 1.3j)
        if kind < 0.4:  # a cupboard, bed or sofa, against a wall
            y = low.imag + halves.imag if rng.random() < 0.5 else high.imag - halves.imag
            tile.blocks.append((complex(centre.real, y), halves, 0.0))
        elif kind < 0.75:  # a table, with chairs
            tile.legs(centre, halves + 0.3 + 0.3j, yaw, rng.uniform(0.06, 0.14))
            for _ in range(rng.integers(0, 3)):
                seat = centre + abs(halves) * cmath.exp(1j * rng.uniform(0, math.tau))
                tile.legs(seat, 0.45 + 0.45j, yaw, 0.06)
        else:
            _strew(tile, rng, area, 1, 1.2)


def _strew(tile: Tile, rng: Generator, area: Area, count: int, largest: float) -> None:
    for _ in range(count):
        centre, halves = _point(rng, *area), _point(rng, 0.12 + 0.12j, largest * (1 + 1j))
        if rng.random() < 0.5:
            tile.posts.append((centre, halves.real))
        else:
            tile.blocks.append((centre, halves, rng.uniform(0, math.pi)))


def _point(rng: Generator, low: complex, high: complex) -> complex:
    return low + complex((high - low).real * rng.random(), (high - low).imag * rng.random())
