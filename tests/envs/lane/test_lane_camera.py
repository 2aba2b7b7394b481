import cv2
import numpy as np
import pytest
from PIL import Image

from tiller import policies
from tiller.benchmarks import lane_photos
from tiller.common.errors import UserError
from tiller.envs.evaluation import evaluate, summarize, trial_for
from tiller.envs.lane.observation import LaneObserver, grey_frame
from tiller.envs.render import projection
from tiller.envs.tasks import TASKS


def make(count=1, **settings):
    simulator = TASKS["lane"].make_batch(count, **settings)
    simulator.reset(seed=0)
    return simulator


@pytest.fixture
def aligned(tmp_path):
    """Centred in an eastbound lane, 0.2 m before a crossing, beyond which stands a cone."""
    path = tmp_path / "map.yaml"
    path.write_text(
        "tile_size: 0.585\ntiles: [[straight, 4way, straight, straight]]\nstart_tile: [0, 0]\n"
        "start_pose: [[0.15, 0, 0.4095], 0]\nobjects: [{kind: cone, pos: [2, 0.3], height: 0.2}]"
    )
    return make(world=str(path), randomization="none")


def test_the_picture_shows_things_where_the_camera_model_puts_them(aligned):
    image, env = aligned.photograph(0, 640, 480).astype(int), aligned.state[0]

    def colour_at(x, y):
        pixel = projection.ground_to_pixel(aligned.camera, np.array([x - env["x"], y - env["y"]]))
        return image[round(pixel[1]), round(pixel[0])]

    middle = 0.2925
    for left_m, level in ((-0.117, 60), (-0.217, 60), (-0.227, 220), (-0.265, 220), (-0.276, 60)):
        assert colour_at(0.45, middle + left_m) == pytest.approx([level] * 3, abs=2)
    dashes = np.array([colour_at(x, middle)[0] > 140 for x in np.linspace(0.35, 0.5, 150)])
    assert dashes.mean() == pytest.approx(2 / 3, abs=0.04)
    assert colour_at(0.609, middle - 0.117) == pytest.approx([200, 40, 40], abs=3)
    assert colour_at(0.609, middle + 0.117) == pytest.approx([60] * 3, abs=2)
    red, green, blue = colour_at(1.17, 0.4095)
    assert red > 1.8 * green > 3 * blue


def test_the_direct_frame_matches_the_shrunken_camera_frame():
    direct, camera = make(24), make(24, perception="camera")
    for simulator in (direct, camera):
        for _ in range(4):
            simulator.drive(np.tile((0.2, 0.3), (24, 1)))
    one, other = (it.observation["frames"].astype(float) for it in (direct, camera))
    errors = np.abs(one - other).mean(axis=(1, 2, 3))
    assert errors.mean() < 5  # of 255, and sensor noise included
    assert errors.max() < 10
    assert np.abs(one - np.roll(other, 1, axis=2)).mean() > 1.4 * errors.mean()


def test_a_robot_reads_exactly_what_the_camera_mode_gives():
    simulator = make(perception="camera")
    observer = LaneObserver(simulator.interface, 4 / 30)
    for _ in range(6):
        image = simulator.photograph(0, 640, 480)
        frames = observer.observe(image=image)["frames"]
        assert np.array_equal(frames, simulator.observation["frames"])
        simulator.drive(np.array([(0.2, 0.5)]))
    assert np.array_equal(frames[0, ..., 3], grey_frame(image))
    assert not np.array_equal(frames[..., 0], frames[..., 3])


def test_exposure_and_image_size_barely_change_the_observation(aligned):
    image = aligned.photograph(0, 640, 480)
    for other in (cv2.convertScaleAbs(image, alpha=0.6, beta=20), cv2.resize(image, (1280, 960))):
        assert np.abs(grey_frame(other).astype(int) - grey_frame(image)).mean() < 2
    assert grey_frame(np.zeros((3, 5, 3), np.uint8)).std() == 0


def test_another_calibration_is_mapped_onto_the_trained_one(aligned):
    lens = aligned.camera.model_copy(update={"pitch_deg": 24.0, "fov_deg": 125.0, "k1": 0.0, "k2": 0.0})
    other = type(aligned)(1, aligned.options, aligned.interface.vehicle.model_copy(update={"camera": lens}))
    other.reset(seed=0)

    def error(camera):
        seen = LaneObserver(aligned.interface, 4 / 30, camera).observe(image=other.photograph(0, 640, 480))
        return np.abs(seen["frames"].astype(int) - aligned.observation["frames"])[:, 30:].mean()

    assert error(lens) < 0.25 * error(None)


def test_drawing_changes_nothing():
    simulator = make(2)
    before = simulator.state.tobytes()
    assert simulator.draw(1).shape == make(view="colour").draw(0).shape == (480, 912, 3)
    assert simulator.state.tobytes() == before


def test_the_pid_drives_the_small_loop_under_full_randomization():
    summary = summarize(evaluate(trial_for(policies.load_driver("pid", "lane")), 6).metrics)
    assert summary["success_rate"] == 1
    assert summary["mean_speed"] > 0.45
    assert summary["mean_deviation"] < 0.03


def test_a_warped_frame_looks_as_if_the_robot_had_turned_and_the_pid_steers_back(tmp_path, capsys):
    simulator = make(world="straight", randomization="none")
    frames = []
    for heading in (0.0, np.radians(20)):
        # The lens stays where it is.
        simulator.state["x"], simulator.state["y"] = (
            1 - 0.09 * np.cos(heading),
            0.1755 - 0.09 * np.sin(heading),
        )
        simulator.state["heading"] = heading
        frames.append(simulator.photograph(0, 640, 480))
    warped = lane_photos.turned(frames[0], simulator.camera, 20)
    assert np.abs(warped.astype(int) - frames[1])[100:400, 250:].mean() < 2

    with pytest.raises(UserError, match="holds no JPEG"):
        lane_photos.main(lane_photos.Args(tmp_path, "pid"))
    Image.fromarray(frames[0]).save(tmp_path / "straight.png")
    lane_photos.main(lane_photos.Args(tmp_path, "pid"))
    assert "drives on in 1 of 1; steers back in 2 of 2" in capsys.readouterr().out
    (tmp_path / "broken.jpg").write_text("no picture")
    with pytest.raises(UserError, match=r"broken\.jpg"):
        lane_photos.main(lane_photos.Args(tmp_path, "pid"))


@pytest.mark.parametrize("name", ["lane", "pid"])
@pytest.mark.parametrize("lens", [{}, {"fov_deg": 70.0, "k1": 0.0, "k2": 0.0}])
def test_a_robot_stops_while_its_lens_is_covered(aligned, name, lens):
    pilot = policies.load(name, env="lane", camera=aligned.camera.model_copy(update=lens))
    road = aligned.photograph(0, 640, 480)
    glow = np.random.default_rng(0).normal(40, 12, road.shape) + np.linspace(0, 90, 640)[:, None]
    for covered in (np.zeros_like(road), np.full_like(road, 255), glow.clip(0, 255).astype(np.uint8)):
        assert [pilot.act(image=road) for _ in range(8)][-1][0] > 0.05
        assert pilot.act(image=covered) == (0, 0)
