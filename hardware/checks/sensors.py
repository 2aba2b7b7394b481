"""`--check`: do the sensors face the way that the robot file says?"""

import cmath
import math
from pathlib import Path
from typing import Any

import numpy as np

from tiller.common.errors import UserError
from tiller.common.files import atomic
from tiller.envs.core.arrays import Array
from tiller.hardware.checks.dialogue import Bench
from tiller.hardware.runtime.mission import PolicyMission

NEAR_M, NEARER_M = 0.8, 0.15  # the object is a return this near, and this much nearer than before
CHANGED_LEVELS, CHANGED_SHARE = 30, 0.02
PICTURE_HALF_DEG = 60  # a picture's edges stand for this bearing, so that one table serves every sensor
BEARINGS_DEG = {"ahead": (-20, 20), "left": (20, 135)}
PLACES = {"ahead": "straight ahead", "left": "ahead on the left, clear of the centre line"}


def check_sensors(bench: Bench, picture: Path | None = None) -> None:
    """Each sensor must see a change where the operator says that an object is. Nothing is armed."""
    mission = bench.mission
    if picture and not mission.feed:
        raise UserError(f"{mission.robot.policy} reads no camera, so there is no picture to save")
    bench.require(mission.check)
    if picture:
        _save_picture(bench, picture)
    bench.ask("Clear everything within 1 m of the vehicle, then press Enter.", live=True)
    empty = _look(bench)
    for side, (least, most) in BEARINGS_DEG.items():
        task = f"put a box, wider than the vehicle, 25 cm from it and {PLACES[side]}"
        bench.ask(f"Object {side}: {task}. Press Enter.", live=True)
        for sensor, view in _look(bench).items():
            compare = _picture_change if sensor == "camera" else _nearer
            bearing = compare(empty[sensor], view)
            if bearing is None:
                raise UserError(f"the {sensor} does not see the object {side}; check its wiring and mounting")
            if not least <= bearing <= most:
                raise UserError(
                    f"the {sensor} sees the object {side} at {bearing:+.0f} degrees, where left is positive; "
                    "check its yaw_deg, upside_down or left and right wires"
                )
            bench.console.say(f"{sensor}: the object is {side}, as it should be")
    bench.console.say(f"The sensors agree with the robot file: {mission.status()}")


def _save_picture(bench: Bench, path: Path) -> None:
    import cv2  # a robot with no camera has none

    from tiller.policies.overlay import overlay

    mission = bench.mission
    assert isinstance(mission, PolicyMission) and mission.feed
    if not cv2.haveImageWriter(str(path)):
        raise UserError(f"{path}: a picture's name must end in .png or .jpg")
    if (readings := mission.readings(bench.clock.now())) is None:
        raise UserError("the policy has no goal yet, so it has nothing to draw")
    frame = mission.feed.frame()
    drawn = overlay(mission.pilot, frame, mission.pilot.act(**readings, image=frame))
    with atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, cv2.cvtColor(drawn, cv2.COLOR_RGB2BGR))[1].tobytes())
    bench.console.say(f"The camera's view is saved in {path}")


def _look(bench: Bench) -> dict[str, Any]:
    mission = bench.mission
    bench.require(mission.check, within_s=1)
    return mission.sights() | ({"camera": mission.feed.thumbnail()} if mission.feed else {})


def _nearer(before: tuple[Array, Array], after: tuple[Array, Array]) -> float | None:
    """The mean bearing, in degrees, of the beams that have come near."""
    (earlier, _), (ranges, angles) = before, after
    changed = (ranges < NEAR_M) & ~(earlier < ranges + NEARER_M)
    if changed.mean() <= CHANGED_SHARE / 2:
        return None
    return math.degrees(cmath.phase(np.exp(1j * angles[changed]).sum()))


def _picture_change(before: Array, after: Array) -> float | None:
    difference = after.astype(float) - before
    changed = np.abs(difference - np.median(difference)) > CHANGED_LEVELS  # the exposure may have moved
    if changed.mean() < CHANGED_SHARE:
        return None
    across = (np.nonzero(changed)[1].mean() + 0.5) / changed.shape[1]
    return float(PICTURE_HALF_DEG * (1 - 2 * across))
