"""tiller/FollowLine-v0: one fast lap along a red line, from a few rows of a camera's image."""

from functools import cached_property

import numpy as np

from tiller.envs.core.arrays import Array, Observation
from tiller.envs.core.episode import IDLE, Outcome
from tiller.envs.core.simulator import Simulator
from tiller.envs.line import camera, drawing, motion, sensing
from tiller.envs.line.circuits import BLOCK, SPACING_M
from tiller.envs.line.observation import ROW_PARTS, RowReader
from tiller.envs.line.options import LineOptions
from tiller.envs.line.reward import REWARD_TERMS, limits_of
from tiller.envs.line.scales import scales_of
from tiller.envs.line.state import STATE, Rules
from tiller.envs.line.worlds import Circuits, build_circuits
from tiller.envs.physics.drive import drive_of
from tiller.envs.render.panel import with_panel
from tiller.envs.vehicles import Vehicle, as_record, camera_of

SUBSTEP_S = {None: 0.05, "fast": 0.05, "full": 0.005}


class LineSimulator(Simulator[LineOptions]):
    dtype = STATE
    reward_terms = REWARD_TERMS

    def __init__(self, num_envs: int, options: LineOptions, vehicle: Vehicle | None = None) -> None:
        super().__init__(num_envs, options, vehicle)
        vehicle = self.interface.vehicle
        self.scales, self._camera = scales_of(vehicle), camera_of(vehicle)
        two_points_s = 2 * SPACING_M * self.scales.length / vehicle.max_speed_mps
        rules = Rules(
            period_s=self.interface.period_s,
            substep_s=min(SUBSTEP_S[options.physics], two_points_s),
            line_width_m=self.scales.line_width_m,
            max_deviation_m=self.scales.max_deviation_m,
            success_speed_mps=options.success_speed_mps(vehicle),
            randomized=options.randomization == "full",
        )
        self._rules, self._limits = as_record(rules), limits_of(options, vehicle)
        self._drive = as_record(drive_of(vehicle))
        rows = sorted({*options.observed_rows(), *options.rewarded_rows()})
        self._rows = sensing.row_table(vehicle, rows)
        self._observed = np.searchsorted(rows, options.observed_rows())
        self._rewarded = np.searchsorted(rows, options.rewarded_rows())
        self._reader = RowReader(vehicle, options.observed_rows(), self._camera)
        if options.world != "random":
            _ = self.circuits  # so that a bad file is refused at once

    @cached_property
    def circuits(self) -> Circuits:
        """Built on first use, by when `purpose` is set."""
        return build_circuits(self.options, self.scales.length, int(self.purpose))

    def begin(self, part: slice) -> None:
        records = self.vehicle, self._drive, self._rules
        motion.begin(self.state[part], *records, self.circuits, self._rows, self._marks())

    def advance(self, part: slice) -> None:
        records = self.vehicle, self._rules, self.settings, self._limits
        scratch = np.empty(max(len(self._rewarded), 1))
        motion.advance(
            self.state[part], *records, self.circuits, self._rows, self._marks(), self._rewarded, scratch
        )

    def sense(self, part: slice, observation: Observation) -> None:
        state = self.state[part]
        if self.options.perception == "camera":
            self._read_frames(state)
        if self.options.state == "binned":
            sensing.sense_bin(state, self._observed, observation["bin"])
        else:
            parts = tuple(observation[name] for name in ROW_PARTS)
            scratch = np.empty(len(self._observed), np.float32)
            sensing.sense_rows(state, self.vehicle, self.interface.period_s, self._observed, scratch, parts)

    def task_metrics(self, ended: Array) -> dict[str, Array]:
        share = ended["progress_m"] / (ended["count"] * ended["spacing_m"])
        finished = (share >= 1) & (ended["outcome"] != Outcome.OFF_COURSE)
        return {
            "finish_rate": finished,
            "completion": share.clip(0, 1),
            "mean_deviation": ended["deviation_m_s"] / ended["time_s"],
            "lap_time": np.where(finished, ended["time_s"], np.nan),
        }

    def centre_line(self, index: int) -> Array:
        """The (x, y) of the circuit that this environment is on, in the order in which it is driven."""
        first, count = self.state[["first", "count"]][index].item()
        return self._points[first : first + count].astype(float)

    def photograph(self, index: int, width_px: int, height_px: int) -> Array:
        """The camera's RGB view, at any size."""
        lens = camera.lens_of(self._camera, (width_px, height_px))
        frame = lens.bare.copy()
        camera.paint(self.state[index], self._points, lens, np.arange(height_px), frame)
        return frame

    def draw(self, index: int) -> Array:
        env, view = self.state[index], self.photograph(index, *drawing.VIEW_SIZE)
        drawing.mark_rows(view, self._reader.pixels(drawing.VIEW_SIZE), env["found"][self._observed])
        progress = f"{env['v']:.2f} m/s   {env['deviation_m']:.3f} m off"
        chart = drawing.chart_of(env, self.centre_line(index))
        return with_panel(view, [chart.image], [progress, *self.caption(index)])

    @property
    def _points(self) -> Array:
        _, points, _ = self.circuits
        return points

    def _marks(self) -> Array:
        return np.empty(len(self._points) // BLOCK, np.int32)

    def _read_frames(self, state: Array) -> None:
        """Replace the geometry's offsets with the vehicle's reading. Only the rows it reads are painted."""
        size = self._camera.size
        lens = camera.lens_of(self._camera, size)
        rows = np.flatnonzero(np.isin(np.arange(self._camera.height_px), self._reader.pixels(size)[..., 1]))
        frame = np.empty_like(lens.bare)
        for i in np.flatnonzero(state["phase"] != IDLE):
            frame[rows] = lens.bare[rows]
            camera.paint(state[i], self._points, lens, rows, frame)
            state["found"][i, self._observed] = self._reader.read(frame)
