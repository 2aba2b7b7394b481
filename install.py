"""`make setup`: a virtual environment with the tested versions. Without make: python install.py [FOLDER]

It uses only the standard library, and syntax old enough to tell an old Python that it is too old.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# Where every pin of requirements.txt has a wheel. ONNX Runtime has none for a later Python.
PYTHON = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
OLDEST_SYSTEMS = {
    "Linux x86_64": (2, 28),
    "Linux aarch64": (2, 28),
    "Darwin arm64": (14,),
    "Windows AMD64": (),
}
SYSTEMS = "64-bit Linux with glibc 2.28+ on x86-64 or Arm, macOS 14+ on Apple silicon, or Windows x64"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PATIENCE_S = 10
BOX2D, BOX2D_TOOLS = "box2d-py==2.3.8", ["swig==4.5.1", "setuptools"]


def refuse_unsupported() -> None:
    if ".".join(map(str, sys.version_info[:2])) != PYTHON:
        sys.exit(
            f"error: Tiller installs on Python {PYTHON}, not {platform.python_version()}; "
            f"choose it, as in make setup PYTHON=python{PYTHON}, or on Windows py -{PYTHON} install.py"
        )
    system = f"{platform.system()} {platform.machine()}"
    release = platform.mac_ver()[0] or platform.libc_ver()[1]
    oldest = OLDEST_SYSTEMS.get(system)
    bits = 64 if sys.maxsize > 2**32 else 32  # 32-bit Raspberry Pi OS boots a 64-bit kernel
    if oldest is None or bits == 32 or tuple(map(int, re.findall(r"\d+", release))) < oldest:
        sys.exit(f"error: Tiller installs on {SYSTEMS}; this is {bits}-bit {system} {release}".rstrip())


def has_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and not subprocess.run([tool, "-L"], capture_output=True).returncode


def install_cpu_torch(install: "list[str]", pin: str, index: str) -> None:
    """PyPI's build for Linux brings 2.7 GB of CUDA. It is left to requirements.txt if this fails."""
    alone = [*install, "--no-deps", pin]
    if not subprocess.run([*alone, "--no-index"], capture_output=True).returncode:
        return  # it is installed, or in a folder of wheels that pip knows
    if subprocess.run([*alone, "--index-url", index, "--retries=0", f"--timeout={PATIENCE_S}"]).returncode:
        print(f"{index} gave no {pin}, so it comes from pip's usual index, perhaps with CUDA", flush=True)


def build_box2d(install: "list[str]") -> None:
    """It has no wheel, and does not declare that it needs SWIG. Only the car's hard physics uses it."""
    path = os.pathsep.join([str(Path(install[0]).parent), os.environ.get("PATH", "")])
    for step in (BOX2D_TOOLS, ["--no-build-isolation", BOX2D]):
        if subprocess.run([*install, *step], env=dict(os.environ, PATH=path)).returncode:
            print("Box2D could not be built, so the car cannot be trained or tested; see docs/install.md")
            return


def main(folder: Path) -> None:
    refuse_unsupported()
    if subprocess.run([sys.executable, "-m", "venv", folder]).returncode:
        sys.exit(1)  # it has said why, and on Debian what to install
    python = folder.resolve() / ("Scripts" if os.name == "nt" else "bin") / "python"
    install = [str(python), "-m", "pip", "install"]
    index = os.environ.get("TORCH_INDEX", CPU_INDEX)
    if index and platform.system() == "Linux" and not has_nvidia_gpu():
        (pin,) = re.findall(r"(?m)^torch==\S+", (ROOT / "requirements.txt").read_text(encoding="utf-8"))
        install_cpu_torch(install, pin, index)
    if subprocess.run([*install, "-r", "requirements.txt"], cwd=ROOT).returncode:
        sys.exit(1)
    build_box2d(install)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / ".venv")
