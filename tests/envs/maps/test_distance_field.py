import math

import numpy as np
import pytest
import shapely

from tiller.envs.maps.distance_field import DistanceField, Walks
from tiller.envs.maps.floor import Floor, boxes, outline
from tiller.envs.maps.generated import generated_site
from tiller.envs.vehicles import load_vehicle

DISC, JACKAL = load_vehicle("turtlebot3"), load_vehicle("jackal")
PLANK = JACKAL.model_copy(update={"length_m": 1.2, "width_m": 0.4})


@pytest.mark.parametrize("seed", range(5))
def test_an_outline_has_the_clearance_of_its_cells(seed):
    rng = np.random.default_rng(seed)
    free, corner, yaw = rng.random((7, 9)) < 0.7, complex(*rng.normal(size=2)), rng.uniform(-3, 3)
    area = shapely.union_all([shapely.box(x, y, x + 1, y + 1) for y, x in np.argwhere(free)])
    floor = Floor(outline(free, corner, 0.5, yaw))
    rows, columns = np.mgrid[:70, :70]
    cells = (-7 - 7j + 0.2 * (columns + 1j * rows) - corner) / (0.5 * np.exp(1j * yaw))
    points = shapely.points(cells.real, cells.imag)
    expected = np.where(shapely.contains(area, points), 0.5 * shapely.distance(area.boundary, points), 0)
    np.testing.assert_allclose(
        floor.clearance_m(-7 - 7j, 0.2, (70, 70), 0.6), expected.clip(0, 0.6), atol=1e-5
    )


def test_a_straight_wall_is_one_segment():
    assert len(outline(np.ones((300, 200), bool), 0j, 0.05)) == 4


def test_overlapping_solids_stay_solid():
    floor = Floor(boxes(np.array([0j, 1 + 0j]), np.array([1 + 1j] * 2), np.zeros(2)), enclosed=False)
    assert floor.clearance_m(-1.5 + 0j, 1.0, (1, 5), 9.0).tolist() == [[0.5, 0, 0, 0, 0.5]]


def walk_m(free, vehicle, start, goal):
    field = DistanceField(Floor(outline(free, 0j, 0.05)), vehicle, 0j, 10 + 10j, 0.05)
    return Walks(field, goal).distance_m.flat[field.node(start)]


def test_a_walk_goes_straight_or_round_the_wall():
    free = np.ones((200, 200), bool)
    assert walk_m(free, DISC, 2 + 2j, 8 + 5j) == pytest.approx(math.hypot(6, 3), rel=0.02)
    free[:140, 99:101] = False
    assert 2 * math.hypot(3, 5) < walk_m(free, DISC, 2 + 2j, 8 + 2j) < 2 * math.hypot(3, 5) + 0.9


@pytest.mark.parametrize(
    ("gap_cells", "bent", "passes"), [(12, False, True), (8, False, False), (12, True, False)]
)
def test_a_long_vehicle_takes_a_narrow_passage_only_if_it_is_straight(gap_cells, bent, passes):
    free = np.ones((200, 200), bool)
    free[:, 60:140] = False
    far = 150 if bent else 50
    free[50 : 50 + gap_cells, :106] = free[far : far + gap_cells, 94:] = free[
        50 : far + gap_cells, 94:106
    ] = True
    assert np.isfinite(walk_m(free, PLANK, 1.5 + 5j, 8.5 + 5j)) == passes


@pytest.mark.parametrize("vehicle", [DISC, JACKAL, PLANK], ids=["disc", "jackal", "plank"])
def test_generated_trips_start_clear_and_can_be_driven_in_time(vehicle):
    site = generated_site(vehicle, 0, 20)
    walls = shapely.linestrings(site.segments.reshape(-1, 2, 2))
    pieces = np.concatenate([walls, shapely.points(site.discs[:, :2])])
    radii = np.concatenate([np.zeros(len(walls)), site.discs[:, 2]])
    swollen = shapely.union_all(shapely.buffer(pieces, radii + vehicle.width_m / 2, quad_segs=4))
    regions = shapely.get_parts(swollen.envelope.difference(swollen))
    for start, goal, guide in zip(site.starts, site.goals[:, 0], site.guides, strict=True):
        assert (shapely.distance(pieces, shapely.Point(start[:2])) - radii).min() > vehicle.radius_m
        assert (shapely.contains_xy(regions, *start[:2]) & shapely.contains_xy(regions, *goal)).any()
        ends = (
            ((np.array([start[:2], goal]) - (guide["x"], guide["y"])) / guide["cell_m"]).round().astype(int)
        )
        from_start_m, from_goal_m = guide["distance_m"][ends[:, 1], ends[:, 0]]
        assert from_goal_m < 2 * guide["cell_m"]
        assert math.dist(start[:2], goal) - guide["cell_m"] < from_start_m
        assert from_start_m < site.time_limit_s * vehicle.max_speed_mps / 2
    assert np.isfinite(site.guides["distance_m"]).all()


def test_generated_trips_are_graded_and_long_and_follow_the_seed():
    site = generated_site(DISC, 0, 100)
    straight_m = np.linalg.norm(site.goals[:, 0] - site.starts[:, :2], axis=1)
    cells = ((site.starts[:, :2].T - (site.guides["x"], site.guides["y"])) / site.guides["cell_m"]).round()
    detours = site.guides["distance_m"][np.arange(len(straight_m)), *cells[::-1].astype(int)] / straight_m
    assert straight_m.max() > 8
    assert detours[:100].mean() < 1.1 < 1.3 < detours[-100:].mean()
    assert np.array_equal(site.starts, generated_site.__wrapped__(DISC, 0, 100).starts)
    assert not np.isin(generated_site(DISC, 1, 100).starts[:, 2], site.starts[:, 2]).any()
