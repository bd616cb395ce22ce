"""Chooses, for each call, between the kernels and the reference."""

import os

import torch
from torch import Tensor

from kanopy.compat.torch import is_in_func_transform
from kanopy.kernels import autograd, compiled, ramps, reference
from kanopy.kernels.cpu import launch
from kanopy.kernels.cpu.job import GRAM_CHUNK
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.engines import engine
from kanopy.kernels.expansions import EXPANSIONS, Recurrence, Table, tensors_of

BACKENDS = ("auto", "reference", "numba", "torch", "triton")
_KINDS = frozenset(EXPANSIONS.values())


def _engine(edges: Edges, x: Tensor, backend: str) -> str | None:
    """None for the reference. No real GPU has shown a Triton kernel right and faster, so "auto" picks none."""
    is_built_in = (kind := type(edges.basis)) in _KINDS
    is_for_numba = is_built_in and x.is_cpu and x.dtype in (torch.float32, torch.float64)
    if backend == "auto" or (backend == "triton" and x.dtype == torch.float64):  # as in Levenberg-Marquardt
        return "numba" if is_for_numba else "torch" if is_built_in and x.is_cuda else None
    got = f"but got a {kind.__name__} in {x.dtype} on {x.device}; use backend='auto'"
    if backend == "numba" and not is_for_numba:
        raise ValueError(f"backend='numba' runs the built-in bases on the CPU, {got}")
    if backend == "triton" and not (kind is Table and x.dtype == torch.float32 and (x.is_cuda or _is_interpreted())):
        raise ValueError(f"backend='triton' runs piecewise bases on a GPU, in float32 or half precision, {got}")
    return None if backend == "reference" or not is_built_in else backend


def _run_by(edges: Edges, name: str) -> Edges:
    return edges._replace(engine=name, before=edges.before and _run_by(edges.before, name))


def _is_interpreted() -> bool:
    return os.environ.get("TRITON_INTERPRET") == "1"


def _check_memory(edges: Edges, operands: Operands) -> None:
    """The kernels follow raw addresses, so they get only tensors whose layout has been checked."""
    x, coefficients, base_weight, bias, _, _ = operands
    assert coefficients is not None
    basis, tensors = edges.basis, tensors_of(edges.basis)
    inputs, outputs, dtype, table = x.shape[1], coefficients.shape[-1], x.dtype, tensors[-1]
    if not (
        coefficients.shape == (inputs, basis.size, outputs)
        and (edges.base is None if base_weight is None else edges.base and base_weight.shape == (inputs, outputs))
        and (bias is None or bias.shape == (outputs,))
        and (type(basis) is Recurrence or table.shape[0] in (1, inputs))
        and table.is_contiguous()
    ):
        shapes = [None if weights is None else tuple(weights.shape) for weights in (coefficients, base_weight, bias)]
        raise ValueError(
            f"coefficients, base_weight and bias have shapes {shapes}, which do not fit {inputs} inputs, "
            f"a basis of {basis.size} functions and base={edges.base!r}"
        )
    is_cpu = x.is_cpu  # far quicker to read than a device
    for tensor in coefficients, base_weight, bias, tensors[0], table:
        if tensor is not None and not (
            tensor.dtype is dtype and (tensor.is_cpu if is_cpu else tensor.device == x.device)
        ):
            raise ValueError(
                f"the input is {dtype} on {x.device}, but the layer holds {tensor.dtype} on {tensor.device}"
            )


def sum_edges(edges: Edges, operands: Operands, backend: str = "auto") -> Tensor:
    """A layer's output, (rows, outputs), for x of shape (rows, inputs). It can be differentiated to any order."""
    x = operands.x
    if (name := _engine(edges, x, backend)) is None or x.numel() == 0:
        if not x.is_floating_point():
            raise ValueError(f"the input must be of a floating-point type, but is {x.dtype}")
        return reference.output(edges, operands)
    _check_memory(edges, operands)
    edges = edges if name == edges.engine else _run_by(edges, name)
    if torch.compiler.is_compiling():
        if torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export():
            return ramps.output(edges, operands)
        # An exported program must run without this package, and torch.func cannot see into an operator.
        in_plain_torch = torch.compiler.is_exporting() or is_in_func_transform()
        return reference.output(edges, operands) if in_plain_torch else compiled.sum_edges(edges, operands)
    if autograd.needs_reference(x) or not autograd.are_plain((*operands, *edges.basis[1:])):
        return reference.output(edges, operands)
    if torch.is_grad_enabled():
        return autograd.differentiable(edges, "output", operands)
    return engine(name).forward(edges, operands)


def write_jacobian(
    edges: Edges, operands: Operands, of_coefficients: Tensor, of_base: Tensor | None, backend: str = "auto"
) -> None:
    """Write each row's own gradient of the coefficients and base weight, into columns of a `jacobian_buffer`.

    With a scale, the gradient is that of one term among several, and is added to the columns.
    """
    is_for_kernel = _engine(edges, operands.x, backend) == "numba"
    is_plain = is_for_kernel and autograd.are_plain((*operands, *edges.basis[1:], of_coefficients))
    write = launch.jacobian if is_plain else reference.jacobian
    write(edges, operands, of_coefficients, of_base)


def jacobian_buffer(rows: int, columns: int, like: Tensor) -> Tensor:
    """An empty matrix, with the padding after each row that `add_gram` needs."""
    pitch = ((columns + GRAM_CHUNK) // 8 + 1 | 1) * 8  # an odd number of cache lines spreads rows over the cache
    buffer = like.new_empty(rows, pitch)
    buffer[:, columns:] = 0
    return buffer[:, :columns]


def add_gram(jacobian: Tensor, gram: Tensor, backend: str = "auto") -> None:
    """Add J'J to the upper triangle of `gram`, for rows of a `jacobian_buffer`. The lower triangle is undefined."""
    if backend != "reference" and jacobian.is_cpu and autograd.are_plain((jacobian, gram)):
        launch.add_gram(jacobian, gram)
    else:
        gram.addmm_(jacobian.T, jacobian)
