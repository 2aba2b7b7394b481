"""The infrared rangers, the short cut past the camera, and from either path, the observation."""

import math

import numpy as np

from tiller.envs.car2d.belief import Sighting, perceive, write_state
from tiller.envs.car2d.options import SIGHT_M
from tiller.envs.car2d.state import HALF_ROAD_M
from tiller.envs.car2d.vision import EDGE_SIGHT_M, MIN_EDGE_RAYS
from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.episode import IDLE
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import normal, uniform
from tiller.envs.physics.geometry import MISS, rotate
from tiller.envs.physics.shapes import cast_at_shapes

BEYOND_SIGHT_M = 0.6  # a shape whose centre is further out than this shows no part
INFRARED_NOISE = 0.02  # as a share of the range
RANGE_NOISE = 0.01
PITCH_NOISE_RAD = 0.002  # about a third of a pixel
EDGE_HEADING_NOISE_RAD = 0.01
EDGE_NOISE_M = 0.005
EDGE_LOSS = 0.05  # the share of frames in which an edge is missed


@kernel
def read_infrared(
    env: Record, shapes: Array, rangers: Record, noisy: bool, rays: Array
) -> tuple[float, float]:
    """Left and right, and infinite with no return. As on a Sharp ranger, what is too near looks far."""
    for side in range(2):
        sign, ranges = 1 - 2 * side, rays[2, side : side + 1]
        x, y = rotate(rangers.x_m, sign * rangers.y_m, env.cos, env.sin)
        yaw = sign * rangers.yaw_rad
        rays[0, 0], rays[1, 0] = rotate(math.cos(yaw), math.sin(yaw), env.cos, env.sin)
        ranges[0] = MISS
        cast_at_shapes(shapes, env.x + x, env.y + y, rays[0], rays[1], ranges)
        distance = max(ranges[0], rangers.min_range_m**2 / ranges[0])
        distance *= 1.0 + (INFRARED_NOISE * normal(env.noise) if noisy else 0.0)
        ranges[0] = distance if distance < rangers.range_m else MISS
    return float(rays[2, 0]), float(rays[2, 1])


@kernel
def _shapes_in_reach(env: Record, shapes: Array, scale: float) -> tuple[int, int]:
    """Shapes are stored in the order of their rows."""
    first, last = 0, env.shape_count
    while first < last and shapes[first].x < env.x - scale:
        first += 1
    while last > first and shapes[last - 1].x > env.x + (SIGHT_M + BEYOND_SIGHT_M) * scale:
        last -= 1
    return first, last


@kernel
def _scan(
    env: Record, shapes: Array, camera: Record, scale: float, noisy: bool, fan: Array, rays: Array
) -> Sighting:
    """What `FloorScanner` would find in the frame: the sighting, with the ranges in `rays[2]`."""
    dx, dy, ranges = rays[0], rays[1], rays[2]
    cos, sin = np.float32(env.cos), np.float32(env.sin)
    for ray in range(len(ranges)):
        dx[ray], dy[ray] = rotate(fan[0, ray], fan[1, ray], cos, sin)  # type: ignore[arg-type]
        ranges[ray] = MISS
    x, y = rotate(camera.x_m, camera.y_m, env.cos, env.sin)
    cast_at_shapes(shapes, env.x + x, env.y + y, dx, dy, ranges)
    left = _edge(env, HALF_ROAD_M * scale, env.y + y, scale, noisy, dy, ranges)
    right = _edge(env, -HALF_ROAD_M * scale, env.y + y, scale, noisy, dy, ranges)
    # A camera that is pitched wrongly misjudges a range in proportion to its square.
    stretch = env.car.pitch_error_rad / camera.height_m
    if noisy:
        jolt = PITCH_NOISE_RAD * normal(env.noise) / camera.height_m
        for ray in range(len(ranges)):
            if ranges[ray] < 2 * SIGHT_M * scale:
                ranges[ray] *= 1.0 + (stretch + jolt) * ranges[ray] + RANGE_NOISE * normal(env.noise)
    if math.isnan(left) and math.isnan(right):
        return math.nan, left, right
    # It also splays parallel lines, which cancels only when both are in view.
    splay_m = right if math.isnan(left) else left if math.isnan(right) else (left + right) / 2
    noise = EDGE_HEADING_NOISE_RAD * normal(env.noise) if noisy else 0.0
    return env.heading - stretch * splay_m + noise, left, right


@kernel
def _edge(
    env: Record, edge_y: float, lens_y: float, scale: float, noisy: bool, dy: Array, ranges: Array
) -> float:
    """An edge's place to the car's left, or NaN if too few rays reach it."""
    if env.open:
        return math.nan
    sign, across_m = np.float32(math.copysign(1.0, edge_y)), np.float32(abs(edge_y - lens_y))
    sight_m, reaching = np.float32(EDGE_SIGHT_M * scale), 0
    for ray in range(len(ranges)):
        reaching += min(ranges[ray], sight_m) * dy[ray] * sign > across_m
    if reaching < MIN_EDGE_RAYS or (noisy and uniform(env.noise, 0, 1) < EDGE_LOSS):
        return math.nan
    return float(edge_y - env.y + (EDGE_NOISE_M * scale * normal(env.noise) if noisy else 0.0))


@kernel
def sense(
    state: Array,
    shapes: Array,
    vehicles: Array,
    scales: Array,
    believed: tuple[Array, Array],
    noisy: bool,
    fan: Array,
    scans: tuple[Array, Array],
    rays: Array,
    matrices: Array,
    states: Array,
) -> None:
    """`scans` has each environment's ranges and sighting from its frame, or is empty for the short cut.

    `believed` is the vehicle that the policy takes itself to drive, and that one's scale.
    """
    vehicle, scale, trained, trained_scale = vehicles[0], scales[0], believed[0][0], believed[1][0]
    for i in range(len(state)):
        env = state[i]
        if env.phase == IDLE:
            continue
        first, last = _shapes_in_reach(env, shapes[i], scale.length)
        near = shapes[i, first:last]
        infrared = read_infrared(env, near, vehicle.rangers, noisy, rays)
        if len(scans[0]):
            ranges, sighting = scans[0][i], (scans[1][i, 0], scans[1][i, 1], scans[1][i, 2])
        else:
            ranges, sighting = rays[2], _scan(env, near, vehicle.camera, scale.length, noisy, fan, rays)
        perceive(
            env.belief, trained, trained_scale, (fan, ranges, sighting), infrared, env.period_s, matrices[i]
        )
        write_state(env.belief, trained, trained_scale, env.command, env.period_s, states[i])


@kernel
def infrared_of(
    state: Array, shapes: Array, vehicles: Array, noisy: bool, rays: Array
) -> tuple[float, float]:
    return read_infrared(state[0], shapes[: state[0].shape_count], vehicles[0].rangers, noisy, rays)
