"""The best measurement of speed and of turn rate that a recording holds."""

from typing import NamedTuple

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.hardware.recordings.recording import Recording, Stream

SPEED, TURN = 0, 1
DIFFERENCE_S = 0.05  # poses are compared across at least this long, or their rounding would swamp a speed
MIN_AGREEMENT = 0.7  # the correlation of two honest measures of one motion
AGREEMENT_S = 0.5  # they are compared in means over this long
REST_S = 1.5  # after this long with no command, a gyro reads its bias
SAME = 1e-6
QUICKEST_ANSWER_S = 0.05  # no motor reaches its command exactly, and sooner than this


class Measurement(NamedTuple):
    source: str
    times_s: Array
    values: Array


def measurements(recording: Recording) -> tuple[dict[int, Measurement], str]:
    """By SPEED and TURN, and why any is absent. A gyro is preferred, since wheels slip in a turn."""
    found: dict[int, Measurement] = {}
    why = recording.lacking("velocities") or ""
    if any(_echoes(recording.commands, recording.velocities, axis) for axis in (SPEED, TURN)):
        why = (
            f"the odometry in {recording.path} repeats the commands, so it measures nothing; is it open_loop?"
        )
    else:
        for axis in (SPEED, TURN):
            reported = _column("odometry", recording.velocities, axis)
            derived = _column("odometry's poses", velocities_between(recording.poses), axis)
            # Some drivers leave the twist empty, or give it in the world's frame.
            if best := derived if derived and not (reported and _agree(reported, derived)) else reported:
                found[axis] = best
    gyro = _column("gyro", recording.gyro, 0)
    if gyro and gyro.values.any() and (TURN not in found or _agree(gyro, found[TURN])):
        found[TURN] = gyro._replace(values=gyro.values - _bias(gyro, recording.commands))
    return found, why


def velocities_between(poses: Stream) -> Stream:
    """v and w, each at the middle of the time that it was taken over."""
    if len(poses) < 3:
        return Stream()
    stride = int(np.ceil(DIFFERENCE_S / np.median(np.diff(poses.times_s))))
    times_s, (x, y, heading) = poses.times_s[::stride], poses.values[::stride].T
    steps_s, turned = np.diff(times_s), np.diff(heading)
    chords = np.diff(x + 1j * y) * np.exp(-1j * (heading[:-1] + turned / 2))
    arcs_m = chords.real / np.sinc(turned / (2 * np.pi))
    return Stream.of(np.column_stack([times_s[:-1] + steps_s / 2, arcs_m / steps_s, turned / steps_s]))


def unchanged_for_s(commands: Stream, times_s: Array) -> Array:
    """How long the command in force has been the same."""
    changed = np.append(True, np.diff(commands.values, axis=0).any(axis=1))
    changes_s = np.append(-np.inf, commands.times_s[changed])
    return np.asarray(times_s - changes_s[np.searchsorted(changes_s, times_s, side="right") - 1])


def _column(source: str, stream: Stream, column: int) -> Measurement | None:
    return Measurement(source, stream.times_s, stream.values[:, column]) if len(stream) > 1 else None


def _echoes(commands: Stream, velocities: Stream, axis: int) -> bool:
    """Whether the odometry gives each command back to the last digit, and at once."""
    if not velocities or not (moving := np.abs(velocities.values[:, axis]) > SAME).any():
        return False
    shifts_s = np.arange(0, 0.5, 0.01)
    shares = [
        np.mean(
            np.abs(commands.held(velocities.times_s - it) - velocities.values[:, :2])[moving, axis] < SAME
        )
        for it in shifts_s
    ]
    return bool(max(shares) > 0.5 and shifts_s[np.argmax(shares)] < QUICKEST_ANSWER_S)


def _agree(one: Measurement, other: Measurement) -> bool:
    """Whether `one` shows the motion that `other` does."""
    _, bins = np.unique(other.times_s // AGREEMENT_S, return_inverse=True)
    ours, theirs = (
        np.bincount(bins, np.clip(values, *np.percentile(values, (1, 99))))
        for values in (np.interp(other.times_s, one.times_s, one.values), other.values)
    )
    sizes = np.linalg.norm(ours) * np.linalg.norm(theirs)
    return not theirs.any() or bool(ours @ theirs > MIN_AGREEMENT * sizes)


def _bias(gyro: Measurement, commands: Stream) -> float:
    resting = ~commands.held(gyro.times_s).any(axis=1) & (unchanged_for_s(commands, gyro.times_s) > REST_S)
    return float(np.median(gyro.values[resting])) if resting.any() else 0.0
