import json
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

from tiller.benchmarks.sweep import parse_sweep, sweep
from tiller.benchmarks.sweeping.parameters import Parameter
from tiller.benchmarks.sweeping.search import Metric, Search, open_scoreboard
from tiller.common.errors import UserError

pytest.importorskip("optuna")

RUNS = Path("runs/search")
SEARCH = """
program: stand_in.py
method: bayes
metric: {name: test/miss, goal: minimize}
run_cap: 4
parameters:
  seed: {values: [1, 2]}
  x: {min: 0.0, max: 10.0}
"""


def run(*words, text=SEARCH):
    Path("search.yaml").write_text(text)
    return sweep(*parse_sweep(["search.yaml", "--jobs", "2", *words]))


def candidates():
    return json.loads((RUNS / "search.json").read_text())["candidates"]


@pytest.mark.parametrize(
    ("keys", "reference"),
    [
        ("min: 2, max: 5", stats.randint(2, 6)),
        ("min: 2, max: 5.0", stats.uniform(2, 3)),
        ("min: 0.99, max: 0.999", stats.uniform(0.99, 0.009)),
        ("distribution: log_uniform_values, min: 1e-5, max: 1e-2", stats.loguniform(1e-5, 1e-2)),
        ("distribution: log_uniform, min: -2, max: 1", stats.loguniform(np.exp(-2), np.exp(1))),
        ("distribution: inv_log_uniform, min: -2, max: 1", stats.loguniform(np.exp(-1), np.exp(2))),
        ("distribution: normal, mu: 9, sigma: 2", stats.norm(9, 2)),
        ("distribution: log_normal, mu: 1", stats.lognorm(1, scale=np.e)),
        ("values: [0, 1], probabilities: [0.8, 0.2]", stats.bernoulli(0.2)),
    ],
)
def test_distributions_have_their_quantiles(keys, reference):
    parameter, quantiles = Parameter(**yaml.safe_load(f"{{{keys}}}")), [0.01, 0.3, 0.6, 0.99]
    np.testing.assert_allclose([parameter.at(it) for it in quantiles], reference.ppf(quantiles), rtol=2e-3)


def test_a_quantized_setting_is_a_whole_number_if_its_step_is():
    sizes = Parameter(distribution="q_log_uniform_values", min=32, max=512, q=32)
    assert [repr(sizes.at(it)) for it in (0, 0.5, 0.6, 1)] == ["32", "128", "160", "512"]
    assert repr(Parameter(distribution="q_uniform", min=0, max=1, q=0.1).at(0.32)) == "0.3"


def test_a_search_trains_each_candidate_on_every_seed_and_goes_on(workshop, capsys):
    assert run("--dry-run") == 0 and not RUNS.exists()
    planned = capsys.readouterr().out
    assert run() == 0
    first = candidates()
    assert len(first) == 2 and all(planned.count(f"--x={it['settings']['x']} ") == 2 for it in first)
    assert run("--run-cap", "6") == 0
    assert candidates()[:2] == first
    assert [len(json.loads(path.read_text())["starts"]) for path in RUNS.glob("*/result.json")] == [1] * 6
    best = min(candidates(), key=lambda it: abs(it["settings"]["x"] - 3))
    assert f"Best so far: {best['arm']}" in capsys.readouterr().out.splitlines()[-3]
    with pytest.raises(UserError, match="another range for x"):
        run(text=SEARCH.replace("10.0", "20.0"))
    with pytest.raises(UserError, match="has the metric test/mis; they have test/success_rate, test/miss"):
        run(text=SEARCH.replace("miss", "mis"))


def test_no_setting_is_tried_twice_and_a_target_ends_the_search(workshop):
    text = SEARCH.replace("min: 0.0, max: 10.0", "values: [1, 2, 3]")
    assert run("--run-cap", "20", "--seeds", "1", text=text) == 0
    assert sorted(it["settings"]["x"] for it in candidates()) == [1, 2, 3]
    met = text.replace("minimize", "minimize, target: 5")
    assert run("--seeds", "1", "--jobs", "1", "--run-dir", "met", text=met) == 0
    assert len(list(Path("met").glob("*/result.json"))) == 1


def test_bayes_ends_nearer_the_best_than_random_does(tmp_path):
    def least_miss(method, best):
        space = {name: Parameter(min=0.0, max=10.0) for name in "xy"} | {"cost": Parameter(values=[3, 0])}
        search = Search(metric=Metric(name="test/miss", goal="minimize"), parameters=space, seeds=[1])
        board = open_scoreboard(search, tmp_path / f"{method}{best}")
        for _ in range(30):
            candidate = board.propose(method)
            x, y, cost = candidate.settings.values()
            folder = board.root / f"{candidate.arm}-seed1"
            folder.mkdir(parents=True)
            (folder / "result.json").write_text(json.dumps({"miss": abs(complex(x, y) - best) + cost}))
        return board.ranking()[0][1]

    bests = 2 + 2j, 2 + 8j, 8 + 2j, 8 + 8j, 5 + 5j
    bayes, random = (np.mean([least_miss(method, it) for it in bests]) for method in ("bayes", "random"))
    assert bayes < random / 2
