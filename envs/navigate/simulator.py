"""tiller/Navigate-v0: reach a goal among obstacles, with a lidar, a camera and no map."""

from dataclasses import replace

import numpy as np

from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.episode import Outcome
from tiller.envs.core.simulator import Simulator
from tiller.envs.navigate import camera, drawing, layout, motion, sensing
from tiller.envs.navigate.observation import assign_beams
from tiller.envs.navigate.options import IMAGE_PX, NavigateOptions
from tiller.envs.navigate.state import REWARD_TERMS, STATE
from tiller.envs.navigate.worlds import build_world
from tiller.envs.physics.drive import drive_of
from tiller.envs.physics.scenery import index_scenery
from tiller.envs.physics.shapes import SHAPE
from tiller.envs.physics.tracking import GAINS, tracking_gains
from tiller.envs.render.chart import BEAM, GOAL, MAP_PX, WAKE, Chart
from tiller.envs.vehicles import Vehicle, as_record, lidar_of

NO_RANGES = np.zeros((0, 0), np.float32)
CELL_RADII = 3.5  # the side of a cell of the scenery's index


class NavigateSimulator(Simulator[NavigateOptions]):
    dtype = STATE
    reward_terms = REWARD_TERMS
    lessons = len(layout.LESSON_SHARES)

    def __init__(self, num_envs: int, options: NavigateOptions, vehicle: Vehicle | None = None) -> None:
        super().__init__(num_envs, options, vehicle)
        vehicle = self.interface.vehicle
        self.world = world = build_world(options, vehicle)
        site, rules = world.site, world.rules
        most_shapes = len(world.fixed) + (rules.obstacles + rules.movers) * (
            layout.PARTS if rules.irregular else 1
        )
        self.shapes = np.zeros((num_envs, max(most_shapes, 1)), SHAPE)
        self.angles = lidar_of(vehicle).ray_angles(options.rays_per_sector)
        self._rules, self._drive = as_record(rules), as_record(drive_of(vehicle))
        self._gains = tracking_gains(vehicle) if rules.water else np.zeros(1, GAINS)
        self._scenery = index_scenery(site.segments, site.discs, CELL_RADII * vehicle.radius_m)
        self._trips = (
            np.array(site.starts, float, order="C"),
            np.array(site.goals, float, order="C"),
            site.guides,
        )
        self._beams = sensing.ray_fan(self.angles), *assign_beams(self.angles, lidar_of(vehicle))
        self._lens = None
        if vehicle.camera and options.has_camera(vehicle):
            self._lens = camera.lens_of(vehicle.camera, IMAGE_PX, IMAGE_PX)
        if self._lens or rules.water or len(site.starts) or len(self.angles) > 100:
            self.min_envs_per_thread = 64
        self._wake: tuple[int, list[tuple[float, float]]] = -1, []

    def begin(self, part: slice) -> None:
        layout.begin(
            self.state[part],
            self.shapes[part],
            self.vehicle,
            self._drive,
            self._rules,
            self._trips,
            self.world.fixed,
            self.lesson,
        )

    def advance(self, part: slice) -> None:
        records = self.vehicle, self._rules, self.settings, self._gains
        motion.advance(self.state[part], self.shapes[part], *records, self._scenery, self._trips)

    def sense(self, part: slice, observation: Observation) -> None:
        scene, rules = (self.state[part], self.shapes[part], self.vehicle), self.world.rules
        outputs = observation["lidar"], observation["state"], observation.get("ranges", NO_RANGES)
        sensing.sense(*scene, rules.randomized, self._scenery, self._beams, self._rays(), *outputs)
        if "ranges" in observation:
            state = self.state[part]
            goal = (state["goal_x"] - state["x"] + 1j * (state["goal_y"] - state["y"])) / np.exp(
                1j * state["heading"]
            )
            observation["goal"][:] = np.stack([np.abs(goal), np.angle(goal)], axis=1)
            observation["velocity"][:] = np.stack([state["v"], state["w"]], axis=1)
        if "period" in observation:
            observation["period"][:, 0] = self.state["period_s"][part]
        if self._lens:
            self._photograph(*scene[:2], self._lens, observation["image"])

    def cheap_twin(self) -> NavigateOptions | None:
        return replace(self.options, physics="fast") if self.world.rules.water else None

    def saved_arrays(self) -> dict[str, Array]:
        return {"state": self.state, "shapes": self.shapes}

    def task_metrics(self, ended: Array) -> dict[str, Array]:
        arrived = ended["outcome"] == Outcome.SUCCESS
        metrics = {
            "smoothness_deg": np.degrees(ended["turned_rad"]) / ended["steps"],
            "path_ratio": np.where(arrived, ended["distance_m"] / ended["straight_m"], np.nan),
        }
        if best_s := self.world.site.optimal_time_s:
            took_s = ended["time_s"] - ended["set_off_s"]
            metrics["score"] = arrived * best_s / np.clip(took_s, 2 * best_s, 8 * best_s)
        return metrics

    def true_ranges(self, index: int, angles: Array) -> Array:
        """What a perfect lidar with these beams would measure. No return is the lidar's range."""
        fan, env = sensing.ray_fan(angles), self.state[index]
        rays = np.empty((3, fan.shape[1]), np.float32)
        sensing.scan(
            env, self.shapes[index, : env["shape_count"]], self.vehicle[0]["lidar"], self._scenery, fan, rays
        )
        return rays[2, : len(angles)]

    def photograph(self, index: int, width_px: int, height_px: int) -> Array:
        """The camera's view at any size, without noise."""
        assert self.interface.vehicle.camera
        state = self.state[index : index + 1].copy()
        state["image_noise"] = 0
        images = np.zeros((1, height_px, width_px, 3), np.uint8)
        lens = camera.lens_of(self.interface.vehicle.camera, width_px, height_px)
        self._photograph(state, self.shapes[index : index + 1], lens, images)
        return np.asarray(images[0])

    def chart(self, index: int, size_px: int = MAP_PX) -> Chart:
        """The walls, obstacles and goal."""
        env, rules = self.state[index], self.world.rules
        chart = Chart(
            np.array([0, 0, rules.width_m, rules.length_m]) if rules.width_m else env["bounds"], size_px
        )
        chart.scenery(self.world.site.segments, self.world.site.discs)
        chart.shapes(self.shapes[index, : env["shape_count"]])
        chart.disc(np.array([env["goal_x"], env["goal_y"]]), rules.goal_radius_m, GOAL, 2)
        return chart

    def draw(self, index: int) -> Array:
        env, vehicle, chart = self.state[index], self.interface.vehicle, self.chart(index)
        if self._wake[0] != env["index"] or not env["steps"]:
            self._wake = int(env["index"]), []
        self._wake[1].append((env["x"], env["y"]))
        lidar, angles = lidar_of(vehicle), self.angles[:: -(-len(self.angles) // 90)]
        facing = complex(env["cos"], env["sin"])
        origin = complex(env["x"], env["y"]) + facing * complex(lidar.x_m, lidar.y_m)
        ends = origin + facing * np.exp(1j * angles) * self.true_ranges(index, angles)
        beams = np.stack([np.full_like(ends, origin), ends], axis=1)
        chart.lines(np.stack([beams.real, beams.imag], axis=2), BEAM)
        chart.lines(np.array([self._wake[1]]), WAKE, 2)
        chart.vehicle(env, vehicle)
        image = self.observation["image"][index] if self._lens else None
        return drawing.compose(chart, self.observation["lidar"][index], image, self.caption(index))

    def _rays(self) -> Array:
        return np.empty((3, self._beams[0].shape[1]), np.float32)

    def _photograph(self, state: Array, shapes: Array, lens: camera.Lens, images: Array) -> None:
        rows = images.reshape(len(images), -1)
        scale, scratch = self.world.rules.length_scale, camera.scratch_for(lens)
        camera.photograph(
            state, shapes, self.vehicle, scale, self._scenery, lens, camera.NOISE, scratch, rows
        )
