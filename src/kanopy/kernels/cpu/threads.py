"""Runs a compiled kernel on torch's own threads.

A second pool would fight torch's, whose threads spin between operations. Numba's pools also abort the process after
a fork (OpenMP) or under calls from two threads (workqueue).
"""

import ctypes
import os
import struct
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import torch
from torch import Tensor

from kanopy.compat.torch import openmp_parallel
from kanopy.kernels.cpu.job import Job, Schedule

_SIZES = Job._fields.index("x")
_TENSORS = len(Job._fields) - _SIZES
# For each number of tensors: two counters at zero, the tasks, the workspace, the sizes, and addresses or zeros.
_PACKERS = [struct.Struct(f"16x2q{8 + 8 * _SIZES}s{n}q{8 * (_TENSORS - n)}x").pack_into for n in range(_TENSORS + 1)]
_MIN_CYCLES_A_THREAD = 20_000  # about what it costs to wake one

_parallel = openmp_parallel()
_is_forked = False


@cache
def _pool() -> ThreadPoolExecutor:
    """For a build of torch without GNU's OpenMP interface, as on Windows. It starts threads only as it needs them."""
    return ThreadPoolExecutor(os.cpu_count(), "kanopy")


def _note_fork() -> None:
    global _is_forked
    _is_forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class _Scratch(threading.local):
    """Memory that each calling thread keeps between launches, because fresh pages cost more than a small kernel."""

    def __init__(self) -> None:
        self.message = (ctypes.c_int64 * (len(Schedule._fields) + len(Job._fields)))()
        self.capacity = self.address = 0

    def reserve(self, size: int) -> int:
        if size > self.capacity:
            self.memory = torch.empty(size, dtype=torch.uint8, device="cpu")
            self.capacity, self.address = size, self.memory.data_ptr()
        return self.address


_scratch = _Scratch()


def available_threads() -> int:
    """A forked child gets one: OpenMP's threads did not come along."""
    return 1 if _is_forked else torch.get_num_threads()


def threads_for(cycles: int, available: int) -> int:
    return max(1, min(available, cycles // _MIN_CYCLES_A_THREAD))


class Launch:
    """A kernel with its sizes fixed. Call it with the job's tensors, in order; those left off the end are absent."""

    def __init__(
        self, kernel: Any, job: Job, tasks: int, threads: int, workspace_bytes: int, held: object = None
    ) -> None:
        self._held = held  # memory that the job points to
        self._function, self._address = kernel.ctypes, kernel.address
        self._tasks, self._threads = tasks, min(threads, tasks)
        workspace_bytes += -workspace_bytes % 64
        self._all_workspaces = self._threads * workspace_bytes
        self._sizes = struct.pack(f"{1 + _SIZES}q", workspace_bytes, *job[:_SIZES])

    def __call__(self, *tensors: Tensor | None) -> None:
        message, workspace = _scratch.message, _scratch.reserve(self._all_workspaces)
        addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        _PACKERS[len(tensors)](message, 0, self._tasks, workspace, self._sizes, *addresses)
        if self._threads == 1:
            self._function(message)
        elif _parallel is not None:
            _parallel(self._address, message, self._threads, 0)
        else:
            helpers = [_pool().submit(self._function, message) for _ in range(self._threads - 1)]
            try:
                self._function(message)
            finally:  # not even Ctrl-C may free the memory that they are writing to
                wait([helper for helper in helpers if not helper.cancel()])
