"""The speed benchmarks run to their end, at a size that measures nothing."""

import json
from dataclasses import replace

import pytest

from tiller.benchmarks import speed


def rows(capsys, **flags):
    speed.run(speed.Args(**flags, tasks=("navigate",), seconds=1e-3, seeds=1, json=True))
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_calls(capsys, monkeypatch):
    from tiller.benchmarks.timing import calls

    monkeypatch.setattr(calls, "EPISODES", {"navigate": 1})
    monkeypatch.setattr(calls, "FILMED_EPISODES", 1)
    timed = rows(capsys, parts=("calls",))
    assert len(timed) == 8 and all(row["ours"] > 0 for row in timed)


def test_a_race_and_every_races_flags(capsys, monkeypatch):
    pytest.importorskip("stable_baselines3")
    from tiller.benchmarks.timing import trainers

    assert {trainers._args(race, 1).env for race in trainers.RACES} == {"navigate", "car2d", "line", "lane"}
    race = trainers.RACES[0]
    tiny = "--total-steps 600 --num-envs 16 --validate-every 300 --validate-episodes 4 --threads 1"
    monkeypatch.setattr(trainers, "RACES", [replace(race, flags=f"{race.flags} {tiny}")])
    (row,) = rows(capsys, parts=("trainers",), limit_seconds=1e-3)
    assert row["ours"] > 0 and row["theirs"] > 0 and "Stable-Baselines3" in row["peer"]
    assert row["stopped"]


def test_simulators(capsys):
    pytest.importorskip("envpool")
    pytest.importorskip("irsim")
    timed = rows(capsys, parts=("simulators", "transfer"), transfer_episodes=1)
    assert len(timed) == 13 and all(row["ours"] > 0 and row["theirs"] > 0 for row in timed)
