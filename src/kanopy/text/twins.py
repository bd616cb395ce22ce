"""A model with KAN layers and its linear twin, at the same number of parameters."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import Module

from kanopy.bases import Basis, BSpline, Chebyshev, Legendre, Power, ReLUBasis
from kanopy.checks import one_of
from kanopy.nn import LINEAR, BasisChoice
from kanopy.training import seeded

MAX_PARAMETERS = 200_000_000
# Small ones: at a given number of parameters, nodes are worth more than detail in a curve.
_BASES: dict[str, Callable[[], Basis]] = {
    "bspline": lambda: BSpline(3, degree=2),
    "chebyshev": lambda: Chebyshev(4, domain=(-2, 2)),
    "legendre": lambda: Legendre(4, domain=(-2, 2)),
    "power": lambda: Power(4, domain=(-2, 2)),
    "relu": lambda: ReLUBasis(3, degree=2),
}


def count_parameters(model: Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def build_twin(build: Callable[[int, BasisChoice], Any], hidden: int, basis: Basis | str, seed: int) -> Any:
    """`build(h, basis)`, with the inner width h that gives it the size of `build(hidden, "bspline")`."""
    if isinstance(basis, str) and one_of("basis", basis, (LINEAR, *_BASES)) != LINEAR:
        basis = _BASES[basis]()

    def size(hidden: int, basis: BasisChoice) -> int:
        with torch.device("meta"):
            return count_parameters(build(hidden, basis))

    wanted, widths = size(hidden, _BASES["bspline"]()), range(4, 8 * hidden + 8, 4)
    if wanted > MAX_PARAMETERS:
        raise ValueError(f"the model would have {wanted} parameters; the limit is {MAX_PARAMETERS}")
    above = bisect_left(widths, wanted, key=lambda width: size(width, basis))
    nearest = min(widths[max(above - 1, 0) : above + 1], key=lambda width: abs(size(width, basis) - wanted))
    with seeded(seed):
        return build(nearest, basis)
