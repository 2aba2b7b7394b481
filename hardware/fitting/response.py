"""Fitting how a vehicle answers its commands: delay, lags, gains and acceleration limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.physics.drive import Drive, drive_of, feasible
from tiller.envs.vehicles import MAX_DELAY_PERIODS, MAX_DELAY_S, Vehicle
from tiller.hardware.fitting.blocks import RUN_UP_S, STEP_S, Blocks
from tiller.hardware.fitting.measurements import SPEED, TURN, measurements
from tiller.hardware.fitting.result import BLOCK_S, HELD_OUT_EVERY, Fit, Trace
from tiller.hardware.recordings.recording import Recording

QUANTITIES = {SPEED: ("speed", "m/s"), TURN: ("turn rate", "rad/s")}
LONGEST_DELAY_S = 2.0
DELAY_GRID_S = 0.05
MIN_SAMPLES = 10
MIN_EXPLAINED = 0.5  # of the motion's mean square; with less, the commands are not what moved the vehicle
NOISE_FLOOR = 0.01  # of the largest command: no model is trusted more finely, however clean the data
MAX_INDEPENDENT = 500  # samples; with more, the model's own small faults would pass for findings
OUTLIER_SIGMAS = 3.0
SIGNIFICANT = 12.0  # a rise in chi squared that chance does not give
CLEARLY = 0.1  # one model beats another if it leaves this much less noise, as a share
NUDGE = 0.02  # of a figure's precision, for derivatives


class Figure(NamedTuple):
    """One unknown. A limit on acceleration is sought as its reciprocal, in which 0 is no limit."""

    field: str  # of the drive model
    axis: int | None
    low: float
    high: float
    precision: float  # with a larger standard error, the drive has not told it; a share, for a limit
    wanting: str  # what a drive lacks that does not tell it
    limit: bool = False


FIGURES = {
    "delay_s": Figure("delay_s", None, 0, LONGEST_DELAY_S, 0.06, "the commands change too little"),
    "lag_s": Figure("lag_s", SPEED, 0, 5, 0.08, "the speed is too steady"),
    "turn_lag_s": Figure("turn_lag_s", TURN, 0, 5, 0.08, "the turn rate is too steady"),
    "speed_gain": Figure("speed_gain", SPEED, 0.2, 5, 0.05, "it drives too little"),
    "turn_gain": Figure("turn_gain", TURN, 0.2, 5, 0.08, "it turns too little"),
    "max_accel_mps2": Figure("accel_mps2", SPEED, 0, 100, 0.15, "no step in speed reaches a limit", True),
    "max_turn_accel_radps2": Figure(
        "turn_accel_radps2", TURN, 0, 100, 0.15, "no step in turn rate reaches a limit", True
    ),
    "slip_s": Figure("slip_s", TURN, 0, 2, 0.06, "the turns give no cause to change it"),
}

Values = dict[str, float]  # as they are sought, by the vehicle file's key
Candidates = Mapping[str, Any]  # the same, where any may be an array


class Solution(NamedTuple):
    values: Values
    free: tuple[str, ...]
    chi_squared: float
    errors: Values  # standard errors


@dataclass
class Problem:
    blocks: Blocks
    drive: Drive
    axes: list[int]
    longest_delay_s: float

    def __post_init__(self) -> None:
        self._tops = np.abs(self.blocks.commands.values).max(axis=0)
        self._sigmas = {axis: float(self._tops[axis]) for axis in self.axes}
        self._repeats = dict.fromkeys(self.axes, 1.0)  # how many samples share one error

    def path(self, values: Candidates) -> Array:
        figures = {
            FIGURES[key].field: 1 / np.maximum(value, 1e-9) if FIGURES[key].limit else value
            for key, value in values.items()
        }
        return self.blocks.simulate(self.drive, **figures)

    def misses(self, values: Candidates) -> dict[int, Array]:
        """For each axis, by candidate and by sample of the part that is not held out."""
        path, samples = self.path(values), self.blocks.samples
        return {
            axis: (self.blocks.at_samples(path, axis) - samples[axis].values)[:, ~samples[axis].held_out]
            for axis in self.axes
        }

    def weigh(self, values: Values) -> None:
        """Take each axis's noise from what these figures leave unexplained."""
        for axis, (misses,) in self.misses(values).items():
            misses = np.clip(misses, *np.percentile(misses, (1, 99)))
            noise, floor = misses @ misses / len(misses), (NOISE_FLOOR * self._tops[axis]) ** 2
            # Neighbouring errors are alike, and so count for less than their number.
            likeness = np.clip(misses[1:] @ misses[:-1] / (misses @ misses + 1e-30), 0, 0.9)
            self._sigmas[axis] = math.sqrt(noise + floor)
            self._repeats[axis] = max((1 + likeness) / (1 - likeness), len(misses) / MAX_INDEPENDENT)

    @property
    def noise(self) -> float:
        """A measure of what is left unexplained, for comparing two models of one drive."""
        return math.prod(self._sigmas.values())

    def residuals(self, values: Candidates) -> Array:
        """Their squares sum to chi squared, in which an outlier counts only by its distance."""
        parts = []
        for axis, misses in self.misses(values).items():
            sigmas = misses / self._sigmas[axis]
            softened = sigmas * np.sqrt(2 / (1 + np.hypot(1, sigmas / OUTLIER_SIGMAS)))
            parts.append(softened / math.sqrt(self._repeats[axis]))
        return np.concatenate(parts, axis=1)

    def best_of(self, values: Values, **candidates: Array) -> Values:
        best = np.argmin((self.residuals({**values, **candidates}) ** 2).sum(axis=1))
        return values | {key: float(it[best]) for key, it in candidates.items()}

    def solve(self, start: Values, free: tuple[str, ...]) -> Solution:
        if not free:
            return Solution(start, free, float((self.residuals(start) ** 2).sum()), {})
        scales = np.array([self._scale(key) for key in free])
        low = np.array([FIGURES[key].low for key in free])
        high = np.array([self.longest_delay_s if key == "delay_s" else FIGURES[key].high for key in free])
        nudges = np.vstack([np.zeros(len(free)), np.diag(NUDGE * scales)])
        slopes = np.zeros(0)

        def residuals(x: Array) -> Array:
            nonlocal slopes  # the candidates of one run cost little more than one
            rows = self.residuals({**start, **dict(zip(free, (x + nudges).T, strict=True))})
            slopes = (rows[1:] - rows[0]).T / (NUDGE * scales)
            return np.asarray(rows[0])

        first = np.clip([start[key] for key in free], low + NUDGE * scales, high - NUDGE * scales)
        found = least_squares(
            residuals, first, lambda _: slopes, (low, high), x_scale=scales, ftol=1e-3, xtol=1e-3, max_nfev=25
        )
        scaled = found.jac * scales
        errors = scales * np.sqrt(np.diag(np.linalg.inv(scaled.T @ scaled + 1e-6 * np.eye(len(free)))))
        values = start | dict(zip(free, found.x.tolist(), strict=True))
        return Solution(values, free, 2 * found.cost, dict(zip(free, errors.tolist(), strict=True)))

    def _scale(self, key: str) -> float:
        figure = FIGURES[key]
        return float(figure.precision / (self._tops[figure.axis] if figure.limit else 1))

    def search(self, stated: Values, free: tuple[str, ...]) -> Solution:
        """The best of several starts, since a delay, a lag and a limit can each pass for another."""
        plain = {key: 0.0 if FIGURES[key].limit else 1.0 if key.endswith("gain") else 0.1 for key in free}
        delays_s = np.arange(0, self.longest_delay_s + 1e-9, DELAY_GRID_S)
        start = self.best_of(stated | plain, delay_s=delays_s)
        self.weigh(start)
        unlimited = self.solve(start, tuple(key for key in free if not FIGURES[key].limit))
        self.weigh(unlimited.values)
        solutions = [self.solve(unlimited.values, free)]
        for ramp_s in (0.25, 0.8):  # to the largest command
            ramps = {key: ramp_s / self._tops[FIGURES[key].axis] for key in free if FIGURES[key].limit}
            lags = {key: unlimited.values[key] / 2 for key in free if key.endswith("lag_s")}
            solutions.append(self.solve(unlimited.values | ramps | lags, free))
        best = min(solutions, key=lambda it: it.chi_squared)
        self.weigh(best.values)
        return self.solve(best.values, free)


def fit_response(recording: Recording, vehicle: Vehicle) -> Fit:
    blocks, left_alone = _blocks(recording)
    drive, longest_delay_s = drive_of(vehicle), min(MAX_DELAY_PERIODS * vehicle.period_s, MAX_DELAY_S)
    stated = {
        key: 1 / getattr(drive, it.field) if it.limit else getattr(drive, it.field)
        for key, it in FIGURES.items()
    }
    axes = [axis for axis in QUANTITIES if axis not in left_alone]
    while axes:
        problem = Problem(blocks, drive, axes, min(longest_delay_s, LONGEST_DELAY_S))
        free = tuple(key for key, it in FIGURES.items() if it.axis in (None, *axes))
        problem, solution = _with_or_without_saturation(problem, stated, free)
        if not (astray := _unexplained(problem, solution.values)):
            break
        left_alone |= astray
        axes = [axis for axis in axes if axis not in astray]
    if not axes:
        raise UserError("nothing can be fitted: " + "; ".join(dict.fromkeys(left_alone.values())))
    solution = _without_the_untold(problem, solution, stated)
    return _report(problem, solution, vehicle, left_alone)


def _blocks(recording: Recording) -> tuple[Blocks, dict[int, str]]:
    """The drive in blocks, and why any axis cannot be fitted."""
    if cause := recording.lacking("commands"):
        raise UserError(cause)
    if len(recording.commands) < 2 or not recording.commands.values.any():
        raise UserError(f"the commands in {recording.path} never ask the vehicle to move")
    measured, why = measurements(recording)
    if not measured:
        raise UserError(f"nothing can be fitted: {why}")
    blocks, left_alone = Blocks(recording.commands, measured), {}
    if len(blocks) < HELD_OUT_EVERY:
        shortest_s = HELD_OUT_EVERY * BLOCK_S + RUN_UP_S
        raise UserError(f"{recording.path} is too short: a fit needs {shortest_s:.0f} s of measured driving")
    for axis, (name, _) in QUANTITIES.items():
        samples = blocks.samples.get(axis)
        if not recording.commands.values[:, axis].any():
            left_alone[axis] = f"no {name} is ever commanded"
        elif axis not in measured:
            left_alone[axis] = why
        elif not samples or min(samples.held_out.sum(), (~samples.held_out).sum()) < MIN_SAMPLES / 2:
            left_alone[axis] = f"the {name} is measured too seldom"
    return blocks, left_alone


def _with_or_without_saturation(
    problem: Problem, stated: Values, free: tuple[str, ...]
) -> tuple[Problem, Solution]:
    """Commands past the file's top speed may have been cut to it, or the file may understate it."""
    solution, drive = problem.search(stated, free), problem.drive
    if drive.turning_radius_m:
        return _with_or_without_lock(problem, solution, stated, free)
    v, w = problem.blocks.commands.values.T
    faster = replace(drive, top_speed_mps=float((np.abs(v) + np.abs(w) * drive.wheel_arm_m).max()))
    if np.allclose(feasible(drive, v, w), feasible(faster, v, w), rtol=0.02):
        return problem, solution
    other = replace(problem, drive=faster)
    rival = other.search(stated, free)
    gained = math.log(problem.noise / other.noise)
    nearer_one = abs(math.log(rival.values["speed_gain"])) < abs(math.log(solution.values["speed_gain"]))
    return (other, rival) if gained > (-CLEARLY if nearer_one else CLEARLY) else (problem, solution)


def _with_or_without_lock(
    problem: Problem, solution: Solution, stated: Values, free: tuple[str, ...]
) -> tuple[Problem, Solution]:
    """A car that turns more than it is told may also pass its file's lock, which would inflate the gain."""
    if solution.values["turn_gain"] <= 1:
        return problem, solution
    other = replace(
        problem, drive=replace(problem.drive, turning_radius_m=problem.drive.turning_radius_m / 2)
    )
    rival = other.search(stated, free)
    return (other, rival) if math.log(problem.noise / other.noise) > CLEARLY else (problem, solution)


def _unexplained(problem: Problem, values: Values) -> dict[int, str]:
    """The axes whose motion does not follow their commands, with any figures."""
    causes = {}
    for axis, (misses,) in problem.misses(values).items():
        samples, name = problem.blocks.samples[axis], QUANTITIES[axis][0]
        moved = samples.values[~samples.held_out]
        if misses @ misses >= (1 - MIN_EXPLAINED) * (moved @ moved):
            causes[axis] = f"the {name} from the {samples.source} does not follow the commands"
    return causes


def _without_the_untold(problem: Problem, solution: Solution, stated: Values) -> Solution:
    """Put back the stated value of each figure that the drive neither pins down nor contradicts."""
    # A limit that merely trims the noise off a peak looks precise, so each must first beat having none.
    unseen = {key for key in solution.free if FIGURES[key].limit and _holding(problem, solution, key, 0)}
    if not stated["slip_s"]:  # it is a guess from the turn rate alone, so it is brought in only if it must be
        unseen.add("slip_s")
    contradicted: set[str] = set()
    while True:
        doubts = {
            key: math.inf if key in unseen else _doubt(solution, key)
            for key in solution.free
            if key not in contradicted
        }
        if not doubts or doubts[key := max(doubts, key=doubts.__getitem__)] <= 1:
            return solution
        if without := _holding(problem, solution, key, stated[key]):
            solution = without
        else:
            contradicted.add(key)


def _holding(problem: Problem, solution: Solution, key: str, value: float) -> Solution | None:
    """The best with one figure held at this value, or None if the drive contradicts that."""
    held = problem.solve(solution.values | {key: value}, tuple(it for it in solution.free if it != key))
    return held if held.chi_squared - solution.chi_squared <= SIGNIFICANT else None


def _doubt(solution: Solution, key: str) -> float:
    """A figure's standard error, over the most that it may have."""
    figure = FIGURES[key]
    return solution.errors[key] / figure.precision / (solution.values[key] + 1e-9 if figure.limit else 1)


def _report(problem: Problem, solution: Solution, vehicle: Vehicle, lost_axes: dict[int, str]) -> Fit:
    blocks, fit = problem.blocks, Fit()
    before, after = blocks.simulate(drive_of(vehicle)), problem.path(solution.values)
    for key, figure in FIGURES.items():
        value = solution.values[key]
        if key not in solution.free:
            fit.left_alone[key] = lost_axes.get(figure.axis, figure.wanting)  # type: ignore[arg-type]
        elif figure.limit:
            # A limit that was never reached is at least the most that was seen.
            seen = np.abs(np.diff(after[round(RUN_UP_S / STEP_S) :, figure.axis], axis=0)).max() / STEP_S
            fit.figures[key] = min(1 / max(value, 1e-9), float(seen))
            if _holding(problem, solution, key, 0):
                fit.notes.append(f"{key} is the most that the drive asked for; the limit may be higher")
        elif (
            key == "slip_s"
            and blocks.samples[TURN].source != "gyro"
            and value < vehicle.slip_s + figure.precision
        ):
            fit.left_alone[key] = "wheels cannot feel a slide, and there is no gyro"
        else:
            fit.figures[key] = value
    if solution.values["delay_s"] > problem.longest_delay_s - DELAY_GRID_S / 2:
        fit.notes.append(f"the delay may be longer: the search ends at {problem.longest_delay_s:g} s")
    if problem.drive.top_speed_mps > vehicle.max_speed_mps:
        fit.notes.append(f"its wheels followed commands past max_speed_mps, {vehicle.max_speed_mps:g}")
    if problem.drive.turning_radius_m < vehicle.turning_radius_m:
        fit.notes.append(f"it turned tighter than its file's radius of {vehicle.turning_radius_m:.2f} m")
    for axis in problem.axes:
        samples, (name, unit) = blocks.samples[axis], QUANTITIES[axis]
        old, new = (blocks.at_samples(path, axis)[0] for path in (before, after))
        fit.traces.append(
            Trace(
                f"{name} from the {samples.source}",
                unit,
                samples.times_s,
                samples.values,
                old,
                new,
                held_out=samples.held_out,
                commanded=blocks.commands.held(samples.times_s)[:, axis],
            )
        )
    return fit
