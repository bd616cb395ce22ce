"""What every layer of learned curves shares: its weights, their start, and their sum."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.bases import Basis, BSpline, GridBasis, KernelBasis
from kanopy.checks import one_of
from kanopy.compat.torch import children_of, is_autocast_anywhere, parameters_of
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
        return Edges(children_of(self)["basis"].expansion(), self.base)

    def weights(self) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The coefficients times the spline weight, the base weight and the bias."""
        held = parameters_of(self)
        try:  # unless a parametrisation has taken one over
            coefficients, spline = held["coefficients"], held["spline_weight"]
            base, bias = held["base_weight"], held["bias"]
        except KeyError:
            coefficients, spline, base, bias = self.coefficients, self.spline_weight, self.base_weight, self.bias
        return coefficients if spline is None else coefficients * spline.unsqueeze(1), base, bias

    def sum_edges(self, edges: Edges, operands: Operands) -> Tensor:
        x = operands.x
        if x.element_size() >= 4 and not is_autocast_anywhere():
            return sum_edges(edges, operands, self.backend)
        # Half precision cannot place x within a fine grid, nor sum the large terms that cancel in a slope or a
        # tangent. So work in float32, and narrow the result as torch's layers would.
        device = x.device.type
        is_cast = x.dtype != torch.float64 and not x.is_meta and torch.is_autocast_enabled(device)
        widened = (part.float() if part is not None and part.dtype in _HALVES else part for part in operands)
        dtype = torch.get_autocast_dtype(device) if is_cast else x.dtype
        with torch.autocast(device, enabled=False) if is_cast else nullcontext():
            return sum_edges(edges, Operands._make(widened), self.backend).to(dtype)

    def set_curves(self, basis: Basis, coefficients: Tensor) -> None:
        """Give the edges another basis. Their parameters stay the same objects, which an optimiser may hold."""
        held, old = self.coefficients, dict(self.basis.named_parameters())
        self.basis = basis.for_layer(len(held)).to(held.device, held.dtype).train(self.training)
        _refill(held, coefficients)
        for name, parameter in list(self.basis.named_parameters()):
            if name in old:
                _refill(old[name], parameter)
                setattr(self.basis, name, old[name])

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        """Take on the sizes of a refined layer."""
        knots, coefficients = state.get(prefix + "basis.knots"), state.get(prefix + "coefficients")
        if isinstance(self.basis, GridBasis) and knots is not None and coefficients is not None:
            shape = (len(self.coefficients), knots.shape[-1] - 1 + self.basis.degree, self.coefficients.shape[2])
            if coefficients.shape == shape != self.coefficients.shape:
                self.set_curves(self.basis.with_knots(knots), torch.empty_like(coefficients))
        super()._load_from_state_dict(state, prefix, *args)
        if isinstance(self.basis, KernelBasis) and next(self.basis.buffers()).is_meta:  # as under assign=True
            self.basis.materialise(self.coefficients)

    def config(self) -> dict[str, Any]:
        return {
            "basis": self.basis,
            "base": self.base,
            "bias": self.bias is not None,
            "spline_weight": self.spline_weight is not None,
            "init": self.init,
        }

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.config().items() if name not in ("basis", "init"))


def _refill(parameter: Parameter, values: Tensor) -> None:
    if values.shape != parameter.shape and type(parameter) is Parameter:
        dtype, parameter.grad = parameter.dtype, None
        # A graph that is still alive remembers the old shape. Only a change of dtype makes autograd forget it.
        parameter.data = parameter.new_empty(0, dtype=torch.float32 if dtype == torch.float16 else torch.float16)
        parameter.data = parameter.new_empty(values.shape, dtype=dtype)
    elif values.shape != parameter.shape:  # a subclass keeps more than its data
        torch.utils.swap_tensors(parameter, Parameter(parameter.new_empty(values.shape), parameter.requires_grad))
    parameter.detach().copy_(values.detach())


def trainable_layers(model: torch.nn.Module) -> list[EdgeLayer]:
    """The layers whose curves are trained. Curves within a layer, such as a frozen edge's, are its own affair."""
    if isinstance(model, EdgeLayer):
        return [model] if model.coefficients.requires_grad else []
    return list(dict.fromkeys(layer for child in model.children() for layer in trainable_layers(child)))
