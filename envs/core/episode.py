"""The part of an environment's state that every task has, and the kernels that keep it."""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from tiller.envs.core.arrays import Array, Record
from tiller.envs.core.jit import kernel
from tiller.envs.core.rng import STREAM, seed_stream
from tiller.envs.interface import MAX_COMMANDS_IN_FLIGHT

MAX_CHANNELS = 3
SENT_COMMANDS = MAX_COMMANDS_IN_FLIGHT + 2
TIME_TOLERANCE_S = 1e-9

# What the current call does with an environment.
FRESH, RUNNING, IDLE = 0, 1, 2


class Outcome(IntEnum):
    NONE = 0
    SUCCESS = 1
    COLLISION = 2
    TIMEOUT = 3  # out of time, or too slow
    OFF_COURSE = 4


def state_dtype(reward_terms: int, *task_fields: tuple[Any, ...]) -> np.dtype[np.void]:
    """One environment's whole state: these fields, then the task's own. All start an episode at zero."""
    fields = [
        ("index", np.int64),
        ("key", np.int64),  # of the seed and the purpose
        ("phase", np.int8),
        ("outcome", np.int8),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
        ("steps", np.int32),
        ("layout", STREAM),
        ("physics", STREAM),
        ("noise", STREAM),
        # The task keeps these five.
        ("time_s", np.float64),
        ("x", np.float64),
        ("y", np.float64),
        ("heading", np.float64),
        ("distance_m", np.float64),
        ("command", np.float64, (MAX_CHANNELS,)),
        ("action_change", np.float64),
        ("terms", np.float32, (reward_terms,)),  # this step's reward; the task adds to it
        ("term_totals", np.float64, (reward_terms,)),
        *task_fields,
        ("sent_at_s", np.float64, (SENT_COMMANDS,)),
        ("sent", np.float32, (SENT_COMMANDS, MAX_CHANNELS)),
    ]
    return np.dtype(fields, align=True)


@kernel
def terminate(env: Record, outcome: Outcome) -> None:
    """End the episode in a state with no future."""
    env.outcome = outcome.value
    env.terminated = True


@kernel
def truncate(env: Record, outcome: Outcome) -> None:
    """End an episode that could have gone on, so that a learner bootstraps from it."""
    env.outcome = outcome.value
    env.truncated = True


@kernel
def delayed_command(env: Record, channel: int, sent_by_s: float, before: float) -> float:
    """A channel of the last command sent by that time, or `before` if none was."""
    for step in range(env.steps - 1, max(env.steps - SENT_COMMANDS, 0) - 1, -1):
        slot = step % SENT_COMMANDS
        if env.sent_at_s[slot] <= sent_by_s + TIME_TOLERANCE_S or step == env.steps - SENT_COMMANDS:
            return float(env.sent[slot, channel])
    return before


@kernel
def turn_over(state: Array, raw: Array, key: int, next_index: int, limit: int, every_ended: bool) -> int:
    """Give new episodes, in order, to the fresh environments and perhaps to those that ended.

    Returns the next unused episode number.
    """
    for i in range(len(state)):
        env = state[i]
        if env.phase == FRESH or (every_ended and (env.terminated or env.truncated)):
            if next_index >= limit:
                env.phase = IDLE
                env.terminated = env.truncated = False
                continue
            for byte in range(raw.shape[1]):
                raw[i, byte] = 0
            env.index, env.key = next_index, key
            seed_stream(env.layout, key, next_index, 0)
            seed_stream(env.physics, key, next_index, 1)
            seed_stream(env.noise, key, next_index, 2)
            next_index += 1
    return next_index


@kernel
def all_finite(commands: Array) -> bool:
    for value in commands.flat:  # noqa: SIM110 (Numba has no generator expressions)
        if not math.isfinite(value):
            return False
    return True


@kernel
def send(state: Array, commands: Array, low: Array, high: Array) -> None:
    """Clip and record each running environment's command."""
    for i in range(len(state)):
        env = state[i]
        if env.phase != RUNNING:
            continue
        slot = env.steps % SENT_COMMANDS
        env.sent_at_s[slot] = env.time_s
        for channel in range(len(low)):
            command = min(max(commands[i, channel], low[channel]), high[channel])
            if env.steps:
                change = abs(command - env.command[channel]) / max(-low[channel], high[channel])
                env.action_change += change / len(low)
            env.command[channel] = command
            env.sent[slot, channel] = command
        for term in range(len(env.terms)):
            env.terms[term] = 0.0
        env.steps += 1


@kernel
def settle(state: Array, max_steps: int, terms: Array, rewards: Array, flags: Array, first: int) -> None:
    """Close a step for the batch's environments from `first` on, whose states are `state`.

    The rows of `flags` are terminated, truncated, ended and succeeded.
    """
    for i in range(first, first + len(state)):
        env = state[i - first]
        if env.phase == RUNNING:
            if env.steps >= max_steps and not (env.terminated or env.truncated):
                truncate(env, Outcome.TIMEOUT)
            for term in range(len(env.terms)):
                terms[i, term] += env.terms[term]
                rewards[i] += env.terms[term]
                env.term_totals[term] += env.terms[term]
            flags[0, i] = env.terminated
            flags[1, i] = env.truncated and not env.terminated
            flags[2, i] = env.terminated or env.truncated
            flags[3, i] = env.outcome == Outcome.SUCCESS.value


@kernel
def mark_started(state: Array) -> None:
    for i in range(len(state)):
        if state[i].phase == FRESH:
            state[i].phase = RUNNING
