"""The interface that every family of functions shares."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kanopy.kernels import Expansion

Array = NDArray[np.float64]

_FEATURES_AT_ONCE = 1 << 22


class Basis(torch.nn.Module, ABC):
    """A family of `size` functions of one variable. Each edge of a layer is a weighted sum of them.

    A basis object only describes the family: a layer takes its own copy. Call one to see its functions:

    >>> from kanopy import BSpline
    >>> BSpline(grid=2, degree=1)(torch.tensor([-1.0, 0.5]))
    tensor([[1.0000, 0.0000, 0.0000],
            [0.0000, 0.5000, 0.5000]])
    """

    size: int
    degree: int

    @abstractmethod
    def expansion(self) -> Expansion:
        """The functions, in a form that the kernels know."""

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """Arguments from which the constructor makes a basis of this shape."""

    @abstractmethod
    def derived_buffers(self, dtype: torch.dtype) -> dict[str, Array]:
        """The buffers that follow from the basis's settings, for a layer of this dtype."""

    @abstractmethod
    def bounds(self) -> tuple[Tensor, Tensor]:
        """The ends of the domain, each (inputs or 1,)."""

    @abstractmethod
    def sample_points(self) -> Tensor:
        """Rising points across the domain, (points, inputs or 1), enough to pin down any curve of the family."""

    @abstractmethod
    def roughness(self, order: int) -> Tensor:
        """Matrices D, (inputs or 1, rows, size), such that |D c|**2 measures the curve with weights c.

        It is about the mean square of the curve's `order`-th derivative, with the domain taken as [-1, 1].
        """

    def forward(self, x: Tensor) -> Tensor:
        """Every function at every x, as (*x.shape, size). With knots for each input, x's last axis is the input."""
        x = torch.as_tensor(x)
        basis = self.copy(x.device, x.dtype) if x.is_floating_point() and x.dtype != self.dtype else self
        return basis.expansion().features(x.reshape(-1, x.shape[-1] if x.ndim else 1)).reshape(*x.shape, self.size)

    @property
    def dtype(self) -> torch.dtype:
        return next(self.buffers()).dtype

    def copy(self, device: Any = None, dtype: torch.dtype | None = None) -> Self:
        return copy.deepcopy(self).to(device=device, dtype=dtype)

    def for_layer(self, inputs: int) -> Self:
        """The copy that a layer with this many inputs takes."""
        return self.copy()

    def exact(self) -> Self:
        """This basis in float64 on the CPU; a copy only if need be."""
        return self if self.dtype == torch.float64 and next(self.buffers()).is_cpu else self.copy("cpu", torch.float64)

    @torch.no_grad()
    def fit_curves(self, points: Tensor, curves: Callable[[Tensor], Tensor]) -> Tensor:
        """Least-squares weights (inputs, size, curves). `curves` maps (points, inputs) to (inputs, points, curves)."""
        expansion = self.exact().expansion()
        gram = moments = points.new_zeros(())
        for some_points in points.split(max(self.size, _FEATURES_AT_ONCE // (self.size * points.shape[1]))):
            features = expansion.features(some_points).permute(1, 2, 0)  # (inputs, size, points)
            gram = gram + features @ features.mT
            moments = moments + features @ curves(some_points)
        gram.diagonal(dim1=1, dim2=2).mul_(1 + 1e-14).add_(1e-100)  # for high powers, which are nearly dependent
        return torch.linalg.solve(gram, moments)

    def _derive(self, device: Any = "cpu", dtype: torch.dtype = torch.float64) -> None:
        for name, array in self.derived_buffers(dtype).items():
            buffer = torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device)
            self.register_buffer(name, buffer, persistent=name == "knots")

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Derive the buffers anew after a move, so that `.double()` gives double precision. Never go below float32."""

        def move(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return tensor.to(moved.device, torch.float32) if moved.element_size() < 4 else moved

        before = next(self.buffers())
        super()._apply(move, recurse)
        after = next(self.buffers())
        if after is not before or not all(each.is_contiguous() for each in self.buffers()):
            self._derive(after.device, after.dtype)
        return self

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.config().items())


def checked_domain(domain: Any) -> tuple[float, float]:
    try:
        low, high = map(float, domain)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"domain must be two finite numbers (low, high) with low < high, but got {domain!r}")
    return low, high
