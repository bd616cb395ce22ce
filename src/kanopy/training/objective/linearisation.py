"""Normal equations, and their linear solver."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn import Parameter

from kanopy.kernels import add_gram, jacobian_buffer
from kanopy.training.runtime.processes import ALONE, Group

Solver = Callable[[Tensor], Tensor]  # from a right-hand side
_JACOBIAN_NUMBERS = 1 << 20  # held at once by all processes: 8 MB stays in the last-level cache


class NormalEquations(ABC):
    """Sums J'J and J'r over the chunks of a Jacobian that a subclass writes."""

    group: Group = ALONE

    def __init__(self, parameters: Sequence[Parameter], rows: int, backend: str, keeps_all: bool = False) -> None:
        self.parameters, self._backend = [parameter for parameter in parameters if parameter.requires_grad], backend
        self.size = sum(parameter.numel() for parameter in self.parameters)
        # The residuals follow the trainable weights as one more column, so that J'J holds J'r. Frozen weights go last.
        frozen = [parameter for parameter in parameters if not parameter.requires_grad]
        order = [*self.parameters, torch.empty(1), *frozen]
        ends = [0, *accumulate(tensor.numel() for tensor in order)]
        self.columns = {tensor: slice(*span) for tensor, span in zip(order, pairwise(ends), strict=True)}
        rows = rows if keeps_all else min(rows, max(256, _JACOBIAN_NUMBERS // (ends[-1] * self.group.size)))
        self.buffer = jacobian_buffer(rows, ends[-1], order[0])

    @abstractmethod
    def jacobians(self) -> Iterator[Tensor]:
        """Rows of `buffer`, newly written, with the residuals in column `size`."""

    def second_order(self, move: Tensor) -> Tensor | None:
        """J' times what J failed to predict of the residuals that were last scored, `move` away. It needs all of J."""
        return None

    def solver(self, hessian: Tensor, diagonal: Tensor) -> Solver | None:
        """For `hessian` with this diagonal written in, or None if that is not positive definite."""
        hessian.diagonal().copy_(diagonal)
        factor, failed = torch.linalg.cholesky_ex(hessian, upper=True)
        return None if failed else lambda right: torch.cholesky_solve(right[:, None], factor, upper=True)[:, 0]

    def __call__(self) -> tuple[Tensor, Tensor]:
        """The upper triangle of J'J, and J'r, at the present weights."""
        gram = self.buffer.new_zeros(self.size + 1, self.size + 1)
        with _held_still(self.parameters):
            for jacobian in self.jacobians():
                add_gram(jacobian[:, : self.size + 1], gram, self._backend)
        self.group.all_reduce(gram)
        return gram[:-1, :-1].triu(), gram[:-1, -1]


@contextmanager
def _held_still(parameters: list[Parameter]) -> Iterator[None]:
    """Spare the backward pass the weights' gradients, of which it would only give the sum over rows."""
    try:
        for parameter in parameters:
            parameter.requires_grad_(False)
        yield
    finally:
        for parameter in parameters:
            parameter.requires_grad_(True)
