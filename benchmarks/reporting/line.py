"""The line-following write-up's figures: speed round each circuit, the rewards, and control rate."""

from dataclasses import replace
from itertools import islice, product
from typing import Any, cast

import numpy as np

from tiller.benchmarks.reporting.comparison import success_against
from tiller.benchmarks.reporting.page import Page
from tiller.benchmarks.reporting.study import Contender, Study
from tiller.envs.evaluation import evaluate
from tiller.envs.line.options import LineOptions
from tiller.envs.line.reward import limits_of, reward_surface
from tiller.envs.line.simulator import LineSimulator
from tiller.envs.vehicles import load_vehicle

RATES_HZ = (4, 6, 8, 10, 15, 20, 30, 40)
MOST_CIRCUITS = 4
SURFACE_POINTS = 40  # none falls on an edge of the stepped reward


def draw(study: Study, page: Page) -> None:
    _speed_maps(study, page)
    _rewards(page)
    success_against(study, page, "rate", RATES_HZ, "decisions a second", "many-curves")


def _speed_maps(study: Study, page: Page) -> None:
    laps = list(product(islice(study.drivable_worlds(), MOST_CIRCUITS), study.skilled))
    if not laps:
        return
    caption = (
        "Episode 0 under each arm's first seed. A ring is the start, and a cross an unfinished lap's end."
    )
    page.heading("Speed round each circuit")
    with page.picture(
        "speed_maps", caption, len(laps), len(study.skilled), panel_inches=(3.3, 2.8)
    ) as panels:
        for panel, (world, contender) in zip(panels, laps, strict=True):
            dots = _draw_lap(panel, study, world, contender)
        rows = len(laps) // len(study.skilled)
        panels[0].figure.colorbar(dots, ax=panels, label="speed (m/s)", aspect=15 * rows)


def _draw_lap(panel: Any, study: Study, world: str, contender: Contender) -> Any:
    """Returns the dots, which have the same colour scale in every panel."""
    trial = study.trial(contender.policy, world)
    simulator = cast(LineSimulator, trial.simulator(1))
    simulator.reset(seed=trial.seed)
    panel.fill(*simulator.centre_line(0).T, fill=False, edgecolor="0.75", linewidth=0.8)
    lap = evaluate(trial, 1, trace=True)
    (path,) = lap.paths
    speeds = np.diff(path["distance_m"]) / np.diff(path["time_s"])
    fastest = max(it.vehicle.max_speed_mps for it in study.skilled)
    dots = panel.scatter(
        path["x"][1:], path["y"][1:], 5, speeds, cmap="turbo", vmin=0, vmax=fastest, zorder=2
    )
    panel.plot(path["x"][0], path["y"][0], "o", color="black", fillstyle="none")
    if not lap.metrics["finish_rate"][0]:
        panel.plot(path["x"][-1], path["y"][-1], "x", color="black")
    panel.set_title(f"{contender.name}, {study.worlds[world]}", fontsize=9)
    panel.set_aspect("equal", "datalim")
    panel.tick_params(labelsize=7)
    return dots


def _rewards(page: Page) -> None:
    options = LineOptions()
    slowest, fastest, turn_limit = limits_of(options, load_vehicle(options.vehicle))
    offsets = np.linspace(-1, 1, SURFACE_POINTS)
    speeds = np.linspace(slowest, fastest, SURFACE_POINTS)
    turns = np.linspace(-turn_limit, turn_limit, SURFACE_POINTS)
    stepped, proximity = replace(options, reward="stepped"), replace(options, reward="proximity")
    in_image, v = "offset in the image", speeds[:, None]
    surfaces = [
        ("stepped", in_image, offsets, reward_surface(stepped, offsets, v, 0.0)),
        ("progress", "deviation, as a share of its limit", offsets, reward_surface(options, offsets, v, 0.0)),
        ("proximity", in_image, offsets, reward_surface(proximity, offsets, v, 0.0)),
        ("proximity, on the line", "w (rad/s)", turns, reward_surface(proximity, 0.0, v, turns)),
    ]
    caption = "A steady step's reward at the default weights. Stepped and proximity are the write-up's."
    page.heading("The reward surfaces")
    with page.picture("rewards", caption, len(surfaces), 2) as panels:
        for panel, (title, label, across, rewards) in zip(panels, surfaces, strict=True):
            panel.figure.colorbar(panel.pcolormesh(across, speeds, rewards), ax=panel)
            panel.set(title=title, xlabel=label, ylabel="v (m/s)")
