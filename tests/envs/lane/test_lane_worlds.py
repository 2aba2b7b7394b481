import math

import numpy as np
import pytest
from shapely import LineString, Point

from tiller.common.errors import UserError
from tiller.envs.lane import road
from tiller.envs.lane.worlds import load_town
from tiller.envs.tasks import TASKS

STRIP = "tile_size: 0.5\ntiles:\n- [grass, floor, empty]\n- [straight/E, straight, straight/W]\n"


def load(tmp_path, text):
    path = tmp_path / "town.yaml"
    path.write_text(text)
    return load_town(str(path), 0.585)


@pytest.fixture(scope="module")
def towns():
    simulator = TASKS["lane"].make_batch(1000, view="colour")
    simulator.reset(seed=0)
    return simulator


@pytest.mark.parametrize("turn", road.TURNS)
@pytest.mark.parametrize("facing", range(4))
def test_lanes_agree_with_shapely(facing, turn):
    line = LineString([road.place(share, 0.0, facing, turn)[:2] for share in np.linspace(0, 1, 200)])
    ends = np.array([-0.5 - 0.2j, (0.5 - 0.2j) * 1j**turn]) * 1j**facing
    assert np.array(line.coords)[[0, -1]] @ (1, 1j) == pytest.approx(ends)
    assert line.length == pytest.approx(road.lane_length(turn), rel=1e-4)
    for share, offset in np.random.default_rng(0).uniform((0, -0.2), (1, 0.2), (20, 2)):
        x, y, direction = road.place(share, offset, facing, turn)
        assert road.locate(x, y, facing, turn) == pytest.approx((offset, direction, share))
        assert line.distance(Point(x, y)) == pytest.approx(abs(offset), abs=1e-4)
        assert line.project(Point(x, y), normalized=True) == pytest.approx(share, abs=5e-3)


def test_generated_towns_are_closed_varied_and_never_a_held_out_map(towns):
    exits = towns.grids & road.EXITS
    assert np.array_equal(exits[:, :, :-1] & 1, exits[:, :, 1:] >> 2 & 1)
    assert np.array_equal(exits[:, :-1] >> 1 & 1, exits[:, 1:] >> 3 & 1)
    assert set(np.unique(exits)) == {code for code in range(16) if code.bit_count() != 1}
    assert len({town.tobytes() for town in exits}) > 800
    for town in exits:
        reached, waiting = set(), [tuple(np.argwhere(town)[0])]
        while waiting:
            row, column = waiting.pop()
            reached.add((row, column))
            sides = [side for side in range(4) if town[row, column] >> side & 1]
            waiting += {(row + road.NORTH_OF[it], column + road.EAST_OF[it]) for it in sides} - reached
        assert len(reached) == np.count_nonzero(town)
        assert len(reached) not in (8, 18, 26)


def test_clutter_keeps_off_the_road(towns):
    assert towns.state["part_count"].mean() > 10
    for tiles, parts, count in zip(towns.grids[:100], towns.parts, towns.state["part_count"], strict=False):
        for part in parts[:count]:
            for corner in (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j):
                arm = complex(corner.real * part["half_x"], corner.imag * part["half_y"])
                spot = (complex(part["x"], part["y"]) + arm * complex(part["cos"], part["sin"])) / 0.585
                assert not road.exits_at(tiles, math.floor(spot.real), math.floor(spot.imag))


@pytest.mark.parametrize(
    ("cell", "sides"),
    [
        ("straight/N", "NS"),
        ("curve_left/W", "ES"),
        ("curve_right/N", "SE"),
        ("curve_left", "WN"),
        ("3way_left/W", "EWS"),
        ("3way_right / w", "EWN"),
        ("4way", "ENWS"),
        ("Straight/n", "NS"),
    ],
)
def test_a_cell_opens_these_sides(tmp_path, cell, sides):
    town = load(tmp_path, f"tile_size: 0.585\ntiles: [[{cell}]]")
    assert road.exits_at(town.tiles, 0, 0) == sum(1 << "ENWS".index(side) for side in sides)


@pytest.mark.parametrize(
    ("placement", "pose"),
    [
        ("- {kind: bus, pos: [1, 0.5], rotate: 90, optional: true}", (0.5, 0.75, 90)),
        ("- {Kind: BUS, Pos: [1, 0.5], Rotate: 90, static: true}", (0.5, 0.75, 90)),
        ("  b: {kind: bus, pose: {~SE2Transform: {p: [0.2, 0.9], theta_deg: 30}}}", (0.2, 0.9, 30)),
        (
            "  b: {kind: bus, place: {tile: [2, 1], relative: {~SE2Transform: {p: [0.1, 0]}}}}",
            (1.35, 0.75, 0),
        ),
        ("  b: {kind: sign_stop, attach: {tile: [1, 1], slot: 2}, rotate: -90}", (0.4825, 0.545, -90)),
    ],
)
def test_objects_are_placed_in_both_dialects(tmp_path, placement, pose):
    town = load(tmp_path, f"{STRIP}objects:\n{placement}")
    part = town.parts[0]
    assert (part["x"], part["y"], math.degrees(math.atan2(part["sin"], part["cos"]))) == pytest.approx(pose)
    assert town.tiles[1:3, 1].tolist() == [5, road.GRASS]  # the file's first row is north


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STRIP.replace("floor", "lava"), "row 1, column 2: unknown tile 'lava'"),
        (STRIP.replace("/W", "/Q"), "row 2, column 3: unknown tile 'straight/Q'"),
        (STRIP + "- [grass, grass]", "row 3, column 3 is missing"),
        (STRIP + "- [grass, grass, grass, grass]", "row 3, column 4 is extra"),
        ("tile_sise: 1\ntiles: [[straight]]", "is it tile_size"),
        ("main:\n  tiles: !include a.yaml", "layered dt-maps"),
        ("tile_size: .nan\ntiles: [[straight]]", "tile_size"),
        ("tile_size: 1\ntiles: [[grass]]", "no road tile"),
        ("tile_size: 1\ntiles: [[" + "4way," * 129 + "]]", "the most is 128"),
        ("", "has the keys tiles and tile_size"),
        (STRIP + "start_tile: [0, 0]", "not a road tile"),
        (STRIP + "objects: [{kind: dragon, pos: [0, 0]}]", "object 1: unknown kind 'dragon'"),
        (STRIP + "objects: {a: {kind: bus}}", "object a: it needs pos"),
        (STRIP + "objects: [{kind: bus, pos: [0, 0], height: 1, scale: 1}]", "not both"),
        (STRIP + "object: [{kind: bus, pos: [0, 0]}]", "object: unknown key; is it objects"),
        (STRIP + "objects: [{kind: bus, pos: [0, 0], rotation: 90}]", "object 1: rotation: .*is it rotate"),
    ],
)
def test_a_bad_map_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(UserError, match=f"town.yaml: .*{message}"):
        load(tmp_path, text)


def test_a_blocked_road_is_refused(tmp_path):
    load(tmp_path, STRIP + "objects: [{kind: building, pos: [1.5, 1.5], height: 3}]")
    with pytest.raises(UserError, match="nowhere to start"):
        TASKS["lane"].make_batch(world=str(tmp_path / "town.yaml")).reset()


@pytest.mark.parametrize("offset", range(4))
def test_a_layered_map_is_the_town_of_its_rows_however_its_version_turns_tiles(tmp_path, offset):
    rows = load(
        tmp_path, "tiles: [[curve_left/W, straight, curve_left/N], [curve_left/S, straight, curve_left/E]]"
    )
    tiles = {"0_1": 2, "1_1": 0, "2_1": 1, "0_0": 3, "1_0": 2, "2_0": 0}
    types = "".join(f"  m/tile_{at}: {{type: {'straight' if at[0] == '1' else 'curve'}}}\n" for at in tiles)
    yaws = "".join(
        f"  m/tile_{at}: {{pose: {{yaw: {1.5708 * (it + offset)}}}}}\n" for at, it in tiles.items()
    )
    (tmp_path / "tiles.yaml").write_text(f"version: 1.0\ntiles:\n{types}")
    (tmp_path / "frames.yaml").write_text(f"version: 1.0\nframes:\n{yaws}")
    (tmp_path / "tile_maps.yaml").write_text("tile_maps: {m: {tile_size: {x: 0.6, y: 0.6}}}")
    layers = load(tmp_path, "version: 1.0\nmain:\n  tiles: !include 'tiles.yaml'\n")
    assert (layers.tiles.tolist(), layers.tile_m, rows.tile_m) == (rows.tiles.tolist(), 0.6, 0.585)
