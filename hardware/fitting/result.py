"""What a fit found, and how well it foretells the part of the drive that it never saw."""

from dataclasses import dataclass, field

import numpy as np

from tiller.envs.core.arrays import Array, Mask

BLOCK_S = 3.0
HELD_OUT_EVERY = 3  # blocks


def held_out(times_s: Array) -> Mask:
    """A third of a drive, in blocks."""
    return np.asarray((times_s - times_s[0]) // BLOCK_S % HELD_OUT_EVERY == 1)


@dataclass(frozen=True)
class Trace:
    """One measured quantity, and what the vehicle's model makes of it before and after the fit."""

    name: str
    unit: str
    times_s: Array
    measured: Array
    before: Array
    after: Array
    held_out: Mask
    commanded: Array | None = None

    def error(self, modelled: Array) -> float:
        """The root mean square, over the held-out part."""
        return float(np.sqrt(np.mean((modelled - self.measured)[self.held_out] ** 2)))


@dataclass(frozen=True)
class Fit:
    """Keys are the vehicle file's, with a dot after a section's name."""

    figures: dict[str, float] = field(default_factory=dict)
    left_alone: dict[str, str] = field(default_factory=dict)  # and why
    traces: list[Trace] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __or__(self, other: "Fit") -> "Fit":
        return Fit(
            self.figures | other.figures,
            self.left_alone | other.left_alone,
            self.traces + other.traces,
            self.notes + other.notes,
        )
