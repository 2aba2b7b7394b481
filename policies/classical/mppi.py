"""Model predictive path integral control (Williams and others, 2016), in the manner of Nav2's controller.

It perturbs its plan of commands many times, rolls each through the drive model, scores the paths, and takes
their average under a softmax. As in Nav2, the perturbations are drawn once, and obstacles are taken as still.
Nav2's are independent from step to step; these are smooth, so that a few hundred do the work of thousands.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiller.envs.core.arrays import Array, Mask
from tiller.envs.vehicles import Vehicle
from tiller.policies.classical.lidar_controller import LidarController, View
from tiller.policies.classical.memory import restarted

SAMPLES, STEPS, KNOTS = 176, 14, 4
# A few samples are steady commands, as shares of the limits, which find a way round without a long search.
STEADY_SPEEDS, STEADY_TURNS = (0.3, 0.6, 1.0), (-1.0, -0.4, 0.0, 0.4, 1.0)
CELL_RADII, STAMP_CELLS = 0.3, 6
INDEX_BITS = 10


@dataclass(frozen=True)
class MppiGains:
    """Lengths are in vehicle radii. A radius of the way to the goal costs 1."""

    lookahead: float = 12.0  # the plan lasts as long as this takes at top speed
    speed_noise: float = 0.45  # deviations, as shares of the limits
    turn_noise: float = 0.45
    temperature: float = 0.3
    margin: float = 0.12
    unseen: float = 1.5  # more margin for each radian between returns, where a corner can hide
    collision: float = 40.0  # for a path that meets something at once
    comfort: float = 0.8  # clearance beyond this earns nothing
    clearance: float = 10.0
    heading: float = 1.0  # for each radian off the goal, at a path's end
    reversing: float = 5.0
    turning: float = 1.0  # for the mean square of the turn rate, as a share of its limit
    speed: float = 4.0  # the worth of moving at all, which takes it round what blocks the straight way


class Mppi(LidarController):
    def __init__(self, task: str, vehicle: Vehicle | None = None, gains: MppiGains | None = None) -> None:
        super().__init__(task, vehicle)
        vehicle = self.vehicle
        self._gains = gains = gains or MppiGains()
        lookahead_m = gains.lookahead * vehicle.radius_m
        self._step_s = max(lookahead_m / vehicle.max_speed_mps, 1.5 / vehicle.max_turn_radps) / STEPS
        self._low, self._high = (it[:, None, None, None] for it in self.interface.limits())
        knots = np.random.default_rng(0).standard_normal((2, KNOTS, SAMPLES // 2))
        knots = np.concatenate([knots, knots * [[[1]], [[-1]]]], axis=2)  # mirrored, so as to favour no side
        knots[..., 0] = knots[..., SAMPLES // 2] = 0
        deviations = np.array([gains.speed_noise, gains.turn_noise]) * self.interface.limits()[1]
        noise = _blend(np.linspace(0, KNOTS - 1, STEPS), KNOTS) @ knots
        self._noise = (deviations[:, None, None] * noise)[:, :, None]
        shares = np.array(np.meshgrid(STEADY_SPEEDS, STEADY_TURNS)).reshape(2, 1, 1, -1)
        self._steady = shares * self._high
        self._plans = np.zeros((0, 2, STEPS))
        self._cell_m = CELL_RADII * vehicle.radius_m
        self._half = math.ceil(lookahead_m / self._cell_m) + STAMP_CELLS  # of the grid, in cells
        across, along = np.mgrid[-STAMP_CELLS : STAMP_CELLS + 1, -STAMP_CELLS : STAMP_CELLS + 1].reshape(
            2, -1
        )
        squares = across**2 + along**2
        within = squares <= STAMP_CELLS**2
        self._stamp = (across * (2 * self._half + 1) + along)[within], squares[within] << INDEX_BITS
        corner = complex(vehicle.length_m, vehicle.width_m) * 0.35
        self._anchors = [0j] if vehicle.round else [corner, corner.conjugate(), complex(-corner.real / 2)]

    def reset(self, mask: Mask) -> None:
        super().reset(mask)
        self._plans = restarted(self._plans, mask)

    def propose(self, view: View) -> tuple[Array, Array]:
        later = np.minimum(np.arange(STEPS) + view.period_s / self._step_s, STEPS - 1)
        plans = (self._plans[view.rows] @ _blend(later, STEPS).T).transpose(1, 2, 0)
        # Commands are (v, w) x steps x rows x samples.
        commands = np.clip(plans[..., None] + self._noise, self._low, self._high)
        steady = np.broadcast_to(self._steady, (*commands.shape[:3], self._steady.shape[3]))
        commands = np.concatenate([commands, steady], axis=3)
        steps = ((v, w, self._step_s) for v, w in zip(*commands, strict=True))
        places, facings, _ = self.roll(view.velocity, steps)
        costs = self._costs(view, commands, places, facings)
        weights = np.exp((costs.min(axis=1, keepdims=True) - costs) / self._gains.temperature)
        plans = np.einsum("csrk,rk->rcs", commands, weights / weights.sum(axis=1, keepdims=True))
        self._plans[view.rows], self.course[view.rows] = plans, np.angle(view.goal)
        return self.or_slower(plans[:, :1, 0], plans[:, 1:, 0])

    def _costs(self, view: View, commands: Array, places: Array, facings: Array) -> Array:
        gains, vehicle = self._gains, self.vehicle
        to_goal = view.goal - places
        left = np.abs(to_goal) / vehicle.radius_m
        under_way = np.minimum.accumulate(left, axis=0) > 1  # what follows arrival does not count
        gaps = self._gaps_m(view, places, facings) / vehicle.radius_m
        present = vehicle.gap_m(view.returns).min(axis=1, keepdims=True) / vehicle.radius_m
        margin = gains.margin + gains.unseen * self.lidar.fov_rad / view.returns.shape[1]
        hit = np.maximum.accumulate((gaps < np.minimum(margin, 0.8 * present)) & under_way, axis=0)
        speeds, turns = commands[0] / vehicle.max_speed_mps, commands[1] / vehicle.max_turn_radps
        running = (
            left
            + gains.clearance * np.maximum(1 - gaps / gains.comfort, 0) ** 2
            + gains.reversing * np.maximum(-speeds, 0)
            + gains.turning * turns**2
            - gains.speed * (speeds - 1)
        )
        ending = left[-1] + gains.heading * np.abs(np.angle(to_goal[-1] * facings[-1].conj()))
        collision = gains.collision * (hit.mean(axis=0) + hit[-1] / 2)
        return np.asarray((running * under_way).mean(axis=0) + ending * under_way[-1] + collision)

    def _gaps_m(self, view: View, places: Array, facings: Array) -> Array:
        """From the footprint to the returns that a grid gives as nearest to a few points of it."""
        rows, count = view.returns.shape
        size = (2 * self._half + 1) ** 2
        first = np.arange(rows)[:, None] * size
        # A cell holds its squared distance to a return in its high bits, and the return's index in the low.
        grid = np.full(rows * size, (STAMP_CELLS**2 + 1) << INDEX_BITS | count)
        inner_m = (self._half - STAMP_CELLS) * self._cell_m
        row, index = np.nonzero(np.maximum(np.abs(view.returns.real), np.abs(view.returns.imag)) < inner_m)
        cells = first[row] + self._cells(view.returns[row, index])[:, None] + self._stamp[0]
        np.minimum.at(grid, cells.ravel(), (self._stamp[1] + index[:, None]).ravel())
        returns = np.pad(view.returns, ((0, 0), (0, 1)), constant_values=1e6)
        gaps_m, turned = np.full(places.shape, np.inf, np.float32), facings.conj()
        for anchor in self._anchors:
            index = grid[first + self._cells(places + facings * anchor)] & ((1 << INDEX_BITS) - 1)
            nearest = returns.take(index + np.arange(rows)[:, None] * (count + 1))
            np.minimum(gaps_m, self.vehicle.gap_m((nearest - places) * turned), out=gaps_m)
        return gaps_m

    def _cells(self, points: Array) -> Array:
        across, along = (
            np.clip(it / self._cell_m + self._half + 0.5, 0, 2 * self._half).astype(np.intp)
            for it in (points.real, points.imag)
        )
        return np.asarray(across * (2 * self._half + 1) + along)


def _blend(places: Array, count: int) -> Array:
    """The matrix that interpolates `count` values at these fractional indices."""
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0))
