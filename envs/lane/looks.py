"""An episode's appearance: light, colours, tape, the room and the camera's mounting."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import FRESH
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer, normal, uniform
from tiller.envs.lane.objects import GREY_WEIGHTS
from tiller.envs.lane.optics import COLLAGE_PX, LENS_STRENGTHS, NOISE_STARTS
from tiller.envs.lane.options import HALF_LANE, LANE_CENTRE, TAPE_WIDTH, TILE_M, YELLOW_WIDTH
from tiller.envs.lane.state import GREY

DEGREE = math.pi / 180
CENTIMETRE = 0.01 / TILE_M  # in tiles


@kernel
def vary(stream: Record, randomized: bool, nominal: float, low: float, high: float) -> float:
    return uniform(stream, low, high) if randomized else nominal


@kernel
def paint(colour: Array, stream: Record, base: tuple[float, float, float], level: float, tint: float) -> None:
    """`base` times `level`, with each channel off by up to the share `tint`."""
    colour[GREY] = 0.0
    for channel in range(GREY):
        colour[channel] = base[channel] * level * uniform(stream, 1 - tint, 1 + tint)
        colour[GREY] += GREY_WEIGHTS[channel] * colour[channel]


@kernel
def choose_look(env: Record, camera: Record, tile_m: float, on: bool) -> None:
    """`on` is whether to randomize."""
    look, dice = env.look, env.noise
    tint = 0.06 if on else 0.0
    paint(look.light, dice, (1.0, 1.0, 1.0), vary(dice, on, 1.0, 0.5, 1.15), 1.5 * tint)
    paint(look.road, dice, (1.0, 1.0, 1.0), vary(dice, on, 60.0, 25.0, 95.0), tint)
    paint(look.white, dice, (1.0, 1.0, 1.0), vary(dice, on, 220.0, 155.0, 245.0), tint)
    paint(
        look.yellow,
        dice,
        (1.0, 0.88, vary(dice, on, 0.2, 0.0, 0.45)),
        vary(dice, on, 225.0, 160.0, 245.0),
        tint,
    )
    paint(look.red, dice, (1.0, 0.2, 0.2), vary(dice, on, 200.0, 140.0, 245.0), 2 * tint)
    paint(look.floor, dice, (1.0, 0.95, 0.9), vary(dice, on, 11.0, 4.5, 15.0) ** 2, 3 * tint)
    paint(look.grass, dice, (0.35, 1.0, 0.45), vary(dice, on, 120.0, 50.0, 170.0), 4 * tint)
    paint(look.room, dice, (1.0, 1.0, 1.0), vary(dice, on, 150.0, 50.0, 240.0), 2 * tint)

    look.white_inner = LANE_CENTRE + HALF_LANE + vary(dice, on, 0.0, -1.0, 4.0) * CENTIMETRE
    look.white_outer = look.white_inner + TAPE_WIDTH * vary(dice, on, 1.0, 0.8, 1.15)
    look.yellow_centre = vary(dice, on, 0.0, -0.7, 0.7) * CENTIMETRE
    look.yellow_half = YELLOW_WIDTH / 2 * vary(dice, on, 1.0, 0.8, 1.3)
    look.dash_period = vary(dice, on, 7.5, 6.0, 12.0) * CENTIMETRE
    look.dash_share = vary(dice, on, 2 / 3, 0.4, 0.75)
    look.misfit = vary(dice, on, 0.0, 0.0, 0.6) * CENTIMETRE  # of the tape, from one tile to the next
    look.bulge = max(vary(dice, on, 0.0, -0.15, 0.15), 0.0)  # tape laid by hand is squarer than an arc
    look.wear = vary(dice, on, 0.0, 0.0, 0.5)
    look.grain = vary(dice, on, 0.0, 0.0, 0.3)
    look.floor_contrast = vary(dice, on, 0.2, 0.0, 1.5)
    look.floor_scale = vary(dice, on, 24.0, 10.0, 60.0)  # texels to a tile
    look.shadows = vary(dice, on, 0.0, 0.0, 0.3)
    look.sight = vary(dice, on, 10.0, 3.5, 12.0)  # the depth at which the room's walls stand
    look.room_contrast = vary(dice, on, 0.5, 0.3, 2.2)
    look.room_rise = vary(dice, on, 80.0, 50.0, 130.0)  # texels to a unit of slope
    look.room_at = integer(dice, COLLAGE_PX**2) if on else 0
    look.glare = 90.0 * vary(dice, on, 0.0, 0.0, 1.0) ** 2
    look.glare_heading = uniform(dice, -math.pi, math.pi)

    look.vignette = vary(dice, on, 0.0, 0.0, 0.45)
    look.blur = vary(dice, on, 0.0, 0.0, 0.15)  # each neighbour's share of an observation's pixel
    look.noise = vary(dice, on, 0.0, 0.0, 3.0)
    look.pitch = camera.pitch_rad + vary(dice, on, 0.0, -6.0, 5.0) * DEGREE
    look.yaw = vary(dice, on, 0.0, -2.0, 2.0) * DEGREE
    look.roll = vary(dice, on, 0.0, -2.0, 2.0) * DEGREE
    look.jolts = vary(dice, on, 0.0, 0.0, 0.4) * DEGREE
    look.x = camera.x_m / tile_m + vary(dice, on, 0.0, -0.5, 0.5) * CENTIMETRE
    look.y = camera.y_m / tile_m + vary(dice, on, 0.0, -0.5, 0.5) * CENTIMETRE
    look.height = camera.height_m / tile_m * vary(dice, on, 1.0, 0.9, 1.1)
    look.zoom = vary(dice, on, 1.0, 0.85, 1.2)  # more is wider
    look.shift_across = vary(dice, on, 0.0, -0.04, 0.04)  # of the principal point, in focal lengths
    look.shift_down = vary(dice, on, 0.0, -0.02, 0.02)
    look.lens = integer(dice, len(LENS_STRENGTHS)) if on else 0


@kernel
def mask_lenses(state: Array, share: float) -> None:
    """In this share of the new episodes, black out up to about a quarter of the frame, from one side."""
    for i in range(len(state)):
        env = state[i]
        if env.phase == FRESH and uniform(env.noise, 0, 1) < share:
            env.look.mask_across = (2 * integer(env.noise, 2) - 1) / uniform(env.noise, 0.5, 1.2)
            env.look.mask_down = uniform(env.noise, -0.1, 0.5)


@kernel
def next_frame(env: Record) -> None:
    """Draw what differs from one frame to the next, so that rendering spends no random numbers."""
    env.jolt = env.look.jolts * normal(env.noise)
    env.noise_at = integer(env.noise, NOISE_STARTS)
