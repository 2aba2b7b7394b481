"""tiller/Lane-v0: keep to the right lane of a Duckietown, from pixels alone."""

import math
import threading

import cv2
import numpy as np

from tiller.common.errors import UserError
from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.episode import FRESH, IDLE, RUNNING
from tiller.envs.core.records import as_record
from tiller.envs.core.simulator import Simulator
from tiller.envs.lane import camera, drawing, layout, motion
from tiller.envs.lane.blockers import BLOCKER_PARTS, blocker_parts, pose
from tiller.envs.lane.camera import FRAME_SIZE
from tiller.envs.lane.looks import mask_lenses
from tiller.envs.lane.objects import PART
from tiller.envs.lane.observation import grey_frame
from tiller.envs.lane.optics import LENS_STRENGTHS, aligned, lens_of
from tiller.envs.lane.options import FRAME_PX, STACKED_FRAMES, LaneOptions, lane_drive, tile_for
from tiller.envs.lane.state import REWARD_TERMS, STATE
from tiller.envs.lane.worlds import load_town
from tiller.envs.render.chart import Chart
from tiller.envs.render.views import shrink
from tiller.envs.vehicles import Vehicle, camera_of


class LaneSimulator(Simulator[LaneOptions]):
    dtype = STATE
    reward_terms = REWARD_TERMS
    min_envs_per_thread = 16

    def __init__(self, num_envs: int, options: LaneOptions, vehicle: Vehicle | None = None) -> None:
        super().__init__(num_envs, options, vehicle)
        self.camera = camera_of(self.interface.vehicle)
        self.town = town = load_town(options.world, tile_for(self.interface.vehicle))
        self.grids = np.repeat(town.tiles[None], num_envs if town.generated else 1, axis=0)
        self.parts = np.zeros((num_envs, len(town.parts) + BLOCKER_PARTS + layout.MOST_CLUTTER), PART)
        self._blockers = blocker_parts()
        self._stacks = aligned((num_envs, *FRAME_SIZE, STACKED_FRAMES * (options.view == "grey")), np.uint8)
        self._town, self._drive = as_record(town), as_record(lane_drive(self.interface.vehicle))
        tables, bounds = zip(*(lens_of(self.camera, it, FRAME_SIZE) for it in LENS_STRENGTHS), strict=True)
        self._lenses = (
            np.stack(tables, out=aligned((len(tables), *tables[0].shape), np.float32)),
            np.stack(bounds),
        )

    def begin(self, part: slice) -> None:
        scratch, randomized = np.empty(self.town.tiles.size, np.int32), self.options.randomization == "full"
        if not layout.begin(
            *self._scene(part),
            self.town.parts,
            self.vehicle,
            self._drive,
            self._town,
            randomized,
            self.options.blocking,
            scratch,
        ):
            raise UserError(
                f"{self.options.world}: the vehicle has nowhere to start; "
                "it needs a clear lane that is wide enough and leads to another road tile"
            )
        if self.options.masking and randomized:
            mask_lenses(self.state[part], self.options.masking)

    def advance(self, part: slice) -> None:
        motion.advance(
            *self._scene(part),
            self._blockers,
            self.vehicle,
            self.settings,
            self.town.tile_m,
            self.interface.period_s,
        )

    def sense(self, part: slice, observation: Observation) -> None:
        (output,) = observation.values()
        if self.options.perception == "camera":
            self._sense_through_camera(part, output)
            return
        shot = *self._scene(part), self.town.tile_m, self._lenses
        kit = camera.frame_kit(threading.get_ident())
        if self.options.view == "colour":
            camera.photograph(*shot, FRAME_PX, kit, output.reshape(len(output), -1, 3))
        else:
            camera.watch(*shot, kit, self._stacks[part], output)

    def hints(self) -> Array:
        """True quantities behind the latest observation, of order one: a column each of `motion.HINTS`."""
        hints = np.empty((self.num_envs, len(motion.HINTS)), np.float32)
        motion.write_hints(self.state, self.grids, self.vehicle, self.town.tile_m, hints)
        return hints

    def posed_frames(self) -> tuple[Array, Array]:
        """The latest grey frames again with new things standing in them, and the nearness of each."""
        state, parts, nearnesses = self.state.copy(), self.parts.copy(), np.empty(self.num_envs, np.float32)
        scene, tile_m = (state, self.grids, parts), self.town.tile_m
        pose(*scene, self._blockers, self.vehicle, tile_m, nearnesses)
        self.state["layout"] = state["layout"]  # so that the next things differ
        stacks, kit = self._stacks.copy(), camera.frame_kit(threading.get_ident())
        camera.watch(*scene, tile_m, self._lenses, kit, stacks, stacks)
        return stacks[..., -1], nearnesses

    def saved_arrays(self) -> dict[str, Array]:
        return {"state": self.state, "grids": self.grids, "parts": self.parts, "stacks": self._stacks}

    def task_metrics(self, ended: Array) -> dict[str, Array]:
        return {
            "mean_survival_time": ended["time_s"],
            "mean_lane_distance": ended["lane_distance_m"],
            "mean_deviation": ended["offset_m_s"] / ended["time_s"],
            "mean_heading_error_deg": np.degrees(ended["heading_error_s"] / ended["time_s"]),
            "mean_wrong_lane_time": ended["wrong_lane_s"],
        }

    def photograph(self, index: int, width_px: int, height_px: int) -> Array:
        """The camera's view in RGB, at any size."""
        state, grids, parts = self._scene(slice(index, index + 1))
        state, size = state.copy(), (width_px, height_px)
        look = state["look"]
        table, bounds = lens_of(self.camera, LENS_STRENGTHS[look["lens"][0]], size)
        # The kernel blurs by single pixels, which are finer here than in an observation.
        blur_px = np.multiply(size, math.sqrt(2 * look["blur"][0]) / FRAME_PX)
        state["phase"], look["lens"], look["blur"] = RUNNING, 0, 0
        image = np.empty((height_px, width_px, 3), np.uint8)
        lenses, kit = (table[None], bounds[None]), camera.kit_for(size)
        camera.photograph(
            state, grids, parts, self.town.tile_m, lenses, width_px, kit, image.reshape(1, -1, 3)
        )
        return cv2.GaussianBlur(image, (0, 0), blur_px[0], sigmaY=blur_px[1]) if blur_px.all() else image

    def chart(self, index: int) -> Chart:
        (env,), (tiles,), (parts,) = self._scene(slice(index, index + 1))
        return drawing.town_chart(tiles, parts[: env["part_count"]], self.town.tile_m)

    def draw(self, index: int) -> Array:
        (env,), (tiles,), (parts,) = self._scene(slice(index, index + 1))
        chart = drawing.chart_of(
            env, tiles, parts[: env["part_count"]], self.town.tile_m, self.interface.vehicle
        )
        (reading,) = self.observation.values()
        lane = f"offset {100 * env['offset_m']:+.1f} cm   speed {env['v']:.2f} m/s"
        view = self.photograph(index, *drawing.VIEW_SIZE)
        return drawing.compose(view, chart, reading[index], [lane, *self.caption(index)])

    def _scene(self, part: slice) -> tuple[Array, Array, Array]:
        return self.state[part], self.grids[part] if self.town.generated else self.grids, self.parts[part]

    def _sense_through_camera(self, part: slice, output: Array) -> None:
        for row, index in enumerate(range(self.num_envs)[part]):
            phase, stack = self.state["phase"][index], self._stacks[index]
            if phase == IDLE:
                continue
            image = self.photograph(index, self.camera.width_px, self.camera.height_px)
            if self.options.view == "colour":
                output[row] = shrink(image, len(output[row]))
                continue
            frame = grey_frame(image)[..., None]
            stack[:] = frame if phase == FRESH else np.dstack([stack[..., 1:], frame])
            output[row] = stack
