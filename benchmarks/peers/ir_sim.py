"""Navigate's episodes rebuilt in ir-sim: a peer to time, and physics that our policies never saw."""

import contextlib
import io
import math
import tempfile
from pathlib import Path
from typing import Any

import yaml

from tiller.envs.navigate.simulator import NavigateSimulator
from tiller.envs.navigate.worlds.rooms import LEG_TIME_S
from tiller.envs.physics.shapes import CUBE
from tiller.envs.vehicles import lidar_of
from tiller.policies import Pilot

with contextlib.redirect_stdout(io.StringIO()):  # it lists the plotting backends that it tried
    import irsim

STEP_S = 0.1  # ir-sim looks for contact only between steps, so a decision takes several


def rebuild(simulator: NavigateSimulator, index: int, step_s: float = STEP_S) -> Any:
    """An ir-sim environment with this episode's vehicle, lidar, walls and obstacles."""
    env, vehicle, site = simulator.state[index], simulator.interface.vehicle, simulator.world.site
    lidar = lidar_of(vehicle)
    obstacles = [_circle(*disc) for disc in site.discs.tolist()]
    for shape in simulator.shapes[index, : env["shape_count"]]:
        x, y, half_x, half_y = (float(shape[name]) for name in ("x", "y", "half_x", "half_y"))
        box = {
            "shape": _rectangle(2 * half_x, 2 * half_y),
            "state": [x, y, math.atan2(shape["sin"], shape["cos"])],
        }
        obstacles.append(box if shape["kind"] == CUBE else _circle(x, y, half_x))
    obstacles += [
        {"shape": {"name": "linestring", "vertices": wall}, "state": [0, 0, 0]}
        for wall in site.segments.reshape(-1, 2, 2).tolist()
    ]
    low, high = simulator.interface.limits()
    disc = {"name": "circle", "radius": vehicle.radius_m}
    robot = {
        "kinematics": {"name": "diff"},
        "shape": disc if vehicle.round else _rectangle(vehicle.length_m, vehicle.width_m),
        "state": [float(env[name]) for name in ("x", "y", "heading")],
        "goal": [float(env["goal_x"]), float(env["goal_y"]), 0],
        "goal_threshold": simulator.world.rules.goal_radius_m,
        "vel_min": low.tolist(),
        "vel_max": high.tolist(),
        "sensors": [
            {
                "name": "lidar2d",
                "number": len(simulator.angles),
                "angle_range": float(simulator.angles[-1] - simulator.angles[0]),
                "range_max": lidar.range_m,
                "offset": [lidar.x_m, lidar.y_m, 0],
                "noise": True,
                "std": lidar.noise_m,
            }
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "world.yaml")
        path.write_text(
            yaml.safe_dump({"world": {"step_time": step_s}, "robot": [robot], "obstacle": obstacles})
        )
        return irsim.make(str(path), headless=True, log_level="CRITICAL", seed=int(env["index"]))


def arrives(pilot: Pilot, world: Any, limit_s: float = LEG_TIME_S) -> bool:
    """Drive an ir-sim environment through `act`, as a user's own program would."""
    pilot.reset()
    robot, command = world.robot, (0.0, 0.0)
    for step in range(round(limit_s / STEP_S)):
        if step % round(pilot.period / STEP_S) == 0:
            x, y, heading = robot.state[:3, 0]
            to_x, to_y = robot.goal[:2, 0] - (x, y)
            goal = math.hypot(to_x, to_y), math.atan2(to_y, to_x) - heading
            v, w = pilot.act(
                ranges=robot.lidar.range_data, angles=robot.lidar.angle_list, goal=goal, velocity=command
            )
            command = v, w
        world.step(list(command))
        if robot.collision or robot.arrive:
            return not robot.collision
    return False


def _circle(x: float, y: float, radius: float) -> dict[str, Any]:
    return {"shape": {"name": "circle", "radius": radius}, "state": [x, y, 0]}


def _rectangle(length: float, width: float) -> dict[str, Any]:
    return {"name": "rectangle", "length": length, "width": width}
