import cmath
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import shapely
from PIL import Image

from tiller.common.errors import UserError
from tiller.envs.maps.floor import Floor, boxes, outline
from tiller.envs.maps.planner import Planner
from tiller.envs.maps.routes import PlannedRoute
from tiller.envs.maps.site import Site
from tiller.envs.navigate.routing import Routing
from tiller.envs.navigate.state import STATE
from tiller.envs.vehicles import load_vehicle

JACKAL, RACECAR = load_vehicle("jackal"), load_vehicle("racecar")
WIDTH_M = JACKAL.width_m


def line(points):
    return shapely.LineString(np.stack([points.real, points.imag], axis=1))


def walls_of(floor):
    return shapely.multilinestrings(floor.segments.reshape(-1, 2, 2))


def doors(*spans):
    """A 12 m room in cells of 0.05 m, with these gaps in a wall up x = 6."""
    free = np.ones((240, 240), bool)
    free[:, 119:121] = free[[0, -1]] = free[:, [0, -1]] = False
    for low_m, high_m in spans:
        free[round(low_m * 20) : round(high_m * 20), 119:121] = True
    return free


def crossing_m(points):
    return points[np.abs(points.real - 6).argmin()].imag


@pytest.fixture
def three_doors(tmp_path):
    Image.fromarray(254 * doors((1.5, 2.5), (5.5, 6.5), (10, 11))[::-1].astype(np.uint8)).save(
        tmp_path / "a.pgm"
    )
    keys = "resolution: 0.05\norigin: [0, 0, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.25"
    (tmp_path / "a.yaml").write_text(f"image: a.pgm\n{keys}")
    return tmp_path / "a.yaml"


def test_a_route_is_taut_and_clear_of_walls_where_there_is_room():
    floor = Floor(outline(doors((8, 11.9)), 0j, 0.05))
    route = line(Planner(floor, JACKAL).plan(2 + 2j, 0, 10 + 2j).points)
    assert 2 * math.hypot(4, 6) < route.length < 2 * math.hypot(4, 6.8) + 0.5
    assert route.distance(walls_of(floor)) > WIDTH_M


@pytest.mark.parametrize(("near_door_m", "taken_m"), [(0.9, 2), (0.6, 2), (0.35, 9.5)])
def test_a_door_is_taken_through_its_middle_if_the_vehicle_fits(near_door_m, taken_m):
    floor = Floor(outline(doors((2 - near_door_m / 2, 2 + near_door_m / 2), (9, 10)), 0j, 0.05))
    plan = Planner(floor, JACKAL).plan(2 + 3j, 0, 10 + 3j)
    assert crossing_m(plan.points) == pytest.approx(taken_m, abs=0.12)


@pytest.mark.parametrize("seed", range(12))
def test_a_way_is_found_through_clutter_exactly_when_there_is_one(seed):
    rng = np.random.default_rng(seed)
    centres, halves = (
        rng.uniform((2, 0), (6, 5), (22, 2)) @ (1, 1j),
        rng.uniform(0.03, 0.5, (22, 2)) @ (1, 1j),
    )
    room = outline(np.ones((5, 8), bool), 0j, 1.0)
    floor = Floor(np.concatenate([room, boxes(centres, halves, rng.uniform(0, 3, 22))]))
    plan = Planner(floor, JACKAL).plan(0.7 + 2.5j, 0, 7.3 + 2.5j)
    spaces = shapely.get_parts(shapely.box(0, 0, 8, 5).difference(walls_of(floor).buffer(0.6 * WIDTH_M)))
    if (shapely.contains_xy(spaces, 0.7, 2.5) & shapely.contains_xy(spaces, 7.3, 2.5)).any():
        assert plan
    assert plan is None or line(plan.points).distance(walls_of(floor)) > 0.4 * WIDTH_M


def test_on_a_vast_map_the_window_grows_until_it_holds_the_way():
    wall = boxes(np.array([0j, 900 + 900j]), np.array([0.1 + 20j, 1 + 1j]), np.zeros(2))
    plan = Planner(Floor(wall, enclosed=False), JACKAL).plan(-2 + 1j, 0, 2 + 1j)
    assert 38 < line(plan.points).length < 42


def test_a_car_gets_bends_that_it_can_take_from_the_way_it_faces():
    floor, car = (
        Floor(outline(doors((8, 8.8)), 0j, 0.05)),
        RACECAR.model_copy(update={"max_reverse_mps": 0.0}),
    )
    points = Planner(floor, car).plan(4 + 2j, -math.pi / 2, 7 + 2j).points
    steps = np.diff(points[:-1])
    assert steps[0].imag < 0 and points[-1] == 7 + 2j
    assert np.abs(np.angle(steps[1:] / steps[:-1]) / np.abs(steps[1:])).max() < 1.6 / car.turning_radius_m
    assert (
        np.abs(np.angle(steps[4:] / steps[:-4]) / np.abs(4 * steps[4:])).max() < 1.05 / car.turning_radius_m
    )
    assert line(points).distance(walls_of(floor)) > car.width_m / 2


@pytest.mark.parametrize(("length_m", "through"), [(0.45, True), (1.6, False)])
def test_a_long_vehicle_goes_round_a_passage_that_it_cannot_turn_in(length_m, through):
    free = np.ones((400, 240), bool)
    free[:340, 80:160] = False
    free[40:54, 80:127] = free[40:94, 113:127] = free[80:94, 113:160] = True
    vehicle = JACKAL.model_copy(update={"length_m": length_m})
    plan = Planner(Floor(outline(free, 0j, 0.05)), vehicle).plan(2 + 2.35j, 0, 10 + 4.35j)
    assert (plan.points.imag.max() < 5) == through


def drive(route, start, barriers):
    """A disc that slides at 1 m/s towards its goal, and stops short of barriers that the map lacks."""
    angles, trail = JACKAL.lidar.ray_angles(2), [complex(*start)]
    heading = 0.0
    for _ in range(1500):
        here = trail[-1]
        origin, rays = here + cmath.rect(JACKAL.lidar.x_m, heading), np.exp(1j * (heading + angles))
        ranges = (5.9 - origin.real) / rays.real
        met_m = origin.imag + ranges * rays.imag
        hit = (ranges > 0) & np.any([np.abs(met_m - y) < 0.6 for y in barriers], axis=0)
        goal = route.goal(
            (here.real, here.imag, heading), ranges=np.where(hit, ranges, np.inf), angles=angles
        )
        if route.arrived:
            return np.array(trail)
        heading += goal[1]
        onward = here + cmath.rect(0.1, heading)
        stopped = 6 > onward.real > max(here.real, 5.5) and any(abs(onward.imag - y) < 0.8 for y in barriers)
        trail.append(here if stopped else onward)
    raise AssertionError("it never arrived")


@pytest.mark.parametrize(("barriers", "door_m"), [([], 2), ([2], 6), ([2, 6], 10.5)])
def test_it_plans_again_and_remembers_each_door_that_was_shut(three_doors, barriers, door_m):
    trail = drive(PlannedRoute(three_doors, "jackal", (10, 2)), (2, 2), barriers)
    assert crossing_m(trail) == pytest.approx(door_m, abs=0.5)
    assert abs(trail[-1] - (10 + 2j)) < 0.7


def test_impossible_ends_are_refused(three_doors):
    with pytest.raises(UserError, match=r"\(6, 4\) is in a wall"):
        PlannedRoute(three_doors, "jackal", (6, 4))
    wide = JACKAL.model_copy(update={"width_m": 1.3, "length_m": 1.3})
    with pytest.raises(UserError, match=r"no way from \(2, 2\) to \(10, 2\)"):
        PlannedRoute(three_doors, wide, (10, 2)).goal((2, 2, 0))


def test_a_pickled_route_goes_on_and_plans_as_the_original_does(three_doors):
    route = PlannedRoute(three_doors, JACKAL, (10, 2))
    route.goal((2, 2, 0))
    twin = pickle.loads(pickle.dumps(route))
    assert twin.goal((3, 2, 0)) == route.goal((3, 2, 0))
    twin.go_to((10, 10.5))
    twin.goal((2, 10.5, 0))
    assert crossing_m(twin.points @ (1, 1j)) == pytest.approx(10.5, abs=0.1)
    assert crossing_m(route.points @ (1, 1j)) == pytest.approx(2, abs=0.1)


def test_a_robot_plans_without_numba(three_doors):
    program = f"""if True:
        import sys
        from tiller.envs.maps.routes import PlannedRoute
        print(round(PlannedRoute({str(three_doors)!r}, "racecar", (10, 2)).goal((2, 2, 0))[1], 1) + 0)
        print(*{{"numba", "torch", "trimesh", "lxml"}} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["0.0"]


def test_the_simulators_aims_are_the_robots_goals(three_doors):
    site = Site(outline(doors((1.5, 2.5), (5.5, 6.5), (10, 11)), 0j, 0.05))
    routing, state = Routing(site, JACKAL, 3), np.zeros(3, STATE)
    route, angles = PlannedRoute(three_doors, JACKAL, (9, 8)), JACKAL.lidar.ray_angles()
    state["x"], state["y"], state["goal_x"], state["goal_y"] = 3, (1, 1, 9), 9, (8, 8, 1)
    state["goal_radius_m"], env = route.goal_radius_m, state[1]
    for _ in range(300):
        distance, bearing = route.goal((env["x"], env["y"], 0))
        if route.arrived or distance == route.goal_radius_m:
            break
        routing.aim(state, slice(1, 3), np.full((2, len(angles)), np.inf), angles)
        told = complex(env["aim_x"] - env["x"], env["aim_y"] - env["y"])
        assert told == pytest.approx(cmath.rect(distance, bearing))
        env["x"], env["y"] = env["x"] + 0.1 * math.cos(bearing), env["y"] + 0.1 * math.sin(bearing)
        state["steps"], state["time_s"] = state["steps"] + 1, state["time_s"] + 0.1
    assert (env["aim_x"], env["aim_y"], state["aim_x"][0]) == (9, 8, 0)


def test_solids_under_the_lidar_are_added_to_its_scan(tmp_path):
    shapes = {
        "2 0": "<box><size>1 1 0.1</size></box>",
        "0 3": "<cylinder><length>0.1</length></cylinder>",
        "0 -3": "<box/>",
    }
    models = "".join(
        f"<model><pose>{at} 0</pose><link><collision><geometry>{it}</geometry></collision></link></model>"
        for at, it in shapes.items()
    )
    (tmp_path / "a.world").write_text(f"<sdf><world>{models}</world></sdf>")
    route, ranges = PlannedRoute(tmp_path / "a.world", RACECAR, (5, 5)), np.full(360, 9.0)
    ranges[1] = math.nan
    added = route.with_hidden((0, 0, math.pi / 2), ranges, np.radians(np.arange(360)))
    np.testing.assert_allclose(added[[0, 1, 90, 180, 270]], [2, math.nan, 9, 9, 1.5])
    for pose in ((0, 0), (0, math.nan, 0)):
        with pytest.raises(UserError, match="a pose is"):
            route.with_hidden(pose, ranges, np.radians(np.arange(360)))
        with pytest.raises(UserError, match="a pose is"):
            route.goal(pose)
