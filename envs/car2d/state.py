"""What one Car2D environment holds. The road runs along x, with its centre line on y = 0."""

from dataclasses import dataclass

import numpy as np

from tiller.envs.car2d import belief
from tiller.envs.core.episode import state_dtype
from tiller.envs.core.jit import share_module

share_module(belief)

REWARD_TERMS = (
    *("distance", "collision", "off_road", "guidance"),
    *("time", "avoidance"),
    *("clearance", "stray"),
    "speed",
)
DISTANCE, COLLISION, OFF_ROAD, GUIDANCE, TIME, AVOIDANCE, CLEARANCE, STRAY, SPEED = range(len(REWARD_TERMS))
LESSON_TERMS = (4, 6, 8, 9)  # how many of the terms each lesson pays

MAX_ROWS = 5
MAX_PIECES = 3  # of one obstacle
HALF_ROAD_M = 0.6


@dataclass(frozen=True)
class Rules:
    world: int  # its place in `options.WORLDS`
    obstacle_share: float  # 0 leaves it to the world
    randomized: bool
    box2d: bool
    shortest_period_s: float
    longest_period_s: float


def _numbers(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, float) for name in names], align=True)


# This episode's car.
CAR = _numbers(
    *("mass", "motor_mps2", "top_mps", "rolling_mps2", "brake_mps2", "grip_mps2"),  # mass: 1 is nominal
    *("front_slip", "rear_slip"),  # each axle's slip angle, in rad for each m/s2 sideways
    *("delay_s", "lag_s", "steer_gain", "trim", "odometer_gain", "pitch_error_rad"),
)
ROW = np.dtype(
    [("front_x", float), ("back_x", float), ("ways", float, (2, 2))],  # spans of y for the car's centre
    align=True,
)

STATE = state_dtype(
    len(REWARD_TERMS),
    *((name, float) for name in ("cos", "sin", "speed", "steer", "period_s", "deadline_s")),
    *((name, float) for name in ("start_y", "finish_x", "least_clearance_m")),
    ("slack_m", float),  # the car can move this far before it needs another look for obstacles
    *((name, np.int32) for name in ("lesson", "shape_count", "row_count", "row", "rows_avoided")),
    ("open", np.bool_),
    ("touching_row", np.bool_),  # whether the car has touched the row that it is passing
    ("rows", ROW, (MAX_ROWS,)),
    ("car", CAR),
    ("look_seed", np.int64),
    ("belief", belief.BELIEF),
)
