import csv
import json
import math
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from tiller.algos.toolkit.runtime.export import save_policy
from tiller.benchmarks.report import Args, report
from tiller.benchmarks.reporting import learning, navigate
from tiller.benchmarks.reporting.intervals import estimate
from tiller.benchmarks.reporting.navigate import feature_maps
from tiller.benchmarks.reporting.page import Page, shown
from tiller.benchmarks.reporting.runs import RUN_FILES, FinishedRun, find_runs, group_arms
from tiller.benchmarks.reporting.study import ARM_COLOURS
from tiller.benchmarks.sweep import parse_sweep, sweep
from tiller.common.errors import UserError
from tiller.envs.evaluation import judge, summarize, trial_for
from tiller.envs.tasks import TASKS
from tiller.envs.vehicles import load_vehicle
from tiller.policies import load_driver
from tiller.policies.file import COMMAND

TABLES_ONLY = {"figure_episodes": 0, "baselines": ("none",), "formats": ("png",)}
POOLED = {"success_rate": 0.9, "int8": {"success_rate": 0.875}}


def make_model(nodes, inputs, output, weights):
    tensors = [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(it.dtype), ["n", *it.shape[1:]])
        for name, it in inputs.items()
    ]
    graph = helper.make_graph(nodes, "test", declared, [helper.make_empty_tensor_value_info(output)], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def save_straight_driver(path, task, vehicle=None):
    """A policy file that always goes straight ahead at full speed."""
    interface = TASKS[task].make_options().interface(vehicle and load_vehicle(vehicle))
    name, part = next(iter(interface.blank_observation(1).items()))
    command = [0, 1, 0] if task == "car2d" else [interface.actions[0].high, 0]
    nodes = [
        helper.make_node("Cast", [name], ["numbers"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Flatten", ["numbers"], ["flat"]),
        helper.make_node("Gemm", ["flat", "zeros", "bias"], [COMMAND]),
    ]
    weights = {"zeros": np.zeros((part.size, len(command))), "bias": command}
    save_policy(make_model(nodes, {name: part}, COMMAND, weights), interface, path)


def make_run(
    folder, seed=1, task="navigate", worlds=None, success=(0.0, 1.0), lessons=None, validation=(), **flags
):
    """Row k is at step 1000 k and second 2 k, counting from 1, and has 1,000 episodes."""
    folder.mkdir(parents=True)
    args = {"env": task, "seed": seed, "run_dir": str(folder), "eval_episodes": 2, "eval_rate": None} | flags
    vehicle = load_vehicle(flags.get("vehicle") or TASKS[task].options.vehicle).model_dump()
    config = {"format": 1, "algorithm": "test", "args": args, "vehicle": vehicle}
    (folder / "config.json").write_text(json.dumps(config))
    figures = {
        world: {"episodes": 2, "success_rate": it} for world, it in (worlds or {"scene1": 0.5}).items()
    }
    (folder / "result.json").write_text(json.dumps({"worlds": figures} | POOLED))
    rows = [
        {"step": 1000 * k, "lesson": lesson, "episodes": 1000, "total_episodes": 1000 * k, "success_rate": it}
        for k, (it, lesson) in enumerate(zip(success, lessons or [3] * len(success), strict=True), 1)
    ]
    for row, rate in zip(rows, validation, strict=False):
        row |= {} if rate is None else {"validation/success_rate": rate}
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "timings.jsonl").write_text("".join(f'{{"seconds": {2 * k + 2}}}\n' for k in range(len(rows))))
    save_straight_driver(folder / "policy.onnx", task, flags.get("vehicle"))
    return folder


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def results(folder):
    return {(row["arm"], row["world"], row["metric"]): row for row in read_csv(folder / "results.csv")}


@pytest.mark.parametrize(
    ("freedom", "published"), [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (1000, 1.962)]
)
def test_students_t_matches_the_tables(freedom, published):
    samples = np.arange(freedom + 1.0)
    error = samples.std(ddof=1) / math.sqrt(len(samples))
    assert estimate(samples).margin / error == pytest.approx(published, abs=5e-4)


def test_intervals_by_hand():
    assert shown(estimate([0.8, 0.9, 1.0, math.nan]), percent=True) == "90.0 (80.0 to 100.0)"
    assert shown(estimate([0.01234])) == "0.0123"
    assert shown(estimate([math.nan])) == "-"


def test_the_trailing_mean_weighs_rows_by_their_episodes():
    means = learning.trailing_mean(np.array([1, np.nan, 0, 1, 0.5]), np.array([1, 0, 3, 1, 10]), 4)
    np.testing.assert_allclose(means, [np.nan, np.nan, 0.25, 0.25, 0.5])


@pytest.mark.parametrize(
    ("validation", "steps"),
    [
        ([0.45, None, 0.95, 0.7, 0.9], 2600),  # 0.85 is four fifths of the way from row 1 to row 3
        ([0.9, None, None, None, 0.9], 1000),
        ([0.0, None, 0.2, None, 0.2], math.nan),
    ],
)
def test_a_run_converges_by_validation_whatever_its_lesson(tmp_path, validation, steps):
    folder = make_run(tmp_path / "a", success=[0.99] * 5, lessons=[1, 1, 1, 2, 2], validation=validation)
    found = learning.convergence(FinishedRun(folder), "validation")
    np.testing.assert_allclose(
        [found["steps_to_converge"], found["seconds_to_converge"]], [steps, steps / 500]
    )


def test_training_success_times_convergence_only_where_no_run_has_lessons(tmp_path):
    make_run(tmp_path / "plain")
    (page,) = report(Args(tmp_path, **TABLES_ONLY))
    assert float(results(page.parent)["plain", "(training)", "steps_to_converge"]["mean"]) == 1950
    make_run(tmp_path / "taught", lessons=[1, 3], curriculum="adaptive")
    (page,) = report(Args(tmp_path, **TABLES_ONLY))
    assert "Not measured" in page.read_text()
    assert all(world != "(training)" for _, world, _ in results(page.parent))


def test_lateral_errors_are_compared_on_the_same_trips():
    careful, reckless, stalled = (
        {"lateral_error": np.array(it)}
        for it in ([1, 1, 1, 9], [2, 2, 2, np.nan], [0, np.nan, np.nan, np.nan])
    )
    assert navigate.keep_shared_trips([[careful], [reckless, stalled]]) == 3
    assert (np.nanmean(careful["lateral_error"]), np.nanmean(reckless["lateral_error"])) == (1, 2)
    assert np.isnan(stalled["lateral_error"]).all()


def arms_in(root):
    return {arm.name: [run.seed for run in arm.runs] for arm in group_arms(find_runs(root)[0], root)}


def test_only_runs_with_the_same_flags_are_seeds_of_one_arm(tmp_path):
    for name, seed, flags in [
        ("a", 1, {"clip": 0.2}),
        ("b", 1, {"clip": 0.2}),
        ("c", 2, {"clip": 0.2, "device": "cuda"}),
        ("d", 3, {"clip": 0.3}),
    ]:
        make_run(tmp_path / name, seed, run_dir=None, **flags)
    (make_run(tmp_path / "stopped") / "result.json").unlink()
    assert arms_in(tmp_path) == {"test clip=0.2": [1, 2], "test clip=0.3": [3]}
    assert find_runs(tmp_path)[1] == [tmp_path / "stopped"]


A, B = {"arm": "a"}, {"arm": "b"}


@pytest.mark.parametrize(
    ("folders", "arms"),
    [
        # A folder's name decides nothing.
        ({"x/b-seed1": A, "y/other2": A, "a-seed3": B}, {"a": [1, 2], "b": [3]}),
        ({"a-seed1": {}, "b-seed2": {}}, {"test": [1, 2]}),
        # Sweeps of release 0.2.0 stored the arm as the wandb group.
        ({"1": {"wandb_group": "a"}, "2": A, "3": {"wandb_group": "b"}}, {"a": [1, 2], "b": [3]}),
        # The same sweep before and after an edit to the code.
        ({"old/1": A, "old/2": A, "new/1": A}, {"old/a": [1, 2], "new/a": [1]}),
        # The trainer gained a flag after the first run.
        ({"1": A, "2": A | {"late": 0}}, {"a": [1, 2]}),
        (
            {"1": A | {"c": 1}, "2": A | {"late": 0, "c": 1}, "3": A | {"late": 1, "c": 2}},
            {"a c=1": [1, 2], "a c=2": [3]},
        ),
        (
            {"1": A, "2": A | {"late": 0}, "3": A | {"late": 1}},
            {"a late=unset": [1], "a late=0": [2], "a late=1": [3]},
        ),
        ({"before1": {}, "after1": {"late": 0}}, {"before1": [1], "after1": [1]}),
        # How a policy was judged does not change what it is.
        ({"1": A | {"eval_episodes": 9}, "2": A}, {"a": [1, 2]}),
    ],
)
def test_arms_across_folders_and_versions(tmp_path, folders, arms):
    for name, flags in folders.items():
        make_run(tmp_path / name, seed=int(name[-1]), **flags)
    assert arms_in(tmp_path) == arms


def test_a_figure_that_an_older_release_measured_otherwise_is_not_reused(tmp_path):
    closing = {"success_rate": 0.5, "lateral_error": 0.01}
    for name, flags in (("old", {}), ("new", A)):
        path = make_run(tmp_path / name, **flags) / "result.json"
        path.write_text(json.dumps(closing | {"worlds": {"scene3": closing}}))
    assert FinishedRun(tmp_path / "old").worlds == {"scene3": {"success_rate": 0.5}}
    assert FinishedRun(tmp_path / "new").worlds == {"scene3": closing}


def test_a_seed_run_again_after_an_edit_to_the_script_is_another_arm(tmp_path):
    for name in ("before", "after"):
        (make_run(tmp_path / name, **A) / "script.py").write_text(name)
    assert [name.partition("=")[0] for name in arms_in(tmp_path)] == ["a script"] * 2


def test_gymnasium_runs_are_compared_by_their_returns(tmp_path):
    for seed, total in ((1, -150), (2, -170)):
        folder = make_run(tmp_path / str(seed), seed, env="Pendulum-v1", **A)
        closing = {"episodes": 2, "mean_return": total}
        (folder / "result.json").write_text(json.dumps(closing | {"worlds": {"Pendulum-v1": closing}}))
    (page,) = report(Args(tmp_path, formats=("svg",)))
    assert "-160 (-170 to -150)" in page.read_text()
    assert "Training return against steps" in (page.parent / "learning.svg").read_text()


def test_runs_on_an_edited_vehicle_are_another_arm(tmp_path):
    paths = [make_run(tmp_path / str(seed), seed, **A) / "config.json" for seed in (1, 2, 3)]
    older, edited = (json.loads(path.read_text()) for path in paths[1:])
    del older["vehicle"]["slip_s"]  # as an earlier release wrote it
    edited["vehicle"]["lidar"]["range_m"] = 3.0
    paths[1].write_text(json.dumps(older))
    paths[2].write_text(json.dumps(edited))
    assert arms_in(tmp_path) == {"a vehicle.lidar.range_m=5.6": [1, 2], "a vehicle.lidar.range_m=3.0": [3]}


def test_a_search_is_reported_with_its_best_settings_and_their_effects(tmp_path):
    shutil.copy(Path(__file__).parent / "fixtures/v1/search.json", tmp_path)
    for number, success in enumerate((0.2, 0.4, 0.9, 0.7), start=1):
        make_run(
            tmp_path / f"candidate-00{number}-seed1", arm=f"candidate-00{number}", worlds={"scene1": success}
        )
    (page,) = report(Args(tmp_path, **TABLES_ONLY | {"formats": ("svg",)}))
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in page.read_text().splitlines()]
    assert "The best is candidate-003, with --learning-rate=0.005012 --muon=True" in page.read_text()
    assert [
        "learning_rate",
        "0.5",
        "0.003981 to 0.005012",
        "0.8, of 2",
        "0.0001585 to 0.0002512",
        "0.3, of 2",
    ] in rows
    assert ["muon", "0.2", "True", "0.65, of 2", "False", "0.45, of 2"] in rows
    assert {arm for arm, _, _ in results(page.parent)} == {"candidate-002", "candidate-003", "candidate-004"}
    assert "learning_rate" in (page.parent / "effects.svg").read_text()


def test_arms_keep_their_sweeps_order_and_mixed_versions_are_told(tmp_path):
    for folder, flags in (
        ("1/a-seed1", {}),
        ("1/b-seed1", {}),
        ("2/a-seed2", {}),
        ("2/b-seed2", {"late": 0}),
    ):
        make_run(tmp_path / folder, int(folder[0]), arm=folder[2], **flags)
    (tmp_path / "1" / "sweep.json").write_text('{"arms": ["b", "a"]}')
    (page,) = report(Args(tmp_path, **TABLES_ONLY))
    assert list(dict.fromkeys(arm for arm, _, _ in results(page.parent))) == ["b", "a"]
    assert (
        "seeds of b come from different versions of its trainer: some do not record late" in page.read_text()
    )


def test_a_baseline_joins_the_tasks_that_it_drives(tmp_path):
    make_run(tmp_path / "boat")
    with pytest.raises(UserError, match="pid drives line or lane"):
        report(Args(tmp_path, baselines=("pid",)))
    make_run(tmp_path / "car", task="line", worlds={"simple": 0.5})
    boat, car = report(Args(tmp_path, figure_episodes=0, baselines=("pid",)))
    assert {arm for arm, _, _ in results(boat.parent)} == {"boat"}
    assert {arm for arm, _, _ in results(car.parent)} == {"car", "pid"}


def test_each_vehicle_is_drawn_only_in_worlds_of_its_size(tmp_path, monkeypatch):
    make_run(tmp_path / "a", worlds={"generated-test": 0.5}, vehicle="turtlebot3")
    make_run(tmp_path / "b", worlds={"generated-test": 0.5}, vehicle="jackal")
    traced = []
    monkeypatch.setattr(navigate, "draw_path", lambda panel, trace, colour: traced.append(colour))
    (page,) = report(Args(tmp_path, baselines=("none",), formats=("png",)))
    assert traced == [ARM_COLOURS[0]] * 2
    assert "Not on the vehicle of a and the classical controllers: b." in page.read_text()


def test_users_text_stays_text(tmp_path):
    page = Page(tmp_path, "t")
    page.table([["", "x"], ["a|b <i>*c*\n[d](e) _f_ g_h", "1"]])
    page.write_csv("t.csv", [["name", "value"], ['=SUM(A1,"x")', -1.5]])
    assert r"| a\|b \<i\>\*c\* \[d\](e) \_f\_ g_h |" in page.save().read_text()
    assert read_csv(tmp_path / "t.csv") == [{"name": '\'=SUM(A1,"x")', "value": "-1.5"}]


def test_tables_hold_the_runs_figures_and_baselines_on_the_same_episodes(tmp_path):
    for seed, success in enumerate((0.8, 0.9, 1.0)):
        make_run(
            tmp_path / f"=$x^$-seed{seed}",
            seed,
            worlds={"scene1": success, "gone.yaml": 0.5},
            eval_rate=2,
            arm="=$x^$",
        )
    (page,) = report(Args(tmp_path, figure_episodes=0, baselines=("apf",)))
    table = results(page.parent)
    row = table["'=$x^$", "scene1", "success_rate"]
    assert (float(row["mean"]), float(row["margin"])) == pytest.approx((0.9, 0.2484), abs=1e-4)
    expected = summarize(judge(trial_for(load_driver("apf"), world="scene1", rate=2), 2).metrics)
    assert float(table["apf", "scene1", "mean_distance"]["mean"]) == pytest.approx(expected["mean_distance"])
    assert "apf was not measured on gone" in page.read_text()
    assert ("apf", "(all)", "success_rate") not in table

    # Given a number of episodes, the policies drive again.
    report(Args(tmp_path, episodes=2, **TABLES_ONLY))
    assert float(results(page.parent)["'=$x^$", "scene1", "mean_speed"]["mean"]) == pytest.approx(
        0.1, rel=0.3
    )


@pytest.mark.parametrize(
    ("task", "world", "pictures"),
    [
        ("car2d", "single", {"success_by_rate", "success_by_obstacle_share"}),
        ("line", "simple", {"speed_maps", "rewards", "success_by_rate"}),
        ("lane", "straight", set()),
    ],
)
def test_each_task_has_its_figures(tmp_path, task, world, pictures):
    if task == "car2d":
        pytest.importorskip("Box2D")
    make_run(tmp_path / "straight", task=task, worlds={"gone.csv": 0.0, world: 0.0})
    (page,) = report(Args(tmp_path, episodes=1, formats=("png",)))
    assert {path.stem for path in page.parent.glob("*.png")} == pictures | {"comparison", "learning"}
    table = results(page.parent)
    assert ("random", world, "success_rate") in table
    if task == "line":
        assert float(table["pid", world, "completion"]["mean"]) == 1
        assert float(table["straight", world, "completion"]["mean"]) < 0.5
    if task == "car2d":
        rows = read_csv(page.parent / "success_by_obstacle_share.csv")
        assert len(rows) == 20
        assert "| straight |  90.0 | 87.5 |       -2.5 |" in page.read_text()
        assert (rows[-1]["obstacle_share"], rows[-1]["success_rate"]) == ("1", "0")


def test_feature_maps_are_the_first_convolutions_after_its_relu(tmp_path):
    image = np.float32([[[[1, -2], [3, 4]]]])
    nodes = [
        helper.make_node("Conv", ["image", "double"], ["first"]),
        helper.make_node("Relu", ["first"], ["rectified"]),
        helper.make_node("Conv", ["rectified", "double"], ["second"]),
    ]
    onnx.save(make_model(nodes, {"image": image}, "second", {"double": [[[[2]]]]}), tmp_path / "p.onnx")
    assert feature_maps(tmp_path / "p.onnx", {"image": image}).tolist() == [[[[2, 0], [6, 8]]]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("result.json", "[", "result.json is damaged"),
        ("config.json", '{"format": 1, "args": {"env": "line"}}', "not a Tiller run's"),
        ("config.json", '{"format": 2, "args": {"env": "line"}}', "format 2; upgrade"),
        ("metrics.jsonl", "{}\n{", "metrics.jsonl: line 2 is damaged"),
        ("policy.onnx", None, "has no policy.onnx"),
        ("result.json", None, "no finished run"),
    ],
)
def test_a_damaged_run_is_named(tmp_path, name, content, cause):
    path = make_run(tmp_path / "a") / name
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(UserError, match=cause):
        report(Args(tmp_path, **TABLES_ONLY))


def test_a_real_sweep_becomes_a_report_from_five_files_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "usv --arms no-consistency --seeds 4 --total-steps 2000 --num-envs 32 --wandb disabled"
    assert sweep(*parse_sweep([*words.split(), "--eval-worlds", "scene3", "--eval-episodes", "2"])) == 0
    kept = Path("kept/no-consistency-seed4")
    kept.mkdir(parents=True)
    for name in RUN_FILES:
        shutil.copy(Path("runs/usv", kept.name, name), kept)
    (page,) = report(Args(kept.parent, baselines=("random",)))
    recorded = json.loads((kept / "result.json").read_text())["worlds"]["scene3"]
    row = results(page.parent)["no-consistency", "scene3", "mean_distance"]
    assert float(row["mean"]) == pytest.approx(recorded["mean_distance"])
    for name in ("learning", "trajectories", "commands", "lateral_error", "perception"):
        assert f"({name}.png)" in page.read_text()
        assert np.asarray(Image.open(page.parent / f"{name}.png")).std() > 10
        assert (page.parent / f"{name}.pdf").read_bytes().startswith(b"%PDF")
