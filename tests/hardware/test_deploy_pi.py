"""Against a real sshd on loopback, with its own keys, whose sessions get a home in a temporary folder."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.hardware.install import deploy_pi
from tiller.hardware.runtime.robot import EXAMPLES, load_robot

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the vehicle's computer runs Linux")


def write_script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture(scope="module")
def pi(needs, tmp_path_factory):
    """The home of the host `pi`. Its pip finds the requirements already met, so it needs no network."""
    needs("ssh", "sshd", "ssh-keygen")
    home = tmp_path_factory.mktemp("pi")
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    fake = Path(__file__).with_name("fake_systemctl.py")
    write_script(home / "bin/systemctl", f'HOME={home} exec {shlex.join([sys.executable, str(fake)])} "$@"')
    write_script(home / "bin/loginctl", "true")
    path = f"{home}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"
    variables = shlex.join([f"HOME={home}", f"PATH={path}", f"PYTHONPATH={Path(np.__file__).parents[1]}"])
    write_script(
        home / "session", f'cd {home}; exec env -i {variables} PIP_NO_INDEX=1 sh -c "$SSH_ORIGINAL_COMMAND"'
    )
    (home / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host_key\nAuthorizedKeysFile {home}/user_key.pub\n"
        f"ForceCommand {home}/session\nSetEnv HOME={home}\nPidFile none\nStrictModes no\nPermitUserRC no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n"
    )
    (home / "known_hosts").write_text(f"[127.0.0.1]:{port} {(home / 'host_key.pub').read_text()}")
    (home / "ssh_config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {home}/user_key\n"
        f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {home}/known_hosts\nBatchMode yes\n"
    )
    write_script(home / "client/ssh", f'exec {shutil.which("ssh")} -F {home}/ssh_config "$@"')
    command = [shutil.which("sshd") or "/usr/sbin/sshd", "-D", "-e", "-f", home / "sshd_config"]
    if os.geteuid() == 0 and not Path("/run/sshd").exists():  # root's sshd needs it, so it gets a private one
        command = [
            "unshare",
            "-m",
            "sh",
            "-c",
            'mount -t tmpfs none /run; mkdir /run/sshd; exec "$@"',
            "-",
            *command,
        ]
    robot = (
        (EXAMPLES / "usv.toml")
        .read_text()
        .replace("/dev/", f"{home}/")
        .replace('policy = "usv"', 'policy = "usv-lidar"')
    )
    (home / "boat.toml").write_text(robot)
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sshd,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            assert "Server listening" in sshd.stderr.readline()
            patch.setenv("PATH", str(home / "client"), prepend=":")
            patch.delenv("SSH_CONNECTION", raising=False)
            patch.delenv("SUDO_USER", raising=False)
            deploy(home)
            yield home
        finally:
            subprocess.run([home / "bin/systemctl", "stop", "tiller"])
            sshd.terminate()


def deploy(home, policy=None):
    deploy_pi.main(deploy_pi.Args("pi", robot=str(home / "boat.toml"), policy=policy))


def release(home):
    (only,) = home.glob(".local/share/tiller/releases/*")
    assert (home / ".local/share/tiller/current").resolve() == only
    return only


def running_release(home):
    words = Path(f"/proc/{(home / 'service.pid').read_text()}/cmdline").read_text().split("\0")
    return Path(words[words.index("--robot") + 1]).parent


def test_a_deploy_leaves_a_small_enabled_service_that_loads_nothing_heavy(pi):
    assert running_release(pi) == release(pi)
    assert (pi / "enabled").exists()
    assert not (release(pi) / "lib/tiller/hardware/rig").exists()
    assert sum(path.stat().st_size for path in release(pi).rglob("*.py")) < 3e6
    libraries = Path(f"/proc/{(pi / 'service.pid').read_text()}/maps").read_text()
    assert "onnxruntime" in libraries
    assert not any(name in libraries for name in ("/torch/", "/numba/", "/Box2D/", "/pygame/"))


def test_the_console_reaches_the_service_over_ssh(pi):
    command = [sys.executable, "-m", "tiller.hardware.console", "pi"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as console:
        assert console.stdout.readline().startswith(f"not ready: board: {pi}/ttyUSB0 is unplugged")


def test_a_second_deploy_replaces_the_first_and_reuses_its_packages(pi):
    first, venv = release(pi), (release(pi) / "venv/finished").stat()
    deploy(pi, "apf")
    assert running_release(pi) == release(pi) != first
    assert (release(pi) / "venv/finished").stat().st_mtime_ns == venv.st_mtime_ns


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [("policy.onnx", "self-test failed"), ("lib/tiller/hardware/runtime/startup.py", "did not start")],
)
def test_a_failed_deploy_leaves_the_last_one_running(pi, monkeypatch, capfd, damaged, cause):
    before, write_bundle = release(pi), deploy_pi.write_bundle

    def write_damaged(robot, folder):
        write_bundle(robot, folder)
        with (folder / damaged).open("a") as file:
            file.write("\ndel run\n")

    monkeypatch.setattr(deploy_pi, "write_bundle", write_damaged)
    with pytest.raises(UserError, match="failed"):
        deploy(pi)
    assert cause in capfd.readouterr().err
    assert running_release(pi) == release(pi) == before


def test_a_32_bit_system_is_refused(pi, capfd):
    before = release(pi)
    write_script(pi / "bin/getconf", "echo 32")
    try:
        with pytest.raises(UserError):
            deploy(pi)
    finally:
        (pi / "bin/getconf").unlink()
    assert "32-bit" in capfd.readouterr().err
    assert release(pi) == before


# Whatever the bundle's requirements do not bring is not there to import.
WITH_ONLY_ITS_REQUIREMENTS = """
import re, sys
from importlib.metadata import PackageNotFoundError, packages_distributions, requires

def named(line):
    return re.match(r"[\\w.-]+", line)[0].lower().replace("_", "-")

installed = [named(line) for line in open("requirements.txt")]
for name in installed:
    try:
        installed += {named(it) for it in requires(name) or () if "extra ==" not in it} - set(installed)
    except PackageNotFoundError:
        pass
for module, owners in packages_distributions().items():
    if module != "tiller" and not set(map(named, owners)) & set(installed):
        sys.modules[module] = None
import tiller.hardware.deploy_car
from tiller.hardware.checks import selftest
selftest.main(selftest.Choice(robot="robot.json"))
"""


@pytest.mark.parametrize(
    ("name", "changes", "devices"),
    [
        ("rover", {"policy": "turtlebot3"}, {"gpiozero", "pyserial"}),
        ("blueboat", {}, {"pymavlink", "pyserial"}),
        ("donkey", {"policy": "picar-line"}, {"smbus2", "opencv-python-headless"}),
    ],
)
def test_a_bundle_asks_for_just_what_its_devices_need(robot, tmp_path, name, changes, devices):
    deploy_pi.write_bundle(robot(name, **changes), tmp_path)
    asked = {line.partition("==")[0] for line in (tmp_path / "requirements.txt").read_text().split()}
    assert asked == {*deploy_pi.RUNTIME, *devices}
    subprocess.run([sys.executable, "-c", WITH_ONLY_ITS_REQUIREMENTS], cwd=tmp_path, check=True)


def test_a_bundle_takes_along_the_files_that_the_robot_file_names(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/lap.waypoints").write_text(
        "QGC WPL 110\n0\t1\t0\t16\t0\t0\t0\t0\t47\t8\t0\t1\n1\t0\t3\t16\t0\t0\t0\t0\t47.0002\t8\t0\t1\n"
    )
    text = (EXAMPLES / "blueboat.toml").read_text() + '\n[goals]\nkind = "mission"\nfile = "lap.waypoints"\n'
    (tmp_path / "home/boat.toml").write_text(text)
    deploy_pi.write_bundle(
        load_robot(str(tmp_path / "home/boat.toml")).changed(policy="apf"), tmp_path / "sent"
    )
    shutil.rmtree(tmp_path / "home")
    there = (tmp_path / "sent").rename(tmp_path / "there")
    assert "47.0002" in Path(load_robot(str(there / "robot.json")).goals.file).read_text()


def test_without_a_host_it_prints_its_usage(needs):
    needs("make")
    done = subprocess.run(
        ["make", "deploy-pi", "PI="], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert "usage: make deploy-pi PI=user@host" in done.stdout
