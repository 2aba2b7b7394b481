"""The robot file: which vehicle this is, where its devices are plugged in, and how they are mounted."""

import math
from pathlib import Path
from typing import Annotated, Any, Self, get_type_hints

from pydantic import Field, PositiveFloat, SerializeAsAny, ValidationError, ValidationInfo, model_validator

from tiller.common.errors import UserError, describe, located
from tiller.common.files import named_file
from tiller.common.toml_file import ANY_CASE, read_toml
from tiller.envs.core.spec import Spec
from tiller.envs.interface import Rate
from tiller.envs.maps.goals import as_points
from tiller.envs.navigate.options import goal_radius_m
from tiller.envs.vehicles import Camera, Vehicle, load_vehicle, preset_files, vehicle_from_table
from tiller.hardware.drivers.kinds import KINDS, driver
from tiller.hardware.drivers.settings import CameraSettings, PartSettings, ScannerSettings, Setting
from tiller.hardware.drivers.stm32_protocol import CHANNELS, MAX_TRIM_US, NEUTRAL_US
from tiller.hardware.runtime.fence import Fence
from tiller.policies.pilot import CLASSICAL, shipped_files

ROBOT_FORMAT = 1
EXAMPLES = Path(__file__).parents[1] / "robots"
# Format 1 first named these two sections after their default devices, and such files still open.
DEVICE_SECTIONS = {"base": "board", "localizer": "uwb"}

Point = tuple[float, float]


class Output(Spec):
    """A level of -1 to 1 becomes a pulse of centre + deadband + level x span."""

    centre_us: Annotated[int, Field(ge=NEUTRAL_US - MAX_TRIM_US, le=NEUTRAL_US + MAX_TRIM_US)] = NEUTRAL_US
    span_us: Annotated[int, Field(ge=-500, le=500)]
    deadband_us: Annotated[int, Field(ge=0, le=100)] = 25

    def pulse_us(self, level: float) -> float:
        offset_us = level * self.span_us
        return self.centre_us + offset_us + (math.copysign(self.deadband_us, offset_us) if level else 0)

    def level(self, pulse_us: float) -> float:
        offset_us = pulse_us - self.centre_us
        return math.copysign(max(abs(offset_us) - self.deadband_us, 0), offset_us) / self.span_us


THRUSTER = Output(span_us=375)
SERVO = Output(span_us=400, deadband_us=0)
MOTOR = Output(span_us=100)  # gentle, since full throttle on a hobby car is many times any speed cap


class Robot(Setting):
    vehicle: Vehicle
    policy: str
    task: str | None = None  # only a classical controller needs telling
    rate_hz: Rate | None = None
    speed_cap_mps: PositiveFloat = 0.5
    cruise_mps: PositiveFloat = 0.75
    tape: Annotated[str, ANY_CASE] = "red"
    fence: tuple[Point, ...] = ()
    waypoints: tuple[Point, ...] = ()
    goal_radius_m: PositiveFloat | None = None
    base: SerializeAsAny[PartSettings]
    lidar: SerializeAsAny[ScannerSettings] | None = None
    localizer: SerializeAsAny[PartSettings] | None = None
    goals: SerializeAsAny[PartSettings]
    camera: CameraSettings | None = None
    outputs: dict[str, dict[str, int]] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _read_sections(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        table, usual = dict(table), {"goals": "waypoints"}
        for name in KINDS:
            given = [it for it in (name, DEVICE_SECTIONS.get(name)) if it and table.get(it) is not None]
            if len(given) > 1:
                raise ValueError(f"[{given[1]}] is a [{name}], and there can be only one")
            typed_as = given[0] if given else name
            section = table.pop(typed_as, None) if given else {} if name in usual else None
            table.pop(DEVICE_SECTIONS.get(name), None)
            if section is not None:
                table[name] = _section(name, typed_as, section, usual.get(name), info.context)
                if name == "base":
                    usual |= driver(name, table[name].kind).companions
        return table

    @model_validator(mode="after")
    def _check_fence_and_outputs(self) -> Self:
        if 0 < len(self.fence) < 3:
            raise ValueError("fence: it needs three or more corners")
        names = self._channel_names()
        if unknown := sorted(self.outputs.keys() - names):
            raise ValueError(f"outputs.{unknown[0]}: this vehicle's outputs are {', '.join(names)}")
        for name, output in self.channels().items():
            if not output.span_us:
                raise ValueError(f"outputs.{name}: span_us cannot be 0")
            if self.base.kind == "stm32" and name != "steering" and output.centre_us != NEUTRAL_US:
                raise ValueError(f"outputs.{name}: a motor rests at {NEUTRAL_US}; calibrate its controller")
        return self

    def changed(self, **settings: Any) -> Self:
        """A copy with these settings in place of the file's. One that is None is left as it was."""
        return self.model_copy(update={name: value for name, value in settings.items() if value is not None})

    def channels(self) -> dict[str, Output]:
        """In the order of the board's pins."""
        channels = {}
        for name in self._channel_names():
            usual = SERVO if name == "steering" else THRUSTER if name.startswith("thruster") else MOTOR
            with located(f"outputs.{name}"):
                channels[name] = Output.model_validate(usual.model_dump() | self.outputs.get(name, {}))
        return channels

    @property
    def lens(self) -> Camera | None:
        return (self.camera and self.camera.calibration) or self.vehicle.camera

    def allowed_area(self) -> Fence:
        return Fence([(as_points(self.fence), True)] if self.fence else [])

    @property
    def arrival_radius_m(self) -> float:
        return self.goal_radius_m or goal_radius_m(self.vehicle)

    def _channel_names(self) -> tuple[str, ...]:
        if self.vehicle.drive != "thrusters":
            return ("motor", "steering") if self.vehicle.steered else ("left", "right")
        count = len(self.vehicle.hull.thrusters) if self.vehicle.hull else CHANNELS
        return tuple(f"thruster{number + 1}" for number in range(count))


def load_robot(name: str) -> Robot:
    """An example by name, or a TOML file. Paths in the file start from its folder."""
    examples = {path.stem: path for path in sorted(EXAMPLES.glob("*.toml"))}
    path = examples.get(name) or named_file("robot", name, examples)
    context = {"folder": path.absolute().parent}
    if path.suffix == ".json":  # as a bundle holds it
        with located(path):
            return Robot.model_validate_json(path.read_bytes(), context=context)
    settings = _read_settings(path)
    with located(path):
        return Robot.model_validate(settings, context=context)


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


def _section(name: str, typed_as: str, table: Any, usual_kind: str | None, context: Any) -> PartSettings:
    """A part's keys, checked against those of its kind."""
    if isinstance(table, PartSettings):
        return table
    if not isinstance(table, dict):
        raise ValueError(f"{typed_as}: it must be a section, [{typed_as}], with kind = ... under it")
    kind = str(table.get("kind") or usual_kind or next(iter(KINDS[name]))).strip().lower()
    try:
        model: type[PartSettings] = get_type_hints(driver(name, kind))["settings"]
        return model.model_validate(table | {"kind": kind}, context=context)
    except ValidationError as error:
        joint = "." if error.errors()[0]["loc"] else ": "
        assumed = f" (with no kind it is {kind}; there are {', '.join(KINDS[name])})"
        hint = "" if table.get("kind") or typed_as != name else assumed
        raise ValueError(f"{typed_as}{joint}{describe(error)}{hint}") from None
    except ValueError as error:
        raise ValueError(f"{typed_as}: {error}") from None
