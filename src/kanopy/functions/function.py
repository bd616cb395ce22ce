"""A function of one variable that an edge can be named after."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    """The f of a named edge, c * f(a*x + b) + d.

    Args:
        name: what tables, plots and model files call it.
        symbolic: maps a SymPy expression to f of it.
        numeric: maps a tensor to f of it, differentiably. By default SciPy evaluates `symbolic` and its derivatives.
        size: how much it complicates a formula, from 1 for a straight line to 5 for the rarest in the library.
        period: of a function that repeats or oscillates, so that higher frequencies are tried.
        denominator: a function of a tensor that passes through zero at each pole, so that none is put among the data.
        has_exponent: both callables take a learned exponent as their second argument.

    >>> import sympy
    >>> j0 = Function("j0", lambda x: sympy.besselj(0, x), period=6.3)
    >>> j0(torch.tensor([0.0, 1.0]))
    tensor([1.0000, 0.7652])
    """

    name: str
    symbolic: Callable[..., Any]
    numeric: Callable[..., Tensor] | None = None
    _: KW_ONLY
    size: float = 3
    period: float | None = None
    denominator: Callable[[Tensor], Tensor] | None = None
    has_exponent: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not callable(self.symbolic):
            raise TypeError(
                f"a Function takes a name and then a function of a SymPy expression, but got {self.name!r} and "
                f"{self.symbolic!r}"
            )
        if self.has_exponent and self.numeric is None:
            raise ValueError(f"{self.name} has an exponent, so it needs numeric=, a function of two tensors")

    def __call__(self, x: Tensor, exponent: Tensor | None = None) -> Tensor:
        if self.numeric is None:
            return _InSciPy.apply(x, self, 0)
        return self.numeric(x, exponent) if self.has_exponent else self.numeric(x)

    def in_numpy(self, x: Any) -> Any:
        return _derivative(self, 0)(x)

    def expression(self, x: Any, exponent: Any = None) -> Any:
        return self.symbolic(x, exponent) if self.has_exponent else self.symbolic(x)

    def config(self) -> dict[str, Any]:
        return {"name": self.name}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        return f"Function({self.name!r})"


@cache
def _derivative(function: Function, order: int) -> Callable[[Any], Any]:
    import sympy

    x = sympy.Dummy(real=True)
    return sympy.lambdify(x, sympy.diff(function.symbolic(x), x, order), "scipy")


class _InSciPy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, function: Function, order: int) -> Tensor:
        ctx.save_for_backward(x)
        ctx.derivative = function, order + 1
        with np.errstate(all="ignore"):
            values = np.asarray(_derivative(function, order)(x.double().numpy(force=True)))
        return torch.tensor(np.where(values.imag == 0, values.real, np.nan)).to(x).expand_as(x).clone()

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, None, None]:
        return cotangent * _InSciPy.apply(*ctx.saved_tensors, *ctx.derivative), None, None
