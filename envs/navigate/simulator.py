"""tiller/Navigate-v0: reach a goal among obstacles, with a lidar, a camera and no map."""

import copy
import threading
from dataclasses import replace

import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.episode import FRESH, RUNNING, Outcome
from tiller.envs.core.records import as_record
from tiller.envs.core.simulator import Simulator
from tiller.envs.interface import Interface
from tiller.envs.navigate import camera, drawing, motion, sensing
from tiller.envs.navigate.observation import assign_beams
from tiller.envs.navigate.options import IMAGE_PX, NavigateOptions
from tiller.envs.navigate.perception.scales import scales_of
from tiller.envs.navigate.perception.surroundings import MEMORY, Workspace, workspace_for
from tiller.envs.navigate.scan import masked
from tiller.envs.navigate.state import REWARD_TERMS, STATE
from tiller.envs.navigate.worlds import lake, layout, people
from tiller.envs.navigate.worlds.catalogue import build_world
from tiller.envs.physics.chassis import Chassis
from tiller.envs.physics.drive import drive_of
from tiller.envs.physics.movers import PERSON
from tiller.envs.physics.scenery import index_scenery
from tiller.envs.physics.shapes import SHAPE
from tiller.envs.physics.tracking import GAINS, tracking_gains
from tiller.envs.render.chart import BEAM, GOAL, MAP_PX, WAKE, Chart
from tiller.envs.vehicles import Vehicle, lidar_of

CELL_RADII = 3.5  # the side of a cell of the scenery's index
MOST_DRAWN_BEAMS = 60  # more would hide the world, so only their ends are drawn


class NavigateSimulator(Simulator[NavigateOptions]):
    dtype = STATE
    reward_terms = REWARD_TERMS
    lessons = len(layout.LESSON_SHARES)

    def __init__(self, num_envs: int, options: NavigateOptions, vehicle: Vehicle | None = None) -> None:
        super().__init__(num_envs, options, vehicle)
        vehicle = self.interface.vehicle
        self.world = world = build_world(options, vehicle)
        site, rules, lidar = world.site, world.rules, lidar_of(vehicle)
        self._rules, self._drive = as_record(rules), as_record(drive_of(vehicle))
        self._gains = tracking_gains(vehicle) if rules.water else np.zeros(1, GAINS)
        self._chassis = Chassis(vehicle, num_envs, self.interface.period_s) if rules.mujoco else None
        self._plans = np.zeros((num_envs, self._chassis.substeps if self._chassis else 0, 5))
        self._scenery = self._seen = index_scenery(site.segments, site.discs, CELL_RADII * vehicle.radius_m)
        if site.seen and not options.route:  # with a route, the map shows what the lidar passes over
            self._seen = index_scenery(*site.seen, CELL_RADII * vehicle.radius_m)
        self._tiles = site.tiles, site.segments.astype(np.float32), site.discs.astype(np.float32)
        self._trips = (
            np.array(site.starts, float, order="C"),
            np.array(site.goals, float, order="C"),
            site.guides,
        )

        self._walkers = people.walkers_of(site.actors)
        walkers = len(self._walkers[1]) if rules.looped else people.most_at_once(self._walkers)
        self.shapes = np.zeros((num_envs, max(world.most_obstacles + world.most_people + walkers, 1)), SHAPE)
        self._people = np.zeros((num_envs, world.most_people), PERSON)
        self._admitted = np.zeros((num_envs, len(self._walkers[1])), np.int8)

        self.angles = options.ray_angles(vehicle)
        self.ranges = np.zeros((num_envs, len(self.angles)), np.float32)  # the latest scans
        self._fan, self._masked = sensing.ray_fan(self.angles), np.flatnonzero(masked(lidar, self.angles))
        self._memories = np.zeros(num_envs if options.observe_surroundings else 0, MEMORY)
        self._fit_observation(vehicle)
        self.routing = None
        if options.route:
            from tiller.envs.navigate.routing import Routing  # it loads SciPy

            self.routing = Routing(site, vehicle, num_envs)
        self._lens = None
        if vehicle.camera and options.has_camera(vehicle):
            self._lens = camera.lens_of(vehicle.camera, IMAGE_PX, IMAGE_PX)
        if self._lens or rules.water or len(site.starts) or len(self.angles) > 100:
            self.min_envs_per_thread = 64
        self._wake: tuple[int, list[tuple[float, float]]] = -1, []

    def observe_for(self, interface: Interface) -> None:
        super().observe_for(interface)
        self._fit_observation(interface.vehicle)

    def begin(self, part: slice) -> None:
        state, shapes, world = self.state[part], self.shapes[part], self.world
        if world.place:
            world.place(state, shapes, self.vehicle, self._rules, self._scenery, self._trips, self.lesson)
        elif not people.cross_recording(state, self._walkers):
            raise UserError(f"{self.options.pedestrians}: no crossing starts 2 m clear of everybody")
        records = self.vehicle, self._drive, self._rules
        layout.furnish(state, shapes, *records, world.site.guides, world.fixed, self.lesson)
        if world.rules.weather:
            lake.launch(state, self.vehicle, self._rules)
        if world.most_people:
            people.gather(
                state, shapes, self._people[part], self.vehicle, self._rules, self._scenery, self._trips[0]
            )
        self._replay(part, FRESH)
        if self._chassis:
            fresh = self.state[rows := self._rows(part, FRESH)]
            self._chassis.place(rows, fresh["x"], fresh["y"], fresh["heading"])

    def advance(self, part: slice) -> None:
        state, shapes = self.state[part], self.shapes[part]
        if self.world.most_people:
            people.steer(state, shapes, self._people[part], self.vehicle, self._scenery)
        if self._chassis:
            rows = self._rows(part, RUNNING)
            commands = np.empty((len(rows), self._chassis.substeps, 2))
            motion.plan_commands(self.state[rows], commands)
            self._plans[rows] = self._chassis.drive(rows, commands)
        records = self.vehicle, self._rules, self.settings, self._gains
        motion.advance(state, shapes, *records, self._scenery, self._trips, self._plans[part])
        if self.world.rules.weather:
            lake.stir(state, shapes, self._rules, self.settings)
        self._replay(part, RUNNING)

    def sense(self, part: slice, observation: Observation) -> None:
        state, shapes, ranges = self.state[part], self.shapes[part], self.ranges[part]
        rays = np.empty((3, self._fan.shape[1]), np.float32)
        sensing.scan(
            state, shapes, self.vehicle, self._seen, self._tiles, self._fan, self._masked, rays, ranges
        )
        if self.world.rules.weather:
            lake.tilt(state, shapes, self.vehicle, self._fan, ranges)
        if self.routing:
            self.routing.aim(self.state, part, ranges, self.angles)
        sensing.observe(
            state, self.trained, ranges, self._sectors, observation["lidar"], observation["state"]
        )
        if "ways" in observation:
            memories, parts = (
                self._memories[part],
                (observation["ways"], observation["movers"], observation["outlook"]),
            )
            as_bytes = memories.view(np.uint8).reshape(len(memories), -1)
            known = self._scales, self._trained_drive, self._workspace()
            sensing.observe_surroundings(state, memories, as_bytes, *known, ranges, parts)
        if "ranges" in observation:
            observation["ranges"][:] = ranges
            sensing.observe_raw(state, observation["goal"], observation["velocity"])
        if "period" in observation:
            observation["period"][:, 0] = state["period_s"]
        if self._lens:
            self._photograph(state, shapes, self._lens, observation["image"])

    def hints(self) -> Array:
        hints = np.empty((self.num_envs, sensing.HINTS), np.float32)
        sensing.write_hints(self.state, self.vehicle, hints)
        return hints

    def cheap_twin(self) -> NavigateOptions | None:
        return replace(self.options, physics="fast") if self.world.rules.water else None

    def saved_arrays(self) -> dict[str, Array]:
        return {
            "state": self.state,
            "shapes": self.shapes,
            "people": self._people,
            "admitted": self._admitted,
            "memories": self._memories,
        } | ({"chassis": self._chassis.states} if self._chassis else {})

    def task_metrics(self, ended: Array) -> dict[str, Array]:
        arrived = ended["outcome"] == Outcome.SUCCESS
        metrics = {
            "smoothness_deg": np.degrees(ended["turned_rad"]) / ended["steps"],
            "path_ratio": np.where(
                arrived, ended["distance_m"] / np.maximum(ended["straight_m"], 1e-9), np.nan
            ),
        }
        for number, kind in enumerate(self.world.kinds):
            metrics[f"success_rate/{kind}"] = np.where(ended["kind"] == number, arrived, np.nan)
        if best_s := self.world.site.optimal_time_s:
            took_s = ended["time_s"] - ended["set_off_s"]
            metrics["score"] = arrived * best_s / np.clip(took_s, 2 * best_s, 8 * best_s)
        return metrics

    def true_ranges(self, index: int, angles: Array) -> Array:
        """What a perfect lidar with these beams would measure. No return is the lidar's range."""
        fan, env = sensing.ray_fan(angles), self.state[index]
        rays = np.empty((3, fan.shape[1]), np.float32)
        sensing.cast(
            env, self.shapes[index, : env["shape_count"]], self.vehicle[0]["lidar"], self._seen, fan, rays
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
        env = self.state[index]
        here, corners = np.array([env["x"], env["y"]]), env["bounds"].reshape(2, 2)
        if (here < corners[0]).any() or (here > corners[1]).any():
            reach_m = 4 * self.interface.vehicle.radius_m
            corners = np.array(
                [np.minimum(corners[0], here - reach_m), np.maximum(corners[1], here + reach_m)]
            )
        chart = Chart(corners.ravel(), size_px)
        chart.scenery(self.world.site.segments, self.world.site.discs)
        if self.routing and len(route := self.routing.routes.points(index)):
            chart.lines(np.stack([route.real, route.imag], axis=1)[None], GOAL)
        chart.shapes(self.shapes[index, : env["shape_count"]])
        chart.disc(np.array([env["goal_x"], env["goal_y"]]), env["goal_radius_m"], GOAL, 2)
        return chart

    def from_above(self, index: int, size_px: int = MAP_PX) -> Chart:
        """The chart, with the vehicle, its wake and what its lidar meets."""
        env, vehicle, chart = self.state[index], self.interface.vehicle, self.chart(index, size_px)
        if self._wake[0] != env["index"] or not env["steps"]:
            self._wake = int(env["index"]), []
        self._wake[1].append((env["x"], env["y"]))
        lidar, ranges = lidar_of(vehicle), self.true_ranges(index, self.angles)
        facing = complex(env["cos"], env["sin"])
        origin = complex(env["x"], env["y"]) + facing * complex(lidar.x_m, lidar.y_m)
        ends = origin + facing * np.exp(1j * self.angles) * ranges
        if len(ends) <= MOST_DRAWN_BEAMS:
            beams, thickness = np.stack([np.full_like(ends, origin), ends], axis=1), 1
        else:
            beams, thickness = ends[ranges < lidar.range_m, None].repeat(2, axis=1), 2
        chart.lines(np.stack([beams.real, beams.imag], axis=2), BEAM, thickness)
        chart.lines(np.array([self._wake[1]]), WAKE, 2)
        chart.vehicle(env, vehicle)
        return chart

    def draw(self, index: int) -> Array:
        chart = self.from_above(index)
        image = self.observation["image"][index] if self._lens else None
        return drawing.compose(chart, self.observation["lidar"][index], image, self.caption(index))

    def _fit_observation(self, trained: Vehicle) -> None:
        lidar, spacing_rad = lidar_of(trained), lidar_of(trained).fov_rad / len(self.angles)
        self._sectors = assign_beams(self.angles, spacing_rad, lidar, lidar.sectors)
        self._scales, self._trained_drive = (
            as_record(scales_of(trained, len(self.angles))),
            as_record(drive_of(trained)),
        )
        self._workspaces = {0: workspace_for(trained, self.angles)}

    def _workspace(self) -> Workspace:
        """Each thread needs scratch of its own."""
        if (thread := threading.get_ident()) not in self._workspaces:
            self._workspaces[thread] = copy.deepcopy(self._workspaces[0])
        return self._workspaces[thread]

    def _rows(self, part: slice, phase: int) -> Array:
        return np.flatnonzero(self.state["phase"][part] == phase) + (part.start or 0)

    def _replay(self, part: slice, phase: int) -> None:
        if self._admitted.size:
            people.replay(
                self.state[part], self.shapes[part], self._rules, self._walkers, self._admitted[part], phase
            )

    def _photograph(self, state: Array, shapes: Array, lens: camera.Lens, images: Array) -> None:
        rows = images.reshape(len(images), -1)
        scale, scratch = self.world.rules.length_scale, camera.scratch_for(lens)
        camera.photograph(
            state, shapes, self.vehicle, scale, self._scenery, lens, camera.NOISE, scratch, rows
        )
