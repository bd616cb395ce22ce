"""The interface that every family of functions shares."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor

from kanopy.kernels import Expansion, Features

_FEATURES_AT_ONCE = 1 << 22


class Basis(torch.nn.Module, ABC):
    """A family of `size` functions of one variable. Each edge of a layer is a weighted sum of them.

    A basis object only describes the family: a layer takes its own copy. Call one to see its functions. A family of
    your own needs only `size` and `forward`, and runs in plain PyTorch:

    >>> class Waves(Basis):
    ...     size = 2
    ...     def forward(self, x):
    ...         return torch.stack([x.sin(), x.cos()], dim=-1)
    >>> Waves()(torch.zeros(1))
    tensor([[0., 1.]])
    """

    size: int
    degree = 3  # the smoothing penalty holds derivatives up to about this order to be meaningful
    domain = (-1.0, 1.0)

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Every function at every x, as (*x.shape, size). With knots for each input, x's last axis is the input."""

    def expansion(self) -> Expansion:
        """The functions, in the form that the kernels take."""
        return Features(self.size, self.forward)

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The ends of the domain, each (inputs or 1,)."""
        low, high = torch.tensor(self.domain, dtype=torch.float64, device="cpu").split(1)
        return low, high

    def sample_points(self) -> Tensor:
        """Rising points across the domain, (points, inputs or 1), enough to pin down any curve of the family."""
        return torch.linspace(*self.domain, 8 * self.size, dtype=torch.float64, device="cpu").unsqueeze(1)

    @torch.no_grad()
    def roughness(self, order: int) -> Tensor:
        """Matrices D, (inputs or 1, rows, size), such that |D c|**2 measures the curve with weights c.

        It is about the mean square of the curve's `order`-th derivative, with the domain taken as [-1, 1].
        """
        values = self.exact()(self.sample_points()).transpose(0, 1)
        points = values.shape[1]
        return values.diff(order, dim=1) * ((points / 2) ** order / math.sqrt(points))

    def reset_parameters(self) -> None:
        """Most families have none."""

    def for_layer(self, inputs: int) -> Self:
        """The copy that a layer with this many inputs takes."""
        return copy.deepcopy(self)

    def for_inputs(self, inputs: Sequence[int]) -> Self:
        """A copy for a layer that takes these of the present layer's inputs, in this order."""
        return copy.deepcopy(self)

    def exact(self) -> Self:
        """This basis in float64 on the CPU; a copy only if need be."""
        is_exact = all(
            tensor.dtype == torch.float64 and tensor.is_cpu for tensor in (*self.buffers(), *self.parameters())
        )
        return self if is_exact else copy.deepcopy(self).cpu().double()

    @torch.no_grad()
    def fit_curves(self, points: Tensor, curves: Callable[[Tensor], Tensor]) -> Tensor:
        """Least-squares weights (inputs, size, curves). `curves` maps (points, inputs) to (inputs, points, curves)."""
        basis = self.exact()
        gram = moments = points.new_zeros(())
        for some_points in points.split(max(self.size, _FEATURES_AT_ONCE // (self.size * points.shape[1]))):
            features = basis.expansion().features(some_points).permute(1, 2, 0)  # (inputs, size, points)
            gram = gram + features @ features.mT
            moments = moments + features @ curves(some_points)
        gram.diagonal(dim1=1, dim2=2).mul_(1 + 1e-14).add_(1e-100)  # for high powers, which are nearly dependent
        return torch.linalg.solve(gram, moments)

    def line_weights(self, root: Tensor | float = 0.0) -> Tensor:
        """Weights (inputs or 1, size, 1) of the curve nearest to x - root."""
        return self.fit_curves(self.sample_points(), lambda x: (x - root).T.unsqueeze(-1))
