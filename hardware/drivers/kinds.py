"""Every device that a robot file can name. A new one is a file in this folder, and a line here."""

from pkgutil import resolve_name
from typing import Any

# For each section of the robot file, the class behind each `kind`. The first is the default.
KINDS = {
    "base": {
        "stm32": "stm32:Stm32",
        "gpio": "gpio:Gpio",
        "pca9685": "pca9685:Pca9685",
        "mavlink": "mavlink:Mavlink",
        "ros": "ros.base:RosBase",
    },
    "lidar": {
        "hokuyo": "hokuyo:Hokuyo",
        "ld19": "ld19:Ld19",
        "rplidar": "rplidar:Rplidar",
        "ros": "ros.sensors:RosLidar",
    },
    "localizer": {
        "uwb": "uwb:Uwb",
        "lidar": "lidar_odometry:LidarOdometry",
        "autopilot": "mavlink:Autopilot",
        "ros": "ros.sensors:RosOdometry",
    },
    "goals": {
        "waypoints": "waypoints:Waypoints",
        "route": "waypoints:Route",
        "mission": "mavlink_mission:MissionFile",
        "ros": "ros.goals:RosGoals",
    },
}


def driver(section: str, kind: str) -> Any:
    """Imported only now, so that a robot loads only its own."""
    if kind not in KINDS[section]:
        raise ValueError(f"there is no kind {kind!r}; there are {', '.join(KINDS[section])}")
    return resolve_name(f"tiller.hardware.drivers.{KINDS[section][kind]}")
