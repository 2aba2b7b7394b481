import math

import cv2
import numpy as np
import pytest

from tiller.envs.render import projection
from tiller.envs.render.views import shrink
from tiller.envs.vehicles import Camera

BENT = Camera(
    fov_deg=80, height_m=0.2, pitch_deg=30, x_m=0.1, y_m=-0.03, centre_x=0.47, centre_y=0.52, k1=-0.2, k2=0.05
)


def test_the_centre_pixel_meets_the_ground_where_the_axis_does():
    camera = Camera(fov_deg=90, height_m=0.5, pitch_deg=45, x_m=0.1, y_m=0.2)
    assert projection.pixel_to_ground(camera, np.array([319.5, 239.5])) == pytest.approx([0.6, 0.2])


def test_projection_agrees_with_opencv():
    points = np.random.default_rng(0).uniform((0.4, -0.2), (3, 0.2), (50, 2))
    level = np.stack([-(points[:, 1] + 0.03), np.full(50, 0.2), points[:, 0] - 0.1], axis=1)
    matrix = np.array([[BENT.focal_px, 0, 0.47 * 640 - 0.5], [0, BENT.focal_px, 0.52 * 480 - 0.5], [0, 0, 1]])
    pitch, lens = np.array([math.radians(30), 0, 0]), np.array([-0.2, 0.05, 0, 0])
    expected = cv2.projectPoints(level, pitch, np.zeros(3), matrix, lens)[0][:, 0]
    assert projection.ground_to_pixel(BENT, points) == pytest.approx(expected, abs=1e-6)
    assert projection.pixel_to_ground(BENT, expected) == pytest.approx(points, abs=1e-4)
    assert projection.ground_to_pixel(BENT, points, (64, 120)) == pytest.approx(
        (expected + 0.5) / (10, 4) - 0.5
    )


@pytest.mark.parametrize("size", [(640, 480), (1281, 721), (2025, 1519), (4000, 3), (20, 10)])
@pytest.mark.parametrize("size_px", [30, 84])
def test_shrinking_a_hard_edged_scene_stays_near_its_area_means(size, size_px):
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.integers(20, 235, (12, 16, 3), np.uint8), size, interpolation=cv2.INTER_NEAREST)
    frame = scene + rng.integers(0, 20, scene.shape, np.uint8)
    means = cv2.resize(frame, (size_px, size_px), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(shrink(frame, size_px), means).mean() < 2


def test_what_has_no_answer_is_nan():
    level = Camera(fov_deg=90, height_m=0.2, k1=-0.3)
    assert np.isnan(projection.pixel_to_ground(level, np.array([320, 100]))).all()
    assert np.isnan(projection.ground_to_pixel(level, np.array([-1.0, 0.0]))).all()
    # The polynomial would fold this point, 61 degrees off the axis, back to the middle of the image.
    assert not projection.in_image(projection.ground_to_pixel(level, np.array([1.0, 1.8])), (640, 480))
