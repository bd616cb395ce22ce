"""What the edges of a layer are made of."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from kanopy.kernels.base_terms import base_term
from kanopy.kernels.expansions import Bumps, Expansion, Features, Table
from kanopy.kernels.stencils import Stencil


def _slope(function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
    """By transposing the reverse mode. Forward mode has one level for the whole process, which threads would share."""
    values, pull_back = torch.func.vjp(function, at)[:2]
    return torch.func.vjp(lambda cotangent: pull_back(cotangent)[0], values)[1](torch.ones_like(at))[0]


class Edges(NamedTuple):
    """The `order`-th derivative of a basis and a base term."""

    basis: Expansion
    base: str | None
    stencil: Stencil | None = None  # makes the layer a convolution
    order: int = 0
    before: "Edges | None" = None  # the edges of which these are the derivative
    engine: str = "numba"

    def derivative(self) -> "Edges":
        """That of a table is a table. Any other has no kernel."""
        basis = self.basis
        slopes = (
            basis.derivative() if isinstance(basis, Table) else Features(basis.size, partial(_slope, basis.features))
        )
        return self._replace(basis=slopes, order=self.order + 1, before=self)

    def by_parameter(self, place: int) -> "Edges":
        """Each bump's derivative in its own start, which is field 1 of the basis, or in its end."""
        basis = self.basis
        assert isinstance(basis, Bumps)

        def slopes(x: Tensor) -> Tensor:
            if place == 1:
                return _slope(lambda starts: basis._replace(starts=starts).features(x), basis.starts)
            return _slope(lambda ends: basis._replace(ends=ends).features(x), basis.ends)

        return self._replace(basis=Features(basis.size, slopes))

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
