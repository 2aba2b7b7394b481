"""Fit a hull's masses and drags to a record of thrust and velocity.

The drive is cut into blocks. In each, the hull starts at the measured velocity and is then moved by the
thrust alone, so noise is never differentiated. A current is not told apart from the hull's own speed.
"""

from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Mask
from tiller.envs.physics.drive import settled_share
from tiller.envs.physics.vessel import AXES, SURGE, YAW, hull_of, step_speeds, thrust_layout, thrust_share
from tiller.envs.vehicles import Axis, Vehicle
from tiller.hardware.fitting.result import BLOCK_S, Fit, Trace, held_out
from tiller.hardware.recordings.recording import Recording

STEP_S = 0.05
MAX_GAP_S = 0.6  # between two velocities in a block
MIN_BLOCKS = 6
MAX_BLOCKS = 600  # those with the most thrust
QUANTITIES = (("surge", "m/s"), ("sway", "m/s"), ("yaw rate", "rad/s"))
KEYS = (
    *(f"hull.{axis}.{name}" for name in Axis.model_fields for axis in ("surge", "sway", "yaw")),
    "hull.astern_share",
)
NOISE = 0.03  # in m/s or rad/s. Errors far beyond it, as when a boat is pushed off by hand, count for less
MEMORY_S = 1.0  # errors this close in time are not independent
PRIOR_SPREAD = 1.5  # of a figure's logarithm, about its starting value
MAX_SPREAD = 0.35  # one that is known no better than this is left alone
MIN_EXPLAINED = 0.4  # of a naive guess's squared error
SMALLEST = 1e-3  # a logarithm cannot start from zero


class Blocks(NamedTuple):
    times_s: Array  # by step and block
    thrust: Array  # by step, thruster and block, after the thrusters' lag
    measured: Array  # by step, axis and block
    held_out: Mask  # by block


def fit_hull(recording: Recording, vehicle: Vehicle) -> Fit:
    in_newtons, layout = bool(recording.forces), thrust_layout(vehicle)
    blocks, notes = _cut(recording, vehicle), []
    if in_newtons:
        layout = layout / np.hypot(*layout[:YAW])
    if _turns_the_wrong_way(blocks, layout):
        layout = layout * [[1], [-1], [-1]]
        notes.append("the log's turns oppose its thrust, so its left and right were taken as swapped")
    stated = np.array([attrgetter(key)(vehicle) for key in KEYS])

    def rolled_out(figures: Array) -> Array:
        thrust = blocks.thrust if in_newtons else thrust_share(blocks.thrust, figures[-1])
        speeds, terms = [blocks.measured[0]], figures[:-1].reshape(-1, AXES)
        for forces in (layout @ thrust)[1:]:
            speeds.append(np.array(step_speeds(speeds[-1], forces, terms[0], terms[1], terms[2], STEP_S)))
        return np.array(speeds)

    def solved(free: Mask) -> tuple[Array, Array]:
        """Every figure, and the spread of each free one's logarithm."""

        def figures(logs: Array) -> Array:
            values = stated.copy()
            values[free] = np.maximum(stated[free], SMALLEST) * np.exp(logs)
            values[-1] = min(max(values[-1], 0.1), 1.0)
            return values

        def residuals(logs: Array) -> Array:
            errors = (rolled_out(figures(logs)) - blocks.measured)[..., ~blocks.held_out].ravel() / NOISE
            softened = np.nan_to_num(errors / (1 + errors**2 / 4) ** 0.25, nan=1e3)
            return np.concatenate([softened * np.sqrt(STEP_S / MEMORY_S), logs / PRIOR_SPREAD])

        found = least_squares(residuals, np.full(free.sum(), -0.01), ftol=1e-5, x_scale=1.0, method="lm")
        return figures(found.x), np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac)))

    with np.errstate(all="ignore"):  # a trial hull may spin out
        shown = solved(np.full(len(KEYS), True))[1] < MAX_SPREAD
        if not shown.any():
            raise UserError(f"{recording.path}: no motion in it follows the thrust; drive and turn harder")
        fitted = solved(shown)[0]
        before, after = rolled_out(stated), rolled_out(fitted)
    if astray := _unexplained(blocks, after, shown):
        raise UserError(
            f"{recording.path}: the {astray} does not follow the thrust under any hull; check the thrusters "
            f"of {vehicle.name} against the log's, and drive in calm water"
        )
    series = [it.transpose(1, 2, 0).reshape(AXES, -1) for it in (blocks.measured, before, after)]
    times_s, unseen = blocks.times_s.T.ravel(), np.repeat(blocks.held_out, len(blocks.times_s))
    return Fit(
        {key: float(value) for key, value, it in zip(KEYS, fitted, shown, strict=True) if it},
        {key: "this drive does not show them" for key, it in zip(KEYS, shown, strict=True) if not it},
        [
            Trace(name, unit, times_s, measured, before, after, unseen)
            for (name, unit), measured, before, after in zip(QUANTITIES, *series, strict=True)
        ],
        notes,
    )


def _cut(recording: Recording, vehicle: Vehicle) -> Blocks:
    hull, thrusts, velocities = hull_of(vehicle), recording.forces or recording.thrusts, recording.velocities
    if lack := recording.lacking("velocities"):
        raise UserError(lack)
    if (count := thrusts.values.shape[1]) != hull.thruster_count:
        raise UserError(
            f"{recording.path} has {count} thrusters, and {vehicle.name} has {hull.thruster_count}"
        )
    stamps_s = velocities.times_s
    starts_s = stamps_s[0] + BLOCK_S * np.unique((stamps_s - stamps_s[0]) // BLOCK_S)
    times_s = starts_s + np.arange(0, BLOCK_S, STEP_S)[:, None]
    gaps_s = np.diff(stamps_s, append=np.inf)[np.searchsorted(stamps_s, times_s, side="right") - 1]
    whole = (gaps_s <= MAX_GAP_S).all(axis=0)
    unseen = held_out(starts_s + BLOCK_S / 2)
    effort = np.abs(thrusts.held(times_s)).sum(axis=(0, 2))
    kept = np.sort([it for it in np.argsort(-effort) if whole[it]][:MAX_BLOCKS]).astype(int)
    if len(kept) < MIN_BLOCKS or unseen[kept].all() or not unseen[kept].any():
        least = f"{MIN_BLOCKS * BLOCK_S:g} s of velocities, at most {MAX_GAP_S:g} s apart"
        raise UserError(f"{recording.path}: a hull's fit needs {least}")
    times_s = times_s[:, kept]
    share = settled_share(hull.thruster_lag_s, STEP_S)
    lagged = sum(
        share * (1 - share) ** back * thrusts.held(times_s - (back + 0.5) * STEP_S)
        for back in range(round(6 * hull.thruster_lag_s / STEP_S) + 1)
    )
    measured = velocities.interpolated(times_s)[..., [0, 2, 1]]
    return Blocks(times_s, np.swapaxes(lagged, 1, 2), measured.swapaxes(1, 2), unseen[kept])


def _unexplained(blocks: Blocks, foretold: Array, shown: Mask) -> str | None:
    """A fitted axis that the hull foretells no better than by taking it to be steady, or to be still."""
    misses, *naive = (
        ((it - blocks.measured) ** 2).sum(axis=(0, 2)) for it in (foretold, blocks.measured[0], 0)
    )
    allowed = (1 - MIN_EXPLAINED) * np.min(naive, axis=0)
    for axis in (SURGE, YAW):  # a GPS shows sway only poorly
        if shown[axis:-1:AXES].any() and not misses[axis] < allowed[axis]:
            return QUANTITIES[axis][0]
    return None


def _turns_the_wrong_way(blocks: Blocks, layout: Array) -> bool:
    """Thrust does work on a hull. Marine logs count turns clockwise, and some swap their two motors."""
    return bool(((layout @ blocks.thrust)[:, YAW] * blocks.measured[:, YAW]).sum() < 0)
