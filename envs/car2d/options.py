"""Car2D's settings, and the scales that fit its worlds to a vehicle."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array
from tiller.envs.core.randomization import scaled_ranges
from tiller.envs.interface import Channel, Input, Options
from tiller.envs.vehicles import MIN_PERIOD_S, Vehicle, camera_of, rangers_of

WORLDS = ("mixed", "single", "multiple", "irregular", "open", "gap")
AHEAD, BESIDE, OFF_ROAD = range(3)  # the matrix's channels
STEERING, THROTTLE, BRAKE = range(3)  # a command's channels
STRIPS = 64
STATE_SIZE = 9
# Places in the state, after the last command's channels.
STATE_SPEED, STATE_HEADING, STATE_OFFSET, STATE_TURN, STATE_EDGE, STATE_PERIOD = range(3, STATE_SIZE)
MIRROR_SIGNS = {"state": (-1, 1, 1, 1, -1, -1, -1, 1, 1), "action": (-1, 1, 1)}
DEFLECTIONS = 36
MAX_HEADING_RAD = math.pi / 2

# The car for which every size, time and speed in this package is given.
CAR_LENGTH_M = 0.26
CAR_WIDTH_M = 0.2
CAR_TURN_RADIUS_M = 0.3
CAR_SPEED_MPS = 1.2

STRIP_M = 0.025
SIGHT_M = 2.0
HOME_M = 0.6  # how far from the starting line a drive in the open may end

# How far randomization moves the Box2D car's figures, as shares. The fast physics cover more than it does.
DELAY_SPREAD, LAG_SPREAD = 0.6, 0.4
FAST_SPREAD = 1.3


@dataclass(frozen=True)
class Car2DOptions(Options):
    task: ClassVar[str] = "car2d"
    judged_on: ClassVar[dict[str, Any]] = {"world": "multiple", "physics": "full"}
    # Steer is a share of the lock, and the rangers' returns are placed by the trained mounting.
    vehicle_scales: ClassVar[tuple[str, ...]] = (
        *Options.vehicle_scales,
        *("steering_lock_deg", "wheelbase_m"),
        *("rangers.range_m", "rangers.x_m", "rangers.y_m", "rangers.yaw_deg"),
    )

    world: str = "mixed"
    """single, multiple, irregular, open, gap, or mixed, which is for training."""
    vehicle: str = "picar"
    """picar, or a TOML file with a camera and rangers."""
    perception: Literal["geometry", "camera"] = "geometry"
    """Build the matrix by a short cut from the geometry, or from rendered frames as the vehicle does."""
    obstacle_share: Annotated[float, Field(gt=0, le=1)] | None = None
    """In place of the world's obstacles, one box that takes this share of the road's width."""
    distance_reward: float = 0.5
    """For each metre along the road."""
    collision_penalty: float = 3.0
    """For contact."""
    off_road_penalty: float = 3.0
    """For leaving the road, or for ending too far from the starting line in the open."""
    time_penalty: float = 0.1
    """For each second."""
    avoidance_reward: float = 1.0
    """For each row passed without contact, and again for success."""
    speed_reward: float = 0.05
    """For each second of throttle, once a row has been avoided."""
    guidance_reward: float = 2.0
    """Not in the paper: for each metre sideways towards a way through the row in sight."""
    clearance_penalty: float = 2.0
    """Not in the paper: for each metre driven with no clearance, falling to nothing at 8 cm."""
    stray_penalty: float = 0.5
    """Not in the paper: in the open, for each metre driven, times the metres from the starting line."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.world not in WORLDS:
            raise UserError(f"Car2D has no world {self.world!r}; it has {', '.join(WORLDS)}")
        if self.obstacle_share and self.world == "open":
            raise UserError("obstacle_share is a share of the road, and the world open has none")

    def inputs(self, vehicle: Vehicle) -> dict[str, Input]:
        camera_of(vehicle)
        rangers_of(vehicle)
        matrix = "obstacles ahead, obstacles alongside and off-road, in strips from right to left"
        state = "the last action, wheel speed, heading, offset, turn, whether an edge is known, the period"
        return {
            "matrix": Input(shape=(3, STRIPS), low=0, meaning=matrix),
            "state": Input(shape=(STATE_SIZE,), low=-2, high=2, meaning=state),
        }

    def channels(self, vehicle: Vehicle) -> tuple[Channel, ...]:
        return (
            Channel(name="heading", unit="rad", low=-MAX_HEADING_RAD, high=MAX_HEADING_RAD),
            Channel(name="throttle", unit="", low=0, high=1),
            Channel(name="brake", unit="", low=0, high=1),
        )

    def choices(self, vehicle: Vehicle) -> tuple[tuple[float, ...], ...]:
        """At index turn * 4 + 2 * gas + brake. Turn 0 is neither, then come the left ones, then the right."""
        left = [MAX_HEADING_RAD * (k + 1) / DEFLECTIONS for k in range(DEFLECTIONS)]
        headings = [0.0, *left, *(-heading for heading in left)]
        return tuple((heading, gas, brake) for heading in headings for gas in (0, 1) for brake in (0, 1))

    def mirrored(self, name: str, values: Array) -> Array:
        return np.asarray(values * np.array(MIRROR_SIGNS[name]))

    def ranges(self, vehicle: Vehicle) -> dict[str, tuple[float, float]]:
        if self.randomization == "none":
            return {}
        widening = 1.0 if self.physics == "full" else FAST_SPREAD
        spreads = {"delay_s": DELAY_SPREAD * widening, "lag_s": LAG_SPREAD * widening}
        return scaled_ranges(vehicle, {key: (1 - it, 1 + it) for key, it in spreads.items()})

    def period_range_s(self, vehicle: Vehicle) -> tuple[float, float]:
        if self.randomization == "none":
            return vehicle.period_s, vehicle.period_s
        return max(vehicle.period_s / 3, MIN_PERIOD_S), 1.5 * vehicle.period_s


@dataclass(frozen=True)
class Scale:
    """This vehicle's metres and seconds, for each of the standard car's."""

    length: float
    time: float


def scale_of(vehicle: Vehicle) -> Scale:
    length = max(
        vehicle.length_m / CAR_LENGTH_M,
        vehicle.width_m / CAR_WIDTH_M,
        vehicle.turning_radius_m / CAR_TURN_RADIUS_M,
    )
    turning_mps = vehicle.max_turn_radps * CAR_TURN_RADIUS_M * length
    return Scale(length, length * CAR_SPEED_MPS / min(vehicle.max_speed_mps, turning_mps))
