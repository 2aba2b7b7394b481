"""Random surfaces, and the things that stand and lie about in a home, as prisms. Places are x + iy."""

import cmath
import colorsys
import math
from itertools import pairwise
from random import Random

import numpy as np

from tiller.envs.render.panorama import MAT, SMOOTH, SOLID, TAPE, Surface
from tiller.envs.render.textures import KINDS, SIDE, VARIANTS

Prism = tuple[float, ...]  # the fields of PRISM
# The hues, saturations and values of each family of colours, as a camera shows them.
GREYS, BROWNS = ((0, 1), (0, 0.15), (0.08, 1)), ((0.03, 0.13), (0.2, 0.8), (0.25, 0.95))
MUTED, VIVID = ((0, 1), (0.1, 0.55), (0.2, 0.85)), ((0, 1), (0.55, 0.95), (0.35, 1))
BLACKS, WHITES = ((0, 1), (0, 0.3), (0.05, 0.22)), ((0, 1), (0, 0.12), (0.8, 1))
# A rounded thing's radius from its foot to its top, as shares of the greatest.
PROFILES = {
    "cone": (1.0, 0.72, 0.44, 0.16),
    "footed cone": (1.0, 0.62, 0.56, 0.5, 0.44, 0.38, 0.32, 0.27, 0.21, 0.15),
    "bottle": (0.95, 1.0, 1.0, 1.0, 0.9, 0.4, 0.35),
    "ball": (0.45, 0.85, 1.0, 1.0, 0.85, 0.35),
    "pot": (0.7, 0.85, 1.0),
}
SLICES = 10


def log_uniform(dice: Random, low: float, high: float) -> float:
    return float(low * (high / low) ** dice.random())


def surface(dice: Random, family: tuple[tuple[float, float], ...], kind: str, contrast: float) -> Surface:
    red, green, blue = colorsys.hsv_to_rgb(*(dice.uniform(*span) for span in family))
    texture = KINDS.index(kind) * VARIANTS + dice.randrange(VARIANTS)
    return Surface(red**2, green**2, blue**2, texture, SIDE / log_uniform(dice, 0.5, 2.0), contrast)


def floor_surface(dice: Random) -> Surface:
    kind = dice.choice(("wood", "wood", "wood", "carpet", "carpet", "tile", "concrete", "concrete"))
    families = (BROWNS,) * 9 + (GREYS,) if kind == "wood" else (GREYS, GREYS, GREYS, BROWNS, MUTED, MUTED)
    floor = surface(dice, dice.choice(families), kind, dice.choice((0.0, 0.4, 0.7, 1.0, 1.0, 1.0, 1.4, 1.8)))
    return floor._replace(red=floor.red + 0.02, green=floor.green + 0.02, blue=floor.blue + 0.02)


def any_surface(dice: Random) -> Surface:
    family = dice.choice((GREYS, GREYS, BROWNS, BROWNS, MUTED, VIVID, VIVID, BLACKS, WHITES))
    kind = dice.choice(("wood", "carpet", "concrete", "clutter", "clutter", "cloth"))
    return surface(dice, family, kind, dice.choice((0.0, 0.1, 0.2, 0.5, 1.0)))


def tape_surface(dice: Random, floor: Surface) -> Surface:
    """Of any colour that a person would choose for this floor."""
    while True:
        family = dice.choice((BLACKS, WHITES, VIVID, VIVID, MUTED))
        tape = surface(dice, family, "concrete", dice.uniform(0, 0.5))
        if max(abs(math.log(ours / theirs)) for ours, theirs in zip(tape[:3], floor[:3], strict=True)) > 1.1:
            return tape


def prism(
    kind: int,
    place: complex,
    halves: tuple[float, float],
    angle: float,
    heights: tuple[float, float],
    look: Surface,
    rounded: bool = False,
) -> Prism:
    return (kind, rounded, place.real, place.imag, *halves, math.cos(angle), math.sin(angle), *heights, *look)


def strip(start: complex, end: complex, width_m: float, look: Surface) -> Prism:
    """Of tape."""
    halves = abs(end - start) / 2 + width_m / 8, width_m / 2
    return prism(TAPE, (start + end) / 2, halves, cmath.phase(end - start), (0, 0), look)


def winding_tape(dice: Random, start: complex, heading: float, width_m: float, look: Surface) -> list[Prism]:
    """A few metres of it, whole or in dashes."""
    points, step_m, bend = [start], log_uniform(dice, 0.08, 0.4), 0.0
    for _ in range(dice.randint(10, 30)):
        bend = dice.choice((bend / 2, bend, 0.0, dice.gauss(0, 0.3 + step_m)))
        heading += bend
        points.append(points[-1] + cmath.rect(step_m, heading))
    share = dice.choice((1.0, 1.0, 0.5))
    return [strip(here, here + share * (there - here), width_m, look) for here, there in pairwise(points)]


def mat(dice: Random, place: complex, half_m: float) -> Prism:
    """A rug, a sheet of paper or a crumb."""
    halves = half_m, half_m * dice.uniform(0.5, 1)
    look = floor_surface(dice) if half_m > 0.2 and dice.random() < 0.7 else any_surface(dice)
    return prism(MAT, place, halves, dice.uniform(0, math.pi), (0, 0), look, dice.random() < 0.2)


def small_thing(dice: Random, place: complex, half_m: float, look: Surface) -> list[Prism]:
    """Something left on the floor, which reaches about `half_m` from its place."""
    style, angle = (
        dice.choice(("box", "box", "can", "heap", "heap", "sign", *PROFILES)),
        dice.uniform(0, math.pi),
    )
    height_m = min(max(2 * half_m * log_uniform(dice, 0.5, 3.0), 0.05), 0.6)
    if style in PROFILES:
        height_m = 2 * half_m if style == "ball" else max(height_m, dice.uniform(2.2, 4) * half_m)
        stations = np.linspace(0, SLICES - 1, len(PROFILES[style]))
        radii = half_m * np.interp(range(SLICES), stations, PROFILES[style])
        band, label = dice.choice((look, look, any_surface(dice))), dice.sample(range(SLICES), 2)
        return [
            prism(SMOOTH, place, (radius, radius), 0, (k * height_m / SLICES, (k + 1) * height_m / SLICES),
                  band if min(label) < k < max(label) else look, True)
            for k, radius in enumerate(radii.tolist())
        ]  # fmt: skip
    if style == "sign":
        return [
            prism(SOLID, place, (half_m / 2, half_m / 2), 0, (0, height_m / 6), look, True),
            prism(SOLID, place, (half_m / 5, half_m / 5), 0, (0, height_m), look),
            prism(SOLID, place, (half_m, half_m / 4), angle, (height_m, 1.6 * height_m), any_surface(dice)),
        ]
    if style == "heap":
        heap = []
        for k in range(dice.randint(2, 6)):
            kind, spot = dice.choice((SOLID, SMOOTH)), place + cmath.rect(dice.uniform(0, half_m / 2), 3 * k)
            halves = half_m * dice.uniform(0.3, 0.8), half_m * dice.uniform(0.2, 0.6)
            outline = halves, dice.uniform(0, math.pi), (0, height_m * dice.uniform(0.3, 1))
            heap.append(prism(kind, spot, *outline, dice.choice((look, any_surface(dice))), k % 3 > 0))
        return heap
    halves = half_m, half_m if style == "can" else half_m * dice.uniform(0.3, 1)
    return [prism(SOLID, place, halves, angle, (0, height_m), look, style == "can")]


def large_thing(dice: Random, place: complex, half_m: float) -> list[Prism]:
    """A table, a chair, a sofa, a cupboard or shelves, inside a circle of 1.5 times `half_m`."""
    style = dice.choice(("table", "chair", "sofa", "cupboard", "shelves"))
    angle, look = dice.choice((0, math.pi / 2, dice.uniform(0, math.pi))), any_surface(dice)
    halves, facing = (half_m, half_m * dice.uniform(0.4, 1)), cmath.rect(1, angle)
    top_m = dice.uniform(0.35, 0.8) if style in ("table", "chair", "sofa") else dice.uniform(0.5, 1.8)
    if style == "cupboard":
        return [prism(SOLID, place, halves, angle, (0, top_m), look)]
    leg_m, rounded = dice.uniform(0.01, 0.03), dice.random() < 0.5
    corners = [place + 0.9 * facing * complex(x * halves[0], y * halves[1]) for x in (-1, 1) for y in (-1, 1)]
    parts = [prism(SOLID, it, (leg_m, leg_m), angle, (0, top_m), look, rounded) for it in corners]
    if style == "sofa":
        return [
            *parts,
            prism(SOLID, place, halves, angle, (dice.uniform(0.03, 0.2), top_m), any_surface(dice)),
        ]
    if style == "chair":
        back = place + facing * halves[0], (leg_m, halves[1]), angle, (top_m, top_m + 0.4)
        parts.append(prism(SOLID, *back, any_surface(dice)))
    levels = np.arange(0.05, top_m, 0.28).tolist() if style == "shelves" else []
    for level_m in (*levels, top_m):
        parts.append(prism(SOLID, place, halves, angle, (level_m - 0.03, level_m), look))
        for _ in range(3 if level_m < 0.9 else 0):
            spot, size = place + facing * half_m * dice.uniform(-0.7, 0.7), dice.uniform(0.1, 0.3) * half_m
            heights = level_m, level_m + dice.uniform(0.08, 0.24)
            parts.append(prism(SOLID, spot, (size, 0.8 * halves[1]), angle, heights, any_surface(dice)))
    return parts


def wall(dice: Random, middle: complex, angle: float, half_m: float) -> list[Prism]:
    """With a skirting board, doors, curtains and windows. It runs along `angle`."""
    look = surface(dice, dice.choice((WHITES, WHITES, GREYS, MUTED)), "concrete", dice.uniform(0, 0.4))
    parts = [prism(SOLID, middle, (half_m, 0.02), angle, (0, dice.choice((0.3, 2.5, 2.5, 2.5))), look)]
    if dice.random() < 0.6:
        parts.append(
            prism(SOLID, middle, (half_m, 0.03), angle, (0, dice.uniform(0.05, 0.14)), any_surface(dice))
        )
    for _ in range(dice.randint(0, round(half_m))):
        spot, halves = (
            middle + cmath.rect(half_m * dice.uniform(-1, 1), angle),
            (dice.uniform(0.2, 0.6), 0.04),
        )
        if dice.random() < 0.35:
            red, green, blue = (dice.uniform(2, 12) * it for it in (0.9, 0.95, 1.0))
            daylight = Surface(red, green, blue)
            parts.append(prism(SOLID, spot, halves, angle, (dice.uniform(0.3, 1), 2.1), daylight))
        else:
            parts.append(prism(SOLID, spot, halves, angle, (0, 2.0), any_surface(dice)))
    return parts


def lamp(dice: Random, place: complex) -> Prism:
    height_m, half_m, power = dice.uniform(1.2, 2.6), dice.uniform(0.06, 0.25), log_uniform(dice, 15, 250)
    glow = Surface(power, power * dice.uniform(0.8, 1), power * dice.uniform(0.5, 1))
    halves = half_m * dice.choice((1, 1, 3)), half_m
    return prism(SOLID, place, halves, 0, (height_m, height_m + 0.1), glow, dice.random() < 0.6)
