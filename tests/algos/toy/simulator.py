import numpy as np

from tiller.envs.core.episode import FRESH, RUNNING, Outcome, state_dtype, terminate, truncate
from tiller.envs.core.rng import uniform
from tiller.envs.core.simulator import Simulator


class ToySimulator(Simulator):
    reward_terms = ("distance",)
    dtype = state_dtype(len(reward_terms), ("mark", float))

    def begin(self, part):
        for env in self.state[part]:
            if env["phase"] == FRESH:
                env["mark"] = uniform(env["layout"], -1.0, 1.0)

    def advance(self, part):
        for env in self.state[part]:
            if env["phase"] == RUNNING:
                env["time_s"] += 1
                env["x"] += env["command"][0]
                env["terms"][0] = -abs(env["mark"] - env["x"])
                if abs(env["mark"] - env["x"]) < 0.1:
                    terminate(env, Outcome.SUCCESS)
                elif env["time_s"] >= 20:
                    truncate(env, Outcome.TIMEOUT)

    def sense(self, part, observation):
        observation["gap"][:, 0] = self.state["mark"][part] - self.state["x"][part]

    def draw(self, index):
        frame = np.zeros((20, 200, 3), np.uint8)
        for colour, name in enumerate(("x", "mark")):
            frame[:, int(100 + 40 * self.state[name][index]), colour] = 255
        return frame
