"""Derivatives of any order from three kernels.

The output, the weights' gradient and the input's gradient are all partial derivatives of the one sum described in
`Operands`, which is linear in everything but x. So to differentiate any of them, put the incoming gradient in the
place that was differentiated, and take the other partial derivatives. Differentiating in x moves to the next table.
"""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor

from kanopy.compat.torch import bare_apply, is_transformed
from kanopy.kernels import reference
from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.engines import engine
from kanopy.kernels.expansions import Bumps, Table, tensors_of

Part = Literal["output", "weights", "input"]
Gradients = tuple[Tensor | None, ...]

_REFERENCES: dict[Part, Any] = {
    "output": reference.output,
    "weights": reference.weight_gradients,
    "input": reference.input_gradient,
}
_OPERANDS = len(Operands._fields)
_PLAIN = frozenset({Tensor, torch.nn.Parameter, type(None)})


def are_plain(tensors: Iterable[Tensor | None]) -> bool:
    """Whether they have memory of their own for a kernel to read. A subclass, such as a `DTensor`, may have none."""
    return _PLAIN.issuperset(map(type, tensors))


def needs_reference(tensor: Tensor) -> bool:
    """A kernel would hide its operations from a subclass, a transform or a tracer."""
    return type(tensor) not in _PLAIN or is_transformed(tensor)


def first_gradients(edges: Edges, operands: Gradients, needed: tuple[bool, ...]) -> Gradients:
    """Gradients of the plain output in x, coefficients, base weight and bias, and then in the ends of bumps."""
    gradients = engine(edges.engine).backward(edges, operands, needed[0], needed[1] or needed[2], needed[3])
    for parameter, is_needed in enumerate(needed[4:], start=1):
        gradient = None
        if is_needed:
            by_function = engine(edges.engine).backward(edges, operands, False, True, by_parameter=parameter)[1]
            gradient = (by_function * operands[1]).sum(-1).sum_to_size(tensors_of(edges.basis)[parameter - 1].shape)
        gradients += (gradient,)
    return gradients


def differentiable(edges: Edges, part: Part, operands: Operands) -> Any:
    return _apply(*operands, *(edges.basis[1:] if type(edges.basis) is Bumps else ()), (edges, part))


class _Partial(torch.autograd.Function):
    """Takes the operands, then the ends of bumps, then the edges and the part to compute."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        ctx.request = edges, part = args[-1]
        ctx.save_for_backward(*args[:-1])
        if part == "output":
            return engine(edges.engine).forward(edges, args[:_OPERANDS])
        gradients = engine(edges.engine).backward(edges, args[:_OPERANDS], part == "input", part == "weights")
        return gradients[0] if part == "input" else gradients[1:3]

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> Gradients:
        saved, needed, (edges, part) = ctx.saved_tensors, ctx.needs_input_grad, ctx.request
        has_graph = torch.is_grad_enabled()
        is_hidden = needs_reference(incoming[0]) or (part == "weights" and edges.base and needs_reference(incoming[1]))
        if is_hidden or (has_graph and not isinstance(edges.basis, Table)):
            return *_through_reference(edges, part, saved, needed, incoming), None
        if part == "output" and edges.order == 0 and not has_graph:  # ordinary training: one fused pass
            gradients = first_gradients(edges, (*saved[:5], incoming[0]), needed[:4] + needed[_OPERANDS:-1])
            return *gradients[:4], None, None, *gradients[4:], None
        operands = Operands(*saved[:_OPERANDS])
        if part == "output":
            operands = operands._replace(cotangent=incoming[0])
        elif part == "weights":
            operands = operands._replace(coefficients=incoming[0], base_weight=incoming[1])
        else:
            operands = operands._replace(scale=incoming[0])
        return *_other_partials(edges, part, operands, needed), None


_apply = bare_apply(_Partial)  # torch.func never gets here


def _other_partials(edges: Edges, part: Part, operands: Operands, needed: tuple[bool, ...]) -> Gradients:
    """Differentiable gradients of the sum, in the order of `Operands`."""
    x, coefficients, base_weight, _, scale, cotangent = operands
    assert cotangent is not None
    of_x, of_coefficients, of_base, of_bias, of_scale, of_cotangent = needed[:_OPERANDS]
    if part == "input":  # the gradient in x is also the gradient in the scale of the next derivative
        edges = edges.derivative()
    unscaled = Operands(x, coefficients, base_weight, cotangent=cotangent)
    grad_x = differentiable(edges, "input", unscaled) if of_x else None
    if grad_x is not None and scale is not None:
        grad_x = grad_x * scale
    grad_weights = (None, None)
    if of_coefficients or of_base:
        grad_weights = differentiable(edges, "weights", Operands(x, scale=scale, cotangent=cotangent))
    return (
        grad_x,
        *grad_weights,
        cotangent.sum(0) if of_bias else None,
        differentiable(edges.before, "input", unscaled) if of_scale and edges.before else None,
        differentiable(edges, "output", Operands(x, coefficients, base_weight, scale=scale)) if of_cotangent else None,
    )


def _through_reference(
    edges: Edges, part: Part, saved: Gradients, needed: tuple[bool, ...], incoming: tuple[Tensor, ...]
) -> Gradients:
    has_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Fresh views keep the derivatives partial where one argument was computed from another.
        views: list[Any] = [None if tensor is None else tensor.view_as(tensor) for tensor in saved]
        if isinstance(edges.basis, Bumps):
            edges = edges._replace(basis=Bumps(edges.basis.size, *views[_OPERANDS:]))
        results = _REFERENCES[part](edges, Operands(*views[:_OPERANDS]))
        results = results if part == "weights" else [results]
    wanted = [view for view, is_needed in zip(views, needed, strict=False) if is_needed]
    found = iter(
        torch.autograd.grad(results, wanted, incoming[: len(results)], create_graph=has_graph, allow_unused=True)
    )
    return tuple(next(found) if is_needed else None for is_needed in needed[:-1])
