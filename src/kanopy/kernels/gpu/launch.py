"""Hands tensors to the kernels, with the same two functions as on the CPU. Nothing here waits for the device.

The base term is one plain matrix product, which cuBLAS does best. The tile sizes have not been tuned on a GPU.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from triton import cdiv, next_power_of_2

from kanopy.kernels import chunked
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.expansions import Table
from kanopy.kernels.gpu import expanded, gathered

_ROWS, _INPUTS, _FUNCTIONS, _WINDOW = 64, 8, 8, 16
_MAX_EXPANDED = 24, 72  # functions: without tensor cores, and with them
_PROGRAMS = 512  # enough to fill a GPU; with fewer tiles of weights, the rows are shared out too


def _allows_tf32() -> bool:
    return torch.backends.cuda.matmul.fp32_precision == "tf32"


def _run(
    kernel: Any, grid: tuple[int, ...], tensors: Sequence[Any], table: Any, shape: Sequence[int], **tiles: Any
) -> None:
    """`shape` is (rows, inputs, outputs)."""
    (tables, cells, powers, taps), first = table.pieces.shape, tensors[0]
    if "PRECISION" in kernel.arg_names:
        tiles["PRECISION"] = "tf32" if _allows_tf32() else "ieee"
    tiles["num_stages"] = 1  # more would also stage each gather from the table, and overflow shared memory
    tiles["num_warps"] = 8 if "INPUTS" in tiles else 4  # with 4, a tile of features spills out of the registers
    arguments = *tensors, *(tensor.contiguous() for tensor in table[1:]), *shape, table.size, cells, int(tables > 1)
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[grid](*arguments, POWERS=powers, TAPS=taps, STEPS=(cells - 1).bit_length(), **tiles)


def _contiguous(operands: Sequence[Any]) -> list[Any]:
    return [operand if operand is None else operand.contiguous() for operand in operands]


def _tile(outputs: int, most: int) -> int:
    return min(max(next_power_of_2(outputs), 16), most)


def _is_small(edges: Edges) -> bool:
    return edges.basis.size <= _MAX_EXPANDED[_allows_tf32()]


def _expand(table: Any, x: Tensor) -> Tensor:
    features = x.new_empty((*x.shape, table.size))
    grid, tensors = (cdiv(x.numel(), 256),), (x.contiguous(), features)
    _run(expanded.features, grid, tensors, table, (*x.shape, 0), ROWS=256, FUNCTIONS=_FUNCTIONS)
    return features


def _base(edges: Edges, x: Tensor, scale: Tensor | None) -> Tensor:
    values = edges.base_values(x)
    assert values is not None
    return values if scale is None else values * scale


def forward(edges: Edges, operands: Sequence[Any]) -> Tensor:
    if edges.stencil is not None:
        return chunked.forward(edges, operands, _expand)
    x, coefficients, base_weight, bias, scale, _ = _contiguous(operands)
    shape = rows, _, outputs = len(x), x.shape[1], coefficients.shape[2]
    y = x.new_zeros(rows, outputs) if base_weight is None else _base(edges, x, scale) @ base_weight
    tensors, tile = (x, scale, coefficients, y if bias is None else y.add_(bias)), _tile(outputs, 128)
    if _is_small(edges):
        tiles = {"ROWS": _ROWS, "INPUTS": _INPUTS, "FUNCTIONS": _FUNCTIONS, "OUTPUTS": tile}
        _run(expanded.output, (cdiv(rows, _ROWS), cdiv(outputs, tile)), tensors, edges.basis, shape, **tiles)
    else:
        _run(gathered.output, (cdiv(rows, 32), cdiv(outputs, tile)), tensors, edges.basis, shape, ROWS=32, OUTPUTS=tile)
    return y


def backward(
    edges: Edges, operands: Sequence[Any], of_x: bool, of_weights: bool, of_bias: bool = False
) -> tuple[Any, ...]:
    """The gradients of x (not yet multiplied by the scale), the coefficients, the base weight and the bias."""
    if edges.stencil is not None:
        return chunked.backward(edges, operands, of_x, of_weights, of_bias, expand=_expand)
    given = Operands(*_contiguous(operands))
    cotangent = operands[-1].contiguous()
    with torch.autocast(cotangent.device.type, enabled=False):
        return (
            _input_gradient(edges.derivative(), given, cotangent) if of_x else None,
            _weight_gradient(edges, given, cotangent) if of_weights else None,
            _base(edges, given.x, given.scale).T @ cotangent if of_weights and edges.base else None,
            operands[-1].sum(0) if of_bias else None,
        )


def _input_gradient(slopes: Edges, operands: Operands, cotangent: Tensor) -> Tensor:
    x, coefficients, base_weight = operands[:3]
    assert coefficients is not None
    shape = rows, inputs, outputs = len(x), x.shape[1], cotangent.shape[1]
    gradient = torch.zeros_like(x) if base_weight is None else _base(slopes, x, None) * (cotangent @ base_weight.T)
    tensors = x, cotangent, coefficients, gradient
    if _is_small(slopes):
        tiles = {"ROWS": _ROWS, "INPUTS": _INPUTS, "FUNCTIONS": _FUNCTIONS, "OUTPUTS": _tile(outputs, 64)}
        _run(expanded.input_gradient, (cdiv(rows, _ROWS), cdiv(inputs, _INPUTS)), tensors, slopes.basis, shape, **tiles)
    else:
        tiles = {"ROWS": 32, "OUTPUTS": _tile(outputs, 128)}
        _run(gathered.input_gradient, (cdiv(rows, 32) * inputs,), tensors, slopes.basis, shape, **tiles)
    return gradient


def _weight_gradient(edges: Edges, operands: Operands, cotangent: Tensor) -> Tensor:
    """Shards of the rows are summed apart and then together, so the result always repeats exactly."""
    x, table, is_small = operands.x, edges.basis, _is_small(edges)
    assert isinstance(table, Table)
    shape = rows, inputs, outputs = len(x), x.shape[1], cotangent.shape[1]
    tiles = {"ROWS": _ROWS, "OUTPUTS": _tile(outputs, 128), "FUNCTIONS": _FUNCTIONS if is_small else _WINDOW}
    windows = cdiv(inputs, _INPUTS if is_small else 1) * cdiv(table.size, tiles["FUNCTIONS"])
    grid = windows, cdiv(outputs, tiles["OUTPUTS"])
    shards = max(1, min(_PROGRAMS // (grid[0] * grid[1]), rows // (2 * _ROWS)))
    partials = x.new_empty(shards, inputs, table.size, outputs)
    if is_small:
        tensors = x, operands.scale, cotangent, partials
        _run(expanded.weight_gradient, (*grid, shards), tensors, table, shape, INPUTS=_INPUTS, **tiles)
    else:
        by_value = *_sorted(table, x), operands.scale, cotangent, partials
        _run(gathered.weight_gradient, (*grid, shards), by_value, table, shape, **tiles)
    return partials[0] if shards == 1 else partials.sum(0)


def _sorted(table: Table, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    ordered, order = x.T.contiguous().sort(stable=True)
    last = table.size - table.pieces.shape[3]
    spare = (table.pieces.shape[1] - last - 1) // 2
    bounds = table.breaks[:, spare : spare + last].expand(len(ordered), -1).contiguous()
    below = torch.searchsorted(ordered.nan_to_num(torch.inf, torch.inf, -torch.inf), bounds, out_int32=True)
    return ordered, order, torch.nn.functional.pad(torch.nn.functional.pad(below, (1, 0)), (0, 1), value=len(x))
