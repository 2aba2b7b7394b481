from itertools import groupby

import numpy as np
import pytest
import shapely

from tiller.envs.line.circuits import built_in, random_circuits


def steps(line):
    return np.roll(line, -1) - line


def curvatures(line):
    return np.angle(steps(line) / np.roll(steps(line), 1)) / np.abs(steps(line))


def ring(line):
    return shapely.LinearRing(np.stack([line.real, line.imag], axis=1))


def test_simple_is_as_long_as_the_original():
    assert ring(built_in("simple")).length == pytest.approx(430, abs=5)
    assert ring(built_in("simple")).is_simple


def test_many_curves_has_over_a_dozen_bends_of_3_to_5_m():
    bends = np.abs(curvatures(built_in("many-curves")))
    radii = [1 / np.median(list(run)) for bent, run in groupby(bends, lambda it: it > 0.05) if bent]
    assert len(radii) > 12
    assert 2.9 < min(radii) < max(radii) < 5.1


def test_random_circuits_close_smoothly_and_include_tight_bends_and_crossings():
    bank = random_circuits(0)
    tightest = np.array([1 / np.abs(curvatures(line)).max() for line in bank])
    assert tightest.min() > 1.4
    assert (tightest < 2).mean() > 0.4
    assert all(np.ptp(np.abs(steps(line))) < 0.002 for line in bank)
    assert 0.05 < np.mean([not ring(line).is_simple for line in bank]) < 0.6


def test_half_of_the_bank_has_bends_as_tight_as_the_vehicle_can_take():
    tightest = np.array([1 / np.abs(curvatures(line)).max() for line in random_circuits(0, 0.55)])
    assert tightest[:128].min() > 1.4
    assert tightest[128:].min() > 0.5
    assert (tightest[128:] < 0.8).mean() > 0.4


def test_purposes_share_no_circuit():
    lengths = [ring(line).length for purpose in range(3) for line in random_circuits(purpose)]
    assert len(set(lengths)) == len(lengths)
