"""The dense KAN layer."""

from typing import Any

import torch
from torch import Tensor

from kanopy.bases import Basis
from kanopy.checks import whole_number
from kanopy.kernels import Operands, Stencil
from kanopy.nn.edge_layer import EdgeLayer


class KANLinear(EdgeLayer):
    """A replacement for `torch.nn.Linear` with a learned curve on every edge.

        y[j] = bias[j] + sum over i of phi[i, j](x[i])
        phi[i, j](x) = base_weight[i, j] * base(x) + spline_weight[i, j] * sum over n of coefficients[i, n, j] * B[n](x)

    Args:
        basis: the functions B; cubic B-splines on five intervals of [-1, 1] by default.
        base: "silu", "identity", or None for no base term.
        backend: "auto", "numba" (the CPU kernels), "triton" (the GPU kernels), "torch" (PyTorch, in chunks) or
            "reference" (the definition).
        spline_weight: whether to learn that factor, which is otherwise one.
        init: "lines" starts each edge as a random straight line, which trains deep stacks without norm layers.
            "normal" draws all weights with deviation 0.1. "xavier_uniform" and "xavier_normal" do the same, but draw
            the base weights by Xavier's rule.
        generator: a CPU generator for the starting weights, in place of torch's global one.

    >>> KANLinear(8, 3)(torch.randn(4, 7, 8)).shape
    torch.Size([4, 7, 3])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        basis: Basis | None = None,
        base: str | None = "silu",
        bias: bool = True,
        backend: str = "auto",
        *,
        spline_weight: bool = False,
        init: str = "lines",
        generator: torch.Generator | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        inputs, outputs = whole_number("in_features", in_features), whole_number("out_features", out_features)
        options = spline_weight, init, generator, device, dtype
        super().__init__(inputs, outputs, (inputs, outputs), outputs if bias else 0, basis, base, backend, *options)
        self.in_features, self.out_features = inputs, outputs

    def forward(self, input: Tensor) -> Tensor:
        axes = input.ndim
        if not axes or input.shape[-1] != self.in_features:
            raise ValueError(
                f"the layer takes {self.in_features} features in the last axis, but the input has shape "
                f"{tuple(input.shape)}"
            )
        x = input if axes == 2 else input.reshape(-1, self.in_features)
        y = self.sum_edges(self.edges(), Operands(x, *self.weights()))
        return y if axes == 2 else y.reshape(*input.shape[:-1], self.out_features)

    def curves(self, x: Tensor) -> Tensor:
        """Every edge's value, (rows, inputs, outputs), for x of shape (rows, inputs)."""
        if x.shape[1:] != (self.in_features,):
            raise ValueError(f"x must have shape (rows, {self.in_features}), but has shape {tuple(x.shape)}")
        (coefficients, base_weight, _), line = self.weights(), (max(len(x), 1),)
        apart = Stencil(self.in_features, line, line, (1,), (1,), (0,))  # one tap, and a group for each input
        values = self.sum_edges(
            self.edges()._replace(stencil=apart), Operands(x.to(coefficients), coefficients, base_weight)
        )
        return values.view(len(x), self.in_features, self.out_features)

    def config(self) -> dict[str, Any]:
        return {"in_features": self.in_features, "out_features": self.out_features, **super().config()}
