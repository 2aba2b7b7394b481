"""An episode's drive and sensors, drawn round the vehicle file's figures."""

import math

from tiller.envs.core.arrays import Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import normal, uniform
from tiller.envs.navigate.options import EXTRA_DELAY_S, EXTRA_LAG_S, EXTRA_SLIP_S, SPEED_GAINS, TURN_GAINS

# The shares of episodes with at most a fifth of the extra delay. With all of it, no crowd can be dodged.
PROMPT_SHARE, PROMPT_AMONG_PEOPLE = 0.5, 0.8
ACCELERATIONS, TURN_ACCELERATIONS = (0.55, 1.4), (0.25, 1.4)
SLOWEST_START_S = 0.8  # to top speed, for a vehicle that states no limit
TRIM_SD = 0.03
NOISIEST_LIDAR, MOST_DROPOUT = 3.0, 0.35
ODOMETRY_ERROR, ODOMETRY_NOISE = 0.08, 0.015
MOST_STALENESS = 0.5  # the share of a velocity reading that is the last period's


@kernel
def vary_vehicle(env: Record, vehicle: Record, nominal: Record, rules: Record) -> None:
    env.drive, env.speed_scale, env.turn_scale, env.too_close = nominal, 1.0, 1.0, -math.inf
    if rules.randomized:
        env.range_noise_m, env.dropout = vehicle.lidar.noise_m, vehicle.lidar.dropout
    if not rules.spread:
        return
    drive, stream = env.drive, env.physics
    prompt = uniform(stream, 0, 1) < (PROMPT_AMONG_PEOPLE if env.people_count else PROMPT_SHARE)
    extra_s = rules.spread * EXTRA_DELAY_S * (0.2 if prompt else 1.0)
    drive.delay_s = uniform(stream, (1 - rules.spread) * drive.delay_s, drive.delay_s + extra_s)
    # The rest stray together, so that many episodes stay near the file.
    far = rules.spread * min(uniform(stream, 0, 1.5), 1.0)
    lag_s = far * EXTRA_LAG_S * uniform(stream, 0, 1) ** 2
    drive.lag_s = drive.lag_s * _factor(stream, (0.0, 1.5), far) + lag_s
    drive.turn_lag_s = drive.turn_lag_s * _factor(stream, (0.0, 1.5), far) + lag_s * uniform(stream, 0.3, 1)
    drive.speed_gain *= _factor(stream, SPEED_GAINS, far)
    drive.turn_gain *= _factor(stream, TURN_GAINS, far)
    drive.slip_s = drive.slip_s * _factor(stream, (0.0, 2.0), far) + far * uniform(stream, 0, EXTRA_SLIP_S)
    drive.trim = far * TRIM_SD * normal(stream) if drive.wheel_arm_m else 0.0
    start_s = far * uniform(stream, 0, SLOWEST_START_S)
    drive.accel_mps2 = (
        vehicle.max_accel_mps2 * _factor(stream, ACCELERATIONS, far) or vehicle.max_speed_mps / start_s
    )
    drive.turn_accel_radps2 = (
        vehicle.max_turn_accel_radps2 * _factor(stream, TURN_ACCELERATIONS, far)
        or 2 * vehicle.max_turn_radps / start_s
    )
    env.range_noise_m *= _factor(stream, (0.0, NOISIEST_LIDAR), far)
    env.dropout = max(env.dropout, far * MOST_DROPOUT * uniform(stream, 0, 1) ** 4)
    env.too_close = math.nan if uniform(stream, 0, 1) < far / 2 else -math.inf  # many lidars report nothing
    env.speed_scale += far * uniform(stream, -ODOMETRY_ERROR, ODOMETRY_ERROR)
    env.turn_scale += far * uniform(stream, -ODOMETRY_ERROR, ODOMETRY_ERROR)
    env.odometry_noise = far * ODOMETRY_NOISE * uniform(stream, 0, 1) ** 2
    env.staleness = far * MOST_STALENESS * uniform(stream, 0, 1) ** 2


@kernel
def _factor(stream: Record, span: tuple[float, float], far: float) -> float:
    return 1 + far * (uniform(stream, span[0], span[1]) - 1)
