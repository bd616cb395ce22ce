"""The bumps of ReLU-KAN."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.nn import Parameter

from kanopy.arrays import Array
from kanopy.bases.grid import GridBasis, table_buffers, times_line
from kanopy.kernels import Bumps, Expansion


class ReLUBasis(GridBasis):
    """Bumps (relu(x - s) * relu(e - x))**2 * 16 / (e - s)**4, each `degree + 1` intervals wide and of height one.

    With `trainable=True` each input learns its own `starts` s and `ends` e. All bumps are then evaluated at every x,
    so the cost grows with the grid. Further than `degree` intervals outside the domain every bump is zero.

    >>> ReLUBasis(grid=1, degree=0, domain=(0, 1))(torch.tensor([0.5, 2.0]))
    tensor([[1.],
            [0.]])
    """

    def __init__(
        self,
        grid: int = 5,
        degree: int = 3,
        domain: tuple[float, float] = (-1, 1),
        knots: ArrayLike | None = None,
        trainable: bool = False,
    ) -> None:
        super().__init__(grid, degree, domain, knots)
        self.trainable = bool(trainable)
        if self.trainable:
            self.make_ends(len(self.knots))

    def make_ends(self, inputs: int) -> None:
        self.starts, self.ends = (Parameter(self.knots.new_empty(inputs, self.size)) for _ in range(2))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        if self.trainable:
            bounds = torch.from_numpy(self.extended(self.exact_knots()))
            self.starts.copy_(bounds[:, : self.size])
            self.ends.copy_(bounds[:, -self.size :])

    def for_layer(self, inputs: int) -> Self:
        basis = super().for_layer(inputs)
        if self.trainable and len(self.starts) != inputs:
            basis.make_ends(inputs)
        return basis

    def for_inputs(self, inputs: Sequence[int]) -> Self:
        basis = super().for_inputs(inputs)
        for name, held in self.named_parameters():
            setattr(basis, name, Parameter(held.detach()[list(inputs)], held.requires_grad))
        return basis

    def config(self) -> dict[str, Any]:
        return {**super().config(), "trainable": self.trainable}

    def expansion(self) -> Expansion:
        return Bumps(self.size, self.starts, self.ends) if self.trainable else super().expansion()

    def derived_buffers(self, dtype: torch.dtype) -> dict[str, Array]:
        knots = self.rounded_knots(dtype)
        bounds, taps = self.extended(knots), self.degree + 1
        cell = np.arange(bounds.shape[1] - 1)[:, None]
        bump = np.clip(cell - self.degree, 0, self.grid - 1) + np.arange(taps)  # (cells, taps)
        starts, ends = bounds[:, bump], bounds[:, bump + taps]
        origin, width, rate = bounds[:, :-1, None], np.diff(bounds)[..., None], 2 / (ends - starts)
        pieces = np.zeros((len(knots), len(cell), 5, taps))
        pieces[:, :, 0] = (bump <= cell) & (cell < bump + taps)
        for _ in range(2):
            pieces = times_line(pieces, (origin - starts) * rate, width * rate)
            pieces = times_line(pieces, (ends - origin) * rate, -width * rate)
        return table_buffers(knots, bounds, np.pad(pieces, ((0, 0), (1, 1), (0, 0), (0, 0))), dtype)
