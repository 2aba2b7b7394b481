import math
import tomllib

import cv2
import numpy as np
import pytest

from tiller.common.errors import UserError
from tiller.envs.render.projection import ground_to_pixel, pixel_grid, pixel_to_ground
from tiller.envs.vehicles import Camera
from tiller.hardware.checks.calibration import fit_camera
from tiller.hardware.rig.rig import World

TRUE_CAMERA = Camera(fov_deg=80, height_m=0.2, pitch_deg=30, centre_x=0.48, k1=-0.1, k2=0.02)
SQUARE_M = 0.025
PATIENCE_S = 60  # after which the operator quits, so that a check that never ends fails


def operator(answer):
    """A script that replies to each thing said with `answer(rig, text)`, unless that is None."""

    def script(rig):
        heard = 0
        while rig.now() < PATIENCE_S:
            for text in rig.said[heard:]:
                if (reply := answer(rig, text)) is not None:
                    yield from rig.wait(0.3)
                    rig.type(reply)
                heard += 1
            yield

    return script


class Box(World):
    """The still world, and a box that the operator moves."""

    bearing, mirrored = math.nan, False

    def ranges(self, angles):
        return np.where(abs(angles - self.bearing) < 0.3, 0.3, 3.0)

    def infrared(self):
        left, right = (0.25 if abs(side - self.bearing) < 0.5 else math.inf for side in (0.4, -0.4))
        return left, right

    def photograph(self, width_px, height_px):
        frame = super().photograph(width_px, height_px)
        frame[50:150, abs(np.linspace(1, -1, width_px) - self.bearing) < 0.3] = 20
        return frame[:, ::-1].copy() if self.mirrored else frame


def place_the_box(rig, text):
    assert not rig.moving
    if text.startswith("Object"):
        rig.world.bearing = 0.7 if text.startswith("Object left") else 0
    return "" if text.endswith("Enter.") else None


@pytest.mark.parametrize(("name", "sensors"), [("usv", ["lidar"]), ("picar", ["infrared", "camera"])])
def test_the_sensor_check_passes_a_robot_that_is_mounted_as_declared(rig_for, name, sensors):
    rig = rig_for(name, Box())
    rig.play(operator(place_the_box), check=True)
    assert {f"{sensor}: the object is left, as it should be" for sensor in sensors} <= set(rig.said)


@pytest.mark.parametrize(
    ("mounting", "cause"),
    [({"upside_down": True}, "left at -40 degrees"), ({"yaw_deg": 45.0}, r"ahead at \+45")],
)
def test_the_sensor_check_finds_a_lidar_that_faces_another_way(rig_for, mounting, cause):
    rig = rig_for("usv", Box())
    rig.robot = rig.robot.changed(lidar=rig.robot.lidar.model_copy(update=mounting))
    with pytest.raises(UserError, match=f"the lidar sees the object {cause}"):
        rig.play(operator(place_the_box), check=True)


def test_the_sensor_check_passes_a_boat_ashore_whose_lidar_is_turned_as_declared(rig_for, robot):
    lidar = robot("usv").lidar.model_copy(update={"yaw_deg": 25.0, "upside_down": True})
    rig = rig_for("usv", Box(), lidar=lidar)
    rig.world.place = -2 + 1j
    rig.play(operator(place_the_box), check=True)
    assert rig.said[-1].startswith("The sensors agree")


def test_the_sensor_check_saves_the_camera_s_view(rig_for, tmp_path):
    rig_for("picar", Box()).play(operator(place_the_box), check=True, picture=tmp_path / "view.png")
    assert cv2.imread(str(tmp_path / "view.png"))[[5, 200], 20, 0].tolist() == [120, 200]


def test_the_sensor_check_finds_a_mirrored_camera(rig_for):
    rig = rig_for("picar", Box())
    rig.world.mirrored = True
    with pytest.raises(UserError, match="the camera sees the object left at -"):
        rig.play(operator(place_the_box), check=True)


class Stand(World):
    """A lifted car, which runs one output at a time, and its motor gently."""

    motor_ran = False

    def move(self, levels):
        motor, steering = levels
        assert abs(motor) < 0.31
        assert not (motor and steering)
        self.motor_ran |= motor > 0


def mechanic(straight_us):
    """Whose car has its motor wired backwards. The wheels are judged as they stand, in no hurry."""

    def script(rig):
        while rig.now() < PATIENCE_S:
            yield from rig.wait(10, until=lambda: rig.said)
            question = rig.said.pop(0)
            yield from rig.wait(1.5)
            if question.startswith("y: it did"):
                rig.type("r" if rig.world.motor_ran else "y")
                rig.world.motor_ran = False
            elif question.startswith("Are the wheels straight"):
                rig.type("y" if rig.base.board.pulses_us[1] == straight_us else "left")
            else:
                rig.type("arm" if question.endswith("Type arm.") else "")

    return script


def test_the_wheels_up_check_gives_the_table_that_puts_the_outputs_right(rig_for):
    rig = rig_for("picar", Stand())
    with pytest.raises(UserError, match="do not agree"):
        rig.play(mechanic(1470), wheels_up=True)
    outputs = tomllib.loads("\n".join(rig.said[-2:]))
    assert (outputs["motor"]["span_us"], outputs["steering"]["centre_us"]) == (-100, 1470)
    rig.step()
    assert not rig.moving


def test_a_steering_centre_beyond_the_trim_is_refused(rig_for):
    with pytest.raises(UserError, match="reseat its horn"):
        rig_for("picar", Stand(), outputs={"steering": {"centre_us": 1320}}).play(
            mechanic(1200), wheels_up=True
        )


@pytest.mark.parametrize("refusal", ["no", "stop"])
def test_a_word_in_place_of_enter_runs_no_motor(rig_for, refusal):
    rig = rig_for("picar", Stand())
    with pytest.raises(UserError, match="stopped the check"):
        rig.play(operator(lambda _, text: "arm" if text.endswith("Type arm.") else refusal), wheels_up=True)
    assert not rig.world.motor_ran


def poses():
    """A camera, and the board's centre and turn. The fourth is cut off; the last is the mounting."""
    held = [
        (0.25, 60, 0.15, 0, 0),
        (0.2, 40, 0.25, 0.06, 0.4),
        (0.3, 80, 0.1, -0.08, 1),
        (0.2, 50, 0.13, -0.03, 0.2),
    ]
    held += [
        (0.3, 70, 0.05, 0.1, 0),
        (0.22, 35, 0.24, -0.08, -0.4),
        (0.25, 55, 0.26, 0.08, 0),
        (0.25, 45, 0.2, 0, 1.5),
    ]
    for height_m, pitch_deg, *board in [*held, (0.2, 50, 0.18, -0.03, 0.2), (0.2, 30, 0.3, 0, 1.57)]:
        yield TRUE_CAMERA.model_copy(update={"height_m": height_m, "pitch_deg": pitch_deg}), *board


def chessboard(camera, x, y, turn):
    ground = np.nan_to_num(pixel_to_ground(camera, pixel_grid((640, 480))), nan=9) @ (1, 1j)
    squares = (ground - complex(x, y)) * np.exp(-1j * turn) / SQUARE_M + (5 + 3.5j)
    shade = np.tanh(8 * np.sin(math.pi * squares.real)) * np.tanh(8 * np.sin(math.pi * squares.imag))
    shade[(abs(squares.real - 5) > 5) | (abs(squares.imag - 3.5) > 3.5)] = 1
    return cv2.cvtColor((128 + 110 * shade).astype(np.uint8), cv2.COLOR_GRAY2RGB)


def test_calibration_recovers_the_camera_from_pictures(rig_for):
    pictures = (chessboard(*pose) for pose in poses())

    def answer(rig, text):
        if not text.endswith("Enter."):
            return None
        picture = next(pictures)
        rig.world.photograph = lambda *_: picture
        return ""

    rig = rig_for("picar")
    rig.play(operator(answer), calibrate=True, square_m=SQUARE_M)
    assert rig.said.count("The whole board is not in view.") == 1
    table = "\n".join(rig.said).partition("robot file:")[2]
    found = Camera(**tomllib.loads(table)["camera"]["calibration"])
    assert (found.fov_deg, found.pitch_deg) == pytest.approx((80, 30), abs=0.3)
    assert (found.height_m, found.centre_x) == pytest.approx((0.2, 0.48), abs=0.002)
    assert (found.k1, found.x_m) == (pytest.approx(-0.1, abs=0.015), 0.07)


def test_calibration_refuses_views_that_are_all_alike():
    corners = SQUARE_M * np.mgrid[:9, :6].T.reshape(-1, 2) + (0.2, -0.06)
    views = [ground_to_pixel(TRUE_CAMERA, corners + 0.005 * k).astype(np.float32) for k in range(9)]
    with pytest.raises(UserError, match="too alike"):
        fit_camera(views, (640, 480), SQUARE_M, TRUE_CAMERA)
