import math

import numpy as np
import pytest
import shapely
import trimesh

from tiller.common.errors import UserError
from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.envs.maps.map_file import read_map
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.worlds.sites import load_site
from tiller.envs.vehicles import load_vehicle
from tiller.policies.classical.random_policy import RandomPolicy

BOX = "<box><size>2 1 0.5</size></box>"
POST = "<cylinder><radius>0.1</radius><length>1</length></cylinder>"
STOCK = "<include><uri>model://sun</uri></include><include><uri>model://ground_plane</uri></include>"
QUARTER = math.pi / 2


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def read(path, height_m=0.4, lidar_m=0.0, skip_missing=False):
    jackal = load_vehicle("jackal")
    lidar = jackal.lidar.model_copy(update={"height_m": lidar_m})
    return read_map(path, jackal.model_copy(update={"height_m": height_m, "lidar": lidar}), skip_missing)


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def box(size, centre, **more):
    return model(f"<box><size>{size}</size></box>", f"{centre} 0 0 0", **more)


def mesh(uri, more=""):
    return model(f"<mesh><uri>{uri}</uri>{more}</mesh>", "0 0 0 0 0 0")


def model(shape, pose="0 0 0.25 0 0 0", link="", static=1, attributes=""):
    collision = f"<collision name='c'><geometry>{shape}</geometry></collision>"
    return (
        f"<model name='thing'><static>{static}</static><pose {attributes}>{pose}</pose>"
        f"<link name='body'>{link}{collision}</link></model>"
    )


def write(folder, body, head=""):
    path = folder / "world_7.world"
    path.write_text(f"{head}<sdf version='1.6'><world name='w'>{STOCK}{body}</world></sdf>", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        (model(BOX) + "<gz:extra/>", -1 - 0.5j, 1 + 0.5j),
        (model(BOX).upper(), -1 - 0.5j, 1 + 0.5j),
        (model(BOX, "3 0 0 0 0 90", "<pose>1 0 0 0 0 0</pose>", attributes="degrees='true'"), 2.5, 3.5 + 2j),
        (
            model(BOX, "0 0 0 0 0 0.70710678 0.70710678", attributes="rotation_format='quat_xyzw'"),
            -0.5 - 1j,
            0.5 + 1j,
        ),
        (model(BOX, f"0 0 1 {QUARTER} 0 {QUARTER}", static=0), -0.25 - 1j, 0.25 + 1j),
        (model(POST, f"0 0 0.1 0 {QUARTER} 0"), -0.5 - 0.1j, 0.5 + 0.1j),
        (model("<sphere><radius>1</radius></sphere>", "1 1 1 0.3 0.4 0"), 0, 2 + 2j),
        (
            f"<model name='outer'><pose>5 0 0 0 0 {QUARTER}</pose>{model(POST, '2 0 0 0 0 0')}</model>",
            4.9 + 1.9j,
            5.1 + 2.1j,
        ),
        (
            model(BOX) + "<state><model name='thing'><pose>9 9 0 0 0 0</pose><scale>2 1 1</scale>"
            "<link name='body'><pose>4 4 0 0 0 0</pose></link></model></state>",
            2 + 3.5j,
            6 + 4.5j,
        ),
        (
            model(BOX).replace("<geometry>", "<pose>3 0 0 0 0 0</pose><geometry>")
            + "<state><model name='thing'><scale>2 1 1</scale></model></state>",
            1 - 0.5j,
            5 + 0.5j,
        ),
        (model("<box/>", attributes="frame="), -0.5 - 0.5j, 0.5 + 0.5j),
        (model(BOX, "1 0 0 0 0"), -0.5j, 2 + 0.5j),
        (model("<capsule/>", f"0 0 0.5 0 {QUARTER} 0"), -1 - 0.5j, 1 + 0.5j),
        (model("<ellipsoid><radii>2 1 1</radii></ellipsoid>"), -2 - 1j, 2 + 1j),
        (model("<cone/>", "0 0 0.02 0 0 0"), -0.25 - 0.25j, 0.25 + 0.25j),
        (model("<box/>", f"0 0 0.8 0 {QUARTER / 2} 0"), -(0.5**0.5) - 0.5j, 0.5**0.5 + 0.5j),
        (
            model(BOX) + "<state><model_state name='thing'><pose>4 4 0 0 0 0</pose></model_state></state>",
            3 + 3.5j,
            5 + 4.5j,
        ),
        (
            model(POST, "1 0 0 0 0 0", attributes="relative_to='b'") + "<frame name='b' attached_to='a'/>"
            f"<frame name='a'><pose>5 0 0 0 0 {QUARTER}</pose></frame>",
            4.9 + 0.9j,
            5.1 + 1.1j,
        ),
        (
            model(POST, "3 3 0 0 0 0", "<pose>1 0 0 0 0 0</pose>").replace(
                "name='thing'", "name='thing' placement_frame='body'"
            ),
            2.9 + 2.9j,
            3.1 + 3.1j,
        ),
        (
            model(POST, link="<pose>1 0 0 0 0 1</pose>").replace(
                "<geometry>", "<pose relative_to='__model__'>0 2 0 0 0 0</pose><geometry>"
            ),
            -0.1 + 1.9j,
            0.1 + 2.1j,
        ),
    ],
    ids=lambda it: "" if isinstance(it, str) else None,
)
def test_a_solid_lands_where_gazebo_puts_it(tmp_path, body, low, high):
    floor = read(write(tmp_path, body, "\ufeff<!-- a -- b --->\n<?xml version='1.0'?>\n"), 1.5)[0]
    assert len(floor.segments) + 4 * len(floor.discs) == 4 or "capsule" in body or "ellipsoid" in body
    assert floor.bounds() == pytest.approx((low, high), abs=1e-6)


@pytest.mark.parametrize(
    ("z", "static", "height_m", "solids"), [(2, 1, 0.4, 0), (2, 0, 0.4, 1), (2, 1, 0, 1), (-0.25, 1, 0.4, 0)]
)
def test_only_floors_and_fixed_things_overhead_are_left_out(tmp_path, z, static, height_m, solids):
    floor = read(write(tmp_path, model(BOX, f"0 0 {z} 0 0 0", static=static)), height_m)[0]
    assert len(floor.segments) == 4 * solids


def test_the_lidar_meets_legs_and_misses_a_low_box_that_the_vehicle_would_hit(tmp_path):
    legs = "".join(model(POST, f"{x} {y} 0 0 0 0") for x in (-1, 1) for y in (-1, 1))
    path = write(tmp_path, legs + box("2.4 2.4 0.1", "0 0 0.55") + box("1 1 0.1", "5 0 0.05"))
    for height_m, touched in ((0.4, 1), (0.7, 2)):
        site = read(path, height_m, lidar_m=0.3)[1]
        assert (len(site.segments), len(site.discs)) == (4 * touched, 4)
        assert (len(site.seen[0]), len(site.seen[1])) == (0, 4)


def test_a_vehicle_drives_on_a_raised_floor_and_a_cup_stays_on_its_table(tmp_path):
    walls = box("0.1 8 2", "4 0 1") + box("0.1 8 2", "-4 0 1")
    table = box("1 1 0.1", "0 0 0.9") + box("0.1 0.1 0.1", "0 0 1", static=0)
    floor = read(write(tmp_path, box("8 8 0.2", "0 0 0.1") + walls + table))[0]
    assert len(floor.segments) == 8


@pytest.mark.parametrize("suffix", ["stl", "obj", "dae"])
@pytest.mark.parametrize("mirror", [1, -1])
def test_a_mesh_ring_is_solid_between_its_faces_and_open_within(tmp_path, suffix, mirror):
    trimesh.creation.annulus(20, 30, height=20, sections=128).export(tmp_path / f"ring.{suffix}")
    floor, site = read(
        write(tmp_path, mesh(f"ring.{suffix}", f"<scale>{0.1 * mirror} .1 .1</scale>")), 0.4, 0.3
    )
    np.testing.assert_allclose(floor.clearance_m(0.5 + 0j, 1.0, (1, 4), 9), [[1.5, 0.5, 0, 0.5]], atol=0.01)
    radii = np.hypot(*site.seen[0][:, :2].T)
    assert np.minimum(np.abs(radii - 2), np.abs(radii - 3)).max() < 0.01


def test_collada_units_count_and_its_up_axis_does_not(tmp_path):
    text = trimesh.creation.box((200, 100, 50)).export(file_type="dae").decode()
    save(tmp_path / "a.dae", text.replace("<asset>", "<asset><unit name='cm' meter='0.01'/>"))
    assert "Y_UP" in text
    assert read(write(tmp_path, mesh("a.dae")))[0].bounds() == pytest.approx((-1 - 0.5j, 1 + 0.5j), abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_tilted_box_and_its_mesh_are_cut_as_the_solid_is(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size, angles = rng.uniform(0.5, 2, 3), rng.uniform(-3, 3, 3)
    trimesh.creation.box(size).export(tmp_path / "box.stl")
    inside = (
        rng.uniform(-0.5, 0.5, (400_000, 3)) * size @ trimesh.transformations.euler_matrix(*angles)[:3, :3].T
    )
    expected = shapely.multipoints(inside[np.abs(inside[:, 2] - 0.21) < 0.19][:20_000, :2]).convex_hull
    for shape in ("<box><size>{} {} {}</size></box>".format(*size), "<mesh><uri>box.stl</uri></mesh>"):
        floor = read(write(tmp_path, model(shape, "0 0 0 {} {} {}".format(*angles))))[0]
        outline = shapely.Polygon(floor.segments[:, :2])
        assert outline.exterior.is_ccw
        assert outline.buffer(0.01).contains(expected) and expected.buffer(0.12).contains(outline)


def test_a_polyline_within_another_is_a_hole(tmp_path):
    corners = (1, 1), (1, -1), (-1, -1), (-1, 1)
    rings = ("".join(f"<point>{x * half} {y * half}</point>" for x, y in corners) for half in (2, 3))
    floor = read(write(tmp_path, model("".join(f"<polyline>{it}</polyline>" for it in rings))))[0]
    np.testing.assert_allclose(floor.clearance_m(0.5 + 0j, 1.0, (1, 4), 9), [[1.5, 0.5, 0, 0.5]], atol=0.01)


@pytest.mark.parametrize(
    ("uri", "folder"),
    [
        ("model://post", "robot/models/post"),
        ("model://post/", "robot/models/furniture/post"),
        ("model://post", "elsewhere/post"),
        ("model://post", "home/.gazebo/models/post"),
        ("package://renamed/things/post", "robot/things/post"),
        ("$(find robot)/things/post", "robot/things/post"),
        ("file://models/post", "robot/models/post"),
        ("/home/someone/robot/things/post/new.sdf", "robot/things/post"),
        (
            "https://fuel.gazebosim.org/1.0/Some/models/A Post",
            "home/.gz/fuel/fuel.gazebosim.org/some/models/a post/2",
        ),
    ],
)
def test_an_include_is_found_and_takes_its_new_pose(tmp_path, monkeypatch, uri, folder):
    monkeypatch.setenv("GAZEBO_MODEL_PATH", f"/nowhere:{tmp_path / 'elsewhere'}")
    save(tmp_path / "robot/package.xml", "<package><name>renamed</name></package>")
    versions = "<sdf version='1.9'>old.sdf</sdf><sdf version='1.10'>new.sdf</sdf>"
    save(tmp_path / folder / "model.config", f"<model>{versions}</model>")
    save(tmp_path / folder / "old.sdf", f"<sdf>{model(BOX)}</sdf>")
    own = save(tmp_path / folder / "new.sdf", f"<sdf>{model(POST, '9 9 0 0 0 0')}</sdf>")
    include = f"<include><uri> {uri} </uri><pose>1 2 0 0 0 0</pose></include>"
    world = save(tmp_path / "robot/worlds/yard.model", f"<sdf><world>{include}</world></sdf>")
    np.testing.assert_allclose(read(world)[0].discs, [[1, 2, 0.1]])
    np.testing.assert_allclose(read(own)[0].discs, [[9, 9, 0.1]])


def test_all_that_is_missing_is_listed_at_once_or_left_out(tmp_path):
    save(tmp_path / "junk.dae", "version https://git-lfs")
    lost = "<include><uri>model://cafe</uri></include>" + mesh("model://sofa/a.dae") * 2 + mesh("junk.dae")
    path = write(tmp_path, lost + model("<heightmap/>") + model(POST))
    with pytest.raises(
        UserError, match=rf"cafe, model://sofa/a.dae, junk.*heightmap.* in .*{tmp_path}.*--skip"
    ):
        read(path)
    site = read(path, skip_missing=True)[1]
    assert (len(site.discs), len(site.missing), site.missing[0]) == (1, 4, "model://cafe")


def test_includes_that_loop_or_multiply_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tiller.envs.maps.gazebo.world.MAX_FRAMES", 1000)
    for k in range(30):
        save(
            tmp_path / f"{k}.sdf",
            f"<sdf><model>{f'<include><uri>{k + 1}.sdf</uri></include>' * 9}</model></sdf>",
        )
    with pytest.raises(UserError, match="over 1,000 parts"):
        read(tmp_path / "0.sdf")
    save(tmp_path / "2.sdf", "<sdf><model><include><uri>1.sdf</uri></include></model></sdf>")
    with pytest.raises(UserError, match=r"1\.sdf includes itself"):
        read(tmp_path / "0.sdf")


@pytest.mark.parametrize(("plugin", "x"), [("", 0), ("<plugin filename='gz-sim-physics-system'/>", 7)])
def test_actors_walk_their_scripts_or_stand(tmp_path, plugin, x):
    stops = "".join(f"<waypoint><time>{t}</time><pose>0 {t} 0 0 0 0</pose></waypoint>" for t in (2, 0))
    script = f"<script><delay_start>1</delay_start><trajectory id='0'>{stops}</trajectory></script>"
    actors = f"<actor><pose>7 0 0 0 0 0</pose>{script}</actor><actor><pose>3 4 1 0 0 0</pose></actor>"
    site = read(write(tmp_path, plugin + actors))[1]
    assert site.actors.tolist() == [(0, 0, x, 0), (0, 1, x, 0), (0, 3, x, 2)]
    assert site.discs.tolist() == [[3, 4, 0.25]]


def test_a_population_stands_in_its_grid(tmp_path):
    grid = "<distribution><type>grid</type><rows>2</rows><cols>1</cols><step>1 3 0</step></distribution>"
    floor = read(write(tmp_path, f"<population><pose>5 0 0 0 0 0</pose>{model(POST)}{grid}</population>"))[0]
    np.testing.assert_allclose(floor.discs[:, :2], [[5, 0], [5, 3]])


def test_an_empty_world_has_trips_near_and_far(tmp_path):
    world, jackal = str(write(tmp_path, "")), load_vehicle("jackal")
    assert np.abs(load_site(NavigateOptions(world=world), jackal, []).goals).max() <= 5.2
    far = load_site(NavigateOptions(world=world, start=(500, 0), goal=(700, 0)), jackal, [])
    assert 2 < far.time_limit_s / (200 / jackal.max_speed_mps) < 4


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (model(BOX, attributes="relative_to='table'"), "relative to table"),
        (model(BOX, attributes="relative_to='thing'"), "relative to itself"),
        (model(BOX, "1 2 three 0 0 0"), "line 1: <pose> must be 6"),
        (model(BOX, "1 2 0 0 1.57"), "<pose> must be 6"),
        (model(POST.replace("0.1", "-1")), "positive"),
        (model(BOX, "1e9 0 0 0 0 0"), "past 10000 m"),
        ("<model>" * 60 + "</model>" * 60, "nest"),
        ("<model>", "line 1"),
        ("<!-- never closed", "line 1"),
    ],
    ids=lambda text: text[:14],
)
def test_refuses_by_name(tmp_path, body, cause):
    with pytest.raises(UserError, match=rf"world_7\.world: .*{cause}"):
        read(write(tmp_path, body))


def test_entities_are_refused(tmp_path):
    with pytest.raises(UserError, match="ENTITY"):
        read(write(tmp_path, "&a;", "<!DOCTYPE sdf [<!ENTITY a 'b'>]>"))


class Straight(RandomPolicy):
    def act(self, readings):
        return np.tile([0.5, 0.0], (len(readings["state"]), 1))


def run_barn(folder, post_x, **changes):
    (folder / "path_files").mkdir()
    np.save(folder / "path_files" / "path_7.npy", np.array([(15.5, 0), (15.5, 20)]))  # straight up x = -2.25
    world = write(folder, model(POST, f"{post_x} 8 0 0 0 0"))
    policy = Straight("navigate", load_vehicle("jackal").model_copy(update=changes))
    return summarize(evaluate(trial_for(policy, world=str(world), protocol="barn"), 1).metrics)


def test_the_barn_score_of_a_straight_run(tmp_path):
    # The clock covers 8.9 m at 0.5 m/s, and the reference path is 10 m.
    assert run_barn(tmp_path, -2.25 + 0.315)["score"] == pytest.approx(5 / 17.8, rel=0.005)


def test_a_graze_by_the_wheels_scores_nothing(tmp_path):
    result = run_barn(tmp_path, -2.25 + 0.3)
    assert (result["collision_rate"], result["score"]) == (1, 0)


@pytest.mark.parametrize(
    "changes", [{"width_m": 0.33}, {"delay_s": 0.0}, {"max_accel_mps2": 0.0}, {"max_speed_mps": 3.0}]
)
def test_barn_refuses_an_easier_vehicle(tmp_path, changes):
    with pytest.raises(UserError, match="barn needs"):
        run_barn(tmp_path, 0, **changes)
