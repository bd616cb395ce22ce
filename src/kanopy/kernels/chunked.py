"""The kernels' two functions in PyTorch, for any device. Features exist for one chunk of rows at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from kanopy.kernels.edges import Edges, Operands
from kanopy.kernels.expansions import Expansion
from kanopy.kernels.reference import stacked_features, stacked_weights

Expand = Callable[[Expansion, Tensor], Tensor]
_NUMBERS_AT_ONCE = 1 << 25


def _features(basis: Expansion, x: Tensor) -> Tensor:
    return basis.features(x)


def _chunks(edges: Edges, operands: Sequence[Any]) -> Iterator[tuple[Tensor, Any, Any]]:
    """Of x, the scale and the cotangent. A convolution's hold whole images."""
    x, weights, _, _, scale, cotangent = operands
    pixels = (1, 1) if edges.stencil is None else (math.prod(edges.stencil.shape), math.prod(edges.stencil.out_shape))
    numbers = x.shape[1] * (edges.basis.size + 24)  # of each row; 24 for a table's gathers
    if edges.stencil is not None:  # and what each tap gives
        numbers += edges.stencil.groups * (edges.width(cotangent.shape[1]) if weights is None else weights.shape[2])
    step = max(1, _NUMBERS_AT_ONCE // (pixels[0] * numbers))
    for start in range(0, len(x) // pixels[0], step):
        rows, out_rows = (slice(start * pixel, (start + step) * pixel) for pixel in pixels)
        yield x[rows], None if scale is None else scale[rows], None if cotangent is None else cotangent[out_rows]


def _weights(edges: Edges, operands: Operands) -> Tensor:
    x, coefficients, base_weight = operands[:3]
    if coefficients is None:  # only their gradient is wanted
        assert operands.cotangent is not None
        shape = x.shape[1], edges.basis.size + bool(edges.base), edges.width(operands.cotangent.shape[1])
        return x.new_zeros(shape)
    return stacked_weights(coefficients, base_weight)


def forward(edges: Edges, operands: Sequence[Any], expand: Expand = _features) -> Tensor:
    given = Operands(*operands)
    weights, parts = _weights(edges, given), []
    with torch.autocast(given.x.device.type, enabled=False):
        for x, scale, _ in _chunks(edges, operands):
            features = stacked_features(edges, expand(edges.basis, x), x, scale)
            if edges.stencil is None:
                parts.append(features.flatten(1) @ weights.flatten(0, 1))
            else:
                parts.append(edges.stencil.convolve_by_products(features, weights))
    y = torch.cat(parts)
    return y if given.bias is None else y.add_(given.bias)


def _pulled_back(
    edges: Edges, features: Tensor, weights: Tensor, cotangent: Tensor, wanted: tuple[bool, bool]
) -> list[Any]:
    """The gradients of the features and of the weights."""
    with torch.autocast(features.device.type, enabled=False):
        if edges.stencil is not None:
            return list(torch.func.vjp(edges.stencil.convolve_by_products, features, weights)[1](cotangent))
        return [
            (cotangent @ weights.flatten(0, 1).T).view(features.shape) if wanted[0] else None,
            (features.flatten(1).T @ cotangent).view(weights.shape) if wanted[1] else None,
        ]


def backward(
    edges: Edges,
    operands: Sequence[Any],
    of_x: bool,
    of_weights: bool,
    of_bias: bool = False,
    by_parameter: int = 0,
    expand: Expand = _features,
) -> tuple[Any, ...]:
    """The gradients of x (not yet multiplied by the scale), the coefficients, the base weight and the bias."""
    given, size = Operands(*operands), edges.basis.size
    edges, slopes = edges.by_parameter(by_parameter) if by_parameter else edges, edges.derivative() if of_x else edges
    weights = _weights(edges, given)
    of_rows, total = [], torch.zeros_like(weights)
    for x, scale, cotangent in _chunks(edges, operands) if of_x or of_weights else ():
        features = stacked_features(edges, expand(edges.basis, x), x, scale)
        of_features, part = _pulled_back(edges, features, weights, cotangent, (of_x, of_weights))
        del features  # before the slopes take as much
        if of_x:
            of_rows.append((of_features * stacked_features(slopes, expand(slopes.basis, x), x, None)).sum(2))
        if of_weights:
            total += part
    return (
        torch.cat(of_rows) if of_x else None,
        total[:, :size].contiguous() if of_weights else None,
        total[:, size].clone(memory_format=torch.contiguous_format) if of_weights and edges.base else None,
        operands[-1].sum(0) if of_bias else None,
    )
