"""A solve's first guess, and the sizes that its outputs are measured against."""

from collections.abc import Callable

import numpy as np

from kanopy.arrays import Array
from kanopy.pde.collocation.residuals import Block, Field
from kanopy.pde.collocation.sizes import first_levels, natural_sizes
from kanopy.pde.splines.algebra.system import Task

_FLOOR = 1e-3  # of an output's natural size


class Start:
    """Each is (outputs,).

    Attributes:
        levels: a constant to start from, if there is no `guess`.
        sizes: those that the problem itself suggests.
        scales: the same, but no larger than an attempt has shown them to be.
        floors: the least that a solve takes them to be.
    """

    def __init__(self, task: Task, blocks: list[Block], guess: Field | None) -> None:
        self._problem, self._blocks, self.guess = task.problem, blocks, guess
        self.levels = first_levels(task.problem, blocks) if guess is None else np.zeros(len(task.problem.outputs))
        self.sizes = self._by_unknown(natural_sizes(task.problem, blocks, self.levels), np.max)
        self.scales = self.sizes
        self.floors = _FLOOR * self.sizes

    def _by_unknown(self, values: Array, reduce: Callable[..., Array]) -> Array:
        """The two parts of a complex unknown share one."""
        parts = values.reshape(len(self._problem.unknowns), -1)
        return reduce(parts, axis=1).repeat(parts.shape[1])

    def relative_errors(self, differences: Array, norms: Array) -> Array:
        """(unknowns,), from each output's mean squares. One that is zero is measured against its natural size."""
        differences, norms = (np.sqrt(self._by_unknown(each, np.sum)) for each in (differences, norms))
        sizes, is_zero = norms, norms <= 3 * differences
        if is_zero.any():
            natural = natural_sizes(
                self._problem, self._blocks, self.levels * ~is_zero, np.where(is_zero, np.nan, norms)
            )
            is_zero &= (norms < 0.01 * natural) & (~is_zero.all() | (norms == 0))
            sizes = np.where(is_zero, natural, norms)
        self.scales = np.where(is_zero | ~(sizes > 0), self.scales, np.minimum(self.sizes, sizes))
        self.floors = np.where(is_zero, sizes, np.minimum(_FLOOR * self.sizes, sizes))
        return (differences / sizes).reshape(len(self._problem.unknowns), -1)[:, 0]
