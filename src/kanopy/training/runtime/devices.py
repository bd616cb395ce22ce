"""Devices by name."""

import os
from typing import Any

import torch


def find_device(name: Any) -> torch.device:
    """The name "auto" stands for a GPU if there is one. Under torchrun, each process gets its own."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(f"the device {name!r} cannot be used: {str(error).splitlines()[0][:200]}") from error
    return device
