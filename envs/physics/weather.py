"""Open water: a current, wind with gusts, the waves that it raises, and a GPS whose error wanders."""

import math

import numpy as np

from tiller.envs.core.arrays import Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import normal, uniform
from tiller.envs.physics.geometry import norm

AIR_KG_PER_M3 = 1.225
FREEBOARD_SHARE = 0.2  # of the beam, for a hull that gives no areas
WINDAGE_SPREAD = 0.3
MAX_WIND_ARM_SHARE = 0.1  # of the length: the wind's push is this far ahead of the centre, or behind it
GUST_SHARE, GUST_S = 0.2, 4.0  # the deviation of the wind over its mean, and how long a gust lasts
TILT_RAD_PER_MPS = math.radians(0.5)  # of wind: how far the waves roll and pitch a small boat
WAVE_PERIODS_S = (1.0, 2.5)
GPS_ERROR_M = 1.5  # its root mean square
GPS_WANDER_S, GPS_SMOOTHING_S = 60.0, 15.0  # how long an error lasts, and the lag that keeps it from jumping
# Of each axis before that lag, which takes some away.
GPS_DEVIATION_M = GPS_ERROR_M * math.sqrt((1 + GPS_SMOOTHING_S / GPS_WANDER_S) / 2)

# Vectors are in the world's frame.
WEATHER = np.dtype(
    [
        *((name, float, (2,)) for name in ("mean_wind", "gps_error", "gps_trend")),
        *((name, float, (2,)) for name in ("tilt_rad", "wave_radps", "wave_phase")),  # for pitch and roll
        ("slope", float, (2,)),  # of the deck, upward ahead and to the left
    ],
    align=True,
)


@kernel
def draw_weather(water: Record, vehicle: Record, stream: Record, wind_mps: float, current_mps: float) -> None:
    """Up to this wind and current, each from anywhere."""
    weather, hull = water.weather, vehicle.hull
    for vector, top_mps in ((weather.mean_wind, wind_mps), (water.current, current_mps)):
        speed, direction = uniform(stream, 0, top_mps), uniform(stream, -math.pi, math.pi)
        vector[0], vector[1] = speed * math.cos(direction), speed * math.sin(direction)
    freeboard_m = FREEBOARD_SHARE * vehicle.width_m
    areas_m2 = (
        hull.front_area_m2 or freeboard_m * vehicle.width_m,
        hull.side_area_m2 or freeboard_m * vehicle.length_m,
    )
    for axis in range(2):
        water.windage[axis] = (
            AIR_KG_PER_M3 / 2 * areas_m2[axis] * (1 + WINDAGE_SPREAD * uniform(stream, -1, 1))
        )
        water.wind[axis] = weather.mean_wind[axis]
        weather.gps_trend[axis] = weather.gps_error[axis] = GPS_ERROR_M / math.sqrt(2) * normal(stream)
        weather.tilt_rad[axis] = (
            TILT_RAD_PER_MPS * norm(weather.mean_wind[0], weather.mean_wind[1]) * uniform(stream, 0.5, 1)
        )
        weather.wave_radps[axis] = math.tau / uniform(stream, WAVE_PERIODS_S[0], WAVE_PERIODS_S[1])
        weather.wave_phase[axis] = uniform(stream, 0, math.tau)
    water.windage[2] = water.windage[1] * MAX_WIND_ARM_SHARE * vehicle.length_m * uniform(stream, -1, 1)


@kernel
def _wander(value: float, deviation: float, memory_s: float, step_s: float, stream: Record) -> float:
    """One step of an Ornstein-Uhlenbeck process about zero."""
    kept = math.exp(-step_s / memory_s)
    return kept * value + deviation * math.sqrt(1 - kept * kept) * normal(stream)


@kernel
def step_weather(water: Record, stream: Record, step_s: float) -> None:
    weather = water.weather
    gust_mps = GUST_SHARE * norm(weather.mean_wind[0], weather.mean_wind[1])
    for axis in range(2):
        mean = weather.mean_wind[axis]
        water.wind[axis] = mean + _wander(water.wind[axis] - mean, gust_mps, GUST_S, step_s, stream)
        weather.gps_trend[axis] = _wander(
            weather.gps_trend[axis], GPS_DEVIATION_M, GPS_WANDER_S, step_s, stream
        )
        weather.gps_error[axis] += (
            (weather.gps_trend[axis] - weather.gps_error[axis]) * step_s / GPS_SMOOTHING_S
        )
        weather.wave_phase[axis] += weather.wave_radps[axis] * step_s
        weather.slope[axis] = weather.tilt_rad[axis] * math.sin(weather.wave_phase[axis])
