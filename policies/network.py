"""What a policy file and a network in training share: a memory, and answers for only some of a batch."""

from abc import ABC, abstractmethod

import numpy as np

from tiller.envs.core.arrays import Array, Mask, Observation
from tiller.envs.interface import Interface
from tiller.policies.classical.memory import restarted


class NetworkPolicy(ABC):
    def __init__(self, interface: Interface, inputs: list[str], memory_size: int) -> None:
        self.interface, self.inputs = interface, inputs
        self._memory = np.zeros((0, memory_size), np.float32)

    def reset(self, mask: Mask) -> None:
        self._memory = restarted(self._memory, mask)

    def act(self, readings: Observation) -> Array:
        commands, self._memory = self._run({name: readings[name] for name in self.inputs}, self._memory)
        return commands

    def act_for(self, readings: Observation, driving: Mask) -> Array:
        if driving.all():
            return self.act(readings)
        inputs = {name: readings[name][driving] for name in self.inputs}
        answers, self._memory[driving] = self._run(inputs, self._memory[driving])
        commands = np.zeros((len(driving), answers.shape[1]), answers.dtype)
        commands[driving] = answers
        return commands

    @abstractmethod
    def _run(self, inputs: Observation, memory: Array) -> tuple[Array, Array]:
        """The commands and the next memory."""
