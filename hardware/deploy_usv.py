"""Drive a boat to a goal, or along waypoints: python hardware/deploy_usv.py --robot my-boat.toml

It starts disarmed. Type arm to go; Enter stops.
"""

from dataclasses import dataclass

from tiller.common.errors import reported
from tiller.common.flags import parse
from tiller.hardware.runtime import startup
from tiller.hardware.runtime.navigation import Navigation

Boat = Navigation


@dataclass(frozen=True)
class Args(startup.Args):
    robot: str = "usv"
    """The robot file, or the name of an example."""


if __name__ == "__main__":
    with reported():
        startup.run(parse(Args))
