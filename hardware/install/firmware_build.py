"""Build the firmware for a robot, with its numbers taken from the vehicle's record, and flash it."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from tiller.common.errors import UserError, reported
from tiller.common.files import write_text
from tiller.common.flags import parse
from tiller.envs.physics.tracking import tracking_gains
from tiller.envs.physics.vessel import hull_of
from tiller.envs.vehicles import Vehicle
from tiller.hardware.drivers.stm32_protocol import CHANNELS, fingerprint
from tiller.hardware.runtime.robot import load_robot

SOURCES = Path(__file__).resolve().parents[2] / "firmware"
BUILDS = SOURCES.parent / "build" / "firmware"
FLASH_ADDRESS = "0x08000000"
LIMITS = (
    "max_speed_mps",
    "max_reverse_mps",
    "max_turn_radps",
    "wheel_track_m",
    "steering_lock_rad",
)


@dataclass(frozen=True)
class Args:
    robot: tuple[str, ...] = ("usv", "picar", "duckiebot")
    """Robot files, or the names of examples."""
    crystal_mhz: Annotated[int, Field(ge=0, le=26)] = 0
    """The board's crystal. 0 uses the chip's own oscillator, which is good to 1% at room temperature."""
    flash: bool = False
    """Write the image through an ST-Link."""


def vehicle_source(vehicle: Vehicle, crystal_mhz: int = 0) -> str:
    vehicle.check_units()
    if vehicle.drive == "differential" and not vehicle.wheel_track_m:
        raise UserError(f"the firmware needs wheel_track_m, and the vehicle {vehicle.name} has none")
    fields = {"fingerprint": f"{fingerprint(vehicle)}u", "drive": f"DRIVE_{vehicle.drive.upper()}"}
    fields |= {name: _literal(getattr(vehicle, name)) for name in LIMITS}
    if vehicle.drive == "thrusters":
        fields |= {f"gains.{name}": _literal(value) for name, value in _gains(vehicle).items()}
    return (
        '/* Generated from the vehicle file. */\n#include "vehicle.h"\n\n'
        f"const uint32_t CRYSTAL_MHZ = {crystal_mhz};\nconst Vehicle VEHICLE = {{\n"
        + "".join(f"    .{name} = {value},\n" for name, value in fields.items())
        + "};\n"
    )


def _gains(vehicle: Vehicle) -> dict[str, Any]:
    """The fields of `Gains` in firmware/core/vehicle.h."""
    if not 0 < (count := len(hull_of(vehicle).thrusters)) <= CHANNELS:
        raise UserError(f"the board drives 2 to {CHANNELS} thrusters, and {vehicle.name} lists {count}")
    gains = tracking_gains(vehicle)[0]
    fields = {name: gains[name] for name in gains.dtype.names if name not in ("thrusters", "layout")}
    return fields | {"allocation": gains["allocation"][:CHANNELS]}


def _literal(value: Any) -> str:
    return "{" + ", ".join(map(_literal, value)) + "}" if np.ndim(value) else f"{np.float32(value):.8e}f"


def build(vehicle: Vehicle, image: str = "tiller.bin", crystal_mhz: int = 0) -> Path:
    """`image` is a target of firmware/Makefile: tiller.bin, tiller.elf, qemu.elf or native."""
    if not SOURCES.is_dir():
        raise UserError("the firmware's sources come with a clone of Tiller, and not with its wheel")
    if image != "native":
        require("arm-none-eabi-gcc", "gcc-arm-none-eabi libnewlib-arm-none-eabi")
    folder = BUILDS / f"{vehicle.drive}-{fingerprint(vehicle):08x}"
    source, text = folder / "vehicle.c", vehicle_source(vehicle, crystal_mhz)
    if not source.exists() or source.read_text() != text:
        write_text(source, text)
    out = Path("..") / folder.relative_to(SOURCES.parent)  # make cannot take a path with a space in it
    if subprocess.run(["make", "--silent", f"OUT={out}", out / image], cwd=SOURCES).returncode:
        raise UserError(f"the firmware for {vehicle.name} did not compile")
    return folder / image


def flash(image: Path) -> None:
    """A chip whose present firmware sleeps with its debug port off answers only while NRST holds it."""
    require("st-flash", "stlink-tools")
    for how in ([], ["--connect-under-reset"]):
        if not subprocess.run(["st-flash", *how, "--reset", "write", image, FLASH_ADDRESS]).returncode:
            return
    raise UserError("st-flash could not write the image; is the ST-Link plugged in, and wired to NRST?")


def require(program: str, packages: str) -> None:
    if not shutil.which(program):
        raise UserError(f"{program} is not installed; on Debian: sudo apt install {packages}")


def main(args: Args) -> None:
    if args.flash and len(args.robot) != 1:
        raise UserError("name the one robot to flash: make flash ROBOT=my-robot.toml")
    if 0 < args.crystal_mhz < 4:
        raise UserError(f"--crystal-mhz {args.crystal_mhz}: the chip takes 4 to 26")
    for name in args.robot:
        image = build(load_robot(name).vehicle, crystal_mhz=args.crystal_mhz)
        print(f"{name}: {image} ({image.stat().st_size} bytes), and tiller.elf beside it", flush=True)
        if args.flash:
            flash(image)


if __name__ == "__main__":
    with reported():
        main(parse(Args))
