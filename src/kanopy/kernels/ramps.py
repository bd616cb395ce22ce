"""A dense layer's output in the form that ONNX runtimes are quick at: long runs of arithmetic, and no look-ups.

A continuous curve is its value at one break, plus what it gains in each cell on the way to x. So give every cell a
ramp, the share of it that this way covers, and the curve is linear in the ramps' powers. Starting from the middle
break keeps the way short, and so the rounding small.
"""

import math

import torch
from torch import Tensor

from kanopy.kernels import reference
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.expansions import Table

# In onnxruntime, a ramp costs about as much as 50 of its outputs, and one look-up as much as 5000.
_RAMP_COST, _LOOK_UP_COST = 50, 5000


def output(edges: Edges, operands: Operands) -> Tensor:
    (x, coefficients, base_weight, bias, scale, _), table = operands, edges.basis
    assert coefficients is not None
    is_plain = edges.stencil is None and not edges.order and scale is None  # a convolution would gain nothing
    if not (is_plain and isinstance(table, Table) and _can_and_should_ramp(table, coefficients)):
        return reference.output(edges, operands)
    middle = table.pieces.shape[1] // 2
    table = _mirrored_below(table, middle)
    factors = _polynomials(table, coefficients)
    origins, rates = table.frames.permute(2, 1, 0).unsqueeze(3)  # (cells, inputs, 1)
    x = x.T.unsqueeze(0)  # rows come last, as they are the longest axis

    below, above = ((x - origins[0]) * rates[0]).clamp(max=0), ((x - origins[-1]) * rates[-1]).clamp(min=0)
    lines = [(x * 0 + 1, factors[0, middle]), (below, factors[1, 0]), (above, factors[1, -1])]  # x * 0 passes on a NaN
    if base_weight is not None:
        lines.append((edges.base_values(x), base_weight))
    features, weights = zip(*lines, strict=True)
    y = _contracted(torch.cat(features), torch.stack(weights))
    powers = ramps = ((x - origins[1:-1]) * rates[1:-1]).clamp(0, 1)
    for power_factors in factors[1:, 1:-1]:
        y, powers = y + _contracted(powers, power_factors), powers * ramps
    return y.T if bias is None else y.T + bias


def _can_and_should_ramp(table: Table, coefficients: Tensor) -> bool:
    _, cells, powers, _ = table.pieces.shape
    is_continuous = powers > 1
    return is_continuous and cells * (_RAMP_COST + coefficients.shape[2]) <= _LOOK_UP_COST


def _mirrored_below(table: Table, middle: int) -> Table:
    """The same functions, but in the inner cells below `middle` the position t becomes 1 - t."""
    _, cells, powers, _ = table.pieces.shape
    is_mirrored = torch.tensor([0 < cell < middle for cell in range(cells)], device=table.pieces.device).view(-1, 1)
    binomials = table.pieces.new_tensor([[math.comb(p, q) * (-1) ** q for p in range(powers)] for q in range(powers)])
    origins, rates = table.frames.unbind(2)
    return table._replace(
        frames=torch.stack([origins.roll(-1, 1), -rates], 2).where(is_mirrored, table.frames),
        pieces=(binomials @ table.pieces).where(is_mirrored.unsqueeze(2), table.pieces),
    )


def _polynomials(table: Table, coefficients: Tensor) -> Tensor:
    """Every edge's factors of the powers of the position, (powers, cells, inputs, outputs). A runtime folds this."""
    live = table.live(torch.arange(table.pieces.shape[1], device=coefficients.device))
    return (table.pieces @ coefficients[:, live]).permute(2, 1, 0, 3)


def _contracted(features: Tensor, weights: Tensor) -> Tensor:
    """(outputs, rows), from (terms, inputs, rows) and (terms, inputs, outputs)."""
    return weights.flatten(0, 1).T @ features.flatten(0, 1)
