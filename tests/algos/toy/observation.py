import numpy as np

from tiller.envs.interface import Observer


def write_gaps(gaps, observation):
    if "gap" in observation:
        observation["gap"][:, 0] = gaps
    else:
        observation["image"][:] = (128 + 120 * np.tanh(3 * gaps))[:, None, None, None]


class ToyObserver(Observer):
    def observe(self, *, gap):
        observation = self.interface.blank_observation(1)
        write_gaps(np.array([gap]), observation)
        return observation
