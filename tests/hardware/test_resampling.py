import numpy as np
import pytest

from tests.hardware.recordings.drives import room_ranges
from tiller.hardware.estimation.resampling import resampled, turned


@pytest.mark.parametrize("seed", range(8))
def test_a_scan_from_elsewhere_is_as_if_taken_from_here(seed):
    random = np.random.default_rng(seed)
    count, first, sense = random.integers(240, 900), random.uniform(-3, 3), random.choice([-1, 1])
    angles, grid = (first + sense * np.arange(it) * 2 * np.pi / it for it in (count, count + seed - 4))
    offset = complex(*random.uniform(-0.2, 0.2, 2)) * (seed % 2)
    moved = resampled(room_ranges(offset.real, offset.imag, angles), angles, grid, offset, 0.1)
    seen = np.isfinite(moved)
    assert seen.mean() > 0.9
    assert moved[seen] == pytest.approx(room_ranges(0, 0, grid)[seen], abs=0.05)


def test_a_thin_post_survives_a_coarser_grid_and_no_beam_is_made_up():
    ranges, angles = np.full(720, np.inf), np.linspace(-1, 1, 720)
    ranges[361] = 0.5
    moved = resampled(ranges, angles, np.linspace(-2, 2, 101), 0j, 0.1)
    assert moved[50] == 0.5
    assert np.isnan(moved[:24]).all()
    assert np.isposinf(moved[26:50]).all()


@pytest.mark.parametrize("angles", [np.radians(np.arange(360)), np.linspace(2, -2, 500)])
def test_an_old_scan_is_turned_with_the_vehicle(angles):
    now = turned(room_ranges(0.5, 0.3, angles), angles, 0.2)
    assert now[30:] == pytest.approx(room_ranges(0.5, 0.3, angles + 0.2)[30:], abs=0.04)
    assert now.max() <= room_ranges(0.5, 0.3, angles).max()
