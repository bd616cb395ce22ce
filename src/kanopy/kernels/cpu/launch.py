"""Hands tensors to the kernels. Their shapes, dtypes and devices must have been checked. Operands come in order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kanopy.kernels.cpu import plans
from kanopy.kernels.cpu.threads import available_threads
from kanopy.kernels.edges import Edges


def _problem(edges: Edges, x: Tensor, outputs: int) -> tuple[tuple[Any, ...], tuple[Tensor, ...]]:
    """The fields of a `Problem`, and the three tensors of the basis."""
    basis: Any
    basis, base, stencil, order = edges[:4]
    last, kind = basis[-1], type(basis).__name__
    problem = kind, basis[0], last.shape, base, stencil, order, x.dtype, *x.shape, outputs, available_threads()
    return problem, (basis[1], basis[2], last)


def forward(edges: Edges, operands: Sequence[Any]) -> Tensor:
    """The layer's output."""
    operands = [operand if operand is None else operand.contiguous() for operand in operands]
    x, coefficients, base_weight, bias, scale, _ = operands
    outputs = coefficients.shape[2]
    problem, basis = _problem(edges, x, outputs)
    y = x.new_empty((x.shape[0], outputs) if edges.stencil is None else edges.stencil.output_size(x.shape[0], outputs))
    plans.forward(*problem)(x, coefficients, base_weight, bias, scale, y, *basis)
    return y


def backward(
    edges: Edges, operands: Sequence[Any], of_x: bool, of_weights: bool, of_bias: bool = False, by_parameter: int = 0
) -> tuple[Any, ...]:
    """The gradients of x (not yet multiplied by the scale), the coefficients, the base weight and the bias."""
    operands = [operand if operand is None else operand.contiguous() for operand in operands]
    x, outputs = operands[0], edges.width(operands[-1].shape[1])
    inputs, (problem, basis) = x.shape[1], _problem(edges, x, outputs)
    launch, partials = plans.backward(of_x + of_weights, by_parameter, *problem)
    gradients = (
        torch.empty_like(x) if of_x else None,
        x.new_empty((inputs, edges.basis.size, outputs)) if of_weights else None,
        x.new_empty((inputs, outputs)) if of_weights and edges.base else None,
        x.new_empty((outputs,)) if of_bias else None,
    )
    launch(*operands, *basis, *gradients, x.new_empty((partials,)) if partials else None)
    return gradients


def jacobian(edges: Edges, operands: Sequence[Any], of_coefficients: Tensor, of_base: Tensor | None) -> None:
    """Write each row's gradient of the weights into two sets of columns of one matrix."""
    operands = [operand if operand is None else operand.contiguous() for operand in operands]
    x, cotangent = operands[0], operands[-1]
    problem, basis = _problem(edges, x, cotangent.shape[1])
    launch = plans.jacobian(of_coefficients.stride(0), *problem)
    launch(*operands, *basis, None, of_coefficients, of_base)


def add_gram(matrix: Tensor, gram: Tensor) -> None:
    """Add matrix' matrix to the upper triangle of `gram`. Each row is followed by `GRAM_CHUNK` readable numbers."""
    launch = plans.gram(*matrix.shape, matrix.stride(0), matrix.element_size(), available_threads())
    launch(matrix, None, None, None, None, gram)
