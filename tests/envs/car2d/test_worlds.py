import math
import re

import numpy as np
import pytest
import shapely
from shapely import affinity

from tests.envs.car2d.car_drivers import GapFollower, Stopped, Swerver, score, started
from tiller.common.errors import UserError
from tiller.envs.car2d.options import Car2DOptions
from tiller.envs.physics.shapes import CUBE
from tiller.envs.vehicles import PRESETS

WORLDS = ["single", "multiple", "irregular", "open", "gap"]
TURN_RADIUS_M = 0.17 / math.tan(math.radians(30))
BODY = np.array([0.215 + 0.1j, 0.215 - 0.1j, -0.045 - 0.1j, -0.045 + 0.1j])  # about the rear axle


def outline(shape):
    if shape["kind"] != CUBE:
        return shapely.Point(shape["x"], shape["y"]).buffer(shape["half_x"])
    box = shapely.box(-shape["half_x"], -shape["half_y"], shape["half_x"], shape["half_y"])
    cos, sin = shape["cos"], shape["sin"]
    return affinity.affine_transform(box, [cos, -sin, sin, cos, shape["x"], shape["y"]])


def layouts(count, **settings):
    """Each episode, with one outline for each of its rows."""
    simulator = started(count, **settings)
    for env, shapes in zip(simulator.state, simulator.shapes, strict=True):
        pieces = [outline(shape) for shape in shapes[: env["shape_count"]]]
        rows = env["rows"][: env["row_count"]]
        in_rows = [[it for it in pieces if row["front_x"] < it.centroid.x < row["back_x"]] for row in rows]
        yield env, [shapely.union_all(group) for group in in_rows]


def widest_way(row, half_road_m):
    shadows = [shapely.box(0, it.bounds[1], 1, it.bounds[3]) for it in shapely.get_parts(row)]
    free = shapely.box(0, -half_road_m, 1, half_road_m) - shapely.union_all(shadows)
    return max(shapely.get_parts(free), key=lambda way: way.area).bounds[1::2]


def lane_change(x, y, to_y, to_x):
    """The car's outline along two arcs at full lock, and then straight on."""
    angle = math.acos(max(1 - abs(to_y - y) / (2 * TURN_RADIUS_M), 0)) * np.sign(to_y - y)
    arc = np.linspace(0, angle, 12)
    out = TURN_RADIUS_M * np.sign(angle) * (np.sin(arc) + 1j * (1 - np.cos(arc)))
    end = complex(x + 2 * out[-1].real, to_y)
    axles = np.concatenate([complex(x, y) + out, end - out, np.arange(end.real, to_x, 0.2) + 1j * to_y])
    headings = np.concatenate([arc, arc, np.zeros(len(axles) - 24)])
    corners = axles[:, None] + np.exp(1j * headings)[:, None] * BODY
    return shapely.polygons(np.stack([corners.real, corners.imag], axis=2))


@pytest.mark.parametrize("world", [*WORLDS, "mixed"])
def test_every_layout_blocks_the_starting_line_and_can_be_steered_through(world):
    for env, rows in layouts(100, world=world):
        x, y, half_road_m = 0.0, env["start_y"], 1.0 if env["open"] else 0.6
        assert rows[0].intersects(shapely.box(0, y - 0.05, 20, y + 0.05))
        for row in rows:
            right, left = widest_way(row, half_road_m)
            assert left - right > 0.3 - 1e-5
            to_y, to_x = np.clip(0, right + 0.12, left - 0.12), row.bounds[2] + 0.06
            path = lane_change(x, y, to_y, to_x)
            assert not shapely.intersects(path, shapely.union_all(rows)).any()
            assert np.abs(shapely.bounds(path)[:, 1::2]).max() < half_road_m
            x, y = to_x, to_y


@pytest.mark.parametrize(
    ("world", "counts"), [("single", {1}), ("multiple", {2, 3, 4, 5}), ("irregular", {1, 2, 3, 4, 5})]
)
def test_sizes_and_starts_span_their_ranges(world, counts):
    episodes = list(layouts(150, world=world))
    assert {len(rows) for _, rows in episodes} == counts
    bounds = [shapely.bounds(rows) for _, rows in episodes]
    every = np.concatenate(bounds)
    spacings = np.concatenate([np.diff(it[:, ::2].mean(axis=1), prepend=0) for it in bounds])
    starts = np.array([(env["start_y"], env["speed"]) for env, _ in episodes])
    spans = every[:, 3] - every[:, 1], spacings, every[:, 1::2], *starts.T
    for values, (low, high) in zip(
        spans, [(0.15, 0.5), (1.5, 2.5), (-0.6, 0.6), (-0.5, 0.5), (0.5, 1)], strict=True
    ):
        slack = 0.06 * (high - low)
        assert low - 1e-3 < values.min() < low + slack and high - slack < values.max() < high + 1e-3


def test_irregular_shapes_are_concave_and_never_trained_on():
    def concave(world):
        rows = [row for _, rows in layouts(60, world=world) for row in rows]
        return np.mean(
            [it.area < 0.98 * it.convex_hull.area for row in rows for it in shapely.get_parts(row)]
        )

    assert concave("irregular") > 0.95
    assert concave("mixed") == 0


def test_the_gap_and_the_obstacle_share_have_their_widths():
    for _, (row,) in layouts(30, world="gap"):
        assert np.diff(widest_way(row, 0.6)) == pytest.approx(0.3, abs=1e-5)
    for share in (0.05, 0.6, 0.95):
        for env, (row,) in layouts(30, obstacle_share=share):
            assert row.bounds[3] - row.bounds[1] == pytest.approx(1.2 * share, abs=1e-5)
            assert row.bounds[1] - 0.05 < env["start_y"] < row.bounds[3] + 0.05


@pytest.mark.parametrize("world", WORLDS)
def test_driving_blind_fails(world):
    assert score(Stopped(), 20, world=world, physics="fast")["timeout_rate"] == 1
    assert score(Swerver(0), 200, world=world, physics="fast")["success_rate"] < 0.02
    for offset_m in (-0.45, 0.25, 0.35, 0.45, 0.58, 0.9):
        assert score(Swerver(offset_m), 400, world=world, physics="fast")["success_rate"] < 0.5


@pytest.mark.parametrize("world", WORLDS)
def test_the_observation_and_actions_suffice(world):
    assert score(GapFollower(), 24, world=world)["success_rate"] > 0.95


@pytest.mark.parametrize("physics", ["fast", "full"])
@pytest.mark.parametrize(
    "change", [('"steered"', '"differential"'), ("max_speed_mps = 1.2", "max_speed_mps = 0.8")]
)
def test_other_vehicles_can_pass(tmp_path, physics, change):
    path = tmp_path / "other.toml"
    path.write_text((PRESETS / "picar.toml").read_text().replace(*change))
    assert score(GapFollower(str(path)), 8, world="single", physics=physics)["success_rate"] == 1


@pytest.mark.parametrize("times", [0.25, 10])
def test_worlds_fit_a_much_smaller_or_larger_car(tmp_path, times):
    def scaled(length):
        return f"{length[1]}{float(length[2]) * times}"

    path = tmp_path / "other.toml"
    path.write_text(re.sub(r"(_m = )([\d.]+)", scaled, (PRESETS / "picar.toml").read_text()))
    assert score(GapFollower(str(path)), 2, world="single")["success_rate"] == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"world": "field"}, "no world 'field'"),
        ({"world": "open", "obstacle_share": 0.5}, "has none"),
        ({"obstacle_share": 1.5}, "obstacle_share"),
        ({"vehicle": "usv"}, "rangers"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        Car2DOptions(**settings).interface()
