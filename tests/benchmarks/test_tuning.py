import numpy as np
import pytest

from tiller.benchmarks.tune_line_pid import Args, seconds_per_metre
from tiller.policies.classical.line_pid import GAINS


def test_candidates_drive_the_same_laps_and_pay_for_leaving_the_line():
    tuned = np.array(list(GAINS.values()))
    first, unsteered, again = seconds_per_metre(Args(laps=2), np.stack([tuned, 1e-3 * tuned, tuned]), seed=0)
    assert first == again
    assert 5 < 1 / first < 10
    assert unsteered == pytest.approx(4 / 3)  # four laps at 3 m/s
