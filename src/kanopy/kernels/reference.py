"""The kernels in plain PyTorch: the definition that the fast ones are tested against, and the path on any device."""

import torch
from torch import Tensor, einsum

from kanopy.kernels.edges import Edges, Operands


def stacked_features(edges: Edges, features: Tensor, x: Tensor, scale: Tensor | None) -> Tensor:
    """(rows, inputs, functions): the basis's features and then the base term, times the scale."""
    base = edges.base_values(x)
    features = features if base is None else torch.cat([features, base.unsqueeze(2)], 2)
    return features if scale is None else features * scale.unsqueeze(2)


def stacked_weights(coefficients: Tensor, base_weight: Tensor | None) -> Tensor:
    return coefficients if base_weight is None else torch.cat([coefficients, base_weight.unsqueeze(1)], 1)


def output(edges: Edges, operands: Operands) -> Tensor:
    x, coefficients, base_weight, bias, scale, _ = operands
    assert coefficients is not None
    if edges.base is None or base_weight is None:
        edges, base_weight = edges._replace(base=None), None
    features = stacked_features(edges, edges.basis.features(x), x, scale)
    weights, stencil = stacked_weights(coefficients, base_weight), edges.stencil
    y = features.flatten(1) @ weights.flatten(0, 1) if stencil is None else stencil.convolve(features, weights)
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
