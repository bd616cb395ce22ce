"""What the edges of a layer are made of."""

from typing import NamedTuple

from torch import Tensor

from kanopy.kernels.base_terms import base_term
from kanopy.kernels.expansions import Expansion, Table
from kanopy.kernels.stencils import Stencil


class Edges(NamedTuple):
    """The `order`-th derivative of a basis and a base term. Only tables have an order above zero."""

    basis: Expansion
    base: str | None
    stencil: Stencil | None = None  # makes the layer a convolution
    order: int = 0
    before: "Edges | None" = None  # the edges of which these are the derivative

    def derivative(self) -> "Edges":
        if not isinstance(self.basis, Table):
            raise TypeError(f"the derivative of a {type(self.basis).__name__} is no expansion")
        return Edges(self.basis.derivative(), self.base, self.stencil, self.order + 1, self)

    def width(self, channels: int) -> int:
        """The length of the weights' last axis, given the output's columns."""
        return channels if self.stencil is None else self.stencil.width(channels)

    def base_values(self, x: Tensor) -> Tensor | None:
        return None if self.base is None else base_term(self.base, x, self.order)


class Operands(NamedTuple):
    """The arguments of the sum from which every kernel derives. A gradient of the sum has the same fields.

        sum over r, o of cotangent[r, o] * (bias[o] + sum over i of scale[r, i] * phi[i, o](x[r, i]))
        phi[i, o] = base_weight[i, o] * base + sum over n of coefficients[i, n, o] * basis[n]

    The gradient in `cotangent` is the layer's output. A missing scale counts as one. With a stencil, the rows
    of x and of the cotangent are joined through it, and there is no bias.
    """

    x: Tensor
    coefficients: Tensor | None = None
    base_weight: Tensor | None = None
    bias: Tensor | None = None
    scale: Tensor | None = None
    cotangent: Tensor | None = None
