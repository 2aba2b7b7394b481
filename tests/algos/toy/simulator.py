import numpy as np

from tiller.envs.core.episode import FRESH, RUNNING, Outcome, state_dtype, terminate, truncate
from tiller.envs.core.rng import uniform
from tiller.envs.core.simulator import Simulator

from .observation import write_gaps


class ToySimulator(Simulator):
    reward_terms = ("distance",)
    dtype = state_dtype(len(reward_terms), ("mark", float))

    def begin(self, part):
        state = self.state[part]
        for env in np.flatnonzero(state["phase"] == FRESH):
            state["mark"][env] = uniform(state[env]["layout"], -1.0, 1.0)

    def advance(self, part):
        state = self.state[part]
        running = state["phase"] == RUNNING
        state["time_s"] += running
        state["x"] += running * state["command"][:, 0]
        gaps = np.abs(state["mark"] - state["x"])
        state["terms"][running, 0] = -gaps[running]
        for env in np.flatnonzero(running & (gaps < 0.1)):
            terminate(state[env], Outcome.SUCCESS)
        for env in np.flatnonzero(running & (gaps >= 0.1) & (state["time_s"] >= 20)):
            truncate(state[env], Outcome.TIMEOUT)

    def sense(self, part, observation):
        write_gaps(self.state["mark"][part] - self.state["x"][part], observation)

    def hints(self):
        return (self.state["mark"] - self.state["x"])[:, None].astype(np.float32)

    def draw(self, index):
        frame = np.zeros((20, 200, 3), np.uint8)
        for colour, name in enumerate(("x", "mark")):
            frame[:, int(100 + 40 * self.state[name][index]), colour] = 255
        return frame
