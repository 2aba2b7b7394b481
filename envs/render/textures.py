"""Patterns for floors and furniture, made from a seed, and their filtered look-up.

A texel is each channel's departure from the surface's own colour. Every pattern repeats both ways.
"""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import kernel

SIDE = 256
LEVELS = 8  # each is half the size of the last, and they are stored end to end
PER_TEXEL = np.float32(1 / 64)
KINDS = ("wood", "carpet", "tile", "concrete", "clutter", "cloth")
VARIANTS = 8  # of each kind
SIMULATORS_SEED = 0  # the floor network trains on any bank but this

PLAIN_BANK = np.zeros((1, sum((SIDE >> it) ** 2 for it in range(LEVELS)), 3), np.int8)

Dice = np.random.Generator


def _noise(dice: Dice, rows: int, columns: int) -> Array:
    """Smooth, with that many bumps each way and a deviation near 1."""
    bumps = dice.standard_normal((rows, columns), np.float32)
    down, across = np.indices((SIDE, SIDE), np.float32) / SIDE
    return cv2.remap(
        bumps, across * int(columns), down * int(rows), cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP
    )


def _mottle(dice: Dice) -> Array:
    return np.asarray(sum(dice.uniform(0, 0.6) * _noise(dice, bumps, bumps) for bumps in (3, 9, 27, 81)))


def _wood(dice: Dice) -> Array:
    down, across = np.indices((SIDE, SIDE))
    width, length = dice.choice((16, 32, 32, 64)), dice.choice((128, 256))
    plank = across // width
    along = (down + dice.integers(SIDE, size=SIDE)[plank]) % SIDE
    rings = np.sin(dice.uniform(4, 14) * _noise(dice, 2, 12)[along, across])
    grain = dice.uniform(0, 0.25) * rings + dice.uniform(0.03, 0.2) * _noise(dice, 6, 128)[along, across]
    boards = dice.normal(0, dice.uniform(0.03, 0.3), (SIDE, 2))[plank, along // length]
    seams = dice.uniform(0, 0.9) * ((across % width == 0) | (along % length == 0))
    return np.asarray((grain + boards - seams)[..., None] * (0.8, 1.0, 1.25))


def _carpet(dice: Dice) -> Array:
    pile = dice.uniform(0.1, 0.4) * _noise(
        dice, int(dice.choice((64, 128, 256))), int(dice.choice((128, 256)))
    )
    weave = dice.choice((0, 0, 0.25)) * np.sign(_noise(dice, *dice.choice((1, 12, 24, 48), 2)))
    return np.asarray((pile + weave + 0.12 * _mottle(dice))[..., None] * dice.uniform(0.8, 1.2, 3))


def _tile(dice: Dice) -> Array:
    down, across = np.indices((SIDE, SIDE))
    size, joint = dice.choice((32, 64, 64, 128)), dice.integers(0, 4)
    row, column = down // size, across // size
    tiles = dice.normal(0, dice.uniform(0, 0.15), (8, 8))[row, column]
    tiles += dice.choice((0, 0, 0, 0.25, 0.7)) * (1 - 2 * ((row + column) % 2))
    grout = (down % size < joint) | (across % size < joint)
    pattern = np.where(grout, dice.uniform(-0.8, 0.6), tiles + dice.uniform(0, 0.2) * _mottle(dice))
    return np.asarray(pattern[..., None] * dice.uniform(0.8, 1.2, 3))


def _concrete(dice: Dice) -> Array:
    marks = np.zeros((SIDE, SIDE), np.float32)
    for _ in range(dice.integers(40)):
        scuff = dice.integers(SIDE, size=2) + dice.normal(0, dice.uniform(0.5, 12), (4, 2)).cumsum(axis=0)
        cv2.polylines(marks, [scuff.astype(np.int32)], False, (dice.uniform(-0.6, 0.6),))
    return np.asarray((dice.uniform(0.05, 0.3) * _mottle(dice) + marks)[..., None] * np.ones(3))


def _clutter(dice: Dice) -> Array:
    """Overlapping patches of every size, which have the statistics of shelves, labels and prints."""
    picture, colourful = np.zeros((SIDE, SIDE, 3), np.float32), dice.uniform(0.05, 0.6)
    for size in np.sort(9 / dice.uniform(0.003, 1, dice.choice((60, 300, 600))) ** 0.5)[::-1]:
        colour = np.exp(dice.normal(-0.3, 0.8) + dice.normal(0, colourful, 3)) - 1
        box = (
            dice.uniform(0, SIDE, 2),
            size * dice.uniform(0.15, 1.5, 2),
            float(dice.choice((0, 0, 0, 20, 65))),
        )
        if dice.random() < 0.25:
            cv2.ellipse(picture, box, colour.tolist(), -1)  # type: ignore[arg-type]
        else:
            cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), colour.tolist())  # type: ignore[arg-type]
    return picture


def _cloth(dice: Dice) -> Array:
    folds = _noise(dice, *dice.choice((1, 3, 8, 30), 2))
    folds = np.sign(folds) if dice.random() < 0.4 else folds
    return np.asarray((0.4 * folds + 0.2 * _mottle(dice))[..., None] * dice.uniform(0.6, 1.3, 3))


_MAKERS: tuple[Callable[[Dice], Array], ...] = (_wood, _carpet, _tile, _concrete, _clutter, _cloth)


@lru_cache(maxsize=1)
def texture_bank(seed: int = SIMULATORS_SEED) -> Array:
    """Textures x texels x RGB, with each kind's variants together."""
    dice, bank = np.random.default_rng(seed), []
    for make in _MAKERS:
        for _ in range(VARIANTS):
            pattern = make(dice).astype(np.float32)
            levels = [
                cv2.resize(pattern, (SIDE >> it,) * 2, interpolation=cv2.INTER_AREA) for it in range(LEVELS)
            ]
            bank.append(np.concatenate([level.reshape(-1, 3) for level in levels]))
    return np.asarray((np.array(bank) / PER_TEXEL).round().clip(-64, 127).astype(np.int8))


@kernel
def look_up(texels: Array, u: float, v: float, footprint: float) -> tuple[float, float, float]:
    """One texture at (u, v), averaged over about that many texels."""
    first, side = 0, SIDE
    while footprint > 1.5 and side > SIDE >> LEVELS - 1:
        first, side, footprint, u, v = first + side * side, side >> 1, footprint / 2, u / 2, v / 2
    left, top = np.floor(u - 0.5), np.floor(v - 0.5)
    across, down = np.float32(u - 0.5 - left), np.float32(v - 0.5 - top)
    red = green = blue = np.float32(0)
    for corner in range(4):
        row, column = int(top) + (corner >> 1) & side - 1, int(left) + (corner & 1) & side - 1
        at = np.uint64(first + row * side + column)
        weight = (across if corner & 1 else np.float32(1) - across) * PER_TEXEL
        weight *= down if corner >> 1 else np.float32(1) - down
        red += weight * np.float32(texels[at, 0])
        green += weight * np.float32(texels[at, 1])
        blue += weight * np.float32(texels[at, 2])
    return red, green, blue  # type: ignore[return-value]
