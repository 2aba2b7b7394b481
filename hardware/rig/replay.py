"""Put a drive's readings through a policy, and plot its path beside the simulated one."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tyro.conf import Positional

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.common.plots import figure
from tiller.envs.core.arrays import Array
from tiller.envs.core.paths import lateral_error
from tiller.envs.vehicles import Vehicle
from tiller.hardware.deploy_usv import Boat
from tiller.hardware.drivers.stm32 import turn_radps
from tiller.hardware.runtime.choice import mission_for
from tiller.hardware.runtime.drive_log import read_robot, read_ticks
from tiller.hardware.runtime.robot import Robot
from tiller.policies import Pilot, load_driver


@dataclass(frozen=True)
class Args:
    log: Positional[Path]
    """A drive's folder."""
    policy: str | None = None
    """None is the one that drove. A log holds only its name, so give it for a log from another computer."""
    world: str | None = None
    """For a boat: a copy of the site, as a fixed world or a map file, for the policy to drive in.
    Without it, the simulated path is that of a vehicle with no dynamics under the logged orders."""
    plot: Path | None = None
    """None is replay.png, in the drive's folder."""


class Moment(NamedTuple):
    """One tick's estimated pose, and its order."""

    time_s: float
    x: float
    y: float
    heading: float
    v: float
    turn: float


@dataclass
class Replay:
    times_s: list[float] = field(default_factory=list)  # of each decision
    logged: list[Any] = field(default_factory=list)
    replayed: list[Any] = field(default_factory=list)
    track: list[Moment] = field(default_factory=list)


def replay(folder: Path, pilot: Pilot) -> Replay:
    """In open loop: the readings are those of the real drive, whatever this policy would have done."""
    result = Replay()
    for tick in read_ticks(folder):
        if tick["pose"]:
            result.track.append(Moment(tick["time_s"], *tick["pose"], *tick["order"]))
        if readings := tick.get("readings"):
            result.times_s.append(tick["time_s"])
            result.logged.append(tick["action"])
            result.replayed.append(pilot.act(**readings))
    if not result.times_s:
        raise UserError(f"{folder} holds no decision")
    return result


def kinematic_path(vehicle: Vehicle, track: list[Moment]) -> Array:
    times_s, x, y, headings, speeds, _ = np.transpose(track)
    steps_s = np.diff(times_s)
    turned = steps_s * [turn_radps(vehicle, it.v, it.turn) for it in track[:-1]]
    moves = speeds[:-1] * steps_s * np.exp(1j * (turned.cumsum() - turned / 2))
    start = headings[0]
    if vehicle.drive == "thrusters":  # a boat's first heading is its worst, so all of them are used
        start = cmath.phase(np.exp(1j * (headings - np.append(0, turned.cumsum()))).sum())
    places = complex(x[0], y[0]) + np.append(0, moves.cumsum()) * cmath.rect(1, start)
    return np.stack([places.real, places.imag], axis=1)


def simulated_path(robot: Robot, pilot: Pilot, world: str, first: Moment) -> Array:
    from tiller.envs.evaluation import evaluate, trial_for  # loads Numba
    from tiller.envs.navigate.worlds import ROOMS

    if pilot.interface.task != "navigate" or (world in ROOMS and not ROOMS[world].start):
        raise UserError("--world is for a boat, and takes a map file or a world whose layout is fixed")
    x, y, heading = first.x, first.y, first.heading
    trip = {} if world in ROOMS else {"start": (x, y, math.degrees(heading)), "goal": robot.waypoints[-1]}
    settings: dict[str, Any] = {"world": world, "physics": "fast", "randomization": "none", **trip}
    trial = trial_for(load_driver(robot.policy, "navigate", robot.vehicle), rate=1 / pilot.period, **settings)
    (path,) = evaluate(trial, 1, trace=True).paths
    path = np.stack([path["x"], path["y"]], axis=1)
    return path[np.hypot(*(path - (x, y)).T).argmin() :]  # the log's path starts once the heading is known


def plot_commands(panels: Sequence[Any], names: Sequence[str], result: Replay, policy: str) -> None:
    times_s = np.subtract(result.times_s, result.times_s[0])
    logged, replayed = np.transpose(result.logged), np.transpose(result.replayed)
    for panel, name, was, now in zip(panels, names, logged, replayed, strict=True):
        panel.plot(times_s, was, label="logged")
        panel.plot(times_s, now, "--", label=f"replayed: {Path(policy).name}")
        panel.set(xlabel="s", ylabel=name)
        print(f"{name}: a mean of {np.abs(now - was).mean():.4f} from the log, over {len(now)} decisions")
    panels[0].legend()


def plot_paths(chart: Any, vehicle: Vehicle, track: list[Moment], simulated: Array) -> None:
    driven = np.array([(it.x, it.y) for it in track])
    # UWB's jitter would count as distance driven, so a boat's path is taken once a second.
    stride = round(1 / Boat.tick_s) if vehicle.drive == "thrusters" else 1
    title = f"lateral error {lateral_error(simulated, driven[::stride]):.3f} m"
    chart.plot(*driven.T, label="estimated on board")
    chart.plot(*simulated.T, "--", label="simulated")
    chart.set(xlabel="x, m", ylabel="y, m", title=title)
    chart.axis("equal")
    chart.legend()
    print(title)


def main(args: Args) -> None:
    robot = read_robot(args.log).changed(policy=args.policy)
    pilot = mission_for(robot).load_pilot(robot)
    result = replay(args.log, pilot)
    names = ("steer", "throttle", "brake") if pilot.interface.task == "car2d" else ("v, m/s", "w, rad/s")
    plot = args.plot or args.log / "replay.png"
    with figure(plot, 1 + len(names), columns=2 if len(names) > 2 else 3) as (chart, *panels):
        plot_commands(panels, names, result, robot.policy)
        if len(track := result.track) < 2:
            chart.set(title="no path: the heading was never known")
        elif args.world:
            plot_paths(chart, robot.vehicle, track, simulated_path(robot, pilot, args.world, track[0]))
        else:
            plot_paths(chart, robot.vehicle, track, kinematic_path(robot.vehicle, track))
    print(f"plotted in {plot}")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
