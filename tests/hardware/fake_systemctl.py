"""Stands in for `systemctl --user`: it really starts the unit's command, and waits for it to be ready."""

import configparser
import os
import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

home, verb = Path.home(), sys.argv[-2]
pid_file = home / "service.pid"
if verb in ("restart", "stop") and pid_file.exists():
    with suppress(psutil.NoSuchProcess):
        service = psutil.Process(int(pid_file.read_text()))
        service.terminate()
        while service.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)
    pid_file.unlink()
if verb == "restart":
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(home / ".config/systemd/user/tiller.service")
    (home / "notify").unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices, (home / "journal").open("a") as journal:
        notices.bind(str(home / "notify"))
        process = subprocess.Popen(
            unit["Service"]["ExecStart"].replace("%h", str(home)).split(),
            stdin=subprocess.DEVNULL,
            stdout=journal,
            stderr=journal,
            env=os.environ | {"NOTIFY_SOCKET": str(home / "notify")},
            start_new_session=True,
        )
        while not select.select([notices], [], [], 0.05)[0]:
            if process.poll() is not None:
                sys.exit("the service failed")
        pid_file.write_text(str(process.pid))
if verb == "enable":
    (home / "enabled").touch()
