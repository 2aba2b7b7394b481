"""Draw the manual's pictures from the shipped policies: python docs/pictures/make.py navigate.gif line.gif

A learning curve comes from a finished run: python docs/pictures/make.py curve-ppo.png=runs/boat
"""

import json
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from tiller import policies
from tiller.benchmarks.reporting.overhead import save_sheet
from tiller.benchmarks.view import decide
from tiller.common.plots import draw_curves
from tiller.envs.core.episode import Outcome
from tiller.envs.evaluation import evaluate, replay, trial_for
from tiller.envs.render.chart import BACKGROUND, MAP_PX, WATER
from tiller.policies.overlay import overlay

HERE = Path(__file__).parent
FRAME_MS = 100
UNSEEN_LEVELS = 10
TILE_PX, TITLE_PX, GAP_PX, BANNER_FRAMES = 264, 26, 6, 50
CURVES = ("success_rate", "mean_return")


def trips(policy, count=1, first=0, **options):
    trial = replace(trial_for(policies.load_driver(policy), **options), first_episode=first)
    return [(trial, trace) for trace in evaluate(trial, count, trace=True).traces]


def film(policy, episode, stride, frames=None, skip=0, draw=lambda simulator: simulator.draw(0), **options):
    """Every `stride`th step of one episode, after the first `skip`."""
    ((trial, trace),) = trips(policy, first=episode, **options)
    print(f"{policy}: {trace.outcome.name} after {len(trace.path)} steps")
    simulator = trial.simulator(1)
    steps = enumerate(replay(simulator, trial.seed, trace))
    shown = (step for step, ended in steps if step >= skip and (ended or step % stride == 0))
    return [Image.fromarray(draw(simulator)) for _ in islice(shown, frames)]


def from_above(size_px=MAP_PX, zoom=1.0, shift=0.0):
    """The middle of a Navigate frame, without its panel."""
    cut_px = round(size_px * (zoom - 1) / 2)
    kept = slice(cut_px - round(shift * size_px), cut_px - round(shift * size_px) + size_px)
    return lambda simulator: simulator.from_above(0, size_px + 2 * cut_px).image[kept, kept]


def steadied(frames):
    """A pixel keeps its colour through small changes, such as a camera's noise."""
    held = np.asarray(frames[0])
    for frame in map(np.asarray, frames):
        changed = np.abs(frame.astype(int) - held).max(axis=2, keepdims=True) > UNSEEN_LEVELS
        changed |= (frame == WATER).all(axis=2, keepdims=True)  # or moving lines leave ghosts on a chart
        held = np.where(changed, frame, held)
        yield Image.fromarray(held)


def save_gif(frames, path, width_px=None, colours=48):
    """With one palette, so that only what changes between frames is stored."""
    if width_px:
        frames = [ImageOps.contain(it, (width_px, width_px), Image.Resampling.BOX) for it in frames]
    sample = Image.fromarray(np.vstack(frames[:: max(len(frames) // 8, 1)]))
    palette = sample.quantize(colours, Image.Quantize.FASTOCTREE)
    first, *rest = (it.quantize(palette=palette, dither=Image.Dither.NONE) for it in steadied(frames))
    durations = [FRAME_MS] * len(rest) + [10 * FRAME_MS]
    first.save(path, save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)


def shrink_png(path):
    picture = Image.open(path).convert("RGB")
    picture.quantize(128, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(path, optimize=True)


def sheet(traces, title, path):
    save_sheet(traces, title, path)
    shrink_png(path)


def worlds(path):
    places = (
        ("jackal", "plain", 4),
        ("jackal", "generated-test", 9),
        ("usv", "field", 1),
        ("blueboat", "lake", 1),
    )
    sheet([trips(policy, first=first, world=world)[0] for policy, world, first in places], "", path)


def failures(path):
    failed = [it for it in trips("usv", 60, world="pool-moving") if it[1].outcome != Outcome.SUCCESS]
    sheet(failed[:4], "", path)


def view(path):
    def draw(simulator):
        image = simulator.photograph(0, 480, 360)
        pilot.reset()
        return overlay(pilot, image, decide(pilot, image))

    pilot = policies.load("car")
    frames = [film("car", episode, 1, 1, skip=4, draw=draw)[0] for episode in (3, 10, 5)]
    Image.fromarray(np.hstack(frames)[:-36]).save(path, quality=80)


def curve(path, run):
    rows = [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]
    kept = "step", "episodes", *CURVES, *(f"validation/{it}" for it in CURVES)
    draw_curves([{key: row[key] for key in kept if key in row} for row in rows], path)
    shrink_png(path)


def crowd(size_px):
    return film("jackal", 8, 1, draw=from_above(size_px, 1.15), world="crowd", people=40)


def route(size_px):
    draw = from_above(size_px, 1.65, shift=0.09)
    return film("jackal", 12, 1, draw=draw, world="generated-test", route=True, people=4)


def banner(path):
    """Three navigators from above, over three camera policies' own views."""

    def camera(simulator):
        return simulator.photograph(0, 2 * TILE_PX, 3 * TILE_PX // 2)

    lake = from_above(TILE_PX, 1.7)
    films = {
        "Jackal in a crowd": crowd(TILE_PX),
        "Jackal on a planned route": route(TILE_PX),
        "BlueBoat on a lake": film("blueboat", 2, 2, draw=lake, world="lake", trip_length=(35, 40)),
        "Pi car among obstacles": film("car", 10, 3, BANNER_FRAMES, draw=camera),
        "Race car on a line": film("line", 0, 2, BANNER_FRAMES, 40, camera, world="many-curves"),
        "Duckiebot in its lane": film("lane", 4, 1, BANNER_FRAMES, 4, camera, world="loops"),
    }
    size = 3 * TILE_PX + 4 * GAP_PX, 7 * TILE_PX // 4 + 2 * TITLE_PX + GAP_PX
    frames = [Image.new("RGB", size, BACKGROUND) for _ in range(BANNER_FRAMES)]
    for place, (title, tiles) in enumerate(films.items()):
        left, top = GAP_PX + place % 3 * (TILE_PX + GAP_PX), place // 3 * (TILE_PX + TITLE_PX)
        for frame, share in zip(frames, np.linspace(0, 1, BANNER_FRAMES), strict=True):
            tile = tiles[round(share * (len(tiles) - 1))]
            frame.paste(tile.reduce(tile.width // TILE_PX), (left, top + TITLE_PX))
            ImageDraw.Draw(frame).text((left + 2, top + 5), title, "white", ImageFont.load_default(15))
    save_gif(frames, path, colours=64)


PICTURES = {
    "navigate.gif": lambda path: save_gif(crowd(MAP_PX), path, colours=16),
    "route.gif": lambda path: save_gif(route(MAP_PX), path, colours=16),
    "car2d.gif": lambda path: save_gif(film("car", 10, 4, 45), path),
    "line.gif": lambda path: save_gif(film("line", 0, 2, 45, skip=40, world="many-curves"), path, 640),
    "lane.gif": lambda path: save_gif(film("lane", 4, 1, 30, skip=24, world="loops"), path, 600),
    "trips.png": lambda path: sheet(trips("usv", 4, first=1, world="scene4"), "", path),
    "worlds.png": worlds,
    "failures.png": failures,
    "view.jpg": view,
    "../tasks.gif": banner,
}

if __name__ == "__main__":
    for name, _, run in (word.partition("=") for word in sys.argv[1:] or PICTURES):
        curve(HERE / name, run) if run else PICTURES[name](HERE / name)
