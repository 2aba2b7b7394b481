"""Watch a policy drive: in a window, or as a GIF where there is no display."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from pydantic import PositiveInt

from tiller.common.errors import UserError, reported
from tiller.common.flags import Seed, parse
from tiller.common.video import Window, save_video
from tiller.envs.core.arrays import Array
from tiller.envs.core.jit import announce_compiling
from tiller.envs.evaluation import film, trial_for
from tiller.envs.render.chart import BACKGROUND
from tiller.policies import load_driver

FPS = 15
TILE_PX = (448, 252)


@dataclass
class Args:
    """Watch a policy drive."""

    policy: tuple[str, ...] = ("usv",)
    """Shipped names, classical controllers, run folders or files. Several are shown side by side."""
    env: str | None = None
    """The task, for a classical controller."""
    world: str | None = None
    """A built-in world or a map file. None is the task's standard test."""
    episodes: PositiveInt = 5
    """Episodes to show."""
    seed: Seed = 0
    """Chooses the episodes."""
    gif: Path = Path("demo.gif")
    """Where the frames go when there is no display."""
    gif_frames: PositiveInt = 300
    """About how many it may have."""


def tiled(films: list[Iterator[Array]]) -> Iterator[Array]:
    """Two to a row. A film that has ended holds its last frame."""
    if len(films) == 1:
        yield from films[0]
        return
    width, height = TILE_PX
    screen = np.zeros((height * -(-len(films) // 2), 2 * width, 3), np.uint8)
    for frames in zip_longest(*films):
        for place, frame in enumerate(frames):
            if frame is not None:
                tile = ImageOps.pad(Image.fromarray(frame), TILE_PX, Image.Resampling.BOX, BACKGROUND)
                top, left = place // 2 * height, place % 2 * width
                screen[top : top + height, left : left + width] = np.asarray(tile)
        yield screen.copy()


def show(args: Args) -> None:
    announce_compiling()
    trials = [trial_for(load_driver(it, args.env), seed=args.seed, world=args.world) for it in args.policy]
    if not trials:
        raise UserError("--policy needs a value")
    try:
        window = Window("Tiller")
    except UserError as reason:
        save_video(tiled([film(it, args.episodes, args.gif_frames) for it in trials]), args.gif, FPS)
        print(f"The demo is in {args.gif}, since {reason}")
        return
    for frame in tiled([film(it, args.episodes) for it in trials]):
        window.show(frame, max(FPS, 1 / trials[0].policy.interface.period_s))
        if not window.open:
            break


if __name__ == "__main__":
    with reported():
        show(parse(Args))
