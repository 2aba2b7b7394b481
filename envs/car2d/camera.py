"""An episode as the car's camera meets it: the road taped on the floor of a furnished room."""

import math
from random import Random
from typing import NamedTuple

from tiller.envs.car2d.motion import LOST_M
from tiller.envs.car2d.options import SIGHT_M
from tiller.envs.car2d.state import HALF_ROAD_M
from tiller.envs.core.arrays import Array, Record
from tiller.envs.physics.shapes import CUBE
from tiller.envs.render import furniture
from tiller.envs.render.furniture import Prism
from tiller.envs.render.panorama import SOLID, Surface
from tiller.envs.render.projection import Size
from tiller.envs.render.room import Room, lens_of, lit_room, plain_room, render
from tiller.envs.render.sensor import Sensor
from tiller.envs.render.textures import PLAIN_BANK, texture_bank
from tiller.envs.vehicles import Camera

TAPE_WIDTHS_M = (0.024, 0.05)  # it lies outside the road
VERGE_M = 0.25  # between the road and any furniture
PLAIN_FLOOR, PLAIN_TAPE, PLAIN_OBSTACLE = (
    Surface(0.2, 0.2, 0.2),
    Surface(0.8, 0.8, 0.8),
    Surface(0.4, 0.2, 0.08),
)
PITCH_STEP_DEG = 0.05  # errors are rounded to this, so that episodes share lenses


class Scene(NamedTuple):
    """In the standard car's metres."""

    room: Room
    sensor: Sensor
    bank: Array


def scene_of(env: Record, shapes: Array, scale: float, randomized: bool) -> Scene:
    dice, end_m = Random(int(env["look_seed"])), env["finish_x"] / scale + SIGHT_M + 1
    floor = furniture.floor_surface(dice) if randomized else PLAIN_FLOOR
    tape = furniture.tape_surface(dice, floor) if randomized else PLAIN_TAPE
    width_m = dice.uniform(*TAPE_WIDTHS_M) if randomized else TAPE_WIDTHS_M[1]
    edges = () if env["open"] else (1j * (HALF_ROAD_M + width_m / 2), -1j * (HALF_ROAD_M + width_m / 2))
    things = [furniture.strip(edge - 1, edge + end_m, width_m, tape) for edge in edges]
    for shape in shapes:
        look = furniture.any_surface(dice) if randomized else PLAIN_OBSTACLE
        place, halves = (
            complex(shape["x"], shape["y"]) / scale,
            (shape["half_x"] / scale, shape["half_y"] / scale),
        )
        outline = halves, math.atan2(shape["sin"], shape["cos"]), (0, shape["height_m"] / scale)
        things.append(furniture.prism(SOLID, place, *outline, look, shape["kind"] != CUBE))
    if not randomized:
        return Scene(plain_room(floor, things), Sensor(), PLAIN_BANK)
    things += _surroundings(dice, (LOST_M if env["open"] else HALF_ROAD_M) + VERGE_M, end_m)
    return Scene(
        lit_room(dice, floor, things, complex(end_m / 2), end_m / 2), Sensor.random(dice), texture_bank()
    )


def _surroundings(dice: Random, clear_m: float, end_m: float) -> list[Prism]:
    """Walls and furniture, further than `clear_m` to each side."""
    things = furniture.wall(dice, complex(end_m), math.pi / 2, 5.0)
    for side in (1j, -1j):
        things += furniture.wall(
            dice, end_m / 2 + side * (clear_m + dice.uniform(0.3, 2.5)), 0, end_m / 2 + 1
        )
        for _ in range(round(dice.uniform(0, 1) * end_m)):
            large = dice.random() < 0.5
            half_m = dice.uniform(0.2, 0.6) if large else dice.uniform(0.03, 0.15)
            place = dice.uniform(0, end_m) + side * (clear_m + 1.5 * half_m + dice.uniform(0, 1))
            if large:
                things += furniture.large_thing(dice, place, half_m)
            else:
                things += furniture.small_thing(dice, place, half_m, furniture.any_surface(dice))
    return things


def photograph(scene: Scene, env: Record, camera: Camera, scale: float, size: Size) -> Array:
    error_deg = PITCH_STEP_DEG * round(math.degrees(env["car"]["pitch_error_rad"]) / PITCH_STEP_DEG)
    lens = lens_of(camera.model_copy(update={"pitch_deg": camera.pitch_deg + error_deg}), size)
    place = complex(env["x"], env["y"]) + complex(env["cos"], env["sin"]) * complex(camera.x_m, camera.y_m)
    eye = place.real / scale, place.imag / scale, camera.height_m / scale, math.atan2(env["sin"], env["cos"])
    light, _ = render(scene.room, scene.bank, lens, eye)
    return scene.sensor.develop(light, int(env["steps"]))
