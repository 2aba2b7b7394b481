"""evaluate.py and the demo, as users run them."""

import json
import shutil
import subprocess
import sys

import onnx
import pytest
from PIL import Image

from tiller.benchmarks import demo, lane_photos
from tiller.benchmarks.evaluate import Args, measure, table
from tiller.common.errors import UserError
from tiller.envs.vehicles import PRESETS
from tiller.policies import load
from tiller.policies.pilot import SHIPPED


def command(*flags):
    words = [sys.executable, "-m", "tiller.benchmarks.evaluate", *flags]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def test_json_is_one_object_pooled_over_the_worlds(tmp_path):
    flags = ["--world", "scene1", "scene3", "--episodes", "5", "--video", str(tmp_path / "trip.gif")]
    result = json.loads(command("--policy", "usv-lidar", *flags, "--json").stdout)
    still, water = result["worlds"].values()
    assert result["episodes"] == 10
    assert result["success_rate"] + result["collision_rate"] + result["timeout_rate"] == pytest.approx(1)
    assert result["mean_return"] == pytest.approx((still["mean_return"] + water["mean_return"]) / 2)
    assert "lateral_error" not in still and 0.001 < water["lateral_error"] < 0.5
    assert Image.open(tmp_path / "trip.gif").n_frames > 60
    assert table(result).splitlines()[1].split() == ["episodes", "5", "5", "10"]


def test_the_table_tells_maps_of_one_name_apart():
    worlds = {
        name: {"episodes": 1000, "success_rate": 0.5} for name in ("a/map.yaml", "b/map.yaml", "c/hall.yaml")
    }
    assert table({"episodes": 3000, "success_rate": 0.5, "worlds": worlds}).splitlines() == [
        "              a/map.yaml  b/map.yaml   hall    all",
        "episodes           1,000       1,000  1,000  3,000",
        "success_rate       50.0%       50.0%  50.0%  50.0%",
    ]


def test_a_mistake_is_one_line_and_a_failure():
    finished = command("--policy", "usv", "--env", "lane")
    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr == "error: usv is a policy for navigate, not for lane\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"policy": "nowhere.onnx"}, "no policy 'nowhere.onnx'"),
        ({"policy": "pid"}, "pid drives line or lane"),
        ({"policy": "usv", "scale": 2.0}, "--scale does not apply to navigate"),
        ({"policy": "usv-lidar", "vehicle": "jackal"}, "this vehicle's sensors give"),
    ],
)
def test_mistakes_name_their_cause(flags, cause):
    with pytest.raises(UserError, match=cause):
        measure(Args(**flags))


def test_a_policy_drives_another_vehicle_only_at_its_own_scales(tmp_path):
    boat, path = (PRESETS / "usv.toml").read_text(), tmp_path / "boat.toml"
    path.write_text(boat.replace("thruster_lag_s = 0.2", "thruster_lag_s = 0.3"))
    assert measure(Args("usv", vehicle=str(path), episodes=3))["success_rate"] == 1
    path.write_text(boat.replace("fov_deg = 180", "fov_deg = 360"))
    with pytest.raises(UserError, match=r"lidar\.fov_deg is 180, not 360"):
        measure(Args("usv", vehicle=str(path)))


def test_damaged_foreign_and_newer_policy_files_are_refused(tmp_path):
    path, whole = tmp_path / "policy.onnx", (SHIPPED / "usv-lidar.onnx").read_bytes()
    newer, foreign = onnx.load_from_string(whole), onnx.load_from_string(whole)
    newer.metadata_props[0].value = "2"
    foreign.ClearField("metadata_props")
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 0x40
    for content, cause in [
        (whole[: len(whole) // 2], "damaged"),
        (b"", "damaged"),
        (flipped, "damaged"),
        (newer.SerializeToString(), "policy format 2; upgrade"),
        (foreign.SerializeToString(), "not a Tiller policy"),
    ]:
        path.write_bytes(content)
        with pytest.raises(UserError, match=cause):
            load(path)


def test_a_bare_name_is_built_in_and_a_dotted_one_is_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line").mkdir()
    shutil.copy(SHIPPED / "usv.onnx", tmp_path / "line" / "policy.onnx")
    assert (load("line").interface.task, load("./line").interface.task) == ("line", "navigate")


def test_only_the_word_rect_marks_a_rectified_photo():
    names = "pic1_rect", "Rectified 2", "image_rect_color", "correct", "direction", "rectangle"
    assert [name for name in names if lane_photos.RECTIFIED.search(name)] == list(names[:3])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_the_demo_is_a_gif_without_a_display(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    demo.show(demo.Args(episodes=1, gif=tmp_path / "demo.gif"))
    assert Image.open(tmp_path / "demo.gif").n_frames > 20
