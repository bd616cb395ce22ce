"""What a device can hold."""

from functools import cache

import torch
from torch import Tensor


@cache
def has_float64(device: torch.device) -> bool:
    """Apple's GPUs lack it."""
    try:
        torch.zeros(1, dtype=torch.float64, device=device)
    except (RuntimeError, TypeError):
        return False
    return True


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """In its own dtype, if the device has that."""
    return (tensor.float() if tensor.dtype == torch.float64 and not has_float64(device) else tensor).to(device)


def float64_device(device: torch.device) -> torch.device:
    """Where to do exact work for a model on this device."""
    return device if has_float64(device) else torch.device("cpu")
