"""Readying the process and the device for training."""

import atexit
import ctypes
import gc
import platform
import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import torch

from tiller.algos.toolkit.args import RunArgs
from tiller.common.errors import UserError
from tiller.envs.core.simulator import Simulator

if TYPE_CHECKING:
    from tiller.algos.toolkit.runtime.gpu_envs import GpuEnvs

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"--device {name}: {str(error).splitlines()[0]}") from None
    return device


def gpu_envs(simulator: Simulator[Any], args: RunArgs, rollout_steps: int) -> "GpuEnvs | None":
    """The simulator on the GPU, or else a line that says why it is not."""
    from tiller.envs.navigate.launches import can_launch

    if not can_launch(simulator) or args.watch or args.action_repeat > 1:
        print("With this task and these options, the simulator stays on the processor.", file=sys.stderr)
    elif not find_spec("numba_cuda"):
        print("The simulator stays on the processor. Install the `cuda` extra to move it.", file=sys.stderr)
    else:
        from tiller.algos.toolkit.runtime.gpu_envs import GpuEnvs

        return GpuEnvs(simulator, torch.device(args.device), rollout_steps)
    return None


def keep_freed_memory() -> None:
    """glibc hands large blocks back, and faulting them in again for each update can halve the speed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 25)


@cache
def skip_last_collection() -> None:
    """As Python exits, it spends a second searching torch's objects for cycles."""
    atexit.register(gc.freeze)
