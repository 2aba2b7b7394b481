"""bfloat16 for hidden layers, on the processors that have instructions for it."""

from contextlib import AbstractContextManager
from functools import cache

import torch


def low_precision(device: torch.device, wanted: bool = True) -> AbstractContextManager[None]:
    """Compute in bfloat16 where that is fast. Weights stay float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))


def full_precision(device: torch.device) -> AbstractContextManager[None]:
    """For a head, inside `low_precision`."""
    return torch.autocast(device.type, enabled=False)


@cache
def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
