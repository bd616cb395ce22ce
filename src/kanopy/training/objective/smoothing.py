"""The roughness penalty.

Each layer has three quadratic terms: the size of its weights, the curvature of its curves, and a high derivative of
them, which carries a smooth curve through intervals with no data. All are added to the sum of the normalised losses.
"""

import math
from collections.abc import Mapping
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn import Module

from kanopy.nn import EdgeLayer
from kanopy.nn.edge_layer import trainable_layers

Columns = Mapping[Tensor, slice]  # where each parameter lies in a flat vector of weights

# Each term's first weight beside that of the data, on any new grid. Starting much stronger can smooth away a fine
# pattern before it is seen, and the evidence then takes it for noise.
_FIRST_STRENGTHS = (1e-3, 3e-2, 1e-3)


class LayerPenalty:
    """sum over terms t and edges of strengths[t] * |D[t] c|**2, with the base weights counted in the first term."""

    def __init__(self, layer: EdgeLayer, strengths: list[float]) -> None:
        self.layer, self.strengths, self._size = layer, strengths, 0
        base_weight = layer.base_weight
        self.base_weight = base_weight if base_weight is not None and base_weight.requires_grad else None

    def follow_knots(self, rows: int, is_automatic: bool) -> None:
        basis, like = self.layer.basis, self.layer.coefficients
        curvature, high = (basis.roughness(order) for order in (min(2, basis.degree + 1), min(basis.degree + 3, 8)))
        size = torch.eye(basis.size, dtype=torch.float64).expand(len(high), -1, -1) / math.sqrt(basis.size)
        self._operators, self._like = (size, curvature, high), like
        self._spans = list(pairwise([0, *accumulate(operator.shape[1] for operator in self._operators)]))
        # The strengths at which the terms weigh as much as the data.
        even = [rows / max(operator.square().sum().item() / len(operator), 1) for operator in self._operators]
        self.ceilings = [unit * torch.finfo(like.dtype).eps ** -0.65 for unit in even]  # where rounding takes over
        if is_automatic and basis.size != self._size:
            self.strengths = [
                min(old, share * unit) for old, share, unit in zip(self.strengths, _FIRST_STRENGTHS, even, strict=True)
            ]
        self._size = basis.size
        self.set_strengths(self.strengths)

    def set_strengths(self, strengths: list[float]) -> None:
        self.strengths = strengths
        parts = [math.sqrt(strength) * operator for strength, operator in zip(strengths, self._operators, strict=True)]
        self._exact_root = torch.cat(parts, dim=1)  # (inputs or 1, rows of all terms, size)
        self.exact_matrix = self._exact_root.mT @ self._exact_root
        self._root, self.matrix = self._exact_root.to(self._like), self.exact_matrix.to(self._like)

    def _by_term(self, rows: Tensor) -> list[float]:
        values = rows.sum((0, 2)).tolist()
        return [sum(values[start:end]) for start, end in self._spans]

    def terms(self) -> list[float]:
        # From D c, because (D'D) c would lose the small differences of a smooth curve to rounding.
        terms = self._by_term((self._root @ self.layer.coefficients).square())
        terms[0] += 0 if self.base_weight is None else self.strengths[0] * self.base_weight.square().sum().item()
        return terms

    def expected_terms(self, covariance: Tensor, base_variance: float) -> list[float]:
        """The terms' means for weights of zero mean, given each input's covariance summed over its edges."""
        terms = self._by_term((self._exact_root @ covariance.cpu()) * self._exact_root)
        terms[0] += 0 if self.base_weight is None else self.strengths[0] * base_variance
        return terms

    def add_half_hessian(self, hessian: Tensor, gradient: Tensor, columns: Columns) -> None:
        coefficients = self.layer.coefficients
        self.edge_blocks(hessian, columns).add_(self.matrix)
        gradient[columns[coefficients]] += (self._root.mT @ (self._root @ coefficients)).flatten()
        if self.base_weight is not None:
            hessian.diagonal()[columns[self.base_weight]] += self.strengths[0]
            gradient[columns[self.base_weight]] += self.strengths[0] * self.base_weight.flatten()

    def add_gradient(self, factor: float) -> None:
        coefficients = self.layer.coefficients
        if coefficients.grad is not None:
            coefficients.grad.baddbmm_(self.matrix.expand(len(coefficients), -1, -1), coefficients, alpha=2 * factor)
        if self.base_weight is not None and self.base_weight.grad is not None:
            self.base_weight.grad.add_(self.base_weight, alpha=2 * factor * self.strengths[0])

    def edge_blocks(self, matrix: Tensor, columns: Columns) -> Tensor:
        """A view of the blocks that pair each edge's coefficients with themselves: (outputs, inputs, size, size)."""
        span, shape = columns[self.layer.coefficients], self.layer.coefficients.shape
        block = matrix[span, span].unflatten(1, shape).unflatten(0, shape)
        return block.diagonal(0, 0, 3).diagonal(0, 1, 3).permute(3, 2, 0, 1)


class Smoothing:
    """The penalty on every trainable KAN layer of a model. A `strength` of None is left for the evidence to set."""

    def __init__(self, model: Module, strength: float | None, rows: int) -> None:
        layers = trainable_layers(model)
        strengths = [math.inf] * 3 if strength is None else [0, rows * strength, 0]
        self.layers = [] if strength == 0 else [LayerPenalty(layer, strengths) for layer in layers]
        self.strength, self.is_automatic, self._rows = strength, strength is None and bool(layers), rows

    def follow_knots(self, rows: int) -> None:
        self._rows = rows
        for layer in self.layers:
            layer.follow_knots(self._rows, self.is_automatic)

    @torch.no_grad()
    def value(self) -> float:
        return sum(sum(layer.terms()) for layer in self.layers)

    @torch.no_grad()
    def add_gradient(self) -> None:
        """Add the penalty's gradient, per row, to the parameters' own."""
        for layer in self.layers:
            layer.add_gradient(1 / self._rows)

    @torch.no_grad()
    def add_half_hessian(self, hessian: Tensor, gradient: Tensor, columns: Columns) -> None:
        for layer in self.layers:
            layer.add_half_hessian(hessian, gradient, columns)
