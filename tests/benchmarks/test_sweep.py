import json
import signal
from pathlib import Path

import pytest

from tiller.benchmarks.sweep import parse_sweep, sweep
from tiller.benchmarks.sweep_file import read_sweep
from tiller.common.errors import UserError

RUNS = Path("runs/study")


def run(*words):
    return sweep(*parse_sweep(["study.yaml", "--jobs", "4", *words]))


def read(name, file="config.json"):
    return json.loads((RUNS / name / file).read_text())


def edit(old, new):
    path = Path("study.yaml")
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_every_arm_and_seed_gets_its_flags_and_folder(workshop):
    assert run("--device", "cuda") == 0
    for arm, size in (("plain", "1"), ("wide", "2")):
        for seed in "12":
            folder = str(RUNS / f"{arm}-seed{seed}")
            expected = {"size": size, "device": "cuda", "seed": seed, "run-dir": folder}
            assert read(f"{arm}-seed{seed}") == expected | {"arm": arm, "wandb-group": arm}


def test_arms_and_seeds_can_be_chosen_and_flags_win_over_an_arms(workshop):
    assert run("--arms", "wide", "--seeds", "7", "--size", "9") == 0
    assert [path.name for path in RUNS.glob("*-seed*")] == ["wide-seed7"]
    assert read("wide-seed7")["size"] == "9"


def test_a_failed_run_spares_the_others_and_is_tried_again(workshop, capsys):
    edit("- plain", "- plain --fail mended")
    assert run("--jobs", "1") == 1
    assert "plain-seed1: failed with status 1: error: out of luck" in capsys.readouterr().out
    assert sorted(path.parent.name for path in RUNS.glob("*/result.json")) == ["wide-seed1", "wide-seed2"]
    Path("mended").touch()
    assert run() == 0
    assert "resume" in read("plain-seed1")
    assert len(read("wide-seed1", "result.json")["starts"]) == 1


def test_a_stopped_sweep_goes_on_from_its_checkpoints(workshop, spawn, wait_for):
    process = spawn("tiller.benchmarks.sweep", "study.yaml", "--jobs", "1", "--gate", "open")
    wait_for(lambda: list(workshop.glob("started-*")))
    with pytest.raises(UserError, match="another sweep is running"):
        run("--gate", "open")
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 130
    assert [path.name for path in RUNS.glob("*-seed*")] == ["plain-seed1"]
    Path("open").touch()
    assert run("--gate", "open") == 0
    assert len(read("plain-seed1", "result.json")["starts"]) == 2


def test_runs_begun_under_other_flags_are_not_taken_for_these(workshop):
    assert run("--seeds", "1", "--total-steps", "10") == 0
    with pytest.raises(UserError, match='--total-steps "10", which is now unset'):
        run()
    assert run("--total_steps=10", "--device", "cuda", "--wandb", "disabled") == 0


def test_a_value_may_be_spelled_another_way(workshop):
    assert run("--seeds", "1", "--total-steps", "2e6", "--muon", "false", "--worlds", "a b") == 0
    assert run("--seeds", "1", "--total-steps", "2000000", "--no-muon", "--worlds=['a', 'b']") == 0
    with pytest.raises(UserError, match="--muon"):
        run("--seeds", "1", "--total-steps", "2e6", "--muon", "--worlds", "a", "b")


def test_a_sweep_goes_on_after_its_file_gains_a_flag(workshop, monkeypatch):
    assert run("--seeds", "1") == 0
    for arm in ("plain", "wide"):
        (RUNS / f"{arm}-seed1" / "config.json").write_text('{"args": {"old_default": 0.5}}')
    edit("  size:", "  old_default: {value: 0.5}\n  size:")
    assert run("--seeds", "1") == 0
    with pytest.raises(UserError, match=r'--old-default "0.5", which is now "0.6"'):
        run("--old-default", "0.6")

    # A flag that the trainer did not have passes only as a line of a shipped file.
    edit("  size:", "  late: {value: 0}\n  size:")
    with pytest.raises(UserError, match="--late unset"):
        run()
    monkeypatch.setattr("tiller.benchmarks.sweep.SHIPPED", Path())
    assert run() == 0
    with pytest.raises(UserError, match="--late unset"):
        run("--late", "1")


def test_a_repeated_list_flag_adds_to_the_list():
    args, flags = parse_sweep(
        ["usv", "--seeds", "1", "--eval-worlds", "a", "--seeds", "2", "--eval_worlds=b"]
    )
    assert args.seeds == (1, 2)
    assert flags == {"eval-worlds": ["--eval-worlds", "a", "--eval_worlds=b"]}


def test_an_arms_flags_reach_the_trainer_as_text(workshop):
    edit("- plain", """- plain --note '$(touch hacked); a b'""")
    assert run("--arms", "plain", "--seeds", "1") == 0
    assert read("plain-seed1")["note"] == "$(touch hacked); a b"


def test_an_ordinary_wandb_grid_runs_too(workshop):
    grid = "{rate: {values: [0.1, a/b]}, on_off: {value: true}}"
    Path("study.yaml").write_text(f"program: stand_in.py\nmethod: grid\nparameters: {grid}")
    assert run() == 0
    assert read("rate=a_b-seed1").items() >= {"rate": "a/b", "on-off": "True"}.items()
    assert read("rate=0.1-seed1")["rate"] == "0.1"
    with pytest.raises(UserError, match="varies rate"):
        run("--rate", "3")
    edit("method:", "command: [python, stand_in.py, '${args}', --rate=3]\nmethod:")
    with pytest.raises(UserError, match="varies rate"):
        run()


def test_arms_combine_with_a_grid(workshop):
    edit("  size:", "  rate: {values: [3, 4]}\n  size:")
    assert run("--seeds", "1", "--arms", "wide", "plain,rate=4") == 0
    found = {path.name: read(path.name) for path in RUNS.glob("*-seed1")}
    assert {name: (it["arm"], it["size"], it["rate"]) for name, it in found.items()} == {
        "plain,rate=4-seed1": ("plain,rate=4", "1", "4"),
        "wide,rate=3-seed1": ("wide,rate=3", "2", "3"),
        "wide,rate=4-seed1": ("wide,rate=4", "2", "4"),
    }


def test_a_begun_run_keeps_its_own_validation(workshop):
    edit("- plain", "- plain --fail mended")
    assert run("--seeds", "1", "--arms", "plain") == 1
    Path("mended").touch()
    assert run("--arms", "plain", "--validate-every", "9") == 0
    assert [read(f"plain-seed{seed}").get("validate-every") for seed in (1, 2)] == [None, "9"]


def test_a_dry_run_writes_nothing(workshop, capsys):
    assert run("--dry-run") == 0
    assert len(capsys.readouterr().out.splitlines()) == 4
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("method: grid", "method: sobol", "is sobol; write one of grid, random, bayes"),
        ("method: grid", "method: bayes\nmetric: {name: loss}", "metric: goal: field required"),
        ("size: {value: 1}", "size: 1", "size needs `value:`"),
        ("size: {value: 1}", "size: {min: 2, max: 1}", "size: it needs a `min:` that is under"),
        ("size: {value: 1}", "size: {distribution: log_uniform, min: 64, max: 512}", "takes logarithms"),
        ("size: {value: 1}", "size: {distribution: log_uniform_values, min: 0, max: 1}", "above 0"),
        ("size: {value: 1}", "size: {values: [1, 2], probabilities: [1]}", "a probability for each"),
        ("{values: [1, 2]}", "{min: 1, max: 9}", "seed needs a list"),
        ("method: grid", "", "method is missing"),
        ("method: grid", "method: grid\nparamters: 1", "unknown key paramters"),
        ("- plain", "- ../plain", "cannot name an arm"),
        ("- plain", "- WIDE", "share the folder wide-seed1"),
        ("- plain", "- plain --note 'open", "quotes closed"),
        ("- plain", "- plain 3", "not a flag"),
        ("- plain", "- plain --run-dir here", "its own folder"),
        ("stand_in.py", "ppo", "one of ddpg"),
        ("stand_in.py", "gone.py", "no script gone.py"),
        ("size: {value: 1}", "size: {min: 0, max: 1}", "size needs"),
        ("size: {value: 1}", "size: {value: 1, values: [2, 3]}", "size: it needs one of"),
        ("size: {value: 1}", "size: {values: [1, 2]}", "varies size, so it cannot also be set"),
        ("[1, 2]", "[1, -2]", "not a whole number"),
        ("[1, 2]", str(list(range(6000))), "more than 10,000 runs"),
        ('"${interpreter}"', "bash", "command must be"),
        ("${args}", "${args_json}", "command must be"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_named_with_its_cause(workshop, old, new, cause):
    edit(old, new)
    with pytest.raises(UserError, match=f"study.yaml: .*{cause}"):
        read_sweep(Path("study.yaml"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["--arms", "wid"], "plain, wide"), (["--seed", "1"], "--seeds"), (["--arm", "a"], "--arms")],
)
def test_bad_flags_start_nothing(workshop, words, cause):
    with pytest.raises(UserError, match=cause):
        run(*words)
    assert not Path("runs").exists()
