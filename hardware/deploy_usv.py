"""Drive a boat to a goal, or along a mission: python hardware/deploy_usv.py --robot my-boat.toml

It starts disarmed. Type arm to go; Enter stops.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiller.common.errors import UserError, reported
from tiller.common.flags import parse
from tiller.hardware.drivers.mavlink_mission import MissionSettings
from tiller.hardware.runtime import startup


@dataclass(frozen=True)
class Args(startup.Args):
    robot: str = "usv"
    """The robot file, or the name of an example: usv, or blueboat for a boat under ArduPilot."""
    mission: Path | None = None
    """A ground station's .plan or .waypoints file, in place of the robot file's goals."""

    def overrides(self) -> dict[str, Any]:
        if self.mission and self.goal:
            raise UserError("give --mission or --goal, and not both")
        mission = self.mission and MissionSettings(kind="mission", file=str(self.mission.absolute()))
        return super().overrides() | ({"goals": mission} if mission else {})


if __name__ == "__main__":
    with reported():
        startup.run(parse(Args))
