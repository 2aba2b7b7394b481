"""Solids in space, and the floor plan of what lies between two heights."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.maps.floor import SUBPIXEL_BITS, Floor, box_round, loop, windings

FINEST_PIXEL_M = 0.005  # a mesh's outline is traced from a picture of it, since few meshes are watertight
MAX_PIXELS = 4000**2
SMALLEST_HOLE_M2 = 0.01
HOLE_VOTES = 7
LEVEL_M = 0.005  # a face whose corners differ by less is level
MAX_STOREY_STEP_M = 0.5  # a floor is no higher than this above the ground
SMALLEST_STOREY_M2 = 9.0
LARGEST_TABLE_M2 = 25.0
TOUCHING_M = 0.02


@dataclass(frozen=True)
class Solid:
    triangles: Array  # [triangle, corner, axis], counter-clockwise from outside
    convex: bool = False
    axis: complex | None = None  # where it is round about an upright one

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest x, y and z."""
        corners = np.ascontiguousarray(self.triangles.reshape(-1, 3).T)
        return np.array([corners.min(axis=1), corners.max(axis=1)])


def floor_level_m(solids: list[Solid], ground_m: float | None) -> float:
    """The height that a vehicle drives at: the ground's, or a slab's that is under most of the rest."""
    level_m, areas_m2 = ground_m or 0.0, defaultdict[int, float](float)
    for solid in solids:
        triangles = solid.triangles
        lows_m, highs_m = _heights_m(triangles)
        tops = triangles[highs_m - lows_m < LEVEL_M]
        (ax, ay), (bx, by) = (tops[:, 1:, :2] - tops[:, :1, :2]).transpose(1, 2, 0)
        heights, which = np.unique(np.ceil(tops[:, 0, 2] / LEVEL_M - 1e-6), return_inverse=True)
        for height, area_m2 in zip(heights, np.bincount(which, (ax * by - ay * bx).clip(0) / 2), strict=True):
            areas_m2[int(height)] += area_m2
    bounds = np.array([solid.bounds for solid in solids]).reshape(-1, 2, 3)
    lowest_m = -math.inf if ground_m is None else ground_m
    for height in sorted(areas_m2, reverse=True):
        top_m = height * LEVEL_M
        if areas_m2[height] >= SMALLEST_STOREY_M2 and lowest_m <= top_m <= level_m + MAX_STOREY_STEP_M:
            above = bounds[bounds[:, 1, 2] > top_m + MAX_STOREY_STEP_M / 2, :, :2].reshape(-1, 2)
            if len(above) and areas_m2[height] > np.ptp(above, axis=0).prod() / 2:
                return top_m
    return level_m


def settled(fixed: list[Solid], loose: list[list[Solid]], level_m: float) -> list[Solid]:
    """Each loose group drops to the floor or rises out of it, unless furniture holds it up."""
    groups = [*([solid] for solid in fixed), *loose]
    corners = [np.concatenate([solid.bounds for solid in group]) for group in groups]
    lows, highs = (np.array([pick(it, axis=0) for it in corners]).reshape(-1, 3) for pick in (np.min, np.max))
    furniture = (highs - lows)[:, :2].prod(axis=1) < LARGEST_TABLE_M2
    solids = list(fixed)
    for group, low, high in zip(loose, lows[len(fixed) :], highs[len(fixed) :], strict=True):
        rest_m = level_m
        if low[2] > level_m + TOUCHING_M:
            centre = (low + high)[:2] / 2
            under = ((lows[:, :2] <= centre) & (centre <= highs[:, :2])).all(axis=1)
            holding = under & furniture & (lows[:, 2] < low[2] - TOUCHING_M)
            rest_m = min(highs[holding, 2].max(initial=level_m), low[2])
        solids += [replace(it, triangles=it.triangles + np.array([0, 0, rest_m - low[2]])) for it in group]
    return solids


def plan_between(solids: list[Solid], low_m: float, high_m: float) -> Floor:
    """From above, whatever lies between these heights, which may be one."""
    loops, discs = [np.zeros((0, 4))], []
    for solid in solids:
        if solid.bounds[1, 2] <= low_m or solid.bounds[0, 2] > high_m:
            continue
        patches = _clipped(solid.triangles, low_m, high_m)
        if not len(patches):
            continue
        if solid.axis is not None:
            # Only points on the solid's own edges are as far out as its true surface, and those are furthest.
            discs.append((solid.axis.real, solid.axis.imag, np.abs(patches - solid.axis).max()))
        elif solid.convex:
            loops.append(loop(_hull(patches.ravel())))
        else:
            middle_m = (max(low_m, solid.bounds[0, 2]) + min(high_m, solid.bounds[1, 2])) / 2
            loops += _traced(patches, _section(solid.triangles, middle_m))
    posts = np.array(discs).reshape(-1, 3)
    return Floor(np.concatenate(loops), posts[posts[:, 2] > 0], enclosed=False)


def _heights_m(triangles: Array) -> tuple[Array, Array]:
    """Of each one's lowest and highest corner. NumPy reduces a short axis slowly."""
    a, b, c = triangles[..., 2].T
    return np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)


def _clipped(triangles: Array, low_m: float, high_m: float) -> Array:
    """The part of each triangle that is between the heights, as six corners in order, some repeated."""
    lows_m, highs_m = _heights_m(triangles)
    triangles = triangles[(highs_m > low_m) & (lows_m <= high_m)]
    points, z = triangles[..., 0] + 1j * triangles[..., 1], triangles[..., 2]
    onward, next_z = points[:, [1, 2, 0]], z[:, [1, 2, 0]]
    rise = np.where(next_z == z, 1.0, next_z - z)
    shares = (z.clip(low_m, high_m) - z) / rise, 1 + (next_z.clip(low_m, high_m) - next_z) / rise
    corners = np.stack([points + share * (onward - points) for share in shares], axis=2)
    # At most one edge of a triangle is wholly outside. It shrinks to the end of the edge before it.
    outside = (np.maximum(z, next_z) < low_m) | (np.minimum(z, next_z) > high_m)
    return np.where(outside[..., None], corners[:, [2, 0, 1], 1:], corners).reshape(-1, 6)


def _section(triangles: Array, height_m: float) -> Array:
    """Segments round the solid at one height, with it on their left."""
    lows_m, highs_m = _heights_m(triangles)
    triangles = triangles[(highs_m > height_m) & (lows_m <= height_m)]
    above, ends = triangles[..., 2] > height_m, []
    onward, next_above = triangles[:, [1, 2, 0]], above[:, [1, 2, 0]]
    for edges in (above & ~next_above, ~above & next_above):
        a, b = triangles[edges], onward[edges]
        ends.append((a + (b - a) * (height_m - a[:, 2:]) / (b - a)[:, 2:])[:, :2])
    return np.hstack(ends)


def _hull(points: Array) -> Array:
    """Counter-clockwise, without corners that lie along a side."""
    offsets = (points - points[0]).view(float).reshape(-1, 2).astype(np.float32)
    corners = points[cv2.convexHull(offsets, returnPoints=False).ravel()]
    corners = corners[np.abs(corners - np.roll(corners, 1)) > 1e-7] if len(corners) > 1 else corners
    turns = np.angle((np.roll(corners, -1) - corners) * (corners - np.roll(corners, 1)).conj())
    return np.asarray(corners[np.abs(turns) > 1e-5])


def _traced(patches: Array, section: Array) -> list[Array]:
    """Loops round the patches. A gap that the section winds round is the solid's inside, and is filled."""
    points = np.stack([patches.real, patches.imag], axis=2)
    low, high = (np.array([it.real, it.imag]) for it in box_round(patches))
    pixel_m = max(FINEST_PIXEL_M, math.sqrt((high - low).prod() / MAX_PIXELS), (high - low).max() / 30_000)
    low = low - 2 * pixel_m
    picture = np.zeros(((high - low) / pixel_m + 3).astype(int)[::-1], np.uint8)
    for patch in ((points - low) / pixel_m * 2**SUBPIXEL_BITS).round().astype(np.int32):
        cv2.fillConvexPoly(picture, patch, 1, cv2.LINE_8, SUBPIXEL_BITS)
    contours, family = cv2.findContours(picture, cv2.RETR_TREE, cv2.CHAIN_APPROX_SIMPLE)

    def is_open(hole: Array) -> bool:
        if cv2.contourArea(hole) * pixel_m**2 < SMALLEST_HOLE_M2:
            return False
        picks = np.linspace(0, len(hole) - 1, HOLE_VOTES).astype(int)
        beside = ((hole[picks] + hole[picks - 1]) // 2 + [(1, 0), (-1, 0), (0, 1), (0, -1)]).reshape(-1, 2)
        within = [it for it in beside.tolist() if cv2.pointPolygonTest(hole, it, False) > 0]
        places = (low + pixel_m * np.array(within).reshape(-1, 2)) @ (1, 1j)
        return not len(places) or np.median(windings(section, places)) < 0.5

    loops, holes = [], {-1: True}  # whether each gap is open; a parent comes before its children
    for index, (contour, parent) in enumerate(zip(contours, family[0, :, 3].tolist(), strict=True)):
        if parent not in holes:
            holes[index] = is_open(contour)
        if holes.get(index, holes.get(parent)):
            corners = cv2.approxPolyDP(contour, 1.0, True)[::-1, 0]
            loops.append(loop((low + pixel_m * corners) @ (1, 1j)))
    return loops
