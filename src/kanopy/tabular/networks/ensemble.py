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
from kanopy.network.knots import by_quantiles

_GATE_RATES = 6, 36  # how fast the members' gates move. Slow suits many weak inputs, and fast a few strong ones


def _knots(column: NDArray[np.float64], grid: int) -> NDArray[np.float64]:
    """Mostly where the rows are, but spread over the whole range however many values are tied."""
    if np.ptp(column) < 1e-3:
        return column.min() + np.linspace(-1, 1, grid + 1)
    return by_quantiles(column, grid, ties=0.5, even_share=0.2)


def _cosines(size: int) -> Tensor:
    """Columns of spline coefficients, ever faster and fainter.

    Adam moves each weight about equally, so on these it learns a curve's broad shape first. On the coefficients
    themselves it would learn each row's noise as soon as the trend.
    """
    frequencies = torch.arange(1, size, dtype=torch.float32)
    places = (torch.arange(size, dtype=torch.float32) + 0.5) / size
    return torch.cos(math.pi * torch.outer(places, frequencies)) / frequencies


def _input_components(basis: BSpline, x: NDArray[np.float32]) -> Tensor:
    """(inputs, size, size): a straight line and the cosines. An input of 0s and 1s gets only a line about its mean."""
    lines, cosines = basis.line_weights().float(), _cosines(basis.size).repeat(len(x.T), 1, 1)
    is_binary = torch.from_numpy(((x == 0) | (x == 1)).all(0))
    cosines[is_binary] = 0
    centred = 2 * (lines - torch.from_numpy(x.mean(0)).view(-1, 1, 1))
    return torch.cat([torch.where(is_binary.view(-1, 1, 1), centred, lines), cosines], 2)


class Ensemble(torch.nn.Module):
    """Gives (rows, members, outputs). With no hidden nodes, each member is additive.

    A softmax gate over each member's inputs scales their curves, which selects features. So
    a few good columns among a thousand are learned much as if they stood alone.
    """

    _first_components: Tensor
    _second_components: Tensor
    _block_diagonal: Tensor  # lets each node feed only its own member
    _gate_rates: Tensor

    def __init__(
        self, x: NDArray[np.float32], grid: int, members: int, hidden: int, outputs: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.members, self.hidden, self.outputs = members, hidden, outputs
        knots = np.array([_knots(column.astype(np.float64), grid) for column in x.T])
        self.first, self.second = BSpline(knots=knots).float(), BSpline(8, domain=(-3, 3)).float()
        inputs, width = x.shape[1], members * (hidden or outputs)
        self.register_buffer("_first_components", _input_components(self.first, x))
        self.register_buffer("_second_components", _cosines(self.second.size))
        self.register_buffer("_block_diagonal", torch.eye(members).float().view(members, 1, 1, members, 1))
        self.register_buffer("_gate_rates", torch.from_numpy(np.geomspace(*_GATE_RATES, members)).float())

        def normal(*shape: int) -> Tensor:
            return torch.randn(*shape, generator=generator, dtype=torch.float32)

        start = 0.1 * normal(inputs, self.first.size, width)
        start[:, 0] *= 10
        self.gate_logits = Parameter(start.new_zeros(inputs, members))
        self.first_weights = Parameter(start * bool(hidden))
        self.first_bias = Parameter(0.5 * normal(width) * bool(hidden))
        self.second_weights = Parameter(start.new_zeros(members, hidden, self.second.size - 1, outputs))
        self.second_base = Parameter(0.3 * normal(members, hidden, outputs))
        self.second_bias = Parameter(start.new_zeros(members * outputs))

    def _first_layer(self) -> Tensor:
        """Coefficients (inputs, size, members * hidden)."""
        # The floor keeps the products clear of denormal numbers, which are slow.
        gates = ((self._gate_rates * self.gate_logits).log_softmax(0) / 2).clamp(min=-12).exp()
        gates = gates.repeat_interleave(self.hidden or self.outputs, 1).unsqueeze(1)
        return self._first_components.bmm(self.first_weights * gates)

    def _second_layer(self) -> tuple[Tensor, Tensor]:
        """Coefficients (members, hidden, size, outputs) and base weights."""
        scale = 1 / math.sqrt(self.hidden)
        # One matrix product, where `@` would make a small one for each node.
        coefficients = torch.nn.functional.linear(self.second_weights.mT, scale * self._second_components).mT
        return coefficients, scale * self.second_base

    def forward(self, x: Tensor) -> Tensor:
        operands = Operands(x, self._first_layer(), None, self.first_bias)
        values = sum_edges(Edges(self.first.expansion(), None), operands)
        if self.hidden:
            coefficients, base = self._second_layer()
            coefficients = (coefficients.unsqueeze(3) * self._block_diagonal).flatten(3).flatten(0, 1)
            base = (base.unsqueeze(2) * self._block_diagonal[:, 0]).flatten(2).flatten(0, 1)
            operands = Operands(values, coefficients, base, self.second_bias)
            values = sum_edges(Edges(self.second.expansion(), "silu"), operands)
        return values.view(len(x), self.members, self.outputs)

    @torch.no_grad()
    def merged(self) -> KAN:
        """The members' mean, in float64."""
        first, first_bias = self._first_layer().double(), self.first_bias.double()
        if not self.hidden:
            first, first_bias = (weights.unflatten(-1, (self.members, -1)).mean(-2) for weights in (first, first_bias))
            return _network([self.first], [(first, 0, first_bias)])
        second, base = (weights.double() for weights in self._second_layer())
        # B-splines sum to one, so they can carry each member's bias, and `split` finds it again.
        second = second + self.second_bias.view(self.members, 1, 1, -1) / self.hidden
        second, base = (weights.flatten(0, 1) / self.members for weights in (second, base))
        return _network([self.first, self.second], [(first, 0, first_bias), (second, base, 0)])


@torch.no_grad()
def split(mean: KAN, members: int) -> list[KAN]:
    """The networks that a `merged` one is the mean of."""
    first, second = mean.layers
    networks = []
    for nodes in torch.arange(mean.widths[1]).chunk(members):
        weights = [
            (first.coefficients[..., nodes], first.base_weight[:, nodes], first.bias[nodes]),
            (members * second.coefficients[nodes], members * second.base_weight[nodes], second.bias),
        ]
        networks.append(network := _network([first.basis, second.basis], weights))
        network.input_names, network.output_names = mean.input_names, mean.output_names
        network.output_shift.copy_(mean.output_shift)
        network.output_scale.copy_(mean.output_scale)
    return networks


def _network(bases: list[BSpline], weights: list[tuple[Tensor, Tensor | int, Tensor | int]]) -> KAN:
    """From each layer's coefficients, base weights and bias."""
    model = KAN([len(weights[0][0]), *(weight[0].shape[2] for weight in weights)], bases, seed=0, dtype=torch.float64)
    for layer, values in zip(model.layers, weights, strict=True):
        for parameter, value in zip((layer.coefficients, layer.base_weight, layer.bias), values, strict=True):
            parameter.copy_(torch.as_tensor(value))
    model.is_fitted.fill_(True)
    return model
