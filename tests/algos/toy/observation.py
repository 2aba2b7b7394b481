import numpy as np

from tiller.envs.interface import Observer


class ToyObserver(Observer):
    def observe(self, *, gap):
        return {"gap": np.full((1, 1), gap, np.float32)}
