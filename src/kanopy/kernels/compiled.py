"""The kernels as torch operators, so that `torch.compile` keeps them inside its graphs."""

from typing import Any

import torch
from torch import Tensor

from kanopy.kernels.autograd import first_gradients
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.engines import engine
from kanopy.kernels.expansions import EXPANSIONS
from kanopy.kernels.stencils import Stencil

_ARGUMENTS = (
    "Tensor x, Tensor coefficients, Tensor? base_weight, Tensor? bias, "
    "Tensor[] basis, str kind, str? base, SymInt[]? stencil, str engine"
)
_library = torch.library.Library("kanopy", "DEF")
_library.define(f"sum_edges({_ARGUMENTS}) -> Tensor")
_library.define(f"sum_edges_backward({_ARGUMENTS}, Tensor cotangent, bool[] needed) -> Tensor[]")


def sum_edges(edges: Edges, operands: Operands) -> Tensor:
    kind, stencil = type(edges.basis).__name__, None if edges.stencil is None else edges.stencil.flat()
    return torch.ops.kanopy.sum_edges(*operands[:4], list(edges.basis[1:]), kind, edges.base, stencil, edges.engine)


def _unpack(*args: Any) -> tuple[Edges, Operands]:
    x, coefficients, base_weight, bias, basis, kind, base, stencil, name = args
    expansion = EXPANSIONS[kind](coefficients.shape[1], *(tensor.contiguous() for tensor in basis))
    edges = Edges(expansion, base, Stencil.from_flat(stencil) if stencil else None, engine=name)
    return edges, Operands(x, coefficients, base_weight, bias)


def _forward(*args: Any) -> Tensor:
    edges, operands = _unpack(*args)
    return engine(edges.engine).forward(edges, operands)


def _forward_shape(x: Tensor, coefficients: Tensor, *rest: Any) -> Tensor:
    size = x.shape[0], coefficients.shape[2]
    return x.new_empty(Stencil.from_flat(rest[-2]).output_size(*size) if rest[-2] else size)


def _backward(*args: Any) -> list[Any]:
    (edges, operands), (cotangent, needed) = _unpack(*args[:-2]), args[-2:]
    gradients = first_gradients(edges, operands._replace(cotangent=cotangent), tuple(needed))
    return [gradient for gradient, is_needed in zip(gradients, needed, strict=True) if is_needed]


def _backward_shapes(*args: Any) -> list[Tensor]:
    tensors, needed = (*args[:4], *args[4]), args[-1]
    return [tensor.new_empty(tensor.shape) for tensor, is_needed in zip(tensors, needed, strict=True) if is_needed]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4], *inputs[4])
    ctx.names = inputs[5:]


def _differentiate(ctx: Any, cotangent: Tensor) -> tuple[Any, ...]:
    saved, needed = ctx.saved_tensors, [*ctx.needs_input_grad[:4], *ctx.needs_input_grad[4]]
    found = iter(torch.ops.kanopy.sum_edges_backward(*saved[:4], list(saved[4:]), *ctx.names, cotangent, needed))
    gradients = [next(found) if is_needed else None for is_needed in needed]
    return *gradients[:4], gradients[4:], *[None] * len(ctx.names)


_library.impl("sum_edges", _forward, "CompositeExplicitAutograd")
_library.impl("sum_edges_backward", _backward, "CompositeExplicitAutograd")
torch.library.register_fake("kanopy::sum_edges", _forward_shape, lib=_library)
torch.library.register_fake("kanopy::sum_edges_backward", _backward_shapes, lib=_library)
torch.library.register_autograd("kanopy::sum_edges", _differentiate, setup_context=_remember, lib=_library)
