"""The walls that the vehicle has seen round it, and the detour that they force from each cell.

The grid follows the vehicle, and what was never seen counts as open. A wall can be crossed at a price, so
a gap that falls between cells shuts nothing for good. A detour is the cells walked beyond the Manhattan
distance to the goal. A few sweeps of value iteration each period keep it up to date, as the goal moves too.
"""

import math
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.elementwise import each, where

SIDE = 80
CELLS = SIDE * SIDE
INNER = CELLS - 2 * SIDE  # all but the first and last rows
SLACK_CELLS = 6  # between the vehicle and the middle, before the grid moves
SWEEPS = 3  # each there and back
WALL_COST, LONGEST_DETOUR = np.uint8(60), np.uint8(180)  # with a step, these must fit a byte
BALKING_COST = 30  # for each `patience_s`
STEP_BACK, FREE = np.uint8(2), np.uint8(0)
COLUMNS, ROWS = (it.astype(np.uint8).ravel() for it in np.meshgrid(range(SIDE), range(SIDE)))

FIELDS = (
    *((name, np.int64) for name in ("middle_column", "middle_row")),
    *((name, np.uint8, (CELLS,)) for name in ("walls", "detours", "balks")),
    *((name, float) for name in ("anchor_x", "anchor_y", "stalled_s")),
)


def cell_at(memory: Record, scales: Record, x: Any, y: Any) -> Any:
    """What lies outside the grid falls on its rim, which holds no walls."""
    column = np.minimum(np.maximum(x * scales.cells_per_m + (SIDE / 2 - memory.middle_column), 0.0), SIDE - 1)
    row = np.minimum(np.maximum(y * scales.cells_per_m + (SIDE / 2 - memory.middle_row), 0.0), SIDE - 1)
    return np.int64(row) * SIDE + np.int64(column)


def follow(memory: Record, scales: Record, spare: Array) -> None:
    """Move the grid so that the vehicle stays near its middle."""
    right = math.floor(memory.x / scales.cell_m) - memory.middle_column
    up = math.floor(memory.y / scales.cell_m) - memory.middle_row
    if max(abs(right), abs(up)) < SLACK_CELLS:
        return
    memory.middle_column, memory.middle_row = memory.middle_column + right, memory.middle_row + up
    for layer, keeps_edge in ((memory.walls, False), (memory.balks, False), (memory.detours, True)):
        for k in each(CELLS):
            column, row = np.int64(COLUMNS[k]) + right, np.int64(ROWS[k]) + up
            source = np.minimum(np.maximum(row, 1), SIDE - 2) * SIDE + np.minimum(
                np.maximum(column, 1), SIDE - 2
            )
            spare[k] = where(keeps_edge | (source == row * SIDE + column), layer[source], FREE)
        for k in each(CELLS):
            layer[k] = spare[k]


def balk(memory: Record, scales: Record, way: tuple[float, float], period_s: float) -> None:
    """Put a growing price on the best way, a cosine and a sine, while the vehicle will not take it.

    It may be a gap that is too tight, and nothing else would send the vehicle to look for another.
    """
    memory.stalled_s += period_s
    if (memory.x - memory.anchor_x) ** 2 + (memory.y - memory.anchor_y) ** 2 > scales.width_m**2:
        memory.anchor_x, memory.anchor_y, memory.stalled_s = memory.x, memory.y, 0.0
    if memory.stalled_s > scales.patience_s:
        for cells in (1.5, 2.5):
            x, y = memory.x + cells * scales.cell_m * way[0], memory.y + cells * scales.cell_m * way[1]
            cell = cell_at(memory, scales, x, y)
            price = min(
                int(memory.balks[cell]) + math.ceil(BALKING_COST * period_s / scales.patience_s),
                int(WALL_COST),
            )
            memory.balks[cell], memory.walls[cell] = price, max(int(memory.walls[cell]), price)


def sweep(memory: Record, goal: int, scratch: Array) -> None:
    walls, detours = memory.walls, memory.detours
    goal_row, goal_column = divmod(goal, SIDE)
    # A goal may lie close to a wall.
    for row in range(max(goal_row - 1, 0), min(goal_row + 2, SIDE)):
        for column in range(max(goal_column - 1, 0), min(goal_column + 2, SIDE)):
            walls[row * SIDE + column] = FREE
    # What a step to each neighbour adds to a detour.
    east, west, north, south = scratch[1], scratch[2], scratch[3], scratch[4]
    byte, columns, rows = np.uint8, COLUMNS[SIDE:], ROWS[SIDE:]
    at_column, at_row = byte(goal_column), byte(goal_row)
    for k in each(INNER):
        east[k], west[k] = (
            byte(columns[k] >= at_column) * STEP_BACK,
            byte(columns[k] <= at_column) * STEP_BACK,
        )
    for k in each(INNER):
        north[k], south[k] = byte(rows[k] >= at_row) * STEP_BACK, byte(rows[k] <= at_row) * STEP_BACK
    for _ in range(SWEEPS):
        _relax(walls, detours, scratch[0], scratch, goal_row, goal_column)
        _relax(walls, scratch[0], detours, scratch, goal_row, goal_column)


def _relax(walls: Array, before: Array, after: Array, steps: Array, goal_row: int, goal_column: int) -> None:
    south, west, east, north = before, before[SIDE - 1 :], before[SIDE + 1 :], before[2 * SIDE :]
    to_east, to_west, to_north, to_south = steps[1], steps[2], steps[3], steps[4]
    byte, prices, result = np.uint8, walls[SIDE:], after[SIDE:]
    for k in each(INNER):
        across = np.minimum(byte(east[k] + to_east[k]), byte(west[k] + to_west[k]))
        along = np.minimum(byte(north[k] + to_north[k]), byte(south[k] + to_south[k]))
        result[k] = np.minimum(byte(np.minimum(across, along) + prices[k]), LONGEST_DETOUR)
    # The way leaves the grid only on a side beyond which the goal lies.
    for first, stride, leads_out in (
        (0, 1, goal_row == 0),
        (CELLS - SIDE, 1, goal_row == SIDE - 1),
        (0, SIDE, goal_column == 0),
        (SIDE - 1, SIDE, goal_column == SIDE - 1),
    ):
        rim = after[first::stride]
        for k in each(SIDE):
            rim[k] = FREE if leads_out else LONGEST_DETOUR
    after[goal_row * SIDE + goal_column] = FREE
