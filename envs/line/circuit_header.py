"""What a table's header says of its coordinates: which columns they are in, and their unit."""

import re

from tiller.common.errors import UserError

AXES = {
    "x": ("x", "px", "posx", "xpos", "east", "easting", "lon", "long", "lng", "longitude"),
    "y": ("y", "py", "posy", "ypos", "north", "northing", "lat", "latitude"),
    "z": ("z", "pz", "posz", "zpos"),
}
METRES = {
    name: metres
    for metres, names in {
        1.0: "m meter meters metre metres",
        0.1: "dm",
        0.01: "cm centimeters centimetres",
        0.001: "mm millimeters millimetres",
        1000.0: "km kilometers kilometres",
        0.0254: "in inch inches",
        0.3048: "ft feet foot",
        0.9144: "yd yards",
        1609.344: "mi miles",
    }.items()
    for name in names.split()
}
OTHER_UNITS = ("px", "pix", "pixel", "pixels", "cells", "deg", "degrees", "rad", "mps", "um")
OF_THE_LINE = {"pos", "position", "centre", "center", "centerline", "centreline", "mid", "ref", "c"}


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def named_columns(names: list[str]) -> dict[str, int]:
    """The column of each axis that it names. Of several, such as x and x_left, the plainest counts."""
    columns = {}
    for axis, spellings in AXES.items():
        ranks = {}
        for column, parts in enumerate(map(words, names)):
            # px is an axis alone, and a unit after one.
            spelt = [it for k, it in enumerate(parts) if it in spellings and not (k and it == "px")]
            if spelt:
                rest = set(parts) - {spelt[0], *METRES, *OTHER_UNITS}
                ranks[column] = (
                    bool(rest - OF_THE_LINE),
                    not rest <= OF_THE_LINE or len(spelt[0]) > 1,
                    bool(rest),
                )
        best = [column for column, rank in ranks.items() if rank == min(ranks.values())]
        if len(best) > 1 and axis != "z":
            raise UserError(
                f"{' and '.join(repr(names[k]) for k in best)} could each be {axis}; rename one {axis}"
            )
        if best:
            columns[axis] = best[0]
    return columns


def is_geographic(name: str) -> bool:
    return any(
        word.startswith(("lat", "lon", "lng")) for word in words(name) if word in AXES["x"] + AXES["y"]
    )


def unit_m(name: str) -> float:
    """Metres, unless the name of a coordinate says otherwise."""
    parts = words(name)[1:]
    bracketed = [word for it in re.findall(r"[(\[](.*?)[)\]]", name) for word in words(it)]
    if any(word in OTHER_UNITS for word in parts) or any(word not in METRES for word in bracketed):
        raise UserError(f"{name!r} is in no unit of length; name the columns x and y, and give --scale")
    return next((METRES[word] for word in reversed(parts) if word in METRES), 1.0)
