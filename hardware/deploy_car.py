"""Drive a wheeled robot: python hardware/deploy_car.py --robot my-car.toml

It starts disarmed. Type arm to go; Enter stops.
"""

from dataclasses import dataclass

from tiller.common.errors import reported
from tiller.common.flags import parse
from tiller.hardware.runtime import startup


@dataclass(frozen=True)
class Args(startup.Args):
    robot: str = "picar"
    """The robot file, or the name of an example."""


if __name__ == "__main__":
    with reported():
        startup.run(parse(Args))
