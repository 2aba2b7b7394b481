"""Scripted drivers for Car2D. Each reads the observation alone and answers with one of the choices."""

import math

import numpy as np

from tiller.envs.car2d.options import STRIP_M, STRIPS, Car2DOptions
from tiller.envs.car2d.simulator import Car2DSimulator
from tiller.envs.evaluation import evaluate, summarize, trial_for

OFFSETS_M = (np.arange(STRIPS) - STRIPS / 2 + 0.5) * STRIP_M
DEFLECTION_RAD = math.radians(2.5)


class Scripted:
    def __init__(self, vehicle="picar"):
        self.interface = Car2DOptions(vehicle=vehicle).interface()

    def reset(self, mask):
        pass

    def act(self, readings):
        rows = np.array(self.choose_all(readings["matrix"], readings["state"]), float)
        rows[:, 0] = np.round(rows[:, 0] / DEFLECTION_RAD).clip(-36, 36) * DEFLECTION_RAD
        return rows

    def choose_all(self, matrices, states):
        return [self.choose(*it) for it in zip(matrices, states, strict=True)]


class Stopped(Scripted):
    def choose(self, matrix, state):
        return 0, 0, 1


class Swerver(Scripted):
    """Blind: it moves a set distance from its starting line, and stays there."""

    def __init__(self, offset_m):
        super().__init__()
        self.offset_m = offset_m

    def choose_all(self, matrices, states):
        headings = np.arctan((self.offset_m - 0.6 * states[:, 5]) / 0.45)
        return np.stack([headings, states[:, 3] < 0.7, np.zeros(len(states))], axis=1)


class GapFollower(Scripted):
    """It heads for the nearest place with room on both sides, and keeps off what is alongside."""

    def choose(self, matrix, state):
        ahead, beside, off_road = matrix
        next_row = ahead > max(ahead.max() - 0.22, 0.15)
        wanted_m = 0.0 if state[7] else -0.6 * state[5]
        free = ~(next_row | (off_road > 0.5))
        bounds_m = (np.flatnonzero(np.diff(free, prepend=False, append=False)) - STRIPS / 2) * STRIP_M
        target_m, least = 0.0, math.inf
        for right_m, left_m in bounds_m.reshape(-1, 2):
            right_m, left_m = right_m - 0.2 * (right_m < -0.79), left_m + 0.2 * (left_m > 0.79)  # it goes on
            inset_m = min(0.23, (left_m - right_m) / 2)
            place_m = np.clip(wanted_m, right_m + inset_m, left_m - inset_m)
            # Favouring the side that the car already points to keeps it from changing its mind.
            cost = abs(place_m - 0.3 * state[4]) + 5 * (0.23 - inset_m) + 50 * max(0.135 - inset_m, 0)
            cost += 0 if state[7] else abs(place_m - wanted_m)
            target_m, least = (place_m, cost) if cost < least else (target_m, least)
        passing = OFFSETS_M[(beside > 0.35) | (ahead > 0.85)]
        if not (np.abs(passing) < 0.1).any():
            low, high = (
                passing[passing < 0].max(initial=-9) + 0.17,
                passing[passing > 0].min(initial=9) - 0.17,
            )
            target_m = np.clip(target_m, low, high) if low < high else (low + high) / 2
        return np.clip(math.atan(target_m / 0.25), -0.9, 0.9), state[3] < 0.5, 0


def score(policy, episodes, **settings):
    return summarize(evaluate(trial_for(policy, **settings), episodes).metrics)


def started(count=1, seed=0, lesson=Car2DSimulator.lessons - 1, **settings):
    simulator = Car2DSimulator(count, Car2DOptions(**settings))
    simulator.lesson = lesson
    simulator.reset(seed=seed)
    return simulator
