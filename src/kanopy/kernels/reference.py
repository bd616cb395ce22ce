"""The kernels in plain PyTorch: the definition that the fast ones are tested against, and the path on any device."""

import torch
from torch import Tensor, einsum

from kanopy.kernels.edges import Edges, Operands


def output(edges: Edges, operands: Operands) -> Tensor:
    x, weights, base_weight, bias, scale, _ = operands
    assert weights is not None
    features, base = edges.basis.features(x), edges.base_values(x)
    if base is not None and base_weight is not None:
        features, weights = (
            torch.cat([features, base.unsqueeze(2)], 2),
            torch.cat([weights, base_weight.unsqueeze(1)], 1),
        )
    if scale is not None:
        features = features * scale.unsqueeze(2)
    y = (
        features.flatten(1) @ weights.flatten(0, 1)
        if edges.stencil is None
        else edges.stencil.convolve(features, weights)
    )
    return y if bias is None else y + bias


def weight_gradients(edges: Edges, operands: Operands) -> tuple[Tensor, ...]:
    x, cotangent = operands.x, operands.cotangent
    assert cotangent is not None
    inputs, width = x.shape[1], edges.width(cotangent.shape[1])
    weights = [x.new_zeros(shape, requires_grad=True) for shape in ((inputs, edges.basis.size, width), (inputs, width))]
    y = output(edges, operands._replace(coefficients=weights[0], base_weight=weights[1]))
    return torch.autograd.grad(y, weights if edges.base else weights[:1], cotangent, create_graph=True)


def input_gradient(edges: Edges, operands: Operands) -> Tensor:
    """For tables only; not yet multiplied by the scale."""
    scale = torch.ones_like(operands.x, requires_grad=True)
    y = output(edges.derivative(), operands._replace(scale=scale))
    return torch.autograd.grad(y, scale, operands.cotangent, create_graph=True)[0]


def jacobian(edges: Edges, operands: Operands, of_coefficients: Tensor, of_base: Tensor | None) -> None:
    x, scale, cotangent = operands.x, operands.scale, operands.cotangent
    for columns, features in (of_coefficients, edges.basis.features(x)), (of_base, edges.base_values(x)):
        if columns is not None and scale is None:
            columns.copy_(einsum("ri...,ro->ri...o", features, cotangent).flatten(1))
        elif columns is not None:
            columns.add_(einsum("ri...,ri,ro->ri...o", features, scale, cotangent).flatten(1))
