"""Duckietown's layered maps (dt-maps): a folder with tiles.yaml, frames.yaml and tile_maps.yaml."""

import itertools
import math
import re
from pathlib import Path
from typing import Any

from tiller.common.errors import UserError
from tiller.common.files import read_text
from tiller.common.yaml_file import MAX_BYTES, read_yaml
from tiller.envs.lane.road import COMPASS, MAX_TILES_A_SIDE

LAYER = re.compile(r"^(main|frames|tile_maps):|^tiles:\s+[\w/]+:", re.MULTILINE)
# Each road's name in a map of rows, and the sides that it leaves by when that is followed by /E.
ROADS = {
    "straight": ("straight", (0, 2)),
    "curve": ("curve_left", (1, 2)),
    "3way": ("3way_left", (0, 1, 2)),
    "4way": ("4way", (0, 1, 2, 3)),
}

Tiles = dict[complex, tuple[str, int]]  # by column + i row: a type and its quarter turns


def is_layered(path: Path) -> bool:
    return bool(LAYER.search(read_text(path, MAX_BYTES)))


def read_layers(folder: Path) -> dict[str, Any]:
    """Its road, as a map of rows has it. The layers of signs, citizens and vehicles are not read."""
    try:
        frames, tiles = _layer(folder, "frames"), Tiles()
        for name, tile in _layer(folder, "tiles").items():
            column, row = (tile["i"], tile["j"]) if "i" in tile else name.split("_")[-2:]
            quarters = round(float(frames.get(name, {}).get("pose", {}).get("yaw", 0)) / (math.pi / 2))
            quarters += COMPASS.index(tile.get("orientation") or "E")
            tiles[complex(int(column), int(row))] = str(tile["type"]).lower(), quarters
        sizes = [it["tile_size"]["x"] for it in _layer(folder, "tile_maps").values()]
        xs, ys = (
            range(int(min(it)), int(max(it)) + 1)
            for it in zip(*((at.real, at.imag) for at in tiles), strict=True)
        )
    except UserError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
        raise UserError(
            "a layered dt-maps map needs a tiles.yaml that gives each tile's place and type"
        ) from None
    if len(sizes) > 1 or max(len(xs), len(ys)) > MAX_TILES_A_SIDE:
        raise UserError("this layered dt-maps map has several tile maps, or too large a one")
    offsets = _best_offsets(tiles)

    def cell(kind: str, quarters: int) -> str:
        return f"{ROADS[kind][0]}/{COMPASS[(quarters + offsets[kind]) % 4]}" if kind in ROADS else kind

    rows = [[cell(*tiles.get(complex(x, y), ("empty", 0))) for x in xs] for y in reversed(ys)]
    return {"tiles": rows} | ({"tile_size": sizes[0]} if sizes else {})


def _layer(folder: Path, name: str) -> Any:
    path = folder / f"{name}.yaml"
    return (read_yaml(path)[name] or {}) if path.is_file() else {}


def _best_offsets(tiles: Tiles) -> dict[str, int]:
    """Versions of the format differ in how each road lies at no yaw, so take the way that joins most up."""

    def loose_ends(offsets: dict[str, int]) -> int:
        # Each exit is the middle of a tile's side, which a joined neighbour shares.
        ends: set[complex] = set()
        for at, (kind, quarters) in tiles.items():
            if kind in ROADS:
                ends ^= {
                    2 * at + (1, 1j, -1, -1j)[(side + quarters + offsets[kind]) % 4]
                    for side in ROADS[kind][1]
                }
        return len(ends)

    choices = itertools.product((1, 0), range(4), range(4), (0,))
    return min((dict(zip(ROADS, it, strict=True)) for it in choices), key=loose_ends)
