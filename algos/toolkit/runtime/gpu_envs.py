"""Navigate on an NVIDIA GPU. Only finished episodes and checkpoints come back to the processor."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import torch
from torch import Tensor

from tiller.algos.toolkit.envs import Function, TorchEnvs
from tiller.algos.toolkit.runtime.gpu_kernels import GpuKernels
from tiller.algos.toolkit.runtime.threads import Result
from tiller.envs.core.arrays import Array
from tiller.envs.navigate.launches import Launches
from tiller.envs.navigate.simulator import NavigateSimulator

CALLS_BEFORE_RECORDING = 3  # libraries choose and allocate in the first few, which a graph cannot hold


class GpuEnvs(TorchEnvs):
    """Each step writes over the last one's tensors. Call `outcomes` at least once in `rollout_steps`."""

    def __init__(self, simulator: NavigateSimulator, device: torch.device, rollout_steps: int) -> None:
        super().__init__(simulator, device)
        torch.cuda.set_device(device.index or 0)
        self.generator = torch.Generator(device)
        self._host = host = Launches(simulator)
        self._kernels = kernels = GpuKernels(host.step, self.size, device)
        self._commands, self._numbers, self._lesson = map(
            kernels.tensor, (host.commands, host.numbers, host.lesson)
        )
        self._rewards, self._hints, self._states = map(kernels.tensor, (host.rewards, host.hints, host.raw))
        self._flags = kernels.tensor(host.flags)[..., 0].T
        self.observation = {name: kernels.tensor(it) for name, it in host.observation.items()}
        self.first = torch.zeros(self.size, dtype=torch.bool, device=device)
        low, high = (torch.tensor(it, device=device) for it in self.interface.limits())
        self._centre, self._reach = (high + low) / 2, (high - low) / 2
        # An episode takes two steps or more. The first row takes the states of those that go on.
        self._finals = self._states.new_zeros(1 + self.size * (rollout_steps // 2 + 1), host.raw.shape[1])
        self._final_count, self._success_count, self._next_index = self._counts = self._numbers.new_zeros(3)
        self._learning = torch.cuda.Stream()

    def step(self, actions: Tensor) -> tuple[Tensor, Tensor]:
        terminated, _, ended, succeeded = self._flags
        self.first.copy_(ended)
        torch.add(ended.cumsum(0), self._next_index - 1, out=self._numbers)
        self._next_index += ended.sum()
        torch.addcmul(self._centre, self._reach, actions.nan_to_num().double(), out=self._commands)
        self._kernels()
        self._finals.index_copy_(0, (ended.cumsum(0) + self._final_count) * ended, self._states)
        self._final_count += ended.sum()
        self._success_count += succeeded.sum()
        self.steps += self.size
        return self._rewards, terminated

    def hints(self) -> Tensor:
        return self._hints

    def replayed(self, function: Function) -> Function:
        return _Replay(function, self)  # type: ignore[return-value]

    def in_background(self, update: Callable[[], Result]) -> Future[Result]:
        """Queue an update on a stream of its own. Taking its result makes later work wait for it."""
        self._learning.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._learning):
            return _Queued(update(), self._learning)

    def outcomes(self) -> tuple[int, int]:
        self._episodes, self._successes, _ = self._counts.tolist()
        if self._episodes:
            self._finished.append(self._finals[1 : 1 + self._episodes].cpu().numpy())
        self._counts[:2] = 0
        return super().outcomes()

    def state_dict(self) -> dict[str, Any]:
        for array in self.simulator.saved_arrays().values():
            self._kernels.download(array)
        self.simulator.observation = {name: it.cpu().numpy() for name, it in self.observation.items()}
        self.simulator.next_index, self._ended = int(self._next_index), self._flags[2].cpu().numpy()
        return super().state_dict() | {"learning_random": torch.cuda.get_rng_state()}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        super().load_state_dict(saved)
        if "learning_random" in saved:
            torch.cuda.set_rng_state(saved["learning_random"])

    def _show(self, first: Array) -> None:
        for array in self.simulator.saved_arrays().values():
            self._kernels.upload(array)
        shown = [(self.observation[name], it) for name, it in self.simulator.observation.items()]
        shown += [(self.first, first), (self._flags[2], self._ended), (self._hints, self.simulator.hints())]
        for tensor, array in shown:
            tensor.copy_(torch.from_numpy(array))
        self._counts.copy_(torch.tensor([0, 0, self.simulator.next_index]))
        self._lesson.fill_(self.simulator.lesson)


class _Queued(Future[Result]):
    def __init__(self, result: Result, stream: torch.cuda.Stream) -> None:
        super().__init__()
        self.set_result(result)
        self._stream = stream

    def result(self, timeout: float | None = None) -> Result:
        torch.cuda.current_stream().wait_stream(self._stream)
        return super().result()


class _Replay:
    """A function as a CUDA graph. Its hundreds of small kernels then start with one call."""

    def __init__(self, function: Callable[..., Any], envs: GpuEnvs) -> None:
        self._function, self._envs, self._calls = function, envs, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self._graph.register_generator_state(envs.generator)

    def __call__(self, *arguments: Any) -> Any:
        envs, self._calls = self._envs, self._calls + 1
        envs._lesson.fill_(envs.simulator.lesson)
        if self._calls <= CALLS_BEFORE_RECORDING:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                result = self._function(*arguments)
            torch.cuda.synchronize()
            return result
        if self._calls == CALLS_BEFORE_RECORDING + 1:
            self._record(arguments)
        with torch.no_grad():
            for held, given in zip(self._arguments, arguments, strict=True):
                if held is not given:
                    held.copy_(given) if isinstance(given, Tensor) else held.fill_(given)
        self._graph.replay()
        envs.steps += self._steps
        return self._result

    def _record(self, arguments: tuple[Any, ...]) -> None:
        envs, steps = self._envs, self._envs.steps
        self._arguments = [
            torch.tensor(it, device=envs.device) if isinstance(it, float) else it for it in arguments
        ]
        with torch.cuda.graph(self._graph, stream=self._stream):
            self._result = self._function(*self._arguments)
        self._steps, envs.steps = envs.steps - steps, steps
