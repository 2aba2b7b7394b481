"""The first-person camera: a level pinhole, ray-traced one upright slice of the scene to a column.

A pixel's ray is (1, across, up) in the camera's frame, so its parameter is the depth ahead.
"""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import IDLE
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import integer
from tiller.envs.navigate.sensing import ray_fan
from tiller.envs.physics.geometry import MISS, norm, ray_to_box, ray_to_disc, rotate
from tiller.envs.physics.scenery import Scenery, cast_at_scenery
from tiller.envs.physics.shapes import CONE, CUBE, SPHERE
from tiller.envs.vehicles import Camera

# In the boat's metres.
WALL_HEIGHT_M = 0.5
SIGHT_M = 15.0

NOISE_UNIT = 32  # of the table, to one deviation
NOISE = np.random.default_rng(0).normal(0, NOISE_UNIT, 1 << 14).clip(-127, 127).astype(np.int8)

# The fan of columns; each column's cosine and each row's rise; then focal lengths across and up, in pixels.
Lens = tuple[Array, Array, Array]


def lens_of(camera: Camera, width_px: int, height_px: int) -> Lens:
    """For the camera's whole view, squeezed to this size."""
    focal = camera.focal_px * np.array([width_px / camera.width_px, height_px / camera.height_px])
    across = (width_px / 2 - 0.5 - np.arange(width_px)) / focal[0]
    rises = (height_px / 2 - 0.5 - np.arange(height_px)) / focal[1]
    return ray_fan(np.arctan(across)), rises.astype(np.float32), focal


def scratch_for(lens: Lens) -> tuple[Array, Array, Array]:
    """Rows for the columns' rays, then each pixel's depth and packed colour."""
    size = len(lens[1]), lens[0].shape[1]
    return np.empty((4, size[1]), np.float32), np.empty(size, np.float32), np.empty(size, np.uint32)


@kernel
def photograph(
    state: Array,
    shapes: Array,
    vehicles: Array,
    scale: float,
    scenery: Scenery,
    lens: Lens,
    noise: Array,
    scratch: tuple[Array, Array, Array],
    images: Array,
) -> None:
    """`images` has one row of bytes an environment."""
    camera = vehicles[0].camera
    width = images.shape[1] // (3 * len(lens[1]))
    for i in range(len(state)):
        env = state[i]
        if env.phase == IDLE:
            continue
        x, y = rotate(camera.x_m, camera.y_m, env.cos, env.sin)
        eye = (env.x + x, env.y + y, camera.height_m)
        _paint_background(env, eye, scale, scenery, lens, scratch)
        for k in range(env.shape_count):
            _paint_shape(env, shapes[i, k], eye, width, lens, scratch)
        _develop(env, scratch[2], width, noise, images[i])


@kernel
def _pack(colour: Array, light: float) -> np.uint32:
    light = min(light, 1.0)
    return np.uint32(int(colour[0] * light) | int(colour[1] * light) << 8 | int(colour[2] * light) << 16)


@kernel
def _paint_background(
    env: Record, eye: tuple[float, float, float], scale: float, scenery: Scenery, lens: Lens, scratch: Lens
) -> None:
    fan, rises, _ = lens
    rays, depths, colours = scratch
    dx, dy, ranges, walls = rays[0], rays[1], rays[2], rays[3].view(np.uint32)
    sight = np.float32(SIGHT_M * scale)
    for column in range(len(ranges)):
        dx[column], dy[column] = rotate(fan[0, column], fan[1, column], env.cos, env.sin)
        ranges[column] = sight
    cast_at_scenery(scenery, eye[0], eye[1], dx, dy, ranges)
    for column in range(len(ranges)):
        walls[column] = _pack(env.wall, 1.0 - 0.9 * ranges[column] / sight)
        ranges[column] = ranges[column] * fan[0, column] if ranges[column] < sight else MISS
    for row in range(len(rises)):
        rise = rises[row]
        beyond = _pack(env.sky, 1.0 - 0.3 * rise) if rise > 0 else _pack(env.ground, 1.0 + 0.4 * rise)
        # A wall shows in this row if it is nearer than where the row's rays clear it or meet the ground.
        reach = np.float32(max(WALL_HEIGHT_M * scale - eye[2], 0.0) / rise if rise > 0 else eye[2] / -rise)
        ground = MISS if rise > 0 else reach
        for column in range(len(ranges)):
            shows = ranges[column] < reach
            colours[row, column] = walls[column] if shows else beyond
            depths[row, column] = ranges[column] if shows else ground


@kernel
def _paint_shape(
    env: Record, shape: Record, eye: tuple[float, float, float], width: int, lens: Lens, scratch: Lens
) -> None:
    fan, rises, focal = lens
    rays, depths, colours = scratch
    to_x, to_y = shape.x - eye[0], shape.y - eye[1]
    ahead, left = rotate(to_x, to_y, env.cos, -env.sin)
    bound = norm(shape.half_x, shape.half_y) if shape.kind == CUBE else shape.half_x
    if ahead < -bound:
        return
    near, far = max(ahead - bound, 1e-3), ahead + bound
    leftmost = (left + bound) / (near if left + bound > 0 else far)
    rightmost = (left - bound) / (near if left - bound < 0 else far)
    first, last = _pixels(leftmost, rightmost, focal[0], width)
    for column in range(first, last):
        dx, dy, cosine = rays[0, column], rays[1, column], fan[0, column]
        distance, normal_x, normal_y = _side_of(shape, to_x, to_y, dx, dy)
        if distance == MISS:
            continue
        depth = max(distance * cosine, 1e-3)
        top_m = min(shape.half_x, eye[2]) + shape.half_x if shape.kind == SPHERE else shape.height_m
        top, bottom = _pixels((top_m - eye[2]) / depth, -eye[2] / depth, focal[1], len(rises))
        light = _lit(env, normal_x, normal_y, 0.0)
        colour = _pack(shape.colour, light)
        for row in range(top, bottom):
            pixel_depth, pixel_colour = depth, colour
            if shape.kind == SPHERE or shape.kind == CONE:
                reach, light = _curved_surface(env, shape, to_x, to_y, eye[2], dx, dy, rises[row] * cosine)
                pixel_depth, pixel_colour = reach * cosine, _pack(shape.colour, light)
            elif shape.stripes_per_m:
                weave = eye[2] + rises[row] * depth + 0.7 * (eye[0] + dx * distance + eye[1] + dy * distance)
                pixel_colour = _pack(
                    shape.colour, light * (1.0 if math.floor(weave * shape.stripes_per_m) & 1 else 0.45)
                )
            if pixel_depth < depths[row, column]:
                depths[row, column], colours[row, column] = pixel_depth, pixel_colour


@kernel
def _pixels(high: float, low: float, focal_px: float, count: int) -> tuple[int, int]:
    """The range of pixels whose centres lie between two slopes."""
    middle = count / 2 - 0.5
    first, last = middle - high * focal_px, middle - low * focal_px
    return math.ceil(min(max(first, 0.0), count)), math.floor(min(max(last, -1.0), count - 1)) + 1


@kernel
def _side_of(shape: Record, to_x: float, to_y: float, dx: float, dy: float) -> tuple[float, float, float]:
    """Where a level ray meets the footprint, and the normal there."""
    if shape.kind != CUBE:
        distance = ray_to_disc(dx, dy, to_x, to_y, shape.half_x)
        return distance, (dx * distance - to_x) / shape.half_x, (dy * distance - to_y) / shape.half_x
    x, y = rotate(-to_x, -to_y, shape.cos, -shape.sin)
    local_dx, local_dy = rotate(dx, dy, shape.cos, -shape.sin)
    distance = ray_to_box(local_dx, local_dy, x, y, shape.half_x, shape.half_y)
    x, y = x + local_dx * distance, y + local_dy * distance
    on_end = abs(x) * shape.half_y > abs(y) * shape.half_x
    local = (math.copysign(1.0, x), 0.0) if on_end else (0.0, math.copysign(1.0, y))
    normal_x, normal_y = rotate(local[0], local[1], shape.cos, shape.sin)
    return distance, normal_x, normal_y


@kernel
def _curved_surface(
    env: Record, shape: Record, to_x: float, to_y: float, eye_m: float, dx: float, dy: float, slope: float
) -> tuple[float, float]:
    """The level distance at which a ray meets a sphere or a cone, and the light there.

    Both are x² + y² + taper z² = radius², about a sphere's centre or a cone's tip. A sphere floats
    with its equator level with the sensors, so that its footprint is what they see.
    """
    taper, radius, z = 1.0, shape.half_x, eye_m - min(shape.half_x, eye_m)
    if shape.kind == CONE:
        taper, radius, z = -((shape.half_x / shape.height_m) ** 2), 0.0, eye_m - shape.height_m
    square = 1.0 + taper * slope * slope
    half_linear = taper * slope * z - to_x * dx - to_y * dy
    constant = to_x * to_x + to_y * to_y + taper * z * z - radius * radius
    discriminant = half_linear * half_linear - square * constant
    if discriminant < 0:
        return math.inf, 0.0
    reach = (-half_linear - math.sqrt(discriminant)) / square
    x, y, z = dx * reach - to_x, dy * reach - to_y, z + slope * reach
    if reach <= 0 or (shape.kind == CONE and z > 0):
        return math.inf, 0.0
    per_length = 1.0 / math.sqrt(x * x + y * y + taper * taper * z * z + 1e-12)
    return reach, _lit(env, x * per_length, y * per_length, taper * z * per_length)


@kernel
def _lit(env: Record, normal_x: float, normal_y: float, normal_z: float) -> float:
    facing = normal_x * env.sun[0] + normal_y * env.sun[1] + normal_z * env.sun[2]
    return float(env.ambient + 0.1 * min(facing, 0.0) + (1.0 - env.ambient) * max(facing, 0.0))


@kernel
def _develop(env: Record, colours: Array, width: int, noise: Array, image: Array) -> None:
    """Unpack the colours, and add the sensor's noise."""
    for row in range(len(colours)):
        packed, line = colours[row], image[3 * width * row :]
        for column in range(width):
            line[3 * column] = packed[column]
            line[3 * column + 1] = packed[column] >> 8
            line[3 * column + 2] = packed[column] >> 16
    if env.image_noise:
        grain = noise[integer(env.noise, len(noise) - len(image)) :]
        gain = np.int16(env.image_noise * 256 / NOISE_UNIT)
        for k in range(len(image)):
            level = np.int16(np.int16(image[k]) + np.int16(np.int16(grain[k] * gain + 128) >> 8))
            image[k] = min(max(level, np.int16(0)), np.int16(255))
