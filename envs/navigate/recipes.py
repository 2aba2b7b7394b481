"""What a vehicle trains on unless flags say otherwise. Every trainer starts from these options."""

from typing import Any

from tiller.envs.navigate.options import LAKE_BOAT_M, NavigateOptions
from tiller.envs.vehicles import Vehicle, lidar_of

FIELD = {
    "success_reward": 5.0,
    "progress_reward": 0.1,
    "turn_penalty": 0.05,
    "margin": 0.25,
    "drifting": 0.1,
}
# What PPO adds to that, so that the pool boat passes `plain` and dodges what drifts.
BROADER_FIELD = {
    "observe_surroundings": True,
    "open_ground": 0.25,
    "drifting": 0.35,
    "progress_reward": 0.2,
    "turn_penalty": 0.02,
    "margin": 0.15,
}
MIX = {
    "world": "mix",
    "observe_surroundings": True,
    "spread": 1.0,
    "success_reward": 5.0,
    "collision_penalty": 15.0,
    "speed_reward": 0.01,
    "progress_reward": 0.2,
    "clearance_penalty": 0.1,
    "margin": 0.05,
}
LAKE = MIX | {
    "world": "lake",
    "trip_length": (25.0, 70.0),  # the same traffic in less water
    "spread": 0.5,
    "speed_reward": 0.04,
    "progress_reward": 0.1,
    "turn_penalty": 0.02,
    "margin": 0.5,  # about what the guard keeps, so that it tries no gap that the guard would refuse
    "clearance_penalty": 0.2,
    "open_ground": 0.45,  # harbours, whose trips are a third as long
}


def is_pool_boat(vehicle: Vehicle) -> bool:
    """Whether it is like the paper's boat, and so trains on the paper's field."""
    return vehicle.drive == "thrusters" and vehicle.length_m < LAKE_BOAT_M


def is_symmetric(vehicle: Vehicle) -> bool:
    """Whether its lidar sees left and right alike."""
    lidar = lidar_of(vehicle)
    return not (lidar.centre_rad or lidar.y_m or lidar.masked_deg)


def training_options(vehicle: Vehicle) -> dict[str, Any]:
    if is_pool_boat(vehicle):
        return FIELD
    return LAKE if NavigateOptions.standard_test(vehicle)["world"] == "lake" else MIX
