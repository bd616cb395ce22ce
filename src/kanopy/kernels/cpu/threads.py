"""Runs a compiled kernel on torch's own threads.

A second pool would fight torch's, whose threads spin between operations. Numba's pools also abort the process after
a fork (OpenMP) or under calls from two threads (workqueue).
"""

import ctypes
import os
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from kanopy.kernels.cpu.job import Job, Schedule

_MESSAGE = struct.Struct(f"{len(Schedule._fields) + len(Job._fields)}q")
_LEAST_CYCLES_A_THREAD = 20_000  # about what it costs to wake one

_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
if _parallel is not None:
    _parallel.argtypes, _parallel.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
_home_process = os.getpid()


class _Scratch(threading.local):
    """Memory that each calling thread keeps between launches, because fresh pages cost more than a small kernel."""

    def __init__(self) -> None:
        self.message = (ctypes.c_int64 * (_MESSAGE.size // 8))()
        self.capacity = self.address = 0

    def reserve(self, size: int) -> int:
        if size > self.capacity:
            self.memory = torch.empty(size, dtype=torch.uint8, device="cpu")
            self.capacity, self.address = size, self.memory.data_ptr()
        return self.address


_scratch = _Scratch()


def threads_for(cycles: int) -> int:
    """How many threads are worth starting. A forked child gets one: OpenMP's threads did not come along."""
    if cycles < 2 * _LEAST_CYCLES_A_THREAD or os.getpid() != _home_process:
        return 1
    return min(torch.get_num_threads(), cycles // _LEAST_CYCLES_A_THREAD)


def run(kernel: Any, job: Job, tasks: int, threads: int, workspace_bytes: int) -> None:
    threads, message = min(threads, tasks), _scratch.message
    workspace_bytes += -workspace_bytes % 64
    _MESSAGE.pack_into(message, 0, 0, 0, tasks, _scratch.reserve(threads * workspace_bytes), workspace_bytes, *job)
    if threads <= 1:
        kernel.ctypes(message)
    elif _parallel is not None:
        _parallel(kernel.address, message, threads, 0)
    else:  # a build of torch without GNU's OpenMP interface, as on Windows
        with ThreadPoolExecutor(threads) as pool:
            pool.map(kernel.ctypes, [message] * threads)
