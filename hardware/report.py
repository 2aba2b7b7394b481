"""Draw a drive's track over its mission: python hardware/report.py runs/drives/FOLDER"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tyro.conf import Positional

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.common.plots import check_figure_path, figure
from tiller.envs.core.arrays import Array, Mask
from tiller.hardware.runtime.drive_log import read_robot, read_ticks

PANEL_INCHES = (7.0, 6.0)


@dataclass(frozen=True)
class Args:
    drive: Positional[Path]
    """One drive's folder."""
    out: Path | None = None
    """The picture. None is report.png in that folder."""


class Track(NamedTuple):
    """Places are x + iy, as the vehicle believed them to be."""

    times_s: Array
    places: Array
    guarded: Mask
    legs: Array  # the index of the waypoint that it was making for, on a mission
    waypoints: Array
    fence: list[tuple[Array, bool]]  # each outline, and whether it keeps the vehicle in

    def off_line_m(self) -> Array:
        """From each place to the line that it was to follow. NaN on the way there and back."""
        on_line = (self.legs > 0) & (self.legs < len(self.waypoints))
        start, end = (self.waypoints[self.legs[on_line] - back] for back in (1, 0))
        offset, along = self.places[on_line] - start, end - start
        share = np.clip((offset * along.conj()).real / (np.abs(along) ** 2 + 1e-12), 0, 1)
        distances_m = np.full(len(self.places), np.nan)
        distances_m[on_line] = np.abs(offset - share * along)
        return distances_m


def read_track(folder: Path) -> Track:
    robot, rows = read_robot(folder), []
    waypoints, fence = _points(robot.waypoints), robot.allowed_area().zones
    for tick in read_ticks(folder):
        if mission := tick.get("mission"):
            waypoints = _points(mission["points"])
            fence = [(_points(zone["corners"]), zone["keep_in"]) for zone in mission["fence"]]
        if place := tick.get("mission_place") or (tick.get("pose") and [*tick["pose"][:2], 0]):
            rows.append((tick["time_s"], tick["guarding"], *place))
    if not rows:
        raise UserError(f"{folder}: the vehicle never knew its position in this drive")
    times_s, guarded, x, y, legs = np.array(rows, float).T
    return Track(times_s - times_s[0], x + 1j * y, guarded > 0, legs.astype(int), waypoints, fence)


def _points(pairs: Any) -> Array:
    return np.array([complex(*pair) for pair in pairs], complex)


def summary(track: Track) -> str:
    facts = [f"{np.abs(np.diff(track.places)).sum():.0f} m in {track.times_s[-1]:.0f} s"]
    if np.isfinite(off_m := track.off_line_m()).any():
        facts.append(
            f"off its lines by {np.nanmean(off_m):.2f} m on average, and {np.nanmax(off_m):.2f} m at most"
        )
    return "; ".join([*facts, f"held back by the guard for {track.guarded.mean():.0%} of the time"])


def draw(track: Track, path: Path) -> None:
    with figure(path, panel_inches=PANEL_INCHES) as (chart,):
        for number, (outline, keep_in) in enumerate(track.fence):
            fill = "none" if keep_in else "mistyrose"
            chart.fill(
                outline.real, outline.imag, fc=fill, ec="C3", ls="--", label=None if number else "fence"
            )
        points, places = track.waypoints, track.places
        chart.plot(points.real, points.imag, "o-", color="0.6", markersize=4, lw=1, label="mission")
        chart.plot(places.real, places.imag, "C0", lw=1.2, label="track")
        chart.plot(places[track.guarded].real, places[track.guarded].imag, "C1.", markersize=3, label="guard")
        for index, style, label in ((0, "g^", "start"), (-1, "ks", "end")):
            chart.plot(places[index].real, places[index].imag, style, label=label)
        chart.set(xlabel="x or east, m", ylabel="y or north, m", title=summary(track).replace("; ", "\n"))
        chart.set_aspect("equal", adjustable="datalim")
        chart.figure.legend(loc="outside lower center", ncols=6, frameon=False)


def main(args: Args) -> None:
    check_figure_path(path := args.out or args.drive / "report.png")
    track = read_track(args.drive)
    draw(track, path)
    print(summary(track), f"wrote {path}", sep="\n")


if __name__ == "__main__":
    with reported():
        main(parse(Args))
