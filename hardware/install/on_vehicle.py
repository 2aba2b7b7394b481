"""Installs an unpacked bundle on the vehicle's computer. deploy_pi.py runs this there.

It uses only the standard library, and syntax old enough to tell an old Python that it is too old.
The running release is not touched until the new one has passed its self-test.
"""

import fcntl
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

OLDEST_PYTHON = (3, 11)
HOME = Path.home() / ".local/share/tiller"
CURRENT = HOME / "current"
COMMAND = Path.home() / ".local/bin/tiller-drive"
UNIT_FILE = Path.home() / ".config/systemd/user/tiller.service"
UNIT = """[Unit]
Description=Tiller's deploy loop, which starts disarmed

[Service]
Type=notify
ExecStart=%h/.local/share/tiller/current/drive --service
Restart=on-failure
RestartSec=5

[Install]
WantedBy=default.target
"""


def succeeds(*command: object) -> bool:
    words = [str(word) for word in command]
    return bool(shutil.which(words[0])) and not subprocess.run(words).returncode


def run(failure: str, *command: object) -> None:
    if not succeeds(*command):
        sys.exit(f"error: {failure}")


def refuse_old_systems() -> None:
    # 32-bit Raspberry Pi OS boots a 64-bit kernel, so the machine's name alone does not tell.
    bits, machine = (subprocess.getoutput(command) for command in ("getconf LONG_BIT", "uname -m"))
    if bits == "32" or machine.startswith("armv"):
        sys.exit("error: this system is 32-bit, and ONNX Runtime has no build for it; install a 64-bit OS")
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"error: python3 here is {sys.version.split()[0]}, and Tiller needs 3.11 or newer")


def environment_for(requirements: Path) -> Path:
    """Releases with the same requirements share one, and nothing is ever installed into a finished one."""
    venv = HOME / "venvs" / hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:12]
    if not (venv / "finished").exists():
        print("installing the runtime's packages", flush=True)
        # Blind to apt's packages, whose needs pip would check and complain of.
        create = sys.executable, "-m", "venv", "--clear"
        run("no virtual environment could be made: sudo apt install python3-venv", *create, venv)
        install = venv / "bin/python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
        run("pip failed; is this computer online?", *install, "--only-binary=:all:", "-r", requirements)
        (venv / "finished").touch()
    return venv


def point(link: Path, target: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    scratch = link.with_name(f".{link.name}.new")
    if scratch.is_symlink():
        scratch.unlink()
    scratch.symlink_to(target)
    scratch.replace(link)


def switch_to(release: Path) -> None:
    previous = CURRENT.resolve() if CURRENT.exists() else None
    systemctl = "systemctl", "--user"
    UNIT_FILE.parent.mkdir(parents=True, exist_ok=True)
    UNIT_FILE.write_text(UNIT)
    run("systemd has no manager for this user", *systemctl, "daemon-reload")
    os.sync()  # vehicles are switched off by pulling the battery
    try:
        point(CURRENT, release)
        run("the loop did not start; see: journalctl --user-unit tiller", *systemctl, "restart", "tiller")
        run("the service could not be enabled", *systemctl, "--quiet", "enable", "tiller")
    except BaseException:
        if previous:
            point(CURRENT, previous)
        else:
            CURRENT.unlink()
        succeeds(*systemctl, "restart" if previous else "stop", "tiller")
        raise
    point(COMMAND, CURRENT / "drive")
    if not succeeds("loginctl", "enable-linger"):
        print("to have it start at boot, run this there once: sudo loginctl enable-linger $USER")


def remove_unused() -> None:
    for folder in (*HOME.glob("releases/*"), *HOME.glob("venvs/*")):
        if folder.resolve() not in (CURRENT.resolve(), (CURRENT / "venv").resolve()):
            shutil.rmtree(folder)


def install(bundle: Path) -> None:
    refuse_old_systems()
    (HOME / "releases").mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            release = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=HOME / "releases"))
            shutil.copytree(bundle, release, dirs_exist_ok=True)
            (release / "venv").symlink_to(environment_for(release / "requirements.txt"))
            run("the self-test failed, so nothing was changed", release / "drive", "--self-test")
            switch_to(release)
        finally:
            remove_unused()


if __name__ == "__main__":
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("error: the deploy was interrupted"))
    install(Path(sys.argv[1]))
