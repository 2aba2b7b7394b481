"""See what a policy and the guard would have done on a recorded drive: a drive log, or a ROS bag."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tyro.conf import Positional

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.common.plots import figure
from tiller.common.video import check_video_path, save_video
from tiller.envs.core.arrays import Array
from tiller.envs.core.compatibility import check_compatible
from tiller.envs.core.paths import lateral_error
from tiller.envs.vehicles import Vehicle, load_vehicle
from tiller.hardware.estimation.dead_reckoning import DeadReckoning
from tiller.hardware.recordings.drive_log import log_folder
from tiller.hardware.recordings.formats import open_recording
from tiller.hardware.recordings.playback import Decision, Moment, decisions, logged_moments, sampled_moments
from tiller.hardware.recordings.recording import Stream, Topics, pose_stream
from tiller.hardware.rig.replay_video import draw
from tiller.hardware.runtime.drive_log import read_robot, read_ticks
from tiller.hardware.runtime.mission import load_pilot, needs_camera
from tiller.policies import Pilot, load_driver

BAG_REPLAYS = Path("runs/replays")
BOAT_STRIDE_S = 1.0  # UWB's jitter would count as distance driven, so a boat's path is taken this often


@dataclass(frozen=True)
class Args:
    recording: Positional[Path]
    """A drive's folder, a ROS 2 bag or a ROS 1 bag."""
    policy: str | None = None
    """None is the one that drove. A log holds only its name, so give it for a log from another computer."""
    vehicle: str | None = None
    """A preset or a file. None is the drive log's vehicle, or for a bag the policy's own."""
    goal: tuple[float, ...] = ()
    """For a bag: x y, in its odometry's frame. None is its own goals, or else where the robot went next."""
    world: str | None = None
    """For a drive log: a copy of the site, as a fixed world or a map file, for the policy to drive in.
    Without it, the simulated path is the drive model's under the recorded commands."""
    plot: Path | None = None
    """None is replay.png in a drive's folder, or for a bag a file in runs/replays."""
    video: Path | None = None
    """An MP4 or a GIF. None is an MP4 beside the plot."""
    topics: Topics = field(default_factory=Topics)


@dataclass(frozen=True)
class Source:
    """What a replay takes from either kind of recording."""

    policy: str
    pilot: Pilot
    vehicle: Vehicle
    moments: Iterator[Moment]
    poses: Stream
    commands: Stream
    plot: Path
    last_waypoint: Sequence[tuple[float, float]] = ()


def from_drive_log(folder: Path, args: Args) -> Source:
    if args.goal:
        raise UserError("--goal is for a bag; a drive log holds the goal of each decision")
    vehicle = load_vehicle(args.vehicle) if args.vehicle else None
    robot = read_robot(folder).changed(policy=args.policy, vehicle=vehicle)
    poses, commands = [], []
    for tick in read_ticks(folder):
        commands.append((tick["time_s"], *tick["command"]))
        if tick["pose"]:
            poses.append((tick["time_s"], *tick["pose"]))
    streams = logged_moments(folder), pose_stream(poses), Stream.of(commands)
    return Source(
        robot.policy, load_pilot(robot), robot.vehicle, *streams, folder / "replay.png", robot.waypoints[-1:]
    )


def from_bag(args: Args) -> Source:
    if len(args.goal) not in (0, 2):
        raise UserError(f"--goal takes x and y, not {len(args.goal)} numbers")
    if not args.policy:
        open_recording(args.recording, args.topics)  # so that a wrong path is what gets named
        raise UserError("a bag does not say which policy to try; give one, such as --policy turtlebot3")
    vehicle = load_vehicle(args.vehicle) if args.vehicle else None
    policy = load_driver(args.policy, "navigate", vehicle)
    if needs_camera(policy.interface):
        raise UserError(f"{args.policy} reads a camera, and only a bag's scans are replayed")
    vehicle = vehicle or policy.interface.vehicle
    for sentence in (beyond := check_compatible(policy.interface, vehicle)):
        print(f"note: {sentence}, so it would not be allowed to drive")
    pilot = Pilot(policy, vehicle=None if beyond else vehicle)
    recording = open_recording(args.recording, args.topics, vehicle)
    if recording.scans and not recording.mount:
        print("note: no transform places the lidar, so it is taken to be as the vehicle's file says")
    moments = sampled_moments(recording, vehicle, pilot.period, complex(*args.goal) if args.goal else None)
    plot = BAG_REPLAYS / f"{args.recording.resolve().stem}.png"
    return Source(args.policy, pilot, vehicle, moments, recording.poses, recording.commands, plot)


def modelled_path(vehicle: Vehicle, poses: Stream, commands: Stream) -> Array:
    """Where the drive model goes under the recorded commands, from the first pose."""
    reckoning, places, headings, told = DeadReckoning(vehicle), [], [], 0
    for time_s in poses.times_s.tolist():
        while told < len(commands) and commands.times_s[told] <= time_s:
            reckoning.advance(commands.times_s[told])
            reckoning.tell(tuple(commands.values[told].tolist()), commands.times_s[told])
            told += 1
        reckoning.advance(time_s)
        places.append(reckoning.place)
        headings.append(reckoning.heading)
    turns = np.exp(1j * (poses.values[:, 2] - headings))
    # A boat's first heading is its worst, so all of them are used.
    facing = cmath.rect(1, cmath.phase(turns.sum() if vehicle.drive == "thrusters" else turns[0]))
    path = complex(*poses.values[0, :2]) + (np.array(places) - places[0]) * facing
    return np.stack([path.real, path.imag], axis=1)


def simulated_path(source: Source, world: str) -> Array:
    """The policy's own drive through a copy of the site."""
    from tiller.envs.evaluation import evaluate, trial_for  # loads Numba
    from tiller.envs.navigate.worlds.rooms import ROOMS

    x, y, heading = source.poses.values[0].tolist()
    trip = {} if world in ROOMS else {"start": (x, y, math.degrees(heading)), "goal": source.last_waypoint[0]}
    settings: dict[str, Any] = {"world": world, "physics": "fast", "randomization": "none", **trip}
    policy = load_driver(source.policy, "navigate", source.vehicle)
    (trace,) = evaluate(trial_for(policy, rate=1 / source.pilot.period, **settings), 1, trace=True).paths
    path = np.stack([trace["x"], trace["y"]], axis=1)
    return path[np.hypot(*(path - (x, y)).T).argmin() :]  # the log's path starts once the heading is known


def _check_world(source: Source, world: str) -> None:
    from tiller.envs.navigate.worlds.rooms import ROOMS  # loads Numba

    if not source.last_waypoint or (world in ROOMS and not ROOMS[world].start):
        raise UserError(
            "--world is for a drive to waypoints, and takes a map file or a world of fixed layout"
        )


def plot_commands(panels: Sequence[Any], names: Sequence[str], made: Sequence[Decision], policy: str) -> None:
    times_s = np.array([it.time_s for it in made]) - made[0].time_s
    actions, allowed = np.transpose([it.action for it in made]), np.transpose([it.allowed for it in made])
    guarded = (actions != allowed).any(axis=0)
    for number, (panel, name) in enumerate(zip(panels, names, strict=True)):
        if made[0].recorded is not None:
            recorded = np.array([it.recorded for it in made])[:, number]
            panel.plot(times_s, recorded, color="0.5", label="recorded")
            mean = np.abs(actions[number] - recorded).mean()
            print(f"{name}: a mean of {mean:.4f} from the recording, over {len(made)} decisions")
        panel.plot(times_s, actions[number], "C0", lw=1, label=f"replayed: {Path(policy).name}")
        if guarded.any():
            panel.plot(
                times_s[guarded], allowed[number, guarded], "C3.", markersize=3, label="after the guard"
            )
        panel.set(xlabel="s", ylabel=name)
    panels[0].legend(fontsize="small")


def plot_paths(chart: Any, source: Source, made: Sequence[Decision], world: str | None) -> None:
    poses = source.poses
    if len(poses) < 2:
        chart.set(title="no path: the heading was never known")
        return
    chart.plot(*poses.values[:, :2].T, color="0.5", label="estimated on board")
    if world or source.commands:
        simulated = (
            simulated_path(source, world) if world else modelled_path(source.vehicle, poses, source.commands)
        )
        driven = poses.values[:, :2]
        if source.vehicle.drive == "thrusters":
            driven = poses.held(np.arange(poses.times_s[0], poses.times_s[-1], BOAT_STRIDE_S))[:, :2]
        chart.plot(*simulated.T, "C1--", label="simulated")
        chart.set(title=f"lateral error {lateral_error(simulated, driven):.3f} m")
        print(chart.get_title())
    if guarded_s := [it.time_s for it in made if it.allowed != it.action]:
        chart.plot(*poses.interpolated(guarded_s)[:, :2].T, "C3.", markersize=4, label="the guard held back")
    chart.set(xlabel="x, m", ylabel="y, m")
    chart.axis("equal")
    chart.legend(fontsize="small")


def film(source: Source, video: Path) -> list[Decision]:
    """Returns the decisions, without their readings, which a long drive would fill the memory with."""
    made: list[Decision] = []
    coming = decisions(source.moments, source.pilot, source.vehicle)
    if not (first := next(coming, None)):
        raise UserError("the recording holds no decision to replay")

    def frames() -> Iterator[Array]:
        for decision in chain([first], coming):
            made.append(decision._replace(readings={}))
            yield draw(decision, source.vehicle, first.time_s)

    save_video(frames(), video, 1 / source.pilot.period)
    return made


def main(args: Args) -> None:
    if args.video:
        check_video_path(args.video)
    source = from_drive_log(folder, args) if (folder := log_folder(args.recording)) else from_bag(args)
    if args.world:
        _check_world(source, args.world)
    plot, task = args.plot or source.plot, source.pilot.interface.task
    made = film(source, video := args.video or plot.with_suffix(".mp4"))
    names = ("steer", "throttle", "brake") if task == "car2d" else ("v, m/s", "w, rad/s")
    with figure(plot, 1 + len(names), columns=2 if len(names) > 2 else 3) as (chart, *panels):
        plot_commands(panels, names, made, source.policy)
        plot_paths(chart, source, made, args.world)
    if task == "navigate":
        print(f"the guard held back {sum(it.allowed != it.action for it in made)} of {len(made)} decisions")
    print(f"plotted in {plot}, and filmed in {video}")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
