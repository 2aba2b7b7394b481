"""Readying the process and the device for training."""

import atexit
import ctypes
import gc
import platform
from functools import cache

import torch

from tiller.common.errors import UserError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"--device {name}: {str(error).splitlines()[0]}") from None
    return device


def keep_freed_memory() -> None:
    """glibc hands large blocks back, and faulting them in again for each update can halve the speed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 25)


@cache
def spare_the_collector() -> None:
    """Python would search all of torch's objects for cycles, again and again, and for a second at exit."""
    gc.freeze()
    atexit.register(gc.freeze)
