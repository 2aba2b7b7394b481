"""The pinned environment that has rclpy, for tests: python hardware/rig/ros/environment.py builds it.

Its wheels restart every Python that is run in it, so it is kept apart from the project's own.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tiller.common.errors import UserError, reported

ROOT = Path(__file__).resolve().parents[3]
PINS = Path(__file__).with_name("requirements.txt")
FOLDER = Path(os.environ.get("TILLER_ROS_VENV") or ROOT / "build" / "ros-venv")
PYTHON, INSTALLED = FOLDER / "bin" / "python", FOLDER / "installed.txt"
JAZZY_PYTHON = "3.12"
# DDS discovers its peers by multicast and through /dev/shm, so it gets a network with only loopback, and a
# /dev/shm of its own. Whatever runs in there ends with the first process.
ISOLATED = (
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c"),
    'PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && mount -t tmpfs tmpfs /dev/shm && exec "$@"',
    "sh",
)


def is_built() -> bool:
    return INSTALLED.is_file() and INSTALLED.read_text() == PINS.read_text()


def can_isolate() -> bool:
    return (
        bool(shutil.which("unshare"))
        and not subprocess.run([*ISOLATED, "true"], capture_output=True).returncode
    )


def build() -> None:
    if not can_isolate():
        raise UserError(
            "ROS runs here only in a network namespace; that needs unshare, ip and user namespaces"
        )
    if is_built():
        return
    print(f"installing rclpy in {FOLDER}", flush=True)
    jazzy = shutil.which(f"python{JAZZY_PYTHON}")
    environment = os.environ | {"PYENV_VERSION": JAZZY_PYTHON}  # or pyenv's python3.12 would refuse to run
    steps = (
        [jazzy or sys.executable, "-m", "venv", FOLDER],
        [PYTHON, "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", PINS],
    )
    for step in steps:
        if (
            done := subprocess.run([*map(str, step)], env=environment, capture_output=True, text=True)
        ).returncode:
            raise UserError(f"rclpy could not be installed: {done.stderr.strip().splitlines()[-1]}")
    shutil.copyfile(PINS, INSTALLED)


if __name__ == "__main__":
    with reported():
        build()
