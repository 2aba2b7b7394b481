"""The USV paper's figures: trajectories, commands, lateral error, and what the policy sees."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx

from tiller.benchmarks.reporting.overhead import draw_path, draw_world
from tiller.benchmarks.reporting.page import Page, shown
from tiller.benchmarks.reporting.study import Study, colours, over_seeds
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.inference import session_of
from tiller.envs.evaluation import Trace, Trial, evaluate, judge, play, summarize
from tiller.envs.navigate.observation import HALF_NEARNESS_RADII
from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.render.chart import GOAL, WAKE
from tiller.envs.vehicles import Vehicle, lidar_of
from tiller.policies.classical.blind import BlindSeeker

CHART_PX = 560
MOST_CHARTS = 7
SCOUTED_EPISODES = 20
LEAST_ARRIVED = 0.5
CHANNELS = ("channel1", "channel2")
SQUARE_INCHES = (3.3, 3.45)  # with a title
WATER_METRICS = {
    "success_rate": "success (%)",
    "lateral_error": "lateral error (m)",
    "smoothness_deg": "eq. 12 (deg)",
}
MOMENTS = (0.04, 0.3, 0.45, 0.85)  # shares of the tour
BEARING = slice(2, 4)  # its sine and cosine, in the observation's state

# Every episode's metrics for each seed, by arm and channel.
Crossings = dict[tuple[str, str], list[dict[str, Array]]]


def draw(study: Study, page: Page) -> None:
    # Worlds scale with the vehicle's size, so only vehicles of one size can share a chart.
    first = study.arms[0].vehicle
    alike = [arm for arm in study.arms if arm.vehicle.radius_m == first.radius_m]
    _trajectories(replace(study, arms=alike), page)
    _commands(study, page)
    if boats := [arm for arm in study.arms if arm.vehicle.drive == "thrusters"]:
        boats = [arm for arm in boats if arm.vehicle.radius_m == boats[0].vehicle.radius_m]
        _in_water(replace(study, arms=boats), page)
    _perception(study, page)


def _trajectories(study: Study, page: Page) -> None:
    worlds = list(dict.fromkeys([*islice(study.drivable_worlds(), MOST_CHARTS), "tour"]))
    caption = (
        "Each arm's first seed, in the first episode where steering straight at the goal hits something. "
        "A white dot is the start, a green ring a goal, a red cross a crash and an orange square a time-out. "
        "Obstacles that move are shown where they started."
    )
    page.heading("Trajectories")
    with page.picture(
        "trajectories", caption, len(worlds), 4, colours(study.skilled), SQUARE_INCHES
    ) as panels:
        for panel, world in zip(panels, worlds, strict=True):
            episode = obstructed_episode(study, world)
            trials = [replace(study.trial(it.policy, world), first_episode=episode) for it in study.skilled]
            traces = [_trace(trial) for trial in trials]
            for contender, trace in reversed(list(zip(study.skilled, traces, strict=True))):
                draw_path(panel, trace, contender.colour)
            _draw_start(panel, trials[0], traces)
            panel.set_title(f"{study.worlds.get(world, world)}, episode {episode}", fontsize=9)


def obstructed_episode(study: Study, world: str) -> int:
    """The first in which a driver with no lidar crashes, or 0."""
    blind = BlindSeeker(study.task, study.arms[0].vehicle)
    crashed = evaluate(study.trial(blind, world), SCOUTED_EPISODES).metrics["collision_rate"]
    return int(np.argmax(crashed))


def _commands(study: Study, page: Page) -> None:
    page.heading("Commands on the tour")
    caption = "Episode 0 under each arm's first seed."
    with page.picture("commands", caption, 2 * len(study.arms), 2, panel_inches=(5.5, 1.8)) as panels:
        for row, arm in enumerate(study.arms):
            path = _trace(study.trial(arm.policy, "tour")).path[1:]
            for column, channel in enumerate(arm.policy.interface.actions):
                panel, commands = panels[2 * row + column], path["command"][:, column]
                panel.plot(path["time_s"], commands, color=arm.colour, linewidth=0.9, clip_on=False)
                panel.set(ylabel=f"{channel.name} ({channel.unit})", ylim=(channel.low, channel.high))
                panel.set_xlim(left=0)
                panel.set_title(f"{arm.name}: {channel.name}", loc="left", fontsize=9)
        for panel in panels[-2:]:
            panel.set_xlabel("seconds")


def _in_water(study: Study, page: Page) -> None:
    episodes = study.figure_episodes
    crossings = {
        (arm.name, world): [
            judge(study.trial(it, world, physics="full"), episodes).metrics for it in arm.policies
        ]
        for arm in study.arms
        for world in CHANNELS
    }
    shared = {
        world: keep_shared_trips([crossings[arm.name, world] for arm in study.arms]) for world in CHANNELS
    }
    page.heading("From the kinematic model to water")
    page.say(
        f"The channels in water physics, {episodes} episodes a seed. Lateral error grows along a trip, so it "
        "counts only the episodes in which every run arrived in both physics: "
        + " and ".join(f"{count} in {world}" for world, count in shared.items())
        + ". A run that arrived in under half has none, and is left out of that count."
    )
    _water_table(study, page, crossings)
    _lateral_error(study, page, crossings)


def keep_shared_trips(arms: list[list[dict[str, Array]]]) -> int:
    """Blank each seed's lateral errors but on the same episodes, so that none gains by failing hard ones.

    A seed that finished under half has none, and spares the others. Returns how many episodes are left.
    """
    seeds = [seed for arm in arms for seed in arm]
    arrived = np.isfinite([seed["lateral_error"] for seed in seeds])
    able = arrived.mean(axis=1) >= LEAST_ARRIVED
    shared = arrived[able].all(axis=0) & able.any()
    for seed, counted in zip(seeds, able, strict=True):
        seed["lateral_error"] = np.where(shared & counted, seed["lateral_error"], np.nan)
    return int(shared.sum())


def _water_table(study: Study, page: Page, crossings: Crossings) -> None:
    shown_rows = {arm.name: [arm.name] for arm in study.arms}
    csv_rows: list[list[str | float]] = [["arm", "world", "metric", "mean", "margin", "seeds", "episodes"]]
    for (name, world), seeds in crossings.items():
        summaries = [summarize(seed) for seed in seeds]
        for metric, label in WATER_METRICS.items():
            figure = over_seeds(summaries, metric)
            shown_rows[name].append(shown(figure, "%" in label))
            csv_rows.append(
                [name, world, metric, figure.mean, figure.margin, figure.count, study.figure_episodes]
            )
    header = ["", *(f"{world} {label}" for world in CHANNELS for label in WATER_METRICS.values())]
    page.table([header, *shown_rows.values()])
    page.write_csv("water.csv", csv_rows)


def _lateral_error(study: Study, page: Page, crossings: Crossings) -> None:
    arms = study.arms
    caption = (
        "Above: every seed in those episodes, with a triangle at the mean. "
        "Below: episode 0 under each arm's first seed, thin in the kinematic model and thick in water."
    )
    with page.picture("lateral_error", caption, 4, 2, colours(arms), (4.2, 3.9)) as panels:
        for boxes, routes, world in zip(panels[:2], panels[2:], CHANNELS, strict=True):
            errors = [
                np.concatenate([it["lateral_error"] for it in crossings[arm.name, world]]) for arm in arms
            ]
            drawn = boxes.boxplot(
                [it[~np.isnan(it)] for it in errors],
                showmeans=True,
                patch_artist=True,
                medianprops={"color": "black"},
                meanprops={"markerfacecolor": "white", "markeredgecolor": "black"},
                flierprops={"markersize": 2},
            )
            traces = []
            for box, arm in zip(drawn["boxes"], arms, strict=True):
                box.set_facecolor(arm.colour)
                for physics, linewidth in (("fast", 0.6), ("full", 1.8)):
                    traces.append(_trace(study.trial(arm.policy, world, physics=physics)))
                    draw_path(routes, traces[-1], arm.colour, linewidth)
            boxes.set(title=f"Lateral error in {world}", ylabel="metres", xticks=[], ylim=(0, None))
            if np.isnan(np.concatenate(errors)).all():
                boxes.text(0.5, 0.5, "too few trips arrived", ha="center", transform=boxes.transAxes)
            _draw_start(routes, study.trial(arms[0].policy, world), traces)
            routes.set_title(f"Paths in {world}")


def _perception(study: Study, page: Page) -> None:
    with_camera = [arm for arm in study.arms if "image" in arm.policy.interface.observation]
    arm = (with_camera or study.arms)[0]
    moments = _moments(study.trial(arm.policy, "tour"))
    caption = f"Four moments of the tour under {arm.name}. The lidar is seen from above, with ahead up."
    caption += " The feature map is the mean of the first convolution's channels." if with_camera else ""
    rows, columns = 4 if with_camera else 2, len(moments)
    page.heading("What the policy sees")
    with page.picture("perception", caption, rows * columns, columns, panel_inches=SQUARE_INCHES) as panels:
        for column, (title, image, observation) in enumerate(moments):
            chart, lidar, *vision = panels[column::columns]
            _show(chart, image, title)
            _draw_lidar(lidar, observation, arm.vehicle)
            if with_camera:
                camera, features = vision
                _show(camera, observation["image"][0], "camera")
                features.set_axis_off()
                if (maps := feature_maps(arm.runs[0].folder / "policy.onnx", observation)) is not None:
                    _show(
                        features, maps[0].mean(0), "feature map", interpolation="bicubic", extent=(0, 1, 0, 1)
                    )


def _moments(trial: Trial) -> list[tuple[str, Array, Observation]]:
    """At each of MOMENTS in episode 0: the command in words, the chart and the observation."""
    trace = _trace(trial)
    path = trace.path
    steps = [int(share * (len(path) - 1)) for share in MOMENTS]
    simulator, moments = cast(NavigateSimulator, trial.simulator(1)), {}
    for step, _ in enumerate(play(trial, simulator)):
        if step in steps:
            chart = simulator.chart(0, CHART_PX)
            chart.lines(trace.points[None, : step + 1], WAKE, 2)
            chart.vehicle(simulator.state[0], trial.policy.interface.vehicle)
            v, w = path["command"][step + 1, :2]
            title = f"{path['time_s'][step]:.1f} s: v {v:.3f} m/s, w {w:+.3f} rad/s"
            moments[step] = title, chart.image, simulator.observation
    return [moments[step] for step in steps]


def _draw_lidar(panel: Any, observation: Observation, vehicle: Vehicle) -> None:
    lidar = lidar_of(vehicle)
    angles = ((np.arange(lidar.sectors) + 0.5) / lidar.sectors - 0.5) * lidar.fov_rad
    ranges = HALF_NEARNESS_RADII * vehicle.radius_m * (1 / observation["lidar"][0] - 1)
    x, y = -ranges * np.sin(angles), ranges * np.cos(angles)
    panel.fill(np.append(0, x), np.append(0, y), alpha=0.2)
    panel.plot(x, y, ".", markersize=4)
    sine, cosine = 0.4 * ranges.max() * observation["state"][0, BEARING]
    panel.plot([0, -sine], [0, cosine], color="green", marker="*", markevery=[1], markersize=9)
    panel.set_title("lidar (m), and the goal's bearing", fontsize=9)
    panel.set_aspect("equal", "datalim")


def feature_maps(policy: Path, observation: Observation) -> Array | None:
    """The first convolution's output, after its ReLU: batch, channel, row, column. None without one."""
    model = onnx.load(policy)
    output = next((node.output[0] for node in model.graph.node if node.op_type == "Conv"), None)
    if output is None:
        return None
    rectified = (it.output[0] for it in model.graph.node if it.op_type == "Relu" and it.input[0] == output)
    output = next(rectified, output)
    model.graph.output.add(name=output)
    session = session_of(model.SerializeToString())
    batch = len(observation["image"])
    feeds = {
        it.name: observation[it.name]
        if it.name in observation
        else np.zeros((batch, it.shape[1]), np.float32)
        for it in session.get_inputs()
    }
    maps: Array = session.run([output], feeds)[0]
    return maps


def _draw_start(panel: Any, trial: Trial, traces: list[Trace]) -> None:
    """The world as the trial's first episode starts, framed round these paths."""
    simulator = cast(NavigateSimulator, trial.simulator(1))
    next(play(trial, simulator))
    chart, site = simulator.chart(0), simulator.world.site
    if trial.options.world == "tour":
        for goal in site.goals[0]:
            chart.disc(goal, simulator.world.rules.goal_radius_m, GOAL, 2)
    draw_world(panel, chart, site, traces)


def _trace(trial: Trial) -> Trace:
    """Of the trial's first episode."""
    return evaluate(trial, 1, trace=True).traces[0]


def _show(panel: Any, image: Array, title: str, **style: Any) -> None:
    panel.imshow(image, **style)
    panel.set_title(title, fontsize=9)
    panel.set_axis_off()
