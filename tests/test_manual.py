"""Holds the manual's links, commands and tables to the code. test_guide.py runs its examples."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from typing import get_type_hints

import pytest
import tyro

from tiller.algos import ppo_consistency
from tiller.algos.toolkit.args import flatten, parse_run
from tiller.envs import vehicles
from tiller.hardware.drivers.kinds import KINDS, driver
from tiller.hardware.drivers.pi_base import Bridge
from tiller.hardware.drivers.settings import CameraSettings
from tiller.hardware.runtime.robot import Output, Robot

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
CURRENT = [page for page in PAGES if page.name != "CHANGELOG.md"]  # which names what has gone
FOLDERS = "algos|benchmarks|common|envs|firmware|hardware|policies|tests"
SOURCES = [
    path
    for folder in FOLDERS.split("|")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".py", ".toml", ".mk")
]
# A few scripts open these before they read their other flags.
STAND_INS = {
    r"--policy \S*lane\S*": "--policy lane",
    r"--policy runs/\S+": "--policy usv",
    r"--vehicle \S+\.toml": "--vehicle turtlebot3",
    r"--resume \S+": f"--resume {shlex.quote(str(ROOT / 'tests/fixtures/v1/run'))}",
}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [it.partition("#")[::2] for it in targets if "://" not in it]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", it).lower().replace(" ", "-") for it in headings}


def leads_somewhere(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@each(PAGES)
def test_every_link_leads_somewhere(page):
    assert [
        (name, anchor)
        for name, anchor in links(page)
        if not leads_somewhere(page.parent / name if name else page, anchor)
    ] == []


def test_every_page_and_picture_can_be_reached_from_the_readme():
    reached, waiting = set(), [ROOT / "README.md"]
    while waiting:
        if (path := waiting.pop().resolve()) not in reached and path.is_file():
            reached.add(path)
            waiting += [path.parent / name for name, _ in links(path)] if path.suffix == ".md" else []
    shown = [path for path in DOCS.rglob("*") if path.suffix in (".md", ".png", ".jpg", ".gif")]
    assert [path.name for path in shown if path.resolve() not in reached] == []


def test_the_pages_that_the_source_cites_exist():
    cited = {it for path in SOURCES for it in re.findall(r"(docs/[\w/-]+\.md)(?:#([\w-]+))?", text_of(path))}
    assert cited and [name for name, anchor in cited if not leads_somewhere(ROOT / name, anchor)] == []


@each(CURRENT)
def test_the_source_files_that_a_page_names_exist(page):
    names = re.findall(rf"`((?:{FOLDERS})/[\w./-]*)`", prose(page))
    assert [name for name in names if not (ROOT / name).exists()] == []


class Parsed(BaseException):
    """Ends a script once it has accepted its flags."""


@each(CURRENT)
def test_the_scripts_accept_a_page_s_commands(page, monkeypatch, tmp_path):
    def parse_and_stop(*args, cli=tyro.cli, **kwargs):
        cli(*args, **kwargs)
        raise Parsed

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tyro, "cli", parse_and_stop)
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("it started a program"))
    shell = "".join(re.findall(r"```sh\n(.*?)```", text_of(page), re.DOTALL)).replace("\\\n", "")
    for command in re.findall(rf"^ *python ((?:{FOLDERS})/[^>\n]*)", shell, re.MULTILINE):
        for pattern, stand_in in STAND_INS.items():
            command = re.sub(pattern, lambda _, it=stand_in: it, command)
        monkeypatch.setattr(sys, "argv", shlex.split(command, comments=True))
        script = ROOT / sys.argv[0]
        # Any other script, such as the console, would not stop here and would really run.
        if re.search(r"import .*\b(parse|parse_run)\b", text_of(script)):
            with pytest.raises(Parsed):
                runpy.run_path(str(script), run_name="__main__")


def section(page, heading):
    """Down to the next heading of its level or above."""
    marks, rest = re.search(rf"^(#+) {re.escape(heading)}\n(.*)", prose(DOCS / page), re.M | re.S).groups()
    return re.split(rf"^#{{1,{len(marks)}}} ", rest, flags=re.MULTILINE)[0]


def rows(text, first_column):
    """The cells of every table whose first column has this title."""
    tables = re.findall(rf"^\| {first_column} \|.*\n\|-.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in "".join(tables).splitlines()]


def settings_of(part):
    return [get_type_hints(driver(part, kind))["settings"] for kind in KINDS[part]]


VEHICLE_SECTIONS = {"lidar", "camera", "rangers", "hull"}
ROBOT_SECTIONS = {*KINDS, "camera", "outputs"}
# Each heading's models, and the keys that the file and the models do not share.
REFERENCE = {
    ("vehicle-file.md", "Top-level keys"): ([vehicles.Vehicle], VEHICLE_SECTIONS | {"diameter_m"}),
    ("vehicle-file.md", "`[lidar]`"): ([vehicles.Lidar], set()),
    ("vehicle-file.md", "`[camera]`"): ([vehicles.Camera], set()),
    ("vehicle-file.md", "`[rangers]`"): ([vehicles.Rangers], set()),
    ("vehicle-file.md", "`[hull]`"): ([vehicles.Hull, vehicles.Axis, vehicles.Thruster], set()),
    ("robot-file.md", "Top-level keys"): ([Robot], ROBOT_SECTIONS | {"format", "wheel_track_m"}),
    ("robot-file.md", "`[base]`"): ([*settings_of("base"), Bridge], set()),
    **{("robot-file.md", f"`[{it}]`"): (settings_of(it), set()) for it in KINDS if it != "base"},
    ("robot-file.md", "`[camera]`"): ([CameraSettings], set()),
    ("robot-file.md", "`[outputs]`"): ([Output], set()),
}


@pytest.mark.parametrize(("page", "heading"), REFERENCE)
def test_the_reference_has_every_key_with_its_default(page, heading):
    models, unshared = REFERENCE[page, heading]
    fields = [it for model in models for it in model.model_fields.items()]
    stated = {}
    for names, defaults, _ in rows(section(page, heading), "Key"):
        keys, values = re.findall("`(.*?)`", names), defaults.split(", ")
        stated |= dict(zip(keys, values if len(values) == len(keys) else [defaults] * len(keys), strict=True))
    assert stated.keys() ^ {key for key, _ in fields} == unshared
    for key in stated.keys() - unshared:
        if re.fullmatch(r"[\d.]+", stated[key]):
            assert float(stated[key]) in [field.default for name, field in fields if name == key], key


def test_the_reference_has_every_kind_of_device():
    for part, kinds in KINDS.items():
        _, default, meaning = rows(section("robot-file.md", f"`[{part}]`"), "Key")[0]
        assert default == f"`{next(iter(kinds))}`" and all(f"`{kind}`" in meaning for kind in kinds)


def test_the_reference_has_every_preset():
    stated = {row[0].strip("`") for row in rows(section("vehicle-file.md", "Presets"), "Preset")}
    assert stated == vehicles.preset_files().keys()


@pytest.mark.parametrize(("column", "vehicle"), [(1, "usv"), (2, "turtlebot3"), (3, "blueboat")])
def test_the_table_of_ppo_s_defaults_is_current(column, vehicle):
    flags = flatten(parse_run(ppo_consistency.Args, ppo_consistency.DEFAULTS, ["--vehicle", vehicle]))
    table = rows(section("algorithms/ppo.md", "Defaults"), "Flag")
    stated = {row[0].strip("`-").replace("-", "_"): row[column].replace(",", "") for row in table}
    assert stated and stated == {name: str(flags[name]).removesuffix(".0") for name in stated}
