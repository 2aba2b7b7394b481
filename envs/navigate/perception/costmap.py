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
SLACK_CELLS = 6  # between the vehicle and the middle, before the grid moves
SWEEPS = 3  # each there and back
WALL_COST, LONGEST_DETOUR = np.uint8(60), np.uint8(180)  # with a step, these must fit a byte
STEP_BACK, FREE = np.uint8(2), np.uint8(0)
COLUMNS, ROWS = (it.astype(np.uint8).ravel() for it in np.meshgrid(range(SIDE), range(SIDE)))

FIELDS = (
    *((name, np.int64) for name in ("middle_column", "middle_row")),
    *((name, np.uint8, (CELLS,)) for name in ("walls", "detours")),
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
    for layer, keeps_edge in ((memory.walls, False), (memory.detours, True)):
        for k in each(CELLS):
            column, row = np.int64(COLUMNS[k]) + right, np.int64(ROWS[k]) + up
            source = np.minimum(np.maximum(row, 1), SIDE - 2) * SIDE + np.minimum(
                np.maximum(column, 1), SIDE - 2
            )
            spare[k] = where(keeps_edge | (source == row * SIDE + column), layer[source], FREE)
        for k in each(CELLS):
            layer[k] = spare[k]


def sweep(memory: Record, goal: int, spare: Array) -> None:
    walls, detours = memory.walls, memory.detours
    goal_row, goal_column = divmod(goal, SIDE)
    # A goal may lie close to a wall.
    for row in range(max(goal_row - 1, 0), min(goal_row + 2, SIDE)):
        for column in range(max(goal_column - 1, 0), min(goal_column + 2, SIDE)):
            walls[row * SIDE + column] = FREE
    for _ in range(SWEEPS):
        _relax(walls, detours, spare, goal_row, goal_column)
        _relax(walls, spare, detours, goal_row, goal_column)


def _relax(walls: Array, before: Array, after: Array, goal_row: int, goal_column: int) -> None:
    byte, inner = np.uint8, CELLS - 2 * SIDE
    south, west, east, north = before, before[SIDE - 1 :], before[SIDE + 1 :], before[2 * SIDE :]
    prices, columns, rows, result = walls[SIDE:], COLUMNS[SIDE:], ROWS[SIDE:], after[SIDE:]
    at_column, at_row = byte(goal_column), byte(goal_row)
    for k in each(inner):
        across = np.minimum(
            byte(east[k] + byte(columns[k] >= at_column) * STEP_BACK),
            byte(west[k] + byte(columns[k] <= at_column) * STEP_BACK),
        )
        along = np.minimum(
            byte(north[k] + byte(rows[k] >= at_row) * STEP_BACK),
            byte(south[k] + byte(rows[k] <= at_row) * STEP_BACK),
        )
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
