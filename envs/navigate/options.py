"""Navigate's settings, and the scales that fit its worlds and rewards to a vehicle."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from tiller.common.errors import UserError
from tiller.common.flags import Fraction
from tiller.envs.core.arrays import Array
from tiller.envs.interface import Channel, Input, Options, velocity_channels
from tiller.envs.navigate.perception.surroundings import PARTS
from tiller.envs.vehicles import MAX_PERIOD_S, MIN_PERIOD_S, Vehicle, lidar_of

IMAGE_PX = 30
STATE_SIZE = 8
MIRROR_SIGNS = {
    "state": (1, -1, -1, 1, 1, -1, 1, -1),
    "period": (1,),
    **dict.fromkeys(("goal", "velocity", "action"), (1, -1)),
}
TURN_SHARES = (-1.0, -0.4, 0.0, 0.4, 1.0)
UNBOUNDED = 1e30
MAX_PEOPLE, MAX_OBSTACLES = 500, 500

# How far `spread` takes a drive from its file. Real robots show 0.45 s of delay that no data sheet gives.
EXTRA_DELAY_S, EXTRA_LAG_S, EXTRA_SLIP_S = 0.5, 0.3, 0.04
SPEED_GAINS, TURN_GAINS = (0.75, 1.2), (0.65, 1.4)

# The paper's boat, for which sizes and times are given.
BOAT_RADIUS_M = 0.135
BOAT_SPEED_MPS = 0.1
BOAT_TURN_RADPS = 0.1
LAKE_BOAT_M = 0.8  # a boat this long is judged on the lake
FASTEST_PERIOD_S = 0.2  # a slow vehicle learns to decide this often too


@dataclass(frozen=True)
class NavigateOptions(Options):
    task: ClassVar[str] = "navigate"
    remembered: ClassVar[tuple[str, ...]] = (
        "sensors",
        "observe_period",
        "raw_readings",
        "observe_surroundings",
        "actions",
    )
    judged_on: ClassVar[dict[str, Any]] = {"world": "field"}
    vehicle_scales: ClassVar[tuple[str, ...]] = (*Options.vehicle_scales, "lidar.fov_deg")

    world: str = "field"
    """A map file, mix, plain, crowd, lake, generated, generated-test, or one of the paper's: field,
    scene1 to 4, tour, channel1 and 2, pool and pool-moving."""
    vehicle: str = "usv"
    """usv, turtlebot3, jackal, racecar, blueboat, or a TOML file."""
    sensors: Literal["lidar", "lidar+camera"] | None = None
    """What the policy reads. None is everything that the vehicle has."""
    actions: Literal["continuous", "discrete"] = "continuous"
    """Any speed and turn rate, or for DQN, three speeds by five turn rates."""
    observe_period: bool = False
    """Show the time between decisions. Planners need it; a network drives better at all rates without."""
    observe_surroundings: bool = False
    """Add what successive scans show together: the open ways, what moves, and the walls left behind."""
    raw_readings: bool = False
    """Add what a robot's own loop has: `ranges`, `goal` and `velocity`. The guard and planners read them."""
    rays_per_sector: Annotated[int, Field(ge=1, le=64)] | None = None
    """Lidar rays cast in each sector. None is the vehicle's own number; fewer train faster."""
    start: tuple[float, ...] = ()
    """On a map: x, y and perhaps a heading in degrees. Without --goal, it picks the room for the trips."""
    goal: tuple[float, ...] = ()
    """On a map: x and y. Without it, each episode draws a reachable pair."""
    protocol: Literal["barn"] | None = None
    """Take the start, goal, limits and score from the BARN challenge."""
    goal_radius: PositiveFloat | None = None
    """How near counts as arriving, in metres. None is 2.2 of the vehicle's radii."""
    route: bool = False
    """Plan on the map, and give the policy a goal that runs ahead along the plan."""
    people: Annotated[int, Field(ge=0, le=MAX_PEOPLE)] | None = None
    """People who walk about each trip. None leaves it to the world."""
    pedestrians: str | None = None
    """A recording to cross, in place of the world: rows of frame, person, x and y. For testing only."""
    obstacles: Annotated[int, Field(ge=0, le=MAX_OBSTACLES)] | None = None
    """Obstacles scattered over one of the paper's rooms. None is the room's own number."""
    open_ground: Fraction = 0.0
    """The share of episodes on bare ground with a few loose walls. On the lake, they are in a harbour."""
    spread: Fraction = 0.0
    """How widely delay, lag, gains, slip and sensor faults vary round the vehicle file's figures."""
    trip_length: tuple[PositiveFloat, PositiveFloat] | None = None
    """On a map or the lake: the shortest and longest trip to draw, in metres."""
    wind: Annotated[float, Field(ge=0, le=30)] | None = None
    """On the lake: the strongest mean wind, in m/s. None is 6."""
    current: Annotated[float, Field(ge=0, le=5)] | None = None
    """On the lake: the strongest current, in m/s. None is 0.3."""
    skip_missing: bool = False
    """Open a Gazebo world without the models and meshes that cannot be found."""
    drifting: Fraction = 0.0
    """The share of episodes in which obstacles drift."""
    margin: NonNegativeFloat = 0.0
    """Equation 2's collision tolerance, as a share of the vehicle's radius."""
    success_reward: float = 2.0
    """Equation 2: for arriving."""
    collision_penalty: float = 10.0
    """Equation 2: for contact."""
    position_reward: float = 0.01
    """Equation 3: for a step towards the goal, and against a step away."""
    speed_reward: float = 0.04
    """Equation 4's first lambda. Speeds are shares of their limits."""
    turn_factor: float = 1.0
    """Equation 4's second lambda."""
    time_penalty: float = 0.05
    """Equation 4's third lambda."""
    progress_reward: float = 0.0
    """Not in the paper: for each full-speed step's worth of distance closed."""
    turn_penalty: float = 0.0
    """Not in the paper: for each step at the full turn rate."""
    clearance_penalty: float = 0.0
    """Not in the paper: for each step close to a wall or a person."""

    @classmethod
    def standard_test(cls, vehicle: Vehicle) -> dict[str, Any]:
        afloat = vehicle.drive == "thrusters" and not vehicle.missing_dynamics()
        return {"world": "lake"} if afloat and vehicle.length_m >= LAKE_BOAT_M else cls.judged_on

    def ray_angles(self, vehicle: Vehicle) -> Array:
        """Tracking and the guard need a real lidar's beams, so they get at least one a degree."""
        lidar = lidar_of(vehicle)
        dense = self.observe_surroundings or (self.raw_readings and vehicle.drive != "thrusters")
        least = math.ceil(lidar.fov_deg / lidar.sectors) if dense else 1
        return lidar.ray_angles(self.rays_per_sector or max(lidar.rays_per_sector, least))

    def has_camera(self, vehicle: Vehicle) -> bool:
        if self.sensors == "lidar+camera" and not vehicle.camera:
            raise UserError(f"the vehicle {vehicle.name} has no [camera]; use --sensors lidar")
        return self.sensors != "lidar" and vehicle.camera is not None

    def inputs(self, vehicle: Vehicle) -> dict[str, Input]:
        nearness = "nearness of the nearest return in each sector, from right to left"
        state = "goal distance, bearing, its sine and cosine, v, w, and their lags behind the command"
        inputs = {
            "lidar": Input(shape=(lidar_of(vehicle).sectors,), low=0, meaning=nearness),
            "state": Input(shape=(STATE_SIZE,), low=-2, high=2, meaning=state),
        }
        if self.observe_period:
            inputs["period"] = Input(
                shape=(1,), low=0, high=MAX_PERIOD_S, meaning="seconds between decisions"
            )
        if self.observe_surroundings:
            for name, part in PARTS.items():
                inputs[name] = Input(shape=part.mirror[0].shape, low=-2, high=2, meaning=part.meaning)
        if self.raw_readings:
            beams = len(self.ray_angles(vehicle))
            for name, size, meaning in (
                ("ranges", beams, "metres along each of the lidar's `ray_angles`, as in REP 117"),
                ("goal", 2, "its distance and bearing"),
                ("velocity", 2, "v and w"),
            ):
                inputs[name] = Input(shape=(size,), low=-UNBOUNDED, high=UNBOUNDED, meaning=meaning)
        if self.has_camera(vehicle):
            shape = (IMAGE_PX, IMAGE_PX, 3)
            inputs["image"] = Input(shape=shape, dtype="uint8", low=0, high=255, meaning="the RGB camera")
        return inputs

    def channels(self, vehicle: Vehicle) -> tuple[Channel, ...]:
        return velocity_channels(vehicle)

    def choices(self, vehicle: Vehicle) -> tuple[tuple[float, ...], ...] | None:
        if self.actions == "continuous":
            return None
        v, w = velocity_channels(vehicle)
        return tuple(
            (speed, share * w.high) for speed in (v.low, v.high / 2, v.high) for share in TURN_SHARES
        )

    def ranges(self, vehicle: Vehicle) -> dict[str, tuple[float, float]]:
        spread = self.spread * (self.randomization == "full")
        if not spread:
            return {}
        widest = {
            "delay_s": (0.0, vehicle.delay_s + EXTRA_DELAY_S),
            "lag_s": (0.0, 1.5 * vehicle.lag_s + EXTRA_LAG_S),
            "speed_gain": (SPEED_GAINS[0] * vehicle.speed_gain, SPEED_GAINS[1] * vehicle.speed_gain),
            "turn_gain": (TURN_GAINS[0] * vehicle.turn_gain, TURN_GAINS[1] * vehicle.turn_gain),
            "slip_s": (0.0, 2 * vehicle.slip_s + EXTRA_SLIP_S),
        }
        stated = {name: getattr(vehicle, name) for name in widest}
        return {
            name: (
                stated[name] + spread * (low - stated[name]),
                stated[name] + spread * (high - stated[name]),
            )
            for name, (low, high) in widest.items()
        }

    def mirrored(self, name: str, values: Array) -> Array:
        if name in PARTS:
            order, signs = PARTS[name].mirror
            return np.asarray(values[order] * signs)
        return values[::-1] if name in ("lidar", "ranges") else values * np.array(MIRROR_SIGNS[name])

    def period_range_s(self, vehicle: Vehicle) -> tuple[float, float]:
        if self.randomization == "none":
            return vehicle.period_s, vehicle.period_s
        return max(min(0.8 * vehicle.period_s, FASTEST_PERIOD_S), MIN_PERIOD_S), 1.2 * vehicle.period_s


def length_scale(vehicle: Vehicle) -> float:
    """Metres for this vehicle, for each metre of the boat's."""
    return vehicle.radius_m / BOAT_RADIUS_M


def time_scale(vehicle: Vehicle) -> float:
    """Seconds for this vehicle, for each second of the boat's: driving or turning, whichever is slower."""
    driving = length_scale(vehicle) * BOAT_SPEED_MPS / vehicle.max_speed_mps
    turning = BOAT_TURN_RADPS / vehicle.max_turn_radps
    starting_s = vehicle.max_speed_mps / vehicle.max_accel_mps2 if vehicle.max_accel_mps2 else 0.0
    return max(driving, turning) + (vehicle.lag_s + vehicle.delay_s + starting_s / 2) / 20


def goal_radius_m(vehicle: Vehicle) -> float:
    return 0.3 * length_scale(vehicle)
