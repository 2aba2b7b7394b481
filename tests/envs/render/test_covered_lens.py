import cv2
import numpy as np
import pytest

from tiller.envs.render.covered_lens import covered_lens

ACROSS, DOWN = np.meshgrid(np.linspace(-1, 1, 320), np.linspace(-1, 1, 240))
GLOW = np.exp(-(ACROSS**2 + DOWN**2))[..., None]
FLAT = np.ones((240, 320, 1))
BELOW_HORIZON = DOWN[..., None] > -0.2


def frame(levels, noise):
    noisy = levels + np.random.default_rng(0).normal(0, noise, (240, 320, 1)) + np.zeros(3)
    return noisy.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("noise", [0, 3, 12])
@pytest.mark.parametrize(
    ("levels", "word"),
    [
        (0 * FLAT, "darkness"),
        (25 + 5 * ACROSS[..., None], "darkness"),
        (100 + 40 * ACROSS[..., None], "blur"),
        (GLOW * (250, 50, 30), "blur"),
        (FLAT * (200, 20, 20), "blur"),
        (255 * FLAT, "dazzled"),
        (220 + 80 * GLOW, "dazzled"),
    ],
)
def test_a_covered_lens_is_named_at_any_size_and_after_compression(levels, word, noise):
    image = frame(levels, noise)
    jpeg = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)
    for variant in (image, jpeg, image[::4, ::4], cv2.resize(image, (1280, 720))):
        assert word in covered_lens(variant)


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize(
    "levels",
    [
        110 * FLAT,
        FLAT * (190, 140, 90),
        np.where(BELOW_HORIZON, (30, 70, 110), (150, 190, 230)),
        np.where(BELOW_HORIZON, 18, 40),
        np.where(BELOW_HORIZON, 230, 255),
    ],
    ids=["bare floor", "bare wood", "open water", "dusk", "snow"],
)
def test_a_plain_scene_is_not_covered(levels, noise):
    assert covered_lens(frame(levels, noise)) is None
