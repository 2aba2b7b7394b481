from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from pydantic import PositiveFloat, PositiveInt

from tiller.common.errors import UserError
from tiller.common.files import atomic
from tiller.common.flags import parse


@dataclass
class Inner:
    noise: PositiveFloat = 0.1


@dataclass
class Args:
    total_steps: PositiveInt = 10
    json: bool = False
    anneal: bool = True
    world: tuple[str, ...] = ()
    sizes: tuple[int, ...] = (8,)
    start: tuple[float, ...] = ()
    mode: Literal["a", "b+c"] = "a"
    folder: Path | None = None
    inner: Inner = field(default_factory=Inner)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["--json", "--world", "a", "b"], {"json": True, "world": ("a", "b")}),
        (["--anneal=False", "--json=True"], {"anneal": False, "json": True}),
        (["--no-anneal"], {"anneal": False}),
        (["--anneal", "false"], {"anneal": False}),
        (["--total_steps=1e6"], {"total_steps": 1_000_000}),
        (["--total-steps", "2000000.0"], {"total_steps": 2_000_000}),
        (["--sizes=[64, 64]"], {"sizes": (64, 64)}),
        (["--sizes=[64,", "32]"], {"sizes": (64, 32)}),
        (["--world=['a', 'my map.yaml']"], {"world": ("a", "my map.yaml")}),
        (["--start", "-2.25", "3", "-1e-05"], {"start": (-2.25, 3.0, -1e-5)}),
        (["--world", "a", "--json", "--world", "b,c"], {"json": True, "world": ("a", "b,c")}),
        (["--start", "1,-2"], {"start": (1.0, -2.0)}),
        (["--mode", "b+c", "--folder=None"], {"mode": "b+c"}),
        (["--folder", "my runs/a=1"], {"folder": Path("my runs/a=1")}),
        (["--noise", "1e-3"], {"inner": Inner(0.001)}),
    ],
)
def test_flags_as_people_and_agents_write_them(words, expected):
    assert parse(Args, words) == Args(**expected)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--total-step", "5"], "unknown flag --total-step; did you mean --total-steps?"),
        (["--total-steps", "0"], "--total-steps 0: input should be greater than 0"),
        (["--total-steps", "1.5"], "--total-steps 1.5: input should be a valid integer"),
        (["--total-steps"], "--total-steps needs a value"),
        (["--noise", "inf"], "finite"),
        (["--noise", "nan"], "--noise nan"),
        (["--mode", "c"], "'a' or 'b+c'"),
        (["--json=maybe"], "valid boolean"),
        (["stray"], "stray"),
    ],
)
def test_a_bad_flag_gets_one_line(words, cause):
    with pytest.raises(UserError) as raised:
        parse(Args, words)
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "result.json"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--span 30 90", (30, 90)),
        ("--span=[30,90]", (30, 90)),
        ("--span 30,90", (30, 90)),
        ("--span=None", None),
    ],
)
def test_an_optional_pair(words, expected):
    @dataclass
    class Trip:
        span: tuple[PositiveFloat, PositiveFloat] | None = (1.0, 2.0)

    assert parse(Trip, words.split()).span == expected
