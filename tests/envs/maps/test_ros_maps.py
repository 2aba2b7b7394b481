import math

import numpy as np
import pytest
from PIL import Image

from tiller.common.errors import UserError
from tiller.envs.maps.ros_map import read_ros_map
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.navigate.worlds.sites import load_site
from tiller.envs.vehicles import load_vehicle

KEYS = {"resolution": 0.1, "origin": [0, 0, 0], "negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196}
SHADES = np.array([[254, 254, 0], [254, 205, 100]], np.uint8)


def write(folder, pixels, name="map.pgm", **changes):
    Image.fromarray(pixels).save(folder / name)
    keys = {"image": name} | KEYS | changes
    (folder / "map.yaml").write_text("".join(f"{key}: {it}\n" for key, it in keys.items() if it is not None))
    return folder / "map.yaml"


def free_cells(path):
    return (read_ros_map(path).clearance_m(0.05 + 0.05j, 0.1, (2, 3), 1.0) > 0)[::-1].astype(int).tolist()


@pytest.mark.parametrize(
    ("pixels", "name", "changes"),
    [
        (SHADES, "map.pgm", {}),
        (SHADES, "map.pgm", {"free_thresh": 0.25, "floor_name": "ground", "origin": "[0, 0, -nan]"}),
        (255 - SHADES, "map.pgm", {"free_thresh": 0.25, "negate": 1, "origin": "[0, 0, .nan]"}),
        (np.array([[255, 153, 0], [255, 152, 0]], np.uint8), "map.pgm", {"free_thresh": 0.4}),
        (SHADES, "map.png", {"mode": "Scale", "resolution": '"0.1"'}),
        (np.dstack([SHADES] * 3), "map.bmp", {}),
        (SHADES.astype(np.uint16) * 257, "map.png", {}),
        (255 - SHADES, "map.pgm", {"negate": "true"}),
        (np.array([[0, 10, 100], [0, 255, 50]], np.uint8), "map.pgm", {"mode": "raw"}),
        (
            np.dstack([np.full_like(SHADES, 255)] * 3 + [255 * (SHADES == 254).astype(np.uint8)]),
            "map.png",
            {},
        ),
    ],
    ids=[
        "pgm",
        "ros 2",
        "negated grey",
        "at the threshold",
        "scale",
        "bmp",
        "16-bit",
        "negate",
        "raw",
        "transparent",
    ],
)
def test_only_known_free_cells_are_free(tmp_path, pixels, name, changes):
    assert free_cells(write(tmp_path, pixels, name, **changes)) == [[1, 1, 0], [1, 0, 0]]


def test_keys_in_any_case_from_windows(tmp_path):
    path = write(tmp_path, SHADES)
    path.write_bytes(
        b"\xef\xbb\xbf" + path.read_text().replace("origin", "Origin").replace("\n", " # x\r\n").encode()
    )
    assert free_cells(path) == [[1, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("image", ["/home/someone/map.pgm", "maps/map.pgm", r"C:\maps\map.pgm"])
def test_a_moved_map_finds_the_image_beside_it_and_says_so(tmp_path, capsys, image):
    assert free_cells(write(tmp_path, SHADES, image=image)) == [[1, 1, 0], [1, 0, 0]]
    assert capsys.readouterr().err == f"There is no {image}; using {tmp_path / 'map.pgm'}\n"


def test_the_origin_turns_the_map_about_its_lower_left_corner(tmp_path):
    floor = read_ros_map(write(tmp_path, np.full((10, 30), 254, np.uint8), origin=[5, 2, math.pi / 2]))
    assert floor.bounds() == pytest.approx((4 + 2j, 5 + 5j))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"image": "gone.pgm"}, r"gone\.pgm: no such file"),
        ({"image": "map.yaml"}, "cannot identify"),
        ({"image": "huge.pgm"}, "more than 144,000,000 cells"),
        ({"image": "cut.pgm"}, r"cut\.pgm"),
        ({"resolution": None}, "resolution: field required"),
        ({"resolution": 0}, "resolution"),
        ({"mdoe": "raw"}, "mdoe: unknown key; is it mode"),
        ({"free_thresh": 0.9}, "must not exceed"),
        ({"free_thresh": 0}, "no cell"),
    ],
)
def test_refuses_with_the_file_and_the_cause(tmp_path, changes, cause):
    (tmp_path / "huge.pgm").write_bytes(b"P5\n13000 13000\n255\n")
    (tmp_path / "cut.pgm").write_bytes(b"P5\n30 30\n255\nabc")
    with pytest.raises(UserError, match=rf"map\.yaml: .*{cause}"):
        read_ros_map(write(tmp_path, SHADES, **changes))


@pytest.fixture
def two_rooms(tmp_path):
    """Two 6 m rooms, with a 0.35 m door at the top of the wall between them."""
    pixels = np.full((120, 242), 254, np.uint8)
    pixels[7:, 120:122] = 0
    path = write(tmp_path, pixels, resolution=0.05)
    return lambda vehicle, **options: load_site(
        NavigateOptions(world=str(path), **options), load_vehicle(vehicle), []
    )


@pytest.mark.parametrize(("vehicle", "crosses"), [("turtlebot3", True), ("jackal", False)])
def test_drawn_pairs_are_2_to_8_m_apart_and_reachable(two_rooms, vehicle, crosses):
    site = two_rooms(vehicle)
    apart_m = np.linalg.norm(site.starts[:, :2] - site.goals[:, 0], axis=1)
    assert len(apart_m) == 2000
    assert 2 <= apart_m.min() < 2.2 and 6 < apart_m.max() <= 8
    assert ((site.starts[:, 0] < 6) != (site.goals[:, 0, 0] < 6)).any() == crosses


def test_a_given_trip_has_time_for_its_detour(two_rooms):
    site = two_rooms("turtlebot3", start=(5, 1, 90), goal=(7, 1))
    assert site.starts.tolist() == [[5, 1, math.pi / 2]]
    assert site.goals.tolist() == [[[7, 1]]]
    assert 2 < site.time_limit_s / (10 / 0.22) < 4


@pytest.mark.parametrize(
    ("start", "goal", "cause"),
    [
        ((6.05, 1), (1, 1), "--start 6.05 1 is in a wall"),
        ((1, 1), (20, 1), "--goal 20 1 is in a wall, in unknown space or off the map"),
        ((1, 1), (5.9, 1), "--goal 5.9 1 is 0.10 m from a wall"),
        ((5.75, 1, 45), (1, 1), "--start 5.75 1 is 0.25 m from a wall"),
        ((1, 1), (8, 1), "no way"),
        ((1, 1), (1, 1.1), "counts as arrived"),
        ((), (1, 1), "give --start X Y"),
        ((1, math.nan), (3, 3), "must be numbers"),
    ],
)
def test_an_impossible_trip_is_refused(two_rooms, start, goal, cause):
    with pytest.raises(UserError, match=cause):
        two_rooms("jackal", start=start, goal=goal)


def test_trip_lengths_are_measured_along_the_way(two_rooms):
    site = two_rooms("turtlebot3", trip_length=(11, 13))
    starts, goals, door = site.starts[:, :2] @ (1, 1j), site.goals[:, 0] @ (1, 1j), 6.05 + 5.8j
    way_m = np.abs(starts - door) + np.abs(goals - door)
    assert 10.4 < way_m.min() < way_m.max() < 13
    assert np.abs(starts - goals).min() < 6
    assert 2 < site.time_limit_s / (13 / 0.22) < 3
    with pytest.raises(UserError, match=r"no trip of 30 to 80 m here; the longest way found is 1\d"):
        two_rooms("turtlebot3", trip_length=(30, 80))


def ends_on(folder, pixels, **options):
    options = NavigateOptions(world=str(write(folder, pixels)), **options)
    site = load_site(options, load_vehicle("turtlebot3"), [])
    return np.concatenate([site.starts[:, :2], site.goals[:, 0]])


@pytest.mark.parametrize("door_cells", [0, 9])
def test_trips_stay_in_an_l_shaped_building_on_white(tmp_path, door_cells):
    pixels = np.full((200, 200), 254, np.uint8)
    pixels[50:150, 50:90] = pixels[110:150, 50:150] = 0
    pixels[52:148, 52:88] = pixels[112:148, 52:148] = pixels[148:150, 70 : 70 + door_cells] = 254
    x, y = ends_on(tmp_path, pixels).T
    assert ((x > 5) & (y > 5) & (np.minimum(x, y) < 9) & (np.maximum(x, y) < 15)).all()
    assert min(x.max(), y.max()) > 14


@pytest.mark.parametrize(("x", "low", "high"), [(1, 0, 3), (9, 3.2, 20)])
def test_a_start_alone_picks_the_room(tmp_path, x, low, high):
    pixels = np.full((60, 200), 254, np.uint8)
    pixels[[0, -1]] = pixels[:, [0, 30, 31, -1]] = 0
    xs = ends_on(tmp_path, pixels, start=(x, 3))[:, 0]
    assert low < xs.min() < low + 0.5 and high - 0.5 < xs.max() < high
