"""tiller/FollowLine-v0: one fast lap along a line, from a few rows of a camera's image."""

from functools import cached_property

import numpy as np

from tiller.envs.core.arrays import Array, Observation, Record
from tiller.envs.core.episode import IDLE, Outcome
from tiller.envs.core.records import as_record
from tiller.envs.core.simulator import Simulator
from tiller.envs.interface import Interface
from tiller.envs.line import camera, drawing, motion, sensing
from tiller.envs.line.circuits import BLOCK, SPACING_M
from tiller.envs.line.observation import ROW_PARTS
from tiller.envs.line.options import LineOptions
from tiller.envs.line.reader import RowReader
from tiller.envs.line.reward import REWARD_TERMS, limits_of
from tiller.envs.line.scales import scales_of
from tiller.envs.line.state import STATE, Rules
from tiller.envs.line.tape import TAPES
from tiller.envs.line.worlds import Circuits, build_circuits, report_tight_bend, tightest_bend_m
from tiller.envs.physics.drive import drive_of
from tiller.envs.render.chart import Chart
from tiller.envs.render.panel import with_panel
from tiller.envs.render.projection import ground_to_pixel
from tiller.envs.render.textures import PLAIN_BANK, texture_bank
from tiller.envs.vehicles import Vehicle, camera_of

SUBSTEP_S = {None: 0.05, "fast": 0.05, "full": 0.005}
MOST_MISREADING = 0.04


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
            most_misreading=MOST_MISREADING if options.perception == "geometry" else 0.0,
        )
        self._rules, self._limits = as_record(rules), limits_of(options, vehicle)
        self._drive = as_record(drive_of(vehicle))
        self._tape = TAPES[options.tape]
        self._place_rows(vehicle)
        if options.world != "random":
            report_tight_bend(options, vehicle, self.circuits)  # and a bad file is refused at once

    def observe_for(self, interface: Interface) -> None:
        super().observe_for(interface)
        self._place_rows(interface.vehicle)

    def _place_rows(self, trained: Vehicle) -> None:
        options = self.options
        rows = sorted({*options.observed_rows(), *options.rewarded_rows()})
        self._rows = sensing.row_table(trained, rows)
        self._observed = np.searchsorted(rows, options.observed_rows())
        self._rewarded = np.searchsorted(rows, options.rewarded_rows())
        self._reader = RowReader(trained, options.observed_rows(), self._camera)

    @cached_property
    def circuits(self) -> Circuits:
        """Built on first use, by when `purpose` is set."""
        tightest_m = tightest_bend_m(self.options, self.interface.vehicle)
        return build_circuits(self.options, self.scales.length, int(self.purpose), tightest_m)

    def begin(self, part: slice) -> None:
        records = self.trained, self._drive, self._rules
        motion.begin(self.state[part], *records, self.circuits, self._rows, self._marks())

    def advance(self, part: slice) -> None:
        records = self.trained, self._rules, self.settings, self._limits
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
            sensing.sense_rows(state, self.trained, self.interface.period_s, self._observed, scratch, parts)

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
        frame = np.empty((height_px, width_px, 3), np.uint8)
        self._paint(self.state[index], np.arange(height_px), frame)
        return frame

    def chart(self, index: int) -> Chart:
        return drawing.circuit_chart(self.centre_line(index))

    def draw(self, index: int) -> Array:
        env, view = self.state[index], self.photograph(index, *drawing.VIEW_SIZE)
        line = ground_to_pixel(
            self._camera, self._reader.points(env["found"][self._observed]), drawing.VIEW_SIZE
        )
        drawing.mark_rows(view, self._reader.pixels(drawing.VIEW_SIZE), line)
        progress = f"{env['v']:.2f} m/s   {env['deviation_m']:.3f} m off"
        chart = drawing.chart_of(env, self.centre_line(index))
        return with_panel(view, [chart.image], [progress, *self.caption(index)])

    @property
    def _points(self) -> Array:
        _, points, _ = self.circuits
        return points

    def _marks(self) -> Array:
        return np.empty(len(self._points) // BLOCK, np.int32)

    def _paint(self, env: Record, rows: Array, frame: Array) -> None:
        lens = camera.lens_of(self._camera, (frame.shape[1], len(frame)))
        look, bank = camera.look_of(None, self._tape), PLAIN_BANK
        if self.options.randomization == "full":
            look, bank = camera.look_of(int(env["look_seed"]), self._tape), texture_bank()
        camera.paint(env, self._points, lens, look, bank, rows, np.empty(frame.shape[1]), frame)

    def _read_frames(self, state: Array) -> None:
        """Replace the geometry's offsets with the vehicle's reading. Only the rows it reads are painted."""
        rows = np.unique(self._reader.pixels(self._camera.size)[..., 1]).astype(np.int64)
        frame = np.empty((self._camera.height_px, self._camera.width_px, 3), np.uint8)
        for i in np.flatnonzero(state["phase"] != IDLE):
            self._paint(state[i], rows, frame)
            reading = self._reader.read(frame, self._tape, float(state["contrast"][i]))
            state["found"][i, self._observed], state["contrast"][i] = reading.offsets, reading.contrast
