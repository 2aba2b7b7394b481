"""Vehicles, their parts and their files."""

from tiller.envs.vehicles.file import PRESETS, load_vehicle, preset_files, vehicle_from_table
from tiller.envs.vehicles.hull import MAX_THRUSTERS, Axis, Hull, Thruster
from tiller.envs.vehicles.sensors import Camera, Lidar, Rangers
from tiller.envs.vehicles.vehicle import (
    MAX_DELAY_PERIODS,
    MAX_DELAY_S,
    MAX_PERIOD_S,
    MIN_PERIOD_S,
    Vehicle,
    camera_of,
    lidar_of,
    rangers_of,
)

__all__ = [
    "MAX_DELAY_PERIODS",
    "MAX_DELAY_S",
    "MAX_PERIOD_S",
    "MAX_THRUSTERS",
    "MIN_PERIOD_S",
    "PRESETS",
    "Axis",
    "Camera",
    "Hull",
    "Lidar",
    "Rangers",
    "Thruster",
    "Vehicle",
    "camera_of",
    "lidar_of",
    "load_vehicle",
    "preset_files",
    "rangers_of",
    "vehicle_from_table",
]
