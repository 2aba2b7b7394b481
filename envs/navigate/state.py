"""What one Navigate environment holds, and what all of them share."""

from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array
from tiller.envs.core.episode import state_dtype
from tiller.envs.physics.hull import WATER
from tiller.envs.physics.kinematics import MOTION_FIELDS

REWARD_TERMS = ("termination", "position", "velocity", "progress", "turning", "clearance")
TERMINATION, POSITION, VELOCITY, PROGRESS, TURNING, CLEARANCE = range(len(REWARD_TERMS))
NO_TRIP = -1  # the episode is on open ground, away from the site

Trips = tuple[Array, Array, Array]  # a site's starts, goals and guides

STATE = state_dtype(
    len(REWARD_TERMS),
    *MOTION_FIELDS,
    *((name, float) for name in ("goal_x", "goal_y", "goal_radius_m")),
    *((name, float) for name in ("aim_x", "aim_y")),  # where the policy is told that the goal is
    *((name, float) for name in ("leg_x", "leg_y")),  # where this leg began
    ("to_goal_m", float),  # by the trip's guide if it has one, or else straight
    ("slack_m", float),  # the vehicle can move this far before contact needs another look
    ("period_s", float),
    ("deadline_s", float),
    ("turned_rad", float),
    ("straight_m", float),  # from where each leg began to where it arrived
    ("set_off_s", float),  # when the vehicle had moved 0.1 m, which starts the BARN clock
    ("drift_mps", float),  # the top speed of a shape
    ("clock_s", float),  # of the timed walkers, at the episode's start
    ("trip", np.int32),
    ("leg", np.int32),
    ("kind", np.int32),  # of place, in a world that has several
    # The shapes are obstacles, then simulated people, then timed walkers.
    *((name, np.int32) for name in ("obstacle_count", "people_count", "shape_count")),
    ("bounds", float, (4,)),  # left, bottom, right and top of where shapes may be
    # This episode's sensors.
    *((name, float) for name in ("range_noise_m", "dropout", "too_close")),
    *((name, float) for name in ("speed_scale", "turn_scale", "odometry_noise", "staleness")),
    *((name, float) for name in ("sensed_v", "sensed_w")),
    *((name, np.float32, (3,)) for name in ("sky", "ground", "wall", "sun")),
    ("ambient", np.float32),
    ("image_noise", np.float32),  # in grey levels
    ("water", WATER),
)


@dataclass(frozen=True)
class Rules:
    """The numbers that kernels need of a world, in the vehicle's metres and seconds."""

    length_scale: float
    time_scale: float
    goal_radius_m: float
    leg_time_s: float
    water: bool
    mujoco: bool
    randomized: bool
    shortest_period_s: float
    longest_period_s: float
    spread: float  # of the drive and the sensors round the vehicle file's figures, from 0 to 1
    width_m: float = 0.0  # of a room
    length_m: float = 0.0
    obstacles: int = 0
    irregular: bool = False
    drifting: float = 0.0  # the share of episodes
    drifters: int = 0  # obstacles that only those episodes have
    people: int = 0  # in every episode
    own_people: bool = False  # the world draws how many
    open_ground: float = 0.0  # the share of episodes
    weather: bool = False  # wind, current, waves and GPS error, as on the lake
    wind_mps: float = 0.0
    current_mps: float = 0.0
    shortest_leg_m: float = 0.0
    longest_leg_m: float = 0.0
    graded: bool = False
    looped: bool = False  # timed walkers repeat their walks
