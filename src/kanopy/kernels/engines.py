"""The three implementations of `forward` and `backward`, on which one autograd function stands."""

from functools import cache
from importlib import import_module
from typing import Any

_MODULES = {"numba": "cpu.launch", "torch": "chunked", "triton": "gpu.launch"}


@cache
def engine(name: str) -> Any:
    try:
        return import_module(f"kanopy.kernels.{_MODULES[name]}")
    except ModuleNotFoundError as error:
        raise ValueError(f"backend={name!r} needs {error.name}, which is not installed") from error
