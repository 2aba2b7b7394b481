import math

import numpy as np
import pytest
import shapely

from tiller.envs.render import furniture, projection
from tiller.envs.render.panorama import SHADOW, SOLID, SOLID_COVER, TAPE_COVER, Surface
from tiller.envs.render.room import Room, lens_of, plain_room, render, through
from tiller.envs.render.textures import PER_TEXEL, PLAIN_BANK, SIDE, look_up
from tiller.envs.vehicles import Camera

CAMERA = Camera(fov_deg=90, height_m=0.2, pitch_deg=20, k1=-0.1)
SIZE = (160, 120)
LENS = lens_of(CAMERA, SIZE)
GREY, RED = Surface(0.2, 0.2, 0.2), Surface(0.9, 0.0, 0.0)
EYE = (0.0, 0.0, 0.2, 0.0)


def at(picture, ahead, left):
    column, row = projection.ground_to_pixel(CAMERA, np.array([ahead, left]), SIZE).round().astype(int)
    return picture[row, column]


@pytest.mark.parametrize("seed", range(6))
def test_a_solid_hides_the_floor_that_shapely_says_it_does(seed):
    x, y, half_x, half_y, angle = np.random.default_rng(seed).uniform(
        (0.5, -0.3, 0.05, 0.05, 0), (1, 0.3, 0.2, 0.2, 3)
    )
    outline = shapely.Point(0, 0).buffer(1) if seed % 2 else shapely.box(-1, -1, 1, 1)
    outline = shapely.affinity.rotate(shapely.affinity.scale(outline, half_x, half_y), math.degrees(angle))
    outline = shapely.affinity.translate(outline, x, y)
    solid = furniture.prism(SOLID, complex(x, y), (half_x, half_y), angle, (0, 0.5), RED, seed % 2)
    shown = through(LENS, render(plain_room(GREY, [solid]), PLAIN_BANK, LENS, EYE)[1])[..., SOLID_COVER]
    ground = projection.pixel_to_ground(CAMERA, projection.pixel_grid(SIZE), SIZE)
    near = ground[..., 0] < 3
    sight_lines = shapely.linestrings(np.stack([0 * ground[near], ground[near]], axis=1))
    hidden = shapely.intersects(outline, sight_lines)
    assert hidden.sum() > 200
    assert ((shown[near] > 0.5) != hidden).sum() < 0.06 * hidden.sum()


def test_tape_and_shadow_lie_where_they_were_put():
    shadow = furniture.prism(SHADOW, 0.5 - 0.2j, (0.1, 0.1), 0, (0, 0), Surface(0.75, 0, 0))
    room = plain_room(GREY, [furniture.strip(0.2j, 2 + 0.2j, 0.05, RED), shadow])
    light, covers = render(room, PLAIN_BANK, LENS, EYE)
    assert [at(through(LENS, covers), 0.5, left)[TAPE_COVER] for left in (0.15, 0.2, 0.25)] == [0, 1, 0]
    assert at(light, 0.5, 0.2) == pytest.approx((0.9, 0, 0), abs=0.01)
    assert at(light, 0.5, -0.2) == pytest.approx([0.05] * 3, abs=0.002)


def test_a_glossy_floor_mirrors_a_lamp_where_the_angles_match():
    lamp = furniture.prism(SOLID, 2.2 + 0j, (0.15, 0.15), 0, (2.0, 2.05), Surface(400, 400, 400))
    matt = plain_room(GREY, [lamp])
    glossy = render(Room(matt.prisms, gloss=0.5), PLAIN_BANK, LENS, EYE)[0]
    assert at(render(matt, PLAIN_BANK, LENS, EYE)[0], 0.2, 0)[0] == pytest.approx(0.2)
    assert at(glossy, 0.2, 0)[0] > 1
    assert max(at(glossy, 0.3, 0)[0], at(glossy, 0.2, 0.06)[0]) < 0.25


def test_a_texture_repeats_and_is_interpolated():
    texels = PLAIN_BANK[0].copy()
    texels[3 * SIDE + 5] = (64, 32, 0)
    assert look_up(texels, 5.5 - SIDE, 3.5 + SIDE, 1.0) == pytest.approx((64 * PER_TEXEL, 0.5, 0))
    assert look_up(texels, 6.0, 3.5, 1.0)[0] == pytest.approx(0.5)
