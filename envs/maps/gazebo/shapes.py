"""SDF's collision shapes as solids. The default sizes are the specification's."""

import math
from functools import lru_cache

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.maps.gazebo.document import Element, number, numbers
from tiller.envs.maps.gazebo.meshes import transformed
from tiller.envs.maps.solids import Solid

ROUND_SIDES = 32
LATITUDES = np.linspace(-math.pi / 2, math.pi / 2, 17)
# Outlines to spin about z, as (radius, z) from bottom to top.
DRUM = ((0.0, -0.5), (1.0, -0.5), (1.0, 0.5), (0.0, 0.5))
SPIKE = ((0.0, -0.5), (1.0, -0.5), (0.0, 0.5))
BALL = tuple(zip(np.cos(LATITUDES).tolist(), np.sin(LATITUDES).tolist(), strict=True))
PRIMITIVES = ("box", "cylinder", "sphere", "capsule", "ellipsoid", "cone")


def primitive(shape: Element, pose: Array, scale: Array) -> Solid:
    outline: tuple[tuple[float, float], ...] = {"box": DRUM, "cylinder": DRUM, "cone": SPIKE}.get(
        shape.tag, BALL
    )
    if shape.tag == "box":
        sizes = numbers(shape, "size", 1, 1, 1) * scale * (math.sqrt(0.5), math.sqrt(0.5), 1)
    elif shape.tag == "ellipsoid":
        sizes = numbers(shape, "radii", 1, 1, 1) * scale
    elif shape.tag == "sphere":
        sizes, pose = np.full(3, number(shape, "radius", 1) * scale.max()), pose.copy()
        pose[:3, :3] = np.eye(3)
    else:
        radius = number(shape, "radius", 1 if shape.tag == "cylinder" else 0.5) * scale[:2].max()
        sizes = np.array([radius, radius, number(shape, "length", 1) * scale[2]])
    if sizes.min() < 0:
        raise UserError(f"line {shape.sourceline}: the sizes of a <{shape.tag}> must be positive")
    if shape.tag == "capsule":
        radius, half, middle = float(sizes[0]), float(sizes[2]) / 2, len(BALL) // 2
        caps = (-half, BALL[: middle + 1]), (half, BALL[middle:])
        outline, sizes[2] = tuple((r, end + radius * z) for end, cap in caps for r, z in cap), 1.0
    matrix = pose * (*sizes, 1)
    upright = shape.tag != "box" and sizes[0] == sizes[1] and abs(pose[2, 2]) > 0.9999
    triangles = transformed(_spun(outline, 4 if shape.tag == "box" else ROUND_SIDES), matrix)
    return Solid(triangles, convex=True, axis=complex(*pose[:2, 3]) if upright else None)


def polylines(shapes: list[Element], pose: Array, scale: Array) -> Solid:
    """The sides of outlines that rise to one height. An outline within another is a hole."""
    rings = []
    for shape in shapes:
        count = len(shape.findall("point"))
        rings.append(np.array([numbers(shape, f"point[{k + 1}]", 0, 0) for k in range(count)], np.float32))
    rings = [ring for ring in rings if len(ring) > 1]
    if not rings:
        raise UserError(f"line {shapes[0].sourceline}: a <polyline> needs two or more points")
    sides, top = [], (0, 0, number(shapes[0], "height", 1))
    for ring in rings:
        hole = sum(cv2.pointPolygonTest(it, ring[0].tolist(), False) > 0 for it in rings) % 2 == 1
        feet = np.pad(ring[:: 1 if (cv2.contourArea(ring, True) < 0) == hole else -1], ((0, 0), (0, 1)))
        onward = np.roll(feet, -1, axis=0)
        sides += [np.stack([feet, onward, onward + top], 1), np.stack([feet, onward + top, feet + top], 1)]
    return Solid(transformed(np.concatenate(sides), pose * (*scale, 1)))


def wall_plane(shape: Element, pose: Array, normal: Array) -> Solid:
    """An upright plane, as wide and high as the longer side that it is drawn with."""
    half_m = numbers(shape, "size", 1, 1).max() / 2
    along, up = half_m * np.cross(normal, (0, 0, 1)), np.array([0, 0, half_m])
    corners = pose[:3, 3] + np.array([-along - up, along - up, along + up, up - along])
    return Solid(corners[[(0, 1, 2), (0, 2, 3)], :], convex=True)


@lru_cache(maxsize=16)
def _spun(outline: tuple[tuple[float, float], ...], sides: int) -> Array:
    radii, heights = np.array(outline).T
    around = radii[:, None] * np.exp(2j * math.pi * (np.arange(sides + 1) / sides + 1 / 8))
    grid = np.stack([around.real, around.imag, np.broadcast_to(heights[:, None], around.shape)], axis=2)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    lower, upper = np.stack([a, b, c], axis=2)[radii[:-1] > 0], np.stack([a, c, d], axis=2)[radii[1:] > 0]
    return np.concatenate([lower.reshape(-1, 3, 3), upper.reshape(-1, 3, 3)])
