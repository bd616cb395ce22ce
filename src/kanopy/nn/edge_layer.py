"""What every layer of learned curves shares: its weights, their start, and their sum."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.bases import Basis, BSpline, GridBasis
from kanopy.checks import one_of
from kanopy.kernels import BACKENDS, BASE_TERMS, Edges, Operands, sum_edges
from kanopy.nn.initialisers import INITS, initial_weights

_HALVES = (torch.float16, torch.bfloat16)


class EdgeLayer(torch.nn.Module):
    """Holds `outputs` curves on each of `inputs` variables, as coefficients (inputs, basis size, outputs).

    `fans` are the numbers of edges into and out of one node. The other arguments are those of `KANLinear`.
    """

    coefficients: Parameter
    base_weight: Parameter | None
    spline_weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self,
        inputs: int,
        outputs: int,
        fans: tuple[int, int],
        biases: int,
        basis: Basis | None,
        base: str | None,
        backend: str,
        spline_weight: bool = False,
        init: str = "lines",
        generator: torch.Generator | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.fans = fans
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
            ("bias", (biases,), biases > 0),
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
        weights = initial_weights(self.init, self.basis, self.coefficients.shape, self.fans, generator)
        starts = (*weights, torch.ones(()), torch.zeros(()))
        for parameter, start in zip(
            (self.coefficients, self.base_weight, self.spline_weight, self.bias), starts, strict=True
        ):
            if parameter is not None:
                parameter.copy_(start)

    @property
    def edge_count(self) -> int:
        return self.coefficients.shape[0] * self.coefficients.shape[2]

    def edges(self) -> Edges:
        basis: Any = self._modules["basis"]
        return Edges(basis.expansion(), self.base)

    def weights(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The coefficients times the spline weight, the base weight and the bias."""
        held: Any = self._parameters
        try:  # a module's attributes are slow to read, so go round them, unless a parametrisation has taken one over
            coefficients, spline, base, bias = (
                held["coefficients"],
                held["spline_weight"],
                held["base_weight"],
                held["bias"],
            )
        except KeyError:
            coefficients, spline, base, bias = self.coefficients, self.spline_weight, self.base_weight, self.bias
        return coefficients if spline is None else coefficients * spline.unsqueeze(1), base, bias

    def sum_edges(self, edges: Edges, operands: Operands) -> Tensor:
        x = operands.x
        if x.element_size() >= 4 and not torch._C._is_any_autocast_enabled():
            return sum_edges(edges, operands, self.backend)
        # Half precision cannot place x within a fine grid, so widen it, and narrow the result as torch's layers would.
        is_cast = x.dtype != torch.float64 and torch.is_autocast_enabled(x.device.type)
        widened: Any = (each.float() if each is not None and each.dtype in _HALVES else each for each in operands)
        dtype = torch.get_autocast_dtype(x.device.type) if is_cast else x.dtype
        return sum_edges(edges._replace(half=dtype if dtype in _HALVES else None), Operands(*widened), self.backend).to(
            dtype
        )

    def set_curves(self, basis: Basis, coefficients: Tensor) -> None:
        """Give the edges another basis. If its size differs, the coefficients become a new parameter."""
        held = self.coefficients
        self.basis = basis.for_layer(len(held)).to(held.device, held.dtype)
        if coefficients.shape == held.shape:
            held.detach().copy_(coefficients)
        else:
            self.coefficients = Parameter(
                coefficients.to(held).clone(memory_format=torch.contiguous_format), held.requires_grad
            )

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take on the sizes of a refined layer."""
        knots, coefficients = state.get(prefix + "basis.knots"), state.get(prefix + "coefficients")
        if isinstance(self.basis, GridBasis) and knots is not None and coefficients is not None:
            shape = (len(self.coefficients), knots.shape[-1] - 1 + self.basis.degree, self.coefficients.shape[2])
            if coefficients.shape == shape != self.coefficients.shape:
                self.set_curves(self.basis.with_knots(knots), torch.empty_like(coefficients))
        super()._load_from_state_dict(state, prefix, *args)

    def config(self) -> dict[str, Any]:
        return {
            "basis": self.basis,
            "base": self.base,
            "bias": self.bias is not None,
            "backend": self.backend,
            "spline_weight": self.spline_weight is not None,
            "init": self.init,
        }

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value!r}" for name, value in self.config().items() if name not in ("basis", "backend", "init")
        )
