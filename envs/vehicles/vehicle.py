"""What a vehicle is: its size, drive, limits and sensors. The origin is the footprint's centre."""

import math
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.core.spec import Spec
from tiller.envs.vehicles.hull import Hull
from tiller.envs.vehicles.sensors import Camera, Lidar, Rangers

VEHICLE_FORMAT = 1
MIN_PERIOD_S = 0.01
MAX_PERIOD_S = 10.0
# A simulator remembers 32 commands, and training draws periods shorter than the vehicle's own.
MAX_DELAY_PERIODS = 20
MAX_DELAY_S = 5.0
MAX_REACH_RADII = 30.0  # of a wheel or a sensor, from the centre

# Wide enough for any vehicle, and narrow enough to catch millimetres typed as metres.
Size = Annotated[float, Field(ge=0.01, le=30)]
Gain = Annotated[float, Field(ge=0.2, le=5)]
Sensor = TypeVar("Sensor", bound=Spec)


class Vehicle(Spec):
    format: int = VEHICLE_FORMAT
    name: str
    drive: Literal["differential", "steered", "thrusters"]
    footprint: Literal["circle", "rectangle"]
    length_m: Size  # a circle's diameter
    width_m: Size
    height_m: NonNegativeFloat = 0.0  # what it can pass under; 0 is nothing
    period_s: Annotated[float, Field(ge=MIN_PERIOD_S, le=MAX_PERIOD_S)]
    max_speed_mps: Annotated[float, Field(ge=0.001, le=150)]
    max_turn_radps: Annotated[float, Field(ge=0.001, le=25)]
    max_reverse_mps: NonNegativeFloat = 0.0
    max_accel_mps2: NonNegativeFloat = 0.0  # for these three, 0 is no limit
    max_turn_accel_radps2: NonNegativeFloat = 0.0
    max_lateral_accel_mps2: NonNegativeFloat = 0.0
    min_turn_radius_m: NonNegativeFloat = 0.0  # for one that could turn on the spot, and must not
    lag_s: NonNegativeFloat = 0.0
    turn_lag_s: NonNegativeFloat | None = None  # None is lag_s
    delay_s: NonNegativeFloat = 0.0
    speed_gain: Gain = 1.0  # what it really does, over what it is told
    turn_gain: Gain = 1.0
    slip_s: Annotated[float, Field(ge=0, le=2)] = 0.0  # in a turn it slides outward at slip_s x v x w
    axle_x_m: float | None = None  # of the point that it turns about
    wheelbase_m: NonNegativeFloat = 0.0
    wheel_track_m: NonNegativeFloat = 0.0
    steering_lock_deg: Annotated[float, Field(ge=0, lt=90)] = 0.0
    lidar: Lidar | None = None
    camera: Camera | None = None
    rangers: Rangers | None = None
    hull: Hull | None = None

    @model_validator(mode="after")
    def _check_parts_agree(self) -> Self:
        if self.footprint == "circle" and self.length_m != self.width_m:
            raise ValueError("a circle's length_m and width_m are both its diameter")
        if self.drive == "steered" and not (self.wheelbase_m and self.steering_lock_deg):
            raise ValueError("a steered vehicle needs wheelbase_m and steering_lock_deg")
        if self.max_reverse_mps > self.max_speed_mps:
            raise ValueError("max_reverse_mps must not exceed max_speed_mps")
        if self.delay_s > (longest_s := min(MAX_DELAY_PERIODS * self.period_s, MAX_DELAY_S)):
            raise ValueError(f"delay_s is {self.delay_s:g}; at this period_s it can be {longest_s:g} at most")
        if self.axle_x_m is not None and abs(self.axle_x_m) > self.length_m / 2:
            raise ValueError("axle_x_m, measured from the footprint's centre, puts the axle off the vehicle")
        if self.lidar and math.hypot(self.lidar.x_m, self.lidar.y_m) > 2 * self.radius_m:
            raise ValueError(
                "lidar: x_m and y_m, measured from the footprint's centre, put it off the vehicle"
            )
        return self

    def check_units(self) -> None:
        """Refuse a figure in centimetres or radians, which would go unnoticed as worlds scale to it.

        Call it before new work. It is no part of validation, since stored files must open as they are.
        """
        lengths = {key: getattr(self, key) for key in ("wheelbase_m", "wheel_track_m", "min_turn_radius_m")}
        for name, sensor in (("camera", self.camera), ("rangers", self.rangers)):
            if sensor:
                lengths |= {f"{name}.x_m": sensor.x_m, f"{name}.y_m": sensor.y_m}
        for number, thruster in enumerate(self.hull.thrusters if self.hull else ()):
            lengths |= {f"hull.thrusters.{number}.{key}": getattr(thruster, key) for key in ("x_m", "y_m")}
        angles = {"steering_lock_deg": self.steering_lock_deg}
        if self.camera:
            lengths["camera.height_m"], angles["camera.fov_deg"] = self.camera.height_m, self.camera.fov_deg
        for key, metres in lengths.items():
            if abs(metres) > MAX_REACH_RADII * self.radius_m:
                raise UserError(f"{self.name}: {key} is {metres:g}, far beyond its size; give it in metres")
        for key, degrees in angles.items():
            if 0 < degrees < math.pi:
                raise UserError(f"{self.name}: {key} is only {degrees:g}; give it in degrees")

    def missing_dynamics(self) -> str | None:
        """A sentence for whoever scores a boat that would start, turn and stop at once."""
        slowed = self.lag_s or self.turn_lag_s or self.max_accel_mps2 or self.max_turn_accel_radps2
        if self.drive != "thrusters" or self.hull or slowed:
            return None
        return f"the boat {self.name} has no [hull] and no lag_s, so it stops dead here, as no real boat does"

    @property
    def round(self) -> bool:
        return self.footprint == "circle"

    @property
    def steered(self) -> bool:
        return self.drive == "steered"

    @property
    def steering_lock_rad(self) -> float:
        return math.radians(self.steering_lock_deg)

    @property
    def turning_radius_m(self) -> float:
        """Of the pivot in its sharpest turn, or 0 for a vehicle that turns on the spot."""
        at_lock_m = self.wheelbase_m / math.tan(self.steering_lock_rad) if self.steered else 0.0
        return max(at_lock_m, self.min_turn_radius_m)

    @property
    def pivot_m(self) -> float:
        """How far ahead of the centre it turns: by default the centre, or a steered car's rear axle."""
        if self.axle_x_m is not None:
            return self.axle_x_m
        return -self.wheelbase_m / 2 if self.steered else 0.0

    @property
    def radius_m(self) -> float:
        """Of the smallest circle that holds the footprint."""
        return self.length_m / 2 if self.round else math.hypot(self.length_m, self.width_m) / 2

    def gap_m(self, points: Array) -> Array:
        """From the footprint to each point, given as ahead + i left. Negative inside it."""
        if self.round:
            return np.asarray(np.abs(points) - self.radius_m)
        ahead, aside = np.abs(points.real) - self.length_m / 2, np.abs(points.imag) - self.width_m / 2
        outside = np.sqrt(np.maximum(ahead, 0) ** 2 + np.maximum(aside, 0) ** 2)
        return np.asarray(outside + np.minimum(np.maximum(ahead, aside), 0))


def camera_of(vehicle: Vehicle) -> Camera:
    return _needed(vehicle.camera, "a [camera]", vehicle)


def lidar_of(vehicle: Vehicle) -> Lidar:
    return _needed(vehicle.lidar, "a [lidar]", vehicle)


def rangers_of(vehicle: Vehicle) -> Rangers:
    return _needed(vehicle.rangers, "[rangers]", vehicle)


def _needed(sensor: Sensor | None, section: str, vehicle: Vehicle) -> Sensor:
    if sensor is None:
        raise UserError(f"this task needs {section}, and the vehicle {vehicle.name} has none")
    return sensor
