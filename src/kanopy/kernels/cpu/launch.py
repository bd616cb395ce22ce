"""Chooses a variant and a split of the work, and hands tensors to the kernels."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kanopy.kernels.base_terms import base_polynomials
from kanopy.kernels.cpu.job import GRAM_CHUNK, GROUP, MAX_BLOCK, Job, Variant
from kanopy.kernels.cpu.threads import run, threads_for
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.expansions import Bumps, Table

_TILE_BYTES = 32 * 1024  # a block of rows of one tile should stay in the first-level cache
_MAX_SPAN = 1024  # outputs in a forward task, so that all its tiles stay in the second-level cache
_LOCATE_CYCLES = 8  # for one row of one input


class _Plan(NamedTuple):
    locator: int
    variant: Variant
    block: int
    cycles: int  # roughly, for one row of one input
    locator_bytes: int


def _ceil(count: int, step: int) -> int:
    return -(-count // step)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _contiguous(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


@cache
def _compiler() -> Any:
    from kanopy.kernels.cpu import compiler

    return compiler


@cache
def _base_factors(name: str, order: int, dtype: torch.dtype) -> tuple[Tensor, int, int]:
    factors = torch.tensor(base_polynomials(name, order), dtype=dtype, device="cpu")
    return factors, factors.data_ptr(), len(factors)


@lru_cache(maxsize=1024)
def _plan(kind: str, itemsize: int, size: int, taps: int, powers: int, base: bool, outputs: int) -> _Plan:
    registers, register_bytes = _compiler().vector_registers()
    lanes, dense = register_bytes // itemsize, kind != "Table"

    def cycles(vectors: int) -> int:
        """Two multiply-adds a cycle, and a fixed cost for each tile."""
        return _ceil(outputs, vectors * lanes) * (vectors * (taps + base) + 6) // 2

    vectors = min((count for count in (1, 2, 4) if count == 1 or count * (taps + base + 1) < registers), key=cycles)
    locator = _compiler().locator(kind, Variant(itemsize, lanes, taps, powers, dense))
    variant = Variant(itemsize, vectors * lanes, taps, 0, dense, base)
    block = min(MAX_BLOCK, _TILE_BYTES // (vectors * register_bytes))
    locator_bytes = GROUP * variant.column_bytes + (size // 16 + 1) * 64
    return _Plan(locator.address, variant, block, _LOCATE_CYCLES + cycles(vectors), locator_bytes)


def _describe(
    edges: Edges, x: Tensor, outputs: int
) -> tuple[_Plan, tuple[int, int, int, int, int, int, int, int, int]]:
    """The plan for these edges, and the fields of a job from `locator` to `base_powers`."""
    basis: Any = edges.basis
    if isinstance(basis, Table):
        tables, cells, powers, taps = basis.pieces.shape
    else:
        tables, cells, powers, taps = len(basis.starts) if isinstance(basis, Bumps) else 1, 0, 0, basis.size
    plan = _plan(type(basis).__name__, x.element_size(), basis.size, taps, powers, edges.base is not None, outputs)
    base = (0, 0) if edges.base is None else _base_factors(edges.base, edges.order, x.dtype)[1:]
    tensors = basis[1].data_ptr(), basis[2].data_ptr(), basis[-1].data_ptr()
    return plan, (plan.locator, basis.size, cells, tables > 1, *tensors, *base)


def forward(edges: Edges, operands: Operands) -> Tensor:
    """The layer's output."""
    x, coefficients, base_weight, bias, scale = map(_contiguous, operands[:5])
    assert x is not None and coefficients is not None
    (rows, inputs), outputs = x.shape, coefficients.shape[2]
    plan, basis = _describe(edges, x, outputs)
    lanes, threads = plan.variant.lanes, threads_for(rows * inputs * plan.cycles)
    blocks = _ceil(rows, plan.block)
    spans = _ceil(outputs, _MAX_SPAN)
    if rows >= 32 * threads:
        blocks += -blocks % threads
    else:  # too few rows to share out, so each thread reads a part of the coefficients instead
        spans += -spans % threads
    block, span = _ceil(rows, blocks), _ceil(outputs, spans * lanes) * lanes
    y = x.new_empty(rows, outputs)
    job = Job(
        *(rows, inputs, outputs, block, x.data_ptr(), *basis),
        scale=_address(scale),
        span=span,
        coefficients=coefficients.data_ptr(),
        base_weight=_address(base_weight),
        bias=_address(bias),
        y=y.data_ptr(),
    )
    workspace = plan.locator_bytes + block * span * plan.variant.itemsize
    run(_compiler().kernel("forward", plan.variant), job, _ceil(rows, block) * _ceil(outputs, span), threads, workspace)
    return y


def backward(
    edges: Edges, operands: Operands, of_x: bool, of_weights: bool, of_bias: bool = False, by_parameter: int = 0
) -> tuple[Tensor | None, ...]:
    """The gradients of x (not yet multiplied by the scale), the coefficients, the base weight and the bias."""
    x, coefficients, base_weight, _, scale, cotangent = map(_contiguous, operands)
    assert x is not None and cotangent is not None
    (rows, inputs), outputs = x.shape, cotangent.shape[1]
    plan, basis = _describe(edges, x, outputs)
    threads = threads_for(rows * inputs * plan.cycles * (of_x + of_weights))
    # Threads split the inputs where there are enough. Splitting rows costs each a copy of the weights' gradient.
    spans = min(threads, max(1, inputs // GROUP))
    span, shard = _ceil(inputs, spans), _ceil(rows, threads // spans)
    shards = _ceil(rows, shard)
    block = _ceil(shard, _ceil(shard, plan.block))
    stack = (shards,) if shards > 1 else ()
    grad_x = torch.empty_like(x) if of_x else None
    sums = (
        x.new_empty(*stack, inputs, edges.basis.size, outputs) if of_weights else None,
        x.new_empty(*stack, inputs, outputs) if of_weights and edges.base else None,
        x.new_empty(*stack, outputs) if of_bias else None,
    )
    job = Job(
        *(rows, inputs, outputs, block, x.data_ptr(), *basis),
        scale=_address(scale),
        by_parameter=by_parameter,
        span=span,
        shard=shard,
        coefficients=_address(coefficients),
        base_weight=_address(base_weight),
        y=cotangent.data_ptr(),
        grad_x=_address(grad_x),
        grad_coefficients=_address(sums[0]),
        grad_base_weight=_address(sums[1]),
        grad_bias=_address(sums[2]),
    )
    workspace = plan.locator_bytes + block * (outputs + plan.variant.lanes) * plan.variant.itemsize
    run(_compiler().kernel("backward", plan.variant), job, shards * _ceil(inputs, span), threads, workspace)
    return grad_x, *(each.sum(0) if stack and each is not None else each for each in sums)


def jacobian(edges: Edges, x: Tensor, cotangent: Tensor, of_coefficients: Tensor, of_base: Tensor | None) -> None:
    """Write each row's gradient of the weights into two sets of columns of one matrix."""
    x, cotangent = x.contiguous(), cotangent.contiguous()
    (rows, inputs), outputs = x.shape, cotangent.shape[1]
    plan, basis = _describe(edges, x, outputs)
    itemsize, block = x.element_size(), 64
    variant = Variant(itemsize, _compiler().vector_registers()[1] // itemsize, plan.variant.taps, 0, plan.variant.dense)
    job = Job(
        *(rows, inputs, outputs, block, x.data_ptr(), *basis),
        pitch=of_coefficients.stride(0),
        y=cotangent.data_ptr(),
        grad_coefficients=of_coefficients.data_ptr(),
        grad_base_weight=_address(of_base),
    )
    threads = threads_for(rows * inputs * plan.cycles)
    run(_compiler().kernel("jacobian", variant), job, _ceil(rows, block), threads, plan.locator_bytes)


def add_gram(matrix: Tensor, gram: Tensor) -> None:
    """Add matrix' matrix to the upper triangle of `gram`. Each row is followed by `GRAM_CHUNK` readable numbers."""
    (rows, columns), itemsize = matrix.shape, matrix.element_size()
    registers, register_bytes = _compiler().vector_registers()
    tile_bytes = registers // 8 * register_bytes
    block, threads = min(MAX_BLOCK, _TILE_BYTES // tile_bytes), threads_for(rows * columns * (1 + columns // 100))
    job = Job(rows, columns, 0, block, matrix.data_ptr(), span=threads, pitch=matrix.stride(0), y=gram.data_ptr())
    workspace = block * tile_bytes + 4 * (block + 1) * _ceil(columns, threads * GRAM_CHUNK)
    run(_compiler().kernel("gram", Variant(itemsize, tile_bytes // itemsize)), job, threads, threads, workspace)
