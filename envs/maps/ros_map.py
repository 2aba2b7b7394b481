"""ROS map_server maps: a YAML file that names an image."""

import difflib
import os
import sys
import warnings
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal, Self

import numpy as np
from PIL import Image
from pydantic import BeforeValidator, Field, model_validator

from tiller.common.errors import UserError, located
from tiller.common.flags import Fraction
from tiller.common.toml_file import ANY_CASE, lower_keys
from tiller.common.yaml_file import read_yaml
from tiller.envs.core.arrays import Array
from tiller.envs.core.spec import Spec
from tiller.envs.maps.floor import MAX_COORDINATE_M, Floor, outline

MAX_CELLS = 12_000 * 12_000
IMAGE_FORMATS = ("PPM", "PNG", "BMP", "JPEG")  # Pillow's PPM reads PGM
STRIP_CELLS = 1 << 22
UNKNOWN_SHADE = 205 / 255  # what map_saver writes
UNKNOWN_SPREAD = 3.5 / 255  # that an editor or a JPEG may move it
NEAR_MISS = 0.8  # the likeness of a mistyped key

Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
# map_saver writes nan for the yaw of a map whose orientation was never set.
Yaw = Annotated[float, BeforeValidator(lambda yaw: 0 if str(yaw).lower().lstrip("+-.") == "nan" else yaw)]


class MapFile(Spec):
    image: str
    resolution: Annotated[float, Field(ge=0.001, le=5)]
    origin: tuple[Coordinate, Coordinate, Yaw]
    negate: bool
    occupied_thresh: Fraction
    free_thresh: Fraction
    mode: Annotated[Literal["trinary", "scale", "raw"], ANY_CASE] = "trinary"

    @model_validator(mode="after")
    def _check_thresholds(self) -> Self:
        if self.free_thresh > self.occupied_thresh:
            raise ValueError("free_thresh must not exceed occupied_thresh")
        return self

    def is_free(self, shade: Array) -> Array:
        """For shades from 0, black, to 1."""
        if self.mode == "raw":  # the value is a percentage
            return np.asarray(np.round(shade * 255) <= 100 * self.free_thresh + 1e-9)
        free = (shade if self.negate else 1 - shade) <= self.free_thresh + 1e-9
        # ROS 2 saves a free_thresh that frees the very grey which it writes for the unknown.
        unknown = np.abs((1 - shade if self.negate else shade) - UNKNOWN_SHADE) < UNKNOWN_SPREAD
        return np.asarray(free & ~unknown)


def read_ros_map(path: Path) -> Floor:
    """Whatever is not known to be free is solid."""
    content = read_yaml(path)
    with located(path):
        if not isinstance(content, dict):
            raise UserError("a map has keys such as image, resolution and origin")
        described = MapFile.model_validate(_own_keys(lower_keys(content)))
        image = _image_file(path.parent, described.image)
        x, y, yaw = described.origin
        try:
            free = _free_cells(image, described)[::-1]
            segments = outline(free, complex(x, y), described.resolution, yaw)
        except (OSError, ValueError, SyntaxError) as error:  # Pillow raises all three for a damaged file
            raise UserError(f"the image {image}: {error}") from None
        if not len(segments):
            raise UserError(f"no cell of {image} is free; check negate and free_thresh")
    if np.concatenate([free[0], free[-1], free[:, 0], free[:, -1]]).mean() < 0.5:
        return Floor(segments)
    middles = (segments[:, :2] + segments[:, 2:]) @ (0.5, 0.5j)
    cells = (middles - complex(x, y)) / (described.resolution * np.exp(1j * yaw))
    inset = np.minimum.reduce(
        [cells.real, cells.imag, free.shape[1] - cells.real, free.shape[0] - cells.imag]
    )
    return Floor(segments, walls=segments[inset > 0.25])


def _own_keys(content: dict[str, Any]) -> dict[str, Any]:
    """Other programs add keys of their own. One that is nearly a key which the file lacks is a slip."""
    lacking = [key for key in MapFile.model_fields if key not in content]
    for key in content.keys() - MapFile.model_fields.keys():
        for meant in difflib.get_close_matches(key, lacking, 1, NEAR_MISS if len(key) > 4 else 0.75):
            raise UserError(f"{key}: unknown key; is it {meant}?")
    return {key: value for key, value in content.items() if key in MapFile.model_fields}


def _image_file(folder: Path, name: str) -> Path:
    """A map that was moved still names its image's old place."""
    named, beside = folder / name.strip(), folder / PureWindowsPath(name.strip()).name
    if os.path.isfile(named) or not os.path.isfile(beside):  # noqa: PTH113 (it may be in another's home)
        return named
    print(f"There is no {name}; using {beside}", file=sys.stderr)
    return beside


def _free_cells(path: Path, described: MapFile) -> Array:
    if not path.is_file():
        raise UserError("no such file")
    too_large = UserError(f"it has more than {MAX_CELLS:,} cells")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=IMAGE_FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    with image:
        if image.width * image.height > MAX_CELLS:
            raise too_large
        free = np.empty((image.height, image.width), np.bool_)
        rows = max(STRIP_CELLS // image.width, 1)
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            free[top : top + rows] = _classify(strip, described)
    return free


def _classify(image: Image.Image, described: MapFile) -> Array:
    if image.mode.startswith("I"):
        return np.asarray(described.is_free(np.linspace(0, 1, 1 << 16))[np.asarray(image)])
    if image.mode == "L" and not image.has_transparency_data:
        return np.asarray(described.is_free(np.arange(256) / 255)[np.asarray(image)])
    red, green, blue, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
    by_total = described.is_free(np.arange(3 * 255 + 1) / (3 * 255))
    return np.asarray(by_total[red.astype(np.uint16) + green + blue] & (alpha == 255))
