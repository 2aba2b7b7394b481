"""Launching a simulator's kernels on an NVIDIA GPU, over copies of their arrays that torch holds."""

import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from cuda.bindings import driver
from torch import Tensor

from tiller.envs.core.arrays import Array
from tiller.envs.core.cuda import assembly
from tiller.envs.navigate.launches import Launch, layout_of


class GpuKernels:
    """Calling it queues each kernel on torch's stream, so a CUDA graph can record them."""

    def __init__(self, launches: list[Launch], blocks: int, device: torch.device) -> None:
        arrays = sorted((it for launch in launches for it in _arrays_in(launch.arguments)), key=_size)
        # Views of one array start at one address, and share a copy.
        self._copies = {it.ctypes.data: _bytes_of(it).to(device) for it in arrays}
        self._blocks, self._calls = blocks, []
        capability = torch.cuda.get_device_capability(device)
        for kernel, arguments in launches:
            code, entry, threads = assembly(kernel, layout_of(arguments), capability)
            module = _checked(driver.cuModuleLoadData(code.encode() + b"\0"))
            function = _checked(driver.cuModuleGetFunction(module, entry.encode()))
            values = tuple(value for it in _arrays_in(arguments) for value in self._parameters(it))
            self._calls.append((function, threads, (values, (ctypes.c_longlong,) * len(values))))

    def __call__(self) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        for function, threads, values in self._calls:
            _checked(driver.cuLaunchKernel(function, self._blocks, 1, 1, threads, 1, 1, 0, stream, values, 0))

    def tensor(self, array: Array) -> Tensor:
        """The GPU's copy of an array of numbers."""
        return self._copies[array.ctypes.data].view(torch.from_numpy(array).dtype).view(array.shape)

    def upload(self, array: Array) -> None:
        if array.size and array.ctypes.data in self._copies:
            self._copies[array.ctypes.data].copy_(_bytes_of(array))

    def download(self, array: Array) -> None:
        if array.size and array.ctypes.data in self._copies:
            _bytes_of(array).copy_(self._copies[array.ctypes.data])

    def _parameters(self, array: Array) -> tuple[int, ...]:
        """Numba's form of an array."""
        address = self._copies[array.ctypes.data].data_ptr()
        return 0, 0, array.size, array.itemsize, address, *array.shape, *array.strides


def _arrays_in(arguments: Any) -> Iterator[Array]:
    for it in arguments:
        yield from _arrays_in(it) if isinstance(it, tuple) else [it]


def _size(array: Array) -> int:
    return array.nbytes


def _bytes_of(array: Array) -> Tensor:
    return torch.from_numpy(np.require(array, requirements="W").reshape(-1).view(np.uint8))


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver answered {answer[0].name}")
    return answer[-1]
