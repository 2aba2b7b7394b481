"""install.py, with a real pip against an index on loopback that holds an empty stand-in for torch."""

import functools
import http.server
import os
import platform
import socket
import subprocess
import sys
import threading
import time
import tomllib
import zipfile

import pytest

import install


def pretend(monkeypatch, system="Linux", machine="x86_64", release="2.36", python=(3, 14), bits=64):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "mac_ver", lambda: (release * (system == "Darwin"),))
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", release * (system == "Linux")))
    monkeypatch.setattr(sys, "version_info", python)
    monkeypatch.setattr(sys, "maxsize", 2 ** (bits - 1) - 1)


@pytest.mark.parametrize(
    "computer",
    [
        {"release": "2.28"},
        {"machine": "aarch64"},
        {"system": "Darwin", "machine": "arm64", "release": "14.0"},
        {"system": "Windows", "machine": "AMD64"},
    ],
)
def test_a_supported_computer_is_let_through(monkeypatch, computer):
    with monkeypatch.context() as patch:
        pretend(patch, **computer)
        install.refuse_unsupported()


@pytest.mark.parametrize(
    ("computer", "said"),
    [
        ({"python": (3, 13)}, "installs on Python 3.14"),
        ({"python": (3, 15)}, "installs on Python 3.14"),
        ({"release": "2.17"}, "this is 64-bit Linux x86_64 2.17"),
        ({"release": ""}, "this is 64-bit Linux x86_64"),
        ({"machine": "aarch64", "bits": 32}, "this is 32-bit Linux aarch64"),
        ({"system": "Darwin", "machine": "arm64", "release": "13.6"}, "this is 64-bit Darwin arm64 13.6"),
        ({"system": "Darwin", "release": "15.1"}, "this is 64-bit Darwin x86_64"),
        ({"system": "Windows", "machine": "ARM64"}, "this is 64-bit Windows ARM64"),
    ],
)
def test_any_other_is_refused_in_one_line_before_anything_is_made(monkeypatch, tmp_path, computer, said):
    with pytest.raises(SystemExit, match=said) as refusal, monkeypatch.context() as patch:
        pretend(patch, **computer)
        install.main(tmp_path / "venv")
    assert "\n" not in str(refusal.value)
    assert not (tmp_path / "venv").exists()


@pytest.mark.parametrize(
    ("system", "gpu", "index", "asked"),
    [
        ("Linux", False, "http://127.0.0.1/cpu", True),
        ("Linux", True, "http://127.0.0.1/cpu", False),
        ("Linux", False, "", False),
        ("Windows", False, "http://127.0.0.1/cpu", False),
    ],
)
def test_only_linux_without_a_gpu_asks_the_cpu_index(monkeypatch, tmp_path, system, gpu, index, asked):
    commands = []

    def run(command, **_):
        commands.append(command)
        return subprocess.CompletedProcess(command, int("--no-deps" in command))

    monkeypatch.setenv("TORCH_INDEX", index)
    monkeypatch.setattr(subprocess, "run", run)
    monkeypatch.setattr(install, "has_nvidia_gpu", lambda: gpu)
    with monkeypatch.context() as patch:
        pretend(patch, system, "AMD64" if system == "Windows" else "x86_64")
        install.main(tmp_path)
    assert any("--index-url" in command for command in commands) == asked
    assert commands[-3][-2:] == ["-r", "requirements.txt"] and commands[-1][-1] == install.BOX2D


@pytest.fixture
def pip(monkeypatch, tmp_path):
    """One that knows no other source of packages, and installs into a folder."""
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    quietly = ["--disable-pip-version-check", "--no-cache-dir"]
    return [sys.executable, "-m", "pip", "install", *quietly, "--target", str(tmp_path / "site")]


def test_the_cpu_build_comes_from_its_index(pip, tmp_path):
    (tmp_path / "torch").mkdir()
    with zipfile.ZipFile(tmp_path / "torch/torch-9.0+cpu-py3-none-any.whl", "w") as wheel:
        about = "Metadata-Version: 2.1\nName: torch\nVersion: 9.0+cpu\nRequires-Dist: sympy\n"
        for name, text in {"METADATA": about, "WHEEL": "Wheel-Version: 1.0\n", "RECORD": ""}.items():
            wheel.writestr(f"torch-9.0+cpu.dist-info/{name}", text)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as index:
        threading.Thread(target=index.serve_forever, args=(0.01,), daemon=True).start()
        install.install_cpu_torch(pip, "torch==9.0", f"http://127.0.0.1:{index.server_port}")
        index.shutdown()
    assert [path.name for path in (tmp_path / "site").iterdir()] == ["torch-9.0+cpu.dist-info"]


def test_an_index_that_never_answers_is_soon_given_up(pip, monkeypatch, capfd):
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "180")
    monkeypatch.setattr(install, "PATIENCE_S", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        started = time.monotonic()
        install.install_cpu_torch(pip, "torch==9.0", f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert time.monotonic() - started < 60
    assert "comes from pip's usual index" in capfd.readouterr().out


def test_a_wheel_takes_every_data_file():
    settings = tomllib.loads((install.ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = [install.ROOT / name for name in settings["package-dir"].values()]
    taken = {
        path
        for package, patterns in settings["package-data"].items()
        for pattern in patterns
        for path in install.ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    files = (path for folder in folders for path in folder.rglob("[!.]*.*"))
    data = {
        it for it in files if it.suffix not in (".py", ".typed", ".mk") and it.parent.name != "__pycache__"
    }
    assert data - taken == set()
