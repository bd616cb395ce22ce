"""Compiles kernels to C functions, and keeps them on disk."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import astuple
from functools import cache
from pathlib import Path
from typing import Any

from numba import types
from numba.core import event

from kanopy.compat.numba import cached_cfunc, target
from kanopy.kernels.cpu.job import Schedule, Variant
from kanopy.kernels.cpu.primitives.language import LOCATOR, OPTIONS, read_job
from kanopy.kernels.cpu.primitives.simd import Pointer, claim
from kanopy.kernels.cpu.stages import backward, forward, gauss_newton, locators

_LOCATORS = {"Table": locators.locate_table, "Recurrence": locators.locate_recurrence, "Bumps": locators.locate_bumps}
_KERNELS = {
    "forward": forward.forward,
    "convolve": forward.convolve,
    "backward": backward.backward,
    "jacobian": gauss_newton.jacobian,
    "gram": gauss_newton.gram,
}
_JOB_OFFSET = len(Schedule._fields)
# Numba notices changes only in the file of the outermost function, so cached code is named after all the sources.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))


@cache
def vector_registers() -> tuple[int, int]:
    """The number of vector registers on the machine that Numba compiles for, and the bytes in each."""
    triple, _, features = target()
    if "+avx512f" in features:
        return 32, 64
    if "+avx" in features:
        return 16, 32
    return (16 if triple.startswith("x86") else 32), 16


@cache
def locator(expansion: str, variant: Variant) -> Any:
    body = _LOCATORS[expansion]

    def entry(job: Pointer, workspace: int, row: int, rows: int, start: int, inputs: int) -> None:
        body(variant, read_job(job), workspace, row, rows, start, inputs)

    return _compile(entry, LOCATOR, expansion, variant)


@cache
def kernel(name: str, variant: Variant) -> Any:
    """A C function of a `Schedule` and a `Job`. Any number of threads may run it, and they share out the tasks."""
    body = _KERNELS[name]

    def entry(schedule: Pointer) -> None:
        workspace = schedule[3] + claim(schedule) * schedule[4]
        while True:
            task = claim(schedule + 1)
            if task >= schedule[2]:
                break
            body(variant, schedule + _JOB_OFFSET, workspace, task)

    return _compile(entry, types.void(types.CPointer(types.int64)), name, variant)


@cache
def _announce() -> None:
    print("kanopy: compiling kernels for this machine; later runs reuse them.", file=sys.stderr, flush=True)


class _Announcer(event.Listener):
    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


def _compile(entry: Callable[..., None], signature: Any, name: str, variant: Variant) -> Any:
    # A name of its own gives each variant its own cache files, which processes can then write side by side.
    entry.__qualname__ = "_".join(
        [name, *(str(int(constant)) for constant in astuple(variant)), _SOURCES.hexdigest()[:8]]
    )
    with event.install_listener("numba:run_pass", _Announcer()):
        return cached_cfunc(entry, signature, **OPTIONS)
