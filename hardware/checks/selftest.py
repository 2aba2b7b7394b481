"""Show that a robot's policy runs on this computer. It opens no port, so nothing can move."""

import math
import time
from typing import Any

import numpy as np

from tiller.common.errors import reported
from tiller.common.flags import parse
from tiller.hardware.runtime.choice import Choice, open_mission
from tiller.hardware.runtime.mission import PolicyMission, needs_camera

DECISIONS = 10
RED = 200, 20, 20


def made_up_readings(mission: PolicyMission) -> dict[str, Any]:
    interface, lens = mission.pilot.interface, mission.robot.lens
    readings: dict[str, Any] = {}
    if needs_camera(interface) and lens and mission.robot.camera:
        lens = mission.robot.camera.capturing(lens)
        readings["image"] = image = np.full((lens.height_px, lens.width_px, 3), 150, np.uint8)
        image[:, round(0.44 * lens.width_px) : round(0.48 * lens.width_px)] = RED
    if interface.task == "navigate":
        angles = np.linspace(-math.pi, math.pi, 720)
        readings |= {"ranges": 2 + np.sin(angles), "angles": angles, "goal": (3, 0.2), "velocity": (0, 0)}
    if interface.task == "car2d":
        readings |= {"infrared": (0.5, math.inf), "speed": 0.5}
    return readings


def main(choice: Choice) -> None:
    robot = choice.load()
    mission = open_mission(robot)
    if mission.feed and robot.camera and robot.camera.ribbon:
        from tiller.hardware.drivers.cameras import require_picamera2

        require_picamera2()
    readings, costs_s = made_up_readings(mission), []
    for _ in range(DECISIONS):
        began_s = time.perf_counter()
        action = mission.pilot.act(**readings)
        costs_s.append(time.perf_counter() - began_s)
    cost_ms, period_ms = 1000 * np.median(costs_s), 1000 * mission.pilot.period
    print(f"self-test: a decision takes {cost_ms:.1f} of {period_ms:.0f} ms")
    print("self-test passed, with the command", *(f"{value:.4f}" for value in action))


if __name__ == "__main__":
    with reported():
        main(parse(Choice))
