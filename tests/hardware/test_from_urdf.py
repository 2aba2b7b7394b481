import math
import tomllib
from pathlib import Path

import pytest
import trimesh

from tiller.common.errors import UserError
from tiller.envs.vehicles import vehicle_from_table
from tiller.hardware.from_urdf import Args, vehicle_file

pytest.importorskip("yourdfpy")
FILLED = {"max_speed_mps": 1, "max_turn_radps": 2}
WHEEL = '<origin rpy="1.5707963 0 0"/><geometry><cylinder radius="0.05" length="0.02"/></geometry>'
BOX = '<origin xyz="-0.1 0 0.05"/><geometry><box size="0.4 0.2 0.1"/></geometry>'
RAY = """<gazebo reference="{}"><sensor type="gpu_lidar"><update_rate>5</update_rate><lidar>
<scan><horizontal><samples>180</samples><min_angle>-{half}</min_angle><max_angle>{half}</max_angle></horizontal>
</scan><range><min>0.15</min><max>8</max></range></lidar></sensor></gazebo>"""


def part(name, xyz, shape="", parent="base_link", kind="fixed", rpy="0 0 0", axis="0 1 0", more=""):
    return f"""<link name="{name}">{shape and f"<collision>{shape}</collision>"}</link>
    <joint name="j_{name}" type="{kind}"><parent link="{parent}"/><child link="{name}"/>
    <origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>{more}</joint>"""


def axle(x=0, name="drive", kind="continuous", **more):
    return "".join(part(f"{name}{y}", f"{x} {y} 0", WHEEL, kind=kind, **more) for y in (0.15, -0.15))


@pytest.fixture
def read(tmp_path):
    def read(*parts, body=BOX, **flags):
        path = tmp_path / "bot_description" / "urdf" / "bot.urdf"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f"""<robot name="bot" xmlns:xacro="http://ros.org/wiki/xacro">
            <link name="base_link"><collision>{body}</collision></link>{"".join(parts)}</robot>"""
        )
        return tomllib.loads(vehicle_file(Args(path, **flags)))

    return read


def test_a_differential_robot_with_a_caster_and_a_turned_lidar(read):
    caster = part("fork", "-0.25 0.02 0", kind="continuous", axis="0 0 1")
    caster += part("small", "0 0 0", WHEEL, "fork", "continuous")
    lidar = part("laser_mount", "0.05 0 0.1") + part(
        "laser", "0 0.01 0.05", "", "laser_mount", rpy="0 0 1.5708"
    )
    cliff = part("drop", "0.1 0 0") + RAY.format("drop", half=0.04)
    table = read(axle(), caster, lidar, cliff, RAY.format("laser", half=3.14), part("camera", "0.1 0 0.1"))
    with pytest.raises(UserError, match=r"max_speed_mps: .* valid number.*max_turn_radps"):
        vehicle_from_table(table, Path("bot.toml"))
    bot = vehicle_from_table(table | FILLED, Path("bot.toml"))
    assert (bot.drive, bot.footprint, bot.camera) == ("differential", "rectangle", None)
    assert (bot.length_m, bot.width_m, bot.height_m) == pytest.approx((0.4, 0.32, 0.15), abs=0.0011)
    assert (bot.axle_x_m, bot.wheel_track_m, bot.period_s) == (0.1, 0.3, 0.2)
    assert (bot.lidar.x_m, bot.lidar.y_m, bot.lidar.height_m, bot.lidar.yaw_deg) == (0.15, 0.01, 0.2, 90)
    assert (bot.lidar.fov_deg, bot.lidar.min_range_m, bot.lidar.range_m) == (360, 0.15, 8)


def test_a_steered_car_with_a_camera(read):
    limit, front = '<limit lower="-0.5" upper="0.6" effort="1" velocity="1"/>', ""
    for y in (0.12, -0.12):
        front += part(f"hub{y}", f"0.05 {y} 0", kind="revolute", axis="0 0 1", more=limit)
        front += part(f"front{y}", "0 0 0", WHEEL, f"hub{y}", "continuous")
    car = read(axle(-0.22), front, part("camera_link", "0.1 0 0.15", rpy="0 0.3 0"))
    assert (car["drive"], car["wheelbase_m"], car["axle_x_m"]) == ("steered", 0.27, -0.12)
    assert car["steering_lock_deg"] == pytest.approx(math.degrees(0.5), abs=0.1)
    assert car["camera"] == {"x_m": 0.2, "y_m": 0, "height_m": 0.2, "pitch_deg": 17.2, "fov_deg": "FILL IN"}


def test_sloppy_elements_that_have_no_shape_do_no_harm(read):
    sloppy = '<transmission><actuator/></transmission><material name="red"><color rgba="1,0,0"/></material>'
    assert read(axle(more="<mimic/>"), sloppy)["wheel_track_m"] == 0.3


def test_a_round_robot_from_xacro_with_arguments_includes_and_fixed_wheels(read, tmp_path):
    (folder := tmp_path / "bot_description" / "urdf").mkdir(parents=True)
    (folder / "wheels.xacro").write_text(f"<robot>{axle(name='wheel', kind='fixed')}</robot>")
    (folder / "lidar.xacro").write_text(f"<robot>{part('base_scan', '0 0 0.1')}</robot>")
    includes = [
        f'<xacro:include filename="{it}"/>'
        for it in ("wheels.xacro", "$(find bot_description)/urdf/lidar.xacro")
    ]
    disc = '<geometry><cylinder radius="${$(arg size) / 2}" length="0.05"/></geometry>'
    bot = read(*includes, body=disc, xacro_args=("size:=0.36",))
    assert (bot["footprint"], bot["diameter_m"], bot["lidar"]["range_m"]) == ("circle", 0.36, "FILL IN")


def test_a_mesh_is_covered_and_one_that_is_missing_is_never_guessed(read, tmp_path):
    body = '<geometry><mesh filename="package://shells/hull.stl" scale="0.001 0.001 0.001"/></geometry>'
    assert read(axle(), body=body)["length_m"] == "FILL IN"
    (package := tmp_path / "src" / "shells").mkdir(parents=True)
    (package / "package.xml").write_text("<package><name>shells</name></package>")
    trimesh.creation.box((700, 400, 50)).export(package / "hull.stl")
    bot = read(axle(), body=body, packages=(package.parent,))
    assert (bot["length_m"], bot["width_m"]) == (0.7, 0.4)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (part("arm", "0 0 0.5", WHEEL, kind="continuous"), "it has no wheels"),
        (axle(name="wheel", axis="1 0 0"), "roll along y"),
        (axle() + part("drive0.15", "0 0 0"), "child of two joints"),
        (axle() + part("far", "0 0 0", parent="nowhere"), "no joint joins"),
        (axle() + part("far", "0,1 0 0"), "not a valid URDF"),
        (axle() + part("far", "nan 0 0"), "no finite pose"),
        (axle() + "<link>", "mismatched tag"),
        (axle() + '<xacro:include filename="$(find absent)/a.xacro"/>', "absent.*--packages"),
    ],
    ids=lambda it: it[:18],
)
def test_what_cannot_be_read_gets_one_line(read, parts, cause):
    with pytest.raises(UserError, match=cause) as error:
        read(parts)
    assert "\n" not in str(error.value)
