"""`make emulate-pi`: a bundle's self-test on Debian's aarch64 Python, as a Raspberry Pi 4's Cortex-A72.

It needs a Debian 12 host. Packages are unpacked under build/, and none is installed on the host.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.hardware.install.deploy_pi import write_bundle
from tiller.hardware.install.firmware_build import BUILDS, require
from tiller.hardware.runtime.choice import Choice

FOLDER = BUILDS.with_name("aarch64")
PYTHON = "3.11"
PLATFORMS = ("manylinux2014_aarch64", "manylinux_2_28_aarch64")
TOLERANCE = 0.02
# ONNX Runtime reads this file, and crashes on the host's.
CORE = "processor\t: {}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
CORE += "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"


def output_of(*command: object, **variables: object) -> str:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run([str(word) for word in command], env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise UserError(f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def system_root() -> Path:
    root, apt = FOLDER / "root", FOLDER / "apt"
    if (root / "proc/cpuinfo").exists():
        return root
    for needed in ("lists/partial", "archives/partial"):
        (apt / needed).mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State::status": apt / "status",
    }
    settings |= {"Dir::State": apt, "Dir::Cache": apt}
    apt_get = "apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())
    output_of(*apt_get, "update")
    output_of(
        *apt_get, "install", "--download-only", "--no-install-recommends", f"python{PYTHON}", "libstdc++6"
    )
    for package in apt.glob("archives/*.deb"):
        output_of("dpkg-deb", "--extract", package, root)
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(CORE.format(core) for core in range(os.cpu_count() or 1)))
    return root


def packages_for(requirements: Path) -> Path:
    """Exactly what the bundle asks for, so that a missing requirement shows."""
    target = FOLDER / hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]
    if not (target / "finished").exists():
        wheels = (
            "--only-binary=:all:",
            f"--python-version={PYTHON}",
            *(f"--platform={it}" for it in PLATFORMS),
        )
        pip = sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile"
        output_of(*pip, *wheels, "--target", target, "-r", requirements)
        (target / "finished").touch()
    return target


def main(choice: Choice) -> None:
    require("qemu-aarch64-static", "qemu-user-static")
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder)
        write_bundle(choice.load(), bundle)
        root, packages = system_root(), packages_for(bundle / "requirements.txt")
        test: list[object] = ["-P", "-m", "tiller.hardware.checks.selftest", "--robot", bundle / "robot.json"]
        test += ["--policy", bundle / "policy.onnx"] if (bundle / "policy.onnx").exists() else []
        arm = "qemu-aarch64-static", "-cpu", "cortex-a72", "-L", root, root / f"usr/bin/python{PYTHON}"
        there = output_of(*arm, *test, PYTHONHOME=root / "usr", PYTHONPATH=f"{bundle / 'lib'}:{packages}")
        here = output_of(sys.executable, *test)
    commands = [np.array(text.rpartition("command")[2].split(), float) for text in (there, here)]
    print(f"the self-test passed on a Cortex-A72, with the command {commands[0]}; here it is {commands[1]}")
    if not np.allclose(commands[0], commands[1], TOLERANCE, TOLERANCE):
        raise UserError("the two processors disagree")


if __name__ == "__main__":
    with reported():
        main(parse(Choice))
