"""Lane's settings, and the sizes of a Duckietown."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from tiller.common.errors import UserError
from tiller.common.flags import Fraction
from tiller.envs.core.arrays import Record
from tiller.envs.core.randomization import scaled_ranges
from tiller.envs.interface import Channel, Input, Options, velocity_channels
from tiller.envs.physics.drive import Drive, drive_of
from tiller.envs.render.projection import ground_to_pixel, in_image
from tiller.envs.vehicles import Vehicle, camera_of

FRAME_PX = 84
STACKED_FRAMES = 4

TILE_M = 0.585
# In tiles, so that they follow a map's tile size.
LANE_CENTRE = 0.2  # from the middle of the road
HALF_LANE = 0.18  # from a lane's centre to the tape on either side
YELLOW_WIDTH = 0.024 / TILE_M
TAPE_WIDTH = 0.048 / TILE_M  # white and red

# The largest vehicle for tiles of that size.
LENGTH_M, WIDTH_M, TURNING_RADIUS_M = 0.18, 0.15, 0.14
SIGHT_TILES = 2.0  # a camera must show some of the road within this

# The Duckiebot's, for which a vehicle file has no keys.
AXLE_LENGTHS = 0.024 / LENGTH_M  # ahead of the footprint's centre
TURN_LAG_RATIO = 1.25  # the turn rate settles this much more slowly than the speed

# Randomization, as shares of the vehicle's own figures.
GAINS, DELAYS, LAGS = (0.85, 1.15), (0.8, 1.2), (0.85, 1.15)


@dataclass(frozen=True)
class LaneOptions(Options):
    task: ClassVar[str] = "lane"
    remembered: ClassVar[tuple[str, ...]] = ("view",)
    judged_on: ClassVar[dict[str, Any]] = {"world": "small-loop"}

    world: str = "loops"
    """loops (a new town every episode), straight, small-loop, or a Duckietown map file."""
    vehicle: str = "duckiebot"
    """duckiebot, or a TOML file."""
    view: Literal["grey", "colour"] = "grey"
    """What the policy reads: four grey frames, or the latest frame in colour."""
    perception: Literal["geometry", "camera"] = "geometry"
    """Render at the observation's size, or shrink the camera's full colour frame as a robot does."""
    masking: Fraction = 0.0
    """The share of episodes in which one side of the frame is black, as a hood or a calibration leaves it."""
    blocking: Fraction = 0.0
    """The share of episodes in which duckies, cones and robots stand in the lane for a few seconds."""
    progress_reward: float = 0.25
    """For each full-speed step's worth of distance along the right lane."""
    offset_penalty: float = 0.15
    """For each step at the lane's edge, in proportion to the offset from its centre."""
    alignment_penalty: float = 0.1
    """For each step, times one minus the cosine of the heading error."""
    collision_penalty: float = 4.0
    """For touching an object or leaving the road."""

    def inputs(self, vehicle: Vehicle) -> dict[str, Input]:
        _check_sight(vehicle)
        name, depth, meaning = {
            "grey": ("frames", STACKED_FRAMES, "grey frames of even brightness and contrast, newest last"),
            "colour": ("image", 3, "the RGB camera"),
        }[self.view]
        return {
            name: Input(shape=(FRAME_PX, FRAME_PX, depth), dtype="uint8", low=0, high=255, meaning=meaning)
        }

    def channels(self, vehicle: Vehicle) -> tuple[Channel, ...]:
        return velocity_channels(vehicle)

    def ranges(self, vehicle: Vehicle) -> dict[str, tuple[float, float]]:
        shares = {"speed_gain": GAINS, "turn_gain": GAINS, "delay_s": DELAYS, "lag_s": LAGS}
        return scaled_ranges(vehicle, shares) if self.randomization == "full" else {}


def _check_sight(vehicle: Vehicle) -> None:
    camera, sight_m = camera_of(vehicle), SIGHT_TILES * tile_for(vehicle)
    road = np.linspace((0, 0), (sight_m, 0))
    if not in_image(ground_to_pixel(camera, road), camera.size).any():
        raise UserError(
            f"the camera of {vehicle.name} sees no road within {sight_m:.2f} m; "
            "check its pitch_deg and height_m"
        )


def tile_for(vehicle: Vehicle) -> float:
    """The side of a built-in world's tile, in metres: Duckietown's, or larger if the vehicle needs it."""
    sizes = (
        vehicle.width_m / WIDTH_M,
        vehicle.length_m / LENGTH_M,
        vehicle.turning_radius_m / TURNING_RADIUS_M,
    )
    return TILE_M * max(1.0, *sizes)


def pace_mps(vehicle: Record, tile_m: float) -> float:
    """The top speed, or less if the vehicle cannot turn fast enough for a right-hand bend at that."""
    return float(min(vehicle.max_speed_mps, vehicle.max_turn_radps * (0.5 - LANE_CENTRE) * tile_m))


def axle_m(vehicle: Record) -> float:
    """How far the point that never slips sideways is ahead of the footprint's centre."""
    return float(-vehicle.wheelbase_m / 2 if vehicle.steered else AXLE_LENGTHS * vehicle.length_m)


def lane_drive(vehicle: Vehicle) -> Drive:
    """As in gym-duckietown, the top turn rate is that of both wheels at full duty, opposed."""
    drive = drive_of(vehicle)
    return replace(
        drive,
        wheel_arm_m=vehicle.max_speed_mps / vehicle.max_turn_radps,
        pivot_m=axle_m(vehicle) if vehicle.axle_x_m is None else vehicle.axle_x_m,
        turn_lag_s=TURN_LAG_RATIO * vehicle.lag_s if vehicle.turn_lag_s is None else vehicle.turn_lag_s,
    )
