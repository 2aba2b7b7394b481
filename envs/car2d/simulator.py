"""tiller/Car2D-v0: pass the obstacles on a straight road, with a camera and two infrared rangers."""

from typing import Any

import numpy as np

from tiller.envs.car2d import camera, drawing, layout, motion, sensing
from tiller.envs.car2d.box2d_car import SNAPSHOT, Box2DCar, import_box2d
from tiller.envs.car2d.options import WORLDS, Car2DOptions, scale_of
from tiller.envs.car2d.state import LESSON_TERMS, MAX_PIECES, MAX_ROWS, REWARD_TERMS, STATE, Rules
from tiller.envs.car2d.vision import RAYS, FloorScanner
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.episode import FRESH, IDLE, RUNNING
from tiller.envs.core.records import as_record
from tiller.envs.core.simulator import MAX_ENVS, Simulator, Step
from tiller.envs.interface import Interface
from tiller.envs.physics.shapes import SHAPE
from tiller.envs.render.chart import Chart
from tiller.envs.vehicles import Vehicle, camera_of


class Car2DSimulator(Simulator[Car2DOptions]):
    dtype = STATE
    reward_terms = REWARD_TERMS
    lessons = len(LESSON_TERMS)
    min_envs_per_thread = 256

    def __init__(self, num_envs: int, options: Car2DOptions, vehicle: Vehicle | None = None) -> None:
        super().__init__(num_envs, options, vehicle)
        self.scale = scale_of(self.interface.vehicle)
        self.rules = Rules(
            WORLDS.index(options.world),
            options.obstacle_share or 0.0,
            options.randomization == "full",
            options.physics == "full",
            *self.interface.period_range_s,
        )
        if self.rules.box2d:
            import_box2d()
        if self.rules.box2d or options.perception == "camera":
            self.min_envs_per_thread = MAX_ENVS  # both are loops in Python over the whole batch
        self.shapes = np.zeros((num_envs, MAX_ROWS * MAX_PIECES), SHAPE)
        self._scale, self._camera = as_record(self.scale), camera_of(self.interface.vehicle)
        self._records = self.vehicle, self._scale, as_record(self.rules)
        self._scanner = FloorScanner(self._camera, self.scale.length)
        self._cars: dict[int, Box2DCar] = {}
        self._snapshots = np.zeros((num_envs if self.rules.box2d else 0, *SNAPSHOT))
        self._raw = False
        self._believed = self.trained, self._scale
        self._scenes: dict[int, tuple[object, camera.Scene]] = {}

    def observe_for(self, interface: Interface) -> None:
        """As on a vehicle, the camera's calibration replaces the trained camera."""
        super().observe_for(interface)
        trained = interface.vehicle.model_copy(update={"camera": self._camera})
        self._believed = as_record(trained), as_record(scale_of(trained))

    def begin(self, part: slice) -> None:
        layout.begin(self.state[part], self.shapes[part], *self._records, self.lesson)
        if self.rules.box2d:
            self._build_cars(FRESH)

    def advance(self, part: slice) -> None:
        state = self.state[part]
        motion.steer(state, *self._believed, self._raw)
        plans = self._drive_box2d() if self.rules.box2d else np.empty((0, 0, 0))
        motion.advance(
            state, self.shapes[part], self.vehicle, self.trained, *self._records[1:], self.settings, plans
        )

    def sense(self, part: slice, observation: Observation) -> None:
        count = self.num_envs if self.options.perception == "camera" else 0
        ranges, sightings = np.full((count, RAYS), np.inf, np.float32), np.full((count, 3), np.nan)
        for index in np.flatnonzero(self.state["phase"][:count] != IDLE).tolist():
            frame = self.photograph(index, *self._scanner.size)
            ranges[index], sightings[index], _ = self._scanner.scan(
                frame, self.state["belief"]["heading"][index]
            )
        scene = (
            self.state[part],
            self.shapes[part],
            self.vehicle,
            self._scale,
            self._believed,
            self.rules.randomized,
        )
        outputs = observation["matrix"], observation["state"]
        sensing.sense(*scene, self._scanner.fan, (ranges, sightings), _rays(), *outputs)

    def drive_raw(self, controls: Array) -> Step:
        """Step under rows of (steer, throttle, brake), as the Observer gives them. Steer is -1 to 1."""
        self._raw = True
        try:
            return self.drive(controls)
        finally:
            self._raw = False

    def halt(self) -> None:
        """Bring every car to rest where it is."""
        self.state["speed"] = self.state["belief"]["speed"] = 0.0
        if self.rules.box2d:
            self._build_cars(RUNNING)

    def photograph(self, index: int, width_px: int, height_px: int) -> Array:
        """The camera's frame as RGB, with its noise."""
        env = self.state[index]
        shapes = self.shapes[index, : env["shape_count"]]
        key = env["look_seed"], shapes.tobytes()
        if index not in self._scenes or self._scenes[index][0] != key:
            self._scenes[index] = key, camera.scene_of(env, shapes, self.scale.length, self.rules.randomized)
        return camera.photograph(
            self._scenes[index][1], env, self._camera, self.scale.length, (width_px, height_px)
        )

    def infrared(self, index: int) -> tuple[float, float]:
        """The left and right readings in metres, with their noise. No return is infinite."""
        state = self.state[index : index + 1].copy()
        return sensing.infrared_of(state, self.shapes[index], self.vehicle, self.rules.randomized, _rays())

    def wheel_speed(self, index: int) -> float:
        """The reading in m/s, with its noise."""
        return float(self.state["belief"]["speed"][index])

    def chart(self, index: int) -> Chart:
        return drawing.road_chart(self.state[index], self.shapes[index], self.scale.length)

    def draw(self, index: int) -> Array:
        scene = self.state[index], self.shapes[index], self.interface.vehicle
        chart = drawing.chart_of(*scene, self.scale.length, self._scanner.fan)
        frame = self.photograph(index, *drawing.FRAME_PX)
        return drawing.compose(chart, frame, self.observation["matrix"][index], self.caption(index))

    def task_metrics(self, ended: Array) -> dict[str, Array]:
        return {
            "avoided_share": ended["rows_avoided"] / ended["row_count"],
            "least_clearance_m": ended["least_clearance_m"],
            "final_offset_m": np.where(ended["open"], np.abs(ended["y"]), np.nan),
        }

    def saved_arrays(self) -> dict[str, Array]:
        for index, car in self._cars.items():
            self._snapshots[index] = car.snapshot()
        return {"state": self.state, "shapes": self.shapes, "bodies": self._snapshots}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._cars.clear()
        super().load_state_dict(saved)
        if self.rules.box2d:
            self._build_cars(RUNNING)
            for index, car in self._cars.items():
                car.restore(self._snapshots[index])

    def _build_cars(self, phase: int) -> None:
        for index in np.flatnonzero(self.state["phase"] == phase).tolist():
            self._cars[index] = Box2DCar(self.interface.vehicle, self.state[index])

    def _drive_box2d(self) -> Array:
        """Each running car's pose after each substep."""
        periods = self.state["period_s"]
        plans = np.zeros(
            (self.num_envs, motion.plan_length(periods.max(), self.scale.time), motion.PLAN_COLUMNS)
        )
        motion.plan_controls(self.state, self._scale, plans)
        for index in np.flatnonzero(self.state["phase"] == RUNNING).tolist():
            rows, car = plans[index].tolist(), self._cars[index]
            poses = [
                car.step(steer, throttle, brake, step_s) for steer, throttle, brake, step_s in rows if step_s
            ]
            plans[index, : len(poses)] = poses
        return plans


def _rays() -> Array:
    return np.empty((3, RAYS), np.float32)
