"""The solids that an episode scatters over its room, still or adrift."""

import math

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import bits, integer, uniform
from tiller.envs.physics.geometry import rotate
from tiller.envs.physics.shapes import CUBE, CYLINDER, KINDS, point_to_shape

# In the boat's metres.
MIN_HALF_WIDTH_M, MAX_HALF_WIDTH_M = 0.12, 0.35
START_CLEARANCE_M, GOAL_CLEARANCE_M = 0.5, 0.4
FIXED_LAYOUT_INSET_M = 1.5  # clears every start and goal

MAX_DRIFT_SHARE = 0.5  # of the vehicle's top speed
MAX_PLACINGS = 1000

# Concave outlines within a square of half-width 1. A part is its kind, x, y, half-sides and yaw.
PARTS = 3
_BOX, _POST = float(CUBE), float(CYLINDER)
OUTLINES = (
    (
        (_BOX, 0.0, -0.75, 1.0, 0.25, 0.0),
        (_BOX, -0.75, 0.0, 0.25, 1.0, 0.0),
        (_BOX, 0.75, 0.0, 0.25, 1.0, 0.0),
    ),
    ((_BOX, 0.0, -0.7, 1.0, 0.3, 0.0), (_BOX, -0.7, 0.0, 0.3, 1.0, 0.0), (_POST, 0.6, -0.6, 0.4, 0.4, 0.0)),
    ((_BOX, 0.0, 0.0, 1.0, 0.18, 0.0), (_BOX, 0.0, 0.0, 1.0, 0.18, 1.05), (_BOX, 0.0, 0.0, 1.0, 0.18, 2.1)),
    (
        (_POST, -0.5, -0.45, 0.5, 0.5, 0.0),
        (_POST, 0.45, -0.35, 0.55, 0.55, 0.0),
        (_POST, -0.3, 0.5, 0.5, 0.5, 0.0),
    ),
    ((_BOX, 0.0, 0.7, 1.0, 0.3, 0.0), (_BOX, 0.0, 0.0, 0.22, 1.0, 0.0), (_POST, 0.0, -0.55, 0.45, 0.45, 0.0)),
)


@kernel
def scatter(env: Record, shapes: Array, fixed: Array, vehicle: Record, rules: Record, count: int) -> None:
    """The world's fixed obstacles, and then this many drawn afresh."""
    stream, scale, bounds = env.layout, rules.length_scale, env.bounds
    if uniform(stream, 0, 1) < rules.drifting:
        env.drift_mps = MAX_DRIFT_SHARE * vehicle.max_speed_mps
        count += rules.drifters
    for k in range(len(fixed)):
        shapes[k] = fixed[k]
        if env.drift_mps:
            _set_adrift(shapes[k : k + 1], stream, env.drift_mps)
    env.obstacle_count = len(fixed)
    inset = 0.0 if rules.randomized else FIXED_LAYOUT_INSET_M * scale
    for _ in range(count):
        parts = shapes[env.obstacle_count : env.obstacle_count + (PARTS if rules.irregular else 1)]
        _form(parts, stream, scale)
        for _ in range(MAX_PLACINGS):
            x, y = (
                uniform(stream, bounds[0], bounds[2]),
                uniform(stream, bounds[1] + inset, bounds[3] - inset),
            )
            if not rules.randomized or _clears_ends(env, parts, x, y, scale):
                break
        for k in range(len(parts)):
            parts[k].x, parts[k].y = parts[k].x + x, parts[k].y + y
        _set_adrift(parts, stream, env.drift_mps)
        env.obstacle_count += len(parts)


@kernel
def _set_adrift(parts: Array, stream: Record, top_mps: float) -> None:
    speed, direction = uniform(stream, 0, top_mps), uniform(stream, -math.pi, math.pi)
    for k in range(len(parts)):
        part = parts[k]
        part.vx, part.vy, part.attached = speed * math.cos(direction), speed * math.sin(direction), k > 0


@kernel
def _form(parts: Array, stream: Record, scale: float) -> None:
    """One obstacle about the origin: a plain solid, or several parts of an irregular one."""
    half = scale * uniform(stream, MIN_HALF_WIDTH_M, MAX_HALF_WIDTH_M)
    yaw = uniform(stream, -math.pi, math.pi)
    outline = OUTLINES[integer(stream, len(OUTLINES))]
    for k in range(len(parts)):
        part = parts[k]
        kind, x, y, half_x, half_y, turn = float(integer(stream, KINDS)), 0.0, 0.0, 1.0, 1.0, 0.0
        part.stripes_per_m = 0.0
        if len(parts) > 1:
            kind, x, y, half_x, half_y, turn = outline[k]
            part.stripes_per_m = uniform(stream, 5, 20) / scale
        part.kind, part.half_x, part.half_y = int(kind), half * half_x, half * half_y
        part.cos, part.sin = math.cos(yaw + turn), math.sin(yaw + turn)
        part.x, part.y = rotate(half * x, half * y, math.cos(yaw), math.sin(yaw)) if x or y else (0.0, 0.0)
        part.height_m = scale * uniform(stream, 0.25, 0.8)
        colour = bits(stream)
        for channel in range(3):
            part.colour[channel] = (int(colour >> 8) >> (8 * channel)) & 255


@kernel
def _clears_ends(env: Record, parts: Array, x: float, y: float, scale: float) -> bool:
    for k in range(len(parts)):
        if point_to_shape(parts[k], env.x - x, env.y - y) < START_CLEARANCE_M * scale:
            return False
        if point_to_shape(parts[k], env.goal_x - x, env.goal_y - y) < GOAL_CLEARANCE_M * scale:
            return False
    return True
