"""What one FollowLine environment holds, and what all of them share."""

from dataclasses import dataclass

import numpy as np

from tiller.envs.core.episode import state_dtype
from tiller.envs.line.circuits import BLOCK
from tiller.envs.line.observation import HISTORY_SIZE
from tiller.envs.line.options import ROWS
from tiller.envs.line.reward import REWARD_TERMS
from tiller.envs.physics.kinematics import MOTION_FIELDS

STATE = state_dtype(
    len(REWARD_TERMS),
    *MOTION_FIELDS,
    *((name, float) for name in ("last_w", "line_width_m")),
    ("misreading", float),  # the chance that geometry gets a row wrong, as a camera does
    ("contrast", float),  # the line's, as the reader last found it
    ("look_seed", np.int64),
    *((name, np.int32) for name in ("first", "count")),  # of the circuit's points
    ("station", np.int32),  # the nearest of them
    ("spacing_m", float),
    ("past_station_m", float),
    ("progress_m", float),
    ("deviation_m", float),
    ("deviation_m_s", float),  # its integral over time
    ("found", np.float32, (len(ROWS) + 1,)),  # the line's offset in each row that is read, from far to near
    ("block", np.float32, (2, BLOCK + 1)),  # scratch: how far ahead and left some points are
    ("history", np.float32, (HISTORY_SIZE,)),
)


@dataclass(frozen=True)
class Rules:
    period_s: float
    substep_s: float
    line_width_m: float
    max_deviation_m: float
    success_speed_mps: float
    randomized: bool
    most_misreading: float
