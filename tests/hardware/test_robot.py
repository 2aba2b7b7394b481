import subprocess
import sys

import numpy as np
import pytest
from shapely import Point, Polygon

from tiller.common.errors import UserError
from tiller.envs.vehicles import PRESETS, load_vehicle
from tiller.hardware.drivers.stm32_protocol import fingerprint
from tiller.hardware.runtime.robot import load_robot

CAR = 'vehicle = "picar"\npolicy = "random"\n[board]\nport = "board"\n[camera]\ndevice = 0\n'


def saved(folder, text):
    (folder / "robot.toml").write_bytes(text.encode())
    return str(folder / "robot.toml")


def test_a_file_as_windows_saves_it_is_the_same_robot(tmp_path):
    typed = "\ufeff" + CAR.replace("device = 0", 'Device = "0"').replace("[board]", "[Board]").replace(
        "\n", "\r\n"
    )
    assert load_robot(saved(tmp_path, typed)) == load_robot(saved(tmp_path, CAR))


def test_the_vehicle_may_be_a_file_beside_it_or_a_table_inside_it(tmp_path):
    picar = (PRESETS / "picar.toml").read_text()
    (tmp_path / "mine.toml").write_text(picar)
    beside = CAR.replace('"picar"', '"mine.toml"')
    inside = CAR.replace('vehicle = "picar"', "") + "[vehicle]\n" + picar.replace("\n[", "\n[vehicle.")
    for text in (beside, inside):
        assert fingerprint(load_robot(saved(tmp_path, text)).vehicle) == fingerprint(load_vehicle("picar"))


@pytest.mark.parametrize(
    ("name", "beside"), [("mine", True), ("./car", True), ("car", False), ("pid", False)]
)
def test_a_policy_lies_beside_the_file_unless_it_is_built_in(tmp_path, name, beside):
    robot = load_robot(saved(tmp_path, CAR.replace("random", name)))
    assert robot.policy == (str(tmp_path / name) if beside else name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("speed_cap = 1\n" + CAR, "speed_cap: unknown key"),
        ("speed_cap_mps = nan\n" + CAR, "speed_cap_mps"),
        ("speed_cap_mps = true\n" + CAR, "speed_cap_mps: it cannot be true"),
        ("wheel_track_m = true\n" + CAR, "wheel_track_m: it cannot be true"),
        (CAR.replace('port = "board"', ""), "board.port: field required"),
        (
            CAR.replace("[board]", '[base]\nkind = "l298n"'),
            "base: there is no kind 'l298n'; there are stm32, ",
        ),
        (CAR + '[base]\nport = "other"', r"\[board\] is a \[base\], and there can be only one"),
        (CAR.replace("[board]", "[base]\nleft = 0"), r"left: unknown key \(with no kind it is stm32; "),
        ('localizer = "lidar"\n' + CAR, "localizer: it must be a section"),
        ("fence = [[0, 0], [1, 1]]\n" + CAR, "three or more corners"),
        (CAR + "[outputs]\nleft = { span_us = 1 }", "outputs are motor, steering"),
        (CAR + "[outputs]\nmotor = { span_us = 900 }", "outputs.motor: span_us"),
        (CAR + "[outputs]\nmotor = { centre_us = 1550 }", "a motor rests at 1500"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    with pytest.raises(UserError, match=f"robot.toml: .*{cause}"):
        load_robot(saved(tmp_path, text))


def test_the_sections_may_name_their_kinds(tmp_path):
    named = CAR.replace("[board]", '[base]\nkind = "STM32"')
    assert load_robot(saved(tmp_path, named)) == load_robot(saved(tmp_path, CAR))


def test_the_fence_agrees_with_an_independent_polygon():
    random, boat = np.random.default_rng(0), load_robot("usv")
    for _ in range(20):
        corners = (random.uniform(2, 6, 7) * np.exp(2j * np.pi * np.arange(7) / 7)).round()
        fence = tuple((it.real, it.imag) for it in corners)
        for point in random.integers(-6, 7, (40, 2)).tolist():
            assert boat.changed(fence=fence).allowed_area().allows(complex(*point)) == Polygon(fence).covers(
                Point(point)
            )


def test_a_missing_port_ends_the_script_with_one_line(tmp_path):
    command = [sys.executable, "-m", "tiller.hardware.deploy_car", "--robot", saved(tmp_path, CAR)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("error: board: cannot open board")
