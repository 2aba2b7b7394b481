import json
import math

import numpy as np
import pytest
import shapely

from tiller.common.errors import UserError
from tiller.hardware.runtime.fence import Fence
from tiller.hardware.runtime.mission_file import degrees_of, place_of, read_plan

HOME = 47.0, 8.5


def simple(number, command, *params, place=None, frame=3):
    where = degrees_of(place, HOME) if place is not None else (0, 0)
    params = [*params, *[0] * (3 - len(params)), None, *where, 0]
    return {"type": "SimpleItem", "doJumpId": number, "command": command, "frame": frame, "params": params}


def plan(folder, *items, **fence):
    path = folder / "mission.plan"
    path.write_text(json.dumps({"fileType": "Plan", "mission": {"items": items}, "geoFence": fence}))
    return read_plan(path)


def square(centre, half_m, inclusion):
    corners = [degrees_of(centre + half_m * it, HOME) for it in (1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j)]
    return {"inclusion": inclusion, "polygon": corners}


def test_places_agree_with_the_great_circle_and_cross_the_date_line():
    random = np.random.default_rng(0)
    for latitude, longitude in [(0, 179.999), *random.uniform((-70, -180), (70, 180), (50, 2))]:
        other = latitude + random.uniform(-0.01, 0.01), math.remainder(longitude + 0.01, 360)
        north, east = (math.radians(other[0] - latitude), math.radians(0.01))
        haversine = (
            math.sin(north / 2) ** 2
            + np.prod(np.cos(np.radians([latitude, other[0]]))) * math.sin(east / 2) ** 2
        )
        place = place_of(*other, (latitude, longitude))
        assert abs(place) == pytest.approx(2 * 6378100 * math.asin(math.sqrt(haversine)), abs=0.01)
        assert place.real > 0 and place.imag * north > 0


def test_a_fence_agrees_with_shapely():
    random = np.random.default_rng(0)
    rings = [random.uniform(low, 2 * low, 9) * np.exp(2j * np.pi * np.arange(9) / 9) for low in (10, 2)]
    outer, inner = (np.column_stack([it.real, it.imag]) for it in rings)
    fence, water = Fence([(rings[0], True), (rings[1], False)]), shapely.Polygon(outer, [inner])
    for leg in random.uniform(-15, 15, (300, 2, 2)):
        assert fence.allows_leg(*(leg @ [1, 1j])) == water.contains(shapely.LineString(leg))


def test_a_survey_gives_its_waypoints_at_their_speeds_and_skips_its_camera(tmp_path):
    inner = [
        simple(3, 16, place=0j),
        simple(4, 206, 25),
        simple(5, 178, 1, 0.6),
        simple(6, 16, place=40 + 5j),
    ]
    survey = {
        "type": "ComplexItem",
        "complexItemType": "survey",
        "TransectStyleComplexItem": {"Items": inner},
    }
    read = plan(tmp_path, simple(1, 530), simple(2, 178, 1, -1), survey, simple(7, 20))
    assert read.points == pytest.approx([0, 40 + 5j], abs=1e-6)
    assert (read.speeds_mps.tolist(), read.returns, read.skipped) == ([math.inf, 0.6, 0.6], True, [1, 4])


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (simple(2, 22, place=5j), "a takeoff"),
        (simple(2, 18, place=5j), "a loiter"),
        (simple(2, 183), "command 183"),
        (simple(2, 16), "no latitude"),
        (simple(2, 16, place=5j, frame=1), "no latitude"),
        (simple(2, 16, 10, place=5j), "a wait of 10 s"),
        (simple(2, 16, place=20_000j), "further than"),
        (simple(2, 16, place=60j), "outside the fence"),
        (simple(2, 16, place=40), "crosses the fence"),
        (simple(2, 16, place=-20), "outside the fence"),
        ({"type": "ComplexItem", "complexItemType": "StructureScan"}, "StructureScan lists no waypoints"),
    ],
)
def test_an_item_that_cannot_be_driven_is_refused_by_its_number(tmp_path, item, cause):
    circle = {"inclusion": False, "circle": {"center": degrees_of(-22, HOME), "radius": 3}}
    fence = {"polygons": [square(0, 50, True), square(20, 2, False)], "circles": [circle]}
    with pytest.raises(UserError, match=f"item 2 cannot be driven: .*{cause}"):
        plan(tmp_path, simple(1, 16, place=0j), item, **fence)


def test_a_waypoints_file_leaves_out_home(tmp_path):
    path = tmp_path / "mission.waypoints"
    rows = [(0, 16, 46.0, 8.0), (1, 16, 47.0, 8.5), (2, 16, 47.001, 8.5)]
    lines = ["QGC WPL 110", *("{}\t0\t3\t{}\t0\t0\t0\t0\t{}\t{}\t0\t1".format(*row) for row in rows)]
    path.write_text("\r\n".join(lines))
    assert read_plan(path).points == pytest.approx([0, 111.319j], abs=1e-3)
    path.write_text("\n".join([*lines, "3 0 3 16"]))
    with pytest.raises(UserError, match="line 5: an item is 12 numbers"):
        read_plan(path)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"fileType": "Plan"', '{"fileType": "Plan", "mission": {"items": []}}']
)
def test_another_file_is_refused_by_name(tmp_path, text):
    (path := tmp_path / "mission.plan").write_text(text)
    with pytest.raises(UserError, match=r"mission\.plan: "):
        read_plan(path)
