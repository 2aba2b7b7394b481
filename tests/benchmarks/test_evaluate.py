"""evaluate.py and the demo, as users run them."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import onnx
import pytest
from PIL import Image

from tiller.benchmarks import demo, lane_photos
from tiller.benchmarks.evaluate import measure, parse_evaluation, table
from tiller.benchmarks.reporting import overhead
from tiller.common.errors import UserError
from tiller.envs.core.episode import Outcome
from tiller.envs.evaluation import judge, pooled, trial_for
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import PRESETS, load_vehicle
from tiller.policies import load, load_driver
from tiller.policies.file import FORMAT_KEY, POLICY_FORMAT
from tiller.policies.pilot import CLASSICAL, SHIPPED


def command(*flags):
    words = [sys.executable, "-m", "tiller.benchmarks.evaluate", *flags]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def measured(flags, *more):
    args, settings = parse_evaluation([*flags.split(), *map(str, more)])
    return measure(args, **settings)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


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
        ("--episodes 1", "give --policy"),
        ("--policy nowhere.onnx", "no policy 'nowhere.onnx'"),
        ("--policy pid", "pid drives line or lane"),
        ("--policy usv --scale 2", "--scale does not apply to navigate"),
        ("--policy usv --driftng 1", "did you mean --drifting"),
        ("--policy usv --drifting 2", "less than or equal to 1"),
        ("--policy line --state binned", "are for --state rows"),
        ("--policy usv-lidar --vehicle jackal", "the policy is for a vehicle whose length_m"),
        ("--policy jackal --pedestrians hotel.txt --world field", "leave out --world"),
        ("--policy line --guard", "the guard needs Navigate's lidar"),
        ("--policy usv --picture map.doc", "ends in .png, .pdf or .svg"),
        ("--policy usv --picture failures.png --failures", "two of these flags would write"),
    ],
)
def test_mistakes_name_their_cause(flags, cause):
    with pytest.raises(UserError, match=cause):
        measured(flags)


def test_a_policy_drives_another_vehicle_only_at_its_own_scales(tmp_path):
    boat, path = (PRESETS / "usv.toml").read_text(), tmp_path / "boat.toml"
    path.write_text(boat.replace("thruster_lag_s = 0.2", "thruster_lag_s = 0.3"))
    result = measured("--policy usv --episodes 3 --vehicle", path)
    assert result["success_rate"] == 1 and "beyond_training" not in result
    path.write_text("delay_s = 4.5\n" + boat)
    assert "Beyond the policy's training: delay_s is 4.5" in table(
        measured("--policy usv --episodes 1 --vehicle", path)
    )
    path.write_text(boat.replace("fov_deg = 180", "fov_deg = 360"))
    with pytest.raises(UserError, match=r"lidar\.fov_deg is 180, not 360"):
        measured("--policy usv --vehicle", path)


@pytest.mark.parametrize("task", ["navigate", "car2d", "line", "lane"])
def test_help_lists_every_option_of_the_task(task, capsys):
    with pytest.raises(SystemExit):
        parse_evaluation(["--env", task, "--help"])
    shown = capsys.readouterr().out
    assert all(f"--{it.name.replace('_', '-')}" in shown for it in fields(TASKS[task].options))
    assert shown.index("--policy STR") < shown.index("--physics")


def test_a_boat_with_no_dynamics_is_not_scored_in_silence(tmp_path, capsys):
    (tmp_path / "boat.toml").write_text((PRESETS / "usv.toml").read_text().partition("[hull]")[0])
    measured("--policy blind --episodes 1 --vehicle", tmp_path / "boat.toml")
    assert "has no [hull] and no lag_s" in capsys.readouterr().err


def test_the_guard_keeps_a_blind_driver_from_crashing():
    flags = "--policy blind --world channel1 --episodes 1"
    assert [measured(flags, *more)["collision_rate"] for more in ([], ["--guard"])] == [1, 0]


def test_a_gymnasium_policy_has_rows_and_no_pictures(tmp_path, monkeypatch):
    monkeypatch.setitem(CLASSICAL["random"], "CartPole-v1", CLASSICAL["random"]["line"])
    flags = "--policy random --env CartPole-v1 --episodes 3"
    measured(flags, "--csv", tmp_path / "all.csv")
    rows = read_csv(tmp_path / "all.csv")
    assert [(row["outcome"], row["mean_return"]) for row in rows] == [("", row["mean_steps"]) for row in rows]
    measured(flags, "--episode", 2, "--csv", tmp_path / "one.csv")
    assert read_csv(tmp_path / "one.csv") == rows[2:]
    with pytest.raises(UserError, match="draws only its own tasks"):
        measured(flags, "--failures")


def test_only_changes_to_the_standard_test_are_settings():
    assert parse_evaluation(["--policy", "line"])[1] == {}
    assert parse_evaluation(["--policy", "line", "--randomization", "full"])[1] == {"randomization": "full"}
    plain, paid = (measured("--policy usv-lidar --episodes 2 --success-reward", it) for it in (2, 12))
    assert paid["mean_return"] - plain["mean_return"] == pytest.approx(10 * plain["success_rate"])


def test_a_rate_for_one_kind_of_place_is_a_percentage():
    figures = {"success_rate/door": 0.25, "score/door": 0.25}
    rows = table(figures | {"worlds": {"plain": figures}}).splitlines()
    assert [row.split()[1] for row in rows[1:]] == ["25.0%", "0.250"]


def test_one_episode_alone_is_its_row_of_the_csv_file(tmp_path):
    flags = "--policy apf --world pool-moving --seed 3"
    result = measured(flags, "--episodes", 8, "--csv", tmp_path / "all.csv")
    rows = read_csv(tmp_path / "all.csv")
    assert [row["episode"] for row in rows] == list("01234567")
    assert np.mean([row["outcome"] == "success" for row in rows]) == result["success_rate"]
    assert np.mean([float(row["mean_time"]) for row in rows]) == pytest.approx(result["mean_time"])
    measured(flags, "--episode", 5, "--csv", tmp_path / "one.csv")
    assert read_csv(tmp_path / "one.csv") == [rows[5]]


def test_a_bare_failures_flag_draws_and_films_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    measured("--policy usv-lidar --failures --episodes 1 --world scene1")
    assert "No episode failed" in capsys.readouterr().err and not list(tmp_path.iterdir())
    assert measured("--policy random --episodes 2 --world channel1 --failures")["collision_rate"] == 1
    red, green, blue = np.asarray(Image.open("failures.png").convert("RGB")).reshape(-1, 3).T
    assert ((red == 0xE0) & (green == 0) & (blue == 0)).sum() > 60  # the crosses
    assert Image.open("failures.gif").n_frames > 4


def test_a_maps_picture_counts_its_trips(tmp_path):
    image = np.zeros((60, 80), np.uint8)
    image[1:-1, 1:-1] = 254
    Image.fromarray(image).save(tmp_path / "hall.pgm")
    keys = "resolution: 0.05\norigin: [10, 20, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.2"
    (tmp_path / "hall.yaml").write_text(f"image: hall.pgm\n{keys}")
    measured(
        "--policy turtlebot3 --episodes 3 --world", tmp_path / "hall.yaml", "--picture", tmp_path / "a.svg"
    )
    assert "hall: success 3" in (tmp_path / "a.svg").read_text()


def test_the_picture_shows_what_the_lidar_misses_and_the_result_what_is_missing(tmp_path):
    def box(x, y, length, width, height):
        shape = f"<geometry><box><size>{length} {width} {height}</size></box></geometry>"
        link = f"<link name='l'><collision name='c'>{shape}</collision></link>"
        return (
            f"<model name='m{x}{y}'><static>1</static><pose>{x} {y} {height / 2} 0 0 0</pose>{link}</model>"
        )

    models = box(0, 2, 6, 0.2, 1) + box(0, -2, 6, 0.2, 1) + box(0, 0, 0.5, 0.5, 0.08)
    absent = "<include><uri>model://no_such_sofa</uri></include>"
    (tmp_path / "a.world").write_text(f"<sdf version='1.6'><world name='w'>{models}{absent}</world></sdf>")
    robot = load_vehicle("turtlebot3")
    robot = robot.model_copy(update={"lidar": robot.lidar.model_copy(update={"height_m": 0.17})})
    settings = {"world": str(tmp_path / "a.world"), "start": (-2, 0, 0), "goal": (2, 0), "skip_missing": True}
    trial = trial_for(load_driver("turtlebot3"), robot, **settings)
    results = judge(trial, 1, traced=1)
    assert "no_such_sofa" in table(pooled({"a": results})).splitlines()[-1]
    assert results.traces[0].outcome == Outcome.COLLISION
    overhead.save_maps([(trial, results.traces)], "", tmp_path / "a.png")
    pixels = np.asarray(Image.open(tmp_path / "a.png").convert("RGB")).astype(int)
    blue = (pixels[..., 2] - pixels[..., 0] > 100).any(axis=1)
    crash_row = np.flatnonzero((pixels == (0xE0, 0, 0)).all(axis=2).any(axis=1))[0]
    assert blue[: crash_row - 80].any() and not blue[crash_row - 80 : crash_row + 80].any()


def test_damaged_foreign_and_newer_policy_files_are_refused(tmp_path):
    path, whole = tmp_path / "policy.onnx", (SHIPPED / "usv-lidar.onnx").read_bytes()
    newer, foreign = onnx.load_from_string(whole), onnx.load_from_string(whole)
    next(it for it in newer.metadata_props if it.key == FORMAT_KEY).value = str(POLICY_FORMAT + 1)
    foreign.ClearField("metadata_props")
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 0x40
    for content, cause in [
        (whole[: len(whole) // 2], "damaged"),
        (b"", "damaged"),
        (flipped, "damaged"),
        (newer.SerializeToString(), f"policy format {POLICY_FORMAT + 1}; upgrade"),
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


def test_a_route_is_drawn_in_its_video(tmp_path):
    measured("--policy jackal --world field --route --episodes 1 --video", tmp_path / "route.gif")
    assert Image.open(tmp_path / "route.gif").n_frames > 5
