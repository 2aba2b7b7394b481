"""The one evaluation loop. It runs exactly episodes 0 to N-1 of a seed, under any policy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Mask, Observation, Record
from tiller.envs.core.episode import IDLE, MAX_CHANNELS, Outcome
from tiller.envs.core.paths import lateral_error
from tiller.envs.core.simulator import Purpose, Simulator
from tiller.envs.interface import Options, Policy, SparingPolicy
from tiller.envs.maps.site import Site
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle

MAX_BATCH = 512
MAX_BATCH_BYTES = 16 << 20  # of observations
TRACED_AT_ONCE = 8 * MAX_BATCH  # episodes whose every step is in memory
LEAST_FRAMES = 25  # of an episode in a video, so that a quick crash shows beside a long time-out
HELD_FRAMES = 8  # at an episode's end: long enough to read the outcome
# Options that say where on a map a trip is, and so follow that map into an evaluation.
MAP_OPTIONS = ("scale", "start", "goal", "protocol")
PATH = np.dtype(
    [
        ("index", np.int64),
        *((name, np.float64) for name in ("time_s", "x", "y", "heading", "distance_m")),
        ("command", np.float64, (MAX_CHANNELS,)),
    ]
)


@dataclass(frozen=True)
class Trial:
    """A policy in one world."""

    policy: Policy
    options: Options
    vehicle: Vehicle | None = None  # in place of the one that the options name
    seed: int = 0
    purpose: Purpose = Purpose.TEST
    threads: int | None = None
    first_episode: int = 0

    @property
    def world(self) -> str:
        """Its name or file. A recording of pedestrians takes the world's place."""
        return getattr(self.options, "pedestrians", None) or self.options.world

    def simulator(self, episodes: int, batch: int = MAX_BATCH) -> Simulator[Any]:
        row_bytes = sum(part.nbytes for part in self.policy.interface.blank_observation(1).values())
        batch = max(1, min(episodes, batch, MAX_BATCH_BYTES // row_bytes))
        simulator = TASKS[self.options.task].simulator(batch, self.options, self.vehicle)
        simulator.configure(threads=self.threads)
        simulator.purpose, simulator.episode_limit = self.purpose, self.first_episode + episodes
        simulator.observe_for(self.policy.interface)
        shapes = {name: part.shape for name, part in self.policy.interface.observation.items()}
        sensed = {name: part.shape for name, part in simulator.interface.observation.items()}
        if not shapes.items() <= sensed.items():
            raise UserError(f"the policy reads {shapes}, and this vehicle's sensors give {sensed}")
        return simulator


@dataclass(frozen=True)
class Trace:
    """One episode, step by step."""

    path: Array  # of PATH: the start, then a row after each step
    final: Record  # the simulator's state at the end

    @property
    def episode(self) -> int:
        return int(self.final["index"])

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.final["outcome"])

    @property
    def points(self) -> Array:
        return np.stack([self.path["x"], self.path["y"]], axis=1)


@dataclass
class Results:
    metrics: dict[str, Array]  # a figure an episode, in episode order
    traces: list[Trace] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # what qualifies the figures

    @property
    def paths(self) -> list[Array]:
        return [trace.path for trace in self.traces]


def trial_for(
    policy: Policy, vehicle: Vehicle | None = None, seed: int = 0, threads: int | None = None, **settings: Any
) -> Trial:
    """The task's standard test at the policy's own rate, changed by any settings that are not None."""
    interface = policy.interface
    task = TASKS[interface.task]
    chosen = {name: value for name, value in settings.items() if value is not None}
    vehicle = vehicle or interface.vehicle
    standard = task.options.standard_test(vehicle) | interface.options | {"rate": 1 / interface.period_s}
    return Trial(policy, task.make_options(**standard | chosen), vehicle, seed, threads=threads)


def play(trial: Trial, simulator: Simulator[Any]) -> Iterator[Mask]:
    """Drive every episode, pausing at its start and after each step to yield which have just ended."""
    readings = _start(simulator, trial.seed, trial.first_episode)
    ended = np.zeros(simulator.num_envs, np.bool_)
    fresh = ~ended
    policy = trial.policy
    act = policy.act_for if isinstance(policy, SparingPolicy) else lambda readings, _: policy.act(readings)
    while (driving := simulator.state["phase"] != IDLE).any():
        yield ended
        if fresh.any():
            policy.reset(fresh)
        fresh = ended
        readings, _, terminated, truncated, _ = simulator.drive(act(readings, driving))
        ended = terminated | truncated


def replay(simulator: Simulator[Any], seed: int, trace: Trace) -> Iterator[bool]:
    """Repeat an episode's commands in a batch of one. Pauses as `play` does, to yield whether it has ended.

    The policy is not asked again: its rounding may depend on the batch, and a failure could vanish.
    """
    simulator.episode_limit = trace.episode + 1
    _start(simulator, seed, trace.episode)
    for command in trace.path["command"][1:, : len(simulator.interface.actions)]:
        yield False
        simulator.drive(command[None])
    yield True


def _start(simulator: Simulator[Any], seed: int, first_episode: int) -> Observation:
    readings, _ = simulator.reset(seed=seed)
    if first_episode:
        simulator.load_state_dict(simulator.state_dict() | {"next_index": first_episode})
        readings, _ = simulator.reset()
    return readings


def evaluate(trial: Trial, episodes: int, trace: bool = False, batch: int = MAX_BATCH) -> Results:
    return _evaluate(trial, trial.simulator(episodes, batch), trace)


def judge(trial: Trial, episodes: int, traced: int = 0, traced_failures: int = 0) -> Results:
    """`evaluate`, with any lateral error and notes. It keeps the traces of so many episodes and failures."""
    simulator = trial.simulator(episodes)
    twin_options = simulator.cheap_twin()
    twin = replace(trial, options=twin_options).simulator(episodes) if twin_options else None
    first, end = trial.first_episode, trial.first_episode + episodes
    groups: list[dict[str, Array]] = []
    kept: list[Trace] = []
    while first < end:
        tracing = bool(twin or traced or traced_failures)
        simulator.episode_limit = min(first + TRACED_AT_ONCE, end) if tracing else end
        part = replace(trial, first_episode=first)
        results = _evaluate(part, simulator, tracing)
        if twin:
            twin.episode_limit = simulator.episode_limit
            pairs = zip(_evaluate(part, twin, trace=True).traces, results.traces, strict=True)
            results.metrics["lateral_error"] = np.array([_lateral_error(*pair) for pair in pairs])
        groups.append(results.metrics)
        for trace in results.traces:
            failed = trace.outcome != Outcome.SUCCESS
            if traced or (failed and traced_failures):
                kept.append(Trace(trace.path.copy(), trace.final.copy()))  # a view would hold the rest
                traced, traced_failures = max(traced - 1, 0), max(traced_failures - failed, 0)
        first = simulator.episode_limit
    site = site_in(simulator)
    notes = {"beyond_training": simulator.beyond_training, "missing": list(site.missing) if site else []}
    return Results(_joined(groups), kept, notes)


def _lateral_error(cheap: Trace, hard: Trace) -> float:
    """Only of trips that arrive in both. The error grows along a trip, so an early crash would score well."""
    if cheap.outcome == hard.outcome == Outcome.SUCCESS:
        return lateral_error(cheap.points, hard.points)
    return float("nan")


def site_in(simulator: Simulator[Any]) -> Site | None:
    """What stands still in a Navigate world. The other tasks have none."""
    return getattr(getattr(simulator, "world", None), "site", None)


def judge_worlds(trials: dict[str, Trial], episodes: int) -> dict[str, Any]:
    return pooled({world: judge(trial, episodes) for world, trial in trials.items()})


def pooled(results: dict[str, Results]) -> dict[str, Any]:
    """Figures over all the worlds, each world's own under `worlds`, and any notes."""
    figures: dict[str, Any] = summarize(*(it.metrics for it in results.values()))
    for world in results.values():
        for name, notes in world.notes.items():
            if notes:
                figures[name] = list(dict.fromkeys([*figures.get(name, []), *notes]))
    return figures | {"worlds": {world: summarize(it.metrics) for world, it in results.items()}}


def _evaluate(trial: Trial, simulator: Simulator[Any], trace: bool) -> Results:
    state = simulator.state
    on_path = state[list(PATH.names or ())]
    finished, finals, points = [], [], []
    for ended in play(trial, simulator):
        if ended.any():
            raw = simulator.final_states(ended)
            final = raw.view(simulator.dtype)[:, 0]
            metrics = {"index": final["index"]} | simulator.metrics(final)
            # Copies, since a view would hold all of `final`.
            finished.append({name: column.copy() for name, column in metrics.items()})
            if trace:
                finals.append(raw)
        if trace:
            points.append(on_path.astype(PATH)[state["phase"] != IDLE])
    columns = _joined(finished)
    order = np.argsort(columns.pop("index"))
    results = Results({name: column[order] for name, column in columns.items()})
    if trace:
        every = np.concatenate(points)
        every = every[np.argsort(every["index"], kind="stable")]
        paths = np.split(every, np.flatnonzero(np.diff(every["index"])) + 1)
        results.traces = list(map(Trace, paths, np.concatenate(finals)[order].view(simulator.dtype)[:, 0]))
    return results


def _joined(groups: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([group[name] for group in groups]) for name in groups[0]}


def summarize(*groups: dict[str, Array]) -> dict[str, float]:
    """Each metric's mean over the episodes of all groups. One that applies to no episode is left out."""
    summary: dict[str, float] = {"episodes": sum(len(group["success_rate"]) for group in groups)}
    for name in dict.fromkeys(name for group in groups for name in group):
        values = np.concatenate([group[name] for group in groups if name in group]).astype(np.float64)
        if len(applicable := values[~np.isnan(values)]):
            summary[name] = float(applicable.sum() / len(applicable))
    return summary


def film(trial: Trial, episodes: int, max_frames: int | None = None) -> Iterator[Array]:
    """Pictures of the first episodes, skipping steps evenly to keep near `max_frames`."""
    return film_traces([(trial, trace) for trace in evaluate(trial, episodes, trace=True).traces], max_frames)


def film_traces(traces: Sequence[tuple[Trial, Trace]], max_frames: int | None = None) -> Iterator[Array]:
    steps = sum(len(trace.path) for _, trace in traces)
    for trial, trace, simulator in staged(traces):
        stride = min(-(-steps // (max_frames or steps)), -(-len(trace.path) // LEAST_FRAMES))
        for step, ended in enumerate(replay(simulator, trial.seed, trace)):
            if ended or step % stride == 0:
                yield from [simulator.draw(0)] * (HELD_FRAMES if ended else 1)


def staged(traces: Sequence[tuple[Trial, Trace]]) -> Iterator[tuple[Trial, Trace, Simulator[Any]]]:
    """Each trace with a simulator to replay it in. Neighbours from one trial share it."""
    for _, neighbours in groupby(traces, key=lambda pair: id(pair[0])):
        pairs = list(neighbours)
        simulator = pairs[0][0].simulator(1)
        yield from ((trial, trace, simulator) for trial, trace in pairs)
