"""The kernels in plain PyTorch: the definition that the fast ones are tested against, and the path on any device."""

from torch import Tensor, einsum

from kanopy.kernels.edges import Edges, Operands


def _values(edges: Edges, x: Tensor, scale: Tensor | None) -> tuple[Tensor, Tensor | None]:
    features, base = edges.basis.features(x), edges.base_values(x)
    if scale is None:
        return features, base
    return features * scale.unsqueeze(-1), None if base is None else base * scale


def output(edges: Edges, operands: Operands) -> Tensor:
    assert operands.coefficients is not None
    features, base = _values(edges, operands.x, operands.scale)
    y = features.flatten(1) @ operands.coefficients.flatten(0, 1)
    if base is not None and operands.base_weight is not None:
        y = y + base @ operands.base_weight
    return y if operands.bias is None else y + operands.bias


def weight_gradients(edges: Edges, operands: Operands) -> tuple[Tensor, Tensor | None]:
    assert operands.cotangent is not None
    features, base = _values(edges, operands.x, operands.scale)
    return features.permute(1, 2, 0) @ operands.cotangent, None if base is None else base.T @ operands.cotangent


def input_gradient(edges: Edges, operands: Operands) -> Tensor:
    """For tables only; not yet multiplied by the scale."""
    assert operands.coefficients is not None and operands.cotangent is not None
    slopes, base = _values(edges.derivative(), operands.x, None)
    gradient = (slopes * (operands.coefficients @ operands.cotangent.T).permute(2, 0, 1)).sum(-1)
    if base is not None and operands.base_weight is not None:
        gradient = gradient + base * (operands.cotangent @ operands.base_weight.T)
    return gradient


def jacobian(edges: Edges, x: Tensor, cotangent: Tensor, of_coefficients: Tensor, of_base: Tensor | None) -> None:
    features, base = _values(edges, x, None)
    of_coefficients.copy_(einsum("rin,ro->rino", features, cotangent).flatten(1))
    if base is not None and of_base is not None:
        of_base.copy_(einsum("ri,ro->rio", base, cotangent).flatten(1))
