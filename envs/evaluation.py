"""The one evaluation loop. It runs exactly episodes 0 to N-1 of a seed, under any policy."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Mask
from tiller.envs.core.episode import IDLE, MAX_CHANNELS
from tiller.envs.core.paths import lateral_error
from tiller.envs.core.simulator import Purpose, Simulator
from tiller.envs.interface import Options, Policy
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import Vehicle

MAX_BATCH = 512
MAX_BATCH_BYTES = 16 << 20  # of observations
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

    def simulator(self, episodes: int, batch: int = MAX_BATCH) -> Simulator[Any]:
        row_bytes = sum(part.nbytes for part in self.policy.interface.blank_observation(1).values())
        batch = max(1, min(episodes, batch, MAX_BATCH_BYTES // row_bytes))
        simulator = TASKS[self.options.task].simulator(batch, self.options, self.vehicle)
        simulator.configure(threads=self.threads)
        simulator.purpose, simulator.episode_limit = self.purpose, episodes
        simulator.observe_for(self.policy.interface)
        shapes = {name: part.shape for name, part in self.policy.interface.observation.items()}
        sensed = {name: part.shape for name, part in simulator.interface.observation.items()}
        if not shapes.items() <= sensed.items():
            raise UserError(f"the policy reads {shapes}, and this vehicle's sensors give {sensed}")
        return simulator


@dataclass
class Results:
    metrics: dict[str, Array]  # a figure an episode, in episode order
    paths: list[Array] = field(default_factory=list)  # an array of PATH an episode, when traced


def trial_for(
    policy: Policy, vehicle: Vehicle | None = None, seed: int = 0, threads: int | None = None, **settings: Any
) -> Trial:
    """The task's standard test at the policy's own rate, changed by any settings that are not None."""
    interface = policy.interface
    task = TASKS[interface.task]
    chosen = {name: value for name, value in settings.items() if value is not None}
    standard = task.options.judged_on | interface.options | {"rate": 1 / interface.period_s}
    return Trial(
        policy, task.make_options(**standard | chosen), vehicle or interface.vehicle, seed, threads=threads
    )


def play(trial: Trial, simulator: Simulator[Any]) -> Iterator[Mask]:
    """Drive every episode, pausing at its start and after each step to yield which have just ended."""
    readings, _ = simulator.reset(seed=trial.seed)
    ended = np.zeros(simulator.num_envs, np.bool_)
    fresh = ~ended
    while (simulator.state["phase"] != IDLE).any():
        yield ended
        if fresh.any():
            trial.policy.reset(fresh)
        fresh = ended
        readings, _, terminated, truncated, _ = simulator.drive(trial.policy.act(readings))
        ended = terminated | truncated


def evaluate(trial: Trial, episodes: int, trace: bool = False, batch: int = MAX_BATCH) -> Results:
    return _evaluate(trial, trial.simulator(episodes, batch), trace)


def judge(trial: Trial, episodes: int) -> dict[str, Array]:
    """Each episode's metrics, with any lateral error from the same episode in the cheap physics."""
    simulator = trial.simulator(episodes)
    twin = simulator.cheap_twin()
    results = _evaluate(trial, simulator, trace=twin is not None)
    if twin is None:
        return results.metrics
    pairs = zip(
        evaluate(replace(trial, options=twin), episodes, trace=True).paths, results.paths, strict=True
    )
    errors = [lateral_error(*(np.stack([path["x"], path["y"]], axis=1) for path in pair)) for pair in pairs]
    return results.metrics | {"lateral_error": np.array(errors)}


def judge_worlds(trials: dict[str, Trial], episodes: int) -> dict[str, Any]:
    """Figures pooled over the worlds, with each world's own under `worlds`."""
    metrics = {world: judge(trial, episodes) for world, trial in trials.items()}
    return summarize(*metrics.values()) | {"worlds": {world: summarize(it) for world, it in metrics.items()}}


def _evaluate(trial: Trial, simulator: Simulator[Any], trace: bool) -> Results:
    state = simulator.state
    on_path = state[list(PATH.names or ())]
    finished, points = [], []
    for ended in play(trial, simulator):
        if ended.any():
            final = simulator.final_states(ended).view(simulator.dtype)[:, 0]
            metrics = {"index": final["index"]} | simulator.metrics(final)
            # Copies, since a view would hold all of `final`.
            finished.append({name: column.copy() for name, column in metrics.items()})
        if trace:
            points.append(on_path.astype(PATH)[state["phase"] != IDLE])
    columns = {name: np.concatenate([group[name] for group in finished]) for name in finished[0]}
    order = np.argsort(columns.pop("index"))
    results = Results({name: column[order] for name, column in columns.items()})
    if trace:
        every = np.concatenate(points)
        every = every[np.argsort(every["index"], kind="stable")]
        results.paths = np.split(every, np.flatnonzero(np.diff(every["index"])) + 1)
    return results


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
    steps = evaluate(trial, episodes).metrics["mean_steps"].sum() if max_frames else 1
    stride = -(-steps // (max_frames or 1))
    simulator = trial.simulator(episodes, batch=1)
    for step, ended in enumerate(play(trial, simulator)):
        if ended[0]:
            yield from [simulator.draw(0)] * 8  # long enough to read the outcome
        elif step % stride == 0:
            yield simulator.draw(0)
