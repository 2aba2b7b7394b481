"""The robot file: which vehicle this is, where its devices are plugged in, and how they are mounted."""

import json
import math
import zlib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tiller.common.errors import UserError, located
from tiller.common.files import named_file
from tiller.common.flags import Fraction
from tiller.common.toml_file import read_toml
from tiller.envs.core.arrays import Array
from tiller.envs.interface import Interface, Rate
from tiller.envs.vehicles import (
    THRUSTERS,
    Camera,
    Spec,
    Vehicle,
    load_vehicle,
    preset_files,
    vehicle_from_table,
)
from tiller.hardware.drivers.stm32_protocol import MAX_TRIM_US, NEUTRAL_US
from tiller.policies.pilot import CLASSICAL, shipped_files

ROBOT_FORMAT = 1
EXAMPLES = Path(__file__).parents[1] / "robots"
CHANNEL_NAMES = {
    "thrusters": tuple(f"thruster{number + 1}" for number in range(THRUSTERS)),
    "steered": ("motor", "steering"),
    "differential": ("left", "right"),
}
# What is compiled into the firmware.
FIRMWARE_FIELDS = {
    "drive",
    "max_speed_mps",
    "max_reverse_mps",
    "max_turn_radps",
    "wheel_track_m",
    "steering_lock_deg",
    "hull",
}
# What may be measured on one particular vehicle without making it another.
MEASURED_FIELDS = {"name", "camera", "hull", "wheel_track_m"}

Point = tuple[float, float]


class Output(Spec):
    """A level of -1 to 1 becomes a pulse of centre + deadband + level x span."""

    centre_us: Annotated[int, Field(ge=NEUTRAL_US - MAX_TRIM_US, le=NEUTRAL_US + MAX_TRIM_US)] = NEUTRAL_US
    span_us: Annotated[int, Field(ge=-500, le=500)]
    deadband_us: Annotated[int, Field(ge=0, le=100)] = 25

    def level(self, pulse_us: float) -> float:
        offset_us = pulse_us - self.centre_us
        return math.copysign(max(abs(offset_us) - self.deadband_us, 0), offset_us) / self.span_us


THRUSTER = Output(span_us=375)
SERVO = Output(span_us=400, deadband_us=0)
MOTOR = Output(span_us=100)  # gentle, since full throttle on a hobby car is many times any speed cap


class Setting(Spec):
    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_one(cls, value: object, field: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[str(field.field_name)].annotation is not bool:
            raise ValueError(f"it cannot be {str(value).lower()}")
        return value


class Wiring(Setting):
    port: str
    baud: Annotated[int, Field(gt=0, le=12_000_000)] = 115200


class LidarWiring(Wiring):
    yaw_deg: float = 0.0
    upside_down: bool = False
    min_returns: Fraction = 0.02  # a scan with a smaller share of valid beams is blind

    def in_vehicle_frame(self, angles: Array) -> Array:
        return math.radians(self.yaw_deg % 360) + (-angles if self.upside_down else angles)


class UwbWiring(Wiring):
    tag: str = ""  # which tag, when a listener node reports them
    x_m: float = 0.0
    y_m: float = 0.0
    noise_m: PositiveFloat = 0.1


class CameraWiring(Setting):
    device: Annotated[int | str, Field(union_mode="left_to_right")]  # an OpenCV index or path, or "ribbon"
    width_px: Annotated[int, Field(ge=64, le=8192)] | None = None  # to capture at, if not the calibration's
    upside_down: bool = False
    calibration: Camera | None = None

    def capturing(self, lens: Camera) -> Camera:
        width_px = self.width_px or lens.width_px
        height_px = round(lens.height_px * width_px / lens.width_px)
        return lens.model_copy(update={"width_px": width_px, "height_px": height_px})

    @property
    def ribbon(self) -> bool:
        return str(self.device).lower() == "ribbon"


class Robot(Setting):
    vehicle: Vehicle
    policy: str
    task: str | None = None  # only a classical controller needs telling
    rate_hz: Rate | None = None
    speed_cap_mps: PositiveFloat = 0.5
    cruise_mps: PositiveFloat = 0.75
    fence: tuple[Point, ...] = ()
    waypoints: tuple[Point, ...] = ()
    board: Wiring
    lidar: LidarWiring | None = None
    uwb: UwbWiring | None = None
    camera: CameraWiring | None = None
    outputs: dict[str, dict[str, int]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        names = CHANNEL_NAMES[self.vehicle.drive]
        if unknown := sorted(self.outputs.keys() - names):
            raise ValueError(f"outputs.{unknown[0]}: this vehicle's outputs are {', '.join(names)}")
        for name, output in self.channels().items():
            if not output.span_us:
                raise ValueError(f"outputs.{name}: span_us cannot be 0")
            if name != "steering" and output.centre_us != NEUTRAL_US:
                raise ValueError(f"outputs.{name}: a motor rests at {NEUTRAL_US}; calibrate its controller")
        return self

    def changed(self, **settings: Any) -> Self:
        """A copy with these settings in place of the file's. One that is None is left as it was."""
        return self.model_copy(update={name: value for name, value in settings.items() if value is not None})

    def channels(self) -> dict[str, Output]:
        """In the order of the board's pins."""
        channels = {}
        for name in CHANNEL_NAMES[self.vehicle.drive]:
            usual = SERVO if name == "steering" else THRUSTER if name.startswith("thruster") else MOTOR
            with located(f"outputs.{name}"):
                channels[name] = Output.model_validate(usual.model_dump() | self.outputs.get(name, {}))
        return channels

    @property
    def lens(self) -> Camera | None:
        return (self.camera and self.camera.calibration) or self.vehicle.camera


def load_robot(name: str) -> Robot:
    """An example by name, or a TOML file. Paths in the file start from its folder."""
    examples = {path.stem: path for path in sorted(EXAMPLES.glob("*.toml"))}
    path = examples.get(name) or named_file("robot", name, examples)
    if path.suffix == ".json":  # as a bundle holds it
        with located(path):
            return Robot.model_validate_json(path.read_bytes())
    settings = _read_settings(path)
    with located(path):
        return Robot.model_validate(settings)


def _read_settings(path: Path) -> dict[str, Any]:
    """The file's table, with its policy located and its vehicle loaded."""
    table = read_toml(path)
    if (number := table.pop("format", ROBOT_FORMAT)) != ROBOT_FORMAT:
        raise UserError(f"{path} has robot format {number!r}; upgrade Tiller, which reads {ROBOT_FORMAT}")
    if isinstance(policy := table.get("policy"), str):
        built_in = policy in CLASSICAL or policy in shipped_files()
        table["policy"] = policy if built_in else _beside(path, policy)
    if isinstance(vehicle := table.get("vehicle"), str):
        built_in = vehicle.lower() in preset_files()
        with located(path):
            vehicle = load_vehicle(vehicle if built_in else _beside(path, vehicle)).model_dump()
    if isinstance(vehicle, dict):
        measured = {"wheel_track_m": table.pop("wheel_track_m")} if "wheel_track_m" in table else {}
        table["vehicle"] = vehicle_from_table(vehicle | measured, path)
    return table


def _beside(path: Path, name: str) -> str:
    return str(path.absolute().parent / Path(name).expanduser())


def fingerprint(vehicle: Vehicle) -> int:
    """The board reports this, and arms only for a host that quotes it."""
    return zlib.crc32(json.dumps(vehicle.model_dump(include=FIRMWARE_FIELDS), sort_keys=True).encode())


def check_policy(robot: Robot, interface: Interface) -> None:
    """Refuse a policy that was trained for another vehicle, or for sensors that this one lacks."""
    trained, declared = (it.model_dump(exclude=MEASURED_FIELDS) for it in (interface.vehicle, robot.vehicle))
    if differences := [name for name in trained if trained[name] != declared[name]]:
        raise UserError(
            f"{robot.policy} was trained for the vehicle {interface.vehicle.name}, and the robot file's "
            f"{robot.vehicle.name} differs in {', '.join(differences)}"
        )
    if needs_camera(interface) and not (robot.camera and robot.lens):
        raise UserError(f"{robot.policy} reads a camera, and the robot file has no [camera]")


def needs_camera(interface: Interface) -> bool:
    return interface.task != "navigate" or "image" in interface.observation
