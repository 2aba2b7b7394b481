"""The keys that several sections of the robot file share. A device's own keys are in its file."""

import math
from pathlib import Path
from typing import Annotated, get_args, get_type_hints

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from tiller.common.flags import Fraction
from tiller.envs.core.arrays import Array
from tiller.envs.core.spec import Spec
from tiller.envs.vehicles import Camera

Baud = Annotated[int, Field(gt=0, le=12_000_000)]


def _from_robot_file(name: str, field: ValidationInfo) -> str:
    return str(field.context["folder"] / Path(name).expanduser()) if field.context and name else name


# A file that the robot file names, from its own folder. `make deploy-pi` takes it along.
FileName = Annotated[str, AfterValidator(_from_robot_file)]


class Setting(Spec):
    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_one(cls, value: object, field: ValidationInfo) -> object:
        if isinstance(value, bool) and cls.model_fields[str(field.field_name)].annotation is not bool:
            raise ValueError(f"it cannot be {str(value).lower()}")
        return value


class PartSettings(Setting):
    kind: str = ""

    def files(self) -> dict[str, str]:
        """Its keys that name a file."""
        hints = get_type_hints(type(self), include_extras=True)
        return {key: name for key, name in self if name and FileName in (hints[key], *get_args(hints[key]))}


class SerialSettings(PartSettings):
    port: str
    baud: Baud = 115200


class ScannerSettings(PartSettings):
    yaw_deg: float | None = None  # None is that of the vehicle's lidar
    upside_down: bool = False
    min_returns: Fraction = 0.02  # a scan with a smaller share of valid beams is blind

    def in_vehicle_frame(self, angles: Array, usual_yaw_deg: float = 0.0) -> Array:
        yaw_deg = usual_yaw_deg if self.yaw_deg is None else self.yaw_deg
        return math.radians(yaw_deg % 360) + (-angles if self.upside_down else angles)


class SerialScannerSettings(ScannerSettings, SerialSettings):
    pass


class CameraSettings(Setting):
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
