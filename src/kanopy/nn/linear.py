"""The KAN layer."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.bases import Basis, BSpline, GridBasis
from kanopy.checks import one_of, whole_number
from kanopy.kernels import BACKENDS, BASE_TERMS, Edges, Operands, sum_edges
from kanopy.nn.initialisers import INITS, initial_weights

_HALVES = (torch.float16, torch.bfloat16)


class KANLinear(torch.nn.Module):
    """A replacement for `torch.nn.Linear` with a learned curve on every edge.

        y[j] = bias[j] + sum over i of phi[i, j](x[i])
        phi[i, j](x) = base_weight[i, j] * base(x) + spline_weight[i, j] * sum over n of coefficients[i, n, j] * B[n](x)

    Args:
        basis: the functions B; cubic B-splines on five intervals of [-1, 1] by default.
        base: "silu", "identity", or None for no base term.
        backend: "auto", "numba" (the CPU kernels) or "reference" (plain PyTorch).
        spline_weight: whether to learn that factor, which is otherwise one.
        init: "lines" starts each edge as a random straight line, which trains deep stacks without norm layers.
            "normal" draws all weights with deviation 0.1. "xavier_uniform" and "xavier_normal" do the same, but draw
            the base weights by Xavier's rule.
        generator: a CPU generator for the starting weights, in place of torch's global one.

    >>> KANLinear(8, 3)(torch.randn(4, 7, 8)).shape
    torch.Size([4, 7, 3])
    """

    coefficients: Parameter
    base_weight: Parameter | None
    spline_weight: Parameter | None
    bias: Parameter | None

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
        super().__init__()
        self.in_features = inputs = whole_number("in_features", in_features)
        self.out_features = outputs = whole_number("out_features", out_features)
        self.base = one_of("base", base, (*BASE_TERMS, None))
        self.backend = one_of("backend", backend, BACKENDS)
        self.init = one_of("init", init, INITS)
        basis = BSpline() if basis is None else basis
        if not isinstance(basis, Basis):
            raise TypeError(f"basis must be a basis object such as kanopy.BSpline(), but got {basis!r}")
        if dtype is not None and not dtype.is_floating_point:
            raise ValueError(f"dtype must be a floating-point type, but got {dtype}")
        for name, shape, is_wanted in (
            ("coefficients", (inputs, basis.size, outputs), True),
            ("base_weight", (inputs, outputs), base is not None),
            ("spline_weight", (inputs, outputs), spline_weight),
            ("bias", (outputs,), bias),
        ):
            self.register_parameter(
                name, Parameter(torch.empty(shape, device=device, dtype=dtype)) if is_wanted else None
            )
        self.basis = basis.for_layer(inputs).to(self.coefficients.device, self.coefficients.dtype)
        self.reset_parameters(generator)

    @torch.no_grad()
    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        if self.coefficients.is_meta:
            return
        self.basis.reset_parameters()
        weights = initial_weights(self.init, self.basis, self.in_features, self.out_features, generator)
        starts = (*weights, torch.ones(()), torch.zeros(()))
        for parameter, start in zip(
            (self.coefficients, self.base_weight, self.spline_weight, self.bias), starts, strict=True
        ):
            if parameter is not None:
                parameter.copy_(start)

    def edges(self) -> Edges:
        basis: Any = self._modules["basis"]
        return Edges(basis.expansion(), self.base)

    def _weights(self) -> tuple[Any, ...]:
        """A module's attributes are slow to read, so go round them, unless a parametrisation has taken one over."""
        held = self._parameters
        try:
            return held["coefficients"], held["base_weight"], held["spline_weight"], held["bias"]
        except KeyError:
            return self.coefficients, self.base_weight, self.spline_weight, self.bias

    def forward(self, input: Tensor) -> Tensor:
        axes = input.ndim
        if not axes or input.shape[-1] != self.in_features:
            raise ValueError(
                f"the layer takes {self.in_features} features in the last axis, but the input has shape "
                f"{tuple(input.shape)}"
            )
        coefficients, base_weight, spline_weight, bias = self._weights()
        if spline_weight is not None:
            coefficients = coefficients * spline_weight.unsqueeze(1)
        x = input if axes == 2 else input.reshape(-1, self.in_features)
        operands = Operands(x, coefficients, base_weight, bias)
        if x.element_size() < 4 or torch._C._is_any_autocast_enabled():
            y = self._in_mixed_precision(operands)
        else:
            y = sum_edges(self.edges(), operands, self.backend)
        return y if axes == 2 else y.reshape(*input.shape[:-1], self.out_features)

    def _in_mixed_precision(self, operands: Operands) -> Tensor:
        """Half precision cannot place x within a fine grid, so widen it, and narrow the result as `nn.Linear` would."""
        device, dtype = operands.x.device.type, operands.x.dtype
        if dtype != torch.float64 and torch.is_autocast_enabled(device):
            dtype = torch.get_autocast_dtype(device)
        widened: Any = (each.float() if each is not None and each.dtype in _HALVES else each for each in operands)
        return sum_edges(self.edges(), Operands(*widened), self.backend).to(dtype)

    def set_curves(self, basis: Basis, coefficients: Tensor) -> None:
        """Give the edges another basis. If its size differs, the coefficients become a new parameter."""
        held = self.coefficients
        self.basis = basis.for_layer(self.in_features).to(held.device, held.dtype)
        if coefficients.shape == held.shape:
            held.detach().copy_(coefficients)
        else:
            self.coefficients = Parameter(coefficients.to(held).contiguous(), held.requires_grad)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take on the sizes of a refined layer."""
        knots, coefficients = state.get(prefix + "basis.knots"), state.get(prefix + "coefficients")
        if isinstance(self.basis, GridBasis) and knots is not None and coefficients is not None:
            shape = (self.in_features, knots.shape[-1] - 1 + self.basis.degree, self.out_features)
            if coefficients.shape == shape != self.coefficients.shape:
                self.set_curves(self.basis.with_knots(knots), torch.empty_like(coefficients))
        super()._load_from_state_dict(state, prefix, *args)

    def config(self) -> dict[str, Any]:
        return {
            "in_features": self.in_features,
            "out_features": self.out_features,
            "basis": self.basis,
            "base": self.base,
            "bias": self.bias is not None,
            "backend": self.backend,
            "spline_weight": self.spline_weight is not None,
            "init": self.init,
        }

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        spline_weight = "" if self.spline_weight is None else ", spline_weight=True"
        return f"{sizes}, base={self.base!r}, bias={self.bias is not None}{spline_weight}"
