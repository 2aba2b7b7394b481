"""`make deploy-pi`: bundle a robot's loop and policy, and install them on its computer over ssh."""

import importlib.metadata
import shutil
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.hardware.console import ssh_command
from tiller.hardware.drivers.kinds import KINDS
from tiller.hardware.runtime.choice import Choice, open_mission
from tiller.hardware.runtime.robot import Robot
from tiller.policies import load_driver
from tiller.policies.file import PolicyFile

PACKAGES = ("common", "envs", "hardware", "policies")
LEFT_BEHIND = shutil.ignore_patterns("__pycache__", "rig", "shipped", "recordings")
RUNTIME = ("gymnasium", "numpy", "onnxruntime", "pydantic", "tyro")  # each device adds its own
LAUNCHER = """#!/bin/sh
# Runs this release's deploy loop, with any of its flags.
here=$(dirname "$(readlink -f "$0")")
module=deploy_car
if [ "$1" = --self-test ]; then module=checks.selftest; shift
else set -- --logs "$here/../../drives" "$@"; fi
export PYTHONPATH="$here/lib${{PYTHONPATH:+:$PYTHONPATH}}"
exec "$here/venv/bin/python" -P -m "tiller.hardware.$module" --robot "$here/robot.json" {policy} "$@"
"""
UNPACK = """set -e
bundle=$(mktemp -d)
trap 'rm -rf "$bundle"' EXIT
tar -xzmf - --no-same-owner -C "$bundle"
python3 -I "$bundle/lib/tiller/hardware/install/on_vehicle.py" "$bundle"
"""


@dataclass(frozen=True)
class Args(Choice):
    pi: str
    """user@host, or a host of your ssh configuration."""


def write_bundle(robot: Robot, folder: Path) -> None:
    """Refuses whatever the loop itself would refuse."""
    if robot.base.kind == "ros":
        raise UserError("a ROS robot's loop runs in its own ROS environment; see docs/ros2.md")
    mission = open_mission(robot)
    for package in PACKAGES:
        source = importlib.import_module(f"tiller.{package}").__path__[0]
        shutil.copytree(source, folder / "lib" / "tiller" / package, ignore=LEFT_BEHIND)
    policy, policy_flag = load_driver(robot.policy, mission.robot.task, robot.vehicle), ""
    if isinstance(policy, PolicyFile):
        shutil.copyfile(policy.path, folder / "policy.onnx")
        policy_flag = '--policy "$here/policy.onnx"'
    (folder / "robot.json").write_text(_with_files(robot, folder).model_dump_json(indent=2), encoding="utf-8")
    needed = {*RUNTIME, *(name for device in mission.devices for name in device.packages)}
    (folder / "requirements.txt").write_text("".join(f"{_pinned(name)}\n" for name in sorted(needed)))
    (folder / "drive").write_text(LAUNCHER.format(policy=policy_flag))
    (folder / "drive").chmod(0o755)


def _with_files(robot: Robot, folder: Path) -> Robot:
    """Copies the files that the robot's sections name, and gives the robot that names the copies."""
    for section in KINDS:
        if settings := getattr(robot, section):
            copies = {key: f"{section}-{key}-{Path(name).name}" for key, name in settings.files().items()}
            for key, copy in copies.items():
                shutil.copyfile(getattr(settings, key), folder / copy)
            robot = robot.changed(**{section: settings.model_copy(update=copies)})
    return robot


def _pinned(name: str) -> str:
    """To this computer's version, if it has one: a laptop need not have a Pi's libraries."""
    try:
        return f"{name}=={importlib.metadata.version(name)}"
    except importlib.metadata.PackageNotFoundError:
        return name


def main(args: Args) -> None:
    robot = args.load()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as archive:
        write_bundle(robot, Path(folder))
        with tarfile.open(fileobj=archive, mode="w:gz") as bundle:
            bundle.add(folder, arcname=".")
        print(f"sending {robot.policy} for {robot.vehicle.name}: {archive.tell() // 1000} kB", flush=True)
        archive.seek(0)
        if subprocess.run(ssh_command(args.pi, "sh", "-c", UNPACK), stdin=archive).returncode:
            raise UserError(f"the deploy to {args.pi} failed")
    print(f"It is running, disarmed. To drive: python hardware/console.py {args.pi}")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
