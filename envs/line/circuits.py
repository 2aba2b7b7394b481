"""Built-in and random circuits, in the original car's metres. A point is the complex number x + iy."""

import math
from functools import cache
from itertools import islice

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.line.scales import TIGHTEST_BEND_M

SPACING_M = 0.25
BLOCK = 8  # a lap has a whole number of blocks of this many points
BANK_SIZE = 256
BANK_SEED = 2023
BENDS = 10
LAP_M = (90.0, 170.0)
CLEARANCE_BENDS = 1.55  # between two parts of a circuit that do not cross, in its tightest radii
APART_M = 5.0  # along the line, for two places to count as two parts
SHALLOWEST_CROSSING_RAD = math.radians(35)
CORNER_RAD = math.radians(60)  # a sharper turn at one point is meant, and is not smoothed

# Each is a straight in metres, then a bend to the left in degrees, and its radius in metres.
BUILT_IN = {
    "simple": (
        (84, 90, 12), (76, 105, 12), (10, 65, 10), (24, -150, 9), (26, 70, 12),
        (10, 90, 9), (16, 50, 14), (20, -75, 10), (12, 45, 12), (20, 70, 12),
    ),
    "many-curves": (
        (40, 90, 5), (10, 90, 4), (10, -180, 3.5), (12, 90, 3), (8, 120, 4), (8, -120, 3),
        (6, 90, 4.5), (8, 90, 3), (14, -170, 4), (14, 140, 3.5), (6, -60, 5), (5, 120, 4),
        (8, -90, 3), (5, 120, 3.5), (8, -90, 4), (4, 120, 5),
    ),
}  # fmt: skip

# The kinds of random bend.
KINDS = np.array(
    [
        (0.20, 120, 185, 0, 5),  # hairpin
        (0.55, 40, 120, 0, 8),  # corner
        (0.25, 10, 50, 8, 40),  # sweep
    ],
    [(name, float) for name in ("chance", "least_deg", "most_deg", "least_radius_m", "most_radius_m")],
)
ONWARD_CHANCE = 0.75  # that a bend turns the way that the lap does
CHICANE_CHANCE = 0.2  # that a bend follows the last at once, and undoes it
LONG_STRAIGHT_CHANCE = 0.3


def evenly_spaced(points: Array, spacing_m: float) -> Array:
    """A closed line's points, at equal steps of about this length."""
    loop = np.append(points, points[0])
    along = np.append(0, np.abs(np.diff(loop)).cumsum())
    stations = np.linspace(0, along[-1], BLOCK * math.ceil(along[-1] / spacing_m / BLOCK), endpoint=False)
    return np.asarray(np.interp(stations, along, loop))


def smoothed(points: Array, spacing_m: float) -> Array:
    """A cubic curve through a closed line's points, sampled at least this finely."""
    steps = np.roll(points, -1) - points
    lengths, before = np.abs(steps), np.roll(steps, 1)
    bisectors = steps / lengths + before / np.abs(before)
    # No tangent is longer than the shorter step beside it, so a long straight stays straight.
    tangents = bisectors / np.abs(bisectors) * np.minimum(lengths, np.abs(before))
    tangents[np.abs(np.angle(steps / before)) > CORNER_RAD] = 0
    counts = np.ceil(lengths / spacing_m).astype(int)
    k = np.repeat(np.arange(len(points)), counts)
    t = (np.arange(len(k)) - (counts.cumsum() - counts)[k]) / counts[k]
    bulge = t * (1 - t) * ((1 - t) * tangents[k] - t * np.roll(tangents, -1)[k])
    return np.asarray(points[k] + steps[k] * t**2 * (3 - 2 * t) + bulge)


def built_in(name: str) -> Array:
    straights, degrees, radii = np.array(BUILT_IN[name], float).T
    angles = np.radians(degrees)
    return _trace(_closing(straights, angles, radii), angles, radii)


@cache
def random_circuits(purpose: int, tightest_m: float = TIGHTEST_BEND_M) -> tuple[Array, ...]:
    """The same bank every time, and another for each purpose. Half have no bend under the usual limit."""
    rng = np.random.default_rng([BANK_SEED, purpose])
    circuits: list[Array] = []
    for count, least_m in ((BANK_SIZE // 2, TIGHTEST_BEND_M), (BANK_SIZE, tightest_m)):
        while len(circuits) < count:
            traced = (_trace(*plan) for plan in zip(*_random_plans(rng, 2048, least_m), strict=True))
            circuits += islice(
                (it for it in traced if _legible(it, CLEARANCE_BENDS * least_m)), count - len(circuits)
            )
    return tuple(circuits)


def _random_plans(rng: np.random.Generator, tries: int, tightest_m: float) -> tuple[Array, Array, Array]:
    """The straights, angles and radii of those tries that close."""
    shape = tries, BENDS
    kinds = KINDS[rng.choice(len(KINDS), shape, p=KINDS["chance"])]
    angles = np.radians(rng.uniform(kinds["least_deg"], kinds["most_deg"]))
    angles *= rng.choice([1, -1], shape, p=[ONWARD_CHANCE, 1 - ONWARD_CHANCE])
    radii = np.exp(
        rng.uniform(np.log(np.maximum(kinds["least_radius_m"], tightest_m)), np.log(kinds["most_radius_m"]))
    )
    long = rng.random(shape) < LONG_STRAIGHT_CHANCE
    straights = np.where(long, rng.uniform(15, 40, shape), 0.1 + 8 * rng.random(shape) ** 2)
    for bend in range(1, BENDS):
        chicane = rng.random(tries) < CHICANE_CHANCE
        angles[chicane, bend] = -angles[chicane, bend - 1] * rng.uniform(0.7, 1.3, chicane.sum())
        radii[chicane, bend] = radii[chicane, bend - 1]
        straights[chicane, bend] = rng.uniform(0.1, 4, chicane.sum())
    # A lap turns once, or not at all if it is a figure of eight. Every bend takes a share of the error.
    turned = angles.sum(axis=1, keepdims=True)
    error = (2 * math.pi * (turned > math.pi) - turned) / np.abs(angles).sum(axis=1, keepdims=True)
    angles = (angles + error * np.abs(angles)) * rng.choice([1, -1], (tries, 1))
    straights = _closing(straights, angles, radii)
    lap_m = (straights + radii * np.abs(angles)).sum(axis=1)
    good = (np.abs(error[:, 0]) < 0.1) & (straights > 0).all(axis=1) & (lap_m > LAP_M[0]) & (lap_m < LAP_M[1])
    return straights[good], angles[good], radii[good]


def _closing(straights: Array, angles: Array, radii: Array) -> Array:
    """The straights, stretched as little as brings the lap back to its start."""
    facing = np.exp(1j * (angles.cumsum(axis=-1) - angles))
    gap = (facing * (straights + _arc(angles, radii))).sum(axis=-1)
    axes = np.stack([facing.real, facing.imag], axis=-1)
    stretch = axes * straights[..., None]
    pull = np.linalg.solve(axes.mT @ stretch, np.stack([gap.real, gap.imag], axis=-1)[..., None])
    return np.asarray(straights - (stretch @ pull)[..., 0])


def _arc(angles: Array, radii: Array) -> Array:
    """Where a bend ends, from the origin facing along x."""
    return np.asarray(1j * np.sign(angles) * radii * (1 - np.exp(1j * angles)))


def _trace(straights: Array, angles: Array, radii: Array) -> Array:
    facing = np.exp(1j * (angles.cumsum() - angles))
    ends = (facing * (straights + _arc(angles, radii))).cumsum()
    bends = _arc(angles[:, None] * np.linspace(0, 1, 48), radii[:, None])
    return evenly_spaced((ends[:, None] + facing[:, None] * (bends - bends[:, -1:])).ravel(), SPACING_M)


def _legible(points: Array, clearance_m: float) -> bool:
    """Wherever two parts come close, they cross at an angle that tells them apart."""
    coarse = points[:: round(1 / SPACING_M)].astype(np.complex64)
    first, second = np.nonzero(np.abs(coarse[:, None] - coarse) < clearance_m)
    apart = np.minimum((first - second) % len(coarse), (second - first) % len(coarse)) > APART_M
    headings = np.angle(np.roll(coarse, -1) - np.roll(coarse, 1))
    crossing = np.abs(np.sin(headings[first[apart]] - headings[second[apart]]))
    return bool((crossing > math.sin(SHALLOWEST_CROSSING_RAD)).all())


def too_tight(points: Array, turn_m: float, slack_m: float) -> tuple[int, float] | None:
    """The point and radius of the tightest bend that no arc of `turn_m` can cut by under `slack_m`."""
    steps = np.roll(points, -1) - points
    turns, spacing_m, bends = np.angle(steps / np.roll(steps, 1)), np.abs(steps).mean(), []
    turned = np.append(0, np.tile(turns, 2).cumsum())
    for count in range(1, min(math.ceil(math.pi * turn_m / spacing_m) + 1, len(points))):
        angles = np.abs(turned[count:] - turned[:-count])[: len(points)] + 1e-3
        radii, cos = count * spacing_m / angles, np.cos(np.minimum(angles, math.pi) / 2)
        if (failing := np.flatnonzero(radii + slack_m * cos / (1 - cos) < turn_m)).size:
            worst = failing[radii[failing].argmin()]
            bends.append((float(radii[worst]), int(worst + count // 2) % len(points)))
    return min(bends)[::-1] if bends else None
