"""Chooses a variant and a split of the work for each size of problem, once: small layers feel every microsecond."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from kanopy.kernels.base_terms import base_polynomials
from kanopy.kernels.cpu.job import GRAM_CHUNK, GROUP, MAX_BLOCK, Job, Variant
from kanopy.kernels.cpu.threads import Launch, threads_for
from kanopy.kernels.stencils import Stencil

_TILE_BYTES = 32 * 1024  # a block of rows of one tile should stay in the first-level cache
_MAX_SPAN = 1024  # outputs in a forward task, so that all its tiles stay in the second-level cache
_LOCATE_CYCLES = 8  # for one row of one input
_planned = lru_cache(maxsize=256)
_targets = lru_cache(maxsize=32)(Stencil.targets)


class Problem(NamedTuple):
    kind: str  # of expansion
    size: int
    basis_shape: torch.Size  # of the expansion's last tensor
    base: str | None
    stencil: Stencil | None
    order: int
    dtype: torch.dtype
    rows: int
    inputs: int
    outputs: int
    threads: int


class _Layer(NamedTuple):
    """What the kernels of one problem share."""

    job: Job
    variant: Variant
    cycles: int  # roughly, for one pass
    targets: NDArray[np.int32] | None


def _ceil(count: int, step: int) -> int:
    return -(-count // step)


@cache
def _compiler() -> Any:
    from kanopy.kernels.cpu import compiler

    return compiler


@cache  # also keeps the tensor alive
def _base_factors(name: str, order: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.tensor(base_polynomials(name, order), dtype=dtype, device="cpu")


def _layer(problem: Problem) -> _Layer:
    registers, register_bytes = _compiler().vector_registers()
    itemsize, outputs, size = problem.dtype.itemsize, problem.outputs, problem.size
    dense, base, full = problem.kind != "Table", problem.base is not None, register_bytes // itemsize
    tables, cells, powers, taps = (problem.basis_shape[0], 0, 0, size) if dense else problem.basis_shape

    def cycles(lanes: int) -> int:
        """Two multiply-adds a cycle, and a fixed cost for each tile."""
        return _ceil(outputs, lanes) * (_ceil(lanes, full) * (taps + base) + 6) // 2

    fitting = [count * full for count in (2, 4) if count * (taps + base + 1) < registers]
    lanes = min([min(4, full), full, *fitting], key=cycles)
    variant = Variant(itemsize, lanes, taps, 0, dense, base)
    if outputs == 1 and not dense and problem.stencil is None and size <= min(problem.rows, MAX_BLOCK):
        variant = Variant(itemsize, variant.padded_taps, taps, 0, dense, base, single=True)
    job = Job(
        problem.rows,
        problem.inputs,
        outputs,
        block=min(MAX_BLOCK, _TILE_BYTES // (lanes * itemsize)),
        locator=_compiler().locator(problem.kind, Variant(itemsize, full, taps, powers, dense)).address,
        is_chained=not variant.single,
        size=size,
        cells=cells,
        per_input=tables > 1,
    )
    if problem.base is not None:
        factors = _base_factors(problem.base, problem.order, problem.dtype)
        job = job._replace(base_polynomials=factors.data_ptr(), base_powers=len(factors))
    targets = None
    if problem.stencil is not None:
        targets = _targets(problem.stencil)
        job = _convolved(job, problem.stencil, targets)
    return _Layer(job, variant, problem.rows * problem.inputs * (_LOCATE_CYCLES + cycles(lanes)), targets)


def _convolved(job: Job, stencil: Stencil, targets: NDArray[np.int32]) -> Job:
    return job._replace(
        targets=targets.ctypes.data,
        groups=stencil.groups,
        taps=len(targets),
        pixels=targets.shape[1],
        out_pixels=math.prod(stencil.out_shape),
        line=math.prod(stencil.shape[1:]),
        out_line=math.prod(stencil.out_shape[1:]),
        before=stencil.before[0],
        after=(stencil.kernel[0] - 1) * stencil.dilation[0] - stencil.before[0],
    )


def _launch(name: str, layer: _Layer, job: Job, columns: int, tasks: int, threads: int) -> Launch:
    """`columns` are those of the block of outputs that a task holds."""
    variant, line = layer.variant, 64 // layer.variant.itemsize
    pitch = _ceil(columns, variant.lanes) * variant.lanes
    if pitch > variant.lanes or job.targets:  # an odd number of cache lines spreads a tile's rows over the cache
        pitch = (_ceil(max(pitch, columns + 15), line) | 1) * line
    rows = 2 * MAX_BLOCK if variant.single else job.block
    workspace = GROUP * variant.column_bytes + (job.size // 16 + 1) * 64 + rows * pitch * variant.itemsize
    job = job._replace(pitch=job.pitch or pitch)
    return Launch(_compiler().kernel(name, variant), job, tasks, threads, workspace, layer.targets)


@_planned
def forward(*fields: Any) -> Launch:
    problem = Problem(*fields)
    layer = _layer(problem)
    job, lanes, threads = layer.job, layer.variant.lanes, threads_for(layer.cycles, problem.threads)
    if problem.stencil is not None:
        pixels = job.rows // job.pixels * job.out_pixels
        span = _ceil(pixels, threads)
        return _launch("convolve", layer, job._replace(span=span), job.outputs, _ceil(pixels, span), threads)
    blocks, spans = _ceil(job.rows, job.block), _ceil(job.outputs, _MAX_SPAN)
    if job.rows >= 32 * threads:
        blocks += -blocks % threads
    else:  # too few rows to share out, so each thread reads a part of the coefficients instead
        spans += -spans % threads
    block, span = _ceil(job.rows, blocks), _ceil(job.outputs, spans * lanes) * lanes
    tasks = _ceil(job.rows, block) * _ceil(job.outputs, span)
    return _launch("forward", layer, job._replace(block=block, span=span), span, tasks, threads)


@_planned
def backward(passes: int, by_parameter: int, *fields: Any) -> tuple[Launch, int]:
    """The launch, and the numbers that its `partials` must hold."""
    problem = Problem(*fields)
    layer = _layer(problem)
    job, threads = layer.job, threads_for(layer.cycles * passes, problem.threads)
    spans = min(threads, max(1, job.inputs // GROUP))  # splitting the inputs needs no sum over shards
    span, shard = _ceil(job.inputs, spans), _ceil(job.rows, threads // spans)
    shards, block = _ceil(job.rows, shard), _ceil(shard, _ceil(shard, job.block))
    job = job._replace(block=block, span=span, shard=shard, by_parameter=by_parameter)
    launch = _launch("backward", layer, job, job.outputs, shards * _ceil(job.inputs, span), threads)
    return launch, (shards - 1) * (job.inputs * (job.size + 1) + 1) * job.outputs


@_planned
def jacobian(pitch: int, *fields: Any) -> Launch:
    problem = Problem(*fields)
    job, variant, cycles, _ = _layer(problem)
    lanes = _compiler().vector_registers()[1] // variant.itemsize
    job = job._replace(block=64, pitch=pitch, is_chained=False)
    layer = _Layer(job, Variant(variant.itemsize, lanes, variant.taps, 0, variant.dense), cycles, None)
    return _launch("jacobian", layer, job, 0, _ceil(job.rows, job.block), threads_for(cycles, problem.threads))


@_planned
def gram(rows: int, columns: int, pitch: int, itemsize: int, threads: int) -> Launch:
    registers, register_bytes = _compiler().vector_registers()
    tile_bytes = registers // 8 * register_bytes
    block = min(MAX_BLOCK, _TILE_BYTES // tile_bytes)
    threads = threads_for(rows * columns * (1 + columns // 100), threads)
    job = Job(rows, columns, 0, block, span=threads, pitch=pitch)
    workspace = block * tile_bytes + 4 * (block + 1) * _ceil(columns, threads * GRAM_CHUNK)
    return Launch(
        _compiler().kernel("gram", Variant(itemsize, tile_bytes // itemsize)), job, threads, threads, workspace
    )
