import cv2
import numpy as np
import pytest
from PIL import Image

from tiller.benchmarks import view
from tiller.common.errors import UserError
from tiller.common.video import save_video
from tiller.envs.tasks import TASKS
from tiller.policies.overlay import OBSTACLE, PATH, TAPE


def frame_of(task, **settings):
    simulator = TASKS[task].make_batch(1, randomization="none", **settings)
    simulator.reset(seed=0)
    return simulator.photograph(0, 320, 240)


@pytest.mark.parametrize(
    ("policy", "task", "settings", "colours"),
    [
        ("car", "car2d", {"world": "gap"}, {TAPE, PATH}),
        ("picar-line", "line", {"vehicle": "picar", "world": "simple"}, {TAPE, PATH}),
        ("lane", "lane", {"world": "straight"}, {PATH}),
        ("usv", "line", {}, set()),
    ],
)
def test_each_photo_gets_a_picture_and_a_line(tmp_path, capsys, policy, task, settings, colours):
    Image.fromarray(frame_of(task, **settings)).save(tmp_path / "road.png")
    Image.fromarray(np.zeros((48, 64), np.uint8)).save(tmp_path / "dark.JPG", "JPEG")
    view.main(view.Args(policy, tmp_path, tmp_path / "out"))
    dark, road, _ = capsys.readouterr().out.splitlines()
    assert "darkness" in dark
    assert "camera" not in road
    drawn = {colour for _, colour in Image.open(tmp_path / "out" / "road.png.png").getcolors(1 << 20)}
    assert colours <= drawn
    assert policy == "car" or OBSTACLE not in drawn


def test_a_video_is_played_at_the_policys_rate(tmp_path):
    save_video([frame_of("line", vehicle="picar", tape="blue")] * 10, tmp_path / "drive.mp4", 10)
    view.main(view.Args("picar-line", tmp_path / "drive.mp4", tmp_path / "seen.mp4", tape="blue"))
    assert cv2.VideoCapture(str(tmp_path / "seen.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 30


def test_bad_input_is_named_and_nothing_is_overwritten(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    (tmp_path / "notes.mp4").write_text("no video")
    for args, cause in (
        (view.Args("car", tmp_path, tmp_path), "own folder"),
        (view.Args("car", tmp_path / "notes.mp4", tmp_path / "notes.mp4"), "the video itself"),
        (view.Args("car", tmp_path / "notes.mp4", tmp_path / "out.mp4"), "neither a photo nor a video"),
        (view.Args("jackal", tmp_path), "reads no camera"),
    ):
        with pytest.raises(UserError, match=cause):
            view.main(args)
