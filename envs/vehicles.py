"""What a vehicle is: its size, drive, limits and sensors. The origin is the footprint's centre."""

import difflib
import math
import typing
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.common.toml_file import lower_keys, read_toml
from tiller.envs.core.arrays import Array

PRESETS = Path(__file__).parent / "presets"
VEHICLE_FORMAT = 1
MIN_THRUSTERS, MAX_THRUSTERS = 2, 8
MIN_PERIOD_S = 0.01
MAX_PERIOD_S = 10.0
# A simulator remembers 32 commands, and training draws periods shorter than the vehicle's own.
MAX_DELAY_PERIODS = 20
MAX_DELAY_S = 5.0
MAX_REACH_RADII = 30.0  # of a wheel or a sensor, from the centre

# Wide enough for any vehicle, and narrow enough to catch millimetres typed as metres.
Size = Annotated[float, Field(ge=0.01, le=30)]
Gain = Annotated[float, Field(ge=0.2, le=5)]
Range = Annotated[float, Field(gt=0, le=500)]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Sensor = TypeVar("Sensor", bound=Spec)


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


class Axis(Spec):
    """Surge, sway or yaw of a hull. For yaw, read kg m2 for kg, N m for N and rad for m."""

    mass_kg: PositiveFloat  # added mass included
    drag_ns_per_m: PositiveFloat
    drag_ns2_per_m2: NonNegativeFloat


class Thruster(Spec):
    x_m: float
    y_m: float
    yaw_deg: float


class Hull(Spec):
    """A boat's nominal dynamics, and the gains of the controller that tracks (v, w) on it."""

    mass_kg: PositiveFloat
    yaw_inertia_kgm2: PositiveFloat
    surge: Axis
    sway: Axis
    yaw: Axis
    thrusters: tuple[Thruster, ...] = ()  # a boat under an autopilot needs none
    max_thrust_n: NonNegativeFloat = 0.0  # of each thruster, at full ahead
    astern_share: Annotated[float, Field(ge=0.1, le=1)] = 1.0  # of that, at full astern
    thruster_lag_s: PositiveFloat = 0.2
    front_area_m2: NonNegativeFloat = 0.0  # that the wind meets; for both, 0 is a guess from the footprint
    side_area_m2: NonNegativeFloat = 0.0
    reference_lag_s: PositiveFloat = 0.4  # smooths commands, so that they have a derivative
    feedback_per_s: PositiveFloat = 1.0
    adaptation_per_s2: NonNegativeFloat = 0.3

    @model_validator(mode="after")
    def _check_thrusters(self) -> Self:
        if self.thrusters and not MIN_THRUSTERS <= len(self.thrusters) <= MAX_THRUSTERS:
            raise ValueError(f"give {MIN_THRUSTERS} to {MAX_THRUSTERS} thrusters, not {len(self.thrusters)}")
        if self.thrusters and not self.max_thrust_n:
            raise ValueError("thrusters need max_thrust_n")
        return self

    @property
    def thruster_count(self) -> int:
        """As it is simulated: a hull that lists none has a pair."""
        return len(self.thrusters) or MIN_THRUSTERS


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


def preset_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}


def load_vehicle(name: str) -> Vehicle:
    """A preset by name, or a TOML file."""
    presets = preset_files()
    path = presets.get(name.lower()) or named_file("vehicle", name, presets)
    return vehicle_from_table(read_toml(path), path)


def vehicle_from_table(table: dict[str, Any], path: Path) -> Vehicle:
    """The vehicle that a table describes. `path` names its file in messages, and gives the default name."""
    with located(path):
        table = {"name": path.stem} | lower_keys(table)
        if str(table.get("format", VEHICLE_FORMAT)).removesuffix(".0") != str(VEHICLE_FORMAT):
            raise UserError(f"this Tiller reads vehicle format {VEHICLE_FORMAT}, not {table['format']}")
        table |= {key: str(table[key]).strip().lower() for key in ("drive", "footprint") if key in table}
        _spell_out_circle(table)
        _check_keys(table, Vehicle)
        return Vehicle.model_validate(table)


def _spell_out_circle(table: dict[str, Any]) -> None:
    """Put a circle's one size, under whichever key it was given, in both length_m and width_m."""
    if "diameter_m" in table and table.setdefault("footprint", "circle") != "circle":
        raise UserError("diameter_m is for a circle; a rectangle has length_m and width_m")
    if table.get("footprint") == "circle":
        sizes = [table.pop(key) for key in ("diameter_m", "length_m", "width_m") if key in table]
        if not sizes or any(str(size) != str(sizes[0]) and size != sizes[0] for size in sizes):
            raise UserError("a circle needs one size, its diameter_m")
        table["length_m"] = table["width_m"] = sizes[0]


def _check_keys(table: dict[str, Any], kind: type[Spec], where: str = "") -> None:
    """Say what an unknown key was meant to be, and refuse the true and false that would pass for 1 and 0."""
    for key, value in table.items():
        if key not in kind.model_fields:
            hint = "".join(f"; is it {it}?" for it in difflib.get_close_matches(key, kind.model_fields, 1))
            if key in Vehicle.model_fields:
                hint = "; move it above the first [section]"
            raise UserError(f"{where}{key}: unknown key{hint}")
        if isinstance(value, bool):
            raise UserError(f"{where}{key}: it cannot be {str(value).lower()}")
        if isinstance(value, dict) and (part := _spec_in(kind.model_fields[key].annotation)):
            _check_keys(value, part, f"{where}{key}.")


def _spec_in(hint: Any) -> type[Spec] | None:
    """The part that a field holds, if it holds just one."""
    options = () if typing.get_origin(hint) is tuple else (hint, *typing.get_args(hint))
    return next((it for it in options if isinstance(it, type) and issubclass(it, Spec)), None)


def as_record(part: Any) -> Array:
    """A model's or dataclass's numbers and numeric properties, as a structured array of one.

    Kernels take the array and read `[0]`, which has the attributes of the original, so one
    function serves both. A missing part is all zeros, which keeps the compiled type the same.
    """
    record = np.zeros(1, record_dtype(typing.cast(type, type(part))))
    _fill(record, part)
    return record


@cache  # Numba compares an equal dtype field by field on every call, and knows an identical one at once
def record_dtype(kind: type) -> np.dtype[np.void]:
    hints = {name: hint for name, hint in typing.get_type_hints(kind).items() if not name.startswith("_")}
    for name, member in vars(kind).items():
        if isinstance(member, property):
            hints[name] = typing.get_type_hints(member.fget)["return"]
    fields: list[tuple[str, Any]] = []
    for name, hint in hints.items():
        if part := _spec_in(hint):
            fields.append((name, record_dtype(part)))
        elif hint in (bool, int, float):
            fields.append((name, hint))
    return np.dtype(fields, align=True)


def _fill(record: Array, part: Any) -> None:
    for name in record.dtype.names or ():
        value = getattr(part, name)
        if isinstance(value, Spec):
            _fill(record[name], value)
        elif value is not None:
            record[name] = value
