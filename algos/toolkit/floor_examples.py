"""Labelled views of random rooms through random cameras, for the car's floor network."""

import cmath
import math
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from tiller.envs.car2d.vision import FRAME_WIDTH_PX, RAYS, STEPS, VIEW_SHAPE, fan_of, view_pixels
from tiller.envs.core.arrays import Array
from tiller.envs.render import furniture
from tiller.envs.render.furniture import log_uniform
from tiller.envs.render.panorama import SOLID, SOLID_COVER, TAPE_COVER, Eye
from tiller.envs.render.room import Lens, Room, lens_of, lit_room, plain_room, render, through
from tiller.envs.render.sensor import Sensor
from tiller.envs.render.textures import texture_bank
from tiller.envs.render.views import resample
from tiller.envs.vehicles import Camera

LABELS = ("blocked", "taped", "solid", "seen")
VIEWS_A_ROOM, VIEWS_A_BANK, VIEWS_A_MOUNT = 4, 2000, 150
THIN_TAPE_GAIN = 2.5  # distant tape covers only part of a cell, and must still show
ROOM_M = 3.0  # things stand within this of the middle


class Mount(NamedTuple):
    """A camera as it really is, and the views that follow from what its owner believes."""

    height_m: float
    lens: Lens
    view: Array
    answers: Array


def random_mount(dice: Random) -> Mount:
    fov_deg, size = dice.uniform(60, 120), (FRAME_WIDTH_PX, dice.choice((120, 120, 120, 90)))
    half_tall_deg = math.degrees(math.atan(math.tan(math.radians(fov_deg / 2)) * size[1] / size[0]))
    believed = Camera(
        fov_deg=fov_deg,
        height_m=log_uniform(dice, 0.08, 0.24),
        pitch_deg=min(half_tall_deg, 32) * dice.random() ** 0.7,
        width_px=size[0],
        height_px=size[1],
    )
    care = dice.choice((0.2, 1.0))
    errors = {
        "pitch_deg": believed.pitch_deg + dice.gauss(0, 4 * care),
        "fov_deg": fov_deg * (1 + dice.gauss(0, 0.08 * care)),
        "k1": -0.2 * care * dice.random(),
        "k2": 0.04 * care,
    }
    fan = fan_of(believed, 2.0)
    return Mount(
        believed.height_m,
        lens_of(believed.model_copy(update=errors), size, math.radians(dice.gauss(0, 2.5 * care))),
        view_pixels(believed, fan, size, VIEW_SHAPE),
        view_pixels(believed, fan, size, (STEPS, RAYS)),
    )


def random_room(dice: Random) -> tuple[Room, list[tuple[complex, float]]]:
    """With a road along x, perhaps taped. Also each thing's place and reach."""
    floor, things, spots = furniture.floor_surface(dice), [], []

    def anywhere(least_m: float = 0.0, most_m: float = ROOM_M) -> complex:
        return cmath.rect(math.sqrt(dice.uniform(least_m**2, most_m**2)), dice.uniform(-math.pi, math.pi))

    things += [
        furniture.mat(dice, anywhere(), dice.uniform(0.3, 1)) for _ in range(dice.choice((0, 0, 1, 2)))
    ]
    for _ in range(dice.choice((0, 0, 10, 40))):
        things.append(furniture.mat(dice, anywhere(0, 2), log_uniform(dice, 0.004, 0.025)))
    tape, width_m = furniture.tape_surface(dice, floor), dice.uniform(0.018, 0.06)
    if dice.random() < 0.6:
        half_m = dice.uniform(0.2, 0.75)
        things += [furniture.strip(-9 + 1j * y, 9 + 1j * y, width_m, tape) for y in (-half_m, half_m)]
    for _ in range(dice.choice((0, 2, 5, 9))):
        tape = dice.choice((tape, furniture.tape_surface(dice, floor)))
        start = complex(dice.uniform(-2, 0.5), dice.uniform(-1, 1))
        things += furniture.winding_tape(dice, start, dice.gauss(0, 0.4), width_m * dice.uniform(1, 2), tape)
    for _ in range(dice.choice((4, 12, 24, 40))):
        look, place, half_m = furniture.any_surface(dice), anywhere(0, 2.5), log_uniform(dice, 0.015, 0.2)
        if dice.random() < 0.15:
            look = look._replace(red=floor.red, green=floor.green, blue=floor.blue)
        if dice.random() < 0.18:
            half_m = dice.uniform(0.08, 0.35)
            outline = (half_m * dice.uniform(0.2, 1), half_m), dice.choice((0, dice.uniform(0, math.pi)))
            things.append(furniture.prism(SOLID, place, *outline, (0, dice.uniform(0.08, 0.35)), look))
        else:
            things += furniture.small_thing(dice, place, half_m, look)
        spots.append((place, half_m))
    for _ in range(dice.choice((0, 5, 10, 16))):
        spots.append((anywhere(1.4, ROOM_M + 0.5), dice.uniform(0.2, 0.7)))
        things += furniture.large_thing(dice, *spots[-1])
    for side in range(dice.choice((0, 4, 4, 4))):
        things += furniture.wall(dice, dice.uniform(1.7, 4.5) * 1j**side, (side + 1) * math.pi / 2, 5.0)
    return plain_room(floor, things) if dice.random() < 0.05 else lit_room(
        dice, floor, things, 0j, ROOM_M
    ), spots


def random_eye(dice: Random, spots: list[tuple[complex, float]], height_m: float) -> Eye:
    """Along the road, anywhere, or close up to something, and never inside a thing."""
    while True:
        style, heading = dice.random(), dice.uniform(-math.pi, math.pi)
        place = complex(dice.uniform(-1.5, 1.5), dice.uniform(-1.5, 1.5))
        if style < 0.4:
            place, heading = complex(place.real, place.imag / 3), dice.gauss(dice.choice((0, math.pi)), 0.3)
        elif style < 0.85:
            spot, half_m = dice.choice(spots[: len(spots) // 2 + 1])
            place = spot - cmath.rect(half_m + 1.1 * dice.random() ** 1.5, heading + dice.gauss(0, 0.35))
        if max(abs(place.real), abs(place.imag)) < 1.65 and all(
            abs(place - at) > it + 0.03 for at, it in spots
        ):
            return place.real, place.imag, height_m, heading


def spoiled(dice: Random, frame: Array) -> Array:
    """By what the simulator's camera is spared: blur, sharpening, a lens hood, compression, no colour."""
    height, width = frame.shape[:2]
    if dice.random() < 0.12:
        hood = np.zeros_like(frame)
        centre = round(width * dice.uniform(0.35, 0.65)), round(height * dice.uniform(0.35, 0.65))
        cv2.circle(hood, centre, round(width * dice.uniform(0.52, 0.66)), (255, 255, 255), -1)
        frame = cv2.multiply(frame, cv2.blur(hood, (dice.randint(2, 9),) * 2), scale=1 / 255)
    soft = cv2.GaussianBlur(frame, (0, 0), dice.uniform(0.5, 1.5), sigmaY=dice.uniform(0.5, 1.5))
    sharpness = dice.choice((0.0, 1.0, 1.0, 1.5, 2.2))
    frame = cv2.addWeighted(frame, sharpness, soft, 1 - sharpness, 0)
    if dice.random() < 0.3:
        jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, dice.randint(35, 90)])[1]
        frame = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    if dice.random() < 0.06:
        frame = cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return frame


def examples(count: int, seed: int) -> tuple[Array, Array]:
    """Views, and for each the share of every cell that has each of LABELS, in 255ths.

    No seed uses the simulator's bank of textures.
    """
    dice = Random(seed)
    mounts = [random_mount(dice) for _ in range(count // VIEWS_A_MOUNT + 4)]
    views, labels = (
        np.empty((count, *VIEW_SHAPE, 3), np.uint8),
        np.empty((count, len(LABELS), STEPS, RAYS), np.uint8),
    )
    for number in range(count):
        if number % VIEWS_A_BANK == 0:
            bank = texture_bank(dice.randrange(1, 1 << 32))
        if number % VIEWS_A_ROOM == 0:
            room, spots = random_room(dice)
        mount = dice.choice(mounts)
        light, covers = render(room, bank, mount.lens, random_eye(dice, spots, mount.height_m))
        frame = spoiled(dice, Sensor.random(dice).develop(light, number))
        views[number] = resample(frame, mount.view)
        truth = resample(through(mount.lens, covers), mount.answers)
        solid, taped = truth[..., SOLID_COVER], np.minimum(THIN_TAPE_GAIN * truth[..., TAPE_COVER], 1)
        labels[number] = (
            255 * np.array([np.maximum.accumulate(solid), taped, solid, mount.answers[..., 0] >= 0]) + 0.5
        )
    return views, labels
