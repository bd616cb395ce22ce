"""Several two-layer KANs that train side by side as one module. Their mean is one wider KAN."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import Parameter

from kanopy.bases import BSpline
from kanopy.kernels import Edges, Operands, sum_edges
from kanopy.network import KAN


def quantile_knots(x: NDArray[np.float32], grid: int) -> NDArray[np.float64]:
    """(inputs, grid + 1): mostly where the rows are, but spread over the whole range however many values are tied."""
    knots, shares = [], np.linspace(0, 1, grid + 1)
    for column in x.T:
        values, counts = np.unique(column.astype(np.float64), return_counts=True)
        if len(values) < 2 or np.ptp(values) < 1e-3:
            knots.append(values[0] + 2 * shares - 1)
            continue
        masses = np.sqrt(counts)
        ranks, places = np.cumsum(masses) - masses / 2, (values - values[0]) / np.ptp(values)
        knots.append(np.interp(shares, 0.8 * (ranks - ranks[0]) / np.ptp(ranks) + 0.2 * places, values))
    return np.array(knots)


def _waves(size: int) -> Tensor:
    """Columns of spline coefficients, ever faster and fainter.

    Adam moves each weight about equally, so on these it learns a curve's broad shape first. On the coefficients
    themselves it would learn each row's noise as soon as the trend.
    """
    frequencies = torch.arange(1, size)
    return torch.cos(math.pi * torch.outer((torch.arange(size) + 0.5) / size, frequencies)) / frequencies


class Committee(torch.nn.Module):
    """Gives (rows, members, outputs). With no hidden nodes, each member is additive."""

    def __init__(
        self, knots: NDArray[np.float64], members: int, hidden: int, outputs: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.members, self.hidden, self.outputs = members, hidden, outputs
        self.first, self.second = BSpline(knots=knots).float(), BSpline(8, domain=(-3, 3)).float()
        inputs, width = len(knots), members * (hidden or outputs)
        waves = _waves(self.first.size).expand(inputs, -1, -1)
        self._first_shapes = torch.cat([self.first.line_weights().float(), waves], 2) / math.sqrt(inputs)
        self._second_shapes = _waves(self.second.size)
        self._own = torch.eye(members).view(members, 1, 1, members, 1)  # each node feeds its own member

        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator)

        start = 0.1 * normal(inputs, self.first.size, width)
        start[:, 0] *= 10
        self.first_weights = Parameter(start * bool(hidden))
        self.first_bias = Parameter(0.5 * normal(width) * bool(hidden))
        self.second_weights = Parameter(torch.zeros(members, hidden, self.second.size - 1, outputs))
        self.second_base = Parameter(0.3 * normal(members, hidden, outputs))
        self.second_bias = Parameter(torch.zeros(members * outputs))

    def _second_layer(self) -> tuple[Tensor, Tensor]:
        """Coefficients (members, hidden, size, outputs) and base weights."""
        scale = 1 / math.sqrt(self.hidden)
        return (scale * self._second_shapes) @ self.second_weights, scale * self.second_base

    def forward(self, x: Tensor) -> Tensor:
        operands = Operands(x, self._first_shapes @ self.first_weights, None, self.first_bias)
        values = sum_edges(Edges(self.first.expansion(), None), operands)
        if self.hidden:
            coefficients, base = self._second_layer()
            coefficients = (coefficients.unsqueeze(3) * self._own).flatten(3).flatten(0, 1)
            base = (base.unsqueeze(2) * self._own[:, 0]).flatten(2).flatten(0, 1)
            operands = Operands(values, coefficients, base, self.second_bias)
            values = sum_edges(Edges(self.second.expansion(), "silu"), operands)
        return values.view(len(x), self.members, self.outputs)

    @torch.no_grad()
    def merged(self) -> KAN:
        """The members' mean, in float64."""
        coefficients, inputs = (self._first_shapes @ self.first_weights).double(), len(self.first_weights)
        if self.hidden:
            widths, bases = [inputs, self.members * self.hidden, self.outputs], [self.first, self.second]
            model = KAN(widths, bases, seed=0, dtype=torch.float64)
            second, base = (each.flatten(0, 1) / self.members for each in self._second_layer())
            weights = [
                (coefficients, 0, self.first_bias),
                (second, base, self.second_bias.view(self.members, -1).mean(0)),
            ]
        else:
            model = KAN([inputs, self.outputs], self.first, seed=0, dtype=torch.float64)
            means = (each.unflatten(-1, (self.members, -1)).mean(-2) for each in (coefficients, self.first_bias))
            weights = [(next(means), 0, next(means))]
        for layer, values in zip(model.layers, weights, strict=True):
            for parameter, value in zip((layer.coefficients, layer.base_weight, layer.bias), values, strict=True):
                parameter.copy_(torch.as_tensor(value))
        model.is_fitted.fill_(True)
        return model
