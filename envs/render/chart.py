"""A world from above, for people."""

from typing import NamedTuple

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.physics.shapes import CUBE
from tiller.envs.vehicles import Vehicle

MAP_PX = 400
SUBPIXEL_BITS = 4
FILLED = -1  # as a thickness
BACKGROUND, WATER, WALL = (24, 28, 34), (222, 235, 243), (60, 64, 72)
BEAM, GOAL, HULL, WAKE = (235, 130, 110), (40, 160, 80), (20, 60, 150), (90, 130, 200)
OBSTACLE = (150, 154, 160)
_CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


class Mark(NamedTuple):
    """One stroke of a chart, in metres."""

    kind: str  # "lines": rows of points; "discs": rows of x, y and radius; "polygons": rows of corners
    rows: Array
    colour: tuple[int, ...]
    thickness: int  # in pixels, or FILLED


class Chart:
    """A square of the world, drawn with y up. It keeps its `marks`, for figures at any scale."""

    def __init__(self, bounds: Array, size_px: int = MAP_PX) -> None:
        self.bounds = np.array(bounds, float)  # left, bottom, right and top
        self._centre = (bounds[:2] + bounds[2:]) / 2
        self._half_m = 0.52 * (bounds[2:] - bounds[:2]).max()
        self._px_per_m = size_px / (2 * self._half_m)
        self.image = np.full((size_px, size_px, 3), WATER, np.uint8)
        self.marks: list[Mark] = []

    def lines(self, paths: Array, colour: tuple[int, ...], thickness: int = 1) -> None:
        self.marks.append(Mark("lines", paths, colour, thickness))
        self._paint_lines(paths, colour, thickness)

    def disc(self, centre: Array, radius_m: float, colour: tuple[int, ...], thickness: int = FILLED) -> None:
        self.marks.append(Mark("discs", np.array([(*centre, radius_m)]), colour, thickness))
        self._paint_disc(centre, radius_m, colour, thickness)

    def box(self, centre: Array, halves: Array, cos: float, sin: float, colour: tuple[int, ...]) -> None:
        corners = centre + (_CORNERS * halves) @ np.array([(cos, sin), (-sin, cos)])
        self.marks.append(Mark("polygons", corners[None], colour, FILLED))
        cv2.fillConvexPoly(self.image, self._pixels(corners), colour, cv2.LINE_AA, SUBPIXEL_BITS)

    def scenery(self, segments: Array, discs: Array) -> None:
        walls = segments.reshape(-1, 2, 2)
        self.marks += [Mark("lines", walls, WALL, 2), Mark("discs", discs, WALL, FILLED)]
        low, high = self._centre - self._half_m, self._centre + self._half_m
        in_view = ((walls.max(axis=1) > low) & (walls.min(axis=1) < high)).all(axis=1)
        self._paint_lines(walls[in_view], WALL, 2)
        reach = self._half_m + discs[:, 2:]
        for x, y, radius in discs[(np.abs(discs[:, :2] - self._centre) < reach).all(axis=1)]:
            self._paint_disc(np.array([x, y]), radius, WALL, FILLED)

    def shapes(self, shapes: Array, plain: tuple[int, ...] | None = None) -> None:
        """In their own colours, or all in a plain one. Figures have them grey, so that paths stand out."""
        for shape in shapes:
            centre, colour = np.array([shape["x"], shape["y"]]), plain or tuple(shape["colour"].tolist())
            if shape["kind"] == CUBE:
                self.box(
                    centre, np.array([shape["half_x"], shape["half_y"]]), shape["cos"], shape["sin"], colour
                )
            else:
                self.disc(centre, float(shape["half_x"]), colour)
            self.marks[-1] = self.marks[-1]._replace(colour=OBSTACLE)

    def vehicle(self, env: Record, vehicle: Vehicle) -> None:
        centre, ahead = np.array([env["x"], env["y"]]), np.array([env["cos"], env["sin"]])
        if vehicle.round:
            self.disc(centre, vehicle.radius_m, HULL)
        else:
            self.box(centre, np.array([vehicle.length_m, vehicle.width_m]) / 2, env["cos"], env["sin"], HULL)
        self.lines(np.array([[centre, centre + ahead * vehicle.length_m / 2]]), (255, 255, 255), 2)

    def _paint_lines(self, paths: Array, colour: tuple[int, ...], thickness: int) -> None:
        cv2.polylines(
            self.image, list(self._pixels(paths)), False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS
        )

    def _paint_disc(self, centre: Array, radius_m: float, colour: tuple[int, ...], thickness: int) -> None:
        radius = round(radius_m * self._px_per_m * 2**SUBPIXEL_BITS)
        cv2.circle(
            self.image, self._pixels(centre).tolist(), radius, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS
        )

    def _pixels(self, points: Array) -> Array:
        offset = (points - self._centre) * [1, -1] + self._half_m
        return np.asarray(offset * self._px_per_m * 2**SUBPIXEL_BITS).round().astype(np.int32)
