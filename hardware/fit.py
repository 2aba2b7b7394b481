"""Fit a vehicle file to a recorded drive: python hardware/fit.py RECORDING --vehicle V --out FILE"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import reduce
from operator import attrgetter, getitem
from pathlib import Path
from typing import Any

import numpy as np
from tyro.conf import Positional

from tiller.common.errors import UserError, reported
from tiller.common.files import write_text
from tiller.common.flags import parse
from tiller.common.plots import figure
from tiller.envs.physics.drive import drive_of
from tiller.envs.vehicles import Vehicle, load_vehicle, vehicle_from_table
from tiller.hardware.fitting.hull import fit_hull
from tiller.hardware.fitting.lidar_noise import fit_lidar
from tiller.hardware.fitting.response import fit_response
from tiller.hardware.fitting.result import BLOCK_S, Fit, Trace
from tiller.hardware.fitting.vehicle_file import vehicle_text
from tiller.hardware.recordings.formats import open_recording
from tiller.hardware.recordings.recording import Recording, Topics

DIGITS, DECIMALS = 3, 5
CLOSE_UP_S = 4 * BLOCK_S


@dataclass(frozen=True)
class Args:
    recording: Positional[Path]
    """A drive's folder, a ROS 2 bag or a ROS 1 bag."""
    out: Path
    """The vehicle file to write. The plot goes beside it, as NAME-fit.png."""
    vehicle: str | None = None
    """The preset or file to start from. None is the vehicle that a drive log names."""
    topics: Topics = field(default_factory=Topics)


def fit_vehicle(recording: Recording, vehicle: Vehicle) -> Fit:
    of_hull = vehicle.hull and (recording.thrusts or recording.forces)
    fit = (fit_hull if of_hull else fit_response)(recording, vehicle)
    return fit | fit_lidar(recording, vehicle.lidar) if vehicle.lidar else fit


def fitted_table(vehicle: Vehicle, fit: Fit) -> dict[str, Any]:
    """The vehicle's file with the new figures. It takes its name from wherever it is saved."""
    table = vehicle.model_dump(exclude_defaults=True, exclude={"name"})
    if "lag_s" in fit.figures:  # which the turn would otherwise follow
        table["turn_lag_s"] = _stated(vehicle, "turn_lag_s")
    for key, value in fit.figures.items():
        *sections, name = key.split(".")
        reduce(getitem, sections, table)[name] = _rounded(value)
    return table


def _rounded(value: float) -> float:
    return round(float(f"{value:.{DIGITS}g}"), DECIMALS)


def _stated(vehicle: Vehicle, key: str) -> float:
    return float(attrgetter(key)(drive_of(vehicle) if key == "turn_lag_s" else vehicle))


def describe(vehicle: Vehicle, fit: Fit) -> list[str]:
    width = max(map(len, fit.figures), default=0)
    lines = [
        f"{key:{width}}  {_stated(vehicle, key):g} -> {_rounded(value):g}"
        for key, value in fit.figures.items()
    ]
    by_cause = defaultdict(list)
    for key, cause in fit.left_alone.items():
        by_cause[cause].append(key)
    lines += [f"left alone: {', '.join(keys)}: {cause}" for cause, keys in by_cause.items()]
    lines += [
        f"held-out error in {it.name}: {it.error(it.before):.4f} -> {it.error(it.after):.4f} {it.unit}"
        for it in fit.traces
    ]
    return lines + [f"note: {note}" for note in fit.notes]


def plot(traces: list[Trace], path: Path) -> None:
    """Each trace whole, and close up where it varies most in the held-out part."""
    began_s = min(trace.times_s[0] for trace in traces)
    with figure(path, 2 * len(traces), columns=2) as panels:
        for trace, whole, close_up in zip(traces, panels[::2], panels[1::2], strict=True):
            times_s = trace.times_s - began_s
            for panel in (whole, close_up):
                _draw(panel, trace, times_s)
            worst_s = times_s[np.argmax(np.abs(trace.before - trace.after) * trace.held_out)]
            from_s = max(min(worst_s - CLOSE_UP_S / 2, times_s[-1] - CLOSE_UP_S), 0)
            close_up.set_xlim(from_s, from_s + CLOSE_UP_S)
            errors = f"{trace.error(trace.before):.3f} before, {trace.error(trace.after):.3f} after"
            whole.set_title(trace.name)
            close_up.set_title(f"held-out error: {errors}")
        panels[0].figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)


def _draw(panel: Any, trace: Trace, times_s: Any) -> None:
    gaps = np.flatnonzero(np.diff(times_s) > BLOCK_S / 2) + 1  # where a line would show what nobody measured
    broken_s = np.insert(times_s, gaps, np.nan)
    panel.plot(times_s, trace.measured, "k.", markersize=2, label="measured")
    if trace.commanded is not None:
        panel.plot(broken_s, np.insert(trace.commanded, gaps, np.nan), color="0.6", lw=0.8, label="commanded")
    for label, colour, values in (("before", "C1", trace.before), ("after", "C0", trace.after)):
        panel.plot(broken_s, np.insert(values, gaps, np.nan), colour, lw=1, label=label)
    shading = {"color": "0.9", "transform": panel.get_xaxis_transform(), "zorder": 0, "label": "held out"}
    panel.fill_between(times_s, 0, 1, where=trace.held_out, **shading)
    panel.set(xlabel="s", ylabel=trace.unit)


def main(args: Args) -> None:
    if args.out.suffix.lower() != ".toml":
        raise UserError(f"--out {args.out}: a vehicle file's name ends in .toml")
    if args.vehicle and Path(args.vehicle).resolve() == args.out.resolve():
        raise UserError(f"--out would replace {args.vehicle}, and its comments with it; choose another name")
    vehicle = load_vehicle(args.vehicle) if args.vehicle else None
    recording = open_recording(args.recording, args.topics, vehicle)
    if not (vehicle := vehicle or recording.vehicle):
        raise UserError(f"{args.recording} does not say which vehicle drove; give --vehicle")
    fit = fit_vehicle(recording, vehicle)
    table, lines = fitted_table(vehicle, fit), describe(vehicle, fit)
    vehicle_from_table(table, args.out)  # never write a file that will not open
    remarks = {key: f"fitted; was {_stated(vehicle, key):g}" for key in fit.figures}
    heading = [f"{vehicle.name}, fitted to {args.recording.resolve().name}.", *lines[len(fit.figures) :]]
    write_text(args.out, vehicle_text(heading, table, remarks))
    plot(fit.traces, picture := args.out.with_name(f"{args.out.stem}-fit.png"))
    print(*lines, f"wrote {args.out} and {picture}", sep="\n")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
