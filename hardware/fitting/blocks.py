"""A drive cut into blocks, which the drive model runs side by side, for many candidate figures at once."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.physics.drive import Drive, Velocity, feasible, respond
from tiller.hardware.fitting.measurements import SPEED, TURN, Measurement
from tiller.hardware.fitting.result import BLOCK_S, HELD_OUT_EVERY
from tiller.hardware.recordings.recording import Stream

STEP_S = 0.025
RUN_UP_S = 1.5  # each block starts this early, from the measured velocity, and is then on its own
STEPS = round((RUN_UP_S + BLOCK_S) / STEP_S)
MAX_BLOCKS = 150  # of a long drive, those whose commands change most
ANSWER_S = 1.0  # a block shows the answer to commands from up to this long before it
STALE_PERIODS, STALE_S = 5, 0.5  # past both, a base may have timed out, and its command is unknown
WILDEST = 6.0  # times the largest command; a reading beyond it is a glitch, such as at a heading of pi


@dataclass(frozen=True)
class Samples:
    """One quantity's measurements, and where each lies in the blocks."""

    source: str
    times_s: Array
    values: Array
    block: Array
    step: Array  # with its fraction
    held_out: Mask


class Blocks:
    def __init__(self, commands: Stream, measured: dict[int, Measurement]) -> None:
        self.commands = commands
        measured = {axis: self._usable(axis, it) for axis, it in measured.items()}
        measured = {axis: it for axis, it in measured.items() if len(it.times_s)}
        first_s = commands.times_s[0]
        numbers = {axis: (it.times_s - first_s) // BLOCK_S for axis, it in measured.items()}
        chosen, held_out = self._choose(np.unique(np.concatenate([[], *numbers.values()])))
        self._starts_s = first_s + chosen * BLOCK_S - RUN_UP_S
        self._initial = list(commands.held(self._starts_s).T)
        self.samples: dict[int, Samples] = {}
        for axis, (source, times_s, values) in measured.items():
            self._initial[axis] = np.interp(self._starts_s, times_s, values) * (self._starts_s > first_s)
            kept = np.isin(numbers[axis], chosen)
            block = np.searchsorted(chosen, numbers[axis][kept])
            step = (times_s[kept] - self._starts_s[block]) / STEP_S
            self.samples[axis] = Samples(source, times_s[kept], values[kept], block, step, held_out[block])

    def __len__(self) -> int:
        return len(self._starts_s)

    def simulate(self, drive: Drive, **figures: Any) -> Array:
        """v and w, by step, axis, candidate and block. Each of `figures` has a value for every candidate."""
        figures = {name: np.reshape(it, (-1, 1)) for name, it in figures.items()}
        drive = replace(drive, **figures)
        commands = self._mean_commands(drive)
        count = max((np.size(it) for it in figures.values()), default=1)
        path = np.empty((STEPS + 1, 2, count, len(self)))
        velocity: Velocity = self._initial[SPEED], self._initial[TURN], 0.0
        for step in range(STEPS):
            path[step, SPEED], path[step, TURN] = velocity[:2]
            _, velocity = respond(drive, velocity, commands[step, SPEED], commands[step, TURN], STEP_S)
        path[STEPS, SPEED], path[STEPS, TURN] = velocity[:2]
        return path

    def at_samples(self, path: Array, axis: int) -> Array:
        """What `simulate` foretells for each measurement, by candidate."""
        samples = self.samples[axis]
        step = np.minimum(samples.step.astype(int), STEPS - 1)
        earlier, later = (path[it, axis, :, samples.block].T for it in (step, step + 1))
        return np.asarray(earlier + (later - earlier) * (samples.step - step))

    def _mean_commands(self, drive: Drive) -> Array:
        """Over each step, which makes the model smooth in its delay."""
        edges_s = self._starts_s + STEP_S * np.arange(STEPS + 1)[:, None, None] - drive.delay_s
        # The last command stands for as long as any block could ask.
        times_s = np.append(self.commands.times_s, edges_s.max(initial=self.commands.times_s[-1]) + 1)
        totals = np.cumsum(np.array(feasible(drive, *self.commands.values.T)) * np.diff(times_s), axis=1)
        integrals = [np.interp(edges_s, times_s, np.append(0, total)) for total in totals]
        return np.diff(np.stack(integrals, axis=1), axis=0) / STEP_S

    def _usable(self, axis: int, measured: Measurement) -> Measurement:
        """Without glitches, and without the times at which nobody knows what the vehicle was told."""
        sent_s, commands = self.commands.times_s, self.commands.values
        source, times_s, values = measured
        stale_s = max(STALE_PERIODS * float(np.median(np.diff(sent_s))), STALE_S)
        lapsed = (np.diff(sent_s, append=np.inf) > stale_s) & commands.any(axis=1)
        usable = times_s >= sent_s[0]
        if abs(np.interp(sent_s[0], times_s, values)) > 0.2 * np.abs(commands[:, axis]).max():
            usable = times_s > sent_s[0] + RUN_UP_S  # it was already under way
        for begins_s, ends_s in zip(sent_s[lapsed], np.append(sent_s[1:], np.inf)[lapsed], strict=True):
            usable[slice(*np.searchsorted(times_s, (begins_s + STALE_S, ends_s + RUN_UP_S)))] = False
        usable &= np.abs(values) <= WILDEST * np.abs(commands[:, axis]).max()
        return Measurement(source, times_s[usable], values[usable])

    def _choose(self, numbers: Array) -> tuple[Array, Mask]:
        """The blocks in which something was commanded, and which of them to hold out.

        Those are every third in order of how much the commands vary, so that both parts have their share.
        """
        times_s = self.commands.times_s[0] + numbers[:, None] * BLOCK_S + np.arange(-ANSWER_S, BLOCK_S, 0.1)
        commands = self.commands.held(times_s) / (np.abs(self.commands.values).max(axis=0) + 1e-9)
        order = np.argsort(-commands.var(axis=1).sum(axis=1), kind="stable")
        order = order[commands.any(axis=(1, 2))[order]][:MAX_BLOCKS]
        return numbers[np.sort(order)], np.argsort(order) % HELD_OUT_EVERY == 1
