"""The flags that every deploy script takes, and the way from them to a running loop."""

import os
import re
import signal
import socket
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from tiller.common.errors import UserError
from tiller.hardware.checks.dialogue import Bench
from tiller.hardware.checks.motors import check_motors
from tiller.hardware.checks.sensors import check_sensors
from tiller.hardware.console import Console, Keyboard, Remote, keyboard_may_drop
from tiller.hardware.drivers.devices import Clock
from tiller.hardware.drivers.parts import Host
from tiller.hardware.runtime.choice import open_mission
from tiller.hardware.runtime.excitation import ExcitationDrive
from tiller.hardware.runtime.loop import Loop
from tiller.hardware.runtime.mission import Mission
from tiller.hardware.runtime.robot import Robot, load_robot


@dataclass(frozen=True)
class Args:
    robot: str = ""
    policy: str | None = None
    """A shipped policy, a classical controller, a run folder or a file, in place of the robot file's."""
    speed_cap: PositiveFloat | None = None
    """In m/s, in place of the robot file's."""
    goal: tuple[float, ...] = ()
    """x y, or several such pairs, in place of the file's waypoints."""
    goal_radius: PositiveFloat | None = None
    """How near to a goal is arrival, in metres, in place of the robot file's."""
    check: bool = False
    """Show live readings with the motors off, and check which way the sensors face."""
    picture: Path | None = None
    """With --check: save the camera's view here, with what the policy finds in it drawn on top."""
    wheels_up: bool = False
    """Run each motor alone, to check its direction, and centre the steering."""
    calibrate: bool = False
    """Measure the camera's lens, height and pitch with a chessboard."""
    square_m: PositiveFloat = 0.025
    """The side of one square of that chessboard."""
    dry_run: bool = False
    """Do everything but arm the base."""
    excite: bool = False
    """In place of the policy, make the short, guarded drive whose log hardware/fit.py needs."""
    logs: Path = Path("runs/drives")
    """Each drive gets a new folder in here."""
    service: bool = False
    """Wait for devices that are missing, and take orders from hardware/console.py."""

    def load_robot(self) -> Robot:
        return load_robot(self.robot)

    def overrides(self) -> dict[str, Any]:
        if len(self.goal) % 2:
            raise UserError(f"--goal takes pairs of x and y, not {len(self.goal)} numbers")
        waypoints = tuple(zip(self.goal[::2], self.goal[1::2], strict=True))
        return {
            "policy": self.policy,
            "speed_cap_mps": self.speed_cap,
            "waypoints": waypoints or None,
            "goal_radius_m": self.goal_radius,
        }

    @property
    def drives(self) -> bool:
        return not (self.check or self.wheels_up or self.calibrate)


def run(
    args: Args, clock: Clock | None = None, host: Host | None = None, console: Console | None = None
) -> None:
    """The rig brings its own clock, host and console."""
    if args.check + args.wheels_up + args.calibrate + args.dry_run + args.excite > 1:
        raise UserError("choose one of --check, --wheels-up, --calibrate, --dry-run and --excite")
    if args.picture and not args.check:
        raise UserError("--picture goes with --check")
    mission = _mission_for_job(args, host)
    with ExitStack() as stack:
        # A signal unwinds the stack, and every way out of it sends a stop.
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            usual = signal.signal(number, lambda caught, _: sys.exit(128 + caught))
            stack.callback(signal.signal, number, usual)
        for device in mission.devices:
            stack.callback(device.close)
            with suppress(*([OSError] if args.service else [])):
                device.open()
        stack.callback(mission.base.stop)
        clock = clock or mission.base.clock()
        if console is None:
            console = mission.base.console(lambda: _open_console(args))
            stack.callback(console.close)
        bench = Bench(mission, clock, console)
        if args.check:
            check_sensors(bench, args.picture)
        elif args.wheels_up:
            check_motors(bench)
        elif args.calibrate:
            from tiller.hardware.checks.calibration import calibrate  # needs OpenCV

            calibrate(bench, args.square_m)
        else:
            if args.service:
                _tell_systemd()
            Loop(mission, clock, console, args.logs, args.dry_run).run()


def _mission_for_job(args: Args, host: Host | None) -> Mission:
    """With only the devices that the job needs."""
    robot = args.load_robot().changed(**args.overrides())
    if args.wheels_up:
        return Mission(robot, host)
    if args.excite:
        return ExcitationDrive(robot, host)
    if args.calibrate and robot.camera:  # a chessboard's corners need every pixel
        robot = robot.changed(camera=robot.camera.model_copy(update={"width_px": None}))
    mission = open_mission(robot, host)
    if args.calibrate:
        if not mission.feed:
            raise UserError(f"{robot.policy} reads no camera, so there is none to calibrate")
        mission.devices[:] = [mission.feed]
    return mission


def _open_console(args: Args) -> Console:
    if args.drives and (args.service or (not args.dry_run and keyboard_may_drop())):
        print("take control from your own computer: python hardware/console.py user@host", flush=True)
        return Remote()
    return Keyboard()


def _tell_systemd() -> None:
    """A deploy waits for this, and goes back to the last release if it never comes."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", re.sub("^@", "\0", address))
