"""A boat in water: Fossen's three degrees of freedom, with thruster lag, delays, a current and wind."""

import math

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel, share
from tiller.envs.core.rng import normal, uniform
from tiller.envs.physics.geometry import norm, rotate
from tiller.envs.physics.tracking import TRACKER, track
from tiller.envs.physics.vessel import AXES, damped, step_speeds, thrust_share
from tiller.envs.physics.weather import WEATHER
from tiller.envs.vehicles import MAX_THRUSTERS

STEP_S = 0.05  # of the physics, the speed estimates and the tracking controller
SPREAD = 0.3
MIN_DELAY_S, MAX_DELAY_S = 0.1, 0.3
MAX_CURRENT_MPS = 0.03  # in a pool; weather.py draws what open water has
ESTIMATE_DELAY_STEPS = 3
SPEED_NOISE_MPS = 0.01
TURN_NOISE_RADPS = 0.005

WATER = np.dtype(
    [
        *((name, float, (AXES,)) for name in ("mass", "linear_drag", "quadratic_drag")),
        ("strength", float, (MAX_THRUSTERS,)),  # over the nominal thrust
        ("current", float, (2,)),  # in the world's frame
        ("wind", float, (2,)),  # likewise, with its present gust
        ("windage", float, (AXES,)),  # force on each axis, over the square of the wind that the boat feels
        ("delay_s", float),
        ("thrust", float, (MAX_THRUSTERS,)),  # shares of full ahead, after their lag
        ("through_water", float, (AXES,)),  # surge, sway and yaw rate
        ("over_ground", float, (ESTIMATE_DELAY_STEPS, AXES)),  # the latest few
        ("estimate", float, (AXES,)),
        ("ticks", np.int64),
        ("tracker", TRACKER),
        ("weather", WEATHER),
    ],
    align=True,
)

share(damped, step_speeds, thrust_share, track)


@kernel
def draw_boat(water: Record, hull: Record, stream: Record, spread: float) -> None:
    """Draw a boat and its water into a zeroed record. It starts adrift, with its thrusters off."""
    rigid = (hull.mass_kg, hull.mass_kg, hull.yaw_inertia_kgm2)
    nominal = (hull.surge, hull.sway, hull.yaw)
    for axis in range(AXES):
        added = nominal[axis].mass_kg - rigid[axis]
        water.mass[axis] = rigid[axis] + added * uniform(stream, 1 - spread, 1 + spread)
        water.linear_drag[axis] = nominal[axis].drag_ns_per_m * uniform(stream, 1 - spread, 1 + spread)
        water.quadratic_drag[axis] = nominal[axis].drag_ns2_per_m2 * uniform(stream, 1 - spread, 1 + spread)
    for thruster in range(hull.thruster_count):
        water.strength[thruster] = uniform(stream, 1 - spread, 1 + spread)
    share_drawn = spread / SPREAD
    water.delay_s = (
        MIN_DELAY_S + MAX_DELAY_S + share_drawn * uniform(stream, -1, 1) * (MAX_DELAY_S - MIN_DELAY_S)
    ) / 2
    speed, direction = share_drawn * uniform(stream, 0, MAX_CURRENT_MPS), uniform(stream, -math.pi, math.pi)
    water.current[0], water.current[1] = speed * math.cos(direction), speed * math.sin(direction)


@kernel
def step_hull(
    water: Record, hull: Record, layout: Array, duty: Array, cos: float, sin: float, step_s: float
) -> tuple[float, float, float]:
    """One step under these duties, at this heading. Returns surge, sway and yaw rate over the ground."""
    surge_n = sway_n = yaw_nm = 0.0
    catch_up = step_s / (hull.thruster_lag_s + step_s / 2)
    for thruster in range(hull.thruster_count):
        wanted = thrust_share(duty[thruster], hull.astern_share)
        water.thrust[thruster] += (wanted - water.thrust[thruster]) * min(catch_up, 1.0)
        thrust = water.thrust[thruster] * water.strength[thruster]
        surge_n += layout[0, thruster] * thrust
        sway_n += layout[1, thruster] * thrust
        yaw_nm += layout[2, thruster] * thrust
    speeds = water.through_water
    ahead, left = rotate(water.current[0], water.current[1], cos, -sin)
    if water.windage[0]:
        wind_ahead, wind_left = rotate(water.wind[0], water.wind[1], cos, -sin)
        wind_ahead, wind_left = wind_ahead - speeds[0] - ahead, wind_left - speeds[1] - left
        felt_mps = norm(wind_ahead, wind_left)
        surge_n += water.windage[0] * felt_mps * wind_ahead
        sway_n += water.windage[1] * felt_mps * wind_left
        yaw_nm += water.windage[2] * felt_mps * wind_left
    speeds[0], speeds[1], speeds[2] = step_speeds(
        speeds, (surge_n, sway_n, yaw_nm), water.mass, water.linear_drag, water.quadratic_drag, step_s
    )
    return speeds[0] + ahead, speeds[1] + left, speeds[2]


@kernel
def step_boat(
    water: Record,
    hull: Record,
    gains: Record,
    command: tuple[float, float],
    cos: float,
    sin: float,
    step_s: float,
    stream: Record,
    noise: float,
) -> tuple[float, float, float]:
    """One step of the controller and the boat. Returns surge, sway and yaw rate over the ground."""
    oldest, estimate = water.ticks % ESTIMATE_DELAY_STEPS, water.estimate
    deviations = (SPEED_NOISE_MPS, SPEED_NOISE_MPS, TURN_NOISE_RADPS)
    for axis in range(AXES):
        estimate[axis] = water.over_ground[oldest, axis] + noise * deviations[axis] * normal(stream)
    track(water.tracker, gains, command[0], command[1], (estimate[0], estimate[1], estimate[2]), step_s)
    speeds = step_hull(water, hull, gains.layout, water.tracker.duty, cos, sin, step_s)
    for axis in range(AXES):
        water.over_ground[oldest, axis] = speeds[axis]
    water.ticks += 1
    return speeds
