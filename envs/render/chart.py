"""A world from above, for people."""

import cv2
import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.physics.shapes import CUBE
from tiller.envs.vehicles import Vehicle

MAP_PX = 400
SUBPIXEL_BITS = 4
BACKGROUND, WATER, WALL = (24, 28, 34), (222, 235, 243), (60, 64, 72)
BEAM, GOAL, HULL, WAKE = (235, 130, 110), (40, 160, 80), (20, 60, 150), (90, 130, 200)
_CORNERS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])


class Chart:
    """A square of the world, drawn with y up."""

    def __init__(self, bounds: Array, size_px: int = MAP_PX) -> None:
        self._centre = (bounds[:2] + bounds[2:]) / 2
        self._half_m = 0.52 * (bounds[2:] - bounds[:2]).max()
        self._px_per_m = size_px / (2 * self._half_m)
        self.image = np.full((size_px, size_px, 3), WATER, np.uint8)

    def lines(self, paths: Array, colour: tuple[int, ...], thickness: int = 1) -> None:
        cv2.polylines(
            self.image, list(self._pixels(paths)), False, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS
        )

    def disc(self, centre: Array, radius_m: float, colour: tuple[int, ...], thickness: int = -1) -> None:
        radius = round(radius_m * self._px_per_m * 2**SUBPIXEL_BITS)
        cv2.circle(
            self.image, self._pixels(centre).tolist(), radius, colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS
        )

    def box(self, centre: Array, halves: Array, cos: float, sin: float, colour: tuple[int, ...]) -> None:
        corners = centre + (_CORNERS * halves) @ np.array([(cos, sin), (-sin, cos)])
        cv2.fillConvexPoly(self.image, self._pixels(corners), colour, cv2.LINE_AA, SUBPIXEL_BITS)

    def scenery(self, segments: Array, discs: Array) -> None:
        walls = segments.reshape(-1, 2, 2)
        low, high = self._centre - self._half_m, self._centre + self._half_m
        self.lines(walls[((walls.max(axis=1) > low) & (walls.min(axis=1) < high)).all(axis=1)], WALL, 2)
        reach = self._half_m + discs[:, 2:]
        for x, y, radius in discs[(np.abs(discs[:, :2] - self._centre) < reach).all(axis=1)]:
            self.disc(np.array([x, y]), radius, WALL)

    def shapes(self, shapes: Array, plain: tuple[int, ...] | None = None) -> None:
        """In their own colours, or all in a plain one."""
        for shape in shapes:
            centre, colour = np.array([shape["x"], shape["y"]]), plain or tuple(shape["colour"].tolist())
            if shape["kind"] == CUBE:
                self.box(
                    centre, np.array([shape["half_x"], shape["half_y"]]), shape["cos"], shape["sin"], colour
                )
            else:
                self.disc(centre, float(shape["half_x"]), colour)

    def vehicle(self, env: Record, vehicle: Vehicle) -> None:
        centre, ahead = np.array([env["x"], env["y"]]), np.array([env["cos"], env["sin"]])
        if vehicle.round:
            self.disc(centre, vehicle.radius_m, HULL)
        else:
            self.box(centre, np.array([vehicle.length_m, vehicle.width_m]) / 2, env["cos"], env["sin"], HULL)
        self.lines(np.array([[centre, centre + ahead * vehicle.length_m / 2]]), (255, 255, 255), 2)

    def _pixels(self, points: Array) -> Array:
        offset = (points - self._centre) * [1, -1] + self._half_m
        return np.asarray(offset * self._px_per_m * 2**SUBPIXEL_BITS).round().astype(np.int32)
