"""The operator's line to a deploy loop. For one on another machine: python hardware/console.py user@host

A vehicle cannot tell a quiet ssh session from one whose Wi-Fi has gone. So this program runs on the
operator's own computer and sends a heartbeat, without which the loop stops.
"""

import os
import re
import select
import shlex
import socket
import subprocess
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from tiller.common.errors import UserError, reported
from tiller.hardware.drivers.devices import Stop

SOCKET = "~/.local/state/tiller/console.sock"
HEARTBEAT, HEARTBEAT_S, SILENCE_S = ".", 0.1, 1.0
CHUNK_BYTES = 4096
PROCESSES = Path("/proc")
REMOTE_LOGIN = re.compile(rb"sshd(-session)?: \S+@pts|(\S*/)?mosh-server")  # as their command lines begin
# Runs on the vehicle, and joins ssh's streams to the loop's socket.
RELAY = f"""
import os, select, socket, sys
loop = socket.socket(socket.AF_UNIX)
if loop.connect_ex(os.path.expanduser({SOCKET!r})):
    sys.exit("no deploy loop is listening there; see: journalctl --user-unit tiller")
other = {{0: loop.fileno(), loop.fileno(): 1}}
try:
    while data := os.read(ready := select.select(list(other), [], [])[0][0], {CHUNK_BYTES}):
        os.write(other[ready], data)
except ConnectionError:
    pass
"""


class Console(ABC):
    @abstractmethod
    def lines(self, now_s: float) -> list[str]:
        """What has been typed since the last call, in lower case. Never blocks."""

    def say(self, text: str) -> None:
        print(text, flush=True)

    def check(self, now_s: float) -> None:  # noqa: B027
        """Raises `Stop` unless the operator is there."""

    def close(self) -> None:  # noqa: B027
        pass


class Keyboard(Console):
    """Standard input. Its end is an order to quit."""

    def __init__(self) -> None:
        self._typed = _Lines()

    def lines(self, now_s: float) -> list[str]:
        lines = self._typed.read(sys.stdin.fileno())
        return ["quit"] if lines is None else lines


class Remote(Console):
    """A socket that only this user can reach. A new operator takes over from the last, which is a stop."""

    def __init__(self) -> None:
        path = Path(SOCKET).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        path.unlink(missing_ok=True)
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(str(path))
        self._server.listen()
        self._operator: socket.socket | None = None
        self._typed, self._heard_s = _Lines(), 0.0

    def lines(self, now_s: float) -> list[str]:
        if select.select([self._server], [], [], 0)[0]:
            self._hang_up()
            self._operator, self._typed, self._heard_s = self._server.accept()[0], _Lines(), now_s
            self._operator.setblocking(False)
            return ["stop"]
        if not self._operator:
            return []
        # Hanging up on silence throws away an "arm" that is still on its way.
        lines = self._typed.read(self._operator.fileno()) if now_s - self._heard_s <= SILENCE_S else None
        if lines is None or "quit" in lines:
            self._hang_up()
            return []
        if lines:
            self._heard_s = now_s
        return [line for line in lines if line != HEARTBEAT]

    def say(self, text: str) -> None:
        super().say(text)
        if self._operator:
            with suppress(OSError):
                self._operator.send(text.encode() + b"\n")

    def check(self, now_s: float) -> None:
        if not self._operator:
            raise Stop("operator: the connection dropped")

    def close(self) -> None:
        self._hang_up()
        self._server.close()

    def _hang_up(self) -> None:
        if self._operator:
            self._operator.close()
        self._operator = None


class _Lines:
    def __init__(self) -> None:
        self._rest = b""

    def read(self, descriptor: int) -> list[str] | None:
        """The whole lines that have come, or None at the end of the stream."""
        if not select.select([descriptor], [], [], 0)[0]:
            return []
        try:
            data = os.read(descriptor, CHUNK_BYTES)
        except OSError:
            return None
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[-CHUNK_BYTES:]
        return [line.decode(errors="replace").strip().lower() for line in lines] if data else None


def over_ssh() -> bool:
    if "SUDO_USER" in os.environ:
        raise UserError(
            "run this without sudo, which hides an ssh session; for ports, join the group dialout"
        )
    return "SSH_CONNECTION" in os.environ


def keyboard_may_drop() -> bool:
    """Whether whoever types here may be at the far end of a network.

    `su -` drops ssh's variable, and a tmux or screen session lacks it if it was begun at the vehicle.
    """
    if over_ssh():
        return True
    if not (sys.stdin.isatty() and PROCESSES.is_dir()):
        return False
    parents, logins = {}, set()
    for process in PROCESSES.glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            parents[process.name] = (process / "stat").read_bytes().rpartition(b")")[2].split()[1].decode()
            if REMOTE_LOGIN.match((process / "cmdline").read_bytes()):
                logins.add(process.name)
    if logins and {"TMUX", "STY"} & os.environ.keys():
        return True
    ancestor = str(os.getpid())
    while ancestor in parents and ancestor not in logins:
        ancestor = parents[ancestor]
    return ancestor in logins


def ssh_command(host: str, *words: str) -> list[str]:
    """Run the words on the host. Neither they nor the host are ever read as options or shell code."""
    return ["ssh", "-o", "ConnectTimeout=15", "--", host, shlex.join(words)]


def operate(host: str) -> None:
    if over_ssh():
        raise UserError("run this on the computer in front of you: inside ssh it cannot see the link drop")
    command, keyboard, greeted = ssh_command(host, "python3", "-c", RELAY), _Lines(), False
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as ssh:
        assert ssh.stdin and ssh.stdout
        try:
            while True:
                # Until the loop answers, the terminal is left to ssh, which may want a password.
                sources = [ssh.stdout.fileno(), *([sys.stdin.fileno()] if greeted else [])]
                ready = select.select(sources, [], [], HEARTBEAT_S)[0]
                lines = keyboard.read(sys.stdin.fileno()) if greeted else []
                if lines is None or "quit" in lines:
                    return
                if ssh.stdout.fileno() in ready:
                    if not (news := ssh.stdout.read(CHUNK_BYTES)):
                        break
                    if not greeted:
                        keyboard.read(sys.stdin.fileno())  # an "arm" typed before now is out of date
                    greeted = True
                    print(news.decode(errors="replace"), end="", flush=True)
                orders = ["arm" if line == "arm" else "stop" for line in lines]  # even a typed HEARTBEAT
                ssh.stdin.write("".join(f"{line}\n" for line in [*orders, HEARTBEAT]).encode())
        except BrokenPipeError:
            pass
        finally:
            ssh.terminate()
    raise UserError(f"no connection to the loop on {host}; it stops whenever it has no operator")


if __name__ == "__main__":
    with reported():
        if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
            print(__doc__)
            sys.exit(0 if "--help" in sys.argv else 2)
        operate(sys.argv[1])
