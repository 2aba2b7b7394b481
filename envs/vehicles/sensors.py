"""A vehicle's lidar, camera and rangers. Each is placed from the footprint's centre."""

import cmath
import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from tiller.envs.core.arrays import Array
from tiller.envs.core.spec import Spec

Range = Annotated[float, Field(gt=0, le=500)]


def _check_ranges(min_range_m: float, range_m: float) -> None:
    if min_range_m >= range_m:
        raise ValueError(f"min_range_m, {min_range_m:g}, must be less than range_m, {range_m:g}")


class Lidar(Spec):
    fov_deg: Annotated[float, Field(ge=10, le=360)]
    range_m: Range
    min_range_m: NonNegativeFloat = 0.02
    sectors: Annotated[int, Field(ge=1, le=1024)] = 20
    rays_per_sector: Annotated[int, Field(ge=1, le=64)] = 1
    x_m: float = 0.0
    y_m: float = 0.0
    height_m: NonNegativeFloat = 0.0  # of its beams above the floor; 0 sees whatever the vehicle would touch
    yaw_deg: Annotated[float, Field(ge=-360, le=360)] = 0.0  # where its own angle of zero points
    # Arcs in which it sees only the vehicle, each counter-clockwise from one bearing to another.
    masked_deg: tuple[tuple[float, float], ...] = ()
    noise_m: NonNegativeFloat = 0.02
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.01

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        _check_ranges(self.min_range_m, self.range_m)
        if self.noise_m >= self.range_m:
            raise ValueError(f"noise_m, {self.noise_m:g}, must be less than range_m, {self.range_m:g}")
        return self

    @property
    def fov_rad(self) -> float:
        return math.radians(self.fov_deg)

    @property
    def yaw_rad(self) -> float:
        return math.radians(self.yaw_deg)

    @property
    def centre_rad(self) -> float:
        """The bearing of the middle of its field of view."""
        return 0.0 if self.fov_deg == 360 else self.yaw_rad

    def ray_angles(self, rays_per_sector: int | None = None) -> Array:
        """The bearings of the simulated rays: evenly spread, from right to left."""
        count = self.sectors * (rays_per_sector or self.rays_per_sector)
        return ((np.arange(count) + 0.5) / count - 0.5) * self.fov_rad + self.centre_rad


class Camera(Spec):
    """A pinhole with OpenCV's radial distortion. The field of view is horizontal; pitch is downward."""

    fov_deg: Annotated[float, Field(gt=0, lt=180)]
    height_m: PositiveFloat
    pitch_deg: Annotated[float, Field(ge=-90, le=90)] = 0.0
    x_m: float = 0.0
    y_m: float = 0.0
    width_px: Annotated[int, Field(ge=8, le=8192)] = 640
    height_px: Annotated[int, Field(ge=8, le=8192)] = 480
    centre_x: Annotated[float, Field(gt=0, lt=1)] = 0.5  # the principal point, as shares of the image
    centre_y: Annotated[float, Field(gt=0, lt=1)] = 0.5
    k1: float = 0.0
    k2: float = 0.0

    @property
    def fov_rad(self) -> float:
        return math.radians(self.fov_deg)

    @property
    def pitch_rad(self) -> float:
        return math.radians(self.pitch_deg)

    @property
    def size(self) -> tuple[int, int]:
        return self.width_px, self.height_px

    @property
    def focal_px(self) -> float:
        return self.width_px / 2 / math.tan(self.fov_rad / 2)


class Rangers(Spec):
    """Two infrared rangers. The left one is described; the right one is its mirror image."""

    x_m: float
    y_m: float
    yaw_deg: Annotated[float, Field(ge=-180, le=180)] = 0.0
    min_range_m: NonNegativeFloat = 0.1
    range_m: Range = 0.8

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        _check_ranges(self.min_range_m, self.range_m)
        return self

    @property
    def yaw_rad(self) -> float:
        return math.radians(self.yaw_deg)

    def points(self, left_m: float, right_m: float) -> list[complex]:
        """Where these ranges end, as ahead + i left of the vehicle's centre. An infinite one gives NaN."""
        left, right = (
            complex(self.x_m, self.y_m) + cmath.rect(it if it < math.inf else math.nan, self.yaw_rad)
            for it in (left_m, right_m)
        )
        return [left, right.conjugate()]
