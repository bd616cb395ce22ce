"""Global polynomials. A family is its three-term recurrence."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kanopy.arrays import Array
from kanopy.bases.kernel_basis import KernelBasis
from kanopy.checks import checked_range, whole_number
from kanopy.compat.torch import buffers_of
from kanopy.kernels import Expansion, Recurrence

MAX_DEGREE = 64


class Polynomials(KernelBasis):
    def __init__(self, degree: int = 4, domain: tuple[float, float] = (-1, 1), squash: bool = True) -> None:
        """The polynomials up to `degree`, in tanh(t), where t runs from -1 to 1 across `domain`.

        tanh keeps any input within the interval on which the polynomials are bounded. `squash=False` leaves it out.
        """
        super().__init__()
        self.degree = whole_number("degree", degree, 0, MAX_DEGREE)
        self.domain, self.squash, self.size = checked_range("domain", domain), bool(squash), self.degree + 1
        self._derive()

    @abstractmethod
    def step(self, n: int) -> tuple[float, float]:
        """a and b in P[n + 1] = a t P[n] - b P[n - 1]."""

    def config(self) -> dict[str, Any]:
        return {"degree": self.degree, "domain": self.domain, "squash": self.squash}

    def derived_buffers(self, dtype: torch.dtype) -> dict[str, Array]:
        low, high = self.domain
        steps = np.reshape([self.step(n) for n in range(self.degree)], (-1, 2))
        return {"steps": steps, "frame": np.array([(low + high) / 2, 2 / (high - low), self.squash])}

    def expansion(self) -> Expansion:
        buffers = buffers_of(self)
        return Recurrence(self.size, buffers["steps"], buffers["frame"])

    def sample_points(self) -> Tensor:
        nodes = np.polynomial.chebyshev.chebpts1(2 * self.size)
        # Squashed, the polynomials are well-conditioned only on points that reach well outside the domain.
        (low, high), nodes = self.domain, np.arctanh(nodes) if self.squash else nodes
        return torch.from_numpy((low + high) / 2 + (high - low) / 2 * nodes).unsqueeze(1)

    def roughness(self, order: int) -> Tensor:
        return torch.diag(torch.arange(self.size, dtype=torch.float64) ** order)[None, order:]


class Chebyshev(Polynomials):
    """Chebyshev polynomials of the first kind.

    >>> Chebyshev(degree=2, squash=False)(torch.tensor(0.5))
    tensor([ 1.0000,  0.5000, -0.5000])
    """

    def step(self, n: int) -> tuple[float, float]:
        return (2, 1) if n else (1, 0)


class Legendre(Polynomials):
    """Legendre polynomials."""

    def step(self, n: int) -> tuple[float, float]:
        return (2 * n + 1) / (n + 1), n / (n + 1)


class Power(Polynomials):
    """Plain powers: 1, t, t**2 and so on."""

    def step(self, n: int) -> tuple[float, float]:
        return 1, 0
