"""Graph layers, on node features (nodes, channels) and an `edge_index` (2, edges) of sources and targets."""

from typing import Any, cast

import torch
from torch import Tensor

from kanopy.checks import whole_number
from kanopy.nn.projection import LINEAR, BasisChoice, basis_of, projection, settings_of


def _checked(x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> tuple[Tensor, Tensor]:
    if x.ndim != 2 or not x.is_floating_point():
        raise ValueError(
            f"x must be floating-point numbers of shape (nodes, channels), but is {x.dtype} of {tuple(x.shape)}"
        )
    if edge_index.ndim != 2 or len(edge_index) != 2 or edge_index.is_floating_point():
        raise ValueError(
            f"edge_index must be whole numbers of shape (2, edges), "
            f"but is {edge_index.dtype} of {tuple(edge_index.shape)}"
        )
    if edge_index.numel() and not 0 <= edge_index.min() <= edge_index.max() < len(x):
        raise ValueError(f"x has {len(x)} nodes, but edge_index runs from {edge_index.min()} to {edge_index.max()}")
    weights = x.new_ones(edge_index.shape[1]) if edge_weight is None else edge_weight.to(x.dtype)
    if weights.shape != edge_index.shape[1:]:
        raise ValueError(f"edge_weight must have shape ({edge_index.shape[1]},), but has shape {tuple(weights.shape)}")
    return edge_index.long(), weights


def _neighbour_sums(x: Tensor, edge_index: Tensor, weights: Tensor) -> Tensor:
    """For each node, the weighted sum over the edges into it."""
    if weights.requires_grad:  # a sparse product stores no row for each edge, but would make this gradient dense
        return torch.zeros_like(x).index_add(0, edge_index[1], x[edge_index[0]] * weights.to(x.dtype).unsqueeze(1))
    dtype = torch.promote_types(x.dtype, torch.float32)  # sparse products lack half precision
    with torch.autocast(x.device.type, enabled=False):
        matrix = torch.sparse_coo_tensor(
            edge_index.flip(0), weights.to(dtype), (len(x), len(x)), check_invariants=False
        )
        return torch.sparse.mm(matrix, x.to(dtype)).to(x.dtype)


def _less_value_at_zero(transform: torch.nn.Module, x: Tensor) -> Tensor:
    """f(x) - f(0). Features are often mostly zeros, and each one's curve would otherwise train as one more bias."""
    return transform(x) - transform(x.new_zeros(1, x.shape[1]))


class GraphLayer(torch.nn.Module):
    """A layer that mixes its input's rows. `fit` and `predict` never cut the inputs of a model that has one."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.in_channels = whole_number("in_channels", in_channels)
        self.out_channels = whole_number("out_channels", out_channels)


class KANGCNConv(GraphLayer):
    """Kipf and Welling's convolution, D^-1/2 (A + I) D^-1/2 f(x) + bias, where f is a KAN layer less its value at 0.

    A node that has a loop already gets no second one.

    >>> KANGCNConv(3, 8)(torch.randn(4, 3), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([4, 8])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        basis: BasisChoice = None,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.transform = projection(in_channels, out_channels, basis, False, device=device, dtype=dtype)
        self.bias = torch.nn.Parameter(torch.zeros(out_channels, device=device, dtype=dtype)) if bias else None

    def config(self) -> dict[str, Any]:
        return settings_of(self, "in_channels out_channels", basis=basis_of(self.transform), bias=self.bias is not None)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        edge_index, weights = _checked(x, edge_index, edge_weight)
        sources, targets = edge_index
        loops = x.new_ones(len(x)).index_fill(0, sources[sources == targets], 0)
        degrees = loops.index_add(0, targets, weights)
        roots = degrees.where(degrees > 0, torch.inf).rsqrt().unsqueeze(1)
        messages = roots * _less_value_at_zero(self.transform, x)
        y = roots * (_neighbour_sums(messages, edge_index, weights) + loops.unsqueeze(1) * messages)
        return y if self.bias is None else y + self.bias


class KANGINConv(GraphLayer):
    """The graph isomorphism layer, f((1 + eps) x + the sum of the neighbours), with a learned eps.

    f is one KAN layer or, with `basis="linear"`, the usual two with a ReLU between them.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        basis: BasisChoice = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.transform = torch.nn.Sequential(projection(in_channels, out_channels, basis, device=device, dtype=dtype))
        if basis == LINEAR:
            self.transform.extend(
                [torch.nn.ReLU(), projection(out_channels, out_channels, basis, device=device, dtype=dtype)]
            )
        self.eps = torch.nn.Parameter(torch.zeros((), device=device, dtype=dtype))

    def config(self) -> dict[str, Any]:
        return settings_of(self, "in_channels out_channels", basis=basis_of(self.transform[0]))

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        sums = _neighbour_sums(x, *_checked(x, edge_index, edge_weight)) + (1 + self.eps) * x
        if len(self.transform) > 1:
            return self.transform(sums)
        return _less_value_at_zero(self.transform, sums) + cast(Tensor, self.transform[0].bias)
