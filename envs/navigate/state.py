"""What one Navigate environment holds."""

import numpy as np

from tiller.envs.core.episode import state_dtype
from tiller.envs.physics.hull import WATER
from tiller.envs.physics.kinematics import MOTION_FIELDS

REWARD_TERMS = ("termination", "position", "velocity", "progress", "turning")
TERMINATION, POSITION, VELOCITY, PROGRESS, TURNING = range(len(REWARD_TERMS))

STATE = state_dtype(
    len(REWARD_TERMS),
    *MOTION_FIELDS,
    *((name, float) for name in ("goal_x", "goal_y")),
    ("to_goal_m", float),  # by the trip's guide if it has one, or else straight
    ("slack_m", float),  # the vehicle can move this far before contact needs another look
    ("period_s", float),
    ("deadline_s", float),
    ("turned_rad", float),
    ("straight_m", float),  # from the start through every goal
    ("set_off_s", float),  # when the vehicle had moved 0.1 m, which starts the BARN clock
    ("drift_mps", float),  # the top speed of a shape
    ("trip", np.int32),
    ("leg", np.int32),
    ("shape_count", np.int32),
    ("bounds", float, (4,)),  # left, bottom, right and top of where shapes may be
    *((name, np.float32, (3,)) for name in ("sky", "ground", "wall", "sun")),
    ("ambient", np.float32),
    ("image_noise", np.float32),  # in grey levels
    ("water", WATER),
)
