from pathlib import Path

import pytest

from tiller.common.errors import UserError
from tiller.common.toml_file import read_toml
from tiller.envs.core.episode import SENT_COMMANDS
from tiller.envs.interface import Interface
from tiller.envs.navigate.motion import PERIOD_JITTER
from tiller.envs.navigate.options import NavigateOptions
from tiller.envs.vehicles import MAX_DELAY_PERIODS, MAX_DELAY_S, PRESETS, load_vehicle, vehicle_from_table

DISC = """drive = "differential"
footprint = "circle"
diameter_m = 0.2
period_s = 0.1
max_speed_mps = 0.3
max_turn_radps = 1.5
[lidar]
fov_deg = 360
range_m = 4
"""


def load(tmp_path, text):
    path = tmp_path / "disc.toml"
    path.write_bytes(text.encode())
    return load_vehicle(str(path))


@pytest.mark.parametrize(
    "text",
    [
        DISC.upper(),
        "\ufeff" + DISC.replace("\n", "  # a note\r\n"),
        DISC.replace("0.2", '"0.2"').replace("360", '" 360 "'),
        'format = "1"\n' + DISC,
        DISC.replace("diameter_m", "width_m"),
        DISC.replace("diameter_m = 0.2", "length_m = 0.2\nwidth_m = 0.20"),
        DISC.replace('footprint = "circle"\n', ""),
    ],
    ids=["case", "windows", "quoted", "format", "width", "both", "implied"],
)
def test_spelling_makes_no_difference(tmp_path, text):
    vehicle = load(tmp_path, text)
    assert vehicle == load(tmp_path, DISC)
    assert (vehicle.name, vehicle.radius_m, vehicle.lidar.range_m) == ("disc", 0.1, 4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_speed_mps", "max_speed", "max_speed: unknown key; is it max_speed_mps"),
        ("range_m = 4", "range_m = 4\nlag_s = 1", "lidar.lag_s: unknown key; move it above"),
        ("period_s = 0.1\n", "", "period_s: field required"),
        ("range_m = 4", "range_m = 4\nmin_range_m = 5", "min_range_m, 5, must be less than range_m, 4"),
        ("period_s = 0.1", "period_s = 0.1\ndelay_s = 3", "delay_s is 3.* 2 at most"),
        ("drive", "format = 2\nwings = 2\ndrive", "format 1, not 2"),
        ("0.2", "200", "less than or equal to 30"),
        ("0.3", "true", "max_speed_mps: it cannot be true"),
        ("0.3", "nan", "max_speed_mps"),
        ("0.3", "0,3", "line 5"),
        ("diameter_m = 0.2", "length_m = 0.2\nwidth_m = 0.3", "one size"),
        ('"circle"', '"rectangle"', "diameter_m is for a circle"),
        ("period_s = 0.1", "period_s = 0.1\nPeriod_S = 0.2", "period_s is given twice"),
        ("range_m = 4", "range_m = 4\nx_m = 55", "off the vehicle"),
    ],
)
def test_refuses_with_the_file_and_the_cause(tmp_path, old, new, cause):
    with pytest.raises(UserError, match=rf"disc\.toml: .*{cause}"):
        load(tmp_path, DISC.replace(old, new))


@pytest.mark.parametrize("period_s", [0.01, 0.1, 0.25, 1, 10])
def test_the_longest_delay_fits_the_simulators_memory(period_s):
    table = load_vehicle("jackal").model_dump() | {"period_s": period_s}
    table["delay_s"] = min(MAX_DELAY_PERIODS * period_s, MAX_DELAY_S)
    vehicle = vehicle_from_table(table, Path("slow.toml"))
    shortest_s = NavigateOptions().period_range_s(vehicle)[0] * (1 - PERIOD_JITTER)
    assert vehicle.delay_s < (SENT_COMMANDS - 1) * shortest_s


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[lidar]", "wheel_track_m = 16\n[lidar]", "wheel_track_m is 16.*in metres"),
        ("[lidar]", "[rangers]\nx_m = 90\ny_m = 0\n[lidar]", "rangers.x_m is 90.*in metres"),
        ("[lidar]", "[camera]\nfov_deg = 90\nheight_m = 12\n[lidar]", "camera.height_m is 12.*in metres"),
        ("[lidar]", "[camera]\nfov_deg = 1.57\nheight_m = 0.1\n[lidar]", "camera.fov_deg .*in degrees"),
        ("[lidar]", "steering_lock_deg = 0.52\n[lidar]", "steering_lock_deg .*in degrees"),
    ],
)
def test_a_slip_of_unit_starts_no_new_run_but_what_was_stored_with_it_opens(tmp_path, old, new, cause):
    vehicle = load(tmp_path, DISC.replace(old, new))
    options = NavigateOptions(vehicle=str(tmp_path / "disc.toml"), sensors="lidar")
    with pytest.raises(UserError, match=f"disc: {cause}"):
        options.interface()
    stored = options.interface(vehicle).model_dump_json()
    assert Interface.model_validate_json(stored).vehicle == vehicle


@pytest.mark.parametrize(
    ("slip", "cause"),
    [({"x_m": True}, "x_m: it cannot be true"), ({"yaw": 0}, "yaw: unknown key; is it yaw_deg")],
)
def test_a_thrusters_keys_are_checked_as_the_others_are(slip, cause):
    table = read_toml(PRESETS / "usv.toml")
    table["hull"]["thrusters"][1] |= slip
    with pytest.raises(UserError, match=f"hull.thrusters.1.{cause}"):
        vehicle_from_table(table, Path("boat.toml"))
