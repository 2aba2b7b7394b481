"""Measure a policy or a classical controller on episodes that it never trained on."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from tiller.benchmarks.reporting.columns import as_text, short_names, transposed
from tiller.common.errors import UserError, reported
from tiller.common.flags import Fraction, Seed, parse
from tiller.envs.interface import Physics, Rate
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle
from tiller.policies import load_driver

MAX_EPISODES = 10_000_000
MOST_COLUMNS = 6
VIDEO_EPISODES = 3
VIDEO_FRAMES = 400
VIDEO_FPS = 20
TASK_FLAGS = ("scale", "physics", "rate", "perception", "protocol", "start", "goal", "obstacle_share")


@dataclass
class Args:
    """Measure a policy. Worlds and physics default to the task's standard test."""

    policy: str
    """A shipped name, a classical controller (random, apf, dwa, pid), a run folder or a file."""
    env: str | None = None
    """navigate, car2d, line or lane. A policy file knows its own."""
    world: tuple[str, ...] = ()
    """Built-in worlds or map files."""
    scale: PositiveFloat | None = None
    """Scales a circuit file."""
    vehicle: str | None = None
    """A preset or TOML file, in place of the policy's own vehicle."""
    physics: Physics | None = None
    """The cheap physics or the hard one."""
    rate: Rate | None = None
    """Decisions a second."""
    perception: str | None = None
    """camera reads whole frames, as a real vehicle does."""
    protocol: Literal["barn"] | None = None
    """The BARN challenge's start, goal, limits and score."""
    start: tuple[float, ...] = ()
    """On a map: x, y and perhaps a heading in degrees."""
    goal: tuple[float, ...] = ()
    """On a map: x and y."""
    obstacle_share: Fraction | None = None
    """Car2D: the share of the road that an obstacle covers."""
    episodes: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 500
    """In each world."""
    seed: Seed = 0
    """Episode i depends only on this and i."""
    video: Path | None = None
    """A .gif or .mp4 of the first episodes in the first world."""
    json: bool = False
    """Print one JSON object in place of the table."""


def measure(args: Args) -> dict[str, Any]:
    """Figures pooled over the worlds, with each world's own under `worlds`."""
    # Here, so that --help and a mistaken flag do not wait for Numba.
    from tiller.common.video import check_video_path, save_video
    from tiller.envs.core.jit import announce_compiling
    from tiller.envs.evaluation import film, judge_worlds, trial_for

    announce_compiling()
    if args.video:
        check_video_path(args.video)
    vehicle = load_vehicle(args.vehicle) if args.vehicle else None
    if vehicle:
        vehicle.check_units()
    policy = load_driver(args.policy, args.env, vehicle)
    task = policy.interface.task
    options = TASKS[task].options
    settings = {name: getattr(args, name) for name in TASK_FLAGS if getattr(args, name) not in (None, ())}
    if foreign := settings.keys() - {field.name for field in fields(options)}:
        raise UserError(
            f"--{min(foreign).replace('_', '-')} does not apply to {task}, which {args.policy} drives"
        )
    worlds = args.world or (options.judged_on["world"],)
    trials = {world: trial_for(policy, vehicle, args.seed, world=world, **settings) for world in worlds}
    if len(trials) > 1:
        for trial in trials.values():
            trial.simulator(1)  # a mistake in the last world should not wait for the others
    if args.video:
        frames = film(trials[worlds[0]], min(args.episodes, VIDEO_EPISODES), VIDEO_FRAMES)
        save_video(frames, args.video, VIDEO_FPS)
    return judge_worlds(trials, args.episodes)


def table(result: dict[str, Any]) -> str:
    """A row for each world and a column for each metric; turned on its side when there are few worlds."""
    names = short_names(result["worlds"])
    summaries = [(names[world], summary) for world, summary in result["worlds"].items()]
    if len(summaries) > 1:
        summaries.append(("all", result))
    metrics = [name for name in result if name != "worlds" and not name.startswith("reward/")]
    rows = [["", *metrics]]
    rows += [[name, *(_cell(it, summary.get(it)) for it in metrics)] for name, summary in summaries]
    return as_text(transposed(rows) if len(summaries) <= MOST_COLUMNS else rows)


def _cell(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    if metric == "episodes":
        return f"{value:,}"
    return f"{value:.1%}" if metric.endswith("_rate") else f"{value:.3f}"


if __name__ == "__main__":
    with reported():
        flags = parse(Args)
        figures = measure(flags)
        print(json.dumps(figures) if flags.json else table(figures))
